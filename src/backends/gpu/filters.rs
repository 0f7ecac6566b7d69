//! A step's weights as the GPU kernels use them, with any transposed convolution folded into the 3x3 after it.
//!
//! No activation lies between the two, so each of the four pixels of a cell (its phases) is a 2x2 convolution of the
//! small map. That takes fewer products, and the upsampled map never exists.

use rayon::prelude::*;

use crate::graph::Conv;

/// A convolution's weights, as `[y][x][input][output]`.
pub(super) struct Filter {
    pub kernel: [usize; 2],
    inputs: usize,
    outputs: usize,
    values: Vec<f32>,
}

impl Filter {
    fn zeros(kernel: [usize; 2], inputs: usize, outputs: usize) -> Self {
        Self { kernel, inputs, outputs, values: vec![0.0; kernel[0] * kernel[1] * inputs * outputs] }
    }

    /// The taps of `conv` that read these of its inputs.
    pub fn of(conv: &Conv, inputs: std::ops::Range<usize>) -> Self {
        let mut taps = Self::zeros(conv.window.map(|window| window.kernel), inputs.len(), conv.outputs);
        for (row, weights) in taps.values.chunks_mut(conv.outputs).enumerate() {
            let (tap, input) = (row / inputs.len(), inputs.start + row % inputs.len());
            for (output, weight) in weights.iter_mut().enumerate() {
                *weight = conv.weight(output, input, tap / conv.window[1].kernel, tap % conv.window[1].kernel);
            }
        }
        taps
    }

    fn span(&self, y: usize, x: usize, input: usize) -> std::ops::Range<usize> {
        let start = ((y * self.kernel[1] + x) * self.inputs + input) * self.outputs;
        start..start + self.outputs
    }

    /// One weight, or zero for a channel that only pads.
    pub fn get(&self, y: usize, x: usize, input: usize, output: usize) -> f32 {
        if input < self.inputs && output < self.outputs {
            self.values[self.span(y, x, input).start + output]
        } else {
            0.0
        }
    }
}

/// The 2x2 convolution of the small map that gives one phase.
pub(super) struct Phase {
    pub low: Filter,
    /// Has one input, which is 1 outside the small map. Zero padding has no bias there, so this takes it back out.
    pub outside: Filter,
}

pub(super) struct Filters {
    /// The taps on the source, or on the skip if there are phases.
    pub main: Filter,
    /// None, or four in reading order.
    pub phases: Vec<Phase>,
    /// One bias for each phase, or just one.
    pub biases: Vec<Vec<f32>>,
    /// The 1x1 after it, with its bias.
    pub pointwise: Option<(Filter, Vec<f32>)>,
}

impl Filters {
    pub fn new(conv: &Conv, up: Option<&Conv>, pointwise: Option<&Conv>) -> Self {
        let upsampled = up.map_or(0, |up| up.outputs);
        let (phases, biases) = match up {
            Some(up) => {
                let after = Filter::of(conv, 0..upsampled);
                (0..4).into_par_iter().map(|phase| fold(up, &after, &conv.bias, phase / 2, phase % 2)).unzip()
            }
            None => (Vec::new(), vec![conv.bias.clone()]),
        };
        let pointwise = pointwise.map(|conv| (Filter::of(conv, 0..conv.inputs), conv.bias.clone()));
        Self { main: Filter::of(conv, upsampled..conv.inputs), phases, biases, pointwise }
    }
}

fn add_scaled(sums: &mut [f32], values: &[f32], factor: f32) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// Tap `(0, 0)` of a phase reads the small map at `(y + phase_y - 1, x + phase_x - 1)`.
fn fold(up: &Conv, after: &Filter, bias: &[f32], phase_y: usize, phase_x: usize) -> (Phase, Vec<f32>) {
    let outputs = after.outputs;
    let (mut low, mut outside, mut bias) =
        (Filter::zeros([2; 2], up.inputs, outputs), Filter::zeros([2; 2], 1, outputs), bias.to_vec());
    // Which tap of the small map a 3x3 tap falls in, and on which of its two pixels.
    let locate = |phase: usize, tap: usize| ((phase + tap).div_ceil(2) - phase, (phase + tap + 1) % 2);
    for (dy, dx) in (0..9).map(|tap| (tap / 3, tap % 3)) {
        let ((y, up_y), (x, up_x)) = (locate(phase_y, dy), locate(phase_x, dx));
        let row = |channel| &after.values[after.span(dy, dx, channel)];
        for input in 0..up.inputs {
            let span = low.span(y, x, input);
            for channel in 0..up.outputs {
                add_scaled(&mut low.values[span.clone()], row(channel), up.weight(channel, input, up_y, up_x));
            }
        }
        for (channel, &up_bias) in up.bias.iter().enumerate() {
            let span = outside.span(y, x, 0);
            add_scaled(&mut bias, row(channel), up_bias);
            add_scaled(&mut outside.values[span], row(channel), -up_bias);
        }
    }
    (Phase { low, outside }, bias)
}
