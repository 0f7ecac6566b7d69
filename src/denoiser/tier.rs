//! [`Tier`]: one engine in the order of fallback, and its self-test.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::budget::Budget;
use crate::backends::{Engine, SelfTest, contain};
use crate::{DeviceError, Gpu, Info};

/// An engine that is ready, and the check tile that it is held to if it is on a GPU.
pub(super) struct Opened {
    pub engine: Arc<dyn Engine>,
    pub self_test: Option<Arc<SelfTest>>,
}

impl Opened {
    /// Runs the check tile, if there is one.
    pub fn self_test(&self) -> Result<(), DeviceError> {
        contain(|| self.self_test.iter().try_for_each(|self_test| judge(&*self.engine, self_test.run(&self.engine))))
    }
}

/// Refuses an engine whose error on the check tile is too large. That tile is never to blame for a NaN.
pub(super) fn judge(engine: &dyn Engine, error: Result<f32, DeviceError>) -> Result<(), DeviceError> {
    let error = if error == Err(DeviceError::NotFinite) { f32::INFINITY } else { error? };
    SelfTest::judge(engine.info().precision, error)
}

/// Spares a caller the wait for a device that is known to hang.
pub(super) fn refuse_if_stuck(gpu: &Gpu) -> Result<(), DeviceError> {
    gpu.overdue_for().map_or(Ok(()), |time| Err(DeviceError::TimedOut { seconds: time.as_secs_f64() }))
}

/// An engine, with the tile size that it is trusted with.
#[derive(Clone)]
pub(super) struct Tier {
    pub engine: Arc<dyn Engine>,
    pub self_test: Option<Arc<SelfTest>>,
    pub budget: Budget,
    /// Its place in the order, from 0 for the best.
    pub rank: usize,
    /// Why one picture came here, while the denoiser stays where it was.
    pub detour: Option<DeviceError>,
    /// Shared by all who work on it, so that they all leave a device that failed one of them.
    retired: Arc<AtomicBool>,
}

impl Tier {
    pub fn new(Opened { engine, self_test }: Opened, budget: Budget, rank: usize) -> Self {
        Self { engine, self_test, budget, rank, detour: None, retired: Arc::default() }
    }

    pub fn opened(&self) -> Opened {
        Opened { engine: self.engine.clone(), self_test: self.self_test.clone() }
    }

    pub fn has_engine_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.engine, &other.engine)
    }

    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    pub fn is_retired(&self) -> bool {
        self.retired.load(Relaxed)
    }

    /// A retired tier anew, if its device has caught up and passes the self-test.
    pub fn revived(&self) -> Result<Self, DeviceError> {
        self.engine.on_gpu().iter().try_for_each(|engine| refuse_if_stuck(&engine.gpu))?;
        let opened = self.opened();
        opened.self_test()?;
        Ok(Self::new(opened, self.budget, self.rank))
    }

    pub fn info(&self) -> Info {
        let Budget { side_cells, bytes_per_tile, .. } = self.budget;
        let submissions_per_tile = self.engine.on_gpu().map_or(0, |engine| engine.submissions(side_cells));
        Info { tile_cells: side_cells, bytes_per_tile, submissions_per_tile, ..self.engine.info() }
    }
}
