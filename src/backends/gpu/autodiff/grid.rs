//! How a batch of maps lies in memory.
//!
//! A map is `[block][position][channel]` in f16, with as many channels in a block as a fragment has columns. The
//! positions run through the whole batch, with one zero after each row and a row of zeros after each picture. A tap of
//! a 3x3 convolution is then a constant distance, and any run of positions is a fragment that needs no bounds check.
//! Every kernel writes the zeros of its own output.

use cubecl::prelude::*;

/// Margins and bodies are multiples of this many positions, the most that one plane takes at a time.
pub const ALIGNMENT: usize = 128;
/// Maps have a multiple of this many blocks, which is what a plane's weight gradient covers.
pub const GROUP: usize = 2;

/// The positions of a map.
#[derive(CubeLaunch, CubeType, Clone, Copy, Debug)]
pub struct Grid {
    pub batch: usize,
    pub height: usize,
    pub width: usize,
    /// Zeros before the first picture, and at least as many after the last.
    pub margin: usize,
    /// All positions of a block.
    pub span: usize,
}

impl Grid {
    pub fn of(batch: usize, height: usize, width: usize) -> Self {
        let margin = (width + 2).next_multiple_of(ALIGNMENT);
        let body = (batch * (height + 1) * (width + 1)).next_multiple_of(ALIGNMENT);
        Self { batch, height, width, margin, span: body + 2 * margin }
    }

    /// The positions between the margins.
    pub fn body(&self) -> usize {
        self.span - 2 * self.margin
    }

    pub fn arg(&self) -> GridLaunch {
        GridLaunch::new(self.batch, self.height, self.width, self.margin, self.span)
    }
}

/// A position's member of the batch, row and column, and whether it is a pixel at all.
#[cube]
pub fn locate(grid: &Grid, position: usize) -> (usize, usize, usize, bool) {
    let (line, x) = ((position - grid.margin) / (grid.width + 1), (position - grid.margin) % (grid.width + 1));
    let (member, y) = (line / (grid.height + 1), line % (grid.height + 1));
    (member, y, x, position >= grid.margin && member < grid.batch && y < grid.height && x < grid.width)
}

#[cube]
pub fn position(grid: &Grid, member: usize, y: usize, x: usize) -> usize {
    grid.margin + (member * (grid.height + 1) + y) * (grid.width + 1) + x
}

/// Where a word of a position lies. Its words are counted through all the blocks, each of which has `wide`.
#[cube]
pub fn place(grid: &Grid, position: usize, word: usize, #[comptime] wide: usize) -> usize {
    (word / wide * grid.span + position) * wide + word % wide
}

/// In a kernel where a unit has one word of a block, which is its cube's y: which word that is. A block's words are whole
/// cubes, so such a kernel needs no check of its own place.
#[cube]
pub fn own_word() -> usize {
    ABSOLUTE_POS_X as usize
}

/// Where that word lies in its map. `wide` words make a pixel of a block.
#[cube]
pub fn own_place(grid: &Grid, #[comptime] wide: usize) -> usize {
    CUBE_POS_Y as usize * grid.span * wide + own_word()
}
