//! Graphs that differ in one place from what the writer makes.

use prost::Message;

use super::proto::{Attribute, Graph, Model, Node, Tensor};
use super::write;
use crate::net::{ColourSpace, Manifest, ModelError, Net, NetKind, RandomNet};

fn original() -> Net {
    RandomNet::new(NetKind::Bayer).widths(&[3, 5, 4]).root(true).build().unwrap()
}

fn reread_model(edit: impl FnOnce(&mut Model)) -> Result<Net, ModelError> {
    let mut model = write::model(&original());
    edit(&mut model);
    Net::from_onnx(&model.encode_to_vec())
}

fn reread(edit: impl FnOnce(&mut Graph)) -> Result<Net, ModelError> {
    reread_model(|model| edit(model.graph.as_mut().unwrap()))
}

fn with_manifest(json: &str) -> Result<Manifest, ModelError> {
    reread_model(|model| model.metadata_props[0].value = json.into()).map(|net| net.manifest().clone())
}

impl Graph {
    fn at(&mut self, name: &str) -> &mut Node {
        self.node.iter_mut().find(|node| node.name == name).unwrap()
    }

    fn tensor(&mut self, name: &str) -> &mut Tensor {
        self.initializer.iter_mut().find(|tensor| tensor.name == name).unwrap()
    }

    fn set(&mut self, node: &str, name: &str) -> &mut Attribute {
        let attributes = &mut self.at(node).attribute;
        attributes.retain(|attribute| attribute.name != name);
        attributes.push(Attribute { name: name.into(), ..Default::default() });
        attributes.last_mut().unwrap()
    }

    /// Puts a node called "extra" before one input of another.
    fn insert(&mut self, operator: &str, reader: &str, input: usize) {
        let input = std::mem::replace(&mut self.at(reader).input[input], "extra".into());
        let (input, output) = (vec![input], vec!["extra".into()]);
        self.node.push(Node { input, output, op_type: operator.into(), ..Default::default() });
    }
}

type Edit = fn(&mut Graph);

#[test]
fn spellings_of_one_graph_give_the_same_network() {
    let edits: [Edit; 9] = [
        |g| g.node.reverse(),
        |g| g.node.iter_mut().for_each(|node| node.name.clear()),
        |g| g.node.iter_mut().for_each(|node| node.domain = "ai.onnx".into()),
        |g| g.node.push(Node { op_type: "Softmax".into(), output: vec!["unused".into()], ..Default::default() }),
        |g| ["root", "square"].into_iter().for_each(|name| g.at(name).input.reverse()),
        |g| g.insert("Identity", "concat6", 1),
        |g| g.set("concat6", "axis").i = Some(-3),
        |g| g.set("pool1", "ceil_mode").i = Some(1),
        |g| g.input.push(super::proto::Value { name: "conv0.weight".into(), kind: None }),
    ];
    for (index, edit) in edits.into_iter().enumerate() {
        assert!(reread(edit).unwrap().to_onnx() == original().to_onnx(), "edit {index}");
    }
}

