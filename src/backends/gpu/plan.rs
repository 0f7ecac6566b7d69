//! What each step is on the GPU: its kernel, its sizes and its packed weights.

use std::mem::take;

use cubecl::prelude::Client;

use super::family::Family;
use super::filters::Filters;
use super::launch::{Along, Arguments, Sizes};
use super::{direct, nodes, portable, tensor};
use crate::backends::regions::Region;
use crate::graph::{Conv, Graph, NodeId, Role, Scales, Step, Window};

/// The outputs of [`Role::Last`]'s head are padded to this many, in every family.
const HEAD_OUTPUTS: usize = 16;

/// One compiled kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kernel {
    Direct(direct::Blueprint),
    Tensor(tensor::Blueprint),
    Portable(portable::Blueprint),
    Node(nodes::Blueprint),
}

impl Kernel {
    /// # Safety
    ///
    /// Each buffer holds what the sizes say, and the weights were packed for this kernel.
    pub unsafe fn launch(&self, client: &Client, arguments: &Arguments) {
        // SAFETY: the caller vouches for just what these ask.
        unsafe {
            match *self {
                Self::Direct(plan) => direct::launch(client, plan, arguments),
                Self::Tensor(plan) => tensor::launch(client, plan, arguments),
                Self::Portable(plan) => portable::launch(client, plan, arguments),
                Self::Node(plan) => nodes::launch(client, plan, arguments),
            }
        }
    }
}

/// A step's launch, but for all that depends on the input's sides.
pub(super) struct Launch {
    pub kernel: Kernel,
    sizes: Sizes,
    along: [Along; 2],
    /// Its weights and its biases, each followed by those of its tail.
    pub parameters: [Vec<u8>; 2],
    pub tail: Option<Box<Launch>>,
}

fn along(Window { kernel, stride, dilation, before, .. }: Window, block: usize, skip: usize) -> Along {
    Along { input: 0, output: 0, kernel, stride, dilation, before: before as i32, block, skip }
}

