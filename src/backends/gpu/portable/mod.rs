//! The kernels that use no matrices, and need nothing beyond WGSL. In f32 they are the family `portable`, and in f16
//! `packed`.

mod blueprint;
mod general;
mod kernels;
mod sums;
mod weights;

use cubecl::prelude::*;
use half::f16;

use super::launch::{Arguments, whole};
use crate::graph::Role;
pub(super) use blueprint::Blueprint;
use weights::WeightsLaunch;
pub(super) use weights::{order_biases, pack};

/// Maps have a multiple of this many channels, which is the most that a unit computes.
pub(super) const CHANNEL_STEP: usize = 8;

/// Channels that lie together in a map.
pub(super) const CHANNELS_TOGETHER: usize = 4;

/// A gated block of this many channels takes 256 units, the most that every device has in a cube.
pub(super) const WIDEST_GATE: usize = 128;

/// # Safety
///
/// Each buffer holds what the sizes say, and the weights were packed for `plan`.
pub(super) unsafe fn launch(client: &Client, plan: Blueprint, arguments: &Arguments) {
    // SAFETY: the caller's promise.
    unsafe {
        if plan.half { launch_as::<f16>(client, plan, arguments) } else { launch_as::<f32>(client, plan, arguments) }
    }
}

unsafe fn launch_as<F: Float + CubeElement>(client: &Client, plan: Blueprint, arguments: &Arguments) {
    let sizes = &arguments.sizes;
    let groups = sizes.outputs / (4 * plan.quads);
    let (groups, step) = match plan.role {
        Role::Merge => (4 * groups, 2),
        Role::Last => (1, 1),
        _ => (groups, 1),
    };
    let [x, y, z] = plan.dim;
    let (sizes, rows, columns) = arguments.grid(step * plan.rows * y, step * plan.columns * x);
    let [above, left] = if plan.begins_at_corner() { [sizes.first_row, sizes.first_column] } else { [0; 2] };
    let count = CubeCount::Static(groups.div_ceil(z) as u32, (left + columns) as u32, (above + rows) as u32);
    let dim = CubeDim::new_3d(x as u32, y as u32, z as u32);
    let [input, weights, biases, output, other] = arguments.buffers(plan.role, 4 * size_of::<F>() as u64, 16);
    let weights = WeightsLaunch::new(weights, whole(arguments.weights, 16));
    let (sizes, down, across) = (sizes.arg(), arguments.down.arg(), arguments.across.arg());
    macro_rules! launch {
        ($module:ident::$kernel:ident $(, $extra:expr)*) => {
            // SAFETY: the caller vouches for the buffers, and the kernels keep within the sizes.
            unsafe { $module::$kernel::launch_unchecked::<F>(client, count, dim, input, weights, biases, output, $($extra,)* plan) }
        };
    }
    match plan.role {
        Role::First => launch!(kernels::first, sizes),
        Role::Plain if !plan.residual => launch!(kernels::plain, other, sizes),
        Role::Merge => launch!(kernels::merge, other, sizes),
        Role::Last => launch!(kernels::last, sizes),
        Role::Gated => launch!(general::gated, sizes),
        Role::Head => launch!(general::head, sizes, down, across),
        _ => launch!(general::general, other, sizes, down, across),
    }
}
