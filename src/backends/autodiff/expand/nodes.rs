//! Every other operator as launches. What is linear in the channels is a product, and in the cells a resampling.

use super::super::plan::{Function, Kernel, MapId, MapLayout};
use super::super::resampling::Axis;
use super::builder::{Builder, Product, View, transposed};
use crate::graph::{Binary, Fill, Op, Reduction, Unary, Window};

impl Builder {
    /// `y` is the second input, or the first again; `sides` are the result's.
    pub fn node(&mut self, op: &Op, x: &View, y: &View, sides: [usize; 2]) -> View {
        let (from, channels) = (self.sides(x), x.len());
        let unfolding =
            |block, large: [usize; 2]| large.map(|side| Axis::unfolding(Window::blocks(block), side, side / block));
        let map = match *op {
            Op::Input(_) | Op::Conv(_) => unreachable!("these have values of their own"),
            Op::Concat => return [&x[..], y].concat(),
            Op::Gather(ref list) => return list.iter().map(|&channel| x[channel]).collect(),
            Op::SpaceToDepth(block) => {
                let whole = self.gather(x, 1);
                let phases = self.resample(whole, unfolding(block, from));
                return transposed(&self.view(phases), channels);
            }
            Op::DepthToSpace(block) => {
                let phases = self.gather(&transposed(x, block * block), block * block);
                self.resample(phases, unfolding(block, sides).map(|axis| axis.transposed()))
            }
            Op::Pool(reduction, windows) => self.pool(x, reduction, windows, sides),
            Op::GlobalPool(reduction) => {
                let whole = self.gather(x, 1);
                [1, 0].into_iter().fold(whole, |map, axis| self.reduce_axis(map, reduction, axis))
            }
            Op::Resize(resize) => self.separable(x, sides, |axis, at| {
                let ([first, second], share) = resize.sources(axis, from[axis], sides[axis], at);
                [(first, 1.0 - share), (second, share)].into_iter().filter(|&(_, weight)| weight != 0.0).collect()
            }),
            Op::Pad(pads, Fill::Constant(value)) if value != 0.0 => {
                let lowered = self.affine(x, &vec![1.0; channels], &vec![-value; channels]);
                let padded = self.node(&Op::Pad(pads, Fill::Constant(0.0)), &self.view(lowered), y, sides);
                self.affine(&padded, &vec![1.0; channels], &vec![value; channels])
            }
            Op::Pad(pads, fill) => self.separable(x, sides, |axis, at| {
                fill.source(at as isize - pads[axis][0], from[axis]).map(|cell| (cell, 1.0)).into_iter().collect()
            }),
            Op::Unary(function) => {
                let whole = self.gather(x, 1);
                self.alike(Kernel::Pointwise(Function::Unary(function)), &[whole])
            }
            Op::Binary(function) => {
                let [a, b] = [x, y].map(|view| self.broadcast(view, channels.max(y.len()), sides));
                self.binary(function, a, b)
            }
            Op::Affine { ref scale, ref shift } => self.affine(x, scale, shift),
            Op::PRelu(ref slopes) => {
                let both = [x.clone(), self.node(&Op::Unary(Unary::LeakyRelu(0.0)), x, y, sides)].concat();
                let terms = |at: usize| vec![(at, slopes[at]), (channels + at, 1.0 - slopes[at])];
                let product = self.mixing(self.layout(sides, 1, channels), terms);
                self.multiply(&both, product)
            }
            Op::Reduce(Reduction::Mean) => self.dense(x, 1, |_, _| 1.0 / channels as f32),
            Op::Reduce(Reduction::Max) if channels == 1 => return x.clone(),
            Op::Reduce(Reduction::Max) => {
                let halves = [&x[..channels.div_ceil(2)], &x[channels / 2..]].map(<[_]>::to_vec);
                let larger = self.node(&Op::Binary(Binary::Max), &halves[0], &halves[1], sides);
                return self.node(op, &larger, &larger, sides);
            }
            Op::Normalise { epsilon, centred } => {
                let centring = |output, input| f32::from(output == input) - 1.0 / channels as f32;
                let whole = if centred { self.dense(x, channels, centring) } else { self.gather(x, 1) };
                self.alike(Kernel::Normalise { epsilon, gated: false }, &[whole])
            }
            Op::Gate { epsilon } => {
                let halves = self.gather(x, 2);
                self.launch(Kernel::Normalise { epsilon, gated: true }, &[halves], self.layout(sides, 1, channels / 2))
            }
        };
        self.view(map)
    }

