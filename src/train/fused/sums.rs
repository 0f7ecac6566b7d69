//! Sums over a cube.

use cubecl::prelude::*;

use crate::backends::gpu::autodiff::launch::UNITS;

/// The sum of every unit's value, for every unit. The cube has [`UNITS`] of them, and all must call this.
#[cube]
pub fn cube_sum(value: f32) -> f32 {
    let mut shared = Shared::<[f32]>::new_slice(UNITS);
    let unit = UNIT_POS as usize;
    shared[unit] = value;
    #[unroll]
    for round in 0..comptime![UNITS.ilog2() as usize] {
        let half = comptime![UNITS >> (round + 1)];
        sync_cube();
        if unit < half {
            let other = shared[unit + half];
            shared[unit] += other;
        }
    }
    sync_cube();
    shared[0]
}

/// The sum of `count` values from `first` on, for every unit of a cube.
#[cube]
pub fn sum_of(values: &[f32], first: usize, count: usize) -> f32 {
    let mut sum = 0.0f32;
    for at in range_stepped(UNIT_POS as usize, count, UNITS) {
        sum += values[first + at];
    }
    cube_sum(sum)
}
