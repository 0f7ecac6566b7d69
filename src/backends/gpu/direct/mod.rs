//! The f16 kernel family for NVIDIA's matrices. Knowing which unit holds which value of a fragment, it goes from maps to
//! products and back in registers, with no shared memory and no barrier unless a small map's sums are split.

mod blueprint;
mod emulation;
mod epilogue;
pub(super) mod fragments;
mod gated;
mod general;
mod kernels;
mod ops;
#[cfg(feature = "nn")]
mod probe;
mod products;
mod shapes;
#[cfg(test)]
mod tests;
mod weights;

use cubecl::prelude::*;

pub(super) use blueprint::{Blueprint, PLANE, SIDE, Work};
#[cfg(feature = "nn")]
pub(super) use probe::has_known_layout;
pub(super) use weights::pack;

use super::launch::{Arguments, whole};
use super::tensor::products;
use crate::graph::{Graph, Role, Step, Window};
use blueprint::BLOCK;

/// Maps have a multiple of this many channels, which also lie together.
pub(super) const CHANNEL_STEP: usize = BLOCK;

/// A gated block of this many channels fills a unit's registers.
pub(super) const WIDEST_GATE: usize = 128;

/// With a tail, a wider block takes the driver seconds to compile.
const WIDEST_WITH_TAIL: usize = 96;

/// Whether a device is likely to lay its fragments out as these kernels take them.
pub(super) fn suits(client: &Client) -> bool {
    let DeviceProperties { identity, hardware, .. } = client.properties();
    identity.name.contains("NVIDIA")
        && client.name().contains("spirv")
        && [hardware.plane_size_min, hardware.plane_size_max] == [PLANE as u32; 2]
        && products(client).any(|sides| sides == [SIDE as u32; 3])
}

/// The cells of a row whose sums are transposed together.
pub(super) fn columns_together(role: Role) -> usize {
    match role {
        Role::Merge => 2 * SIDE,
        Role::Plain | Role::Gated | Role::Last => SIDE,
        _ => 1,
    }
}

/// Whether a step can be the tail of the one whose result it reads.
pub(super) fn is_tail(graph: &Graph, step: &Step, next: &Step) -> bool {
    let Some(conv) = graph.conv(next.node) else { return false };
    let is_pointwise = conv.is(Window::blocks(1));
    let fits = match next.role {
        Role::General => next.block <= 2 && (is_pointwise || conv.is(Window::blocks(2)) || conv.is_doubling()),
        _ => next.role == Role::Head && is_pointwise,
    };
    fits && step.role == Role::Gated
        && graph.channels(step.output) <= WIDEST_WITH_TAIL
        && graph.channels(next.node) <= WIDEST_GATE
}

/// # Safety
///
/// Each buffer holds what the sizes say, and the weights were packed for `plan`.
pub(super) unsafe fn launch(client: &Client, plan: Blueprint, arguments: &Arguments) {
    let (sizes, role) = (&arguments.sizes, plan.work.role);
    let groups = if role.writes_output() { plan.work.answers } else { sizes.outputs / (plan.blocks * BLOCK) };
    let (sizes, rows, columns) = arguments.grid(plan.height(), plan.width());
    let (count, dim) =
        (CubeCount::Static(groups as u32, columns as u32, rows as u32), CubeDim::new_1d(plan.units() as u32));
    let [input, weights, biases, output, other] = arguments.buffers(role, 16, 4);
    let (sizes, down, across) = (sizes.arg(), arguments.down.arg(), arguments.across.arg());
    macro_rules! launch {
        ($module:ident::$kernel:ident $(, $extra:expr)*) => {
            // SAFETY: the caller vouches for the buffers, and the kernels keep within the sizes.
            unsafe { $module::$kernel::launch_unchecked(client, count, dim, input, weights, biases, output, $($extra,)* plan) }
        };
    }
    match (role, arguments.tail) {
        (_, Some(tail)) if plan.tail.is_some_and(|it| it.role == Role::Head) => {
            launch!(gated::gated_head, whole(tail.output, 4), sizes, tail.sizes.arg())
        }
        (_, Some(tail)) => launch!(
            gated::gated_general,
            whole(tail.output, 16),
            whole(tail.other, 16),
            sizes,
            tail.sizes.arg(),
            tail.down.arg(),
            tail.across.arg()
        ),
        (Role::First, _) => launch!(kernels::first, sizes),
        (Role::Plain, _) => launch!(kernels::plain, other, sizes),
        (Role::Merge, _) => launch!(kernels::merge, other, sizes),
        (Role::Last, _) => launch!(kernels::last, sizes),
        (Role::Gated, _) => launch!(gated::gated, sizes),
        (Role::Head, _) => launch!(general::head, sizes, down, across),
        _ => launch!(general::general, other, sizes, down, across),
    }
}
