//! A network as maps and operations, for one size of batch. Gradients have maps of the same shapes.

use super::convolve::Blueprint;
use super::grid::{GROUP, Grid};
use super::weight_gradient;
use crate::backends::gpu::Matrices;
use crate::train::layout::{Layout, Part};

/// About as many planes as a large GPU runs at once.
const BUSY_PLANES: usize = 1056;
/// A convolution takes the largest shape that leaves it this many planes.
const FEWEST_PLANES: usize = 400;
/// A share of a weight gradient is at least this many fragments long, or adding up the shares would cost more.
const SHORTEST_SHARE: usize = 16;

/// Some blocks of a map.
#[derive(Clone, Copy, Debug)]
pub struct View {
    pub map: usize,
    pub level: usize,
    pub first_block: usize,
    pub blocks: usize,
    /// Of the activation that made it; 1 if none did.
    pub slope: f32,
}

/// A convolution. A transposed one is a 1x1 convolution that gives its four phases one behind the other.
#[derive(Clone, Debug)]
pub struct Product {
    pub part: Part,
    pub from: View,
    pub to: View,
    /// The upsampled channels among its inputs. They come first, and have their own padding.
    pub upsampled: usize,
    pub forward: Blueprint,
    /// For the input's gradient.
    pub backward: Blueprint,
    /// For the weights' gradient.
    pub weights: weight_gradient::Blueprint,
    /// Sets of positions that the weights' gradient is summed in; none if they are frozen.
    pub shares: usize,
}

impl Product {
    /// Planes that one share of the weights' gradient takes.
    pub fn tiles(&self) -> usize {
        self.from.blocks * self.to.blocks / GROUP
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// An index of [`Plan::products`].
    Convolve(usize),
    Pool {
        large: View,
        small: View,
    },
    Spread {
        small: View,
        large: View,
    },
}

#[derive(Debug)]
pub struct Plan {
    pub matrices: Matrices,
    /// One for each level.
    pub grids: Vec<Grid>,
    /// The whole of each map. The first is the input and the last is the answer.
    pub maps: Vec<View>,
    pub products: Vec<Product>,
    pub ops: Vec<Op>,
    pub input_gradient: bool,
}

impl Plan {
    /// `frozen` has a flag for each of the layout's parts.
    pub fn new(layout: &Layout, frozen: &[bool], matrices: Matrices, sides: [usize; 3], input_gradient: bool) -> Self {
        let (net, [batch, height, width]) = (&layout.body, sides);
        let grids = (0..=net.depth()).map(|level| Grid::of(batch, height >> level, width >> level)).collect();
        let mut plan =
            Self { matrices, grids, maps: Vec::new(), products: Vec::new(), ops: Vec::new(), input_gradient };
        let mut parts = layout.parts.iter().zip(frozen.iter().copied());
        let mut next = || parts.next().expect("a part for each convolution");
        let (graph, steps) = (net.graph(), &net.program().steps);
        let mut ups = steps.iter().rev().filter_map(|step| step.up).map(|up| graph.channels(up));
        let mut merged = Vec::new();
        let mut x = plan.map(0, if input_gradient { GROUP } else { 1 }, 1.0);
        for step in steps {
            let (level, slope) = (graph[step.node].shape.extents[0].down.ilog2() as usize, step.slopes[0]);
            let (blocks, upsampled) = (plan.blocks(graph.channels(step.node)), step.up.map(|up| graph.channels(up)));
            if let Some(upsampled) = upsampled {
                let both: View = merged.pop().expect("as many layers pool as merge");
                let large = View { blocks: plan.blocks(upsampled), ..both };
                let small = plan.map(level + 1, 4 * large.blocks, 1.0);
                plan.convolve(next(), x, small, 0);
                plan.ops.push(Op::Spread { small, large });
                x = both;
            }
            // A skip is written straight into the map that its merge reads.
            let to = if step.pooled.is_some() {
                let first_block = plan.blocks(ups.next().expect("as many layers merge as pool"));
                let both = plan.map(level, first_block + blocks, 1.0);
                merged.push(both);
                View { first_block, blocks, slope, ..both }
            } else {
                plan.map(level, blocks, slope)
            };
            x = plan.convolve(next(), x, to, upsampled.unwrap_or(0));
            if step.pooled.is_some() {
                x = plan.map(level + 1, blocks, 1.0);
                plan.ops.push(Op::Pool { large: to, small: x });
            }
        }
        let answer = plan.map(0, GROUP, 1.0);
        plan.convolve(next(), x, answer, 0);
        plan
    }

    /// Words in one pixel of a block.
    pub fn wide(&self) -> usize {
        self.matrices.fragment / 8
    }

    /// The blocks that hold this many channels.
    pub fn blocks(&self, channels: usize) -> usize {
        channels.div_ceil(self.matrices.fragment).next_multiple_of(GROUP)
    }

    pub fn block_words(&self, view: &View) -> usize {
        self.grids[view.level].span * self.wide()
    }

    fn map(&mut self, level: usize, blocks: usize, slope: f32) -> View {
        let view = View { map: self.maps.len(), level, first_block: 0, blocks, slope };
        self.maps.push(view);
        view
    }

    fn convolve(&mut self, (part, frozen): (&Part, bool), from: View, to: View, upsampled: usize) -> View {
        let (matrices, fragment, side) = (self.matrices, self.matrices.fragment, if part.side == 3 { 3 } else { 1 });
        let runs = self.grids[to.level].body() / fragment;
        let smallest = Blueprint { matrices, side, rows: 1, columns: GROUP };
        // A larger shape loads less for each product, as long as there are planes enough to fill the device.
        let shape = |blocks: usize| {
            let shapes = [(4, 4), (4, GROUP), (2, GROUP)];
            let fills = |&(rows, columns): &(usize, usize)| {
                blocks.is_multiple_of(columns) && runs * blocks >= FEWEST_PLANES * rows * columns
            };
            let chosen = shapes.into_iter().filter(|_| fragment == 16).find(fills);
            chosen.map_or(smallest, |(rows, columns)| Blueprint { rows, columns, ..smallest })
        };
        let (inputs, biases) = (from.blocks.min(GROUP), !part.biases.is_empty());
        let weights =
            weight_gradient::Blueprint { matrices, side, inputs, rows: if side == 1 { 4 } else { inputs }, biases };
        let (forward, backward) = (shape(to.blocks), shape(from.blocks));
        let mut product = Product { part: part.clone(), from, to, upsampled, forward, backward, weights, shares: 0 };
        if !frozen {
            let shares = (BUSY_PLANES / product.tiles()).min(runs / SHORTEST_SHARE);
            product.shares = (shares / weights.parts()).max(1) * weights.parts();
        }
        self.ops.push(Op::Convolve(self.products.len()));
        self.products.push(product);
        to
    }
}
