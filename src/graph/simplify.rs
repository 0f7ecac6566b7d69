//! Rewrites that keep a graph's meaning: spelt-out functions become one node, and what is linear joins a convolution.

use super::conv::Conv;
use super::dag::{Graph, NodeId};
use super::error::ModelError;
use super::op::{Binary, Op, Reduction, Unary};

/// The nodes that one convolution takes in. Each copies its weights.
const MOST_FOLDS: usize = 6;

/// For a normalisation that has none, since PyTorch's default exporter takes the addition of 1e-8 for one of zero and
/// drops it. A cell of zeros would then become NaN.
const LEAST_EPSILON: f32 = 1e-30;

impl Graph {
    pub fn simplified(&self) -> Result<Self, ModelError> {
        let composed = self.rebuilt(|graph, id, inputs| graph.compose(&self[id].name, &self[id].op, inputs))?;
        let (readers, mut folds) = (composed.readers(), vec![0; composed.nodes().len()]);
        composed.rebuilt(|graph, id, inputs| {
            let node = &composed[id];
            // A convolution that others read too is left alone, or its work would be done twice.
            let free = readers[node.inputs[0]].len() == 1 && folds[node.inputs[0]] < MOST_FOLDS;
            let folded = if free { graph.fold(&node.name, &node.op, inputs[0])? } else { None };
            if folded.is_some() && composed.conv(id).is_none() {
                folds[id] = folds[node.inputs[0]] + 1;
            }
            folded.map_or_else(|| graph.push(&node.name, node.op.clone(), inputs), Ok)
        })
    }

    /// The `x` of a map that is `op(x)`.
    fn argument(&self, id: NodeId, op: Op) -> Option<NodeId> {
        (self[id].op == op).then(|| self[id].inputs[0])
    }

    fn unary_argument(&self, id: NodeId, function: Unary) -> Option<NodeId> {
        self.argument(id, Op::Unary(function))
    }

    /// Pushes a node, or what it amounts to together with those before it.
    fn compose(&mut self, name: &str, op: &Op, inputs: &[NodeId]) -> Result<NodeId, ModelError> {
        let (first, second) = (inputs[0], inputs[inputs.len() - 1]);
        let before = self[first].inputs.clone();
        let composed = match (op, &self[first].op) {
            (Op::Gather(list), _) if list.iter().copied().eq(0..self.channels(first)) => return Ok(first),
            (Op::Pad(pads, _), _) if *pads == [[0; 2]; 2] => return Ok(first),
            (Op::DepthToSpace(1) | Op::SpaceToDepth(1), _) => return Ok(first),
            (Op::Resize(resize), _) if resize.factors == [[1; 2]; 2] => return Ok(first),
            (Op::Affine { scale, shift }, _) if uniform(scale) == Some(1.0) && uniform(shift) == Some(0.0) => {
                return Ok(first);
            }
            (Op::Gather(list), Op::Gather(inner)) => {
                Some((Op::Gather(list.iter().map(|&at| inner[at]).collect()), before[0]))
            }
            (Op::Affine { scale, shift }, Op::Affine { scale: inner_scale, shift: inner_shift }) => {
                let shift = (0..scale.len()).map(|at| scale[at] * inner_shift[at] + shift[at]).collect();
                Some((
                    Op::Affine { scale: scale.iter().zip(inner_scale).map(|(a, b)| a * b).collect(), shift },
                    before[0],
                ))
            }
            (Op::PRelu(slopes), _) => uniform(slopes).map(|slope| (Op::Unary(Unary::LeakyRelu(slope)), first)),
            (Op::Binary(Binary::Div), _) => self.normalisation(first, second),
            (Op::Binary(Binary::Mul), _) => {
                if let Some((epsilon, source, halves)) = self.gate(first, second).or_else(|| self.gate(second, first)) {
                    let halves = self.compose(name, &Op::Gather(halves), &[source])?;
                    return self.push(name, Op::Gate { epsilon }, &[halves]);
                }
                self.product(first, second).or_else(|| self.product(second, first))
            }
            _ => None,
        };
        match composed {
            Some((op, input)) => self.compose(name, &op, &[input]),
            None => self.push(name, op.clone(), inputs),
        }
    }

    /// `a * b` as a function of one map.
    fn product(&self, a: NodeId, b: NodeId) -> Option<(Op, NodeId)> {
        let x = *self[b].inputs.first()?;
        let function = match self[b].op {
            Op::Unary(Unary::Sigmoid) if x == a => Unary::Silu,
            Op::Unary(Unary::Abs) if x == a => Unary::SignedSquare,
            Op::Unary(Unary::Reciprocal) => return self.normalisation(a, x),
            Op::Unary(Unary::Sqrt) => {
                let x = self.unary_argument(x, Unary::Abs)?;
                return (self.unary_argument(a, Unary::Sign)? == x).then_some((Op::Unary(Unary::SignedRoot), x));
            }
            _ => return None,
        };
        Some((Op::Unary(function), a))
    }

