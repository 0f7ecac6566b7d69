//! From one level to the next and back. A unit has one word of a block, which is its cube's y; `wide` words make a pixel.

use cubecl::prelude::*;

use super::grid::{Grid, locate, position};
use super::launch::{Pair, Word, gated};

/// Which word of its block this unit has.
#[cube]
pub fn own_word() -> usize {
    ABSOLUTE_POS_X as usize
}

/// The word of the large map that is one of the four above a word of the small one.
#[cube]
fn above(low: &Grid, high: &Grid, block: usize, phase: usize, #[comptime] wide: usize) -> usize {
    let (member, y, x, _) = locate(low, own_word() / wide);
    (block * high.span + position(high, member, 2 * y + phase / 2, 2 * x + phase % 2)) * wide + own_word() % wide
}

#[cube]
fn is_pixel(grid: &Grid, #[comptime] wide: usize) -> bool {
    let (_, _, _, real) = locate(grid, own_word() / wide);
    real
}

#[cube]
fn largest(map: &[Word], low: &Grid, high: &Grid, #[comptime] wide: usize) -> Word {
    let mut most = map[above(low, high, CUBE_POS_Y as usize, 0usize, wide)];
    #[unroll]
    for phase in 1..4usize {
        let word = map[above(low, high, CUBE_POS_Y as usize, phase, wide)];
        #[unroll]
        for lane in 0..4usize {
            let pair = max(Pair::reinterpret(most.extract(lane)), Pair::reinterpret(word.extract(lane)));
            most.insert(lane, u32::reinterpret(pair));
        }
    }
    most
}

/// The 2x2 max pool.
#[cube(launch_unchecked)]
pub fn pool(large: &[Word], small: &mut [Word], low: Grid, high: Grid, #[comptime] wide: usize) {
    let mut word = Word::new(0u32);
    if is_pixel(&low, wide) {
        word = largest(large, &low, &high, wide);
    }
    small[CUBE_POS_Y as usize * low.span * wide + own_word()] = word;
}

/// Adds a pooled map's gradient to the skip's, at the first largest pixel, and takes the sum back through the activation.
#[cube(launch_unchecked)]
pub fn unpool(
    large: &[Word],
    small_gradient: &[Word],
    large_gradient: &mut [Word],
    low: Grid,
    high: Grid,
    slope: f32,
    #[comptime] wide: usize,
) {
    if is_pixel(&low, wide) {
        let most = largest(large, &low, &high, wide);
        let mut unclaimed = small_gradient[CUBE_POS_Y as usize * low.span * wide + own_word()];
        #[unroll]
        for phase in 0..4usize {
            let at = above(&low, &high, CUBE_POS_Y as usize, phase, wide);
            let word = large[at];
            let mut gradient = large_gradient[at];
            #[unroll]
            for lane in 0..4usize {
                let (pair, rest) = (Pair::reinterpret(word.extract(lane)), Pair::reinterpret(unclaimed.extract(lane)));
                let (wins, zero) = (pair.equal(&Pair::reinterpret(most.extract(lane))), Pair::cast_from(0.0f32));
                let sum = Pair::reinterpret(gradient.extract(lane)) + select_many(wins, rest, zero);
                unclaimed.insert(lane, u32::reinterpret(select_many(wins, zero, rest)));
                gradient.insert(lane, gated(sum, pair, slope));
            }
            large_gradient[at] = gradient;
        }
    }
}

/// Depth to space: the small map holds the four phases one behind the other.
#[cube(launch_unchecked)]
pub fn spread(small: &[Word], large: &mut [Word], low: Grid, high: Grid, #[comptime] wide: usize) {
    let (member, y, x, real) = locate(&high, own_word() / wide);
    let mut word = Word::new(0u32);
    if real {
        let block = (y % 2 * 2 + x % 2) * CUBE_COUNT_Y as usize + CUBE_POS_Y as usize;
        word = small[(block * low.span + position(&low, member, y / 2, x / 2)) * wide + own_word() % wide];
    }
    large[CUBE_POS_Y as usize * high.span * wide + own_word()] = word;
}

/// Space to depth, which is the gradient of [`spread`]. The large map has `blocks`.
#[cube(launch_unchecked)]
pub fn collect(large: &[Word], small: &mut [Word], low: Grid, high: Grid, blocks: usize, #[comptime] wide: usize) {
    let block = CUBE_POS_Y as usize;
    let mut word = Word::new(0u32);
    if is_pixel(&low, wide) {
        word = large[above(&low, &high, block % blocks, block / blocks, wide)];
    }
    small[block * low.span * wide + own_word()] = word;
}
