//! The one rescaler: each map is held times a power of two, so that it fits f16.
//!
//! A convolution's weights undo the scales of what it reads and apply its own, which changes no bit of a mantissa. All
//! that is fused after it commutes with a positive factor, and so shares that scale. A node that runs alone converts on
//! its way in and out, so it need not commute with anything.

use super::conv::Conv;
use super::dag::{Graph, NodeId};
use super::op::Op;
use super::peak::peak;
use super::program::{Program, Role, Step};

/// Where each map's peak is put: 128 times below f16's largest value, and 2^23 above its smallest normal one.
const TARGET_PEAK: f64 = 512.0;
/// No rescaled weight or bias is larger, which leaves room to add a few of them in f16.
const LARGEST_PARAMETER: f64 = 8192.0;
/// Keeps a scale, its inverse and its square normal in f32.
const LARGEST_EXPONENT: f64 = 60.0;

/// Nodes of one step that share a scale.
pub(crate) struct Group<'a> {
    pub step: &'a Step,
    pub nodes: &'a [NodeId],
    /// The first node, if it is a convolution, with the scales of what it reads already undone.
    pub conv: Option<Conv>,
}

impl Group<'_> {
    /// Whether it ends in the network's output, which is never held in f16.
    pub fn is_head(&self) -> bool {
        self.step.role.writes_output() && self.nodes.last() == Some(&self.step.output)
    }
}

/// What each node's map is held times.
#[derive(Clone, Debug)]
pub(crate) struct Scales(Vec<f64>);

impl Scales {
    /// Every map at its true scale.
    pub fn ones(graph: &Graph) -> Self {
        Self(vec![1.0; graph.nodes().len()])
    }

    /// Gives each group, in the order of execution, the power of two nearest to what `wanted` says.
    pub fn choose(graph: &Graph, program: &Program, mut wanted: impl FnMut(&Group) -> f64) -> Self {
        let mut scales = Self::ones(graph);
        for step in program.steps.iter().flat_map(Step::parts) {
            for nodes in step.nodes.chunk_by(|_, &next| graph.conv(next).is_none()) {
                let conv = graph.conv(nodes[0]).map(|_| scales.conv(graph, step, nodes[0]));
                let wanted = Some(wanted(&Group { step, nodes, conv })).filter(|wanted| wanted.is_normal());
                let exponent = wanted.map_or(0.0, |it| it.log2().round().clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT));
                nodes.iter().for_each(|&id| scales.0[id] = exponent.exp2());
            }
        }
        scales
    }

    /// `peaks` has each node's largest magnitude on the calibration tiles.
    pub fn for_f16(graph: &Graph, program: &Program, peaks: &[f32]) -> Self {
        Self::choose(graph, program, |group| {
            let Group { step, nodes, conv } = group;
            // A merge's concatenation never exists, and the input is rooted before it is rounded.
            let held = |&&id: &&NodeId| match graph[id].op {
                Op::Concat => step.role != Role::Merge,
                Op::Input(_) => !step.root,
                _ => true,
            };
            let added = step.residual.filter(|_| nodes.contains(&step.output));
            let measured = f64::from(peak(nodes.iter().filter(held).chain(&added).map(|&id| peaks[id])));
            let Some(conv) = conv else { return TARGET_PEAK / measured };
            let weight = f64::from(peak(conv.weights.iter().copied()));
            let most = (LARGEST_PARAMETER / weight.max(peak(conv.bias.iter().copied()).into())).log2().floor().exp2();
            // Where no peak has to fit, or none was seen, the scale serves the weights: the largest comes to about 1.
            let free = group.is_head() || !measured.is_normal();
            let wanted = if free { 1.0 / weight } else { TARGET_PEAK / measured };
            // A map of zeros gets the largest scale, so that the weights that read it vanish.
            wanted.min(most).min(LARGEST_EXPONENT.exp2())
        })
    }

    pub fn of(&self, id: NodeId) -> f32 {
        self.0[id] as f32
    }

    /// What each weight of a step's convolution is multiplied by.
    pub fn weight_factors(&self, graph: &Graph, step: &Step, id: NodeId) -> impl Iterator<Item = f64> + use<> {
        let merges = step.role == Role::Merge && id == step.node;
        let sources = &graph[if merges { graph[id].inputs[0] } else { id }].inputs;
        let each = |&source: &NodeId| std::iter::repeat_n(self.0[id] / self.0[source], graph.channels(source));
        let factors: Vec<f64> = sources.iter().flat_map(each).collect();
        graph.conv(id).expect("it is a convolution").weight_inputs().map(move |input| factors[input])
    }

    /// A step's convolution, from held maps to a held map.
    pub fn conv(&self, graph: &Graph, step: &Step, id: NodeId) -> Conv {
        let conv = graph.conv(id).expect("it is a convolution");
        let times = |value: &f32, factor: f64| (f64::from(*value) * factor) as f32;
        let mut weights = Vec::with_capacity(conv.weights.len());
        self.weight_factors(graph, step, id)
            .for_each(|factor| weights.push(times(&conv.weights[weights.len()], factor)));
        Conv { weights, bias: conv.bias.iter().map(|bias| times(bias, self.0[id])).collect(), ..*conv }
    }
}

#[cfg(test)]
mod tests;
