//! [`Job`]: one picture on its way through an engine, tile by tile.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Core;
use super::ladder::Rung;
use crate::backends::{Encoding, Flight, Pixels, Probe, Samples, Target, Tile, contain};
use crate::tiles::Geometry;
use crate::{DeviceError, Error, Frame, Precision, Request};

/// Slices shorter than this belong to a host that draws between them.
const FRAME_SLICE: Duration = Duration::from_millis(20);

/// A tile for such a host: it is quickly copied, and keeps 39% of its work with four levels.
const FRAME_SIDE_CELLS: usize = 512;

/// How soon a thread that waits for a GPU learns that another thread has given it up.
const WAKE_INTERVAL: Duration = Duration::from_millis(50);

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
    rung: Rung,
    frame: Frame<'a>,
    target: Target<'a>,
    /// The side that the caller has limited tiles to.
    most_cells: Option<usize>,
    waiting: VecDeque<Tile>,
    flying: VecDeque<(Tile, Box<dyn Flight>)>,
    pixels_done: usize,
    audit: Audit,
}

/// The check tile follows a GPU's last tile, to catch a device that went wrong on the way.
enum Audit {
    Due,
    Flying(Box<dyn Flight>),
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
        let ((rows, columns), most_cells) = (request.bounds(&frame)?, request.tile_cells);
        let (rung, target) = (core.ladder.rung()?, Target { pixels, encoding, rows, columns });
        let (waiting, flying) = (VecDeque::new(), VecDeque::new());
        let mut job =
            Self { core, rung, frame, target, most_cells, waiting, flying, pixels_done: 0, audit: Audit::Passed };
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
            self.most_cells = Some(FRAME_SIDE_CELLS.max(2 * geometry.smallest_side()));
            self.move_to(self.rung.clone());
        }
        // The last quarter of the slice is left for a step that is under way.
        let now = Instant::now();
        self.run(Some(now + deadline.saturating_duration_since(now) * 3 / 4))
    }

    /// Works until the end.
    pub fn finish(mut self) -> Result<(), Error> {
        let core = self.core.clone();
        let _turn = core.gate.enter(self.rung.budget.workspaces);
        self.run(None).map(drop)
    }

    /// How far the job has come.
    pub fn progress(&self) -> Progress {
        let (pixels, done) = (self.target.rows.len() * self.target.columns.len(), self.is_done());
        Progress { pixels_done: self.pixels_done, pixels, done }
    }

    fn is_done(&self) -> bool {
        self.waiting.is_empty() && self.flying.is_empty() && matches!(self.audit, Audit::Passed)
    }

    pub(super) fn run(&mut self, deadline: Option<Instant>) -> Result<Progress, Error> {
        while !self.is_done() {
            if !self.core.ladder.is_current(&self.rung) {
                self.move_to(self.core.ladder.rung()?);
            }
            if let Err(error) = contain(|| self.step(deadline)) {
                // Whatever was in flight is lost, but stays to be done if this call gives an error and another follows.
                self.audit = self.first_audit();
                self.flying.drain(..).rev().for_each(|(tile, _)| self.waiting.push_front(tile));
                if error == DeviceError::NotFinite && self.input_may_be_to_blame() {
                    return Err(error.into());
                }
                let longest = self.waiting.iter().map(|tile| tile.y.seen.len().max(tile.x.seen.len())).max();
                let side_cells = longest.map(|pixels| pixels / self.core.net.kind().cell_side());
                self.move_to(self.core.ladder.recover(&self.rung, error, side_cells)?);
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
        }
        Ok(self.progress())
    }

    /// Samples on a GPU are never inspected. Past f32 there is only the CPU, which could not read them anyway.
    fn input_may_be_to_blame(&self) -> bool {
        matches!(self.frame.source.samples, Samples::Gpu(_)) && self.rung.engine.info().precision == Precision::F32
    }

    /// Starts a tile if there is room for one, or else waits for the oldest and delivers it.
    fn step(&mut self, deadline: Option<Instant>) -> Result<(), DeviceError> {
        let Self { core, rung, frame, target, waiting, flying, audit, .. } = self;
        let deadline = deadline.or_else(|| rung.probe.is_some().then(|| Instant::now() + WAKE_INTERVAL));
        if let Some(tile) = waiting.front().filter(|_| flying.len() < rung.engine.tiles_in_flight()) {
            let flight = core.in_pool(|| rung.engine.clone().start(&frame.source, tile, target))?;
            flying.extend(waiting.pop_front().map(|tile| (tile, flight)));
        } else if let (Audit::Due, Some(probe), true) = (&audit, &rung.probe, waiting.is_empty()) {
            *audit = Audit::Flying(core.in_pool(|| probe.start(&rung.engine))?);
        } else if let Some((tile, flight)) = flying.front_mut() {
            if flight.wait(deadline, core.pool.as_ref())? {
                core.in_pool(|| flight.deliver(tile, target))?;
                self.pixels_done += tile.y.kept.len() * tile.x.kept.len();
                flying.pop_front();
            }
        } else if let (Audit::Flying(flight), Some(probe)) = (&mut *audit, &rung.probe)
            && flight.wait(deadline, core.pool.as_ref())?
        {
            Probe::judge(rung.engine.info().precision, core.in_pool(|| probe.error(&mut **flight))?)?;
            *audit = Audit::Passed;
        }
        Ok(())
    }

    fn split(&self, rows: std::ops::Range<usize>, columns: std::ops::Range<usize>) -> Vec<Tile> {
        let side_cells = self.most_cells.into_iter().fold(self.rung.budget.side_cells, usize::min);
        Geometry::of(&self.core.net).split(&self.frame, rows, columns, side_cells)
    }

    fn first_audit(&self) -> Audit {
        if self.rung.probe.is_some() { Audit::Due } else { Audit::Passed }
    }

    fn begin_again(&mut self) {
        self.flying.clear();
        self.waiting = self.split(self.target.rows.clone(), self.target.columns.clone()).into();
        self.pixels_done = 0;
        self.audit = self.first_audit();
    }

    /// Cuts what is left anew for another rung.
    fn move_to(&mut self, rung: Rung) {
        let old = std::mem::replace(&mut self.rung, rung);
        if !self.rung.has_engine_of(&old) {
            // What a failing device gave before it was caught is not to be trusted.
            return self.begin_again();
        }
        self.audit = self.first_audit();
        let left: Vec<Tile> = self.flying.drain(..).map(|(tile, _)| tile).chain(self.waiting.drain(..)).collect();
        self.waiting = left.into_iter().flat_map(|tile| self.split(tile.y.kept, tile.x.kept)).collect();
    }
}
