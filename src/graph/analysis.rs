//! What follows from a graph's rules: its grid, the context that exact tiling needs, and its kind.

use std::ops::Range;

use super::dag::{Graph, NodeId};
use super::error::ModelError;
use super::kind::NetKind;
use super::limits;
use super::op::{Fill, Op};
use super::rules::gcd;

/// How the output lies over the input, where it is a picture of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Footprint {
    /// Output pixels along an input cell's side.
    pub scale: usize,
    /// The pixels that unpadded convolutions lose at each end, down and across.
    pub trim: [usize; 2],
}

#[derive(Clone, Debug)]
pub(crate) struct Analysis {
    pub kind: NetKind,
    pub grid: usize,
    pub context: usize,
    /// The shortest side of an input for which every map exists.
    pub smallest_side: usize,
    pub footprint: Option<Footprint>,
    /// The first node whose result depends on the whole tile.
    pub non_local: Option<NodeId>,
    /// Whether scaling the input scales every map by some power of the same factor.
    pub equivariant: bool,
}

impl Analysis {
    pub fn of(graph: &Graph) -> Result<Self, ModelError> {
        limits::WEIGHTS.check(graph.convs().map(|(_, conv)| conv.packed_weights()).fold(0, u64::saturating_add))?;
        let mut grid = 1_usize;
        for extent in graph.nodes().iter().flat_map(|node| node.shape.extents) {
            grid *= extent.down / gcd(grid, extent.down);
            limits::DEPTH.check(grid.next_power_of_two().ilog2())?;
        }
        let footprint = footprint(graph);
        let context = footprint.map_or(0, |footprint| context(graph, grid, footprint));
        let smallest_side = smallest_side(graph).next_multiple_of(grid);
        limits::CONTEXT.check(context.max(smallest_side / 2))?;

        let mut degrees = Vec::new();
        let equivariant = graph.nodes().iter().all(|node| {
            let degree = node.op.degree(&node.inputs.iter().map(|&input| degrees[input]).collect::<Vec<_>>());
            degrees.extend(degree);
            degree.is_some()
        });
        let picture = footprint.filter(|_| graph.channels(graph.output()) == 3);
        let kind = picture.map_or(NetKind::Generic, |it| NetKind::of_picture(graph.channels(Graph::INPUT), it.scale));
        let non_local = graph.nodes().iter().position(|node| !node.op.is_local());
        Ok(Self { kind, grid, context, smallest_side, footprint, non_local, equivariant })
    }
}

/// An output that is smaller than its input is taken to lie in its middle.
fn footprint(graph: &Graph) -> Option<Footprint> {
    let extents = graph[graph.output()].shape.extents;
    let scale = extents[0].up;
    let regular = extents.iter().all(|it| (it.up, it.down) == (scale, 1) && it.offset <= 0 && it.offset % 2 == 0);
    regular.then(|| Footprint { scale, trim: extents.map(|extent| extent.offset.unsigned_abs() / 2) })
}

/// Walks back from one square of the grid, and finds the margin at which no node touches the edge of its map.
fn context(graph: &Graph, grid: usize, Footprint { scale, trim }: Footprint) -> usize {
    let mut context = 0;
    for (axis, trim) in trim.into_iter().enumerate() {
        let mut needed: Vec<Option<Range<isize>>> = vec![None; graph.nodes().len()];
        needed[graph.output()] = Some(-(trim as isize)..(grid * scale) as isize - trim as isize);
        for (id, node) in graph.nodes().iter().enumerate().rev() {
            let extent = node.shape.extents[axis];
            let Some(cells) = needed[id].clone().filter(|_| !extent.is_global()) else { continue };
            let outside = (-cells.start).max(cells.end - extent.side(grid)).max(0) as usize;
            context = context.max((outside * extent.down).div_ceil(extent.up));
            let read = node.op.reach(axis, cells);
            for &input in &node.inputs {
                let known = needed[input].get_or_insert(read.clone());
                *known = known.start.min(read.start)..known.end.max(read.end);
            }
        }
    }
    context.next_multiple_of(grid)
}

fn smallest_side(graph: &Graph) -> usize {
    let mut smallest = 1;
    for (id, node) in graph.nodes().iter().enumerate() {
        for axis in 0..2 {
            // A map needs a cell, and one that is mirrored or pooled needs more than its padding.
            let (map, cells) = match &node.op {
                Op::Pad(pads, Fill::Reflect) => (node.inputs[0], 1 + pads[axis][0].max(pads[axis][1])),
                Op::Pool(_, windows) => (node.inputs[0], windows[axis].dilation as isize),
                _ => (id, 1),
            };
            for (map, cells) in [(map, cells), (id, 1)] {
                let extent = graph[map].shape.extents[axis];
                let lacking = (cells - extent.offset).max(0) as usize;
                smallest = smallest.max((lacking * extent.down).div_ceil(extent.up.max(1)));
            }
        }
    }
    smallest
}
