//! Which blueprint a step gets. This is a fixed rule, as measured on an H100.

use super::blueprint::{BLOCK, Blueprint, SIDE, Work};
use crate::backends::gpu::launch::{Fixed, Sizes};
use crate::graph::{Dense, Role};

/// As many as a large GPU runs at once.
const ENOUGH_PLANES: usize = 1024;

impl Work {
    pub fn of(role: Role, sizes: &Sizes, dense: &Dense, biased: bool, cell: usize) -> Self {
        Self {
            role,
            residual: role != Role::Gated && sizes.residual != 0.0,
            biased,
            cell,
            fixed: matches!(role, Role::Gated | Role::General | Role::Head).then(|| Fixed::of(sizes, dense)),
            answers: if role.writes_output() { (sizes.channels * cell * cell).div_ceil(SIDE) } else { 0 },
        }
    }
}

/// A plane's rows and blocks and a cube's splits, from the fewest planes to the most.
fn shapes(work: &Work, has_tail: bool, sizes: &Sizes) -> Vec<[usize; 3]> {
    match work.role {
        Role::Gated if sizes.outputs == 4 * BLOCK && !has_tail => vec![[2, 4, 1], [1, 4, 4]],
        Role::Gated => vec![[2, sizes.outputs / BLOCK, 1]],
        Role::Plain if [sizes.inputs, sizes.outputs] == [BLOCK; 2] => vec![[2, 1, 1]],
        Role::Plain => vec![[4, 2, 1], [4, 1, 1], [2, 1, 1], [4, 1, 2], [4, 1, 4]],
        Role::Merge => vec![[4, 2, 1], [4, 1, 1], [2, 1, 1], [4, 1, 2]],
        Role::Last => vec![[4, 1, 1]],
        Role::General => vec![[2, 2, 1], [2, 1, 1]],
        _ => vec![[2, 1, 1]],
    }
}

/// The tail of a wide block is a loop, or the two compilers would take over a second.
fn tail_groups(tail: &Work, blocks: usize) -> usize {
    let groups = tail.convolution().outputs / BLOCK;
    if blocks > 2 && groups.is_multiple_of(2) { 2 } else { groups }
}

impl Blueprint {
    /// The blueprint for a step whose map, in the largest tile, has these sizes: the first of its role's shapes that
    /// keeps the device busy.
    pub fn choose(work: Work, tail: Option<Work>, keeps: bool, sizes: &Sizes, emulated: bool) -> Self {
        let mut shapes = shapes(&work, tail.is_some(), sizes);
        let divides = |channels: usize, blocks: usize| blocks == 1 || channels.is_multiple_of(blocks * BLOCK);
        shapes.retain(|&[_, blocks, splits]| {
            divides(sizes.outputs, blocks) && divides(sizes.inputs, splits) && divides(sizes.low_inputs, splits)
        });
        // Where a step can be split, that is better than short planes.
        if shapes.iter().any(|&[.., splits]| splits > 1) {
            shapes.retain(|&shape| shape != [2, 1, 1]);
        }
        let enough = if work.role == Role::Gated { ENOUGH_PLANES / 2 } else { ENOUGH_PLANES };
        let values = sizes.height * sizes.width * sizes.outputs;
        let busy =
            shapes.iter().find(|[rows, blocks, splits]| values * splits / (rows * SIDE * blocks * BLOCK) >= enough);
        let &[rows, blocks, splits] = busy.or(shapes.last()).expect("one block divides any step's outputs");
        let plan = Self {
            work,
            tail,
            tail_groups: tail.map_or(0, |tail| tail_groups(&tail, blocks)),
            keeps,
            rows,
            blocks,
            down: 2,
            across: if splits > 1 && work.role == Role::Plain { 1 } else { 2 },
            splits,
            rolled: false,
            masked: false,
            prefetches: false,
            shallow: sizes.inputs == BLOCK && !matches!(work.role, Role::First | Role::General | Role::Head),
            emulated: None,
        };
        let plan = if work.role == Role::Gated { plan.for_gated() } else { plan };
        if emulated { plan.for_emulation() } else { plan }
    }

    /// Emulated sums take shared memory, of which a tail and splits leave little.
    fn for_emulation(self) -> Self {
        let plan = match (self.tail, self.splits) {
            (Some(_), _) => Self { down: 1, across: 2, ..self },
            (_, 1) => self,
            _ if self.work.role == Role::Merge => Self { rows: 1, ..self },
            _ => Self { rows: self.rows.min(2), down: 1, across: 1, ..self },
        };
        Self { emulated: Some(plan.units()), ..plan }
    }

    /// The larger kernels are rolled, which costs under a tenth and keeps the driver's time over each near a second.
    fn for_gated(self) -> Self {
        let (column, halves) = (Self { down: 4, across: 1, ..self }, self.tail.map(|tail| tail.stride() == 2));
        match (self.blocks, halves) {
            _ if self.splits > 1 => Self { across: 1, rolled: true, ..self },
            (1, None) => Self { masked: true, ..column },
            (1, Some(true)) => column,
            (1, Some(false)) => Self { masked: true, ..self },
            (2, None) => Self { rows: 3, across: 1, ..self },
            (2, Some(true)) => Self { rolled: true, ..self },
            (3, None) => Self { rolled: true, ..self },
            (_, None) => Self { rolled: true, masked: true, ..self },
            (_, Some(true)) => Self { rolled: true, ..column },
            // What an upsampling reads and writes pushes the weights out of the cache.
            (_, Some(false)) => Self { rolled: true, masked: true, prefetches: true, ..self },
        }
    }
}
