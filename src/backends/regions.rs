//! Which cells of each map the wanted part of the output depends on.

use std::ops::Range;

use crate::graph::{Graph, NodeId};

/// A rectangle of cells of one map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub top: usize,
    pub left: usize,
    pub height: usize,
    pub width: usize,
}

impl Region {
    pub fn new(rows: Range<usize>, columns: Range<usize>) -> Self {
        Self { top: rows.start, left: columns.start, height: rows.len(), width: columns.len() }
    }

    pub fn rows(self) -> Range<usize> {
        self.top..self.top + self.height
    }

    pub fn columns(self) -> Range<usize> {
        self.left..self.left + self.width
    }

    /// The smallest that holds both.
    pub fn hull(self, other: Self) -> Self {
        let both = |a: Range<usize>, b: Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        Self::new(both(self.rows(), other.rows()), both(self.columns(), other.columns()))
    }

    /// Grown to whole blocks, as far as a map of these sides reaches.
    pub fn aligned(self, block: usize, [height, width]: [usize; 2]) -> Self {
        let grown =
            |cells: Range<usize>, side: usize| cells.start / block * block..cells.end.next_multiple_of(block).min(side);
        Self::new(grown(self.rows(), height), grown(self.columns(), width))
    }

    /// The cells that make these, where each becomes a block, and `skip` of the first that they make are cut off.
    pub fn under(self, block: [usize; 2], skip: [usize; 2]) -> Self {
        let under = |cells: Range<usize>, axis: usize| {
            (cells.start + skip[axis]) / block[axis]..(cells.end + skip[axis]).div_ceil(block[axis])
        };
        Self::new(under(self.rows(), 0), under(self.columns(), 1))
    }

    pub fn halved(self) -> Self {
        Self { top: self.top / 2, left: self.left / 2, height: self.height / 2, width: self.width / 2 }
    }
}

pub(crate) struct Regions(Vec<Region>);

impl Regions {
    /// `sides` are those of the input.
    pub fn new(graph: &Graph, sides: [usize; 2], output: Region) -> Self {
        Self::widened(graph, sides, output, |_, region| region)
    }

    /// The same where a node reads for more cells than are wanted of it: for those that `widen` gives.
    pub fn widened(graph: &Graph, sides: [usize; 2], output: Region, widen: impl Fn(NodeId, Region) -> Region) -> Self {
        let mut needed = vec![None; graph.nodes().len()];
        needed[graph.output()] = Some(output);
        for (id, node) in graph.nodes().iter().enumerate().rev() {
            let own = widen(id, needed[id].expect("the output needs every node"));
            for &input in &node.inputs {
                let [height, width] = graph.sides(input, sides);
                let read = Region::new(node.op.reads(0, own.rows(), height), node.op.reads(1, own.columns(), width));
                needed[input] = Some(needed[input].map_or(read, |known: Region| known.hull(read)));
            }
        }
        Self(needed.into_iter().flatten().collect())
    }

    /// Every cell of every map, whether the output depends on it or not.
    pub fn whole(graph: &Graph, sides: [usize; 2]) -> Self {
        let maps = (0..graph.nodes().len()).map(|id| graph.sides(id, sides));
        Self(maps.map(|[height, width]| Region::new(0..height, 0..width)).collect())
    }

    pub fn of(&self, id: NodeId) -> Region {
        self.0[id]
    }
}
