//! Functions of one value from each input, and their gradients. A unit has one word of its output.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use cubecl::prelude::*;

use super::epilogue::{Epilogue, finish, value_of, word_of};
use super::grid::{Grid, locate, own_place, own_word};
use super::launch::Word;
use crate::backends::autodiff::Function;
use crate::backends::gpu::nodes::function::UnaryKey;
use crate::backends::gpu::nodes::kernels::{binary, sigmoid, unary};
use crate::graph::{Binary, Unary};

/// A [`Function`], whatever its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Copy,
    Unary(UnaryKey),
    UnaryGradient(UnaryKey),
    Binary(Binary),
    ByFirst(Binary),
    BySecond(Binary),
}

impl Key {
    /// With the function's parameters.
    pub fn of(function: Function) -> (Self, [f32; 2]) {
        let parameters = |function| match function {
            Unary::LeakyRelu(slope) => [slope; 2],
            Unary::Clip(low, high) => [low, high],
            _ => [0.0; 2],
        };
        match function {
            Function::Copy => (Self::Copy, [0.0; 2]),
            Function::Unary(function) => (Self::Unary(UnaryKey(function)), parameters(function)),
            Function::UnaryGradient(function) => (Self::UnaryGradient(UnaryKey(function)), parameters(function)),
            Function::Binary(function) => (Self::Binary(function), [0.0; 2]),
            Function::BinaryGradient { function, second: false } => (Self::ByFirst(function), [0.0; 2]),
            Function::BinaryGradient { function, second: true } => (Self::BySecond(function), [0.0; 2]),
        }
    }
}

#[cube]
pub fn silu_slope(x: f32) -> f32 {
    sigmoid(x) * (1.0f32 + x * (1.0f32 - sigmoid(x)))
}

#[cube]
fn bell(x: f32) -> f32 {
    FRAC_2_SQRT_PI * (-min(x * x, 80.0f32)).exp()
}

#[cube]
fn unary_slope(x: f32, first: f32, second: f32, #[comptime] key: UnaryKey) -> f32 {
    match comptime![key.0] {
        Unary::LeakyRelu(..) => select(x < 0.0f32, first, 1.0f32),
        Unary::Clip(..) => select(first <= x && x <= second, 1.0f32, 0.0f32),
        Unary::Sigmoid => sigmoid(x) * sigmoid(-x),
        Unary::Silu => silu_slope(x),
        Unary::Gelu => 0.5f32 * (1.0f32 + Erf::erf(x * FRAC_1_SQRT_2) + x * FRAC_1_SQRT_2 * bell(x * FRAC_1_SQRT_2)),
        Unary::Tanh => 4.0f32 * sigmoid(2.0f32 * x) * sigmoid(-2.0f32 * x),
        Unary::Erf => bell(x),
        Unary::Abs => select(x < 0.0f32, -1.0f32, select(x > 0.0f32, 1.0f32, 0.0f32)),
        Unary::Sign => 0.0f32.runtime(),
        Unary::Sqrt => 0.5f32 / x.sqrt(),
        Unary::Exp => x.exp(),
        Unary::Log => 1.0f32 / x,
        Unary::Reciprocal => -1.0f32 / (x * x),
        Unary::SignedRoot => select(x == 0.0f32, 0.0f32, 0.5f32 / x.abs().sqrt()),
        Unary::SignedSquare => 2.0f32 * x.abs(),
    }
}

#[cube]
fn by_first(a: f32, b: f32, gradient: f32, #[comptime] function: Binary) -> f32 {
    match function {
        Binary::Add => gradient,
        Binary::Sub => gradient,
        Binary::Mul => gradient * b,
        Binary::Div => gradient / b,
        Binary::Max => select(a >= b, gradient, 0.0f32),
        Binary::Min => select(a <= b, gradient, 0.0f32),
    }
}

#[cube]
fn by_second(a: f32, b: f32, gradient: f32, #[comptime] function: Binary) -> f32 {
    match function {
        Binary::Add => gradient,
        Binary::Sub => -gradient,
        Binary::Mul => gradient * a,
        Binary::Div => -gradient * a / b / b,
        Binary::Max => select(a < b, gradient, 0.0f32),
        Binary::Min => select(a > b, gradient, 0.0f32),
    }
}

#[cube]
fn evaluate(a: f32, b: f32, c: f32, first: f32, second: f32, #[comptime] key: Key) -> f32 {
    match key {
        Key::Copy => a,
        Key::Unary(function) => unary(a, first, second, function),
        Key::UnaryGradient(function) => b * unary_slope(a, first, second, function),
        Key::Binary(function) => binary(Vector::new(a), Vector::new(b), function).extract(0usize),
        Key::ByFirst(function) => by_first(a, b, c, function),
        Key::BySecond(function) => by_second(a, b, c, function),
    }
}

/// Channels past `channels` become zeros.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn pointwise(
    a: &[Word],
    b: &[Word],
    c: &[Word],
    addend: &[Word],
    mask: &[Word],
    output: &mut [Word],
    grid: Grid,
    channels: usize,
    first: f32,
    second: f32,
    epilogue: Epilogue,
    #[comptime] key: Key,
    #[comptime] wide: usize,
) {
    let (_, _, _, real) = locate(&grid, own_word() / wide);
    let (at, channel) = (own_place(&grid, wide), (CUBE_POS_Y as usize * wide + own_word() % wide) * 8);
    let mut word = Word::new(0u32);
    if real {
        let (x, y, z) = (a[at], b[at], c[at]);
        let mut values = Array::<f32>::new(8usize);
        #[unroll]
        for index in 0..8usize {
            let value = evaluate(value_of(x, index), value_of(y, index), value_of(z, index), first, second, key);
            values[index] = select(channel + index < channels, value, 0.0f32);
        }
        word = finish(word_of(&values), addend, mask, at, &epilogue);
    }
    output[at] = word;
}
