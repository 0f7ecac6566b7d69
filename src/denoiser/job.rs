//! [`Job`]: one picture on its way through an engine, tile by tile.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Core;
use super::fallback::Work;
use super::tier::{Tier, judge};
use crate::backends::{Encoding, PendingTile, Pixels, Samples, Target, Tile, contain};
use crate::tiles::{Geometry, blend};
use crate::{DeviceError, Error, Frame, Request};

/// Slices shorter than this belong to a host that draws between them.
const FRAME_SLICE: Duration = Duration::from_millis(20);

/// A tile for such a host: it is quickly copied, and keeps 39% of its work with four levels. X-Trans gets as many pixels.
const FRAME_SIDE_CELLS: usize = 512;

/// How soon a thread that waits for a GPU learns that another thread has given it up.
const WAKE_INTERVAL: Duration = Duration::from_millis(50);

/// How often [`Job::finish_with_progress`] reports: too often for a person to notice the wait for a cancellation.
const REPORT_INTERVAL: Duration = Duration::from_millis(50);

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Pixels that are in the output.
    pub pixels_done: usize,
    /// Pixels that were asked for.
    pub pixels: usize,
    done: bool,
}

impl Progress {
    /// Whether the whole result is in the output.
    pub fn is_done(&self) -> bool {
        self.done
    }

    /// The share of pixels done, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        self.pixels_done as f64 / self.pixels as f64
    }
}

/// One picture being denoised, in slices that the caller times. Dropping a job cancels it, though a tile
/// that has begun runs to its end.
#[must_use = "a job does nothing until it is advanced"]
pub struct Job<'a> {
    core: Arc<Core>,
    tier: Tier,
    frame: Frame<'a>,
    target: Target<'a>,
    /// The side that the caller has limited tiles to.
    most_cells: Option<usize>,
    waiting: VecDeque<Tile>,
    submitted: VecDeque<(Tile, Box<dyn PendingTile>)>,
    pixels_done: usize,
    verification: Verification,
}