#[test]
fn an_unsupported_node_is_refused_by_name_and_cause() {
    let cases: [(Edit, &str, &str); 25] = [
        (|g| g.insert("Resize", "conv0", 0), "extra", "(Resize) stands where a U-Net has its input"),
        (|g| g.insert("BatchNormalization", "activation2", 0), "extra", "BatchNormalization"),
        (|g| g.insert("Transpose", "conv2", 1), "extra", "computes weights"),
        (|g| g.at("up6").op_type = "Resize".into(), "up6", "has a ConvTranspose"),
        (|g| g.at("pool1").op_type = "AveragePool".into(), "pool1", "has a MaxPool"),
        (|g| g.at("activation3").op_type = "Gelu".into(), "activation3", "LeakyRelu"),
        (|g| g.at("concat8").op_type = "Add".into(), "concat8", "Add"),
        (|g| g.at("conv4").domain = "com.example".into(), "conv4", "com.example.Conv"),
        (|g| g.set("conv2", "strides").ints = vec![2, 2], "conv2", "strides [2, 2], not [1, 1]"),
        (|g| g.set("conv2", "dilations").ints = vec![2, 1], "conv2", "dilations"),
        (|g| g.set("conv2", "pads").ints = vec![0; 4], "conv2", "pads"),
        (|g| g.set("conv2", "group").i = Some(3), "conv2", "3 groups"),
        (|g| g.set("up6", "output_shape").ints = vec![4, 4], "up6", "output_shape"),
        (|g| g.set("pool3", "kernel_shape").ints = vec![3, 3], "pool3", "kernel_shape"),
        (|g| g.set("activation1", "alpha").f = Some(1.5), "activation1", "slope 1.5"),
        (|g| g.set("concat6", "axis").i = Some(2), "concat6", "channels"),
        (|g| g.set("shuffle", "blocksize").i = Some(4), "shuffle", "block size"),
        (|g| g.at("concat8").input[1] = "activation0".into(), "concat8", "not the map that its level pools"),
        (|g| g.tensor("conv1.weight").data_location = 1, "conv1", "external data"),
        (|g| g.tensor("conv1.weight").data_type = 3, "conv1", "data type 3"),
        (|g| g.tensor("conv1.weight").dims = vec![3, 3, 1, 9], "conv1", "1x9 kernel"),
        (|g| g.at("conv0").input[0] = "input".into(), "square", "signed root is not taken"),
        (|g| g.output[0].name = "shuffle".into(), "root", "does not undo"),
        (|g| g.at("square").input[1] = "magnitude".into(), "square", "y * Abs(y)"),
        (|g| g.at("shuffle").op_type = "Identity".into(), "head", "4 input planes"),
    ];
    for (edit, name, cause) in cases {
        let error = reread(edit).expect_err(cause);
        assert!(matches!(&error, ModelError::Unsupported { node, .. } if node == name), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_broken_graph_is_refused_by_cause() {
    let cases: [(Edit, &str); 11] = [
        (|g| g.at("conv3").input[0] = "absent".into(), "nothing gives the value \"absent\""),
        (|g| g.at("conv3").output[0] = "conv2".into(), "given twice"),
        (|g| g.at("up6").input[0] = "activation7".into(), "more than 8 poolings"),
        (|g| g.node.push(g.node[0].clone()), "given twice"),
        (|g| g.output.clear(), "0 outputs"),
        (|g| g.tensor("conv1.weight").dims[0] = 4000, "that holds 81 values"),
        (|g| g.tensor("conv1.weight").dims[0] = i64::MAX, "more than 250000000 weights"),
        (|g| g.tensor("conv1.weight").dims[0] = -3, "positive sides"),
        (
            |g| g.tensor("conv1.bias").raw_data = vec![0xff; 12].into(),
            "\"conv1\" has a 3x3 convolution that has a weight",
        ),
        (|g| g.at("conv3").input[1] = "conv2.weight".into(), "reads 3 channels but is given 5"),
        (|g| g.node.resize(200_001, Node::default()), "more than 200000 ONNX fields"),
    ];
    for (edit, cause) in cases {
        let error = reread(edit).expect_err(cause).to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_loop_of_copies_is_refused() {
    let result = reread(|g| {
        g.insert("Identity", "conv3", 0);
        g.node.last_mut().unwrap().input[0] = "extra".into();
    });
    assert!(result.unwrap_err().to_string().contains("copy of itself"));
}

#[test]
fn a_manifest_may_leave_out_any_field() {
    let defaults = Manifest::new("unet", ColourSpace::Camera);
    assert_eq!(reread_model(|model| model.metadata_props.clear()).unwrap().manifest(), &defaults);
    assert_eq!(with_manifest(r#"{"name": " ", "licence": null, "later": 1}"#).unwrap(), defaults);
    assert_eq!(
        with_manifest("\u{feff}{\r\n\"license\": \"MIT\", \"color_space\": \"rec2020\", \"scale\": -3e9}\r\n").unwrap(),
        Manifest::new("unet", ColourSpace::Rec2020).with_licence("MIT").with_scale(-3e9)
    );
}

#[test]
fn a_manifest_that_cannot_be_understood_is_refused() {
    for (json, cause) in [
        (r#"{"version": 2, "scale": "large"}"#, "version 2"),
        (r#"{"scale": 0}"#, "scale 0"),
        (r#"{"scale": 1e60}"#, "not finite"),
        (r#"{"colour_space": "lab"}"#, "lab"),
        ("[]", "expected a map"),
        ("{", "EOF"),
    ] {
        let error = with_manifest(json).unwrap_err();
        assert!(matches!(error, ModelError::Manifest { .. }) && error.to_string().contains(cause), "{error}");
    }
}
