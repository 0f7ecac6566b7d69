//! Weights and biases in the order in which units load them.

use half::f16;
use half::vec::HalfFloatVecExt;

use super::blueprint::{BLOCK, Blueprint, PLANE, SIDE};
use crate::backends::gpu::filters::{Filter, Filters};
use crate::backends::gpu::launch::Sizes;
use crate::graph::Role;

/// The channel of a fragment that unit `t` has as its value number `j`.
type Order = fn(fragment: usize, t: usize, j: usize) -> usize;

/// A block's two fragments are the halves of each unit's word.
const OF_MAP: Order = |fragment, t, j| fragment / 2 * BLOCK + 8 * t + fragment % 2 * 4 + j;
/// Values and gates each fill whole fragments.
const OF_GATE: Order = |fragment, t, j| fragment * SIDE + 4 * t + j;
const OF_ANSWER: Order = |fragment, t, j| fragment * SIDE + 4 * j + t;

#[derive(Default)]
struct Packer {
    weights: Vec<f32>,
    biases: Vec<f32>,
}

impl Packer {
    /// Appends a fragment whose lines are outputs. `weight` takes an input's unit and value, and an output.
    fn fragment(&mut self, left: bool, outputs: Order, at: usize, weight: impl Fn(usize, usize, usize) -> f32) {
        let values = if left { [0, 1, 4, 5, 2, 3, 6, 7] } else { [0, 1, 2, 3, 4, 5, 6, 7] };
        for (g, t) in (0..PLANE).map(|unit| (unit / 4, unit % 4)) {
            let lines = [0, 2].map(|second| outputs(at, g / 2, g % 2 + second));
            self.weights.extend(values.map(|value| weight(t, value % 4, lines[value / 4])));
        }
    }

    /// A square window's taps for a group of outputs, as `accumulate` takes them.
    fn window(&mut self, filter: &Filter, inputs: usize, outputs: Order, group: usize, plan: &Blueprint) {
        let (side, fragments) = (filter.kernel[0], plan.fragments());
        let tall = plan.taps_down(side);
        for (block, top) in (0..inputs / BLOCK).flat_map(|block| (0..side).step_by(tall).map(move |top| (block, top))) {
            for index in 0..2 * side * tall * fragments {
                let (pass, y) = (index / (tall * fragments), top + index / fragments % tall);
                self.fragment(true, outputs, group * fragments + index % fragments, |t, j, output| {
                    filter.get(y, pass / 2, OF_MAP(2 * block + pass % 2, t, j), output)
                });
            }
        }
    }

    /// Any window's taps as `project` takes them, `together` fragments of outputs at a time.
    fn pointwise(&mut self, filter: &Filter, inputs: (Order, usize), outputs: (Order, usize), together: usize) {
        let ([rows, columns], deep) = (filter.kernel, inputs.1 / SIDE);
        for first in (0..outputs.1 / SIDE).step_by(together) {
            for index in 0..rows * columns * deep * together {
                let (tap, input) = (index / (deep * together), index / together % deep);
                self.fragment(false, outputs.0, first + index % together, |t, j, output| {
                    filter.get(tap / columns, tap % columns, inputs.0(input, t, j), output)
                });
            }
        }
    }

    fn biases(&mut self, biases: &[f32], (order, count): (Order, usize)) {
        let bias = |at: usize| biases.get(order(at / SIDE, at / 4 % 4, at % 4)).copied().unwrap_or(0.0);
        self.biases.extend((0..count).map(bias));
    }
}

/// A step's weights, and its biases.
pub(in crate::backends::gpu) fn pack(filters: &Filters, sizes: &Sizes, plan: &Blueprint) -> [Vec<u8>; 2] {
    let (mut packer, role) = (Packer::default(), plan.work.role);
    let (inputs, answers) = ((OF_MAP, sizes.inputs), (OF_ANSWER, plan.work.answers * SIDE));
    let outputs = match role {
        Role::Head => answers,
        Role::Gated => (OF_GATE, sizes.outputs),
        _ => (OF_MAP, sizes.outputs),
    };
    match role {
        Role::First => {
            for index in 0..3 * sizes.outputs / SIDE {
                packer.fragment(false, OF_MAP, index / 6 * 2 + index % 2, |plane, x, output| {
                    if x < 3 { filters.main.get(index / 2 % 3, x, plane, output) } else { 0.0 }
                });
            }
        }
        Role::General | Role::Head => packer.pointwise(&filters.main, inputs, outputs, plan.fragments().min(2)),
        _ => {
            for group in 0..sizes.outputs / (plan.blocks * BLOCK) {
                packer.window(&filters.main, sizes.inputs, outputs.0, group, plan);
                for phase in &filters.phases {
                    packer.window(&phase.low, sizes.low_inputs, outputs.0, group, plan);
                    packer.window(&phase.outside, BLOCK, outputs.0, group, plan);
                }
            }
        }
    }
    filters.biases.iter().for_each(|biases| packer.biases(biases, outputs));
    match &filters.pointwise {
        Some((mix, biases)) if role == Role::Gated => {
            packer.pointwise(mix, (OF_GATE, sizes.outputs / 2), (OF_MAP, sizes.outputs), 2);
            packer.biases(biases, (OF_MAP, sizes.outputs));
        }
        Some((head, biases)) => {
            packer.pointwise(head, outputs, answers, 1);
            packer.biases(biases, answers);
        }
        None => {}
    }
    let halves = Vec::<f16>::from_f32_slice(&packer.weights);
    [bytemuck::cast_slice(&halves).to_vec(), bytemuck::cast_slice(&packer.biases).to_vec()]
}
