//! A denoiser's engines, best first: opening them, and taking those that fail out of use.

use super::Options;
use super::budget::{Budget, MAX_SIDE_CELLS};
use super::candidates::Candidate;
use super::tier::Tier;
use crate::backends::{Engine, contain};
use crate::tiles::Geometry;
use crate::{DeviceError, Error};

enum State {
    Closed,
    /// With its largest tiles. After a time-out it is retired but kept, since a stuck device can give no memory back.
    Open(Tier),
    /// This machine has no such engine, or it has a fault that does not pass.
    RuledOut,
}

pub(super) struct Engines {
    slots: Vec<(State, Candidate)>,
    geometry: Geometry,
    options: Options,
}

/// Whether the device as a whole has failed, as against one kernel family on it.
pub(super) fn ends_device(error: &DeviceError) -> bool {
    use DeviceError::*;
    matches!(error, Unavailable { .. } | Lost { .. } | TimedOut { .. } | Panicked { .. })
}

impl Engines {
    pub fn new(candidates: Vec<Candidate>, geometry: Geometry, options: &Options) -> Self {
        let slots = candidates.into_iter().map(|candidate| (State::Closed, candidate)).collect();
        Self { slots, geometry, options: options.clone() }
    }

    /// The ranks that are not ruled out, among the candidates that `wanted` takes.
    pub fn ranks(&self, wanted: impl Fn(usize, &Candidate) -> bool) -> Vec<usize> {
        let slots = self.slots.iter().enumerate();
        let left =
            slots.filter(|(rank, (state, candidate))| !matches!(state, State::RuledOut) && wanted(*rank, candidate));
        left.map(|(rank, _)| rank).collect()
    }

    pub fn share_device(&self, one: usize, other: usize) -> bool {
        one == other || self.slots[one].1.shares_gpu_with(&self.slots[other].1)
    }

    /// Whether a tier has smaller tiles than its engine was opened with.
    pub fn has_shrunk(&self, tier: &Tier) -> bool {
        matches!(&self.slots[tier.rank].0, State::Open(full) if full.budget.side_cells > tier.budget.side_cells)
    }

    /// The same tier with tiles of half the area, unless tiles of `side_cells` are the smallest.
    pub fn shrunk(&self, tier: &Tier, side_cells: usize) -> Result<Option<Tier>, Error> {
        if side_cells <= self.geometry.smallest_side() {
            return Ok(None);
        }
        let mut shrunk = tier.clone();
        shrunk.budget = self.plan(&*tier.engine, self.geometry.halved(side_cells))?;
        Ok(Some(shrunk))
    }

    /// The first of these ranks that opens. The failures of those before it are added to `causes`.
    pub fn open_first(&mut self, ranks: &[usize], causes: &mut Vec<DeviceError>) -> Result<Option<Tier>, Error> {
        let mut dead = None;
        for &rank in ranks {
            if dead.is_some_and(|dead| self.share_device(dead, rank)) {
                continue;
            }
            match self.open(rank) {
                Ok(Some(tier)) => {
                    self.slots[rank].0 = State::Open(tier.clone());
                    return Ok(Some(tier));
                }
                Ok(None) => self.slots[rank].0 = State::RuledOut,
                Err(Error::Device(error)) => {
                    self.take_out(rank, &error);
                    dead = ends_device(&error).then_some(rank);
                    causes.push(error);
                }
                Err(other) => return Err(other),
            }
        }
        Ok(None)
    }

    /// Takes what a failure has made unfit out of use. A lack of memory makes nothing unfit.
    pub fn take_out(&mut self, failed: usize, error: &DeviceError) {
        use DeviceError::*;
        let is_hit = |rank, _: &Candidate| rank == failed || (ends_device(error) && self.share_device(rank, failed));
        for rank in self.ranks(is_hit) {
            let (state, candidate) = &mut self.slots[rank];
            match (error, &*state) {
                (OutOfMemory { .. }, _) => return,
                (_, State::Open(tier)) => tier.retire(),
                _ => {}
            }
            match error {
                WrongResult { .. } | Unsupported { .. } | WrongToken { .. } => *state = State::RuledOut,
                TimedOut { .. } if !matches!(state, State::Open(Tier { self_test: None, .. })) => {}
                _ => {
                    *state = State::Closed;
                    candidate.close_device();
                }
            }
        }
    }

    fn open(&self, rank: usize) -> Result<Option<Tier>, Error> {
        match &self.slots[rank] {
            (State::Open(tier), _) if tier.is_retired() => Ok(Some(tier.revived()?)),
            (State::Open(tier), _) => Ok(Some(tier.clone())),
            (_, candidate) => {
                let Some(opened) = contain(&candidate.open)? else { return Ok(None) };
                let budget = self.plan(&*opened.engine, MAX_SIDE_CELLS)?;
                Ok(Some(Tier::new(opened, budget, rank)))
            }
        }
    }

    fn plan(&self, engine: &dyn Engine, most_cells: usize) -> Result<Budget, Error> {
        Budget::plan(engine, self.geometry, &self.options, most_cells)
    }
}
