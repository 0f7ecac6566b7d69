//! A network on a device, as the rest of the crate sees it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::gpu::GpuEngine;
use super::{DeviceError, Info, Planes, Source, Target, Tile};
use crate::graph::{NodeId, Program};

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
    fn start(
        self: Arc<Self>,
        source: &Source,
        tile: &Tile,
        target: &Target,
    ) -> Result<Box<dyn PendingTile>, DeviceError>;

    /// How many started tiles keep the device busy.
    fn tiles_in_flight(&self) -> usize;

    /// Times passes over an input that is already on the device.
    fn time(&self, input: &Planes) -> Result<Times, DeviceError>;

    /// Its steps, if they are not the network's own.
    fn program(&self) -> Option<&Program> {
        None
    }

    /// The engine itself, if it is on a GPU of this machine.
    fn on_gpu(&self) -> Option<&GpuEngine> {
        None
    }
}

/// Follows a pass.
pub(crate) enum Watcher<'a> {
    /// Is given each map that is stored, at its true scale.
    Maps(&'a mut dyn FnMut(NodeId, Planes)),
    /// Is called as each step returns.
    Ticks(&'a mut dyn FnMut()),
}

/// A tile that was started. Dropping it abandons the tile.
pub(crate) trait PendingTile: Send {
    /// Waits until the tile is done or the deadline passes, and says whether it is done. Work for the CPU goes to
    /// `pool`, or else to rayon's current one.
    fn wait(&mut self, deadline: Option<Instant>, pool: Option<&ThreadPool>) -> Result<bool, DeviceError>;

    /// Writes the kept pixels of a tile that is done.
    fn deliver(&mut self, tile: &Tile, target: &mut Target) -> Result<(), DeviceError>;
}

/// Median times of a whole pass and of each step.
pub(crate) struct Times {
    pub pass: Duration,
    pub steps: Vec<Duration>,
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

/// Runs `work` in `pool`, or else in rayon's current one.
pub(crate) fn within<T: Send>(pool: Option<&ThreadPool>, work: impl FnOnce() -> T + Send) -> T {
    match pool {
        Some(pool) => pool.install(work),
        None => work(),
    }
}
