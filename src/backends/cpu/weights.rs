//! A network's weights, transformed and packed once.

use rayon::prelude::*;

use super::matrix::Matrices;
use super::winograd::{PATCH, POINTS, kernel_factors};
use crate::backends::DeviceError;
use crate::graph::{Conv, Dense, Graph, Lifetimes, Net, Program, Role, Step, Window};

/// Weights that are transformed at a time, so that the intermediate sums stay in the first-level cache.
const CHUNK: usize = 256;

/// A convolution as one matrix, or as one for each Winograd point.
pub(super) struct Packed {
    pub matrices: Matrices,
    /// In whole vectors.
    pub bias: Vec<f32>,
}

/// As in [`Dense`].
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub window: [Window; 2],
    pub block: [usize; 2],
    pub skip: [usize; 2],
}

/// How a step's convolution is computed.
pub(super) enum Kernel {
    None,
    Winograd(Packed, Geometry),
    Product(Packed, Geometry),
    Depthwise(Vec<f32>, Geometry),
}

pub(super) struct Weights {
    pub up: Option<Kernel>,
    pub kernel: Kernel,
    pub pointwise: Option<Packed>,
}

/// A network's steps, with all that does not depend on a tile's size.
pub(super) struct Lowered {
    pub net: Net,
    pub lanes: usize,
    pub lifetimes: Lifetimes,
    program: Program,
    weights: Vec<Weights>,
}

impl Lowered {
    pub fn new(net: &Net, program: Program, lanes: usize) -> Result<Self, DeviceError> {
        let weights =
            program.steps.par_iter().map(|step| Weights::new(net.graph(), step, lanes)).collect::<Result<_, _>>()?;
        Ok(Self { net: net.clone(), lanes, lifetimes: Lifetimes::of(net.graph(), &program, true), program, weights })
    }

    pub fn steps(&self) -> impl DoubleEndedIterator<Item = (&Step, &Weights)> {
        self.program.steps.iter().zip(&self.weights)
    }
}

impl Weights {
    fn new(graph: &Graph, step: &Step, lanes: usize) -> Result<Self, DeviceError> {
        let up = step.up.and_then(|id| graph.conv(id));
        let kernel = match graph.conv(step.node).filter(|_| step.role != Role::Store) {
            None => Kernel::None,
            Some(conv) if step.role == Role::Depthwise => Kernel::depthwise(conv, lanes),
            Some(conv) => Kernel::dense(step.dense(conv, lanes), up.map_or(0, |up| up.outputs), lanes)?,
        };
        let up = up.map(|up| Kernel::dense(step.dense(up, lanes), 0, lanes)).transpose()?;
        let pointwise = step.pointwise.and_then(|id| graph.conv(id)).map(|conv| Packed::stacked(conv, lanes));
        Ok(Self { up, kernel, pointwise: pointwise.transpose()? })
    }
}

impl Kernel {
    /// The inputs from `second_source` on come from another map.
    fn dense(Dense { conv, block, skip }: Dense, second_source: usize, lanes: usize) -> Result<Self, DeviceError> {
        let geometry = Geometry { window: conv.window, block, skip };
        // With more padding than this, a patch could lie wholly outside its map.
        let suits = |window: &Window| {
            (window.kernel, window.stride, window.dilation) == (3, 1, 1) && window.before <= 2 && window.after <= 2
        };
        Ok(if conv.window.iter().all(suits) && skip == [0; 2] && (block == [1; 2] || conv.is(Window::same(3))) {
            Self::Winograd(Packed::taps(&conv, second_source, lanes)?.transformed(lanes)?, geometry)
        } else {
            Self::Product(Packed::stacked(&conv, lanes)?, geometry)
        })
    }

    fn depthwise(conv: &Conv, lanes: usize) -> Self {
        let (taps, vectors) = (conv.taps(), conv.outputs.div_ceil(lanes));
        let mut values = vec![0.0; vectors * (1 + taps) * lanes];
        for (channel, (weights, bias)) in conv.weights.chunks(taps).zip(&conv.bias).enumerate() {
            for (at, &weight) in std::iter::once(bias).chain(weights).enumerate() {
                values[(channel / lanes * (1 + taps) + at) * lanes + channel % lanes] = normal(weight);
            }
        }
        Self::Depthwise(values, Geometry { window: conv.window, block: [1; 2], skip: [0; 2] })
    }

