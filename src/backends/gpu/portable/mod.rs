//! The f32 kernel family, which needs nothing beyond WGSL.

mod kernels;

use cubecl::prelude::*;

use super::layer::{Buffers, Role, Sizes, whole};
use super::taps::{LayerTaps, Taps};

/// Maps have a multiple of this many channels, which is the most that a unit computes.
pub(super) const CHANNEL_STEP: usize = 8;

/// Channels that lie together in a map.
pub(super) const CHANNELS_TOGETHER: usize = 4;

/// With two quads of outputs, this is as many sums as fit in registers.
const PIXELS_PER_UNIT: usize = 8;

/// A layer with fewer units than this leaves a large GPU idle, so each unit takes one quad of outputs, not two.
const ENOUGH_UNITS: usize = 16384;

/// The compile-time shape of a portable kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Blueprint {
    pub role: Role,
    rows: usize,
    /// 2 for a layer that pools, or else 1.
    columns: usize,
    quads: usize,
    /// Pixels along a cell's side, for the head.
    cell: usize,
    /// The cube's units along x, y and z.
    dim: [usize; 3],
}

impl Blueprint {
    /// The blueprint for a layer whose map, in the largest tile, has these sizes.
    pub fn choose(role: Role, sizes: &Sizes, cell: usize) -> Self {
        let columns = 1 + sizes.pool as usize;
        let sparse = sizes.height * sizes.width * sizes.outputs / (PIXELS_PER_UNIT * 8) < ENOUGH_UNITS;
        let (quads, dim, cell) = match role {
            Role::Last => (1, [16, 8, 1], cell),
            _ if sparse => (1, [16, 2, 4], 1),
            Role::Merge => (2, [16, 2, 4], 1),
            Role::First | Role::Plain => (2, [16, 4, 2], 1),
        };
        Self { role, rows: PIXELS_PER_UNIT / columns, columns, quads, cell, dim }
    }

    /// The shape of a unit's pooled pixels.
    fn pooled(&self) -> Self {
        Self { rows: self.rows / 2, columns: 1, ..*self }
    }

    /// The shape of the head's sums.
    fn head(&self) -> Self {
        Self { quads: (3 * self.cell * self.cell).div_ceil(4), ..*self }
    }
}

/// For each group of outputs: the 3x3 taps, then each phase's taps and those for outside the map. Then the head.
pub(super) fn pack(taps: &LayerTaps, sizes: &Sizes, plan: &Blueprint) -> Vec<u8> {
    let mut values: Vec<f32> = Vec::new();
    // Appends `[quad of inputs][x][y][input][output]`.
    let mut append = |taps: &Taps, side: usize, inputs: usize, outputs: std::ops::Range<usize>| {
        for (first, tap) in (0..inputs).step_by(4).flat_map(|first| (0..side * side).map(move |tap| (first, tap))) {
            for input in first..first + 4 {
                values.extend(outputs.clone().map(|output| taps.get(tap % side, tap / side, input, output)));
            }
        }
    };
    for outputs in (0..sizes.outputs).step_by(4 * plan.quads).map(|first| first..first + 4 * plan.quads) {
        append(&taps.main, 3, sizes.inputs, outputs.clone());
        for phase in &taps.phases {
            append(&phase.low, 2, sizes.low_inputs, outputs.clone());
            append(&phase.outside, 2, 1, outputs.clone());
        }
    }
    if let Some((head, _)) = &taps.head {
        append(head, 1, sizes.outputs, 0..4 * plan.head().quads);
    }
    bytemuck::cast_slice(&values).to_vec()
}

/// # Safety
///
/// Each buffer holds what `sizes` says, and the weights were packed for `plan`.
pub(super) unsafe fn launch(client: &Client, plan: Blueprint, sizes: &Sizes, buffers: &Buffers) {
    let groups = sizes.outputs / (4 * plan.quads);
    let (groups, step) = match plan.role {
        Role::Merge => (4 * groups, 2),
        Role::Last => (1, 1),
        Role::First | Role::Plain => (groups, 1),
    };
    let [x, y, z] = plan.dim;
    let (across, down) = (sizes.width.div_ceil(step * plan.columns * x), sizes.height.div_ceil(step * plan.rows * y));
    let count = CubeCount::Static(groups.div_ceil(z) as u32, across as u32, down as u32);
    let dim = CubeDim::new_3d(x as u32, y as u32, z as u32);
    let input = whole(buffers.input, if plan.role == Role::First { 4 } else { 16 });
    let output = whole(buffers.output, if plan.role == Role::Last { 4 } else { 16 });
    let (weights, biases, small) = (whole(buffers.weights, 16), whole(buffers.biases, 16), whole(buffers.small, 16));
    let sizes = sizes.arg();
    // SAFETY: the caller vouches for the buffers, and the kernels keep within `sizes`.
    unsafe {
        match plan.role {
            Role::First => {
                kernels::first::launch_unchecked(client, count, dim, input, weights, biases, output, sizes, plan)
            }
            Role::Plain => {
                kernels::plain::launch_unchecked(client, count, dim, input, weights, biases, output, small, sizes, plan)
            }
            Role::Merge => {
                kernels::merge::launch_unchecked(client, count, dim, input, weights, biases, output, small, sizes, plan)
            }
            Role::Last => {
                kernels::last::launch_unchecked(client, count, dim, input, weights, biases, output, sizes, plan)
            }
        }
    }
}
