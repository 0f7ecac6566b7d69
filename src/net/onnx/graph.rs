//! An ONNX graph as edges: what gives each value.

use std::collections::HashMap;

use super::proto::{self, FLOAT, FLOAT16, Node, Tensor};
use crate::net::ModelError;

/// Exporters put one or two copies or casts in a row. Many more mean a loop.
const MOST_COPIES: usize = 64;

/// Where a value comes from, once copies are seen through.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Input(&'a proto::Value),
    Constant(&'a Tensor),
    Node(&'a Node),
}

pub(super) struct Graph<'a> {
    sources: HashMap<&'a str, Source<'a>>,
    pub output: &'a str,
}

impl<'a> Graph<'a> {
    pub fn new(graph: &'a proto::Graph) -> Result<Self, ModelError> {
        let [output] = &graph.output[..] else {
            return Err(ModelError::invalid(format!("its graph has {} outputs, not 1", graph.output.len())));
        };
        // Older exporters list the weights among the inputs too.
        let inputs = graph.input.iter().map(|input| (input.name.as_str(), Source::Input(input)));
        let weights = graph.initializer.iter().map(|tensor| (tensor.name.as_str(), Source::Constant(tensor)));
        let mut sources: HashMap<_, _> = inputs.chain(weights).collect();
        for node in &graph.node {
            let constant = node.attribute("value").and_then(|value| value.t.as_ref()).filter(|_| node.is("Constant"));
            for name in node.output.iter().filter(|name| !name.is_empty()) {
                if sources.insert(name, constant.map_or(Source::Node(node), Source::Constant)).is_some() {
                    return Err(ModelError::damaged(format!("the value {name:?} is given twice")));
                }
            }
        }
        Ok(Self { sources, output: &output.name })
    }

    /// A value's first name and its source.
    fn trace(&self, mut value: &'a str) -> Result<(&'a str, Source<'a>), ModelError> {
        for _ in 0..MOST_COPIES {
            match self.sources.get(value) {
                None => return Err(ModelError::damaged(format!("nothing gives the value {value:?}"))),
                Some(Source::Node(node)) if node.output[0] != value => {
                    return Err(node.refuse("has an output in use other than its first"));
                }
                Some(Source::Node(node)) if is_copy(node) => [value] = node.inputs()?,
                Some(&source) => return Ok((value, source)),
            }
        }
        Err(ModelError::damaged(format!("the value {value:?} is a copy of itself")))
    }

    pub fn source(&self, value: &'a str) -> Result<Source<'a>, ModelError> {
        Ok(self.trace(value)?.1)
    }

    pub fn same(&self, first: &'a str, second: &'a str) -> Result<bool, ModelError> {
        Ok(self.trace(first)?.0 == self.trace(second)?.0)
    }

    /// The node that gives a value, if it has this operator.
    pub fn find(&self, value: &'a str, operator: &str) -> Result<Option<&'a Node>, ModelError> {
        Ok(match self.source(value)? {
            Source::Node(node) if node.is(operator) => Some(node),
            _ => None,
        })
    }

    /// The node that gives a value, which must have this operator.
    pub fn expect(&self, value: &'a str, operator: &str) -> Result<&'a Node, ModelError> {
        self.find(value, operator)?.ok_or_else(|| self.misplaced(value, &format!("a {operator}")))
    }

    /// The refusal for a value that something else should have given.
    pub fn misplaced(&self, value: &'a str, wanted: &str) -> ModelError {
        match self.source(value) {
            Ok(Source::Node(node)) => node.refuse(format!("stands where a U-Net has {wanted}")),
            Ok(_) => ModelError::invalid(format!("the value {value:?} stands where a U-Net has {wanted}")),
            Err(error) => error,
        }
    }

    pub fn constant(&self, value: &'a str, reader: &Node) -> Result<&'a Tensor, ModelError> {
        match self.source(value)? {
            Source::Constant(tensor) => Ok(tensor),
            Source::Node(node) => Err(node.refuse("computes weights, which must be stored as they are")),
            Source::Input(_) => Err(reader.refuse("takes its weights from an input of the graph")),
        }
    }
}

/// Backends choose their own precision, so a cast between the two float types counts as a copy.
fn is_copy(node: &Node) -> bool {
    node.is("Identity") || node.is("Cast") && [FLOAT, FLOAT16].iter().any(|&to| node.int("to") == Some(to.into()))
}
