//! From one grid to another. A unit has one word of its output.

use cubecl::prelude::*;

use super::epilogue::{Epilogue, finish, value_of, word_of};
use super::grid::{Grid, locate, own_place, own_word, position};
use super::launch::Word;

/// The parts of a resampling's two maps.
#[derive(CubeLaunch, CubeType)]
pub struct Parts {
    pub from_across: usize,
    pub down: usize,
    pub across: usize,
    /// In each part.
    pub blocks: usize,
}

/// Of a map, this unit's word of a cell.
#[cube]
fn word_at(
    map: &[Word],
    grid: &Grid,
    block: usize,
    member: usize,
    y: usize,
    x: usize,
    #[comptime] wide: usize,
) -> Word {
    map[(block * grid.span + position(grid, member, y, x)) * wide + own_word() % wide]
}

/// `table` says where the taps of each `[part][row]` begin, and then those of each `[part][column]`; the next one's
/// beginning is their end. A tap is a part, a cell and a weight.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn resample(
    input: &[Word],
    table: &[u32],
    addend: &[Word],
    mask: &[Word],
    output: &mut [Word],
    from: Grid,
    to: Grid,
    parts: Parts,
    epilogue: Epilogue,
    #[comptime] wide: usize,
) {
    let (member, y, x, real) = locate(&to, own_word() / wide);
    let (part, within) = (CUBE_POS_Y as usize / parts.blocks, CUBE_POS_Y as usize % parts.blocks);
    let mut word = Word::new(0u32);
    if real && part < parts.down * parts.across {
        let row = part / parts.across * to.height + y;
        let column = parts.down * to.height + part % parts.across * to.width + x;
        let mut sums = Array::<f32>::new(8usize);
        #[unroll]
        for index in 0..8usize {
            sums[index] = 0.0f32;
        }
        for down in range_stepped(table[row] as usize, table[row + 1] as usize, 3usize) {
            for across in range_stepped(table[column] as usize, table[column + 1] as usize, 3usize) {
                let block = (table[down] as usize * parts.from_across + table[across] as usize) * parts.blocks + within;
                let read =
                    word_at(input, &from, block, member, table[down + 1] as usize, table[across + 1] as usize, wide);
                let weight = f32::reinterpret(table[down + 2]) * f32::reinterpret(table[across + 2]);
                #[unroll]
                for index in 0..8usize {
                    sums[index] += weight * value_of(read, index);
                }
            }
        }
        word = finish(word_of(&sums), addend, mask, own_place(&to, wide), &epilogue);
    }
    output[own_place(&to, wide)] = word;
}

/// The 2x2 max pool from `large` to the `small` grid or, `backward`, the large map's share of the small one's `gradient`.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn max_pool(
    input: &[Word],
    gradient: &[Word],
    addend: &[Word],
    mask: &[Word],
    output: &mut [Word],
    large: Grid,
    small: Grid,
    to: Grid,
    epilogue: Epilogue,
    #[comptime] backward: bool,
    #[comptime] wide: usize,
) {
    let (member, y, x, real) = locate(&to, own_word() / wide);
    let (block, ratio) = (CUBE_POS_Y as usize, comptime![1 + usize::from(backward)]);
    let (top, left) = (y / ratio, x / ratio);
    let mut word = Word::new(0u32);
    if real {
        if top < small.height && left < small.width {
            let mut values = Array::<f32>::new(8usize);
            let mut winners = Array::<u32>::new(8usize);
            #[unroll]
            for phase in 0..4usize {
                let read = word_at(input, &large, block, member, 2 * top + phase / 2, 2 * left + phase % 2, wide);
                #[unroll]
                for index in 0..8usize {
                    if comptime![phase == 0] {
                        values[index] = value_of(read, index);
                        winners[index] = 0u32;
                    } else {
                        winners[index] = select(value_of(read, index) > values[index], phase as u32, winners[index]);
                        values[index] = max(value_of(read, index), values[index]);
                    }
                }
            }
            if backward {
                let given = word_at(gradient, &small, block, member, top, left, wide);
                #[unroll]
                for index in 0..8usize {
                    let wins = winners[index] as usize == y % 2 * 2 + x % 2;
                    values[index] = select(wins, value_of(given, index), 0.0f32);
                }
            }
            word = word_of(&values);
        }
        word = finish(word, addend, mask, own_place(&to, wide), &epilogue);
    }
    output[own_place(&to, wide)] = word;
}
