//! Weights in the order in which each plane reads them.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::blueprint::{BLOCK, Blueprint, Patch};
use crate::backends::gpu::layer::{Role, Sizes};
use crate::backends::gpu::taps::LayerTaps;

/// For each group of outputs: the 3x3 taps, then each phase's taps and those for outside the map. Then the head.
pub(in crate::backends::gpu) fn pack(taps: &LayerTaps, sizes: &Sizes, plan: &Blueprint) -> Vec<u8> {
    let mut values = Vec::new();
    let (patch, low, group) = (plan.patch(), plan.low_patch(), plan.blocks * BLOCK);
    for first in (0..sizes.outputs).step_by(group) {
        let mut add = |patch, inputs, weight: &dyn Fn(usize, usize, usize, usize) -> f32| {
            append(&mut values, plan, patch, inputs, first..first + group, weight);
        };
        if plan.role == Role::First {
            add(&patch, BLOCK, &|y, _, k, n| if k < 12 { taps.main.get(y, k / 4, k % 4, n) } else { 0.0 });
        } else {
            add(&patch, sizes.inputs, &|y, x, k, n| taps.main.get(y, x, k, n));
        }
        for phase in &taps.phases {
            add(&low, sizes.low_inputs, &|y, x, k, n| phase.low.get(y, x, k, n));
            add(&low, low.depth * BLOCK, &|y, x, k, n| phase.outside.get(y, x, k, n));
        }
    }
    if let Some((head, _)) = &taps.head {
        let patch = Patch { taps_y: 1, taps_x: 1, ..patch };
        append(&mut values, plan, &patch, sizes.outputs, 0..BLOCK, &|y, x, k, n| head.get(y, x, k, n));
    }
    let mut halves = vec![f16::ZERO; values.len()];
    halves.convert_from_f32_slice(&values);
    bytemuck::cast_slice(&halves).to_vec()
}

/// Appends `[block][x][part of the block][y][output][input]`, which is a run of column-major fragments.
fn append(
    values: &mut Vec<f32>,
    plan: &Blueprint,
    patch: &Patch,
    inputs: usize,
    outputs: std::ops::Range<usize>,
    weight: &dyn Fn(usize, usize, usize, usize) -> f32,
) {
    for (block, x) in (0..inputs).step_by(BLOCK).flat_map(|block| (0..patch.taps_x).map(move |x| (block, x))) {
        for first in (block..block + BLOCK).step_by(plan.fragment) {
            for (y, output) in (0..patch.taps_y).flat_map(|y| outputs.clone().map(move |output| (y, output))) {
                values.extend((first..first + plan.fragment).map(|input| weight(y, x, input, output)));
            }
        }
    }
}
