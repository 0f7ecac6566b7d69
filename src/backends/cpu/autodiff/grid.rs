//! How one member's map lies in memory: `[position][channel]`, with a zero after each row and a margin of zeros at each
//! end. A tap of a 3x3 convolution is then a constant distance, and any run of positions is a matrix.

use bytemuck::{Pod, Zeroable};

use super::super::isa::LINE;
use super::gemm::ROWS;
use crate::backends::autodiff::MapLayout;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Line([f32; LINE]);

#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub height: usize,
    pub width: usize,
    /// Floats at a position.
    pub channels: usize,
}

impl Grid {
    pub fn of(layout: &MapLayout) -> Self {
        Self { height: layout.sides[0], width: layout.sides[1], channels: layout.width() }
    }

    fn margin(&self) -> usize {
        self.width + 2
    }

    /// The positions between the margins, from which all others are counted.
    pub fn body(&self) -> usize {
        (self.height * (self.width + 1)).next_multiple_of(ROWS)
    }

    pub fn floats(&self) -> usize {
        (self.body() + 2 * self.margin()) * self.channels
    }

    /// Where a position's floats begin.
    #[inline(always)]
    pub fn at(&self, position: usize) -> usize {
        (self.margin() + position) * self.channels
    }

    #[inline(always)]
    pub fn cell(&self, y: usize, x: usize) -> usize {
        self.at(y * (self.width + 1) + x)
    }

    /// Where a tap of a kernel of this side reads, for a position.
    pub fn tap(&self, position: usize, side: usize, tap: usize) -> usize {
        self.at(position + tap / side * (self.width + 1) + tap % side) - side / 2 * (self.width + 2) * self.channels
    }

    /// The row and column of each position from `first` on, if it is a cell.
    #[inline(always)]
    pub fn cells(self, first: usize) -> impl Iterator<Item = Option<[usize; 2]>> {
        let start = [first / (self.width + 1), first % (self.width + 1)];
        let next = move |&[y, x]: &[usize; 2]| Some(if x == self.width { [y + 1, 0] } else { [y, x + 1] });
        std::iter::successors(Some(start), next)
            .map(move |[y, x]| (y < self.height && x < self.width).then_some([y, x]))
    }
}
