//! Writes a network as a standard ONNX graph, which reads back as the same one.

use std::collections::HashSet;

use super::operators::{BINARY, UNARY};
use super::proto::{self, Attribute, Dimension};
use crate::graph::manifest::MANIFEST_KEY;
use crate::graph::op::{Alignment, Resize, Rounding};
use crate::graph::{Conv, Fill, Graph, Net, NodeId, Op, Reduction, Unary, Window};

/// The operator set of darktable's models, and the file version that goes with it.
const OPSET: i64 = 20;
const IR_VERSION: i64 = 9;

pub(in crate::graph) fn model(net: &Net) -> proto::Model {
    proto::Model {
        ir_version: IR_VERSION,
        producer_name: env!("CARGO_PKG_NAME").into(),
        graph: Some(write(net.graph())),
        opset_import: vec![proto::OperatorSet { domain: Some(String::new()), version: OPSET }],
        metadata_props: vec![proto::Entry { key: MANIFEST_KEY.into(), value: net.manifest().to_json() }],
    }
}

fn write(graph: &Graph) -> proto::Graph {
    let mut writer =
        Writer { onnx: proto::Graph { name: "network".into(), ..Default::default() }, ..Writer::default() };
    writer.names.extend(["input".into(), "output".into()]);
    let mut values = vec!["input".to_owned()];
    for id in 1..=graph.output() {
        writer.name = writer.unique(&graph[id].name);
        let inputs: Vec<&str> = graph[id].inputs.iter().map(|&input| values[input].as_str()).collect();
        writer.node(graph, id, &inputs);
        // The last of the nodes that spell it out has its name.
        let last = writer.onnx.node.last_mut().expect("every operator is written");
        (last.name, last.output) = (writer.name.clone(), vec![writer.name.clone()]);
        values.push(writer.name.clone());
    }
    if graph.output() == Graph::INPUT {
        writer.push("Identity", &["input"], vec![]);
    }
    writer.onnx.node.last_mut().expect("there is a node").output = vec!["output".into()];
    writer.onnx.input = vec![picture("input", graph.channels(Graph::INPUT), ["h", "w"])];
    writer.onnx.output = vec![picture("output", graph.channels(graph.output()), ["rows", "columns"])];
    writer.onnx
}

#[derive(Default)]
struct Writer {
    onnx: proto::Graph,
    names: HashSet<String>,
    /// Of the node that is being written.
    name: String,
}

impl Writer {
    fn unique(&mut self, wanted: &str) -> String {
        let names =
            std::iter::once(wanted.to_owned()).chain((self.names.len()..).map(|number| format!("{wanted}_{number}")));
        names
            .into_iter()
            .find(|name| !name.is_empty() && self.names.insert(name.clone()))
            .expect("numbers do not run out")
    }

    /// Adds a node, and gives the name of its output.
    fn push(&mut self, operator: &str, inputs: &[&str], attribute: Vec<Attribute>) -> String {
        let name = self.unique(&format!("{}/{operator}", self.name));
        let (input, output) = (inputs.iter().map(|&input| input.into()).collect(), vec![name.clone()]);
        self.onnx.node.push(proto::Node {
            input,
            output,
            name: name.clone(),
            op_type: operator.into(),
            attribute,
            ..Default::default()
        });
        name
    }

    fn tensor(&mut self, part: &str, shape: &[usize], data_type: i32, bytes: Vec<u8>) -> String {
        let (name, dims) =
            (self.unique(&format!("{}.{part}", self.name)), shape.iter().map(|&side| side as i64).collect());
        self.onnx.initializer.push(proto::Tensor {
            name: name.clone(),
            dims,
            data_type,
            raw_data: bytes.into(),
            ..Default::default()
        });
        name
    }

