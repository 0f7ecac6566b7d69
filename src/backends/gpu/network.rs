//! A network's weights on a CubeCL client, and the launches of one pass.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;
use half::f16;
use rayon::prelude::*;

use super::family::Family;
use super::launch::Arguments;
use super::plan::{Launch, own_cells};
use super::stream::failure;
use crate::backends::regions::{Region, Regions};
use crate::backends::{DeviceError, Planes, Precision, Watcher};
use crate::graph::{Net, NodeId, Op, Program, Role, Scales, Slots, Step};

/// A network with its weights packed for a kernel family, still in host memory.
pub(super) struct Packed {
    pub net: Net,
    pub family: Family,
    pub program: Program,
    pub launches: Vec<Launch>,
    pub slots: Slots,
    scales: Scales,
}

impl Packed {
    /// `peaks` has each node's on the calibration tiles; without them, maps keep their true scale. Kernel shapes suit
    /// tiles of `side_cells`.
    pub fn new(net: &Net, family: Family, peaks: Option<&[f32]>, side_cells: usize) -> Self {
        let (graph, program) = (net.graph(), family.program(net.graph()));
        let scales = match (family.precision(), peaks) {
            (Precision::F16, Some(peaks)) => Scales::for_f16(graph, &program, peaks),
            _ => Scales::ones(graph),
        };
        let launches =
            program.steps.par_iter().map(|step| Launch::new(graph, step, &scales, family, side_cells)).collect();
        let slots = Slots::plan(graph, &program, family.layout().2);
        Self { net: net.clone(), family, program, launches, slots, scales }
    }

    /// Each slot's bytes, for an input of these sides.
    pub fn slot_bytes(&self, sides: [usize; 2]) -> Vec<usize> {
        let (graph, (value_bytes, _, step)) = (self.net.graph(), self.family.layout());
        self.slots.sizes(|id| {
            graph.sides(id, sides).iter().product::<usize>() * graph.channels(id).next_multiple_of(step) * value_bytes
        })
    }

    /// The values of the network's answer to an input of these sides.
    pub fn answer_values(&self, [height, width]: [usize; 2]) -> usize {
        self.net.output_shape(height, width).iter().product()
    }

    /// The cells of each map that must be right for the answer to be, but for so many pixels at its ends, down and across.
    ///
    /// The other cells may hold anything, even NaN. So a kernel must not read them into a wanted cell, even with no weight.
    pub fn regions(&self, sides: [usize; 2], margins: [usize; 2]) -> Regions {
        let graph = self.net.graph();
        let [height, width] = graph.sides(graph.output(), sides);
        let kept = Region::new(margins[0]..height - margins[0], margins[1]..width - margins[1]);
        Regions::widened(graph, sides, kept, |id, wanted| {
            let [height, width] = graph.sides(id, sides);
            let has_idle_taps = graph.conv(id).is_some_and(|conv| conv.transposed && !conv.is_doubling());
            if has_idle_taps || matches!(graph[id].op, Op::Resize(_)) {
                return Region::new(0..height, 0..width);
            }
            let step = self.program.steps.iter().find(|step| step.node == id);
            let together = step.map_or(1, |step| self.family.columns_together(step.role));
            Region::new(wanted.rows(), wanted.aligned(together, [height, width]).columns())
        })
    }

    /// Puts the weights on a device.
    pub fn upload(&self, client: &Client) -> Result<Weights, DeviceError> {
        let placeholder = client.create_from_slice(&[0; 16]);
        let upload = |bytes: &Vec<u8>| client.create_from_slice(if bytes.is_empty() { &[0; 16] } else { bytes });
        let steps: Vec<_> = self.launches.iter().map(|launch| launch.parameters.each_ref().map(upload)).collect();
        client.check(steps.iter().flatten().chain([&placeholder])).map_err(failure)?;
        Ok(Weights { steps, placeholder })
    }
}

/// A network's weights on a device.
pub(super) struct Weights {
    steps: Vec<[Handle; 2]>,
    placeholder: Handle,
}

impl Weights {
    /// The same but for the placeholder, which some kernels are given to write.
    #[cfg(not(target_os = "macos"))]
    pub fn with_own_placeholder(&self, client: &Client) -> Self {
        Self { steps: self.steps.clone(), placeholder: client.create_from_slice(&[0; 16]) }
    }

