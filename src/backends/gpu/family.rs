//! [`Family`]: the kinds of kernel that can run a network on a GPU.

use cubecl::ir::features::TypeUsage;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::Client;

use super::{portable, tensor};
use crate::backends::Precision;

/// A kernel family, with what it needs to know of its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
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
        let tensor = tensor::Matrices::of(client).map(Self::Tensor);
        let packed = Self::Packed { words: client.name().contains("spirv") };
        tensor.into_iter().chain(has_halves.then_some(packed)).chain([Self::Portable]).collect()
    }

    pub fn name(self) -> &'static str {
        match self {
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
            Self::Tensor(_) => (2, tensor::CHANNELS_TOGETHER, tensor::CHANNEL_STEP),
            Self::Packed { .. } => (2, portable::CHANNELS_TOGETHER, portable::CHANNEL_STEP),
            Self::Portable => (4, portable::CHANNELS_TOGETHER, portable::CHANNEL_STEP),
        }
    }

    /// The most channels of a gated block that one cube can hold.
    pub fn widest_gate(self) -> usize {
        match self {
            Self::Tensor(matrices) => matrices.widest_gate(),
            Self::Packed { .. } | Self::Portable => portable::WIDEST_GATE,
        }
    }
}
