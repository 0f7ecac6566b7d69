//! A network on a device, as the rest of the crate sees it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::ThreadPool;
use serde::Serialize;

use super::gpu::GpuEngine;
use super::{BackendKind, DeviceError, Planes, Precision, Source, Target, Tile, Watcher};

/// A network whose weights are on a device.
pub(crate) trait Engine: Send + Sync {
    /// What this engine is. Fields about tiles are the denoiser's to fill.
    fn info(&self) -> Info;

    /// The memory that working on square tiles of this side takes, or `None` if they are past the device's limits.
    fn bytes_per_tile(&self, side_cells: usize) -> Option<u64>;

    /// The memory to plan tiles for, where the user names none.
    fn default_budget_bytes(&self) -> u64;

    /// Runs the bare network.
    fn run(&self, input: &Planes, watcher: Option<Watcher>) -> Result<Planes, DeviceError>;

    /// Begins one tile of a picture.
    fn start(self: Arc<Self>, source: &Source, tile: &Tile, target: &Target) -> Result<Box<dyn Flight>, DeviceError>;

    /// How many started tiles keep the device busy.
    fn tiles_in_flight(&self) -> usize;

    /// Times passes over an input that is already on the device.
    fn time(&self, input: &Planes) -> Result<Times, DeviceError>;

    /// The engine itself, if it is on a GPU of this machine.
    fn on_gpu(&self) -> Option<&GpuEngine> {
        None
    }
}

/// A tile that was started. Dropping it abandons the tile.
pub(crate) trait Flight: Send {
    /// Waits until the tile is done or the deadline passes, and says whether it is done. Work for the CPU goes to
    /// `pool`, or else to rayon's current one.
    fn wait(&mut self, deadline: Option<Instant>, pool: Option<&ThreadPool>) -> Result<bool, DeviceError>;

    /// Writes the kept pixels of a tile that is done.
    fn deliver(&mut self, tile: &Tile, target: &mut Target) -> Result<(), DeviceError>;
}

/// Median times of a whole pass and of each layer.
pub(crate) struct Times {
    pub pass: Duration,
    pub layers: Vec<Duration>,
}

impl Times {
    /// The median of what `measure` gives, over about `budget` of repeats and at least three, after one to warm up.
    pub fn median<T: Ord>(
        budget: Duration,
        mut measure: impl FnMut() -> Result<T, DeviceError>,
    ) -> Result<T, DeviceError> {
        measure()?;
        let started = Instant::now();
        let mut samples = Vec::new();
        while samples.len() < 3 || started.elapsed() < budget {
            samples.push(measure()?);
        }
        samples.sort();
        Ok(samples.swap_remove(samples.len() / 2))
    }
}

/// What a denoiser runs on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// The backend in use; never `Auto`.
    pub backend: BackendKind,
    /// The precision in use; never `Auto`.
    pub precision: Precision,
    /// The adapter's name, or "CPU".
    pub device: String,
    /// The kernel family or instruction set: `tensor`, `portable`, `avx512`, `avx2`, `neon`, `scalar` or `reference`.
    pub kernels: String,
    /// The side of the largest tile, context included.
    pub tile_cells: usize,
    /// The working memory that such tiles take.
    pub bytes_per_tile: u64,
    /// How long each GPU kernel took to build.
    pub kernel_builds: Vec<KernelBuild>,
    /// Why the denoiser gave up a device, a precision or a tile size, in order.
    pub warnings: Vec<String>,
}

/// The building of one GPU kernel.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelBuild {
    /// What the kernel does.
    pub name: String,
    /// CubeCL's time and the driver's together.
    pub seconds: f64,
}

impl Info {
    pub(crate) fn new(backend: BackendKind, precision: Precision, device: &str, kernels: &str) -> Self {
        Self {
            backend,
            precision,
            device: device.to_owned(),
            kernels: kernels.to_owned(),
            tile_cells: 0,
            bytes_per_tile: 0,
            kernel_builds: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let precision = if self.precision == Precision::F16 { "f16" } else { "f32" };
        write!(f, "{} ({} kernels, {precision})", self.device, self.kernels)
    }
}

/// Runs `work` in `pool`, or else in rayon's current one.
pub(crate) fn within<T: Send>(pool: Option<&ThreadPool>, work: impl FnOnce() -> T + Send) -> T {
    match pool {
        Some(pool) => pool.install(work),
        None => work(),
    }
}
