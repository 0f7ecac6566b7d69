//! A network's weights on a CubeCL client, and the launches of one pass.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;
use half::f16;
use rayon::prelude::*;

use super::layer::{Buffers, Role, Sizes};
use super::plan::{Family, Plan};
use super::stream::failure;
use super::taps::LayerTaps;
use crate::backends::{DeviceError, Ops, Planes, Watcher, forward};
use crate::net::Net;
use crate::net::fold::{Folded, fold};

/// The head's outputs are padded to this many, in both families.
const HEAD_OUTPUTS: usize = 16;

/// A network with its weights packed for a kernel family, still in host memory.
pub(super) struct Packed {
    pub net: Net,
    pub family: Family,
    pub plan: Plan,
    /// What the input and each layer's output are stored times, and what the head's answer is to be multiplied by.
    scales: Vec<f32>,
    output_factor: f32,
    /// Each layer's weights and biases.
    parameters: Vec<[Vec<u8>; 2]>,
}

impl Packed {
    /// `peaks` are those of the input and of each layer but the last, on a bright tile.
    pub fn new(net: &Net, family: Family, peaks: &[f32], side_cells: usize) -> Self {
        let Folded { net, scales, output_factor } = match family {
            Family::Tensor(_) => fold(net, peaks),
            Family::Portable => Folded { net: net.clone(), scales: vec![1.0; peaks.len()], output_factor: 1.0 },
        };
        let plan = Plan::new(&net, family, side_cells);
        let parameters = net.layers().par_iter().zip(&plan.steps).map(|(layer, step)| {
            let taps = LayerTaps::of(layer);
            let own = taps.biases.iter().map(|bias| (bias, step.sizes.outputs));
            let all = own.chain(taps.head.iter().map(|(_, bias)| (bias, HEAD_OUTPUTS)));
            let padded = all.flat_map(|(bias, count)| bias.iter().copied().chain(std::iter::repeat(0.0)).take(count));
            [step.kernel.pack(&taps, &step.sizes), padded.flat_map(f32::to_ne_bytes).collect()]
        });
        Self { parameters: parameters.collect(), net, family, plan, scales, output_factor }
    }

    /// Puts the weights on a device.
    pub fn upload(&self, client: &Client) -> Result<Weights, DeviceError> {
        let layers: Vec<_> =
            self.parameters.iter().map(|pair| pair.each_ref().map(|bytes| client.create_from_slice(bytes))).collect();
        let placeholder = client.create_from_slice(&[0; 16]);
        client.check(layers.iter().flatten().chain([&placeholder])).map_err(failure)?;
        Ok(Weights { layers, placeholder })
    }
}

/// A network's weights on a device.
pub(super) struct Weights {
    layers: Vec<[Handle; 2]>,
    placeholder: Handle,
}

impl Weights {
    /// Lets go of the layers' buffers.
    pub fn clear(&mut self) {
        self.layers.clear();
    }
}

/// Where one picture of a batch lies in a buffer of f32: its first value, and its strides by plane, row and column.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub buffer: &'a Handle,
    pub offset: usize,
    pub strides: [usize; 3],
}

/// One pass of the network, as launches. It returns before the device has run them.
pub(super) struct Pass<'a> {
    pub client: &'a Client,
    pub packed: &'a Packed,
    pub weights: &'a Weights,
    /// At least as large as [`Plan::slot_bytes`] says.
    pub slots: &'a [Handle],
    pub height: usize,
    pub width: usize,
    pub input: View<'a>,
    /// Receives planar RGB from this offset on.
    pub output: (&'a Handle, usize),
    /// The layers that are launched.
    pub layers: Range<usize>,
}

impl<'a> Pass<'a> {
    pub fn run(&mut self, watcher: Option<Watcher>) -> Result<(), DeviceError> {
        let cells = self.height * self.width;
        let holds = |handle: &Handle, bytes: usize| handle.size_in_used() >= bytes as u64;
        let (net, [plane, row, column]) = (&self.packed.net, self.input.strides);
        let last_input =
            self.input.offset + (net.kind().planes() - 1) * plane + (self.height - 1) * row + (self.width - 1) * column;
        assert!(holds(self.input.buffer, 4 * (last_input + 1)), "the input is within its buffer");
        assert!(
            holds(self.output.0, 4 * (self.output.1 + 3 * cells * net.kind().cell_side().pow(2))),
            "the output fits"
        );
        assert!(
            self.packed.plan.slot_bytes(cells).zip(self.slots).all(|(bytes, slot)| holds(slot, bytes)),
            "the maps fit"
        );
        forward(self, net, self.input.buffer, watcher)
    }

