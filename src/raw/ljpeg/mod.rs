//! Lossless JPEG (ITU T.81, annex H), the compression of DNG. With a GPU these two loops are most of a batch's time.

mod decode;
mod encode;
mod syntax;

pub use decode::Stream;
pub use encode::Encoder;

/// Runs an `#[inline(always)]` closure with BMI2 where there is that. Without it, Intel's cores shift slowly.
fn with_quick_shifts<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = pulp::x86::V3::try_new() {
        return simd.vectorize(work);
    }
    work()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use rawler::decompressors::ljpeg::LjpegDecompressor;

    use super::{syntax::START_OF_SCAN, *};

    fn decoded(bytes: &[u8], len: usize) -> crate::raw::error::Result<Vec<u16>> {
        let mut samples = vec![0; len];
        Stream::parse(bytes)?.decode(&mut samples, &mut Vec::new()).map(|()| samples)
    }

    #[test]
    fn any_samples_come_back_through_our_decoder_and_rawlers() {
        let mut rng = StdRng::seed_from_u64(1);
        for case in 0..150 {
            let (components, width, height) = (case % 3 + 1, rng.random_range(1..40), rng.random_range(1..40));
            let len = components * width * height;
            // Every width of noise, and steps of 32768 between black and grey.
            let mask = if case % 18 == 17 { 0x8000 } else { ((1_u32 << (case % 18)) - 1) as u16 };
            let samples: Vec<u16> = (0..len).map(|_| rng.random::<u16>() & mask).collect();
            let mut bytes = Vec::new();
            Encoder::default().encode(samples.chunks(width * components), width, height, components, &mut bytes);
            assert_eq!(decoded(&bytes, len).unwrap(), samples);
            let (mut theirs, row) = (vec![0; len], width * components);
            LjpegDecompressor::new(&bytes).unwrap().decode(&mut theirs, 0, row, row, height, false).unwrap();
            assert_eq!(theirs, samples);
        }
    }

    #[test]
    fn every_predictor_of_rawlers_encoder_is_decoded() {
        let mut rng = StdRng::seed_from_u64(2);
        let samples: Vec<u16> = (0..24 * 10 * 2).map(|_| rng.random_range(0..4096)).collect();
        for predictor in 1..=7 {
            let encoder = rawler::ljpeg92::LjpegCompressor::new(&samples, 24, 10, 2, 12, predictor, 0, 0).unwrap();
            assert_eq!(decoded(&encoder.encode().unwrap(), samples.len()).unwrap(), samples, "predictor {predictor}");
        }
    }

    #[test]
    fn restart_markers_begin_the_prediction_again() {
        let rows = [[7_u16, 300, 9000, 12]; 3];
        let mut one = Vec::new();
        Encoder::default().encode([&rows[0][..]].into_iter(), 4, 1, 1, &mut one);
        let scan = one.windows(2).position(|marker| marker == [0xff, START_OF_SCAN]).unwrap();
        let (header, data) = (&one[scan..scan + 10], &one[scan + 10..one.len() - 2]);
        let interval = [0xff, 0xdd, 0, 4, 0, 4];
        let mut three = [&one[..scan], &interval, header, data, &[0xff, 0xd0], data, &[0xff, 0xd1], data].concat();
        three[8] = 3;
        assert_eq!(decoded(&three, 12).unwrap(), rows.as_flattened());
    }

    #[test]
    fn data_that_ends_early_is_an_error() {
        let samples: Vec<u16> = (0..4096_u16).map(|index| index.wrapping_mul(index)).collect();
        let mut bytes = Vec::new();
        Encoder::default().encode(samples.chunks(64), 64, 64, 1, &mut bytes);
        for len in (0..bytes.len() - 4).step_by(7) {
            assert!(decoded(&bytes[..len], samples.len()).is_err(), "{len} bytes");
        }
    }
}