    fn floats(&mut self, part: &str, shape: &[usize], values: &[f32]) -> String {
        self.tensor(part, shape, proto::FLOAT, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    fn integers(&mut self, part: &str, values: impl IntoIterator<Item = i64>) -> String {
        let bytes: Vec<u8> = values.into_iter().flat_map(i64::to_le_bytes).collect();
        self.tensor(part, &[bytes.len() / size_of::<i64>()], proto::INT64, bytes)
    }

    fn per_channel(&mut self, operator: &str, x: &str, part: &str, values: &[f32]) -> String {
        let values = self.floats(part, &[values.len(), 1, 1], values);
        self.push(operator, &[x, &values], vec![])
    }

    fn gather(&mut self, x: &str, channels: impl IntoIterator<Item = usize>) -> String {
        let list = self.integers("channels", channels.into_iter().map(|channel| channel as i64));
        self.push("Gather", &[x, &list], vec![int("axis", 1)])
    }

    fn reduce(&mut self, reduction: Reduction, x: &str) -> String {
        let axes = self.integers("axes", [1]);
        self.push(if reduction == Reduction::Mean { "ReduceMean" } else { "ReduceMax" }, &[x, &axes], vec![])
    }

    /// `x function(x)`
    fn times_own(&mut self, function: &str, x: &str) -> String {
        let factor = self.push(function, &[x], vec![]);
        self.push("Mul", &[x, &factor], vec![])
    }

    fn normalise(&mut self, x: &str, epsilon: f32) -> String {
        let squares = self.push("Mul", &[x, x], vec![]);
        let mean = self.reduce(Reduction::Mean, &squares);
        let sum = self.per_channel("Add", &mean, "epsilon", &[epsilon]);
        let root = self.push("Sqrt", &[&sum], vec![]);
        self.push("Div", &[x, &root], vec![])
    }

    fn node(&mut self, graph: &Graph, id: NodeId, inputs: &[&str]) -> String {
        let (x, channels) = (inputs[0], graph.channels(id));
        match &graph[id].op {
            Op::Input(_) => x.into(),
            Op::Conv(conv) => self.conv(conv, x),
            Op::Pool(Reduction::Max, windows) => self.push("MaxPool", inputs, window(windows)),
            Op::Pool(Reduction::Mean, windows) => self.push("AveragePool", inputs, window(windows)),
            Op::Resize(resize) => self.resize(resize, x),
            &Op::DepthToSpace(block) => {
                self.push("DepthToSpace", inputs, vec![int("blocksize", block), text("mode", "CRD")])
            }
            &Op::SpaceToDepth(block) => {
                let (deep, cells) = (self.push("SpaceToDepth", inputs, vec![int("blocksize", block)]), block * block);
                self.gather(&deep, (0..channels).map(|at| at % cells * (channels / cells) + at / cells))
            }
            Op::Concat => self.push("Concat", inputs, vec![int("axis", 1)]),
            Op::Gather(list) => self.gather(x, list.iter().copied()),
            Op::Pad([down, across], fill) => {
                let pads =
                    self.integers("pads", [0, 0, down[0], across[0], 0, 0, down[1], across[1]].map(|pad| pad as i64));
                match *fill {
                    Fill::Constant(value) => {
                        let value = self.floats("value", &[], &[value]);
                        self.push("Pad", &[x, &pads, &value], vec![])
                    }
                    Fill::Reflect => self.push("Pad", &[x, &pads], vec![text("mode", "reflect")]),
                    Fill::Edge => self.push("Pad", &[x, &pads], vec![text("mode", "edge")]),
                }
            }
            &Op::Unary(function) => self.unary(function, x),
            Op::Binary(function) => self.push(name_in(&BINARY, function), inputs, vec![]),
            Op::Affine { scale, shift } => {
                let scaled = self.per_channel("Mul", x, "scale", scale);
                self.per_channel("Add", &scaled, "shift", shift)
            }
            Op::PRelu(slopes) => self.per_channel("PRelu", x, "slope", slopes),
            &Op::Reduce(reduction) => self.reduce(reduction, x),
            Op::GlobalPool(Reduction::Mean) => self.push("GlobalAveragePool", inputs, vec![]),
            Op::GlobalPool(Reduction::Max) => self.push("GlobalMaxPool", inputs, vec![]),
            &Op::Normalise { epsilon, centred: false } => self.normalise(x, epsilon),
            &Op::Normalise { epsilon, centred: true } => {
                let mean = self.reduce(Reduction::Mean, x);
                let centred = self.push("Sub", &[x, &mean], vec![]);
                self.normalise(&centred, epsilon)
            }
            &Op::Gate { epsilon } => {
                let (value, gate) = (self.gather(x, 0..channels), self.gather(x, channels..2 * channels));
                let normalised = self.normalise(&gate, epsilon);
                let gate = self.unary(Unary::Silu, &normalised);
                self.push("Mul", &[&value, &gate], vec![])
            }
        }
    }

    fn unary(&mut self, function: Unary, x: &str) -> String {
        match function {
            Unary::LeakyRelu(slope) => self.push(
                "LeakyRelu",
                &[x],
                vec![Attribute { f: Some(slope), ..attribute("alpha", proto::ATTRIBUTE_FLOAT) }],
            ),
            Unary::Clip(low, high) => {
                let (low, high) = (self.floats("min", &[], &[low]), self.floats("max", &[], &[high]));
                self.push("Clip", &[x, &low, &high], vec![])
            }
            Unary::Silu => self.times_own("Sigmoid", x),
            Unary::SignedSquare => self.times_own("Abs", x),
            Unary::SignedRoot => {
                let (sign, magnitude) = (self.push("Sign", &[x], vec![]), self.push("Abs", &[x], vec![]));
                let root = self.push("Sqrt", &[&magnitude], vec![]);
                self.push("Mul", &[&sign, &root], vec![])
            }
            other => self.push(name_in(&UNARY, &other), &[x], vec![]),
        }
    }

    fn conv(&mut self, conv: &Conv, x: &str) -> String {
        let weights = self.floats("weight", &conv.stored_shape(), &conv.stored_weights());
        let bias = conv.has_bias().then(|| self.floats("bias", &[conv.outputs], &conv.bias));
        let mut attributes = window(&conv.window);
        attributes.push(int("group", conv.groups));
        attributes
            .extend(conv.transposed.then(|| ints("output_padding", conv.window.map(|it| (-it.after).max(0) as usize))));
        let operands: Vec<&str> = [x, &weights].into_iter().chain(bias.as_deref()).collect();
        self.push(if conv.transposed { "ConvTranspose" } else { "Conv" }, &operands, attributes)
    }

    fn resize(&mut self, resize: &Resize, x: &str) -> String {
        // Rounded up, so that a third of three cells is one.
        let scale = |[up, down]: [usize; 2]| {
            let scale = up as f32 / down as f32;
            if f64::from(scale) * (down as f64) < up as f64 { scale.next_up() } else { scale }
        };
        let scales = self.floats("scales", &[4], &[1.0, 1.0, scale(resize.factors[0]), scale(resize.factors[1])]);
        let alignment = match resize.alignment {
            Alignment::HalfPixel => "half_pixel",
            Alignment::Asymmetric => "asymmetric",
            Alignment::Corners => "align_corners",
        };
        let mode = match resize.nearest {
            None => text("mode", "linear"),
            Some(Rounding::Floor) => text("nearest_mode", "floor"),
            Some(Rounding::Ceil) => text("nearest_mode", "ceil"),
            Some(Rounding::HalfDown) => text("nearest_mode", "round_prefer_floor"),
            Some(Rounding::HalfUp) => text("nearest_mode", "round_prefer_ceil"),
        };
        self.push("Resize", &[x, "", &scales], vec![text("coordinate_transformation_mode", alignment), mode])
    }
}

fn name_in<T: PartialEq>(table: &[(&'static str, T)], function: &T) -> &'static str {
    table.iter().find(|entry| entry.1 == *function).expect("every function has a name or is spelt out").0
}

fn attribute(name: &str, kind: i32) -> Attribute {
    Attribute { name: name.into(), kind, ..Default::default() }
}

fn int(name: &str, value: usize) -> Attribute {
    Attribute { i: Some(value as i64), ..attribute(name, proto::ATTRIBUTE_INT) }
}

fn ints<const N: usize>(name: &str, values: [usize; N]) -> Attribute {
    Attribute { ints: values.map(|value| value as i64).into(), ..attribute(name, proto::ATTRIBUTE_INTS) }
}

fn text(name: &str, value: &str) -> Attribute {
    Attribute { s: value.into(), ..attribute(name, proto::ATTRIBUTE_STRING) }
}

fn window([down, across]: &[Window; 2]) -> Vec<Attribute> {
    vec![
        ints("kernel_shape", [down.kernel, across.kernel]),
        ints("strides", [down.stride, across.stride]),
        ints("dilations", [down.dilation, across.dilation]),
        ints("pads", [down.before, across.before, down.after.max(0) as usize, across.after.max(0) as usize]),
    ]
}

/// An f32 `[n, planes, height, width]` of which only the planes are fixed.
fn picture(name: &str, planes: usize, [height, width]: [&str; 2]) -> proto::Value {
    let free = |name: &str| Dimension { dim_value: None, dim_param: Some(name.into()) };
    let planes = Dimension { dim_value: Some(planes as i64), dim_param: None };
    let shape = proto::Shape { dim: vec![free("n"), planes, free(height), free(width)] };
    let tensor_type = proto::TensorType { elem_type: proto::FLOAT, shape: Some(shape) };
    proto::Value { name: name.into(), kind: Some(proto::Type { tensor_type: Some(tensor_type) }) }
}
