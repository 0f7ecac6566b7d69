//! The backward pass, from the forward one: each kernel's gradients, last launch first.
//!
//! A map's gradient is a chain of launches, each of which adds the one before in its epilogue. The last also takes the sum
//! back through the activation that the map came out of. So neither costs a launch of its own.

use super::plan::{Function, Kernel, Launch, MapId, Op, Plan};

struct Derivation<'a> {
    plan: &'a mut Plan,
    /// For each forward map: whether its gradient is needed, the readers that have yet to add to it, their sum so far,
    /// and the slope that made it.
    needed: Vec<bool>,
    pending: Vec<usize>,
    sums: Vec<Option<MapId>>,
    slopes: Vec<f32>,
}

pub(super) fn derive(plan: &mut Plan, input_gradient: bool) {
    let (forward, maps) = (plan.forward.clone(), plan.maps.len());
    let (mut needed, mut pending, mut slopes) = (vec![false; maps], vec![0; maps], vec![1.0; maps]);
    needed[Plan::INPUT] = input_gradient;
    pending[plan.output] = 1;
    for op in &forward {
        needed[op.output] = learning_filter(plan, op).is_some() || op.reads().any(|map| needed[map]);
        slopes[op.output] = op.slope;
        op.reads().for_each(|map| pending[map] += 1);
    }
    if !needed[plan.output] {
        return;
    }
    let (output, seed) = (plan.output, plan.add_map(plan.maps[plan.output]));
    let mut derivation = Derivation { plan, needed, pending, sums: vec![None; maps], slopes };
    derivation.pass_on(output, seed);
    forward.iter().rev().for_each(|op| derivation.differentiate(op));
    (plan.input_gradient, plan.output_gradient) = (derivation.sums[Plan::INPUT], Some(seed));
}

fn learning_filter(plan: &Plan, op: &Op) -> Option<usize> {
    let Kernel::Convolve { filter, .. } = op.kernel else { return None };
    plan.filters[filter].learns.then_some(filter)
}

impl Derivation<'_> {
    /// Adds what a kernel gives to a map's gradient.
    fn add(&mut self, map: MapId, kernel: Kernel, inputs: Vec<MapId>) {
        if self.needed[map] {
            self.pending[map] -= 1;
            let slope = if self.pending[map] == 0 { self.slopes[map] } else { 1.0 };
            let output = self.plan.add_map(self.plan.maps[map]);
            let (addend, mask) = (self.sums[map].replace(output), (slope != 1.0).then_some(map));
            self.plan.backward.push(Launch::Op(Op { kernel, inputs, output, addend, slope, mask }));
        }
    }

    /// Adds a gradient as it is, which takes no launch if it is the first and has no activation to pass.
    fn pass_on(&mut self, map: MapId, gradient: MapId) {
        if self.needed[map] && self.sums[map].is_none() && (self.pending[map] > 1 || self.slopes[map] == 1.0) {
            self.pending[map] -= 1;
            self.sums[map] = Some(gradient);
        } else {
            self.add(map, Kernel::Pointwise(Function::Copy), vec![gradient]);
        }
    }

    fn differentiate(&mut self, op: &Op) {
        let Some(gradient) = self.sums[op.output] else { return };
        let (input, all) = (op.inputs[0], [&op.inputs[..], &[gradient]].concat());
        op.addend.into_iter().for_each(|addend| self.pass_on(addend, gradient));
        if let Some(filter) = learning_filter(self.plan, op) {
            self.plan.backward.push(Launch::WeightGradient { filter, input, gradient });
        }
        match op.kernel {
            Kernel::Convolve { filter, .. } => {
                self.add(input, Kernel::Convolve { filter, transposed: true }, vec![gradient]);
            }
            Kernel::Resample(index) => {
                self.plan.resamplings.push(self.plan.resamplings[index].transposed());
                self.add(input, Kernel::Resample(self.plan.resamplings.len() - 1), vec![gradient]);
            }
            Kernel::MaxPool => self.add(input, Kernel::MaxPoolGradient, all),
            Kernel::Normalise { epsilon, gated } => self.add(input, Kernel::NormaliseGradient { epsilon, gated }, all),
            Kernel::Pointwise(Function::Copy) => self.pass_on(input, gradient),
            Kernel::Pointwise(Function::Unary(function)) => {
                self.add(input, Kernel::Pointwise(Function::UnaryGradient(function)), all);
            }
            Kernel::Pointwise(Function::Binary(function)) => {
                for (&map, second) in op.inputs.iter().zip([false, true]) {
                    self.add(map, Kernel::Pointwise(Function::BinaryGradient { function, second }), all.clone());
                }
            }
            Kernel::MaxPoolGradient
            | Kernel::NormaliseGradient { .. }
            | Kernel::Pointwise(Function::UnaryGradient(_) | Function::BinaryGradient { .. }) => {
                unreachable!("a forward pass holds no gradient")
            }
        }
    }
}
