//! The engine in use: who is to blame for a failure, what takes over, and the way back.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Options;
use super::backoff::Backoff;
use super::candidates::Candidate;
use super::engines::{Engines, ends_device};
use super::tier::Tier;
use crate::tiles::Geometry;
use crate::{DeviceError, Error, Info, Precision};

/// A denoiser may live for months. The log has the older ones.
const KEPT_WARNINGS: usize = 64;

/// The work that failed.
#[derive(Clone, Copy)]
pub(super) struct Work {
    /// The side of its largest tile, if it is cut into tiles.
    pub side_cells: Option<usize>,
    /// Whether its input or its result is in the GPU's memory, where the CPU cannot reach.
    pub on_gpu: bool,
}

impl Work {
    pub const UNTILED: Self = Self { side_cells: None, on_gpu: false };
}

pub(super) struct Fallback(Mutex<State>);

struct State {
    /// Where new work goes.
    current: Tier,
    /// Set while no engine is fit for work.
    failure: Option<DeviceError>,
    /// What finished the last picture, if that took a detour.
    detoured: Option<Info>,
    engines: Engines,
    backoff: Backoff,
    warnings: Vec<String>,
}

/// Runs `work` on threads that no caller's task can be on or be waiting for. Opening an engine uses rayon, and on a
/// worker's own stack it could pick up a task that wants the lock which is held meanwhile.
fn apart<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    let pool = rayon::ThreadPoolBuilder::new()
        .build()
        .map_err(|error| DeviceError::Unavailable { cause: error.to_string() })?;
    let joined = std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join());
    joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Fallback {
    pub fn new(candidates: Vec<Candidate>, geometry: Geometry, options: &Options) -> Result<Self, Error> {
        let (mut engines, mut causes) = (Engines::new(candidates, geometry, options), Vec::new());
        let ranks = engines.ranks(|_, candidate| candidate.takes_over);
        let Some(current) = engines.open_first(&ranks, &mut causes)? else {
            return Err(causes
                .pop()
                .unwrap_or(DeviceError::Unavailable { cause: "no backend is left to try".into() })
                .into());
        };
        let backoff = if causes.is_empty() { Backoff::default() } else { Backoff::after_one_picture() };
        let mut state = State { current, failure: None, detoured: None, engines, backoff, warnings: Vec::new() };
        state.explain_current(causes);
        Ok(Self(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The engine to use now.
    pub fn current(&self) -> Result<Tier, Error> {
        self.state().current()
    }

    pub fn info(&self) -> Info {
        let state = self.state();
        let mut info = state.detoured.clone().unwrap_or_else(|| state.current.info());
        info.warnings.extend_from_slice(&state.warnings);
        info
    }

    /// Comes before each picture or tensor, and tries again what was given up if that is due.
    pub fn begin(&self) {
        let state = &mut *self.state();
        state.detoured = None;
        let (failed, shrunk) = (state.failure.is_some(), state.engines.has_shrunk(&state.current));
        let is_better = |rank| failed || rank < state.current.rank + usize::from(shrunk);
        let better = state.engines.ranks(|rank, candidate| candidate.takes_over && is_better(rank));
        if !state.backoff.is_due(!better.is_empty()) {
            return;
        }
        let mut causes = Vec::new();
        match apart(|| state.engines.open_first(&better, &mut causes)) {
            Ok(Some(tier)) => {
                state.warn(format!("trying {} with tiles of {} cells again", tier.info(), tier.budget.side_cells));
                (state.current, state.failure) = (tier, None);
            }
            outcome => log::debug!("no way back yet: {causes:?}, {:?}", outcome.err()),
        }
        if let Some(Err(error)) = state.leave_dead_device(causes, Work::UNTILED) {
            log::debug!("nothing took over: {error}");
        }
    }

    /// Comes after each that succeeded.
    pub fn finished(&self, tier: &Tier) {
        if let Some(cause) = &tier.detour {
            let mut state = self.state();
            state.warn(format!("{cause}; used {} for that input alone", tier.info()));
            state.detoured = Some(tier.info());
        }
    }

    /// Answers a failure of `failed` with smaller tiles or another engine, or gives the error back.
    pub fn recover(&self, failed: &Tier, error: DeviceError, work: Work) -> Result<Tier, Error> {
        // The input is to blame for a NaN if the device still gets the check tile right, and for its own size.
        let fault = match (&error, work.side_cells) {
            (DeviceError::NotFinite, _) if !failed.is_retired() => failed.opened().self_test().err(),
            (DeviceError::OutOfMemory { .. }, None) => None,
            _ => Some(error.clone()),
        };
        let state = &mut *self.state();
        match fault {
            // A failure that several threads met is answered once.
            _ if failed.is_retired() => state.current(),
            Some(fault) => state.fall_back(failed, fault, work),
            None => state.detour(failed, error, work),
        }
    }
}

impl State {
    fn current(&self) -> Result<Tier, Error> {
        self.failure.clone().map_or_else(|| Ok(self.current.clone()), |error| Err(error.into()))
    }

    fn warn(&mut self, warning: String) {
        log::warn!("{warning}");
        self.warnings.drain(..self.warnings.len().saturating_sub(KEPT_WARNINGS - 1));
        self.warnings.push(warning);
    }

    fn explain_current(&mut self, mut causes: Vec<DeviceError>) {
        causes.dedup();
        causes.iter().for_each(|cause| self.warn(format!("{cause}; using {}", self.current.info())));
    }

    /// The device is to blame, so the whole denoiser moves.
    fn fall_back(&mut self, failed: &Tier, fault: DeviceError, work: Work) -> Result<Tier, Error> {
        let is_current = failed.rank == self.current.rank;
        if let (DeviceError::OutOfMemory { .. }, Some(side)) = (&fault, work.side_cells)
            && let Some(shrunk) = self.engines.shrunk(failed, side)?
        {
            if is_current && shrunk.budget.side_cells < self.current.budget.side_cells {
                self.current.budget = shrunk.budget;
                self.warn(format!("{fault}; using tiles of {} cells", shrunk.budget.side_cells));
            }
            return Ok(shrunk);
        }
        let is_dead = |rank| ends_device(&fault) && self.engines.share_device(rank, failed.rank);
        let below = self.engines.ranks(|rank, candidate| rank > failed.rank && candidate.takes_over && !is_dead(rank));
        // The last engine stays in use, though it cannot do this work.
        if !(below.is_empty() && matches!(fault, DeviceError::Unsupported { .. })) {
            self.engines.take_out(failed.rank, &fault);
        }
        let mut causes = vec![fault];
        let next = apart(|| self.engines.open_first(&below, &mut causes));
        if let Ok(Some(next)) = &next
            && (is_current || self.current.is_retired())
        {
            (self.current, self.failure) = (next.clone(), None);
            self.explain_current(causes.clone());
        } else if self.current.is_retired() {
            self.failure = Some(causes[0].clone());
        }
        let mut next = next?.ok_or_else(|| causes[causes.len() - 1].clone())?;
        next.detour = failed.detour.clone().filter(|_| next.rank != self.current.rank);
        Ok(next)
    }

    /// Falls back if the device in use failed while its other kernels were being opened.
    fn leave_dead_device(&mut self, causes: Vec<DeviceError>, work: Work) -> Option<Result<Tier, Error>> {
        let fault =
            causes.into_iter().find(ends_device).filter(|_| self.failure.is_none() && self.current.is_retired())?;
        Some(self.fall_back(&self.current.clone(), fault, work))
    }

    /// The input is to blame, so it alone goes to the next engine.
    fn detour(&mut self, failed: &Tier, error: DeviceError, work: Work) -> Result<Tier, Error> {
        let reaches = |rank| !work.on_gpu || self.engines.share_device(rank, failed.rank);
        let below = self.engines.ranks(|rank, _| rank > failed.rank && reaches(rank));
        let mut causes = Vec::new();
        let next = apart(|| self.engines.open_first(&below, &mut causes));
        if let Some(outcome) = self.leave_dead_device(causes, work) {
            return outcome;
        }
        if let Some(mut next) = next? {
            next.detour = failed.detour.clone().or(Some(error));
            return Ok(next);
        }
        // It is past every engine's range if it is past f32, and the CPU has either said so or cannot be asked.
        let is_hopeless = failed.info().precision == Precision::F32 && (work.on_gpu || failed.self_test.is_none());
        if error == DeviceError::NotFinite && is_hopeless {
            return Err(Error::input(
                "the result is not finite: the input holds a NaN, or values too large for this model",
            ));
        }
        Err(error.into())
    }
}
