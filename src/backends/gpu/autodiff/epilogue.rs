//! What every kernel does to its result: see [`Op`](crate::backends::autodiff::Op).

use cubecl::prelude::*;
use half::f16;

use super::launch::{Pair, Word, half_of, two_halves};
use crate::backends::gpu::words::{pair_of, vector_of};

/// Flags are 0 or 1. Without its flag, a buffer is a placeholder.
#[derive(CubeLaunch, CubeType)]
pub struct Epilogue {
    pub adds: u32,
    pub masks: u32,
    pub slope: f32,
}

#[cube]
pub fn added(first: Word, second: Word) -> Word {
    let mut lanes = Sequence::new();
    #[unroll]
    for lane in 0..4usize {
        lanes.push(u32::reinterpret(pair_of(first, lane) + pair_of(second, lane)));
    }
    vector_of::<u32, Const<4>>(lanes)
}

/// The values, times `slope` where their gates are not above zero.
#[cube]
pub fn sloped(values: Word, gates: Word, slope: f32) -> Word {
    let mut lanes = Sequence::new();
    #[unroll]
    for lane in 0..4usize {
        let (pair, open) =
            (pair_of(values, lane), pair_of(gates, lane).greater_than(&Pair::new(f16::cast_from(0.0f32))));
        lanes.push(u32::reinterpret(select_many(open, pair, pair * Pair::new(f16::cast_from(slope)))));
    }
    vector_of::<u32, Const<4>>(lanes)
}

/// The word to write at `at`.
#[cube]
pub fn finish(values: Word, addend: &[Word], mask: &[Word], at: usize, epilogue: &Epilogue) -> Word {
    let mut sum = values;
    if epilogue.adds != 0 {
        sum = added(values, addend[at]);
    }
    let mut gates = sum;
    if epilogue.masks != 0 {
        gates = mask[at];
    }
    sloped(sum, gates, epilogue.slope)
}

/// One of a word's eight values.
#[cube]
pub fn value_of(word: Word, #[comptime] index: usize) -> f32 {
    half_of(word.extract(comptime![index / 2]), comptime![index % 2])
}

#[cube]
pub fn word_of(values: &Array<f32>) -> Word {
    let mut word = Word::new(0u32);
    #[unroll]
    for lane in 0..4usize {
        word.insert(lane, two_halves(values[2 * lane], values[2 * lane + 1]));
    }
    word
}