    pub fn geometry(&self) -> Option<Geometry> {
        match *self {
            Self::Winograd(_, geometry) | Self::Product(_, geometry) | Self::Depthwise(_, geometry) => Some(geometry),
            Self::None => None,
        }
    }
}

/// Many cores need a hundred cycles for each product with a denormal.
fn normal(weight: f32) -> f32 {
    if weight.abs() < f32::MIN_POSITIVE { 0.0 } else { weight }
}

impl Packed {
    /// `place` gives the matrix and the row for a tap and an input.
    fn new(conv: &Conv, mut matrices: Matrices, lanes: usize, place: impl Fn(usize, usize) -> (usize, usize)) -> Self {
        for (input, tap) in (0..conv.inputs).flat_map(|input| (0..conv.taps()).map(move |tap| (input, tap))) {
            let (matrix, row) = place(tap, input);
            let weights = conv.weights[input * conv.taps() + tap..].iter().step_by(conv.fan_in());
            matrices.set_row(matrix, row, weights.copied().map(normal));
        }
        let mut bias = conv.bias.clone();
        bias.resize(matrices.vectors * lanes, 0.0);
        Self { matrices, bias }
    }

    /// One matrix, in which each tap's inputs start on a new vector.
    fn stacked(conv: &Conv, lanes: usize) -> Result<Self, DeviceError> {
        let padded = conv.inputs.next_multiple_of(lanes);
        let matrices = Matrices::zeros(1, (conv.taps() - 1) * padded + conv.inputs, conv.outputs, lanes)?;
        Ok(Self::new(conv, matrices, lanes, |tap, input| (0, tap * padded + input)))
    }

    /// A matrix for each tap. The inputs from `second_source` on start on a new vector.
    fn taps(conv: &Conv, second_source: usize, lanes: usize) -> Result<Self, DeviceError> {
        let gap = second_source.next_multiple_of(lanes) - second_source;
        let matrices = Matrices::zeros(conv.taps(), conv.inputs + gap, conv.outputs, lanes)?;
        Ok(Self::new(conv, matrices, lanes, |tap, input| {
            (tap, if input < second_source { input } else { input + gap })
        }))
    }

    /// From nine taps to Winograd's points, `[column][row]`. The sums are in f64, so each weight is rounded once.
    fn transformed(self, lanes: usize) -> Result<Self, DeviceError> {
        let (taps, floats, factors) = (&self.matrices, self.matrices.floats(), kernel_factors());
        let mut matrices = Matrices::zeros(POINTS, taps.inputs, taps.vectors * lanes, lanes)?;
        matrices.values.par_chunks_mut(PATCH * floats).zip(factors).for_each(|(column, across)| {
            let mut rows = [[0.0; CHUNK]; 3];
            for start in (0..floats).step_by(CHUNK) {
                let count = CHUNK.min(floats - start);
                for (y, row) in rows.iter_mut().enumerate() {
                    let taps = [0, 1, 2].map(|x| &taps.values[(y * 3 + x) * floats + start..][..count]);
                    for (sum, value) in row.iter_mut().zip(mix(across, taps)) {
                        *sum = value;
                    }
                }
                for (point, down) in column.chunks_mut(floats).zip(factors) {
                    let rows = rows.each_ref().map(|row| &row[..count]);
                    for (weight, value) in point[start..].iter_mut().zip(mix(down, rows)) {
                        *weight = normal(value as f32);
                    }
                }
            }
        });
        Ok(Self { matrices, bias: self.bias })
    }
}

fn mix<T: Copy + Into<f64>>(factors: [f64; 3], [a, b, c]: [&[T]; 3]) -> impl Iterator<Item = f64> {
    let triples = a.iter().zip(b).zip(c);
    triples.map(move |((&a, &b), &c)| factors[0] * a.into() + factors[1] * b.into() + factors[2] * c.into())
}
