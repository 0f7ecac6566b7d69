//! Lowering: which nodes join which convolution.

use super::conv::Window;
use super::dag::{Graph, NodeId};
use super::op::{Binary, Op, Reduction, Unary};
use super::program::{Program, Role, Step};

/// The most planes that [`Role::First`] reads.
const FIRST_PLANES: usize = 4;

impl Program {
    /// Fuses all that can be. Gated blocks of more than `widest_gate` channels become three steps.
    pub fn fused(graph: &Graph, widest_gate: usize) -> Self {
        Self::lower(graph, graph.readers(), widest_gate)
    }

    /// Every node is a step, so every map can be seen.
    pub fn unfused(graph: &Graph) -> Self {
        Self::lower(graph, vec![Vec::new(); graph.nodes().len()], 0)
    }

    fn lower(graph: &Graph, readers: Vec<Vec<NodeId>>, widest_gate: usize) -> Self {
        let mut lowering = Lowering { graph, readers, taken: vec![false; graph.nodes().len()], widest_gate };
        let mut steps = vec![lowering.opening()];
        for id in 0..graph.nodes().len() {
            if !lowering.taken[id] {
                steps.push(lowering.step(id));
            }
        }
        // Each runs when its last node would have, by which time a residual is there.
        steps.sort_by_key(|step| step.output);
        let last = steps.last_mut().expect("there is an opening");
        if !last.role.writes_output() {
            let squares = last.role == Role::Node && graph[last.node].op == Op::Unary(Unary::SignedSquare);
            if squares && !lowering.readers[last.sources[0]].is_empty() {
                (last.role, last.root) = (Role::Store, true);
            } else {
                steps.push(Step { nodes: Vec::new(), ..Step::new(Role::Store, graph.output(), &[graph.output()]) });
            }
        }
        Self { steps }
    }
}

struct Lowering<'a> {
    graph: &'a Graph,
    readers: Vec<Vec<NodeId>>,
    /// Whether a node is in a step already.
    taken: Vec<bool>,
    widest_gate: usize,
}

impl<'a> Lowering<'a> {
    /// The one reader of a map that no other needs, and its operator.
    fn next(&self, id: NodeId) -> Option<(NodeId, &'a Op)> {
        let &[reader] = &self.readers[id][..] else { return None };
        (!self.taken[reader]).then(|| (reader, &self.graph[reader].op))
    }

