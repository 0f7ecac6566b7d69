//! Weights in the order in which a unit loads them.

use cubecl::prelude::*;
use half::f16;
use half::vec::HalfFloatVecExt;

use super::blueprint::Blueprint;
use super::sums::Held;
use crate::backends::gpu::dump;
use crate::backends::gpu::filters::{Filter, Filters};
use crate::backends::gpu::launch::Sizes;
use crate::backends::gpu::words::narrow;
use crate::graph::Role;

/// One buffer, twice.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Weights<F: Float> {
    quads: Box<[Held<F>]>,
    words: Box<[Vector<u32, Const<4>>]>,
}

/// `count` quads from number `at` on. Both are even.
#[cube]
pub(super) fn load<F: Float>(
    weights: &Weights<F>,
    at: usize,
    #[comptime] count: usize,
    #[comptime] plan: Blueprint,
) -> Array<Held<F>> {
    let mut loaded = Array::<Held<F>>::new(count);
    #[unroll]
    for index in 0..count {
        if comptime![plan.words && !dump::is_translating()] {
            let word = weights.words[narrow(at / 2) + comptime![index / 2]];
            let mut half = Vector::<u32, Const<2>>::new(word.extract(comptime![index % 2 * 2]));
            half.insert(1usize, word.extract(comptime![index % 2 * 2 + 1]));
            loaded[index] = Held::<F>::reinterpret(half);
        } else {
            loaded[index] = weights.quads[at + index];
        }
    }
    loaded
}

/// Which of the convolution's outputs a unit computes as its number `at`. In a gated block it has a quad of each half.
fn output_at(at: usize, sizes: &Sizes, plan: &Blueprint) -> usize {
    if plan.role == Role::Gated { at / 4 % 2 * (sizes.outputs / 2) + at / 8 * 4 + at % 4 } else { at }
}

/// For each group of outputs: the taps, then each phase's taps and those for outside the map. Then the 1x1.
pub(in crate::backends::gpu) fn pack(filters: &Filters, sizes: &Sizes, plan: &Blueprint) -> Vec<u8> {
    let mut values: Vec<f32> = Vec::new();
    // Appends `[quad of inputs][x][y][input][output]`; for runs, with `[output][input]` at the end.
    let mut append = |filter: &Filter, inputs: usize, outputs: &[usize]| {
        let [rows, columns] = filter.kernel;
        for (first, tap) in (0..inputs).step_by(4).flat_map(|first| (0..rows * columns).map(move |tap| (first, tap))) {
            for at in 0..4 * outputs.len() {
                let (input, output) =
                    if plan.has_runs() { (at % 4, at / 4) } else { (at / outputs.len(), at % outputs.len()) };
                values.push(filter.get(tap % rows, tap / rows, first + input, outputs[output]));
            }
        }
    };
    let (order, natural): (Vec<_>, Vec<_>) =
        (0..sizes.outputs.max(16)).map(|at| (output_at(at, sizes, plan), at)).unzip();
    for outputs in order[..sizes.outputs].chunks(4 * plan.quads) {
        append(&filters.main, sizes.inputs, outputs);
        for phase in &filters.phases {
            append(&phase.low, sizes.low_inputs, outputs);
            append(&phase.outside, 1, outputs);
        }
    }
    match &filters.pointwise {
        Some((mix, _)) if plan.role == Role::Gated => {
            natural[..sizes.outputs].chunks(8).for_each(|outputs| append(mix, sizes.outputs / 2, outputs))
        }
        Some((head, _)) => append(head, sizes.outputs, &natural[..4 * plan.head().quads]),
        None => {}
    }
    if plan.half {
        bytemuck::cast_slice(&Vec::<f16>::from_f32_slice(&values)).to_vec()
    } else {
        bytemuck::cast_slice(&values).to_vec()
    }
}

/// Puts a convolution's biases in the order of [`pack`].
pub(in crate::backends::gpu) fn order_biases(biases: &mut Vec<f32>, sizes: &Sizes, plan: &Blueprint) {
    *biases = (0..sizes.outputs).map(|at| biases.get(output_at(at, sizes, plan)).copied().unwrap_or(0.0)).collect();
}