/// The check tile follows a GPU's last tile, to catch a device that went wrong on the way.
enum Verification {
    Due,
    Submitted(Box<dyn PendingTile>),
    Passed,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        core: Arc<Core>,
        frame: Frame<'a>,
        request: &Request,
        encoding: Encoding,
        pixels: Pixels<'a>,
    ) -> Result<Self, Error> {
        let (rows, columns) = request.bounds(&frame)?;
        let most_cells = request.tile_cells.map(|side| side.max(core.net.smallest_tile_cells()));
        let (tier, target) = (core.fallback.current()?, Target { pixels, encoding, rows, columns });
        let (waiting, submitted) = (VecDeque::new(), VecDeque::new());
        let mut job = Self {
            core,
            tier,
            frame,
            target,
            most_cells,
            waiting,
            submitted,
            pixels_done: 0,
            verification: Verification::Passed,
        };
        job.begin_again();
        Ok(job)
    }

    /// Works until shortly before the deadline, or to the end.
    ///
    /// One step is always taken, and a step is not interrupted: it copies one tile in or out. The network itself runs
    /// on between calls. From the first slice of under 20 ms on, tiles are at most 512 cells, unless
    /// [`Request::tile`] names a side.
    pub fn advance(&mut self, deadline: Instant) -> Result<Progress, Error> {
        if self.most_cells.is_none() && deadline < Instant::now() + FRAME_SLICE && !self.is_done() {
            let geometry = Geometry::of(&self.core.net);
            let cells = FRAME_SIDE_CELLS * 2 / self.core.net.kind().cell_side().max(2);
            self.most_cells = Some(cells.max(2 * geometry.smallest_side()));
            self.move_to(self.tier.clone());
        }
        // The last quarter of the slice is left for a step that is under way.
        let now = Instant::now();
        self.run(Some(now + deadline.saturating_duration_since(now) * 3 / 4))
    }

    /// Works until the end.
    pub fn finish(mut self) -> Result<(), Error> {
        let core = self.core.clone();
        let _permit = core.semaphore.acquire(self.tier.budget.workspaces);
        self.run(None).map(drop)
    }

    /// Works until the end, and tells `progress` how far it has come: about every 50 ms, also while it waits for its
    /// turn, and when it is done. `Break` ends it with [`Error::Cancelled`].
    pub fn finish_with_progress(mut self, mut progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<(), Error> {
        let core = self.core.clone();
        let permit = core.semaphore.join();
        while !self.is_done() {
            if permit.wait(self.tier.budget.workspaces, REPORT_INTERVAL) {
                self.run(Some(Instant::now() + REPORT_INTERVAL))?;
            }
            if progress(self.progress()).is_break() {
                return Err(Error::Cancelled);
            }
        }
        Ok(())
    }

    /// How far the job has come.
    pub fn progress(&self) -> Progress {
        let (pixels, done) = (self.target.rows.len() * self.target.columns.len(), self.is_done());
        Progress { pixels_done: self.pixels_done, pixels, done }
    }

    fn is_done(&self) -> bool {
        self.waiting.is_empty() && self.submitted.is_empty() && matches!(self.verification, Verification::Passed)
    }

    pub(super) fn run(&mut self, deadline: Option<Instant>) -> Result<Progress, Error> {
        while !self.is_done() {
            if self.tier.is_retired() {
                self.move_to(self.core.fallback.current()?);
            }
            if let Err(error) = contain(|| self.step(deadline)) {
                // Whatever was submitted is lost, but stays to be done if this call gives an error and another follows.
                self.verification = self.first_verification();
                self.submitted.drain(..).rev().for_each(|(tile, _)| self.waiting.push_front(tile));
                self.move_to(self.core.fallback.recover(&self.tier, error, self.work())?);
            } else if self.is_done() {
                self.core.fallback.finished(&self.tier);
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
        }
        Ok(self.progress())
    }

    fn work(&self) -> Work {
        let longest = self.waiting.iter().map(|tile| tile.y.seen.len().max(tile.x.seen.len())).max();
        Work {
            // With no tile left, it was the check tile that failed, which cannot shrink.
            side_cells: Some(longest.unwrap_or(0) / self.core.net.kind().cell_side()),
            on_gpu: matches!(self.frame.source.samples, Samples::Gpu(_))
                || matches!(self.target.pixels, Pixels::Gpu(_)),
        }
    }

    /// Starts a tile if there is room for one, or else waits for the oldest and delivers it.
    fn step(&mut self, deadline: Option<Instant>) -> Result<(), DeviceError> {
        let Self { core, tier, frame, target, waiting, submitted, verification, .. } = self;
        let deadline = deadline.or_else(|| tier.self_test.is_some().then(|| Instant::now() + WAKE_INTERVAL));
        if let Some(tile) = waiting.front().filter(|_| submitted.len() < tier.engine.tiles_in_flight()) {
            let started = core.with_copiers(tier, || tier.engine.clone().start(&frame.source, tile, target))?;
            submitted.extend(waiting.pop_front().map(|tile| (tile, started)));
        } else if let (Verification::Due, Some(self_test), true) = (&verification, &tier.self_test, waiting.is_empty())
        {
            *verification = Verification::Submitted(core.with_copiers(tier, || self_test.start(&tier.engine))?);
        } else if let Some((tile, started)) = submitted.front_mut() {
            if started.wait(deadline, core.pool.as_ref())? {
                core.with_copiers(tier, || blend(tile, target, |target| started.deliver(tile, target)))?;
                self.pixels_done +=
                    [&tile.y, &tile.x].map(|axis| axis.kept.len() - axis.overlaps[1]).iter().product::<usize>();
                submitted.pop_front();
            }
        } else if let (Verification::Submitted(started), Some(self_test)) = (&mut *verification, &tier.self_test)
            && started.wait(deadline, core.pool.as_ref())?
        {
            judge(&*tier.engine, core.with_copiers(tier, || self_test.error(&mut **started)))?;
            *verification = Verification::Passed;
        }
        Ok(())
    }

    fn split(&self, rows: std::ops::Range<usize>, columns: std::ops::Range<usize>) -> Vec<Tile> {
        let side_cells = self.most_cells.into_iter().fold(self.tier.budget.side_cells, usize::min);
        Geometry::of(&self.core.net).split(&self.frame, rows, columns, side_cells)
    }

    fn first_verification(&self) -> Verification {
        if self.tier.self_test.is_some() { Verification::Due } else { Verification::Passed }
    }

    fn begin_again(&mut self) {
        self.submitted.clear();
        self.waiting = self.split(self.target.rows.clone(), self.target.columns.clone()).into();
        self.pixels_done = 0;
        self.verification = self.first_verification();
    }

    /// Cuts what is left anew for another tier.
    fn move_to(&mut self, tier: Tier) {
        let old = std::mem::replace(&mut self.tier, tier);
        // What a failing device gave before it was caught is not to be trusted, and blended tiles rest on each other.
        if old.is_retired() || !self.tier.has_engine_of(&old) || Geometry::of(&self.core.net).blends() {
            return self.begin_again();
        }
        self.verification = self.first_verification();
        let left: Vec<Tile> = self.submitted.drain(..).map(|(tile, _)| tile).chain(self.waiting.drain(..)).collect();
        self.waiting = left.into_iter().flat_map(|tile| self.split(tile.y.kept, tile.x.kept)).collect();
    }
}
