//! The normalisation over channels and the gate, and their gradients. A few units, its lanes, share the words of one
//! position.

use cubecl::prelude::*;

use super::epilogue::{Epilogue, finish, value_of, word_of};
use super::grid::{Grid, locate, place};
use super::launch::{UNITS, Word};
use super::pointwise::silu_slope;
use crate::backends::gpu::nodes::kernels::sigmoid;

const MOST_LANES: usize = 16;

#[derive(CubeLaunch, CubeType)]
pub struct Cells {
    /// Of a part: its channels without padding, and its words with it.
    pub channels: usize,
    pub words: usize,
    /// With the padding of the whole map.
    pub output_words: usize,
    pub epsilon: f32,
}

/// How many units take a position with so many words in a part.
pub fn lanes(words: usize, wide: usize) -> usize {
    (1 << words.trailing_zeros()).clamp(wide, MOST_LANES)
}

/// The sum of a value over this position's lanes. A cube's units are `[block][position][word]`, as a map is.
#[cube]
fn total(own: f32, #[comptime] lanes: usize, #[comptime] wide: usize) -> f32 {
    let (mut stage, block) = (Shared::<[f32]>::new_slice(UNITS), comptime![UNITS / lanes * wide]);
    stage[UNIT_POS as usize] = own;
    sync_cube();
    let (first, mut sum) = (UNIT_POS as usize % block / wide * wide, 0.0f32);
    #[unroll]
    for lane in 0..lanes {
        sum += stage[first + comptime![lane / wide * block + lane % wide]];
    }
    sum
}

/// The gradient of a normalised value, from that of the result.
#[cube]
fn before_gate(given: f32, value: f32, normal: f32, #[comptime] gated: bool) -> f32 {
    if gated { given * value * silu_slope(normal) } else { given }
}

/// If `gated`, the input's first part is the values and its second the gates. Only `backward` reads `gradient`.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn normalise(
    input: &[Word],
    gradient: &[Word],
    addend: &[Word],
    mask: &[Word],
    output: &mut [Word],
    grid: Grid,
    cells: Cells,
    epilogue: Epilogue,
    #[comptime] gated: bool,
    #[comptime] backward: bool,
    #[comptime] lanes: usize,
    #[comptime] wide: usize,
) {
    let (unit, positions) = (UNIT_POS as usize, comptime![UNITS / lanes]);
    // Spare cubes take the last position again, which is in the margin.
    let position = min(CUBE_POS * positions + unit / wide % positions, grid.span - 1);
    let lane = unit / comptime![positions * wide] * wide + unit % wide;
    let (_, _, _, real) = locate(&grid, position);
    let gates_at = cells.words * comptime![usize::from(gated)];
    let mut squares = 0.0f32;
    for word in range_stepped(lane, cells.words, lanes) {
        let gates = input[place(&grid, position, gates_at + word, wide)];
        #[unroll]
        for index in 0..8usize {
            squares += value_of(gates, index) * value_of(gates, index);
        }
    }
    let factor = 1.0f32 / (total(squares, lanes, wide) / cells.channels as f32 + cells.epsilon).sqrt();
    let mut along = 0.0f32;
    if backward {
        for word in range_stepped(lane, cells.words, lanes) {
            let (values, gates) =
                (input[place(&grid, position, word, wide)], input[place(&grid, position, gates_at + word, wide)]);
            let given = gradient[place(&grid, position, word, wide)];
            #[unroll]
            for index in 0..8usize {
                let normal = value_of(gates, index) * factor;
                along += normal * before_gate(value_of(given, index), value_of(values, index), normal, gated);
            }
        }
        along = total(along, lanes, wide) / cells.channels as f32;
    }
    for target in range_stepped(lane, cells.output_words, lanes) {
        let mut result = Word::new(0u32);
        if real && target < cells.words + gates_at * comptime![usize::from(backward)] {
            let word = target % cells.words;
            let (values, gates) =
                (input[place(&grid, position, word, wide)], input[place(&grid, position, gates_at + word, wide)]);
            let given = gradient[place(&grid, position, word, wide)];
            let mut results = Array::<f32>::new(8usize);
            #[unroll]
            for index in 0..8usize {
                let (value, normal) = (value_of(values, index), value_of(gates, index) * factor);
                if backward {
                    let by_gate = factor * (before_gate(value_of(given, index), value, normal, gated) - normal * along);
                    let by_value = value_of(given, index) * normal * sigmoid(normal);
                    results[index] = select(target < gates_at, by_value, by_gate);
                } else if gated {
                    results[index] = value * normal * sigmoid(normal);
                } else {
                    results[index] = normal;
                }
            }
            result = finish(word_of(&results), addend, mask, place(&grid, position, target, wide), &epilogue);
        }
        output[place(&grid, position, target, wide)] = result;
    }
}