    /// `x / sqrt(mean(x x) + epsilon)`, where `x` may be `y - mean(y)`.
    fn normalisation(&self, x: NodeId, divisor: NodeId) -> Option<(Op, NodeId)> {
        let mean_of = |id: NodeId| self.argument(id, Op::Reduce(Reduction::Mean));
        let centred =
            |id: NodeId| self.argument(id, Op::Binary(Binary::Sub)).filter(|&y| mean_of(self[id].inputs[1]) == Some(y));
        let sum = self.unary_argument(divisor, Unary::Sqrt)?;
        let (mean, epsilon) = match &self[sum].op {
            Op::Affine { scale, shift } if scale[0] == 1.0 => (self[sum].inputs[0], shift[0]),
            _ => (sum, LEAST_EPSILON),
        };
        let square = &self[mean_of(mean)?];
        // Some write `y - mean(y)` twice.
        let is_x = |&id: &NodeId| id == x || centred(id).is_some_and(|y| centred(x) == Some(y));
        let normalises = square.op == Op::Binary(Binary::Mul) && square.inputs.iter().all(is_x);
        let op = Op::Normalise { epsilon, centred: centred(x).is_some() };
        (normalises && epsilon.is_normal() && epsilon > 0.0).then(|| (op, centred(x).unwrap_or(x)))
    }

    /// Some channels of a map times SiLU of as many others, normalised: the epsilon, the map and all those channels.
    fn gate(&self, value: NodeId, gate: NodeId) -> Option<(f32, NodeId, Vec<usize>)> {
        let normalised = &self[self.unary_argument(gate, Unary::Silu)?];
        let Op::Normalise { epsilon, centred: false } = normalised.op else { return None };
        let (value, gate) = (&self[value], &self[normalised.inputs[0]]);
        let (Op::Gather(first), Op::Gather(second)) = (&value.op, &gate.op) else { return None };
        let halves = value.inputs == gate.inputs && first.len() == second.len();
        halves.then(|| (epsilon, value.inputs[0], [&first[..], second].concat()))
    }

    /// Pushes one convolution for `op` and the node that it reads, if one of them is a convolution that can take the
    /// other in.
    fn fold(&mut self, name: &str, op: &Op, input: NodeId) -> Result<Option<NodeId>, ModelError> {
        let before = self[input].clone();
        let (name, conv, source) = match (op, &before.op) {
            (Op::Affine { scale, shift }, Op::Conv(conv)) => {
                (&*before.name, scaled_outputs(conv, scale, shift), before.inputs[0])
            }
            (Op::Gather(list), Op::Conv(conv)) if conv.groups == 1 && list.len() <= conv.outputs => {
                (&*before.name, conv.select_outputs(list.iter().copied().map(Some)), before.inputs[0])
            }
            (Op::Conv(conv), _) if conv.groups > 1 => return Ok(None),
            (Op::Conv(conv), Op::Gather(list)) if list.len() >= self.channels(before.inputs[0]) => {
                (name, conv.with_sources(self.channels(before.inputs[0]), list), before.inputs[0])
            }
            // Padding would be shifted too.
            (Op::Conv(conv), Op::Affine { scale, shift })
                if !conv.transposed && conv.window.iter().all(|it| it.before == 0 && it.after == 0) =>
            {
                (name, scaled_inputs(conv, scale, shift), before.inputs[0])
            }
            // A merge reads the upsampled channels first.
            (Op::Conv(conv), Op::Concat) => {
                let ([skip, up], doubles) =
                    ([before.inputs[0], before.inputs[1]], |id| self.conv(id).is_some_and(Conv::is_doubling));
                if doubles(skip) || !doubles(up) {
                    return Ok(None);
                }
                let sources: Vec<_> = (0..conv.inputs).map(|input| (input + self.channels(up)) % conv.inputs).collect();
                (name, conv.with_sources(conv.inputs, &sources), self.push(&before.name, Op::Concat, &[up, skip])?)
            }
            _ => return Ok(None),
        };
        self.push_conv(name, conv, source).map(Some)
    }
}

fn uniform(values: &[f32]) -> Option<f32> {
    values.iter().all(|&value| value == values[0]).then(|| values[0])
}

fn scaled_outputs(conv: &Conv, scale: &[f32], shift: &[f32]) -> Conv {
    let rows = conv.weights.chunks(conv.fan_in()).zip(scale);
    let weights = rows.flat_map(|(row, scale)| row.iter().map(move |weight| weight * scale)).collect();
    Conv { weights, bias: (0..conv.outputs).map(|at| conv.bias[at] * scale[at] + shift[at]).collect(), ..*conv }
}

fn scaled_inputs(conv: &Conv, scale: &[f32], shift: &[f32]) -> Conv {
    let mut scaled = conv.clone();
    for (at, input) in conv.weight_inputs().enumerate() {
        scaled.bias[at / conv.fan_in()] += conv.weights[at] * shift[input];
        scaled.weights[at] *= scale[input];
    }
    scaled
}
