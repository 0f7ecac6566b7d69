//! Products of fragments without matrices, so that any device can test the kernels. Its loops stay rolled, or a software
//! driver would take many minutes to compile one.

use cubecl::prelude::*;

use super::blueprint::PLANE;
use super::fragments::{Products, opaque_zero};
use crate::backends::gpu::words::{Quad, Wide, Word, four, pair_of};

#[cube]
fn array_of(words: &Sequence<Word>) -> Array<Word> {
    let mut array = Array::<Word>::new(words.len());
    #[unroll]
    for index in 0..words.len() {
        array[index] = *words.index(index);
    }
    array
}

/// The sum of the products of a line's values in two words.
#[cube]
fn dot(left: Word, #[comptime] left_line: usize, right: Word, #[comptime] right_line: usize) -> f32 {
    let mut sum = Wide::new(0.0f32);
    #[unroll]
    for lane in 0..2usize {
        sum += Wide::cast_from(pair_of(left, comptime![2 * lane + left_line]))
            * Wide::cast_from(pair_of(right, comptime![2 * right_line + lane]));
    }
    sum.extract(0usize) + sum.extract(1usize)
}

/// `lines` has two quads for each fragment of sums, and `stage` two words for each unit of the cube.
#[cube]
pub(super) fn multiply(
    lines: &mut Array<Quad>,
    stage: &mut [Word],
    cells: &Sequence<Word>,
    taps: &Sequence<Word>,
    #[comptime] products: Products,
) {
    let (unit, count, cells, taps) = (UNIT_POS as usize, taps.len(), array_of(cells), array_of(taps));
    let (rows, fragments) = comptime![(products.rows, products.fragments)];
    let zero = opaque_zero() as usize;
    for index in 0..zero + comptime![count * rows] {
        let (tap, row) = (index / rows, index % rows);
        let under = cells[row * comptime![products.row_step] + tap / fragments * comptime![products.tap_step]];
        sync_cube();
        stage[2 * unit + comptime![!products.upright as usize]] = under;
        stage[2 * unit + comptime![products.upright as usize]] = taps[tap];
        sync_cube();
        let at = 2 * (row * fragments + tap % fragments);
        for t in 0..zero + 4 {
            let (left, other) = (stage[2 * (unit / 4 * 4 + t)], unit / PLANE * PLANE + unit % 4 * 8 + t);
            let (even, odd) = (stage[2 * other + 1], stage[2 * other + 9]);
            #[unroll]
            for line in 0..2usize {
                lines[at + line] += four::<f32>(
                    dot(left, line, even, 0usize),
                    dot(left, line, odd, 0usize),
                    dot(left, line, even, 1usize),
                    dot(left, line, odd, 1usize),
                );
            }
        }
    }
}