    /// Lets go of the steps' buffers.
    pub fn clear(&mut self) {
        self.steps.clear();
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
    /// At least as large as [`Packed::slot_bytes`] says.
    pub slots: &'a [Handle],
    pub sides: [usize; 2],
    pub input: View<'a>,
    /// Receives the planar answer from this offset on.
    pub output: (&'a Handle, usize),
    /// What is computed of each map, if not all.
    pub regions: Option<&'a Regions>,
    /// The steps that are launched.
    pub steps: Range<usize>,
}

impl<'a> Pass<'a> {
    pub fn run(&self, mut watcher: Option<&mut Watcher>) -> Result<(), DeviceError> {
        let holds = |handle: &Handle, bytes: usize| handle.size_in_used() >= bytes as u64;
        let (packed, [plane, row, column], [height, width]) = (self.packed, self.input.strides, self.sides);
        assert!(self.sides.iter().all(|&side| packed.net.takes_side(side)), "the network takes these sides");
        let last_input =
            self.input.offset + (packed.net.planes() - 1) * plane + (height - 1) * row + (width - 1) * column;
        assert!(holds(self.input.buffer, 4 * (last_input + 1)), "the input is within its buffer");
        assert!(holds(self.output.0, 4 * (self.output.1 + packed.answer_values(self.sides))), "the output fits");
        assert!(
            packed.slot_bytes(self.sides).into_iter().zip(self.slots).all(|(bytes, slot)| holds(slot, bytes)),
            "the maps fit"
        );
        for index in self.steps.clone() {
            self.launch(index);
            if let Some(Watcher::Maps(show)) = &mut watcher {
                packed.program.steps[index].writes().try_for_each(|id| self.read(id).map(|map| show(id, map)))?;
            }
        }
        Ok(())
    }

    fn slot(&self, id: NodeId) -> &'a Handle {
        &self.slots[self.packed.slots.of(id)]
    }

    fn launch(&self, index: usize) {
        let (step, launch) = (&self.packed.program.steps[index], &self.packed.launches[index]);
        let mut sources: Vec<_> = step.sources.iter().map(|&id| self.slot(id)).collect();
        if step.role == Role::Merge {
            sources.reverse();
        }
        let tail = step.tail.as_deref().zip(launch.tail.as_deref());
        let tail = tail.map(|(step, launch)| self.arguments(index, step, launch, &[]));
        let arguments = Arguments { tail: tail.as_ref(), ..self.arguments(index, step, launch, &sources) };
        // SAFETY: `run` checked the input, the output and the slots, and the weights were packed for this step.
        unsafe { launch.kernel.launch(self.client, &arguments) }
    }

    /// Those of step number `index`, or of its tail.
    fn arguments(&self, index: usize, step: &Step, launch: &Launch, sources: &[&'a Handle]) -> Arguments<'a> {
        let (mut sizes, down, across) = launch.at(self.packed.net.graph(), step, self.sides);
        [sizes.plane_stride, sizes.row_stride, sizes.column_stride] = self.input.strides;
        sizes.upwards = index as u32 % 2;
        sizes.offset = if step.role.reads_input() { self.input.offset } else { self.output.1 };
        let other = sources.get(1).copied().or_else(|| step.residual.or(step.pooled).map(|id| self.slot(id)));
        let output = match step.role.writes_output() {
            true => self.output.0,
            false if step.passes_on => &self.weights.placeholder,
            false => self.slot(step.output),
        };
        let (input, [weights, biases]) =
            (sources.first().copied().unwrap_or(self.input.buffer), &self.weights.steps[index]);
        let other = other.unwrap_or(&self.weights.placeholder);
        let wanted = self.regions.map(|regions| own_cells(step, [down, across], regions.of(step.output)));
        let cells = wanted.unwrap_or(Region::new(0..sizes.height, 0..sizes.width));
        Arguments { sizes, down, across, cells, input, other, output, weights, biases, tail: None }
    }

    /// Copies a stored map to the host, at its true scale.
    fn read(&self, id: NodeId) -> Result<Planes, DeviceError> {
        let Packed { net, family, scales, .. } = self.packed;
        let (channels, [height, width]) = (net.graph().channels(id), net.graph().sides(id, self.sides));
        let (cells, (value_bytes, together, _)) = (height * width, family.layout());
        let bytes = read(self.client, self.slot(id), channels.next_multiple_of(together) * cells * value_bytes)?;
        let value = |index: usize| {
            let (channel, cell) = (index / cells, index % cells);
            let stored = &bytes[((channel / together * cells + cell) * together + channel % together) * value_bytes..]
                [..value_bytes];
            match family {
                Family::Portable => bytemuck::pod_read_unaligned(stored),
                _ => bytemuck::pod_read_unaligned::<f16>(stored).to_f32() / scales.of(id),
            }
        };
        Ok(Planes { channels, height, width, values: (0..channels * cells).map(value).collect() })
    }
}

/// The first `bytes` of a buffer, once the launches that write it are done.
pub(super) fn read(client: &Client, buffer: &Handle, bytes: usize) -> Result<cubecl::bytes::Bytes, DeviceError> {
    client.read_one(buffer.clone().offset_end(buffer.size_in_used() - bytes as u64)).map_err(failure)
}
