//! [`Family`]: the kinds of kernel that can run a network on a GPU.

use cubecl::ir::features::TypeUsage;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::Client;

use super::{direct, portable, tensor};
use crate::backends::Precision;
use crate::graph::{Graph, Program, Role};

/// A kernel family, with what it needs to know of its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// With `emulated`, it needs no matrices, and is only good for tests.
    Direct {
        emulated: bool,
    },
    Tensor(tensor::Matrices),
    /// With `words`, weights are loaded as u32, eight at a time. naga cannot make f16 of those, so that is not for WGSL.
    Packed {
        words: bool,
    },
    Portable,
}

impl Family {
    /// Those that a device has, in the order that they have untimed. The last is always [`Self::Portable`].
    pub fn offered(client: &Client) -> Vec<Self> {
        let usage = client.properties().type_usage(ElemType::Float(FloatKind::F16));
        let has_halves = usage.contains(TypeUsage::Arithmetic) && usage.contains(TypeUsage::Buffer);
        let direct = direct::suits(client).then_some(Self::Direct { emulated: false });
        let tensor = tensor::Matrices::of(client).map(Self::Tensor);
        let packed = Self::Packed { words: client.name().contains("spirv") };
        direct.into_iter().chain(tensor).chain(has_halves.then_some(packed)).chain([Self::Portable]).collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct { .. } => "direct",
            Self::Tensor(_) => "tensor",
            Self::Packed { .. } => "packed",
            Self::Portable => "portable",
        }
    }

    pub fn precision(self) -> Precision {
        if self == Self::Portable { Precision::F32 } else { Precision::F16 }
    }

    /// The bytes of a map's value, how many channels lie together, and the multiple that channels are padded to.
    pub fn layout(self) -> (usize, usize, usize) {
        match self {
            Self::Direct { .. } => (2, direct::CHANNEL_STEP, direct::CHANNEL_STEP),
            Self::Tensor(_) => (2, tensor::CHANNELS_TOGETHER, tensor::CHANNEL_STEP),
            Self::Packed { .. } => (2, portable::CHANNELS_TOGETHER, portable::CHANNEL_STEP),
            Self::Portable => (4, portable::CHANNELS_TOGETHER, portable::CHANNEL_STEP),
        }
    }

    /// How many cells of a row pass through one product together in a step's result, so that a NaN in one spoils all.
    pub fn columns_together(self, role: Role) -> usize {
        if matches!(self, Self::Direct { .. }) { direct::columns_together(role) } else { 1 }
    }

    pub fn uses_matrices(self) -> bool {
        matches!(self, Self::Direct { .. } | Self::Tensor(_))
    }

    /// A graph's steps. A gated block that is too wide for this family takes three.
    pub fn program(self, graph: &Graph) -> Program {
        match self {
            Self::Direct { .. } => {
                Program::fused(graph, direct::WIDEST_GATE).with_tails(|step, next| direct::is_tail(graph, step, next))
            }
            Self::Tensor(matrices) => Program::fused(graph, matrices.widest_gate()),
            Self::Packed { .. } | Self::Portable => Program::fused(graph, portable::WIDEST_GATE),
        }
    }
}
