//! The forward pass: each lowered step as launches.
//!
//! A node's value is a [`View`], so a slice or a concatenation moves nothing until a kernel needs it as one map, and a
//! convolution never does. What a step fuses to its convolution goes into that launch's layout and epilogue.

mod builder;
mod convolutions;
mod nodes;

use super::backward;
use super::body::Body;
use super::plan::{Function, Kernel, Plan, Wanted};
use crate::graph::{Binary, Graph, Op, Step, Unary};
use builder::{Builder, View};

impl Plan {
    /// For inputs of these sides, which the body must take. Parts are padded to a multiple of `lanes` channels.
    pub fn new(body: &Body, sides: [usize; 2], lanes: usize, wanted: Wanted) -> Self {
        let graph = body.net.graph();
        let mut builder = Builder::new(body.parameters(), lanes);
        let input = builder.map(sides, 1, graph.channels(Graph::INPUT));
        let mut views = vec![View::new(); graph.nodes().len()];
        views[Graph::INPUT] = builder.view(input);
        let mut expansion = Expansion { body, wanted, sides, builder, views };
        body.net.program().steps.iter().for_each(|step| expansion.step(step));

        let Expansion { mut builder, views, .. } = expansion;
        let (last, cell) = match graph[graph.output()].op {
            Op::DepthToSpace(block) => (graph[graph.output()].inputs[0], block),
            _ => (graph.output(), 1),
        };
        let output = builder.gather(&views[last], 1);
        let mut plan = Self { output, cell, ..builder.plan };
        plan.prune();
        backward::derive(&mut plan, wanted.input);
        plan.share_slots();
        plan
    }
}

struct Expansion<'a> {
    body: &'a Body,
    wanted: Wanted<'a>,
    sides: [usize; 2],
    builder: Builder,
    /// For each node so far.
    views: Vec<View>,
}

impl Expansion<'_> {
    fn step(&mut self, step: &Step) {
        let graph = self.body.net.graph();
        // Before the launch that is to add it.
        let residual = step.residual.map(|id| self.builder.gather(&self.views[id], 1));
        for (index, &id) in step.nodes.iter().enumerate() {
            let (inputs, sides) = (&graph[id].inputs, graph.sides(id, self.sides));
            self.views[id] = match (&graph[id].op, residual) {
                (Op::Input(_), _) => continue,
                // The answer's export does it.
                (Op::DepthToSpace(_), _) if id == graph.output() => continue,
                (Op::Conv(conv), _) => {
                    let number = graph.convs().take_while(|&(other, _)| other != id).count();
                    let learnt = convolutions::Learnt {
                        conv,
                        part: &self.body.parts[number],
                        learns: self.wanted.parts[number],
                    };
                    let reader = step.nodes.get(index + 1).filter(|&&next| next != graph.output());
                    self.builder.convolution(learnt, &self.views[inputs[0]], sides, reader.map(|&next| &graph[next].op))
                }
                (&Op::Unary(Unary::LeakyRelu(slope)), _) if index > 0 => {
                    self.builder.last().slope = slope;
                    self.views[inputs[0]].clone()
                }
                (Op::Binary(Binary::Add), Some(residual)) => {
                    let (mut sum, last) = (self.builder.last().output, self.builder.last());
                    if last.addend.is_some() || last.slope != 1.0 {
                        sum = self.builder.alike(Kernel::Pointwise(Function::Copy), &[sum]);
                    }
                    self.builder.last().addend = Some(residual);
                    self.builder.view(sum)
                }
                (op, _) => {
                    let [first, second] = [inputs[0], inputs[inputs.len() - 1]].map(|input| &self.views[input]);
                    self.builder.node(op, first, second, sides)
                }
            };
        }
    }
}
