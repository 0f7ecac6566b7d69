//! [`Plan`]: both passes of a network, for one size of input. Every launch writes a map of its own.

use std::ops::RangeInclusive;

use super::filter::Filter;
use super::resampling::Resampling;
use crate::graph::{Binary, Slots, Unary};

pub(crate) type MapId = usize;

/// The shape of one member's map. Its channels come in equal parts, such as a gate's halves, each padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MapLayout {
    pub sides: [usize; 2],
    pub parts: usize,
    /// Of one part.
    pub channels: usize,
    /// The same with its padding.
    pub stride: usize,
}

impl MapLayout {
    /// The values of a cell, padding included.
    pub fn width(&self) -> usize {
        self.parts * self.stride
    }

    /// Where a channel lies among them.
    pub fn place(&self, channel: usize) -> usize {
        channel / self.channels * self.stride + channel % self.channels
    }
}

/// A function of one value from each input. A gradient reads the function's inputs, and then its result's gradient.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    Copy,
    Unary(Unary),
    UnaryGradient(Unary),
    Binary(Binary),
    /// For the first operand, or the second.
    BinaryGradient {
        function: Binary,
        second: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kernel {
    /// By one of the plan's filters or, for the input's gradient, by its transpose and with no bias.
    Convolve {
        filter: usize,
        transposed: bool,
    },
    /// By one of the plan's resamplings.
    Resample(usize),
    /// Over blocks of 2x2.
    MaxPool,
    /// Reads the pool's input, and its result's gradient. The first largest cell gets it.
    MaxPoolGradient,
    /// Divides each cell by the root of its mean square. If `gated`, the first part is multiplied by SiLU of the second,
    /// so divided.
    Normalise {
        epsilon: f32,
        gated: bool,
    },
    NormaliseGradient {
        epsilon: f32,
        gated: bool,
    },
    Pointwise(Function),
}

/// A kernel and its epilogue: the addend is added, and the sum is multiplied by the slope where it is not above zero, or
/// where the mask is not. That is LeakyReLU, or its gradient.
#[derive(Clone, Debug)]
pub(crate) struct Op {
    pub kernel: Kernel,
    pub inputs: Vec<MapId>,
    pub output: MapId,
    pub addend: Option<MapId>,
    pub slope: f32,
    pub mask: Option<MapId>,
}

impl Op {
    pub(super) fn reads(&self) -> impl Iterator<Item = MapId> {
        self.inputs.iter().copied().chain(self.addend).chain(self.mask)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Launch {
    Op(Op),
    WeightGradient { filter: usize, input: MapId, gradient: MapId },
}

/// The gradients that a plan is to give.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    /// For each of the body's parts.
    pub parts: &'a [bool],
    pub input: bool,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub maps: Vec<MapLayout>,
    /// Maps share one only if they have the same sides and width.
    pub slots: Slots,
    pub filters: Vec<Filter>,
    pub resamplings: Vec<Resampling>,
    /// Filters count these values first, and then the constants.
    pub parameters: usize,
    pub constants: Vec<f32>,
    pub forward: Vec<Op>,
    pub backward: Vec<Launch>,
    pub output: MapId,
    /// The side of the block of the planar answer that each cell of the output becomes.
    pub cell: usize,
    /// Where the backward pass begins and, if that is wanted, where it ends.
    pub output_gradient: Option<MapId>,
    pub input_gradient: Option<MapId>,
}

impl Plan {
    pub const INPUT: MapId = 0;

    /// The planes, height and width of one member's input.
    pub fn input_shape(&self) -> [usize; 3] {
        let MapLayout { channels, sides: [height, width], .. } = self.maps[Self::INPUT];
        [channels, height, width]
    }

    pub fn answer_shape(&self) -> [usize; 3] {
        let MapLayout { channels, sides: [height, width], .. } = self.maps[self.output];
        [channels / (self.cell * self.cell), height * self.cell, width * self.cell]
    }

    pub(super) fn add_map(&mut self, layout: MapLayout) -> MapId {
        self.maps.push(layout);
        self.maps.len() - 1
    }

    /// Drops what the output does not depend on: a slice may leave a map unread.
    pub(super) fn prune(&mut self) {
        let mut needed = vec![false; self.maps.len()];
        needed[self.output] = true;
        for op in self.forward.iter().rev() {
            if needed[op.output] {
                op.reads().for_each(|map| needed[map] = true);
            }
        }
        self.forward.retain(|op| needed[op.output]);
    }

    pub(super) fn share_slots(&mut self) {
        let forward = self.forward.iter().map(|op| op.reads().chain([op.output]).collect());
        let backward = self.backward.iter().map(|launch| match *launch {
            Launch::Op(ref op) => op.reads().chain([op.output]).collect(),
            Launch::WeightGradient { input, gradient, .. } => vec![input, gradient],
        });
        let between = [self.output].into_iter().chain(self.output_gradient).collect();
        // The input keeps its slot, which a GPU makes narrower than any other.
        let last = [Self::INPUT].into_iter().chain(self.input_gradient).collect();
        let moments = [vec![Self::INPUT]].into_iter().chain(forward).chain([between]).chain(backward).chain([last]);
        let mut lives: Vec<Option<RangeInclusive<usize>>> = vec![None; self.maps.len()];
        for (time, maps) in moments.enumerate() {
            for map in maps {
                lives[map] = Some(lives[map].as_ref().map_or(time, |life| *life.start())..=time);
            }
        }
        let lives = lives.into_iter().enumerate().filter_map(|(map, life)| Some((map, life?)));
        let size = |map: MapId| (self.maps[map].sides, self.maps[map].width());
        self.slots = Slots::share(self.maps.len(), lives, |a, b| size(a) == size(b));
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Plan({} launches forward, {} backward)", self.forward.len(), self.backward.len())
    }
}
