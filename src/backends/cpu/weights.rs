//! A layer's weights, transformed and packed once.

use rayon::prelude::*;

use super::matrix::Matrices;
use super::winograd::{PATCH, POINTS, kernel_factors};
use crate::backends::DeviceError;
use crate::net::{Conv, Layer};

/// Weights that are transformed at a time, so that the intermediate sums stay in the first-level cache.
const CHUNK: usize = 256;

/// A convolution as one matrix for each tap, or for each Winograd point.
pub(super) struct Packed {
    pub matrices: Matrices,
    /// In whole vectors.
    pub bias: Vec<f32>,
}

pub(super) struct Weights {
    pub up: Option<Packed>,
    pub conv: Packed,
    pub head: Option<Packed>,
}

impl Weights {
    pub fn new(layer: &Layer, lanes: usize) -> Result<Self, DeviceError> {
        let plain = |conv: &Option<Conv>| conv.as_ref().map(|conv| Packed::taps(conv, 0, lanes)).transpose();
        let upsampled = layer.up.as_ref().map_or(0, |up| up.outputs);
        let conv = Packed::taps(&layer.conv, upsampled, lanes)?.transformed(lanes)?;
        Ok(Self { up: plain(&layer.up)?, conv, head: plain(&layer.head)? })
    }
}

impl Packed {
    /// The inputs from `second_source` on come from another map, and so start on a new vector.
    fn taps(conv: &Conv, second_source: usize, lanes: usize) -> Result<Self, DeviceError> {
        let gap = second_source.next_multiple_of(lanes) - second_source;
        let taps = conv.side * conv.side;
        let mut matrices = Matrices::zeros(taps, conv.inputs + gap, conv.outputs, lanes)?;
        for input in 0..conv.inputs {
            let row = if input < second_source { input } else { input + gap };
            for tap in 0..taps {
                let weight = |output| conv.weight(output, input, tap / conv.side, tap % conv.side);
                matrices.set_row(tap, row, (0..conv.outputs).map(weight));
            }
        }
        let mut bias = conv.bias.clone();
        bias.resize(matrices.vectors * lanes, 0.0);
        Ok(Self { matrices, bias })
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
                        *weight = value as f32;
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
