//! Which blueprint a step gets. This is a fixed rule: nothing is tuned on a user's machine.

use super::blueprint::{BLOCK, Blueprint};
use super::matrices::Matrices;
use crate::backends::gpu::launch::{Fixed, Sizes};
use crate::graph::{Dense, Role};

/// A blueprint's rows, blocks, down, across and depth.
type Shape = [usize; 5];

/// Fits any device with cooperative matrices.
const SMALLEST: Shape = [2, 1, 4, 1, 1];

/// About one for each multiprocessor of a large GPU.
pub(super) const ENOUGH_CUBES: usize = 128;

/// Largest first, as measured on an H100. Its Vulkan driver gives a multiprocessor room for one 3x3 cube, so each has
/// eight planes. Those have 32 outputs: cubes of 64 gain 2% in all, and each is one more kernel to build.
fn shapes(role: Role, fan_in: usize) -> &'static [Shape] {
    match role {
        Role::First => &[[2, 1, 4, 2, 1]],
        Role::Plain => &[[4, 2, 8, 1, 1], [4, 1, 4, 2, 2], [2, 1, 4, 2, 2]],
        Role::Merge => &[[8, 1, 4, 2, 1], [4, 1, 4, 2, 1]],
        Role::Last => &[[4, 2, 8, 1, 1]],
        Role::Head => &[[2, 1, 4, 1, 2]],
        // With so few products, memory is the limit, and small cubes hide its latency from each other.
        _ if fan_in <= 256 => &[[2, 2, 4, 2, 2], [2, 3, 4, 2, 2], [2, 2, 8, 1, 2]],
        _ => &[[4, 2, 4, 2, 2], [2, 3, 4, 2, 2], [2, 2, 8, 1, 2]],
    }
}

/// The shared memory that those need.
const ROOMY_BYTES: usize = 48 << 10;

/// For less shared memory or narrower fragments, largest first. A cube keeps as many sums in each plane as fit, so that
/// each fragment of weights serves several rows. No GPU has timed these.
fn compact_shapes(role: Role) -> &'static [Shape] {
    match role {
        Role::First => &[[2, 1, 4, 2, 1]],
        Role::Plain => &[[4, 2, 8, 1, 1], [4, 2, 4, 1, 1], [4, 1, 4, 2, 1], [2, 1, 4, 2, 1]],
        Role::Merge => &[[8, 1, 4, 2, 1], [4, 1, 4, 2, 1], [2, 1, 4, 2, 1]],
        Role::Last => &[[4, 2, 4, 1, 1], [2, 2, 8, 1, 1], [2, 1, 8, 1, 1]],
        Role::Head => &[[2, 1, 4, 1, 2]],
        _ => &[[2, 2, 4, 2, 2], [2, 3, 4, 2, 2], [2, 2, 8, 1, 2], [2, 1, 4, 2, 2]],
    }
}

/// A gated block's cube has all its channels, so these give only the rows, down and across.
const GATED_SHAPES: [[usize; 3]; 5] = [[4, 8, 1], [4, 4, 2], [2, 4, 2], [1, 4, 2], [1, 2, 2]];

impl Matrices {
    /// Whether every step has a shape.
    pub(super) fn fits_every_role(&self) -> bool {
        let roles = [Role::First, Role::Plain, Role::Merge, Role::Last, Role::General, Role::Head];
        roles.iter().all(|&role| self.fits(&self.shaped(role, SMALLEST, 2)))
    }

    fn fits(&self, plan: &Blueprint) -> bool {
        plan.shared_bytes() <= self.shared_bytes && plan.units() <= self.units && plan.rows * plan.blocks <= self.sums
    }

    fn shaped(&self, role: Role, [rows, blocks, down, across, depth]: Shape, cell: usize) -> Blueprint {
        Blueprint {
            role,
            fragment: self.shape,
            typed: self.typed,
            plane: self.widest_plane,
            spare_planes: self.narrowest_plane < self.widest_plane,
            rows,
            blocks,
            down,
            across,
            depth,
            loop_length: self.loop_length,
            cell,
            residual: false,
            chunk: 0,
            biased: true,
            fixed: None,
        }
    }

    /// The shapes for a gated block of this many padded channels, largest first.
    fn gated(&self, channels: usize) -> Vec<Blueprint> {
        let shapes = GATED_SHAPES.into_iter().filter(|&[rows, ..]| !self.software || rows == 1);
        let shaped = |[rows, down, across]: [usize; 3]| {
            let plan = self.shaped(Role::Gated, [rows, channels / (BLOCK * across), down, across, 1], 1);
            [4, 2, 1].into_iter().filter(move |&chunk| chunk <= rows).map(move |chunk| Blueprint { chunk, ..plan })
        };
        shapes.flat_map(shaped).collect()
    }

    pub(in crate::backends::gpu) fn widest_gate(&self) -> usize {
        let fits = |&channels: &usize| self.gated(channels).iter().any(|plan| self.fits(plan));
        (1..).map(|pairs| 2 * BLOCK * pairs).take_while(fits).last().unwrap_or(0)
    }

    /// The blueprint for a step whose map, in the largest tile, has these sizes: the first of its role's shapes that
    /// fits the device and keeps it busy.
    pub(in crate::backends::gpu) fn blueprint(
        &self,
        role: Role,
        sizes: &Sizes,
        dense: &Dense,
        biased: bool,
        cell: usize,
    ) -> Blueprint {
        let shapes = match self.shape.m == 16 && self.shared_bytes >= ROOMY_BYTES {
            _ if self.software => &[],
            true => shapes(role, sizes.inputs * dense.conv.taps()),
            false => compact_shapes(role),
        };
        let plans = match role {
            Role::Gated => self.gated(sizes.outputs),
            _ => shapes.iter().map(|&shape| self.shaped(role, shape, cell)).collect(),
        };
        let residual = role != Role::Gated && sizes.residual != 0.0;
        let fixed =
            (residual || matches!(role, Role::Gated | Role::General | Role::Head)).then(|| Fixed::of(sizes, dense));
        let complete = |plan: Blueprint| Blueprint { residual, fixed, biased, ..plan };
        let divides = |plan: &Blueprint| sizes.outputs.is_multiple_of(plan.outputs());
        let fitting: Vec<_> = plans.into_iter().filter(divides).map(complete).filter(|plan| self.fits(plan)).collect();
        let cubes = |plan: &Blueprint| sizes.height * sizes.width * sizes.outputs / (plan.pixels() * plan.outputs());
        let busy = fitting.iter().find(|plan| cubes(plan) >= ENOUGH_CUBES).or(fitting.last());
        busy.copied().unwrap_or_else(|| complete(self.shaped(role, SMALLEST, cell)))
    }
}
