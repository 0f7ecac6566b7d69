//! The f16 kernel family: an implicit matrix product on cooperative matrices, with f32 sums.

mod blueprint;
mod epilogue;
mod fragments;
mod gated;
mod general;
mod kernels;
mod matrices;
mod multiply;
mod shapes;
mod stage;
#[cfg(all(test, feature = "raw", not(target_os = "macos")))]
pub(super) mod tests;
mod weights;

use cubecl::prelude::*;

pub(super) use blueprint::Blueprint;
#[cfg(feature = "nn")]
pub(super) use blueprint::loop_repeats;
pub(crate) use matrices::Matrices;
pub(super) use matrices::products;
pub(super) use weights::pack;

use super::launch::{Arguments, Sizes};
use crate::graph::Role;

/// Maps have a multiple of this many channels, which is the most that a kernel stages at a time.
pub(super) const CHANNEL_STEP: usize = 32;

/// Channels that lie together in a map.
pub(super) const CHANNELS_TOGETHER: usize = blueprint::BLOCK;

/// A cube takes a run of places along a row, and fetches for the next while it finishes one. Runs grow only while this
/// many cubes are left, which keeps the last wave of them short on any GPU.
const RUNNING_CUBES: usize = 512;
const LONGEST_RUN: usize = 8;

/// How many of a launch's places a cube takes. A small launch becomes a single wave on a large GPU.
fn run_length(places: usize) -> usize {
    match places.div_ceil(shapes::ENOUGH_CUBES) {
        run @ ..=LONGEST_RUN => run,
        _ => (places / RUNNING_CUBES).clamp(1, LONGEST_RUN),
    }
}

/// # Safety
///
/// Each buffer holds what the sizes say, and the weights were packed for `plan`.
pub(super) unsafe fn launch(client: &Client, plan: Blueprint, arguments: &Arguments) {
    let sizes = &arguments.sizes;
    let groups = match plan.role {
        Role::Last => 1,
        Role::Head => (sizes.channels * plan.cell * plan.cell).div_ceil(plan.outputs()),
        _ => sizes.outputs / plan.outputs(),
    };
    let (sizes, rows, columns) = arguments.grid(plan.height(), plan.width());
    let run = if plan.role == Role::First { 1 } else { run_length(groups * columns * rows) };
    // Runs of one length, as far as the row allows.
    let runs = columns.div_ceil(run);
    let (sizes, down, across) =
        (Sizes { run: columns.div_ceil(runs), ..sizes }.arg(), arguments.down.arg(), arguments.across.arg());
    let (count, dim) =
        (CubeCount::Static(groups as u32, runs as u32, rows as u32), CubeDim::new_1d(plan.units() as u32));
    let [input, weights, biases, output, other] = arguments.buffers(plan.role, 16, 4);
    macro_rules! launch {
        ($module:ident::$kernel:ident $(, $extra:expr)*) => {
            // SAFETY: the caller vouches for the buffers, and the kernels keep within the sizes.
            unsafe { $module::$kernel::launch_unchecked(client, count, dim, input, weights, biases, output, $($extra,)* plan) }
        };
    }
    match plan.role {
        Role::First => launch!(kernels::first, other, sizes),
        Role::Plain if !plan.residual => launch!(kernels::plain, other, sizes, down, across),
        Role::Merge => launch!(kernels::merge, other, sizes, down, across),
        Role::Last => launch!(kernels::last, sizes, down, across),
        Role::Gated => launch!(gated::gated, sizes, down, across),
        Role::Head => launch!(general::head, sizes, down, across),
        _ => launch!(general::general, other, sizes, down, across),
    }
}
