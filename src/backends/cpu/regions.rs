//! Which cells of each map the wanted part of the output depends on.

use super::map::Region;
use crate::graph::{Graph, NodeId};

pub(super) struct Regions(Vec<Region>);

impl Regions {
    /// `sides` are those of the input.
    pub fn new(graph: &Graph, sides: [usize; 2], output: Region) -> Self {
        let mut needed = vec![None; graph.nodes().len()];
        needed[graph.output()] = Some(output);
        for (id, node) in graph.nodes().iter().enumerate().rev() {
            let own: Region = needed[id].expect("the output needs every node");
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
