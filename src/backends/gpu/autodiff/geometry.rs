//! A plan's maps and products for one size of batch on one device.

use super::convolve::Blueprint;
use super::grid::{GROUP, Grid};
use super::launch::UNITS;
use super::{direct, weight_gradient};
use crate::backends::autodiff::{Kernel, MapId, Op, Plan};
use crate::backends::gpu::Matrices;
use crate::backends::gpu::direct::SIDE;

/// About as many planes as a large GPU runs at once.
const BUSY_PLANES: usize = 1056;
/// A convolution takes the largest shape that leaves it this many planes.
const FEWEST_PLANES: usize = 400;
/// A share of a weight gradient is at least this many fragments long, or adding up the shares would cost more.
const SHORTEST_SHARE: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Map {
    pub grid: Grid,
    pub blocks: usize,
}

/// A convolution's kernel.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Staged(Blueprint),
    Direct(direct::Blueprint),
}

impl Shape {
    /// Where a weight lies among the convolution's, whose inputs have so many channels with their padding.
    pub fn place(&self, output: usize, input: usize, tap: usize, inputs: usize) -> usize {
        match self {
            Self::Staged(shape) => shape.place(output, input, tap, inputs),
            Self::Direct(shape) => shape.place(output, input, tap, inputs),
        }
    }
}

/// The launches of one filter.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub from_blocks: usize,
    pub to_blocks: usize,
    /// For the output, and for the input's gradient.
    pub shapes: [Shape; 2],
    /// For the weights' gradient.
    pub weights: weight_gradient::Blueprint,
    /// Sets of positions that the weights' gradient is summed in; none if they are frozen.
    pub shares: usize,
}

impl Product {
    /// The tiles of one share of the weights' gradient.
    pub fn tiles(&self) -> usize {
        self.from_blocks * self.to_blocks / GROUP
    }
}

#[derive(Debug)]
pub struct Geometry {
    pub matrices: Matrices,
    /// Whether the direct kernel may be used.
    direct: bool,
    pub maps: Vec<Map>,
    /// For each filter that is used.
    pub products: Vec<Option<Product>>,
}

impl Geometry {
    pub fn new(plan: &Plan, matrices: Matrices, direct: bool, batch: usize) -> Self {
        let only_convolves = |op: &Op| {
            op.addend != Some(Plan::INPUT)
                && (matches!(op.kernel, Kernel::Convolve { .. }) || !op.inputs.contains(&Plan::INPUT))
        };
        // A few planes need no second block, unless a kernel writes their like.
        let narrow = plan.input_gradient.is_none() && plan.forward.iter().all(only_convolves);
        let map = |id: MapId| {
            let (layout, blocks) = (&plan.maps[id], plan.maps[id].width() / matrices.side());
            let multiple = if id == Plan::INPUT && narrow && blocks == 1 { 1 } else { GROUP };
            Map { grid: Grid::of(batch, layout.sides[0], layout.sides[1]), blocks: blocks.next_multiple_of(multiple) }
        };
        let maps = (0..plan.maps.len()).map(map).collect();
        let mut geometry = Self { matrices, direct, maps, products: vec![None; plan.filters.len()] };
        for op in &plan.forward {
            if let Kernel::Convolve { filter, .. } = op.kernel {
                geometry.products[filter] = Some(geometry.product(plan, filter, op));
            }
        }
        geometry
    }

    /// Words in one pixel of a block.
    pub fn wide(&self) -> usize {
        self.matrices.side() / 8
    }

    pub fn block_words(&self, map: MapId) -> usize {
        self.maps[map].grid.span * self.wide()
    }

    /// As measured on an H200. Under a 3x3, a small map has too few planes to hide their loads, and is staged.
    fn direct_shape(&self, side: usize, from: Map, to: Map) -> Option<direct::Blueprint> {
        let channels = [from, to].map(|map| map.blocks * self.matrices.side());
        let (runs, groups) = (to.grid.body() / SIDE, channels[1] / direct::GROUP_CHANNELS);
        let emulated = self.matrices.emulates_direct.then_some(UNITS);
        let (rows, groups) = match (side, runs * groups / BUSY_PLANES) {
            (1, _) => (2, 1),
            (_, 0..3) if emulated.is_none() => return None,
            (_, 3..8) => (4, 1),
            _ => (2, 2 - groups % 2),
        };
        let fits = self.direct && channels.iter().all(|count| count.is_multiple_of(direct::GROUP_CHANNELS));
        fits.then_some(direct::Blueprint { side, rows, groups, wide: self.wide(), emulated })
    }

    fn product(&self, plan: &Plan, filter: usize, op: &Op) -> Product {
        let (filter, from, to) = (&plan.filters[filter], self.maps[op.inputs[0]], self.maps[op.output]);
        let (matrices, fragment, side) = (self.matrices, self.matrices.side(), filter.side);
        let (runs, smallest) = (to.grid.body() / fragment, Blueprint { matrices, side, rows: 1, columns: GROUP });
        // A larger shape loads less for each product, as long as there are planes enough to fill the device.
        let shape = |blocks: usize| {
            let shapes = [(4, 4), (4, GROUP), (2, GROUP)];
            let fills = |&(rows, columns): &(usize, usize)| {
                blocks.is_multiple_of(columns) && runs * blocks >= FEWEST_PLANES * rows * columns
            };
            let chosen = shapes.into_iter().filter(|_| fragment == 16).find(fills);
            chosen.map_or(smallest, |(rows, columns)| Blueprint { rows, columns, ..smallest })
        };
        let inputs = from.blocks.min(GROUP);
        let biases = filter.biases.iter().any(|&index| (index as usize) < plan.parameters);
        let weights = weight_gradient::Blueprint {
            matrices,
            side,
            inputs,
            rows: if side == 1 { 2 * inputs } else { inputs },
            biases,
        };
        let shapes = [(from, to), (to, from)].map(|(from, to)| {
            self.direct_shape(side, from, to).map_or_else(|| Shape::Staged(shape(to.blocks)), Shape::Direct)
        });
        let mut product = Product { from_blocks: from.blocks, to_blocks: to.blocks, shapes, weights, shares: 0 };
        if filter.learns {
            let shares = (BUSY_PLANES / product.tiles()).min(runs / SHORTEST_SHARE);
            product.shares = (shares / weights.parts()).max(1);
        }
        product
    }
}
