//! What the tests share.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rawburn::{BackendKind, Denoiser, DeviceError, Error, Net, Options, Precision};

/// A denoiser on wgpu, or `None` after saying that the test skipped. RAWBURN_REQUIRE_GPU makes a skip a failure.
pub fn gpu(net: &Net, options: &Options) -> Option<Denoiser> {
    match Denoiser::with_options(net, &options.clone().backend(BackendKind::Wgpu)) {
        Ok(denoiser) => Some(denoiser),
        Err(Error::Device(error @ (DeviceError::Unavailable { .. } | DeviceError::Unsupported { .. }))) => {
            skip_gpu(&error);
            None
        }
        Err(error) => panic!("{error}"),
    }
}

pub fn skip_gpu(cause: &dyn std::fmt::Display) {
    use std::io::Write;
    assert!(std::env::var_os("RAWBURN_REQUIRE_GPU").is_none(), "a GPU test would be skipped: {cause}");
    // Written past the harness, which hides what a passing test prints.
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    writeln!(std::io::stderr(), "SKIPPED the GPU part of {test}: {cause}").unwrap();
}

/// The network on the CPU kernels and on both GPU kernel families.
pub fn fused_backends(net: &Net, options: &Options) -> Vec<Denoiser> {
    let cpu = Denoiser::with_options(net, &options.clone().backend(BackendKind::Cpu)).unwrap();
    let gpus = [Precision::F32, Precision::F16].map(|precision| gpu(net, &options.clone().precision(precision)));
    std::iter::once(cpu).chain(gpus.into_iter().flatten()).collect()
}

/// The network on ndarray and on every fused backend.
pub fn all_backends(net: &Net) -> Vec<Denoiser> {
    let reference = Denoiser::with_options(net, &Options::new().backend(BackendKind::NdArray)).unwrap();
    std::iter::once(reference).chain(fused_backends(net, &Options::new())).collect()
}

/// The error that a backend is allowed, as a share of the output's peak.
pub fn tolerance(denoiser: &Denoiser) -> f32 {
    if denoiser.info().precision == Precision::F16 { 5e-3 } else { 1e-4 }
}

/// The largest difference, as a share of the expected peak.
pub fn error_share(actual: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(actual.len(), expected.len());
    assert!(actual.iter().chain(expected).all(|value| value.is_finite()));
    let peak = expected.iter().fold(0.0_f32, |peak, value| peak.max(value.abs()));
    assert!(peak > 0.0, "the expected result is all zeros");
    actual.iter().zip(expected).fold(0.0_f32, |worst, (a, b)| worst.max((a - b).abs())) / peak
}

/// Seeded values from a little below black to white.
pub fn noise(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = StdRng::seed_from_u64(seed);
    (0..count).map(|_| rng.random_range(-0.05..1.0)).collect()
}
