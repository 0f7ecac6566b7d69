//! Between f32 as Burn has it and f16 as the products have it.

use cubecl::prelude::*;

use super::grid::{Grid, locate, own_place, own_word};
use super::launch::{Word, half_of, two_halves};

/// Whether a value of this unit's word is one of the `channels`, and where it lies in `[member][plane][y][x]`. Each
/// plane has `cell` squared channels, which are the pixels of a cell.
#[cube]
fn planar(
    grid: &Grid,
    channels: usize,
    #[comptime] cell: usize,
    index: usize,
    #[comptime] wide: usize,
) -> (bool, usize) {
    let (member, y, x, real) = locate(grid, own_word() / wide);
    let channel = (CUBE_POS_Y as usize * wide + own_word() % wide) * 8 + index;
    let plane = (member * channels + channel) / comptime![cell * cell];
    let row = (plane * grid.height + y) * cell + channel / cell % cell;
    (real && channel < channels, (row * grid.width + x) * cell + channel % cell)
}

#[cube]
fn read(planes: &[f32], place: (bool, usize), root: u32) -> f32 {
    let (real, at) = place;
    let mut value = 0.0f32;
    if real {
        value = planes[at];
    }
    select(root != 0, select(value < 0.0f32, -1.0f32, 1.0f32) * value.abs().sqrt(), value)
}

/// Makes a map of planes, or of their signed roots.
#[cube(launch_unchecked)]
pub fn to_map(
    planes: &[f32],
    map: &mut [Word],
    grid: Grid,
    channels: usize,
    root: u32,
    #[comptime] cell: usize,
    #[comptime] wide: usize,
) {
    let mut word = Word::new(0u32);
    #[unroll]
    for lane in 0..4usize {
        let first = read(planes, planar(&grid, channels, cell, 2 * lane, wide), root);
        word.insert(lane, two_halves(first, read(planes, planar(&grid, channels, cell, 2 * lane + 1, wide), root)));
    }
    map[own_place(&grid, wide)] = word;
}

#[cube(launch_unchecked)]
pub fn to_planes(
    map: &[Word],
    planes: &mut [f32],
    grid: Grid,
    channels: usize,
    #[comptime] cell: usize,
    #[comptime] wide: usize,
) {
    let word = map[own_place(&grid, wide)];
    #[unroll]
    for index in 0..8usize {
        let (real, at) = planar(&grid, channels, cell, index, wide);
        if real {
            planes[at] = half_of(word.extract(comptime![index / 2]), comptime![index % 2]);
        }
    }
}

/// The value that a filter's index stands for.
#[cube]
fn look_up(parameters: &[f32], constants: &[f32], count: usize, index: u32) -> f32 {
    if (index as usize) < count { parameters[index as usize] } else { constants[index as usize - count] }
}

/// Puts the `count` parameters and the constants where the products read them, two for each unit.
#[cube(launch_unchecked)]
pub fn pack(parameters: &[f32], constants: &[f32], places: &[u32], packed: &mut [u32], count: usize) {
    let at = ABSOLUTE_POS;
    if at < packed.len() {
        let first = look_up(parameters, constants, count, places[2 * at]);
        packed[at] = two_halves(first, look_up(parameters, constants, count, places[2 * at + 1]));
    }
}

/// Adds up each parameter's partial gradients. `runs` gives their first place, their distance and their number.
#[cube(launch_unchecked)]
pub fn gather(partial: &[f32], runs: &[u32], gradient: &mut [f32]) {
    let at = ABSOLUTE_POS;
    if at < gradient.len() {
        let (first, distance, count) = (runs[3 * at] as usize, runs[3 * at + 1] as usize, runs[3 * at + 2] as usize);
        let mut sum = 0.0f32;
        // Eight loads are in flight at a time.
        for eighth in 0..count.div_ceil(8) {
            #[unroll]
            for within in 0..8usize {
                let index = 8 * eighth + within;
                sum += select(index < count, partial[first + min(index, count - 1) * distance], 0.0f32);
            }
        }
        gradient[at] = sum;
    }
}
