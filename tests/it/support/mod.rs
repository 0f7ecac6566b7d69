//! What the tests share.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rawburn::{BackendKind, Denoiser, DeviceError, Error, Gpu, Net, NetKind, Options, Precision, RandomNet, Request};

/// One device for all tests, so that each kernel is built once; or `None` after saying that the test skipped.
pub fn shared_gpu() -> Option<Gpu> {
    static GPU: LazyLock<Result<Gpu, Error>> = LazyLock::new(|| Gpu::open(&Options::new()));
    GPU.as_ref().inspect_err(|error| skip_gpu(error)).ok().cloned()
}

/// The same, if it has cooperative matrices.
#[cfg(feature = "nn")]
pub fn tensor_gpu() -> Option<Gpu> {
    let gpu = shared_gpu()?;
    if !gpu.has_tensor_kernels() {
        skip_gpu(&"it has no cooperative matrices");
    }
    gpu.has_tensor_kernels().then_some(gpu)
}

/// A denoiser on wgpu, or `None` after saying that the test skipped.
pub fn gpu(net: &Net, options: &Options) -> Option<Denoiser> {
    let gpu = shared_gpu()?;
    match Denoiser::with_options(net, &options.clone().backend(BackendKind::Wgpu).gpu(&gpu)) {
        Err(Error::Device(error @ DeviceError::Unsupported { .. })) if !gpu.has_tensor_kernels() => {
            skip_gpu(&error);
            None
        }
        other => Some(other.unwrap()),
    }
}

/// RAWBURN_REQUIRE_GPU makes this a failure.
pub fn skip_gpu(cause: &dyn std::fmt::Display) {
    use std::io::Write;
    assert!(std::env::var_os("RAWBURN_REQUIRE_GPU").is_none(), "a GPU test would be skipped: {cause}");
    // Written past the harness, which hides what a passing test prints.
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    std::io::stderr().write_all(format!("SKIPPED the GPU part of {test}: {cause}\n").as_bytes()).unwrap();
}

/// What chooses each of a GPU's kernel families: `direct` or `tensor`, `packed` and `portable`.
pub fn families(options: &Options) -> [Options; 3] {
    let half = options.clone().precision(Precision::F16);
    [half.clone(), half.matrices(false), options.clone().precision(Precision::F32)]
}

/// The network on the CPU kernels, and on the GPU in f16 and f32. lavapipe is slow to compile `packed`, so that joins
/// them only where RAWBURN_PACKED is set.
pub fn fused_backends(net: &Net, options: &Options) -> Vec<Denoiser> {
    let cpu = Denoiser::with_options(net, &options.clone().backend(BackendKind::Cpu)).unwrap();
    let [tensor, packed, portable] = families(options);
    let gpus = [portable, tensor].into_iter().chain(std::env::var_os("RAWBURN_PACKED").map(|_| packed));
    std::iter::once(cpu).chain(gpus.filter_map(|options| gpu(net, &options))).collect()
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

/// An array's values, height and width.
pub fn array(path: &Path) -> (Vec<f32>, usize, usize) {
    let file = npyz::NpyFile::new(std::fs::File::open(path).unwrap()).unwrap();
    let (height, width) = (file.shape()[2] as usize, file.shape()[3] as usize);
    (file.into_vec().unwrap(), height, width)
}

/// Runs Python with these arguments, which must succeed; or says that the test skipped for want of ONNX Runtime.
pub fn python(arguments: &[&OsStr]) -> bool {
    if !Command::new("python3").args(["-c", "import onnx, onnxruntime"]).output().is_ok_and(|it| it.status.success()) {
        assert!(std::env::var_os("RAWBURN_REQUIRE_TOOLS").is_none(), "python3 cannot import onnx and onnxruntime");
        eprintln!("SKIPPED: python3 cannot import onnx and onnxruntime");
        return false;
    }
    let output = Command::new("python3").arg("-B").args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    true
}

pub fn small_net(kind: NetKind) -> Net {
    RandomNet::new(kind).widths(&[4, 8]).build().unwrap()
}

pub fn unit_gain() -> Request {
    Request::new().gain(1.0)
}

/// Sends a signal, such as `INT`.
#[cfg(all(feature = "cli", unix))]
pub fn signal(child: &std::process::Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}
