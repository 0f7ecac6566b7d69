//! Reading ONNX's operators on maps. Those that are not nodes of ours are spelt out in ours.

use super::evaluate::Stride;
use super::translation::{Result, Translation, Value};
use super::view::{CHANNELS, COLUMNS, NCHW, Order, ROWS};
use crate::graph::{Binary, Fill, NodeId, Op, Reduction, Unary, Window};

/// The functions that ONNX has under one name and with no attribute, for reading and for writing.
pub(super) const UNARY: [(&str, Unary); 11] = [
    ("Relu", Unary::LeakyRelu(0.0)),
    ("Sigmoid", Unary::Sigmoid),
    ("Gelu", Unary::Gelu),
    ("Tanh", Unary::Tanh),
    ("Erf", Unary::Erf),
    ("Abs", Unary::Abs),
    ("Sign", Unary::Sign),
    ("Sqrt", Unary::Sqrt),
    ("Exp", Unary::Exp),
    ("Log", Unary::Log),
    ("Reciprocal", Unary::Reciprocal),
];

pub(super) const BINARY: [(&str, Binary); 7] = [
    ("Add", Binary::Add),
    ("Sum", Binary::Add),
    ("Sub", Binary::Sub),
    ("Mul", Binary::Mul),
    ("Div", Binary::Div),
    ("Max", Binary::Max),
    ("Min", Binary::Min),
];

/// Keeps a cell of zeros at zero. Kernels may round anything much smaller to zero.
const SMALLEST_NORM: f32 = 1e-30;

pub(super) const NORMALISATIONS: [&str; 4] = ["LayerNormalization", "RMSNormalization", "LpNormalization", "Softmax"];

pub(super) fn named<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

