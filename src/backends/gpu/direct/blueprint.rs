//! The compile-time shape of a direct kernel, and which one a step gets.

use crate::backends::gpu::launch::{Fixed, Sizes};
use crate::graph::{Dense, Role};

/// The units of a plane, and the side of a fragment.
pub(super) const PLANE: usize = 32;
pub(super) const SIDE: usize = 16;

/// Channels in a block, which is two fragments. A map is `[block][y][x]` of four words.
pub(super) const BLOCK: usize = 32;

/// As many as a large GPU runs at once.
const ENOUGH_PLANES: usize = 1024;

/// What a step computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::backends::gpu) struct Work {
    pub role: Role,
    /// Whether a residual is added, other than a gated block's own.
    pub residual: bool,
    pub biased: bool,
    /// Pixels along a cell's side, in the network's output.
    pub cell: usize,
    /// All but the kernels for a plain 3x3 are compiled for one convolution.
    pub fixed: Option<Fixed>,
    /// The fragments of the network's output that the step writes.
    pub answers: usize,
}

/// A plane owns `rows` rows of 16 cells, by `blocks` blocks of outputs. A cube is `down` x `across` planes, which share
/// nothing but the cache. In a merge they are the four phases, and their cells lie two apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::backends::gpu) struct Blueprint {
    pub work: Work,
    /// The step that a gated block passes its result to.
    pub tail: Option<Work>,
    /// Whether the step's own result is stored.
    pub keeps: bool,
    pub rows: usize,
    pub blocks: usize,
    pub down: usize,
    pub across: usize,
    /// Whether a round of the loop takes one row of taps, and not all of them.
    pub rolled: bool,
    /// Whether the input is one block deep, and needs no loop.
    pub shallow: bool,
    /// Whether products are worked out without matrices, which lets any device test the kernels.
    pub emulated: bool,
    pub masked: bool,
    pub ahead: usize,
}

pub(in crate::backends::gpu) fn knob(name: &str) -> Option<Vec<usize>> {
    let text = std::env::var(format!("RAWBURN_X_{name}")).ok()?;
    Some(text.chars().map(|it| it.to_digit(10).unwrap() as usize).collect())
}

/// Rows, blocks and whether the loop is rolled; largest first, as measured on an H100.
fn shapes(role: Role, outputs: usize) -> Vec<(usize, usize, bool)> {
    match role {
        Role::Gated => vec![(2, outputs / BLOCK, outputs > BLOCK)],
        Role::Plain | Role::Merge => vec![(4, 2, false), (4, 1, false), (2, 1, false)],
        Role::First | Role::Last => vec![(4, 1, false)],
        Role::Head => vec![(2, 1, false)],
        _ => vec![(2, 2, false), (2, 1, false)],
    }
}

impl Blueprint {
    /// The blueprint for a step whose map, in the largest tile, has these sizes: the first of its role's shapes that
    /// keeps the device busy.
    pub fn choose(role: Role, sizes: &Sizes, dense: &Dense, biased: bool, cell: usize, emulated: bool) -> Self {
        let work = Work {
            role,
            residual: role != Role::Gated && sizes.residual != 0.0,
            biased,
            cell,
            fixed: matches!(role, Role::Gated | Role::General | Role::Head).then(|| Fixed::of(sizes, dense)),
            answers: if role.writes_output() { (sizes.channels * cell * cell).div_ceil(SIDE) } else { 0 },
        };
        let mut shapes = shapes(role, sizes.outputs);
        shapes.retain(|&(_, blocks, _)| sizes.outputs.is_multiple_of(blocks * BLOCK));
        let planes = |rows, blocks| sizes.height * sizes.width * sizes.outputs / (rows * SIDE * blocks * BLOCK);
        let busy = shapes.iter().find(|&&(rows, blocks, _)| planes(rows, blocks) >= ENOUGH_PLANES);
        let &(rows, blocks, rolled) = busy.or(shapes.last()).expect("one block divides any step's outputs");
        let shallow = sizes.inputs == BLOCK && !matches!(role, Role::First | Role::General | Role::Head);
        let (down, across) = if emulated && role == Role::Gated { (1, 1) } else { (2, 2) };
        let ahead = knob("AHEAD").map_or(1, |it| it[0]);
        let mut plan = Self {
            work,
            tail: None,
            keeps: true,
            rows,
            blocks,
            down,
            across,
            rolled,
            shallow,
            emulated,
            masked: false,
            ahead,
        };
        let name = format!("{role:?}").to_uppercase();
        if let Some(k) = knob(&format!("{name}{}", sizes.outputs)).or(knob(&name)) {
            (plan.rows, plan.down, plan.across, plan.rolled, plan.masked) = (k[0], k[2], k[3], k[4] == 1, k[5] == 1);
            if role != Role::Gated {
                plan.blocks = if sizes.outputs.is_multiple_of(k[1] * BLOCK) { k[1] } else { 1 };
            }
        }
        plan
    }

    /// The same gated block, going on to do what another blueprint does.
    pub fn with_tail(self, tail: &Self, keeps: bool) -> Self {
        let kind = if tail.work.role == Role::Head {
            "HEAD"
        } else if keeps {
            "DOWN"
        } else {
            "UP"
        };
        let mut plan = Self { tail: Some(tail.work), keeps, ..self };
        if let Some(k) = knob(&format!("{kind}{}", self.blocks * BLOCK)) {
            (plan.rows, plan.down, plan.across) = (k[0], k[1], k[2]);
        }
        plan
    }

    /// Where a tail's weights and biases begin.
    pub fn tail_at(&self) -> (usize, usize) {
        (self.blocks * (self.window_words(3) + self.fragments() * PLANE), 2 * self.blocks * BLOCK)
    }

    pub fn units(&self) -> usize {
        self.down * self.across * PLANE
    }

    /// The distance between a plane's cells.
    pub fn step(&self) -> usize {
        if self.work.role == Role::Merge { 2 } else { 1 }
    }

    pub fn height(&self) -> usize {
        self.down * self.rows
    }

    pub fn width(&self) -> usize {
        self.across * SIDE
    }

    /// Fragments of outputs in a plane.
    pub fn fragments(&self) -> usize {
        if self.work.role == Role::Head { 1 } else { 2 * self.blocks }
    }

    /// The rows of a window of this side that one round of the loop takes.
    pub fn taps_down(&self, side: usize) -> usize {
        if self.rolled { 1 } else { side }
    }

    /// The words of a plane's weights for one block of inputs under a window of this side.
    pub fn window_words(&self, side: usize) -> usize {
        2 * side * side * self.fragments() * PLANE
    }
}

impl Work {
    pub fn convolution(&self) -> Fixed {
        self.fixed.expect("the role's kernel is compiled for one convolution")
    }

    /// Fragments of inputs under the window.
    pub fn depth(&self) -> usize {
        let Fixed { window: [down, across], inputs, .. } = self.convolution();
        down.kernel * across.kernel * inputs / SIDE
    }
}
