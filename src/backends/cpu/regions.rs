//! Which cells each layer must compute for the part of the output that is wanted.

use std::ops::Range;

use super::map::Region;
use super::winograd::BLOCK;
use crate::net::Net;

pub(super) struct Regions {
    pub input: Region,
    /// For each layer, whole blocks of its level as far as the level reaches. A cell that `output` does not depend on
    /// may come out wrong, since its inputs may have been left out.
    pub layers: Vec<Region>,
    pub output: Region,
}

impl Regions {
    pub fn new(net: &Net, height: usize, width: usize, output: Region) -> Self {
        let (input_rows, rows) = walk_back(net, height, output.rows());
        let (input_columns, columns) = walk_back(net, width, output.columns());
        let layers = rows.into_iter().zip(columns).map(|(rows, columns)| Region::new(rows, columns)).collect();
        Self { input: Region::new(input_rows, input_columns), layers, output }
    }
}

/// Along one axis of `side` cells: the input that is read, and what each layer computes.
fn walk_back(net: &Net, side: usize, mut needed: Range<usize>) -> (Range<usize>, Vec<Range<usize>>) {
    let mut computed = vec![0..0; net.layers().len()];
    // The deepest path needs all that the skips do.
    for (index, layer) in net.layers().iter().enumerate().rev() {
        let side = side >> net.level(index);
        if layer.pool {
            needed = needed.start * 2..needed.end * 2;
        }
        computed[index] = needed.start / BLOCK * BLOCK..side.min(needed.end.next_multiple_of(BLOCK));
        needed = with_border(needed, 0..side);
        if layer.up.is_some() {
            needed = needed.start / 2..needed.end.div_ceil(2);
        }
    }
    (needed, computed)
}

/// `cells` and one more on each side, as far as they lie `within`.
#[inline(always)]
pub(super) fn with_border(cells: Range<usize>, within: Range<usize>) -> Range<usize> {
    cells.start.saturating_sub(1).max(within.start)..within.end.min(cells.end + 1)
}
