//! The f16 kernel family: an implicit matrix product on cooperative matrices, with f32 sums.

mod blueprint;
mod epilogue;
mod kernels;
mod multiply;
mod shapes;
mod stage;
mod weights;

use cubecl::prelude::*;

pub(super) use blueprint::Blueprint;
pub(crate) use shapes::{Matrices, loop_repeats};
pub(super) use weights::pack;

use super::layer::{Buffers, Role, Sizes, whole};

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
/// Each buffer holds what `sizes` says, and the weights were packed for `plan`.
pub(super) unsafe fn launch(client: &Client, plan: Blueprint, sizes: &Sizes, buffers: &Buffers) {
    let groups = if plan.role == Role::Last { 1 } else { sizes.outputs / plan.outputs() };
    let (across, down) = (sizes.width.div_ceil(plan.width()), sizes.height.div_ceil(plan.height()));
    let run = if plan.role == Role::First { 1 } else { run_length(groups * across * down) };
    // Runs of one length, as far as the row allows.
    let runs = across.div_ceil(run);
    let sizes = Sizes { run: across.div_ceil(runs), ..*sizes };
    let (count, dim) =
        (CubeCount::Static(groups as u32, runs as u32, down as u32), CubeDim::new_1d(plan.units() as u32));
    let input = whole(buffers.input, if plan.role == Role::First { 4 } else { 16 });
    let output = whole(buffers.output, if plan.role == Role::Last { 4 } else { 16 });
    let (weights, biases, small) = (whole(buffers.weights, 16), whole(buffers.biases, 4), whole(buffers.small, 16));
    let kernel = match plan.role {
        Role::First => kernels::first::launch_unchecked,
        Role::Plain => kernels::plain::launch_unchecked,
        Role::Merge => kernels::merge::launch_unchecked,
        Role::Last => {
            // SAFETY: the caller vouches for the buffers, and the kernel keeps within `sizes`.
            return unsafe {
                kernels::last::launch_unchecked(client, count, dim, input, weights, biases, output, sizes.arg(), plan)
            };
        }
    };
    // SAFETY: as above.
    unsafe { kernel(client, count, dim, input, weights, biases, output, small, sizes.arg(), plan) }
}
