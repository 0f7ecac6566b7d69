//! Graphs that differ in one place from what the writer makes.

use prost::Message;

use super::proto::{Attribute, Graph, Model, Node, Tensor};
use super::write;
use crate::graph::{ColourSpace, Manifest, ModelError, Net, NetKind, RandomNet};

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
    let edits: [Edit; 10] = [
        |g| g.node.reverse(),
        |g| g.node.iter_mut().for_each(|node| node.name.clear()),
        |g| g.node.iter_mut().for_each(|node| node.domain = "ai.onnx".into()),
        |g| g.node.push(Node { op_type: "Einsum".into(), output: vec!["unused".into()], ..Default::default() }),
        |g| ["root", "square"].into_iter().for_each(|name| g.at(name).input.reverse()),
        |g| g.insert("Identity", "up.0.concat", 1),
        |g| g.set("up.0.concat", "axis").i = Some(-3),
        |g| g.set("down.0.2.pool", "ceil_mode").i = Some(1),
        |g| g.set("down.1.0", "auto_pad").s = "SAME_LOWER".into(),
        |g| g.input.push(super::proto::Value { name: "down.0.0.weight".into(), kind: None }),
    ];
    for (index, edit) in edits.into_iter().enumerate() {
        assert_eq!(reread(edit).unwrap().checksum(), original().checksum(), "edit {index}");
    }
    assert_ne!(
        reread(|g| g.set("down.1.0.activation", "alpha").f = Some(1.5)).unwrap().checksum(),
        original().checksum()
    );
}

#[test]
fn what_a_plain_u_net_declares_changes_nothing() {
    for sides in [&[][..], &[1, 4, 1, 1], &[2, 4, 30, 17], &[-1, 4, 0, -1]] {
        let net = reread_model(|model| {
            model.opset_import[0].version = 6;
            let graph = model.graph.as_mut().unwrap();
            graph.set("down.1.2.pool", "auto_pad").s = "SAME_LOWER".into();
            let tensor = graph.input[0].kind.as_mut().unwrap().tensor_type.as_mut().unwrap();
            let fixed = |&side| super::proto::Dimension { dim_value: Some(side), dim_param: None };
            tensor.shape.as_mut().unwrap().dim = sides.iter().map(fixed).collect();
        });
        assert_eq!(net.unwrap().checksum(), original().checksum(), "{sides:?}");
    }
}

#[test]
fn an_unsupported_node_is_refused_by_name_and_cause() {
    let cases: [(Edit, &str, &str); 17] = [
        (|g| g.set("square", "axis").i = Some(1), "square", "has the attribute \"axis\""),
        (|g| g.insert("Einsum", "down.0.0", 0), "extra", "(Einsum) is not an operator that rawburn runs"),
        (|g| g.insert("Resize", "down.0.0", 0), "extra", "not by a simple fraction"),
        (|g| g.insert("BatchNormalization", "down.1.0.activation", 0), "extra", "lacks its input 1"),
        (|g| g.insert("Transpose", "down.1.0", 0), "down.1.0", "axes are not batch, channels, height and width"),
        (|g| g.insert("Sin", "down.1.0", 1), "extra", "worked out on constants"),
        (|g| g.insert("Softmax", "down.1.0", 0), "extra", "along the channels"),
        (|g| g.insert("ReduceMean", "down.1.0", 0), "extra", "other than over the channels"),
        (|g| g.at("down.2.0").domain = "com.example".into(), "down.2.0", "com.example.Conv"),
        (|g| g.at("down.2.0").input[1] = "root".into(), "down.2.0", "computes its input 1 from the picture"),
        (|g| g.set("down.1.0", "strides").ints = vec![0, 1], "down.1.0", "stride or dilation of 0"),
        (|g| g.set("down.1.0", "dilations").ints = vec![i64::MAX, 1], "down.1.0", "more than 1024"),
        (|g| g.set("down.1.0", "group").i = Some(3), "down.1.0", "3 groups"),
        (|g| g.set("up.0", "output_shape").ints = vec![4, 4], "up.0", "output_shape"),
        (|g| g.set("up.0.concat", "axis").i = Some(2), "up.0.concat", "channels"),
        (|g| g.tensor("down.0.2.weight").data_location = 1, "down.0.2", "external data"),
        (|g| g.tensor("down.0.2.weight").data_type = 3, "down.0.2", "data type 3"),
    ];
    for (edit, name, cause) in cases {
        let error = reread(edit).expect_err(cause);
        assert!(matches!(&error, ModelError::Unsupported { node, .. } if node == name), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_broken_graph_is_refused_by_cause() {
    let cases: [(Edit, &str); 13] = [
        (|g| g.at("down.1.2").input[0] = "absent".into(), "nothing gives the value \"absent\""),
        (|g| g.at("down.1.2").output[0] = "down.1.0".into(), "given twice"),
        (|g| g.at("up.0").input[0] = "merge.0.2".into(), "reads its own result"),
        (|g| g.node.push(g.node[0].clone()), "given twice"),
        (|g| g.output.clear(), "0 outputs"),
        (|g| g.tensor("down.0.2.weight").dims[0] = 4000, "that holds 81 values"),
        (|g| g.tensor("down.0.2.weight").dims[0] = i64::MAX, "more than 250000000 weights"),
        (|g| g.tensor("down.0.2.weight").dims[0] = -3, "negative side"),
        (
            |g| g.tensor("down.0.2.bias").raw_data = vec![0xff; 12].into(),
            "\"down.0.2\" (Conv) has a weight or bias that",
        ),
        (|g| g.at("down.1.2").input[1] = "down.1.0.weight".into(), "reads 3 channels but is given 5"),
        (|g| g.set("down.1.0", "strides").ints = vec![2, 2], "\"up.1.concat\" (Concat) joins maps whose sides differ"),
        (|g| g.set("shuffle", "blocksize").i = Some(4), "block size 4"),
        (|g| g.node.resize(200_001, Node::default()), "more than 200000 ONNX fields"),
    ];
    for (edit, cause) in cases {
        let error = reread(edit).expect_err(cause).to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn what_is_no_picture_of_its_input_is_generic() {
    assert_eq!(reread(|g| g.output[0].name = "head".into()).unwrap().kind(), NetKind::Generic);
    assert_eq!(reread(|g| g.output[0].name = "down.2.0".into()).unwrap().output_shape(8, 16), [4, 2, 4]);
}

#[test]
fn a_loop_of_copies_is_refused() {
    let result = reread(|g| {
        g.insert("Identity", "down.1.2", 0);
        g.node.last_mut().unwrap().input[0] = "extra".into();
    });
    assert!(result.unwrap_err().to_string().contains("reads its own result"));
}

#[test]
fn a_manifest_may_leave_out_any_field() {
    let defaults = Manifest::new("network", ColourSpace::Camera);
    assert_eq!(reread_model(|model| model.metadata_props.clear()).unwrap().manifest(), &defaults);
    assert_eq!(with_manifest(r#"{"name": " ", "licence": null, "later": 1}"#).unwrap(), defaults);
    assert_eq!(
        with_manifest("\u{feff}{\r\n\"license\": \"MIT\", \"color_space\": \"rec2020\", \"scale\": -3e9}\r\n").unwrap(),
        Manifest::new("network", ColourSpace::Rec2020).with_licence("MIT").with_scale(-3e9)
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
