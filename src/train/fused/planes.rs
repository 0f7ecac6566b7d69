//! Between f32 as Burn has it and f16 as the products have it.

use cubecl::prelude::*;

use super::grid::{Grid, locate};
use super::launch::{NOWHERE, Word, half_of, two_halves};
use super::resample::own_word;

/// Whether a value of this unit's word is one of the `channels`, and where it lies in `[member][plane][y][x]`. Each
/// plane has `cell` squared channels, which are the pixels of a cell.
#[cube]
fn planar(grid: &Grid, channels: usize, cell: usize, index: usize, #[comptime] wide: usize) -> (bool, usize) {
    let (member, y, x, real) = locate(grid, own_word() / wide);
    let channel = (CUBE_POS_Y as usize * wide + own_word() % wide) * 8 + index;
    // A cell's side is 1 or 2, so shifts and masks serve for division.
    let bit = cell - 1;
    let plane = (member * channels + channel) >> (2 * bit);
    let row = (plane * grid.height + y) * cell + ((channel >> 1) & bit);
    (real && channel < channels, (row * grid.width + x) * cell + (channel & bit))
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
    cell: usize,
    root: u32,
    #[comptime] wide: usize,
) {
    let mut word = Word::new(0u32);
    #[unroll]
    for lane in 0..4usize {
        let first = read(planes, planar(&grid, channels, cell, 2 * lane, wide), root);
        word.insert(lane, two_halves(first, read(planes, planar(&grid, channels, cell, 2 * lane + 1, wide), root)));
    }
    map[CUBE_POS_Y as usize * grid.span * wide + own_word()] = word;
}

#[cube(launch_unchecked)]
pub fn to_planes(map: &[Word], planes: &mut [f32], grid: Grid, channels: usize, cell: usize, #[comptime] wide: usize) {
    let word = map[CUBE_POS_Y as usize * grid.span * wide + own_word()];
    #[unroll]
    for index in 0..8usize {
        let (real, at) = planar(&grid, channels, cell, index, wide);
        if real {
            planes[at] = half_of(word.extract(comptime![index / 2]), comptime![index % 2]);
        }
    }
}

/// The value at a place of a table, or zero.
#[cube]
pub fn look_up(values: &[f32], place: u32) -> f32 {
    let mut value = 0.0f32;
    if place != NOWHERE {
        value = values[place as usize];
    }
    value
}

/// Puts the parameters where the products read them, two for each unit.
#[cube(launch_unchecked)]
pub fn pack(parameters: &[f32], places: &[u32], packed: &mut [u32]) {
    let at = ABSOLUTE_POS;
    if at < packed.len() {
        packed[at] = two_halves(look_up(parameters, places[2 * at]), look_up(parameters, places[2 * at + 1]));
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
