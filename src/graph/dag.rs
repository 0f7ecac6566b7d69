//! [`Graph`]: nodes that name their inputs, in an order in which they can run.

use std::ops::Index;
use std::sync::Arc;

use super::conv::Conv;
use super::error::ModelError;
use super::limits;
use super::op::Op;
use super::rules::MapShape;

/// A node's place in its graph, which also stands for the map that it gives.
pub(crate) type NodeId = usize;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub name: String,
    pub op: Op,
    pub inputs: Vec<NodeId>,
    pub shape: MapShape,
}

/// The first node is the input, and the last is the output.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
}

impl Graph {
    pub const INPUT: NodeId = 0;

    pub fn new(planes: usize) -> Result<Self, ModelError> {
        let mut graph = Self { nodes: Vec::new() };
        graph.push("input", Op::Input(planes), &[])?;
        Ok(graph)
    }

    /// Adds a node, having checked that it suits its inputs.
    pub fn push(&mut self, name: &str, op: Op, inputs: &[NodeId]) -> Result<NodeId, ModelError> {
        let shapes: Vec<_> = inputs.iter().map(|&input| self[input].shape).collect();
        let refuse = |cause| ModelError::invalid(format!("node {name:?} ({}) {cause}", op.label()));
        let shape = op.shape(&shapes).map_err(refuse)?;
        limits::WIDTH.check(shape.channels)?;
        limits::NODES.check(self.nodes.len())?;
        self.nodes.push(Node { name: name.into(), op, inputs: inputs.into(), shape });
        Ok(self.output())
    }

    pub fn push_conv(&mut self, name: &str, conv: Conv, input: NodeId) -> Result<NodeId, ModelError> {
        self.push(name, Op::Conv(Arc::new(conv)), &[input])
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn output(&self) -> NodeId {
        self.nodes.len() - 1
    }

    pub fn channels(&self, id: NodeId) -> usize {
        self[id].shape.channels
    }

    /// A map's height and width, for an input of these sides.
    pub fn sides(&self, id: NodeId, input: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| self[id].shape.extents[axis].side(input[axis]).max(0) as usize)
    }

    /// The node's convolution, if it is one.
    pub fn conv(&self, id: NodeId) -> Option<&Conv> {
        if let Op::Conv(conv) = &self[id].op { Some(conv) } else { None }
    }

    /// Every convolution, in the order of execution.
    pub fn convs(&self) -> impl Iterator<Item = (NodeId, &Conv)> {
        (0..self.nodes.len()).filter_map(|id| Some((id, self.conv(id)?)))
    }

    /// For each node, those that read it, once for each time.
    pub fn readers(&self) -> Vec<Vec<NodeId>> {
        let mut readers = vec![Vec::new(); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|&input| readers[input].push(id));
        }
        readers
    }

    /// The input, and the nodes that `output` needs.
    pub fn pruned(self, output: NodeId) -> Self {
        let mut needed = vec![false; self.nodes.len()];
        (needed[Self::INPUT], needed[output]) = (true, true);
        for id in (0..=output).rev() {
            if needed[id] {
                self[id].inputs.iter().for_each(|&input| needed[input] = true);
            }
        }
        let (mut places, mut nodes) = (Vec::new(), Vec::new());
        for (mut node, needed) in self.nodes.into_iter().zip(needed) {
            places.push(nodes.len());
            node.inputs.iter_mut().for_each(|input| *input = places[*input]);
            nodes.extend(needed.then_some(node));
        }
        Self { nodes }
    }

    /// A new graph, in which `replace` gives what stands for each node after the input. It is told the node's inputs
    /// in the new graph.
    pub fn rebuilt(
        &self,
        mut replace: impl FnMut(&mut Self, NodeId, &[NodeId]) -> Result<NodeId, ModelError>,
    ) -> Result<Self, ModelError> {
        let (mut graph, mut places) = (Self::new(self.channels(Self::INPUT))?, vec![Self::INPUT]);
        for (id, node) in self.nodes.iter().enumerate().skip(1) {
            let inputs: Vec<_> = node.inputs.iter().map(|&input| places[input]).collect();
            places.push(replace(&mut graph, id, &inputs)?);
        }
        Ok(graph.pruned(places[self.output()]))
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}