    /// `sources` gives the cells that an output of an axis reads, with their weights.
    fn separable(&mut self, x: &View, sides: [usize; 2], sources: impl Fn(usize, usize) -> Vec<(usize, f32)>) -> MapId {
        let (whole, from) = (self.gather(x, 1), self.sides(x));
        self.resample(whole, [0, 1].map(|axis| Axis::new(from[axis], sides[axis], |at| sources(axis, at))))
    }

    /// Each output of an axis is the one cell that `source` names.
    fn select(&mut self, map: MapId, axis: usize, side: usize, source: impl Fn(usize) -> usize) -> MapId {
        self.along(map, axis, Axis::new(self.plan.maps[map].sides[axis], side, |at| vec![(source(at), 1.0)]))
    }

    /// Mixes all channels into each output. `factor` takes the output and the input.
    fn dense(&mut self, x: &View, outputs: usize, factor: impl Fn(usize, usize) -> f32) -> MapId {
        let (x, layout) = (self.distinct(x), self.layout(self.sides(x), 1, outputs));
        let product = self.mixing(layout, |output| (0..x.len()).map(|input| (input, factor(output, input))).collect());
        self.multiply(&x, product)
    }

    fn affine(&mut self, x: &View, scale: &[f32], shift: &[f32]) -> MapId {
        let product = self.mixing(self.layout(self.sides(x), 1, x.len()), |at| vec![(at, scale[at])]);
        let biases = shift.iter().map(|&shift| self.constant(shift)).collect();
        self.multiply(x, Product { biases, ..product })
    }

    /// One axis at a time, so that the gradient's sums are shared among many units.
    fn broadcast(&mut self, x: &View, channels: usize, sides: [usize; 2]) -> MapId {
        let mut map = self.gather(&x.iter().copied().cycle().take(channels).collect(), 1);
        for axis in [0, 1] {
            if self.plan.maps[map].sides[axis] != sides[axis] {
                map = self.select(map, axis, sides[axis], |_| 0);
            }
        }
        map
    }

    fn binary(&mut self, function: Binary, a: MapId, b: MapId) -> MapId {
        if function != Binary::Add {
            return self.alike(Kernel::Pointwise(Function::Binary(function)), &[a, b]);
        }
        let sum = self.alike(Kernel::Pointwise(Function::Copy), &[a]);
        self.last().addend = Some(b);
        sum
    }

    fn pool(&mut self, x: &View, reduction: Reduction, windows: [Window; 2], sides: [usize; 2]) -> MapId {
        let from = self.sides(x);
        let inside = |axis: usize, at: usize| -> Vec<usize> {
            let cells = (0..windows[axis].kernel).map(|tap| windows[axis].source(at, tap));
            cells.filter(|&cell| cell < from[axis]).collect()
        };
        if reduction == Reduction::Mean {
            return self.separable(x, sides, |axis, at| {
                let cells = inside(axis, at);
                cells.iter().map(|&cell| (cell, 1.0 / cells.len() as f32)).collect()
            });
        }
        let whole = self.gather(x, 1);
        if windows == [Window::blocks(2); 2] {
            return self.launch(Kernel::MaxPool, &[whole], MapLayout { sides, ..self.plan.maps[whole] });
        }
        [0, 1].into_iter().fold(whole, |map, axis| {
            let mut most = None;
            for tap in 0..windows[axis].kernel {
                // A window that has fewer cells repeats its first.
                let cells = self.select(map, axis, sides[axis], |at| {
                    let cells = inside(axis, at);
                    *cells.get(tap).unwrap_or(&cells[0])
                });
                most = Some(most.map_or(cells, |most| self.binary(Binary::Max, most, cells)));
            }
            most.expect("a kernel has a tap")
        })
    }

    /// Leaves one cell of an axis.
    fn reduce_axis(&mut self, map: MapId, reduction: Reduction, axis: usize) -> MapId {
        let side = self.plan.maps[map].sides[axis];
        if side == 1 {
            return map;
        }
        if reduction == Reduction::Mean {
            return self.along(
                map,
                axis,
                Axis::new(side, 1, |_| (0..side).map(|at| (at, 1.0 / side as f32)).collect()),
            );
        }
        let [a, b] = [0, side / 2].map(|first| self.select(map, axis, side.div_ceil(2), |at| first + at));
        let larger = self.binary(Binary::Max, a, b);
        self.reduce_axis(larger, reduction, axis)
    }
}