impl Translation<'_> {
    /// The outputs of a node that reads a map.
    pub fn translate(&mut self) -> Result<Vec<Value>> {
        if let Some(value) = self.on_flattened()? {
            return Ok(vec![value]);
        }
        let operator = self.node.operator();
        if operator == "Concat" {
            self.constants_as_maps()?;
        }
        if let Some(function) = named(&BINARY, operator) {
            // Before opset 7, an axis gave other rules for broadcasting.
            self.node.allow_only(&["broadcast", "consumed_inputs"])?;
            let first = self.input(0)?;
            return Ok(vec![
                (1..self.inputs.len()).try_fold(first, |a, at| self.arithmetic(function, a, self.input(at)?))?,
            ]);
        }
        let id = match operator {
            "Conv" | "ConvTranspose" => self.convolution()?,
            "MaxPool" => self.pool(Reduction::Max)?,
            "AveragePool" => self.pool(Reduction::Mean)?,
            "Resize" | "Upsample" => self.resize()?,
            "DepthToSpace" | "SpaceToDepth" => self.shuffle()?,
            "GlobalAveragePool" => self.on_map(Op::GlobalPool(Reduction::Mean))?,
            "GlobalMaxPool" => self.on_map(Op::GlobalPool(Reduction::Max))?,
            "BatchNormalization" => self.batch_normalisation()?,
            _ => {
                let (x, order) = self.resolve(&self.input(0)?)?;
                return self.in_any_order(x, order);
            }
        };
        Ok(vec![Value::Map(self.view(id, NCHW)?)])
    }

    /// The operators that also take a map whose axes were transposed.
    fn in_any_order(&mut self, x: NodeId, order: Order) -> Result<Vec<Value>> {
        let (node, shape) = (self.node, self.input(0)?.shape());
        let ids = match node.operator() {
            "Slice" => vec![
                self.strides(&shape)?.into_iter().try_fold(x, |x, (axis, stride)| self.take(x, order[axis], stride))?,
            ],
            "Split" | "SplitToSequence" => {
                let (axis, parts) = self.split(&shape)?;
                parts.into_iter().map(|stride| self.take(x, order[axis], stride)).collect::<Result<_>>()?
            }
            "Gather" => {
                let (axis, list) = self.gathered(&shape)?;
                self.along_channels(axis as i64, order)?;
                let id = self.push(Op::Gather(list), &[x])?;
                let shape = [&shape[..axis], &self.constant(1)?.shape, &shape[axis + 1..]].concat();
                return Ok(vec![self.reshape(&Value::Map(self.view(id, order)?), shape)?]);
            }
            "Concat" => {
                self.along_channels(node.int("axis").unwrap_or(0), order)?;
                vec![(1..self.inputs.len()).try_fold(x, |x, index| match self.resolve(&self.input(index)?)? {
                    (other, same) if same == order => self.push(Op::Concat, &[x, other]),
                    _ => Err(node.refuse("joins maps whose axes are in different orders")),
                })?]
            }
            "Expand" | "Tile" => vec![self.repeat(x, order)?],
            "Pad" => vec![self.pad(x, order)?],
            "MatMul" | "Gemm" => return Ok(vec![self.linear(x, order)?]),
            operator if operator.starts_with("Reduce") => return Ok(vec![self.reduce(x, order)?]),
            operator if NORMALISATIONS.contains(&operator) => vec![self.normalise(x, order)?],
            _ => vec![self.function(x, order)?],
        };
        let maps = ids.into_iter().map(|id| Ok(Value::Map(self.view(id, order)?))).collect::<Result<Vec<_>>>()?;
        Ok(if node.operator() == "SplitToSequence" { vec![Value::Sequence(maps.into())] } else { maps })
    }

    fn on_map(&mut self, op: Op) -> Result<NodeId> {
        let x = self.map(0)?;
        self.push(op, &[x])
    }

    fn unary(&mut self, function: Unary, x: NodeId) -> Result<NodeId> {
        self.push(Op::Unary(function), &[x])
    }

    fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> Result<NodeId> {
        self.push(Op::Binary(function), &[a, b])
    }

    /// Some of the channels, a crop, or every so many rows or columns of one.
    fn take(&mut self, x: NodeId, axis: usize, stride: Stride) -> Result<NodeId> {
        match axis {
            CHANNELS => self.push(Op::Gather(stride.positions().collect()), &[x]),
            ROWS | COLUMNS if stride.step > 0 => {
                let (start, step) = (stride.start as isize, stride.step as isize);
                let (mut pads, mut windows) = ([[0; 2]; 2], [Window::blocks(1); 2]);
                let past_end = start + stride.count as isize * step - self.sides(x)[axis - ROWS] as isize;
                (pads[axis - ROWS], windows[axis - ROWS].stride) = ([-start, past_end.min(0)], step as usize);
                let cropped = self.push(Op::Pad(pads, Fill::Constant(0.0)), &[x])?;
                if step == 1 { Ok(cropped) } else { self.push(Op::Pool(Reduction::Max, windows), &[cropped]) }
            }
            _ if axis < CHANNELS && stride.step == 1 && stride.count == self.size[0] => Ok(x),
            _ => Err(self.node.refuse("takes a part of the batch, or reverses the rows or columns")),
        }
    }

    fn shuffle(&mut self) -> Result<NodeId> {
        let (x, block) = (self.map(0)?, self.node.count("blocksize", 0)?);
        let channels_first = match self.node.text("mode").as_deref() {
            Some("CRD") => true,
            Some("DCR") | None => false,
            Some(other) => return Err(self.node.refuse(format!("has the mode {other:?}"))),
        };
        // From `[first][second]` to `[second][first]`.
        let swap = |first: usize, second: usize| {
            Op::Gather((0..first * second).map(|at| at % first * second + at / first).collect())
        };
        if self.node.operator() == "SpaceToDepth" {
            let deep = self.push(Op::SpaceToDepth(block), &[x])?;
            return if channels_first {
                Ok(deep)
            } else {
                self.push(swap(self.graph.channels(x), block * block), &[deep])
            };
        }
        let wide = self.push(Op::DepthToSpace(block), &[x])?;
        if channels_first {
            return Ok(wide);
        }
        let ordered = self.push(swap(block * block, self.graph.channels(wide)), &[x])?;
        self.push(Op::DepthToSpace(block), &[ordered])
    }

    fn batch_normalisation(&mut self) -> Result<NodeId> {
        let (x, epsilon) = (self.map(0)?, self.node.float("epsilon").unwrap_or(1e-5));
        let terms = (1..5).map(|index| Ok(self.constant(index)?.floats())).collect::<Result<Vec<_>>>()?;
        if self.node.int("training_mode") == Some(1) || terms.iter().any(|term| term.len() != self.graph.channels(x)) {
            return Err(self.node.refuse("is in training mode, or lacks a value for each channel"));
        }
        let scale: Vec<f32> =
            terms[0].iter().zip(&terms[3]).map(|(gain, variance)| gain / (variance + epsilon).sqrt()).collect();
        let shift: Vec<f32> = (0..scale.len()).map(|at| terms[1][at] - terms[2][at] * scale[at]).collect();
        self.affine(x, &scale, &shift)
    }

    fn arithmetic(&mut self, function: Binary, a: Value, b: Value) -> Result<Value> {
        let (id, order) = match (&a, &b) {
            (map, Value::Constant(constant)) | (Value::Constant(constant), map) => {
                let (x, order) = self.resolve(map)?;
                let values = self.channel_values(constant, order)?;
                (self.with_constant(function, x, &values, matches!(a, Value::Constant(_)))?, order)
            }
            _ => {
                // A map of one cell fits any order that has its channels in the same place.
                let (resolved, shapes) = ([self.resolve(&a)?, self.resolve(&b)?], [a.shape(), b.shape()]);
                let order = resolved[usize::from(self.graph[resolved[0].0].shape.is_global())].1;
                if !(0..8).all(|at| shapes[at / 4][at % 4] == 1 || resolved[at / 4].1[at % 4] == order[at % 4]) {
                    return Err(self.node.refuse("joins maps whose axes are in different orders"));
                }
                (self.binary(function, resolved[0].0, resolved[1].0)?, order)
            }
        };
        Ok(Value::Map(self.view(id, order)?))
    }

    /// `function(x, values)`, or with `swapped` the other way round.
    fn with_constant(&mut self, function: Binary, x: NodeId, values: &[f32], swapped: bool) -> Result<NodeId> {
        let each = |change: fn(f32) -> f32| values.iter().copied().map(change).collect::<Vec<_>>();
        match (function, swapped, values) {
            (Binary::Add, ..) => self.affine(x, &[1.0], values),
            (Binary::Sub, false, _) => self.affine(x, &[1.0], &each(|value| -value)),
            (Binary::Sub, true, _) => self.affine(x, &[-1.0], values),
            (Binary::Mul, ..) => self.affine(x, values, &[0.0]),
            (Binary::Div, false, _) => self.affine(x, &each(f32::recip), &[0.0]),
            (Binary::Div, true, _) => {
                self.unary(Unary::Reciprocal, x).and_then(|inverse| self.affine(inverse, values, &[0.0]))
            }
            (Binary::Max, _, &[low]) => self.clip(x, low, f32::MAX),
            (Binary::Min, _, &[high]) => self.clip(x, f32::MIN, high),
            _ => self.affine(x, &[0.0], values).and_then(|filled| self.binary(function, x, filled)),
        }
    }

    fn clip(&mut self, x: NodeId, low: f32, high: f32) -> Result<NodeId> {
        let (low, high) = (low.max(f32::MIN), high.min(f32::MAX));
        self.unary(if (low, high) == (0.0, f32::MAX) { Unary::LeakyRelu(0.0) } else { Unary::Clip(low, high) }, x)
    }

    /// A function of each value.
    pub fn function(&mut self, x: NodeId, order: Order) -> Result<NodeId> {
        let node = self.node;
        let alpha = |default: f32| node.float("alpha").unwrap_or(default);
        match node.operator() {
            "LeakyRelu" => self.unary(Unary::LeakyRelu(alpha(0.01)), x),
            "PRelu" => match &self.channel_values(&*self.constant(1)?, order)?[..] {
                &[slope] => self.unary(Unary::LeakyRelu(slope), x),
                slopes => self.push(Op::PRelu(slopes.into()), &[x]),
            },
            "Clip" => {
                self.clip(x, self.scalar(1, "min")?.unwrap_or(f32::MIN), self.scalar(2, "max")?.unwrap_or(f32::MAX))
            }
            "Neg" => self.affine(x, &[-1.0], &[0.0]),
            "Pow" => self.power(x),
            "Swish" => self.self_gated(x, alpha(1.0), 0.0, Unary::Sigmoid),
            "HardSwish" => self.self_gated(x, 1.0 / 6.0, 0.5, Unary::Clip(0.0, 1.0)),
            "HardSigmoid" => {
                let line = self.affine(x, &[alpha(0.2)], &[node.float("beta").unwrap_or(0.5)])?;
                self.clip(line, 0.0, 1.0)
            }
            "Elu" => {
                let below = self.clip(x, f32::MIN, 0.0).and_then(|below| self.unary(Unary::Exp, below))?;
                let (below, above) = (self.affine(below, &[alpha(1.0)], &[-alpha(1.0)])?, self.clip(x, 0.0, f32::MAX)?);
                self.binary(Binary::Add, above, below)
            }
            // `x sigmoid(2 sqrt(2 / pi) x (1 + 0.044715 x^2))`
            "Gelu" if node.text("approximate").as_deref() == Some("tanh") => {
                let (square, slope) = (self.binary(Binary::Mul, x, x)?, (8.0 / std::f32::consts::PI).sqrt());
                let factor = self.affine(square, &[0.044715 * slope], &[slope])?;
                let gate = self.binary(Binary::Mul, x, factor).and_then(|cubic| self.unary(Unary::Sigmoid, cubic))?;
                self.binary(Binary::Mul, x, gate)
            }
            other => {
                self.unary(named(&UNARY, other).ok_or_else(|| node.refuse("is not an operator that rawburn runs"))?, x)
            }
        }
    }

    /// `x function(scale x + shift)`
    fn self_gated(&mut self, x: NodeId, scale: f32, shift: f32, function: Unary) -> Result<NodeId> {
        let gate = self.affine(x, &[scale], &[shift]).and_then(|line| self.unary(function, line))?;
        self.binary(Binary::Mul, x, gate)
    }

    fn power(&mut self, x: NodeId) -> Result<NodeId> {
        let exponent = self.scalar(1, "exponent")?.unwrap_or(1.0);
        let positive = match exponent.abs() {
            0.5 => self.unary(Unary::Sqrt, x)?,
            whole @ (1.0 | 2.0 | 3.0 | 4.0) => {
                (1..whole as usize).try_fold(x, |power, _| self.binary(Binary::Mul, power, x))?
            }
            other if other.fract() == 0.0 => return Err(self.node.refuse(format!("has the exponent {exponent}"))),
            other => {
                let scaled = self.unary(Unary::Log, x).and_then(|log| self.affine(log, &[other], &[0.0]))?;
                self.unary(Unary::Exp, scaled)?
            }
        };
        if exponent < 0.0 { self.unary(Unary::Reciprocal, positive) } else { Ok(positive) }
    }

    fn reduce(&mut self, x: NodeId, order: Order) -> Result<Value> {
        let (axes, kind) = (self.axes(1, 4)?.unwrap_or_default(), &self.node.operator()["Reduce".len()..]);
        let over: Vec<usize> = NCHW.into_iter().filter(|axis| axes.iter().any(|&at| order[at] == *axis)).collect();
        let id = match (&over[..], kind) {
            ([CHANNELS], _) => self.over_channels(kind, x)?,
            ([ROWS, COLUMNS], "Mean") => self.push(Op::GlobalPool(Reduction::Mean), &[x])?,
            ([ROWS, COLUMNS], "Max") => self.push(Op::GlobalPool(Reduction::Max), &[x])?,
            _ => return Err(self.node.refuse("reduces other than over the channels, or by a global pooling")),
        };
        let kept = Value::Map(self.view(id, order)?);
        if self.node.int("keepdims").unwrap_or(1) != 0 {
            return Ok(kept);
        }
        self.reshape(
            &kept,
            kept.shape().into_iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|it| it.1).collect(),
        )
    }

    fn over_channels(&mut self, kind: &str, x: NodeId) -> Result<NodeId> {
        let channels = self.graph.channels(x) as f32;
        match kind {
            "Mean" => self.push(Op::Reduce(Reduction::Mean), &[x]),
            "Max" => self.push(Op::Reduce(Reduction::Max), &[x]),
            "Min" => {
                let largest = self.affine(x, &[-1.0], &[0.0]).and_then(|negated| self.over_channels("Max", negated))?;
                self.affine(largest, &[-1.0], &[0.0])
            }
            "Sum" => self.over_channels("Mean", x).and_then(|mean| self.affine(mean, &[channels], &[0.0])),
            "L1" => self.unary(Unary::Abs, x).and_then(|sizes| self.over_channels("Sum", sizes)),
            "SumSquare" => self.binary(Binary::Mul, x, x).and_then(|squares| self.over_channels("Sum", squares)),
            "L2" => self.over_channels("SumSquare", x).and_then(|sum| self.unary(Unary::Sqrt, sum)),
            _ => Err(self.node.refuse("is not a reduction that rawburn runs")),
        }
    }

    fn normalise(&mut self, x: NodeId, order: Order) -> Result<NodeId> {
        let (node, operator) = (self.node, self.node.operator());
        let axis = node.int("axis").unwrap_or(if operator == "Softmax" && self.opset < 13 { 1 } else { -1 });
        self.along_channels(axis, order)?;
        // These two take every axis from that one on.
        let trailing = operator != "LpNormalization" && (operator != "Softmax" || self.opset < 13);
        if trailing && self.input(0)?.shape()[node.axis(axis, 4)? + 1..].iter().any(|&side| side > 1) {
            return Err(node.refuse("does not work along the channels alone"));
        }
        let (x, divisor) = match operator {
            "LpNormalization" => {
                let norm = self.over_channels(if node.int("p") == Some(1) { "L1" } else { "L2" }, x)?;
                (x, self.clip(norm, SMALLEST_NORM, f32::MAX)?)
            }
            "Softmax" => {
                let lowered = self.over_channels("Max", x).and_then(|largest| self.binary(Binary::Sub, x, largest))?;
                let powers = self.unary(Unary::Exp, lowered)?;
                (powers, self.over_channels("Sum", powers)?)
            }
            _ => {
                let (epsilon, centred) = (node.float("epsilon").unwrap_or(1e-5), operator == "LayerNormalization");
                let normalised = self.push(Op::Normalise { epsilon, centred }, &[x])?;
                let shift =
                    self.optional_constant(2)?.map_or(Ok(vec![0.0]), |shift| self.channel_values(&shift, order))?;
                return self.affine(normalised, &self.channel_values(&*self.constant(1)?, order)?, &shift);
            }
        };
        self.binary(Binary::Div, x, divisor)
    }
}
