//! From an ONNX graph to ours, by following its edges. Nodes that the output does not need are ignored.
//!
//! Exporters compute sizes from the input's shape. So the graph is read for one size of input, at which all of that is
//! arithmetic on constants; and then for another, which must give the same graph.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use super::constant::{Constant, Numbers};
use super::proto::{self, Node, Tensor};
use super::translation::{Budget, Result, Translation, Value};
use super::view::{NCHW, NHWC, Order, View};
use crate::graph::{Graph, ModelError, limits};

/// A side that is on every likely grid: 2^8 x 3^2 x 5 x 7.
const ANY_GRID: usize = 80_640;
/// The two sizes, for sides that the model leaves open.
const TRIAL_SIDES: [[usize; 2]; 2] = [[ANY_GRID, 2 * ANY_GRID], [3 * ANY_GRID, 5 * ANY_GRID]];

pub(super) fn import(onnx: &proto::Graph, opset: i64, file: Option<&Path>) -> Result<Graph> {
    let [output] = &onnx.output[..] else {
        return Err(ModelError::invalid(format!("its graph has {} outputs, not 1", onnx.output.len())));
    };
    let weights: HashMap<_, _> = onnx.initializer.iter().map(|tensor| (tensor.name.as_str(), tensor)).collect();
    let nodes = needed(onnx, &output.name)?;
    // Older exporters list the weights among the inputs too.
    let read: HashSet<_> = nodes.iter().flat_map(|node| &node.input).chain([&output.name]).collect();
    let inputs: Vec<_> =
        onnx.input.iter().filter(|it| !weights.contains_key(it.name.as_str()) && read.contains(&it.name)).collect();
    let [input] = inputs[..] else {
        return Err(ModelError::invalid(format!("its graph has {} inputs, not 1", inputs.len())));
    };
    let declared @ [batch, second, third, last] = declared_shape(input)?;
    let sized = nodes.iter().any(|node| is_sized(node));
    let reading = Reading { nodes, sized, weights, input: &input.name, output: &output.name, opset, file };
    reading.graph(declared, NCHW).or_else(|fault| {
        // TensorFlow has the channels last. If that reading fails too, the shorter axis tells which was meant.
        let (Some(planes), true) = (last, reading.nodes.iter().any(|node| node.operator() == "Transpose")) else {
            return Err(fault);
        };
        let meant = second.is_none_or(|side| planes < side);
        reading.graph([batch, last, second, third], NHWC).map_err(|other| if meant { other } else { fault })
    })
}

/// Whether a node may hold or compute a size.
fn is_sized(node: &Node) -> bool {
    match node.operator() {
        "Shape" | "Size" | "Reshape" | "Slice" | "Split" | "Expand" | "Tile" | "ConstantOfShape" => true,
        "Resize" => node.input.len() > 3,
        _ => node.attribute("output_shape").is_some(),
    }
}

/// The sides that the model fixes.
fn declared_shape(input: &proto::Value) -> Result<[Option<usize>; 4]> {
    let shape = input.kind.as_ref().and_then(|kind| kind.tensor_type.as_ref()?.shape.as_ref());
    let Some(shape) = shape.filter(|shape| !shape.dim.is_empty()) else { return Ok([None; 4]) };
    let fixed =
        |side: &proto::Dimension| side.dim_value.filter(|side| (1..=1 << 16).contains(side)).map(|side| side as usize);
    let sides: Vec<_> = shape.dim.iter().map(fixed).collect();
    sides.try_into().map_err(|_| ModelError::invalid(format!("its input has {} axes, not 4", shape.dim.len())))
}

/// The nodes that give a value, each after those that it reads.
fn needed<'a>(onnx: &'a proto::Graph, output: &str) -> Result<Vec<&'a Node>> {
    let mut givers = HashMap::new();
    for (index, node) in onnx.node.iter().enumerate() {
        if let Some(name) =
            node.output.iter().find(|name| !name.is_empty() && givers.insert(name.as_str(), index).is_some())
        {
            return Err(ModelError::damaged(format!("the value {name:?} is given twice")));
        }
    }
    // For each node that was met, whether it is in the order yet.
    let (mut placed, mut order) = (HashMap::new(), Vec::new());
    let mut stack = Vec::from_iter(givers.get(output).map(|&index| (index, false)));
    while let Some((index, returning)) = stack.pop() {
        let node = &onnx.node[index];
        match (placed.get(&index), returning) {
            (_, true) => order.push(node),
            (Some(true), _) => continue,
            (Some(false), _) => {
                return Err(ModelError::damaged(format!("node {:?} reads its own result", node.label())));
            }
            (None, _) => {
                stack.push((index, true));
                stack.extend(node.input.iter().rev().filter_map(|name| Some((*givers.get(name.as_str())?, false))));
            }
        }
        placed.insert(index, returning);
    }
    Ok(order)
}

struct Reading<'a> {
    nodes: Vec<&'a Node>,
    sized: bool,
    weights: HashMap<&'a str, &'a Tensor>,
    input: &'a str,
    output: &'a str,
    opset: i64,
    file: Option<&'a Path>,
}