    /// Lengthens the step by its output's one reader, if `accept` makes something of it.
    fn join<T>(&self, step: &mut Step, accept: impl FnOnce(NodeId, &'a Op) -> Option<T>) -> Option<T> {
        let (id, op) = self.next(step.output)?;
        let found = accept(id, op)?;
        step.nodes.push(id);
        step.output = id;
        Some(found)
    }

    fn join_op(&self, step: &mut Step, wanted: &Op) -> bool {
        self.join(step, |_, op| (op == wanted).then_some(())).is_some()
    }

    fn join_conv(&self, step: &mut Step, side: usize) -> Option<NodeId> {
        self.join(step, |id, _| self.graph.conv(id).filter(|conv| conv.is(Window::same(side))).map(|_| id))
    }

    fn join_activation(&self, step: &mut Step) -> f32 {
        let slope = |_, op: &Op| match *op {
            Op::Unary(Unary::LeakyRelu(slope)) if (0.0..=1.0).contains(&slope) => Some(slope),
            _ => None,
        };
        self.join(step, slope).unwrap_or(1.0)
    }

    fn join_block(&self, step: &mut Step) {
        let block = |_, op: &Op| if let &Op::DepthToSpace(block) = op { Some(block) } else { None };
        step.block = self.join(step, block).unwrap_or(1);
    }

    fn join_residual(&self, step: &mut Step) {
        let own = step.output;
        step.residual = self.join(step, |id, op| {
            let other = *self.graph[id].inputs.iter().find(|&&input| input != own)?;
            (*op == Op::Binary(Binary::Add) && self.graph[other].shape == self.graph[own].shape).then_some(other)
        });
    }

    /// The step, if it can go on to the end of the graph.
    fn ending(&self, mut step: Step, role: Role) -> Option<Step> {
        self.join_block(&mut step);
        step.root = self.join_op(&mut step, &Op::Unary(Unary::SignedSquare));
        (step.output == self.graph.output() && !self.readers[Graph::INPUT].is_empty()).then_some(Step { role, ..step })
    }

    fn claim(&mut self, step: Step) -> Step {
        step.nodes.iter().for_each(|&id| self.taken[id] = true);
        step
    }

    fn opening(&mut self) -> Step {
        let mut step = Step::new(Role::Load, Graph::INPUT, &[]);
        step.root = self.join_op(&mut step, &Op::Unary(Unary::SignedRoot));
        if self.graph.channels(Graph::INPUT) <= FIRST_PLANES
            && let Some(conv) = self.join_conv(&mut step, 3)
        {
            (step.role, step.node) = (Role::First, conv);
            step.slopes[0] = self.join_activation(&mut step);
        }
        self.claim(step)
    }

    fn step(&mut self, id: NodeId) -> Step {
        let start = Step::new(Role::Node, id, &self.graph[id].inputs);
        let step = match self.graph.conv(id) {
            None => start,
            Some(conv) if conv.is(Window::same(3)) => {
                self.gated(start.clone()).or_else(|| self.last(start.clone())).unwrap_or_else(|| self.general(start))
            }
            Some(conv) if conv.is_doubling() => self.merge(start.clone()).unwrap_or_else(|| self.general(start)),
            Some(_) => self.general(start),
        };
        self.claim(step)
    }

    fn gated(&self, mut step: Step) -> Option<Step> {
        let gate = |_, op: &Op| if let &Op::Gate { epsilon } = op { Some(epsilon) } else { None };
        step.epsilon = self.join(&mut step, gate)?;
        step.pointwise = Some(self.join_conv(&mut step, 1)?);
        self.join_residual(&mut step);
        let channels = self.graph.channels(step.node);
        let is_block = step.residual == Some(step.sources[0]) && self.graph.channels(step.output) == channels;
        (is_block && channels <= self.widest_gate).then_some(Step { role: Role::Gated, ..step })
    }

    fn last(&self, mut step: Step) -> Option<Step> {
        step.slopes[0] = self.join_activation(&mut step);
        step.pointwise = Some(self.join_conv(&mut step, 1)?);
        self.ending(step, Role::Last).filter(|step| step.block <= 2 && self.graph.channels(step.output) == 3)
    }

    fn merge(&self, mut step: Step) -> Option<Step> {
        let (up, graph) = (step.node, self.graph);
        let skip = self
            .join(&mut step, |id, op| (*op == Op::Concat && graph[id].inputs[0] == up).then(|| graph[id].inputs[1]))?;
        step.node = self.join_conv(&mut step, 3)?;
        step.slopes[0] = self.join_activation(&mut step);
        step.sources.push(skip);
        Some(Step { role: Role::Merge, up: Some(up), ..step })
    }

    fn general(&self, mut step: Step) -> Step {
        let conv = self.graph.conv(step.node).expect("the step begins with a convolution");
        if !conv.transposed && !conv.is_depthwise() {
            if let Some(head) = self.ending(step.clone(), Role::Head) {
                return head;
            }
            self.join_block(&mut step);
        }
        step.role = match step.block {
            1 if conv.is(Window::same(3)) => Role::Plain,
            _ if conv.is_depthwise() => Role::Depthwise,
            _ => Role::General,
        };
        step.slopes[0] = self.join_activation(&mut step);
        self.join_residual(&mut step);
        if step.residual.is_some() {
            step.slopes[1] = self.join_activation(&mut step);
        } else if step.role == Role::Plain && self.graph[step.output].shape.extents.iter().all(|it| it.offset % 2 == 0)
        {
            let halves = |id: &NodeId| self.graph[*id].op == Op::Pool(Reduction::Max, [Window::blocks(2); 2]);
            step.pooled = self.readers[step.output].iter().copied().find(halves);
            step.nodes.extend(step.pooled);
        }
        step
    }
}
