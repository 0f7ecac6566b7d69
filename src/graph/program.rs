//! [`Program`]: a graph as the list of steps that every backend runs.

use super::conv::Conv;
use super::dag::{Graph, NodeId};

/// What a step is made of. Any may lack the parts in brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    /// From the network's planar input: (signed root).
    Load,
    /// From a planar input of up to four planes: (signed root), 3x3, (activation).
    First,
    /// 3x3, (activation), then (residual add, activation) or (2x2 max pool).
    Plain,
    /// Transposed 2x2, concatenation with a skip, 3x3, (activation).
    Merge,
    /// 3x3, gate, 1x1, residual add.
    Gated,
    /// Any convolution, (depth-to-space), (activation), (residual add, activation).
    General,
    /// Depthwise convolution, (activation), (residual add, activation).
    Depthwise,
    /// A node that runs alone.
    Node,
    /// To planar RGB: 3x3, (activation), 1x1, (depth-to-space by 2), (signed square).
    Last,
    /// To the planar output: any convolution but a transposed one, (depth-to-space), (signed square).
    Head,
    /// To the planar output: (signed square).
    Store,
}

impl Role {
    pub fn reads_input(self) -> bool {
        matches!(self, Self::Load | Self::First)
    }

    pub fn writes_output(self) -> bool {
        matches!(self, Self::Last | Self::Head | Self::Store)
    }
}

/// Nodes that run as one kernel. It names them, so it serves any graph of the same structure.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    pub role: Role,
    /// The convolution that the others are fused to; or else the step's own node.
    pub node: NodeId,
    /// All that it computes, in an order in which they can run.
    pub nodes: Vec<NodeId>,
    /// The maps that it reads, the residual aside. A merge has the small map, then the skip.
    pub sources: Vec<NodeId>,
    pub residual: Option<NodeId>,
    pub output: NodeId,
    pub pooled: Option<NodeId>,
    /// A merge's transposed convolution.
    pub up: Option<NodeId>,
    /// The 1x1 convolution after the 3x3.
    pub pointwise: Option<NodeId>,
    /// The gate's.
    pub epsilon: f32,
    /// Of the LeakyReLU before the residual add, and of that after it. From 0 to 1, where 1 stands for none.
    pub slopes: [f32; 2],
    /// Of the depth-to-space, or 1.
    pub block: usize,
    /// Whether it begins with the signed root, or ends with the signed square.
    pub root: bool,
    /// A step that takes this one's result straight from its kernel's registers.
    pub tail: Option<Box<Step>>,
    /// Whether that is the result's only reader, so that it is never stored.
    pub passes_on: bool,
}

/// A step's convolution as kernels multiply it: with one group, and not transposed.
pub(crate) struct Dense {
    /// Its outputs are `[dy][dx][channel]` of a block, or a gate's `[half][channel]`, with the channels padded.
    pub conv: Conv,
    /// The cells that one of the convolution's becomes, down and across.
    pub block: [usize; 2],
    /// How many of the first of those are cut off.
    pub skip: [usize; 2],
}

impl Step {
    pub(super) fn new(role: Role, node: NodeId, sources: &[NodeId]) -> Self {
        Self {
            role,
            node,
            nodes: vec![node],
            sources: sources.into(),
            residual: None,
            output: node,
            pooled: None,
            up: None,
            pointwise: None,
            epsilon: 0.0,
            slopes: [1.0; 2],
            block: 1,
            root: false,
            tail: None,
            passes_on: false,
        }
    }

    pub fn name<'a>(&self, graph: &'a Graph) -> &'a str {
        if self.role == Role::Store { "output" } else { &graph[self.node].name }
    }

    /// Itself, and its tail if it has one.
    pub fn parts(&self) -> impl Iterator<Item = &Step> {
        [self].into_iter().chain(self.tail.as_deref())
    }

    /// The stored maps that it reads.
    pub fn reads(&self) -> impl Iterator<Item = NodeId> {
        self.sources.iter().copied().chain(self.parts().filter_map(|part| part.residual))
    }

    /// The stored maps that it writes.
    pub fn writes(&self) -> impl Iterator<Item = NodeId> {
        let own = |part: &Step| (!part.role.writes_output() && !part.passes_on).then_some(part.output);
        self.parts().filter_map(own).chain(self.pooled)
    }

    /// Rearranges `conv`, which is this step's or a rescaled copy, for maps whose channels are padded to a multiple.
    pub fn dense(&self, conv: &Conv, multiple: usize) -> Dense {
        let (mut dense, mut block, mut skip) = (conv.ungrouped(), [self.block; 2], [0; 2]);
        if conv.transposed {
            (dense, block, skip) = (dense.subpixel(), conv.window.map(|it| it.stride), conv.window.map(|it| it.before));
        }
        let parts = if self.role == Role::Gated { 2 } else { block[0] * block[1] };
        if self.role.writes_output() || parts == 1 {
            return Dense { conv: dense, block: [1; 2], skip };
        }
        let (channels, gated) = (dense.outputs / parts, self.role == Role::Gated);
        let padded = channels.next_multiple_of(multiple);
        let source = |output: usize| {
            let (part, channel) = (output / padded, output % padded);
            (channel < channels).then_some(if gated { part * channels + channel } else { channel * parts + part })
        };
        Dense { conv: dense.select_outputs((0..parts * padded).map(source)), block, skip }
    }
}

/// The first step alone reads the network's input, and the last, which is another, alone writes its output.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Program {
    pub steps: Vec<Step>,
}

impl Program {
    /// Makes a step the tail of the one before, where it convolves that one's result and `accepts` says so.
    pub fn with_tails(self, accepts: impl Fn(&Step, &Step) -> bool) -> Self {
        let readers = |id: NodeId| self.steps.iter().filter(|step| step.reads().any(|it| it == id)).count();
        let mut steps = Vec::<Step>::new();
        for next in self.steps.iter().cloned() {
            let feeds = |step: &Step| next.sources == [step.output] && next.residual != Some(step.output);
            match steps.last_mut() {
                Some(step) if step.tail.is_none() && feeds(step) && accepts(step, &next) => {
                    (step.passes_on, step.tail) = (readers(step.output) == 1, Some(next.into()));
                }
                _ => steps.push(next),
            }
        }
        Self { steps }
    }
}
