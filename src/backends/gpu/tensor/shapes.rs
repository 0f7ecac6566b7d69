//! Which blueprint a layer gets. This is a fixed rule: nothing is tuned on a user's machine.

use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::*;

use super::Blueprint;
use crate::backends::gpu::layer::{Role, Sizes};

/// A blueprint's rows, blocks, down, across and depth.
type Shape = [usize; 5];

/// Fits any device with cooperative matrices.
const SMALLEST: Shape = [2, 1, 4, 1, 1];

/// About one for each multiprocessor of a large GPU.
pub(super) const ENOUGH_CUBES: usize = 128;

/// NVIDIA's compiler unrolls a shorter loop of matrix products eight times, and takes seconds over it. CubeCL has no
/// hint against that.
const NVIDIA_LOOP_LENGTH: usize = 500;

/// How many turns of so many products and loads one round of a loop must take, to be `loop_length` long.
pub(crate) fn loop_repeats(loop_length: usize, products: usize, loads: usize) -> usize {
    loop_length.div_ceil(2 * products + 3 * loads).max(1)
}

/// Largest first, as measured on an H100. Its Vulkan driver gives a multiprocessor room for one such cube, so each has
/// eight planes. Each has 32 outputs: cubes of 64 gain 2% in all, and each is one more kernel to build.
fn shapes(role: Role) -> &'static [Shape] {
    match role {
        Role::First => &[[2, 1, 4, 2, 1]],
        Role::Plain => &[[4, 2, 8, 1, 1], [4, 1, 4, 2, 2], [2, 1, 4, 2, 2]],
        Role::Merge => &[[8, 1, 4, 2, 1], [4, 1, 4, 2, 1]],
        Role::Last => &[[4, 2, 8, 1, 1]],
    }
}

/// What a device's cooperative matrices are like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Matrices {
    pub fragment: usize,
    pub narrowest_plane: usize,
    pub widest_plane: usize,
    pub loop_length: usize,
    shared_bytes: usize,
    units: usize,
}

impl Matrices {
    /// Square f16 matrices with f32 sums, if the device has them. Loading them from untyped words takes SPIR-V.
    pub fn of(client: &Client) -> Option<Self> {
        let (half, single) = (ElemType::Float(FloatKind::F16), ElemType::Float(FloatKind::F32));
        let offered = |side: &u32| {
            let mut all = client.features().matmul.cmma.iter();
            all.any(|mma| {
                (mma.a_type, mma.b_type, mma.cd_type) == (half, half, single) && [mma.m, mma.n, mma.k] == [*side; 3]
            })
        };
        let fragment = [16, 8].into_iter().find(offered).filter(|_| client.name().contains("spirv"))?;
        let hardware = &client.properties().hardware;
        let nvidia = client.properties().identity.name.contains("NVIDIA");
        let matrices = Self {
            fragment: fragment as usize,
            narrowest_plane: hardware.plane_size_min as usize,
            widest_plane: hardware.plane_size_max as usize,
            loop_length: if nvidia { NVIDIA_LOOP_LENGTH } else { 0 },
            shared_bytes: hardware.max_shared_memory_size,
            units: hardware.max_units_per_cube as usize,
        };
        let roles = [Role::First, Role::Plain, Role::Merge, Role::Last];
        roles.iter().all(|&role| matrices.fits(&matrices.shaped(role, SMALLEST, 2))).then_some(matrices)
    }

    fn fits(&self, plan: &Blueprint) -> bool {
        plan.shared_bytes() <= self.shared_bytes && plan.units() <= self.units
    }

    fn shaped(&self, role: Role, [rows, blocks, down, across, depth]: Shape, cell: usize) -> Blueprint {
        Blueprint {
            role,
            fragment: self.fragment,
            plane: self.widest_plane,
            spare_planes: self.narrowest_plane < self.widest_plane,
            rows,
            blocks,
            down,
            across,
            depth,
            loop_length: self.loop_length,
            cell: if role == Role::Last { cell } else { 1 },
        }
    }

    /// The blueprint for a layer whose map, in the largest tile, has these sizes: the first of its role's shapes that
    /// fits the device and keeps it busy.
    pub(in crate::backends::gpu) fn blueprint(&self, role: Role, sizes: &Sizes, cell: usize) -> Blueprint {
        // With 8x8 fragments, the larger shapes unroll into too much code.
        let shapes = if self.fragment == 16 { shapes(role) } else { &[] };
        let mut fitting = shapes.iter().map(|&shape| self.shaped(role, shape, cell)).filter(|plan| self.fits(plan));
        let cubes = |plan: &Blueprint| sizes.height * sizes.width * sizes.outputs / (plan.pixels() * plan.outputs());
        let busy = fitting.clone().find(|plan| cubes(plan) >= ENOUGH_CUBES);
        busy.or(fitting.next_back()).unwrap_or(self.shaped(role, SMALLEST, cell))
    }
}
