//! The GPU engine: a network on a device that rawburn opened.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::family::Family;
use super::loaded::{Execution, LoadedNet};
use super::network::Packed;
use super::pace::Pace;
use super::staging::{Pool, tiles_in_flight};
use super::stream::failure;
use super::submitted::SubmittedTile;
use super::workspace::{self, ANSWER, PIXELS, SAMPLES};
use super::{Gpu, tensor};
use crate::backends::{
    BackendKind, DeviceError, Engine, Info, KernelBuild, PendingTile, Planes, Source, Target, Tile, Times, Watcher,
    seconds_per_cell,
};
use crate::graph::{Net, Program};

/// Enough for tiles of 2048 cells in f16. A quarter of the device's memory is the most that is taken unasked.
const DEFAULT_BUDGET_BYTES: u64 = 4 << 30;

/// For a device that does not say how much memory it has, or shares the system's.
const MODEST_BUDGET_BYTES: u64 = 768 << 20;

/// Steps are timed on ever larger tiles until one takes this share of a submission's time. The next tile would take four
/// times as long.
const TIMED_SHARE: u32 = 8;

pub(crate) struct GpuEngine {
    /// Before the network, which has CubeCL give back the memory of both.
    pub(super) staging: Pool,
    pub(super) loaded: Arc<LoadedNet>,
    pub(super) timeout: Duration,
    builds: Vec<KernelBuild>,
    /// Why it has not the family or the precision that came first.
    pub warnings: Vec<String>,
    /// Last, so that the device closes after all that is on it.
    pub gpu: Gpu,
}

impl Gpu {
    /// Whether the device has cooperative matrices that the fastest kernels can use. Training cannot use Apple's or
    /// Intel's.
    pub fn has_tensor_kernels(&self) -> bool {
        self.with_client(tensor::Matrices::of).is_some()
    }

    /// Its kernel families, in the order that they have untimed.
    pub(crate) fn families(&self) -> Vec<Family> {
        self.with_client(Family::offered)
    }
}

impl GpuEngine {
    /// Packs the weights and builds the network's kernels, in shapes that suit tiles of `side_cells`.
    pub fn new(
        gpu: &Gpu,
        net: &Net,
        peaks: &[f32],
        family: Family,
        side_cells: usize,
        timeout: Duration,
    ) -> Result<Self, DeviceError> {
        let loaded = Arc::new(LoadedNet::new(gpu.stream().clone(), Packed::new(net, family, Some(peaks), side_cells))?);
        let started = Instant::now();
        #[cfg(not(target_os = "macos"))]
        if let Some(cache) = gpu.kernel_cache()
            && let kernels = loaded.uncached_kernels()?
            && !kernels.is_empty()
        {
            cache.build_ahead(gpu, kernels);
            // This loads them, without writing each out again.
            loaded.uncached_kernels()?;
        }
        let (ahead, mut builds) = (started.elapsed().as_secs_f64(), loaded.build()?);
        let share = ahead / builds.len() as f64;
        builds.iter_mut().for_each(|build| build.seconds += share);
        Ok(Self { builds, loaded, staging: Pool::default(), timeout, warnings: Vec::new(), gpu: gpu.clone() })
    }

    /// Times each step on tiles of up to `most_cells`, and from then on keeps submissions within `limit`.
    pub fn pace(&self, limit: Duration, most_cells: usize) -> Result<(), DeviceError> {
        let steps = seconds_per_cell(&self.loaded.packed.net, most_cells, limit / TIMED_SHARE, |input| {
            self.loaded.with_input(input, |execution| {
                self.finish(execution)?;
                let time = |step| {
                    let started = Instant::now();
                    execution.pass(step..step + 1).run(None)?;
                    self.finish(execution).map(|()| started.elapsed())
                };
                execution.steps().map(time).collect()
            })
        })?;
        self.loaded.pace.get_or_init(|| Pace::new(limit, steps));
        Ok(())
    }

    /// The side of the largest tile whose every step fits a submission, if the engine is paced.
    pub fn paced_side_cells(&self) -> Option<usize> {
        self.loaded.pace.get().map(Pace::longest_side_cells)
    }

    /// How many submissions the steps of a square tile take.
    pub fn submissions(&self, side_cells: usize) -> usize {
        self.loaded.submissions(0..self.loaded.packed.launches.len(), [side_cells; 2]).len()
    }

    /// The time of one pass, without the input's way to the device.
    pub fn time_pass(&self, input: &Planes) -> Result<Duration, DeviceError> {
        self.loaded.with_input(input, |execution| {
            self.finish(execution)?;
            let started = Instant::now();
            execution.queue_pass()?;
            self.finish(execution).map(|()| started.elapsed())
        })
    }

    /// Waits for the answer, and checks that every launch ran.
    fn finish(&self, execution: &Execution) -> Result<(), DeviceError> {
        self.gpu.finish(&execution.buffers[ANSWER], self.timeout)
    }
}

impl Drop for GpuEngine {
    fn drop(&mut self) {
        if self.gpu.is_stuck() {
            // Giving memory back waits for the device.
            std::mem::forget(self.loaded.clone());
        }
    }
}

impl Engine for GpuEngine {
    fn info(&self) -> Info {
        let family = self.loaded.packed.family;
        Info {
            kernel_builds: self.builds.clone(),
            warnings: self.warnings.clone(),
            ..Info::new(BackendKind::Wgpu, family.precision(), &self.gpu.info().name, family.name())
        }
    }

    fn bytes_per_tile(&self, side_cells: usize) -> Option<u64> {
        let sizes = workspace::largest_sizes(&self.loaded.packed, side_cells);
        let staging = self.tiles_in_flight() * (sizes[SAMPLES] + sizes[PIXELS]);
        let limit = self.gpu.with_client(workspace::buffer_limit);
        sizes.iter().all(|&bytes| bytes <= limit).then(|| (sizes.iter().sum::<usize>() + staging) as u64)
    }

    fn default_budget_bytes(&self) -> u64 {
        let discrete = self.gpu.info().discrete;
        let memory = self.gpu.with_client(|client| client.properties().memory.max_memory()).filter(|_| discrete);
        memory.map_or(MODEST_BUDGET_BYTES, |bytes| (bytes / 4).min(DEFAULT_BUDGET_BYTES))
    }

    fn run(&self, input: &Planes, mut watcher: Option<Watcher>) -> Result<Planes, DeviceError> {
        self.loaded.with_input(input, |execution| {
            for steps in self.loaded.submissions(execution.steps(), [input.height, input.width]) {
                if steps.start > 0 {
                    execution.client.flush().map_err(failure)?;
                }
                execution.pass(steps).run(watcher.as_mut())?;
            }
            self.finish(execution)?;
            execution.answer()
        })
    }

    fn start(
        self: Arc<Self>,
        source: &Source,
        tile: &Tile,
        target: &Target,
    ) -> Result<Box<dyn PendingTile>, DeviceError> {
        Ok(Box::new(SubmittedTile::new(&self.gpu, &self.loaded, &self.staging, self.timeout, source, tile, target)?))
    }

    fn tiles_in_flight(&self) -> usize {
        tiles_in_flight(&self.gpu)
    }

    fn time(&self, input: &Planes) -> Result<Times, DeviceError> {
        super::timing::time(&self.loaded, input, |execution| self.finish(execution))
    }

    fn program(&self) -> Option<&Program> {
        Some(&self.loaded.packed.program)
    }

    fn on_gpu(&self) -> Option<&GpuEngine> {
        Some(self)
    }
}
