//! The operators. ONNX's many are read as these few.

use std::sync::Arc;

use super::conv::{Conv, Window};

/// What a node does with its one or two maps.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op {
    /// The network's input, with this many planes.
    Input(usize),
    Conv(Arc<Conv>),
    /// Padding takes no part in either reduction.
    Pool(Reduction, [Window; 2]),
    Resize(Resize),
    /// Channels are `[channel][dy][dx]`, as in PyTorch's `pixel_shuffle`.
    DepthToSpace(usize),
    /// The reverse.
    SpaceToDepth(usize),
    /// Over the channels.
    Concat,
    /// These channels, in this order: a slice, a shuffle or a broadcast.
    Gather(Vec<usize>),
    /// Before and after, down and across. Only a constant fill has negative pads, which crop.
    Pad([[isize; 2]; 2], Fill),
    Unary(Unary),
    /// Either map may have one channel, or one cell.
    Binary(Binary),
    /// `scale x + shift`, with one of each for every channel.
    Affine {
        scale: Vec<f32>,
        shift: Vec<f32>,
    },
    /// LeakyReLU with a slope for every channel.
    PRelu(Vec<f32>),
    /// Over the channels of each cell.
    Reduce(Reduction),
    /// Over the cells of each channel.
    GlobalPool(Reduction),
    /// `x / sqrt(mean(x^2) + epsilon)` over the channels, after taking their mean away if `centred`.
    Normalise {
        epsilon: f32,
        centred: bool,
    },
    /// The first half of the channels, times SiLU of the second half normalised.
    Gate {
        epsilon: f32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Mean,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fill {
    Constant(f32),
    /// Without doubling the edge.
    Reflect,
    Edge,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unary {
    LeakyRelu(f32),
    Clip(f32, f32),
    Sigmoid,
    Silu,
    Gelu,
    Tanh,
    Erf,
    Abs,
    Sign,
    Sqrt,
    Exp,
    Log,
    Reciprocal,
    /// `sign(x) sqrt|x|`
    SignedRoot,
    /// `x |x|`
    SignedSquare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Resize {
    /// For each axis, this many cells come out for that many that go in.
    pub factors: [[usize; 2]; 2],
    pub alignment: Alignment,
    /// `None` interpolates linearly.
    pub nearest: Option<Rounding>,
}

/// Which points of the two maps coincide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Alignment {
    /// The outer edges of the cells.
    HalfPixel,
    /// The first cells.
    Asymmetric,
    /// The first cells and the last, so that every position depends on the map's size.
    Corners,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rounding {
    Floor,
    Ceil,
    HalfDown,
    HalfUp,
}

impl Resize {
    /// `[a, b, d]` such that output `x` of an axis reads the input at `(a x + b) / d`, which `nearest` rounds down.
    pub fn line(&self, axis: usize, input: usize, output: usize) -> [isize; 3] {
        let [up, down] = self.factors[axis].map(|factor| factor as isize);
        let [a, b, d] = match self.alignment {
            Alignment::HalfPixel => [2 * down, down - up, 2 * up],
            Alignment::Asymmetric => [2 * down, 0, 2 * up],
            Alignment::Corners => [2 * (input as isize - 1), 0, 2 * (output as isize - 1).max(1)],
        };
        let rounding = match self.nearest {
            None | Some(Rounding::Floor) => 0,
            Some(Rounding::Ceil) => d - 1,
            Some(Rounding::HalfDown) => d / 2 - 1,
            Some(Rounding::HalfUp) => d / 2,
        };
        [a, b + rounding, d]
    }

    /// The two cells that an output reads, and the share of the second.
    pub fn sources(&self, axis: usize, input: usize, output: usize, at: usize) -> ([usize; 2], f32) {
        let [a, b, d] = self.line(axis, input, output);
        let position = (a * at as isize + b).clamp(0, (input as isize - 1) * d);
        let (first, rest) = ((position / d) as usize, if self.nearest.is_some() { 0 } else { position % d });
        ([first, first + usize::from(rest > 0)], rest as f32 / d as f32)
    }
}

impl Fill {
    /// The cell of a side that stands at `at`, if one does.
    #[inline(always)]
    pub fn source(self, at: isize, side: usize) -> Option<usize> {
        let last = side as isize - 1;
        match self {
            Self::Constant(_) => (0..=last).contains(&at).then_some(at as usize),
            Self::Reflect => Some((last - (last - at.abs()).abs()) as usize),
            Self::Edge => Some(at.clamp(0, last) as usize),
        }
    }
}

impl Op {
    /// What to call it in a report.
    pub fn label(&self) -> String {
        match self {
            Self::Conv(conv) => if conv.transposed { "ConvTranspose" } else { "Conv" }.into(),
            Self::Unary(function) => variant(function),
            Self::Binary(function) => variant(function),
            other => variant(other),
        }
    }
}

fn variant(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}