impl Launch {
    /// The kernel's shape suits tiles of `side_cells`, and serves any other size unchanged.
    pub fn new(graph: &Graph, step: &Step, scales: &Scales, family: Family, side_cells: usize) -> Self {
        let (.., channel_step) = family.layout();
        let padded = |id: NodeId| graph.channels(id).next_multiple_of(channel_step);
        let rescaled = |id: NodeId| scales.conv(graph, step, id);
        let mut sizes = Sizes {
            inputs: step.sources.last().map_or(graph.channels(Graph::INPUT), |&source| padded(source)),
            low_inputs: step.up.map_or(0, |_| padded(step.sources[0])),
            outputs: padded(step.output),
            channels: graph.channels(step.output) / if step.role == Role::Gated { 2 } else { 1 },
            slope: step.slopes[0],
            residual: step.residual.map_or(0.0, |id| scales.of(step.output) / scales.of(id)),
            late_slope: step.slopes[1],
            epsilon: (step.epsilon * scales.of(step.node).powi(2)).max(f32::MIN_POSITIVE),
            pool: step.pooled.is_some().into(),
            up_bias: step.up.and_then(|id| graph.conv(id)).is_some_and(Conv::has_bias).into(),
            root: step.root.into(),
            factor: match step.role {
                Role::Load | Role::First => scales.of(Graph::INPUT),
                Role::Store => scales.of(step.sources[0]).recip(),
                _ => scales.of(step.output).recip(),
            },
            ..Sizes::default()
        };
        if matches!(step.role, Role::Load | Role::Store | Role::Node | Role::Depthwise) {
            let (plan, window, parameters) = nodes::prepare(graph, step, scales, family, &mut sizes);
            let along = window.map(|it| along(it, 1, 0));
            return Self { kernel: Kernel::Node(plan), sizes, along, parameters, tail: None };
        }

        let dense = step.dense(&rescaled(step.node), channel_step / if step.role == Role::Gated { 2 } else { 1 });
        let along = [0, 1].map(|axis| along(dense.conv.window[axis], dense.block[axis], dense.skip[axis]));
        sizes.outputs = dense.conv.outputs.next_multiple_of(channel_step);
        let (largest, ..) = at_sides(graph, step, sizes, along, [side_cells; 2]);
        let cell = if step.role.writes_output() { step.block } else { 1 };
        let mut filters =
            Filters::new(&dense.conv, step.up.map(rescaled).as_ref(), step.pointwise.map(rescaled).as_ref());
        let biased = step.nodes.iter().filter_map(|&id| graph.conv(id)).any(Conv::has_bias);
        let (kernel, weights) = match family {
            Family::Direct { emulated } => {
                let mut tail = step.tail.as_ref().map(|it| Box::new(Self::new(graph, it, scales, family, side_cells)));
                let (then, more) = match tail.as_deref_mut() {
                    Some(Self { kernel: Kernel::Direct(its), parameters, .. }) => (Some(its.work), take(parameters)),
                    _ => Default::default(),
                };
                let work = direct::Work::of(step.role, &sizes, &dense, biased, cell);
                let plan = direct::Blueprint::choose(work, then, !step.passes_on, &largest, emulated);
                let mut parameters = direct::pack(&filters, &sizes, &plan);
                parameters.iter_mut().zip(more).for_each(|(own, more)| own.extend(more));
                return Self { kernel: Kernel::Direct(plan), sizes, along, parameters, tail };
            }
            Family::Tensor(matrices) => {
                let plan = matrices.blueprint(step.role, &largest, &dense, biased, cell);
                (Kernel::Tensor(plan), tensor::pack(&filters, &sizes, &plan))
            }
            Family::Packed { .. } | Family::Portable => {
                let plan = portable::Blueprint::choose(step.role, &largest, cell, family);
                filters.biases.iter_mut().for_each(|biases| portable::order_biases(biases, &sizes, &plan));
                (Kernel::Portable(plan), portable::pack(&filters, &sizes, &plan))
            }
        };
        let own = filters.biases.iter().map(|bias| (bias, sizes.outputs));
        let all = own.chain(filters.pointwise.iter().map(|(_, bias)| (bias, HEAD_OUTPUTS.max(sizes.outputs))));
        let biases = all.flat_map(|(bias, count)| bias.iter().copied().chain(std::iter::repeat(0.0)).take(count));
        Self { kernel, sizes, along, parameters: [weights, biases.flat_map(f32::to_ne_bytes).collect()], tail: None }
    }

    /// Its sizes and its geometry, down and across, for a network's input of these sides.
    pub fn at(&self, graph: &Graph, step: &Step, sides: [usize; 2]) -> (Sizes, Along, Along) {
        let (sizes, down, across) = at_sides(graph, step, self.sizes, self.along, sides);
        let op = &graph[step.node].op;
        if step.role == Role::Node {
            (sizes, nodes::geometry(op, 0, down), nodes::geometry(op, 1, across))
        } else {
            (sizes, down, across)
        }
    }
}

fn at_sides(graph: &Graph, step: &Step, sizes: Sizes, along: [Along; 2], sides: [usize; 2]) -> (Sizes, Along, Along) {
    let (input, output) =
        (graph.sides(*step.sources.last().unwrap_or(&Graph::INPUT), sides), graph.sides(step.output, sides));
    let [down, across] = [0, 1].map(|axis| Along { input: input[axis], output: output[axis], ..along[axis] });
    let own = own_cells(step, [down, across], Region::new(0..output[0], 0..output[1]));
    (Sizes { height: own.rows().end, width: own.columns().end, ..sizes }, down, across)
}

/// The cells of a convolution's own result that make these of its step's output.
pub(super) fn own_cells(step: &Step, [down, across]: [Along; 2], output: Region) -> Region {
    let block = if step.role.writes_output() { [step.block; 2] } else { [down.block, across.block] };
    output.under(block, [down.skip, across.skip])
}
