//! Functions of one value, with no branch or call, so that a loop over them is vectorised.

use crate::graph::{Binary, Unary};

/// Within 2e-7 of the true value, from e^-87 to e^88, where it stops. A NaN stays one.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    exp_within(x.clamp(-87.0, 88.0), false)
}

/// `fused` is whether the caller is compiled with a fused multiply-add, which is a slow call otherwise.
#[inline(always)]
fn exp_within(x: f32, fused: bool) -> f32 {
    /// Adding this leaves the nearest whole number in the low bits, and the exponent's bias with it.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    /// The logarithm of 2, as a part that multiplies exactly and the rest.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const SERIES: [f32; 6] = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let mul_add = |a: f32, b: f32, c: f32| if fused { a.mul_add(b, c) } else { a * b + c };
    let rounded = mul_add(x, std::f32::consts::LOG2_E, ROUNDER);
    let whole = rounded - ROUNDER;
    let (r, mut series) = (mul_add(whole, -LN_2[1], mul_add(whole, -LN_2[0], x)), 1.0 / 720.0);
    for term in SERIES {
        series = mul_add(series, r, term);
    }
    series * f32::from_bits(rounded.to_bits() << 23)
}

/// One over the sigmoid. It stops at e^40, so that no quotient by it becomes a denormal.
#[inline(always)]
pub(super) fn odds(x: f32, fused: bool) -> f32 {
    1.0 + exp_within((-x).clamp(-40.0, 40.0), fused)
}

#[inline(always)]
pub(super) fn sigmoid(x: f32) -> f32 {
    1.0 / odds(x, false)
}

#[inline(always)]
pub(super) fn silu(x: f32) -> f32 {
    x / odds(x, false)
}

#[inline(always)]
pub(super) fn tanh(x: f32) -> f32 {
    let square = x * x;
    let series = x * (1.0 + square * (-1.0 / 3.0 + square * (2.0 / 15.0)));
    if square < 0.01 { series } else { 2.0 * sigmoid(2.0 * x) - 1.0 }
}

/// Formula 7.1.26 of Abramowitz and Stegun, and the series near zero, where that loses its relative accuracy.
#[inline(always)]
pub(super) fn erf(x: f32) -> f32 {
    let (t, square) = (1.0 / (1.0 + 0.327_591_1 * x.abs()), x * x);
    let tail = t * (0.254_829_6 + t * (-0.284_496_72 + t * (1.421_413_8 + t * (-1.453_152_1 + t * 1.061_405_4))));
    let series = x * std::f32::consts::FRAC_2_SQRT_PI * (1.0 + square * (-1.0 / 3.0 + square * 0.1));
    if square < 0.01 { series } else { (1.0 - tail * exp(-square.min(40.0))).copysign(x) }
}

/// The larger, or a NaN if either is one.
#[inline(always)]
pub(super) fn larger(a: f32, b: f32) -> f32 {
    if a > b || a.is_nan() { a } else { b }
}

#[inline(always)]
pub(super) fn leaky(x: f32, slope: f32) -> f32 {
    if x < 0.0 { x * slope } else { x }
}

#[inline(always)]
pub(super) fn signed_root(x: f32) -> f32 {
    x.abs().sqrt().copysign(x)
}

#[inline(always)]
pub(super) fn apply_unary(function: Unary, from: &[f32], to: &mut [f32]) {
    macro_rules! each {
        (|$x:ident| $value:expr) => {
            for (to, &$x) in to.iter_mut().zip(from) {
                *to = $value;
            }
        };
    }
    match function {
        Unary::LeakyRelu(slope) => each!(|x| leaky(x, slope)),
        Unary::Clip(low, high) => each!(|x| -larger(-larger(x, low), -high)),
        Unary::Sigmoid => each!(|x| sigmoid(x)),
        Unary::Silu => each!(|x| silu(x)),
        Unary::Gelu => each!(|x| 0.5 * x * (1.0 + erf(x * std::f32::consts::FRAC_1_SQRT_2))),
        Unary::Tanh => each!(|x| tanh(x)),
        Unary::Erf => each!(|x| erf(x)),
        Unary::Abs => each!(|x| x.abs()),
        Unary::Sign => each!(|x| if x == 0.0 { 0.0 } else { x.signum() }),
        Unary::Sqrt => each!(|x| x.sqrt()),
        Unary::Exp => each!(|x| if x > 88.0 { f32::INFINITY } else { exp(x) }),
        Unary::Log => each!(|x| x.ln()),
        Unary::Reciprocal => each!(|x| 1.0 / x),
        Unary::SignedRoot => each!(|x| signed_root(x)),
        Unary::SignedSquare => each!(|x| x * x.abs()),
    }
}

#[inline(always)]
pub(super) fn apply_binary(function: Binary, first: &[f32], second: &[f32], to: &mut [f32]) {
    macro_rules! each {
        (|$a:ident, $b:ident| $value:expr) => {
            for ((to, &$a), &$b) in to.iter_mut().zip(first).zip(second) {
                *to = $value;
            }
        };
    }
    match function {
        Binary::Add => each!(|a, b| a + b),
        Binary::Sub => each!(|a, b| a - b),
        Binary::Mul => each!(|a, b| a * b),
        Binary::Div => each!(|a, b| a / b),
        Binary::Max => each!(|a, b| larger(a, b)),
        Binary::Min => each!(|a, b| -larger(-a, -b)),
    }
}
