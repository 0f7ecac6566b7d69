//! Writes a network as a standard ONNX graph.

use super::MANIFEST_KEY;
use super::node::Window;
use super::proto::{self, Attribute, Dimension};
use crate::net::{Conv, Net, NetKind};

/// The operator set of darktable's models, and the file version that goes with it.
const OPSET: i64 = 20;
const IR_VERSION: i64 = 9;

pub(super) fn model(net: &Net) -> proto::Model {
    proto::Model {
        ir_version: IR_VERSION,
        producer_name: env!("CARGO_PKG_NAME").into(),
        graph: Some(graph(net)),
        opset_import: vec![proto::OperatorSet { domain: Some(String::new()), version: OPSET }],
        metadata_props: vec![proto::Entry { key: MANIFEST_KEY.into(), value: net.manifest().to_json() }],
    }
}

fn graph(net: &Net) -> proto::Graph {
    let mut graph = proto::Graph { name: "unet".into(), ..Default::default() };
    let mut x = "input".to_owned();
    if net.root() {
        let sign = graph.push("Sign", "sign", &[&x], vec![]);
        let magnitude = graph.push("Abs", "magnitude", &[&x], vec![]);
        let sqrt = graph.push("Sqrt", "sqrt", &[&magnitude], vec![]);
        x = graph.push("Mul", "root", &[&sign, &sqrt], vec![]);
    }

    // Nodes are named by position: the names that a layer came with need not be unique.
    let mut skips = Vec::new();
    for (index, layer) in net.layers().iter().enumerate() {
        if let Some(up) = &layer.up {
            let up = graph.push_conv(&format!("up{index}"), &x, up);
            let skip: String = skips.pop().expect("as many layers pool as merge");
            x = graph.push("Concat", &format!("concat{index}"), &[&up, &skip], vec![int("axis", 1)]);
        }
        x = graph.push_conv(&format!("conv{index}"), &x, &layer.conv);
        let alpha = Attribute { f: Some(layer.slope), ..attribute("alpha", proto::ATTRIBUTE_FLOAT) };
        x = graph.push("LeakyRelu", &format!("activation{index}"), &[&x], vec![alpha]);
        if layer.pool {
            skips.push(x.clone());
            x = graph.push("MaxPool", &format!("pool{index}"), &[&x], window(2));
        }
        if let Some(head) = &layer.head {
            x = graph.push_conv("head", &x, head);
        }
    }

    let mut output_sides = ["h", "w"];
    if net.kind() == NetKind::Bayer {
        let mode = Attribute { s: b"CRD".into(), ..attribute("mode", proto::ATTRIBUTE_STRING) };
        x = graph.push("DepthToSpace", "shuffle", &[&x], vec![int("blocksize", 2), mode]);
        output_sides = ["h2", "w2"];
    }
    if net.root() {
        let magnitude = graph.push("Abs", "output_magnitude", &[&x], vec![]);
        graph.push("Mul", "square", &[&x, &magnitude], vec![]);
    }
    graph.node.last_mut().expect("a network has layers").output = vec!["output".into()];
    graph.input = vec![picture("input", net.kind().planes(), ["h", "w"])];
    graph.output = vec![picture("output", 3, output_sides)];
    graph
}

impl proto::Graph {
    /// Adds a node, and gives the name of its output.
    fn push(&mut self, operator: &str, name: &str, inputs: &[&str], attribute: Vec<Attribute>) -> String {
        self.node.push(proto::Node {
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![name.into()],
            name: name.into(),
            op_type: operator.into(),
            attribute,
            domain: String::new(),
        });
        name.into()
    }

    fn push_conv(&mut self, name: &str, x: &str, conv: &Conv) -> String {
        let Conv { inputs, outputs, side, .. } = *conv;
        let weight_name = format!("{name}.weight");
        let (operator, weights) = if side == 2 {
            // Swapping the two channel axes again restores ONNX's order.
            let swapped = Conv::transposed(outputs, inputs, &conv.weights);
            ("ConvTranspose", tensor(&weight_name, &[inputs, outputs, side, side], &swapped.weights))
        } else {
            ("Conv", tensor(&weight_name, &[outputs, inputs, side, side], &conv.weights))
        };
        self.initializer.push(weights);

        let bias_name = format!("{name}.bias");
        let mut operands = vec![x, &weight_name];
        if conv.bias.iter().any(|&bias| bias != 0.0) {
            self.initializer.push(tensor(&bias_name, &[outputs], &conv.bias));
            operands.push(&bias_name);
        }
        self.push(operator, name, &operands, window(side))
    }
}

fn attribute(name: &str, kind: i32) -> Attribute {
    Attribute { name: name.into(), kind, ..Default::default() }
}

fn int(name: &str, value: i64) -> Attribute {
    Attribute { i: Some(value), ..attribute(name, proto::ATTRIBUTE_INT) }
}

fn window(side: usize) -> Vec<Attribute> {
    let Window { side, stride, pad } = Window::of_side(side);
    [("kernel_shape", vec![side; 2]), ("strides", vec![stride; 2]), ("pads", vec![pad; 4])]
        .map(|(name, ints)| Attribute { ints, ..attribute(name, proto::ATTRIBUTE_INTS) })
        .into()
}

fn tensor(name: &str, shape: &[usize], values: &[f32]) -> proto::Tensor {
    proto::Tensor {
        name: name.into(),
        dims: shape.iter().map(|&side| side as i64).collect(),
        data_type: proto::FLOAT,
        raw_data: values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>().into(),
        ..Default::default()
    }
}

/// An f32 `[n, planes, height, width]` of which only the planes are fixed.
fn picture(name: &str, planes: usize, [height, width]: [&str; 2]) -> proto::Value {
    let free = |name: &str| Dimension { dim_value: None, dim_param: Some(name.into()) };
    let planes = Dimension { dim_value: Some(planes as i64), dim_param: None };
    let shape = proto::Shape { dim: vec![free("n"), planes, free(height), free(width)] };
    let tensor_type = proto::TensorType { elem_type: proto::FLOAT, shape: Some(shape) };
    proto::Value { name: name.into(), kind: Some(proto::Type { tensor_type: Some(tensor_type) }) }
}
