//! One ONNX node on its way into the graph: its operands, and the nodes that it adds.

use std::cell::Cell;
use std::rc::Rc;

use super::constant::{Constant, count};
use super::proto::Node;
use super::view::{CHANNELS, NCHW, Order, View};
use crate::graph::{Graph, ModelError, NodeId, Op, limits};

pub(super) type Result<T> = std::result::Result<T, ModelError>;

/// The longest list of channels or of parts: as many as a map may have channels.
pub(super) const LONGEST_LIST: usize = 4096;
const HIGHEST_RANK: usize = 8;

#[derive(Clone)]
pub(super) enum Value {
    Constant(Rc<Constant>),
    Map(View),
    /// The parts of a split, which only SequenceAt reads.
    Sequence(Rc<[Value]>),
}

impl Value {
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Constant(constant) => constant.shape.clone(),
            Self::Map(view) => view.shape(),
            Self::Sequence(parts) => vec![parts.len()],
        }
    }
}

pub(super) fn check_rank(rank: usize, node: &Node) -> Result<()> {
    let fits = (rank <= HIGHEST_RANK).then_some(());
    fits.ok_or_else(|| node.refuse(format!("has a tensor of more than {HIGHEST_RANK} axes")))
}

/// Counts every value that is read or computed, so that no file makes more of them than a network may have.
#[derive(Default)]
pub(super) struct Budget(Cell<usize>);

impl Budget {
    pub fn spend(&self, shape: &[usize], node: &Node) -> Result<()> {
        check_rank(shape.len(), node)?;
        // An empty tensor can still have long axes.
        let sides: Vec<_> = shape.iter().map(|&side| side.max(1)).collect();
        self.0.set(self.0.get().saturating_add(count(&sides)));
        limits::WEIGHTS.check(self.0.get())
    }
}

pub(super) struct Translation<'a> {
    pub node: &'a Node,
    pub opset: i64,
    /// `None` for one that is left out.
    pub inputs: Vec<Option<Value>>,
    pub graph: &'a mut Graph,
    /// The batch, height and width of the input for which the graph is being read.
    pub size: [usize; 3],
    pub budget: &'a Budget,
}

impl Translation<'_> {
    pub fn input(&self, index: usize) -> Result<Value> {
        self.inputs.get(index).cloned().flatten().ok_or_else(|| self.node.refuse(format!("lacks its input {index}")))
    }

    pub fn optional_constant(&self, index: usize) -> Result<Option<Rc<Constant>>> {
        match self.inputs.get(index) {
            Some(Some(Value::Constant(constant))) => Ok(Some(constant.clone())),
            Some(Some(_)) => Err(self.node.refuse(format!("computes its input {index} from the picture"))),
            _ => Ok(None),
        }
    }

    pub fn constant(&self, index: usize) -> Result<Rc<Constant>> {
        self.optional_constant(index)?.ok_or_else(|| self.node.refuse(format!("lacks its input {index}")))
    }

    /// A list that later opsets give as an input, and earlier ones as an attribute. An empty one counts as none.
    pub fn list(&self, index: usize, name: &str) -> Result<Option<Vec<i64>>> {
        let given = self.optional_constant(index)?;
        let longest = if ["indices", "split"].contains(&name) { LONGEST_LIST } else { 2 * HIGHEST_RANK };
        let attribute = self.node.attribute(name).map(|attribute| &attribute.ints);
        if given.as_ref().map_or(attribute.map_or(0, Vec::len), |list| list.count()) > longest {
            return Err(self.node.refuse(format!("lists more than {longest} numbers as its {name}")));
        }
        let list = given.map(|list| list.integers()).or_else(|| attribute.cloned());
        Ok(list.filter(|list| !list.is_empty()))
    }

    /// The same for axes of a tensor of this rank.
    pub fn axes(&self, index: usize, rank: usize) -> Result<Option<Vec<usize>>> {
        self.list(index, "axes")?.map(|axes| axes.iter().map(|&axis| self.node.axis(axis, rank)).collect()).transpose()
    }

    /// The same for one number.
    pub fn scalar(&self, index: usize, name: &str) -> Result<Option<f32>> {
        match self.optional_constant(index)? {
            Some(value) if value.count() == 1 => Ok(Some(value.get(0) as f32)),
            Some(value) => Err(self.node.refuse(format!("has a {name} of the shape {:?}", value.shape))),
            None => Ok(self.node.float(name)),
        }
    }

    /// Adds a node under this one's name.
    pub fn push(&mut self, op: Op, inputs: &[NodeId]) -> Result<NodeId> {
        self.graph.push(self.node.label(), op, inputs)
    }

    pub fn sides(&self, id: NodeId) -> [usize; 2] {
        self.graph.sides(id, [self.size[1], self.size[2]])
    }

    pub fn view(&self, id: NodeId, order: Order) -> Result<View> {
        let [height, width] = self.sides(id);
        if height.min(width) == 0 {
            return Err(self.node.refuse("gives an empty map"));
        }
        Ok(View::new(id, [self.size[0], self.graph.channels(id), height, width], order))
    }

    /// The node that holds a value, and the order in which the value has its axes.
    pub fn resolve(&mut self, value: &Value) -> Result<(NodeId, Order)> {
        let Value::Map(view) = value else { return Err(self.node.refuse("reads something else where it needs a map")) };
        if let Some(order) = view.order() {
            return Ok((view.node, order));
        }
        let cause =
            "reads a map that was reshaped other than by depth-to-space, space-to-depth or a shuffle of channels";
        let shuffles = view.shuffles().ok_or_else(|| self.node.refuse(cause))?;
        let name = format!("{}.input", self.node.label());
        Ok((shuffles.into_iter().try_fold(view.node, |id, op| self.graph.push(&name, op, &[id]))?, NCHW))
    }

    /// An input whose axes are the batch, the channels, the rows and the columns.
    pub fn map(&mut self, index: usize) -> Result<NodeId> {
        match self.resolve(&self.input(index)?)? {
            (id, NCHW) => Ok(id),
            _ => Err(self.node.refuse("reads a map whose axes are not batch, channels, height and width")),
        }
    }

    /// Refuses an axis other than the channels.
    pub fn along_channels(&self, axis: i64, order: Order) -> Result<()> {
        let fits = order[self.node.axis(axis, 4)?] == CHANNELS;
        fits.then_some(()).ok_or_else(|| self.node.refuse("does not work along the channels"))
    }

    /// The values of a constant that varies only along the channels of a map in this order.
    pub fn channel_values(&self, constant: &Constant, order: Order) -> Result<Vec<f32>> {
        let mut axes = constant.shape.iter().rev().zip(order.into_iter().rev());
        if constant.shape.len() > 4 || !axes.all(|(&side, axis)| side == 1 || axis == CHANNELS && side > 0) {
            return Err(self
                .node
                .refuse(format!("has a constant of the shape {:?}, not one for each channel", constant.shape)));
        }
        Ok(constant.floats())
    }

    /// `scale x + shift`. Any of the three may have one channel that stands for all.
    pub fn affine(&mut self, mut x: NodeId, scale: &[f32], shift: &[f32]) -> Result<NodeId> {
        let channels = self.graph.channels(x).max(scale.len()).max(shift.len());
        if self.graph.channels(x) == 1 && channels > 1 {
            x = self.push(Op::Gather(vec![0; channels]), &[x])?;
        }
        let each = |values: &[f32]| if let &[value] = values { vec![value; channels] } else { values.to_vec() };
        self.push(Op::Affine { scale: each(scale), shift: each(shift) }, &[x])
    }
}
