//! The engine in use, and the steps down from it when it fails.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Options;
use super::budget::{Budget, MAX_SIDE_CELLS};
use crate::backends::{Engine, Probe, contain};
use crate::tiles::Geometry;
use crate::{DeviceError, Error, Info};

/// An engine that is ready, and the check tile that it is held to if it is on a GPU.
#[derive(Clone)]
pub(super) struct Opened {
    pub engine: Arc<dyn Engine>,
    pub probe: Option<Arc<Probe>>,
}

impl Opened {
    pub fn verify(&self, options: &Options) -> Result<(), DeviceError> {
        self.probe
            .iter()
            .filter(|_| !options.unchecked)
            .try_for_each(|probe| Probe::judge(self.engine.info().precision, probe.run(&self.engine)?))
    }
}

/// Opens an engine, or gives `None` if this machine has no such engine and that is nothing to warn of.
pub(super) type Opener = Box<dyn FnOnce() -> Result<Option<Opened>, DeviceError> + Send>;

/// An engine that may be opened if those before it fail.
pub(super) struct Step {
    /// Whether it runs on the same device as the step before, so that it is no help when that device is gone.
    pub same_device: bool,
    pub open: Opener,
}

/// An engine, with the tile size that it is trusted with.
#[derive(Clone)]
pub(super) struct Rung {
    pub engine: Arc<dyn Engine>,
    pub probe: Option<Arc<Probe>>,
    pub budget: Budget,
    /// Counts the changes, so that a failure which several threads met is answered once.
    generation: usize,
}

impl Rung {
    pub fn has_engine_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.engine, &other.engine)
    }
}

struct State {
    rung: Rung,
    below: VecDeque<Step>,
    /// Set once the last device is unfit for any more work.
    broken: Option<DeviceError>,
    warnings: Vec<String>,
}

pub(super) struct Ladder {
    state: Mutex<State>,
    geometry: Geometry,
    options: Options,
}

/// Whether the device as a whole has failed, as against one kernel family on it.
fn ends_device(error: &DeviceError) -> bool {
    use DeviceError::*;
    matches!(error, Unavailable { .. } | Lost { .. } | TimedOut { .. } | Panicked { .. })
}

fn warn(warnings: &mut Vec<String>, warning: String) {
    log::warn!("{warning}");
    warnings.push(warning);
}

/// Runs `work` on threads that no caller's task can be on or be waiting for.
fn apart<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    let pool = rayon::ThreadPoolBuilder::new()
        .build()
        .map_err(|error| DeviceError::Unavailable { cause: error.to_string() })?;
    let joined = std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join());
    joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Takes steps until one opens, after `failure` if there was one.
fn descend(
    steps: &mut VecDeque<Step>,
    mut failure: Option<DeviceError>,
    plan: impl Fn(&dyn Engine) -> Result<Budget, Error>,
    warnings: &mut Vec<String>,
) -> Result<(Opened, Budget), Error> {
    let mut causes: Vec<_> = failure.iter().cloned().collect();
    while let Some(step) = steps.pop_front() {
        if step.same_device && failure.as_ref().is_some_and(ends_device) {
            continue;
        }
        let planned = |opened: Opened| Ok((plan(&*opened.engine)?, opened));
        match contain(step.open).map_err(Error::from).and_then(|opened| opened.map(planned).transpose()) {
            Ok(Some((budget, opened))) => {
                causes.dedup();
                causes.iter().for_each(|cause| warn(warnings, format!("{cause}; using {}", opened.engine.info())));
                return Ok((opened, budget));
            }
            Ok(None) => {}
            Err(Error::Device(error)) => causes.push(failure.insert(error).clone()),
            Err(other) => return Err(other),
        }
    }
    Err(failure.unwrap_or(DeviceError::Unavailable { cause: "no backend is left to try".into() }).into())
}

impl Ladder {
    pub fn new(steps: Vec<Step>, geometry: Geometry, options: &Options) -> Result<Self, Error> {
        let (mut below, mut warnings) = (VecDeque::from(steps), Vec::new());
        let plan = |engine: &dyn Engine| Budget::plan(engine, geometry, options, MAX_SIDE_CELLS);
        let (Opened { engine, probe }, budget) = descend(&mut below, None, plan, &mut warnings)?;
        let state = State { rung: Rung { engine, probe, budget, generation: 0 }, below, broken: None, warnings };
        Ok(Self { state: Mutex::new(state), geometry, options: options.clone() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The engine to use now.
    pub fn rung(&self) -> Result<Rung, Error> {
        let state = self.state();
        state.broken.clone().map_or_else(|| Ok(state.rung.clone()), |error| Err(error.into()))
    }

    /// Whether `rung` is still the one to use.
    pub fn is_current(&self, rung: &Rung) -> bool {
        let state = self.state();
        state.broken.is_none() && state.rung.generation == rung.generation
    }

    pub fn info(&self) -> Info {
        let state = self.state();
        let mut info = state.rung.engine.info();
        (info.tile_cells, info.bytes_per_tile) = (state.rung.budget.side_cells, state.rung.budget.bytes_per_tile);
        info.warnings = state.warnings.clone();
        info
    }

    /// Answers a failure of `failed` with smaller tiles or the next engine, or gives the error back.
    ///
    /// `side_cells` is the side of the tile that failed, if the work can be cut smaller.
    pub fn recover(&self, failed: &Rung, error: DeviceError, side_cells: Option<usize>) -> Result<Rung, Error> {
        let mut guard = self.state();
        let state = &mut *guard;
        if let Some(broken) = &state.broken {
            return Err(broken.clone().into());
        }
        if state.rung.generation != failed.generation {
            return Ok(state.rung.clone());
        }
        let plan = |engine: &dyn Engine, most| Budget::plan(engine, self.geometry, &self.options, most);
        let smaller = side_cells.filter(|&side| side > self.geometry.smallest_side());
        let (Opened { engine, probe }, budget) = match (&error, smaller) {
            (DeviceError::OutOfMemory { .. }, Some(side)) => {
                let budget = plan(&*failed.engine, self.geometry.halved(side))?;
                warn(&mut state.warnings, format!("{error}; using tiles of {} cells", budget.side_cells));
                (Opened { engine: failed.engine.clone(), probe: failed.probe.clone() }, budget)
            }
            _ => {
                // Opening uses rayon. On a worker's own stack it could pick up a task that wants this lock.
                let (below, warnings, cause) = (&mut state.below, &mut state.warnings, Some(error.clone()));
                let opened = apart(|| descend(below, cause, |engine| plan(engine, MAX_SIDE_CELLS), warnings));
                opened.inspect_err(|_| {
                    let unfit = ends_device(&error) || matches!(error, DeviceError::WrongResult { .. });
                    state.broken = unfit.then_some(error);
                })?
            }
        };
        state.rung = Rung { engine, probe, budget, generation: failed.generation + 1 };
        Ok(state.rung.clone())
    }
}
