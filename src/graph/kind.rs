//! [`NetKind`]: what a network takes and gives.

/// The colour of each site of an X-Trans network's cell, in reading order: 0 for red, 1 for green and 2 for blue.
pub(crate) const XTRANS_COLOURS: [[u8; 6]; 6] = [
    [1, 1, 0, 1, 1, 2],
    [1, 1, 2, 1, 1, 0],
    [2, 0, 1, 0, 2, 1],
    [1, 1, 2, 1, 1, 0],
    [1, 1, 0, 1, 1, 2],
    [0, 2, 1, 2, 0, 1],
];

/// What a network takes and gives. Its graph decides: the planes that go in, and the channels and sides that come out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum NetKind {
    /// Four planes in (R, G of the red row, G of the blue row, B); RGB at twice the sides out.
    Bayer,
    /// RGB in; RGB of the same size out.
    Linear,
    /// 36 planes in, one for each site of [`XTrans::STANDARD`](crate::XTrans::STANDARD) in reading order; RGB at six
    /// times the sides out.
    XTrans,
    /// Any other. It runs through [`infer`](crate::Denoiser::infer) and [`forward`](crate::Denoiser::forward), and
    /// takes no picture.
    Generic,
}

impl NetKind {
    /// The planes of the network's input. `Generic` gives 0: ask [`Net::planes`](crate::Net::planes).
    pub fn planes(self) -> usize {
        match self {
            Self::Bayer => 4,
            Self::Linear => 3,
            Self::XTrans => 36,
            Self::Generic => 0,
        }
    }

    /// Pixels along one side of a cell, the network's unit of input.
    pub fn cell_side(self) -> usize {
        match self {
            Self::Bayer => 2,
            Self::XTrans => 6,
            Self::Linear | Self::Generic => 1,
        }
    }

    /// Which of a picture's four black and white levels a plane has: its own, or for X-Trans its colour's.
    pub(crate) fn level_of(self, plane: usize) -> usize {
        if self == Self::XTrans { XTRANS_COLOURS.as_flattened()[plane].into() } else { plane }
    }

    /// The kind that takes these planes to RGB with so many pixels along a cell's side.
    pub(super) fn of_picture(planes: usize, cell_side: usize) -> Self {
        let fits = |kind: &Self| (kind.planes(), kind.cell_side()) == (planes, cell_side);
        [Self::Bayer, Self::Linear, Self::XTrans].into_iter().find(fits).unwrap_or(Self::Generic)
    }

    /// The values that come out for a cell: RGB for each of its pixels.
    pub(crate) fn head_outputs(self) -> usize {
        3 * self.cell_side() * self.cell_side()
    }
}

impl std::fmt::Display for NetKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Bayer => "Bayer",
            Self::Linear => "linear",
            Self::XTrans => "X-Trans",
            Self::Generic => "generic",
        })
    }
}
