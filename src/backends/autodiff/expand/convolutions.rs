//! Any convolution as 1x1 and 3x3 products. Groups become zeros in a dense filter.

use super::super::body::Part;
use super::super::resampling::Axis;
use super::builder::{Builder, Product, View, transposed};
use crate::graph::{Conv, Op, Window};

#[derive(Clone, Copy)]
pub(super) struct Learnt<'a> {
    pub conv: &'a Conv,
    pub part: &'a Part,
    pub learns: bool,
}

impl Learnt<'_> {
    /// Each weight's index, at the place that `place` makes of its tap, input and output.
    fn weights(&self, place: impl Fn(usize, usize, usize) -> [usize; 3]) -> Vec<([usize; 3], u32)> {
        let (taps, fan_in) = (self.conv.taps(), self.conv.fan_in());
        let all = self.conv.weight_inputs().zip(self.part.weights.clone()).enumerate();
        all.map(|(at, (input, index))| (place(at % taps, input, at / fan_in), index as u32)).collect()
    }

    fn biases(&self) -> Vec<u32> {
        self.part.biases.clone().map(|index| index as u32).collect()
    }
}

impl Builder {
    /// `sides` are the result's. It is laid out as `reader`, the next node of its step, wants it.
    pub fn convolution(&mut self, learnt: Learnt, input: &View, sides: [usize; 2], reader: Option<&Op>) -> View {
        let (conv, Learnt { learns, .. }) = (learnt.conv, learnt);
        if conv.transposed {
            return self.transposed_convolution(learnt, input, sides);
        }
        // The outputs in the order of the map, which for depth-to-space is phase by phase.
        let outputs: Vec<usize> = (0..conv.outputs).collect();
        let (parts, order) = match reader {
            Some(Op::Gate { .. }) => (2, outputs),
            Some(&Op::DepthToSpace(block)) => (block * block, transposed(&outputs, block * block)),
            _ => (1, outputs),
        };
        let mut ranks = vec![0; conv.outputs];
        order.iter().enumerate().for_each(|(rank, &output)| ranks[output] = rank);

        let (input, side, weights) = match [1, 3].into_iter().find(|&side| conv.window == [Window::same(side); 2]) {
            Some(side) => {
                (self.distinct(input), side, learnt.weights(|tap, input, output| [tap, input, ranks[output]]))
            }
            None => {
                let (whole, from) = (self.gather(input, 1), self.sides(input));
                let axes = [0, 1].map(|axis| Axis::unfolding(conv.window[axis], from[axis], sides[axis]));
                let unfolded = self.resample(whole, axes);
                let place = |tap, input, output: usize| [0, tap * conv.inputs + input, ranks[output]];
                (self.view(unfolded), 1, learnt.weights(place))
            }
        };
        let biases = learnt.biases();
        let biases = order.iter().filter_map(|&output| biases.get(output).copied()).collect();
        let output = self.layout(sides, parts, conv.outputs / parts);
        let map = self.multiply(&input, Product { side, output, weights, biases, learns });
        let view = self.view(map);
        ranks.iter().map(|&rank| view[rank]).collect()
    }

    /// A product gives each tap's share, and the transpose of an unfolding adds them up where they fall.
    fn transposed_convolution(&mut self, learnt: Learnt, input: &View, sides: [usize; 2]) -> View {
        let (Learnt { conv, learns, .. }, from, input) = (learnt, self.sides(input), self.distinct(input));
        let weights = learnt.weights(|tap, input, output| [0, input, tap * conv.outputs + output]);
        let output = self.layout(from, conv.taps(), conv.outputs);
        let shares = self.multiply(&input, Product { side: 1, output, weights, biases: Vec::new(), learns });
        let axes = [0, 1].map(|axis| Axis::unfolding(conv.window[axis], sides[axis], from[axis]).transposed());
        let mut map = self.resample(shares, axes);
        if !learnt.part.biases.is_empty() {
            let copy = self.mixing(self.plan.maps[map], |channel| vec![(channel, 1.0)]);
            map = self.multiply(&self.view(map), Product { biases: learnt.biases(), learns, ..copy });
        }
        self.view(map)
    }
}
