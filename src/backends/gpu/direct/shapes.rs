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

/// A plane's rows and blocks, largest first.
fn shapes(role: Role, sizes: &Sizes) -> Vec<[usize; 2]> {
    match role {
        Role::Gated => vec![[2, sizes.outputs / BLOCK]],
        Role::Plain if [sizes.inputs, sizes.outputs] == [BLOCK; 2] => vec![[2, 1]],
        Role::Plain | Role::Merge => vec![[4, 2], [4, 1], [2, 1]],
        Role::Last => vec![[4, 1]],
        Role::General => vec![[2, 2], [2, 1]],
        _ => vec![[2, 1]],
    }
}

impl Blueprint {
    /// The blueprint for a step whose map, in the largest tile, has these sizes: the first of its role's shapes that
    /// keeps the device busy.
    pub fn choose(work: Work, tail: Option<Work>, keeps: bool, sizes: &Sizes, emulated: bool) -> Self {
        let mut shapes = shapes(work.role, sizes);
        shapes.retain(|[_, blocks]| sizes.outputs.is_multiple_of(blocks * BLOCK));
        let planes =
            |[rows, blocks]: [usize; 2]| sizes.height * sizes.width * sizes.outputs / (rows * SIDE * blocks * BLOCK);
        let busy = shapes.iter().find(|&&shape| planes(shape) >= ENOUGH_PLANES);
        let &[rows, blocks] = busy.or(shapes.last()).expect("one block divides any step's outputs");
        let shallow = sizes.inputs == BLOCK && !matches!(work.role, Role::First | Role::General | Role::Head);
        let (down, across, rolled, masked, prefetches) = (2, 2, false, false, false);
        let plan =
            Self { work, tail, keeps, rows, blocks, down, across, rolled, masked, prefetches, shallow, emulated };
        let plan = if work.role == Role::Gated { plan.for_gated() } else { plan };
        // Emulated sums take shared memory, and a tail has many.
        if emulated && tail.is_some() { Self { down: 1, across: 2, ..plan } } else { plan }
    }

    /// The larger kernels are rolled, which costs under a tenth and keeps the driver's time over each near a second.
    fn for_gated(self) -> Self {
        let (column, halves) = (Self { down: 4, across: 1, ..self }, self.tail.map(|tail| tail.stride() == 2));
        match (self.blocks, halves) {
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
