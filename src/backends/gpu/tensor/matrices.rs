//! [`Matrices`]: what a device's cooperative matrices are like.

use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::*;

use super::blueprint::{BLOCK, Fragment};

/// NVIDIA's compiler unrolls a shorter loop of matrix products eight times, and takes seconds over it. CubeCL has no
/// hint against that.
const NVIDIA_LOOP_LENGTH: usize = 500;

/// The most rows times blocks of sums that a plane's registers hold beside the next patch.
const MOST_SUMS: usize = 12;

/// Only Intel's GPUs have no square product. They have 128 registers a unit, and sums may take a quarter.
const INTEL_SUM_REGISTERS: usize = 32;

/// Every GPU with such matrices has planes that can be this wide.
const GPU_PLANE: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Matrices {
    pub(super) shape: Fragment,
    pub narrowest_plane: usize,
    pub widest_plane: usize,
    pub loop_length: usize,
    /// For tests: the gradients' direct kernel is used, with emulated products.
    pub emulates_direct: bool,
    /// See [`Blueprint::typed`](super::Blueprint::typed).
    pub(super) typed: bool,
    /// A CPU's driver takes minutes to compile any but the smallest shapes.
    pub(super) software: bool,
    /// The limits of a cube, and of a plane's rows times blocks.
    pub(super) shared_bytes: usize,
    pub(super) units: usize,
    pub(super) sums: usize,
}

/// The M, N and K of each product that a device has for f16 with f32 sums.
pub(in crate::backends::gpu) fn products(client: &Client) -> impl Iterator<Item = [u32; 3]> {
    let (half, single) = (ElemType::Float(FloatKind::F16), ElemType::Float(FloatKind::F32));
    let all = client.features().matmul.cmma.iter();
    all.filter(move |mma| (mma.a_type, mma.b_type, mma.cd_type) == (half, half, single))
        .map(|mma| [mma.m, mma.n, mma.k])
}

impl Matrices {
    /// The device's largest product whose sides are 8 or 16, if it has one.
    pub fn of(client: &Client) -> Option<Self> {
        let usable = products(client).filter(|sides| sides.iter().all(|side| [8, 16].contains(side)));
        let [m, n, k] = usable.max_by_key(|&[m, n, k]| (m * n * k, m, n))?.map(|side| side as usize);
        let (hardware, name) = (&client.properties().hardware, &client.properties().identity.name);
        let narrowest_plane = hardware.plane_size_min as usize;
        let matrices = Self {
            shape: Fragment { m, n, k },
            narrowest_plane,
            widest_plane: hardware.plane_size_max as usize,
            loop_length: if name.contains("NVIDIA") { NVIDIA_LOOP_LENGTH } else { 0 },
            emulates_direct: false,
            typed: !client.name().contains("spirv"),
            software: hardware.plane_size_max < GPU_PLANE,
            shared_bytes: hardware.max_shared_memory_size,
            units: hardware.max_units_per_cube as usize,
            sums: if m == k { MOST_SUMS } else { INTEL_SUM_REGISTERS * narrowest_plane / (m * BLOCK) },
        };
        matrices.fits_every_role().then_some(matrices)
    }

    /// The same, if the kernels that have gradients can use them. Those need square fragments, and SPIR-V.
    #[cfg(feature = "nn")]
    pub fn for_gradients(client: &Client) -> Option<Self> {
        Self::of(client).filter(|&Self { shape: Fragment { m, n, k }, typed, .. }| m == n && n == k && !typed)
    }

    /// The side of a square fragment.
    #[cfg(feature = "nn")]
    pub fn side(&self) -> usize {
        self.shape.m
    }

    /// The width of every plane, unless it can differ from kernel to kernel.
    #[cfg(feature = "nn")]
    pub fn plane_width(&self) -> Option<usize> {
        (self.narrowest_plane == self.widest_plane).then_some(self.widest_plane)
    }
}
