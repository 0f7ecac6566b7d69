//! How a 3x3 convolution is cut into tasks: batches of Winograd blocks in reading order, and shares of the outputs.

use std::ops::Range;

use super::isa::LINE;
use super::matrix::{Matrices, PANEL, ROW_GROUP, ROW_STEP};
use super::winograd::{BLOCK, POINTS};
use crate::backends::regions::Region;

/// Transformed weights up to this size stay in a core's second-level cache, beside a small batch.
const RESIDENT_FLOATS: usize = (640 << 10) / 4;
/// The most blocks in a batch when they do.
const SMALL_BATCH: usize = 2 * ROW_GROUP;
/// The most blocks in a batch when the weights come from further away, once for each batch.
const LARGE_BATCH: usize = 3 * ROW_GROUP;
/// Fetching a task's weights takes about as long as multiplying this many more blocks by them.
const WEIGHTS_COST_BLOCKS: usize = 4;
/// Transforming a task's inputs takes about as long as computing this many more vectors of outputs.
const TRANSFORM_COST_VECTORS: usize = 1;

/// Blocks that lie side by side.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// The first block's place in its batch.
    pub index: usize,
    /// The first block's top left cell.
    pub y: usize,
    pub x: usize,
    pub blocks: usize,
}

impl Run {
    pub fn rows(self) -> Range<usize> {
        self.y..self.y + BLOCK
    }

    pub fn columns(self) -> Range<usize> {
        self.x..self.x + self.blocks * BLOCK
    }
}

#[derive(Clone, Copy)]
pub(super) struct Batches {
    region: Region,
    /// Blocks in a full batch; a multiple of [`ROW_STEP`].
    pub size: usize,
    count: usize,
    vectors: usize,
    /// Vectors of outputs in one task.
    share: usize,
    /// Floats from a batch's values at one point to those at the next.
    pub point_stride: usize,
}

impl Batches {
    /// `divisible` is whether tasks may each take some of a block's outputs.
    pub fn new(region: Region, weights: &Matrices, lanes: usize, workers: usize, divisible: bool) -> Self {
        let blocks = region.height.div_ceil(BLOCK) * region.width.div_ceil(BLOCK);
        let largest = if POINTS * weights.floats() <= RESIDENT_FLOATS { SMALL_BATCH } else { LARGE_BATCH };
        let sizes = (ROW_STEP..=largest).step_by(ROW_STEP);
        let shares = (1..=weights.vectors).filter(|&share| share == weights.vectors || divisible && share % PANEL == 0);
        // A small map has too few full batches to keep every worker busy to the end. Smaller ones read the weights more
        // often, and sharing out the outputs repeats the input transform: take the cut that should finish first.
        let time = |&(size, share): &(usize, usize)| {
            let tasks = blocks.div_ceil(size) * weights.vectors.div_ceil(share);
            let task_time = (size + WEIGHTS_COST_BLOCKS) * share + size * TRANSFORM_COST_VECTORS;
            // No two cores keep step, so the last task ends alone for about a quarter of its time.
            (4 * tasks.div_ceil(workers) + usize::from(workers > 1)) * task_time
        };
        let cuts = sizes.flat_map(|size| shares.clone().map(move |share| (size, share)));
        let (size, share) = cuts.min_by_key(time).expect("a convolution has outputs");
        let count = blocks.div_ceil(size);
        // An odd number of lines keeps the points out of each other's cache sets.
        let lines = (weights.inputs.div_ceil(lanes).max(share) * size * lanes).div_ceil(LINE) | 1;
        Self { region, size, count, vectors: weights.vectors, share, point_stride: lines * LINE }
    }

    pub fn tasks(&self) -> usize {
        self.count * self.vectors.div_ceil(self.share)
    }

    /// Each point's product goes where the previous point's input was, so one more place than points is enough.
    pub fn point_floats(&self) -> usize {
        (POINTS + 1) * self.point_stride
    }

    /// Floats from one vector of a row of a batch's results to the next, where they go through the scratch.
    pub fn row_stride(&self, lanes: usize) -> usize {
        self.size * BLOCK * lanes + LINE
    }

    /// The vectors of outputs that a task computes.
    pub fn vectors(&self, task: usize) -> Range<usize> {
        let first = task / self.count * self.share;
        first..self.vectors.min(first + self.share)
    }

    /// A task's blocks, counted in reading order.
    pub fn blocks(&self, task: usize) -> Range<usize> {
        let first = task % self.count * self.size;
        first..(first + self.size).min(self.region.height.div_ceil(BLOCK) * self.region.width.div_ceil(BLOCK))
    }

    /// A task's blocks, row by row.
    #[inline(always)]
    pub fn runs(&self, task: usize) -> impl Iterator<Item = Run> + use<> {
        let (region, blocks) = (self.region, self.blocks(task));
        let across = region.width.div_ceil(BLOCK);
        (blocks.start / across..blocks.end.div_ceil(across)).map(move |row| {
            let first = blocks.start.max(row * across);
            Run {
                index: first - blocks.start,
                y: region.top + row * BLOCK,
                x: region.left + (first - row * across) * BLOCK,
                blocks: blocks.end.min((row + 1) * across) - first,
            }
        })
    }
}
