//! The colours of a mosaic's sites.

use crate::graph::{NetKind, XTRANS_COLOURS};

/// The colours of a mosaic's top-left 2x2 pixels, in reading order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Bayer {
    Rggb,
    Grbg,
    Gbrg,
    Bggr,
}

/// Where in Fujifilm's 6x6 pattern a mosaic begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct XTrans {
    row: usize,
    column: usize,
}

impl XTrans {
    /// The rows `GGRGGB`, `GGBGGR`, `BRGRBG`, `GGBGGR`, `GGRGGB` and `RBGBRG`.
    pub const STANDARD: Self = Self { row: 0, column: 0 };

    /// The pattern whose top-left 6x6 pixels have these colours, by row: 0 for red, 1 for green and 2 for blue.
    /// `None` if that is not X-Trans.
    pub fn from_colours(colours: [[u8; 6]; 6]) -> Option<Self> {
        (0..36).map(|at| Self { row: at / 6, column: at % 6 }).find(|pattern| pattern.colours() == colours)
    }

    /// The colours of its top-left 6x6 pixels.
    pub fn colours(self) -> [[u8; 6]; 6] {
        std::array::from_fn(|y| std::array::from_fn(|x| XTRANS_COLOURS[(self.row + y) % 6][(self.column + x) % 6]))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Pattern {
    Rgb,
    Bayer(Bayer),
    XTrans(XTrans),
}

impl Pattern {
    pub fn kind(self) -> NetKind {
        match self {
            Self::Rgb => NetKind::Linear,
            Self::Bayer(_) => NetKind::Bayer,
            Self::XTrans(_) => NetKind::XTrans,
        }
    }

    /// How many rows and columns before the picture the network's first cell begins.
    pub fn lead(self) -> [usize; 2] {
        match self {
            Self::Rgb | Self::Bayer(Bayer::Rggb) => [0, 0],
            Self::Bayer(Bayer::Grbg) => [0, 1],
            Self::Bayer(Bayer::Gbrg) => [1, 0],
            Self::Bayer(Bayer::Bggr) => [1, 1],
            Self::XTrans(XTrans { row, column }) => [row, column],
        }
    }

    /// The outermost pixels of a side about which the pattern is symmetric. For X-Trans that is every third one.
    pub fn mirrors(self, axis: usize, length: usize) -> [usize; 2] {
        let first = if matches!(self, Self::XTrans(_)) { (8 - self.lead()[axis]) % 3 } else { return [0, length - 1] };
        [first, first + (length - 1 - first) / 3 * 3]
    }
}
