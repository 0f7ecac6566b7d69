//! The normalisation over channels and the gate, and their gradients. A unit has one position, with all its words.

use cubecl::prelude::*;

use super::epilogue::{Epilogue, finish, value_of, word_of};
use super::grid::{Grid, locate};
use super::launch::Word;
use super::pointwise::silu_slope;
use crate::backends::gpu::nodes::kernels::sigmoid;

#[derive(CubeLaunch, CubeType)]
pub struct Cells {
    /// Of a part: its channels without padding, and its words with it.
    pub channels: usize,
    pub words: usize,
    /// With the padding of the whole map.
    pub output_words: usize,
    pub epsilon: f32,
}

/// Where a word of this unit's position lies.
#[cube]
fn place(grid: &Grid, word: usize, #[comptime] wide: usize) -> usize {
    (word / wide * grid.span + ABSOLUTE_POS_X as usize) * wide + word % wide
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
    #[comptime] wide: usize,
) {
    let (_, _, _, real) = locate(&grid, ABSOLUTE_POS_X as usize);
    let gates_at = cells.words * comptime![usize::from(gated)];
    let mut squares = 0.0f32;
    for word in 0..cells.words {
        let gates = input[place(&grid, gates_at + word, wide)];
        #[unroll]
        for index in 0..8usize {
            squares += value_of(gates, index) * value_of(gates, index);
        }
    }
    let factor = 1.0f32 / (squares / cells.channels as f32 + cells.epsilon).sqrt();
    let mut along = 0.0f32;
    if backward {
        for word in 0..cells.words {
            let (values, gates) = (input[place(&grid, word, wide)], input[place(&grid, gates_at + word, wide)]);
            let given = gradient[place(&grid, word, wide)];
            #[unroll]
            for index in 0..8usize {
                let normal = value_of(gates, index) * factor;
                along += normal * before_gate(value_of(given, index), value_of(values, index), normal, gated);
            }
        }
        along /= cells.channels as f32;
    }
    for target in 0..cells.output_words {
        let mut result = Word::new(0u32);
        if real && target < cells.words + gates_at * comptime![usize::from(backward)] {
            let word = target % cells.words;
            let (values, gates) = (input[place(&grid, word, wide)], input[place(&grid, gates_at + word, wide)]);
            let given = gradient[place(&grid, word, wide)];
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
            result = finish(word_of(&results), addend, mask, place(&grid, target, wide), &epilogue);
        }
        output[place(&grid, target, wide)] = result;
    }
}