    fn slot(&self, layer: usize, which: usize) -> &'a Handle {
        &self.slots[self.packed.plan.steps[layer].slots[which]]
    }

    fn launch(&self, layer: usize, input: &Handle, small: Option<&Handle>, output: &Handle) {
        if !self.layers.contains(&layer) {
            return;
        }
        let (step, level) = (&self.packed.plan.steps[layer], self.packed.net.level(layer));
        let mut sizes = Sizes { height: self.height >> level, width: self.width >> level, ..step.sizes };
        match step.role {
            Role::First => {
                [sizes.plane_stride, sizes.row_stride, sizes.column_stride] = self.input.strides;
                (sizes.offset, sizes.factor) = (self.input.offset, self.packed.scales[0]);
            }
            Role::Last => (sizes.offset, sizes.factor) = (self.output.1, self.packed.output_factor),
            Role::Plain | Role::Merge => {}
        }
        let [weights, biases] = &self.weights.layers[layer];
        let buffers = Buffers { input, small: small.unwrap_or(&self.weights.placeholder), output, weights, biases };
        // SAFETY: `run` checked the input, the output and the slots, and the weights were packed for this step.
        unsafe { step.kernel.launch(self.client, &sizes, &buffers) }
    }
}

impl<'a> Ops for Pass<'a> {
    type Map = &'a Handle;
    type Output = ();

    fn convolve(&mut self, layer: usize, x: &'a Handle) -> Result<&'a Handle, DeviceError> {
        self.launch(layer, x, None, self.slot(layer, 0));
        Ok(self.slot(layer, 0))
    }

    fn convolve_and_pool(&mut self, layer: usize, x: &'a Handle) -> Result<(&'a Handle, &'a Handle), DeviceError> {
        let (skip, pooled) = (self.slot(layer, 0), self.slot(layer, 1));
        self.launch(layer, x, Some(pooled), skip);
        Ok((skip, pooled))
    }

    fn merge(&mut self, layer: usize, low: &'a Handle, skip: &'a Handle) -> Result<&'a Handle, DeviceError> {
        self.launch(layer, skip, Some(low), self.slot(layer, 0));
        Ok(self.slot(layer, 0))
    }

    fn finish(&mut self, layer: usize, x: &'a Handle) -> Result<(), DeviceError> {
        self.launch(layer, x, None, self.output.0);
        Ok(())
    }

    fn read(&mut self, layer: usize, map: &&'a Handle) -> Result<Planes, DeviceError> {
        let Packed { net, family, scales, .. } = self.packed;
        let (level, channels) = (net.level(layer), net.layers()[layer].conv.outputs);
        let (height, width, (value_bytes, together, _)) = (self.height >> level, self.width >> level, family.layout());
        let cells = height * width;
        let bytes = read(self.client, map, channels.next_multiple_of(together) * cells * value_bytes)?;
        let value = |index: usize| {
            let (channel, cell) = (index / cells, index % cells);
            let stored = &bytes[((channel / together * cells + cell) * together + channel % together) * value_bytes..]
                [..value_bytes];
            match family {
                Family::Tensor(_) => bytemuck::pod_read_unaligned::<f16>(stored).to_f32() / scales[layer + 1],
                Family::Portable => bytemuck::pod_read_unaligned(stored),
            }
        };
        Ok(Planes { channels, height, width, values: (0..channels * cells).map(value).collect() })
    }
}

/// The first `bytes` of a buffer, once the launches that write it are done.
pub(super) fn read(client: &Client, buffer: &Handle, bytes: usize) -> Result<cubecl::bytes::Bytes, DeviceError> {
    client.read_one(buffer.clone().offset_end(buffer.size_in_used() - bytes as u64)).map_err(failure)
}
