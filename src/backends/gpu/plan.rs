//! What each layer is on the GPU: its kernel, its sizes, and the buffers that it writes.

use cubecl::prelude::Client;

use super::layer::{Buffers, Role, Sizes};
use super::taps::LayerTaps;
use super::{portable, tensor};
use crate::net::Net;

/// A kernel family.
#[derive(Clone, Copy, Debug)]
pub(super) enum Family {
    Tensor(tensor::Matrices),
    Portable,
}

impl Family {
    /// The bytes of a map's value, how many channels lie together, and the multiple that channels are padded to.
    pub fn layout(self) -> (usize, usize, usize) {
        match self {
            Self::Tensor(_) => (2, tensor::CHANNELS_TOGETHER, tensor::CHANNEL_STEP),
            Self::Portable => (4, portable::CHANNELS_TOGETHER, portable::CHANNEL_STEP),
        }
    }
}

/// One compiled kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kernel {
    Tensor(tensor::Blueprint),
    Portable(portable::Blueprint),
}

impl Kernel {
    pub fn pack(&self, taps: &LayerTaps, sizes: &Sizes) -> Vec<u8> {
        match self {
            Self::Tensor(plan) => tensor::pack(taps, sizes, plan),
            Self::Portable(plan) => portable::pack(taps, sizes, plan),
        }
    }

    /// # Safety
    ///
    /// Each buffer holds what `sizes` says, and the weights were packed for this kernel.
    pub unsafe fn launch(&self, client: &Client, sizes: &Sizes, buffers: &Buffers) {
        // SAFETY: the caller vouches for just what these ask.
        unsafe {
            match *self {
                Self::Tensor(plan) => tensor::launch(client, plan, sizes, buffers),
                Self::Portable(plan) => portable::launch(client, plan, sizes, buffers),
            }
        }
    }
}

pub(super) struct Step {
    pub role: Role,
    pub kernel: Kernel,
    /// All but the sides, factors and strides, which belong to a launch.
    pub sizes: Sizes,
    /// The slots of its output and of its pooled output, as far as it has them.
    pub slots: Vec<usize>,
}

/// Every layer's step, and the slots that their maps take turns in.
pub(super) struct Plan {
    pub steps: Vec<Step>,
    /// Each slot's bytes for one square of the pooling grid.
    slot_bytes: Vec<usize>,
    grid: usize,
}

impl Plan {
    /// Kernel shapes suit tiles of `side_cells`, and serve any other size unchanged.
    pub fn new(net: &Net, family: Family, side_cells: usize) -> Self {
        let (value_bytes, _, channel_step) = family.layout();
        let padded = |channels: usize| channels.next_multiple_of(channel_step);
        let (mut slots, mut current, mut skips) = (Slots::default(), None, Vec::new());
        let steps = net.layers().iter().enumerate().map(|(index, layer)| {
            let (role, level, cell) = (Role::of(index, layer), net.level(index), net.kind().cell_side());
            let direct = layer.conv.inputs - layer.up.as_ref().map_or(0, |up| up.outputs);
            let sizes = Sizes {
                height: side_cells >> level,
                width: side_cells >> level,
                inputs: if role == Role::First { direct } else { padded(direct) },
                low_inputs: layer.up.as_ref().map_or(0, |up| padded(up.inputs)),
                outputs: padded(layer.conv.outputs),
                slope: layer.slope,
                pool: layer.pool.into(),
                up_bias: layer.up.iter().flat_map(|up| &up.bias).any(|bias| *bias != 0.0).into(),
                root: net.root().into(),
                ..Sizes::default()
            };
            let kernel = match family {
                Family::Tensor(matrices) => Kernel::Tensor(matrices.blueprint(role, &sizes, cell)),
                Family::Portable => Kernel::Portable(portable::Blueprint::choose(role, &sizes, cell)),
            };
            let bytes = (net.grid_cells() >> level).pow(2) * sizes.outputs * value_bytes;
            let outputs = if role == Role::Last { 0 } else { 1 + usize::from(layer.pool) };
            let taken: Vec<usize> = [bytes, bytes / 4][..outputs].iter().map(|&bytes| slots.take(bytes)).collect();
            slots.free.extend(current.into_iter().chain(skips.pop_if(|_| role == Role::Merge)));
            skips.extend(taken.first().filter(|_| layer.pool));
            current = taken.last().copied();
            Step { role, kernel, sizes, slots: taken }
        });
        Self { steps: steps.collect(), slot_bytes: slots.bytes, grid: net.grid_cells() }
    }

    /// Each slot's bytes, for an input of this many cells.
    pub fn slot_bytes(&self, cells: usize) -> impl Iterator<Item = usize> {
        self.slot_bytes.iter().map(move |bytes| bytes * (cells / (self.grid * self.grid)))
    }
}

#[derive(Default)]
struct Slots {
    bytes: Vec<usize>,
    free: Vec<usize>,
}

impl Slots {
    /// The smallest free slot that is large enough, or a new one.
    fn take(&mut self, bytes: usize) -> usize {
        let fitting = (0..self.free.len()).filter(|&at| self.bytes[self.free[at]] >= bytes);
        match fitting.min_by_key(|&at| self.bytes[self.free[at]]) {
            Some(at) => self.free.swap_remove(at),
            None => {
                self.bytes.push(bytes);
                self.bytes.len() - 1
            }
        }
    }
}
