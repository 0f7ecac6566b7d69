//! Which blueprint a layer gets. This is a fixed rule: nothing is tuned on a user's machine.

use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::*;

use super::Blueprint;
use crate::backends::gpu::layer::{Role, Sizes};

/// What a device's cooperative matrices are like.
#[derive(Clone, Copy, Debug)]
pub(in crate::backends::gpu) struct Matrices {
    pub fragment: usize,
    pub narrowest_plane: usize,
    pub widest_plane: usize,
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
        let matrices = Self {
            fragment: fragment as usize,
            narrowest_plane: hardware.plane_size_min as usize,
            widest_plane: hardware.plane_size_max as usize,
            shared_bytes: hardware.max_shared_memory_size,
            units: hardware.max_units_per_cube as usize,
        };
        let roles = [Role::First, Role::Plain, Role::Merge, Role::Last];
        roles.iter().all(|&role| matrices.fits(&matrices.smallest(role, 2))).then_some(matrices)
    }

    fn fits(&self, plan: &Blueprint) -> bool {
        plan.shared_bytes() <= self.shared_bytes && plan.units() <= self.units
    }

    /// A shape for any layer, and the only one for 8x8 fragments, where larger ones unroll into too much code.
    fn smallest(&self, role: Role, cell: usize) -> Blueprint {
        let (blocks, across) = if self.fragment == 8 && role != Role::Last { (1, 2) } else { (1, 1) };
        Blueprint {
            role,
            fragment: self.fragment,
            plane: self.widest_plane,
            spare_planes: self.narrowest_plane < self.widest_plane,
            rows: 2,
            blocks,
            down: 4,
            across,
            depth: 1,
            prefetch: true,
            cell: if role == Role::Last { cell } else { 1 },
        }
    }

    /// The blueprint for a layer whose map, in the largest tile, has these sizes.
    pub fn blueprint(&self, role: Role, sizes: &Sizes, cell: usize) -> Blueprint {
        let smallest = self.smallest(role, cell);
        if let Ok(text) = std::env::var(format!("TUNE_{role:?}")) {
            let v: Vec<usize> = text.split(',').map(|v| v.parse().unwrap()).collect();
            let p = Blueprint {
                rows: v[0],
                blocks: v[1],
                down: v[2],
                across: v[3],
                depth: v[4],
                prefetch: v[5] == 1,
                ..smallest
            };
            assert!(self.fits(&p), "{p:?} does not fit");
            if sizes.outputs % p.outputs() == 0 {
                return p;
            }
        }
        let plan = Blueprint { rows: 4, blocks: 2, ..smallest };
        if self.fragment == 16 && self.fits(&plan) { plan } else { smallest }
    }
}
