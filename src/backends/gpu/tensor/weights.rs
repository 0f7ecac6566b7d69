//! Weights in the order in which each cube stages them.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::blueprint::{BLOCK, Blueprint, Patch};
use crate::backends::gpu::filters::Filters;
use crate::backends::gpu::launch::Sizes;
use crate::graph::Role;

/// A weight by its row, its tap's y and x, and its input.
type Weight<'a> = &'a dyn Fn(usize, usize, usize, usize) -> f32;

/// For each cube's outputs: the taps, then the phases' taps and those for outside the map. Then the 1x1.
pub(in crate::backends::gpu) fn pack(taps: &Filters, sizes: &Sizes, plan: &Blueprint) -> Vec<u8> {
    let mut values = Vec::new();
    let mut add = |patch: Patch, inputs: usize, weight: Weight| append(&mut values, &patch, inputs, weight);
    let outputs = plan.outputs();
    for first in (0..sizes.outputs).step_by(outputs) {
        if plan.role == Role::First {
            add(plan.patch(), BLOCK, &|n, y, _, k| {
                if k < 12 { taps.main.get(y, k / 4, k % 4, first + n) } else { 0.0 }
            });
        } else if plan.patch().taps_y == 1 {
            let [rows, columns] = taps.main.kernel;
            for tap in 0..rows * columns {
                add(plan.patch(), sizes.inputs, &|n, _, _, k| {
                    taps.main.get(tap / columns, tap % columns, k, first + n)
                });
            }
        } else {
            add(plan.patch(), sizes.inputs, &|n, y, x, k| taps.main.get(y, x, k, first + n));
        }
        if plan.role == Role::Merge {
            let phase = |row: usize| &taps.phases[row / outputs];
            add(plan.low_patch(), sizes.low_inputs, &|n, y, x, k| phase(n).low.get(y, x, k, first + n % outputs));
            add(plan.low_patch(), BLOCK, &|n, y, x, k| phase(n).outside.get(y, x, k, first + n % outputs));
        }
    }
    if let Some((pointwise, _)) = &taps.pointwise {
        let (patch, inputs) = if plan.role == Role::Gated {
            (plan.mix_patch(), sizes.outputs / 2)
        } else {
            (plan.head_patch(), sizes.outputs)
        };
        add(patch, inputs, &|n, y, x, k| pointwise.get(y, x, k, n));
    }
    let mut halves = vec![f16::ZERO; values.len()];
    halves.convert_from_f32_slice(&values);
    bytemuck::cast_slice(&halves).to_vec()
}

/// Appends the weights of each patch in turn, as the stage holds them.
fn append(values: &mut Vec<f32>, patch: &Patch, inputs: usize, weight: Weight) {
    let taps = patch.taps_x * patch.taps_y;
    for (first, row) in
        (0..inputs).step_by(patch.depth * BLOCK).flat_map(|k| (0..patch.weight_rows).map(move |n| (k, n)))
    {
        for (block, tap) in (0..patch.depth * taps).map(|index| (first + index / taps * BLOCK, index % taps)) {
            values
                .extend((block..block + BLOCK).map(|input| weight(row, tap % patch.taps_y, tap / patch.taps_y, input)));
        }
        values.extend([0.0; BLOCK / 2]);
    }
}