impl Reading<'_> {
    /// The graph, if the model has the axes of its input in this order.
    fn graph(&self, [batch, planes, height, width]: [Option<usize>; 4], order: Order) -> Result<Graph> {
        let first_reader = || {
            let conv = self.nodes.iter().find(|node| node.operator() == "Conv")?;
            usize::try_from(*self.weights.get(conv.input.get(1)?.as_str())?.dims.get(1)?).ok()
        };
        let planes =
            planes.or_else(first_reader).ok_or_else(|| ModelError::invalid("its input states no number of planes"))?;
        limits::WIDTH.check(planes)?;

        let at = |[rows, columns]: [usize; 2]| {
            self.at([batch.unwrap_or(1), planes, height.unwrap_or(rows), width.unwrap_or(columns)], order)
        };
        if !self.sized {
            // The declared sides can matter only to a constant plane.
            let [rows, columns] = TRIAL_SIDES[0];
            return at([rows, columns]).or_else(|fault| self.at([1, planes, rows, columns], order).or(Err(fault)));
        }
        let graph = at(TRIAL_SIDES[0])?;
        if height.zip(width).is_none() {
            let other = at(TRIAL_SIDES[1])?;
            if other != graph {
                let changed =
                    graph.nodes().iter().zip(other.nodes()).find(|(a, b)| a != b).map(|(node, _)| node.name.as_str());
                let node = self.nodes.iter().rfind(|node| changed.is_none_or(|name| name.starts_with(node.label())));
                return Err(node.unwrap_or(&self.nodes[0]).refuse("does different things at different sizes of input"));
            }
        }
        Ok(graph)
    }

    /// The same for one size of input.
    fn at(&self, sides @ [batch, planes, height, width]: [usize; 4], order: Order) -> Result<Graph> {
        let (mut graph, budget, opset) = (Graph::new(planes)?, &Budget::default(), self.opset);
        let (input, size) = (View::new(Graph::INPUT, sides, order), [batch, height, width]);
        let mut values = HashMap::from([(self.input, Value::Map(input))]);
        let decode = |tensor: &Tensor, node: &Node| {
            budget.spend(&tensor.shape(node)?, node)?;
            Ok(Value::Constant(Rc::new(tensor.decode(self.file, node)?)))
        };
        let operand =
            |values: &HashMap<&str, Value>, name: &str, node: &Node| match (values.get(name), self.weights.get(name)) {
                // Weights that several nodes share count for each of them.
                (Some(Value::Constant(shared)), _) if node.operator().starts_with("Conv") => {
                    budget.spend(&shared.shape, node).map(|()| Value::Constant(shared.clone()))
                }
                (Some(value), _) => Ok(value.clone()),
                (None, Some(tensor)) => decode(tensor, node),
                (None, None) => Err(match self.nodes.iter().find(|giver| giver.output.iter().any(|it| it == name)) {
                    Some(giver) => giver.refuse("has an output in use other than its first"),
                    None => ModelError::damaged(format!("nothing gives the value {name:?}")),
                }),
            };
        for &node in &self.nodes {
            let given = |name: &String| (!name.is_empty()).then(|| operand(&values, name, node)).transpose();
            let inputs = node.input.iter().map(given).collect::<Result<_>>()?;
            let known = graph.nodes().len();
            let mut translation = Translation { node, opset, inputs, graph: &mut graph, size, budget };
            let outputs = match node.operator() {
                "Constant" => vec![literal(node).map_or_else(|| decode(stored(node)?, node), Ok)?],
                _ => translation.evaluate()?.map_or_else(|| translation.translate(), Ok)?,
            };
            // Off the grid, maps have other sides than their extents say.
            let divides = |id| graph[id].shape.extents.iter().zip([height, width]).all(|(it, n)| n % it.down == 0);
            if self.sized && !(known..graph.nodes().len()).all(divides) {
                return Err(node.refuse(format!(
                    "does not divide an input of {width}x{height} evenly; export it for sides that its strides divide"
                )));
            }
            values.extend(node.output.iter().map(String::as_str).zip(outputs));
        }
        let unnamed = Node { name: self.output.into(), ..Node::default() };
        let node = self.nodes.last().copied().unwrap_or(&unnamed);
        let inputs = vec![Some(operand(&values, self.output, node)?)];
        let mut last = Translation { node, opset, inputs, graph: &mut graph, size, budget };
        let output = match last.resolve(&last.input(0)?)? {
            (output, same) if same == order => output,
            _ => last.map(0)?,
        };
        Ok(graph.pruned(output))
    }
}

/// A Constant's value, if it is given as numbers and not as a tensor.
fn literal(node: &Node) -> Option<Value> {
    let value = node.attribute.first()?;
    let constant = match value.name.as_str() {
        "value_int" => Constant { shape: Vec::new(), numbers: Numbers::Integers(vec![value.i()]) },
        "value_float" => Constant { shape: Vec::new(), numbers: Numbers::Floats(vec![value.f()]) },
        "value_ints" => Constant::list(Numbers::Integers(value.ints.clone())),
        "value_floats" => Constant::list(Numbers::Floats(value.floats.clone())),
        _ => return None,
    };
    Some(Value::Constant(Rc::new(constant)))
}

fn stored(node: &Node) -> Result<&Tensor> {
    node.attribute("value").and_then(|value| value.t.as_ref()).ok_or_else(|| node.refuse("has no dense value"))
}
