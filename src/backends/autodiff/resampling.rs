//! [`Resampling`]: any linear map of cells that takes one axis at a time, and treats all channels alike.

use crate::graph::Window;

/// A cell that an output reads along one axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tap {
    pub part: usize,
    pub cell: usize,
    pub weight: f32,
}

/// The parts and the cells of a map along one axis. A map's part is `[down][across]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub parts: usize,
    pub cells: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub from: Span,
    pub to: Span,
    /// For each `[part][cell]` of the result.
    pub taps: Vec<Vec<Tap>>,
}

/// Down, then across.
#[derive(Clone, Debug)]
pub(crate) struct Resampling(pub [Axis; 2]);

impl Axis {
    /// Between maps of one part. `sources` gives the cells that an output reads, with their weights.
    pub(super) fn new(from: usize, to: usize, sources: impl Fn(usize) -> Vec<(usize, f32)>) -> Self {
        let taps = |at| sources(at).into_iter().map(|(cell, weight)| Tap { part: 0, cell, weight }).collect();
        Self {
            from: Span { parts: 1, cells: from },
            to: Span { parts: 1, cells: to },
            taps: (0..to).map(taps).collect(),
        }
    }

    pub(super) fn identity(side: usize) -> Self {
        Self::new(side, side, |at| vec![(at, 1.0)])
    }

    /// Makes a part of what each tap of a window reads.
    pub(super) fn unfolding(window: Window, from: usize, to: usize) -> Self {
        let sources = |index: usize| {
            Some(window.source(index % to, index / to)).filter(|&cell| cell < from).map(|cell| (cell, 1.0))
        };
        let flat = Self::new(from, window.kernel * to, |index| sources(index).into_iter().collect());
        Self { to: Span { parts: window.kernel, cells: to }, ..flat }
    }

    pub(super) fn transposed(&self) -> Self {
        let mut taps = vec![Vec::new(); self.from.parts * self.from.cells];
        for (index, sources) in self.taps.iter().enumerate() {
            let (part, cell) = (index / self.to.cells, index % self.to.cells);
            for tap in sources {
                taps[tap.part * self.from.cells + tap.cell].push(Tap { part, cell, weight: tap.weight });
            }
        }
        Self { from: self.to, to: self.from, taps }
    }
}

impl Resampling {
    /// The one that takes its result's gradient to its input's.
    pub(super) fn transposed(&self) -> Self {
        Self(self.0.each_ref().map(Axis::transposed))
    }
}
