//! Samples in f16.

use half::f16;
use rawburn::{Bayer, Error, Frame, NetKind, Options, Precision, RandomNet};

use crate::support::{gpu, noise, unit_gain};

#[test]
fn f16_samples_go_in_exactly_and_come_out_rounded_and_finite() {
    let net = RandomNet::new(NetKind::Bayer).widths(&[4, 8]).biases(false).build().unwrap();
    let cpu = rawburn::Denoiser::with_options(&net, &Options::new().backend(rawburn::BackendKind::Cpu)).unwrap();
    for denoiser in std::iter::once(cpu).chain(gpu(&net, &Options::new().precision(Precision::F32))) {
        // Ordinary values, those too small for a whole mantissa, and results past the largest.
        for (level, gain) in [(1.0, 1.0), (-3e-5, 1.0), (1.0, 1e6)] {
            let halves: Vec<f16> = noise(45 * 37, 4).into_iter().map(|value| f16::from_f32(level * value)).collect();
            let floats: Vec<f32> = halves.iter().map(|&half| half.into()).collect();
            let (frame, request) = (Frame::bayer(&halves, 45, 37, Bayer::Grbg).unwrap(), unit_gain().gain(gain));
            let expected: Vec<f32> =
                denoiser.denoise(&Frame::bayer(&floats, 45, 37, Bayer::Grbg).unwrap(), &request).unwrap();
            assert_eq!(denoiser.denoise::<f32>(&frame, &request).unwrap(), expected);
            assert!(expected.iter().any(|&value| value < 0.0) && expected.iter().any(|&value| value > 0.0));
            assert_eq!(expected.iter().any(|value| value.abs() > 65_504.0), gain > 1.0);
            for (half, float) in denoiser.denoise::<f16>(&frame, &request).unwrap().into_iter().zip(expected) {
                let float = float.clamp(-65_504.0, 65_504.0);
                let least = (f16::from_f32(float).to_f32() - float).abs();
                assert!((half.to_f32() - float).abs() <= least * 1.001, "{half} for {float} on {}", denoiser.info());
            }
        }
    }
    assert!(matches!(Frame::bayer(&[f16::INFINITY; 4], 2, 2, Bayer::Rggb), Err(Error::Input { .. })));
}
