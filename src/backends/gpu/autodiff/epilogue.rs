//! What every kernel does to its result: see [`Op`](crate::backends::autodiff::Op).

use cubecl::prelude::*;
use half::f16;

use super::launch::{Pair, Word, half_of, two_halves};

/// Flags are 0 or 1. Without its flag, a buffer is a placeholder.
#[derive(CubeLaunch, CubeType)]
pub struct Epilogue {
    pub adds: u32,
    pub masks: u32,
    pub slope: f32,
}

/// The word to write at `at`.
#[cube]
pub fn finish(values: Word, addend: &[Word], mask: &[Word], at: usize, epilogue: &Epilogue) -> Word {
    let mut added = Word::new(0u32);
    let mut given = Word::new(0u32);
    if epilogue.adds != 0 {
        added = addend[at];
    }
    if epilogue.masks != 0 {
        given = mask[at];
    }
    let mut word = Word::new(0u32);
    #[unroll]
    for lane in 0..4usize {
        let sum = Pair::reinterpret(values.extract(lane)) + Pair::reinterpret(added.extract(lane));
        let gates = Pair::reinterpret(select(epilogue.masks != 0, given.extract(lane), u32::reinterpret(sum)));
        let open = gates.greater_than(&Pair::new(f16::cast_from(0.0f32)));
        word.insert(lane, u32::reinterpret(select_many(open, sum, sum * Pair::new(f16::cast_from(epilogue.slope)))));
    }
    word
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
