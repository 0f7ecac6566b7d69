//! Small vectors, and arithmetic on eight f16 values at a time.

use cubecl::ir::dialect::vector::CompositeConstructOp;
use cubecl::prelude::*;
use half::f16;

/// Eight f16 values, as the widest load that every Vulkan device has.
pub(super) type Word = Vector<u32, Const<4>>;

pub(super) type Pair = Vector<f16, Const<2>>;

pub(super) type Wide = Vector<f32, Const<2>>;

pub(super) type Quad = Vector<f32, Const<4>>;

/// A word whose first f16 is 1 has this as its first u32.
pub(super) const F16_ONE: u32 = 0x3c00;

/// An index into a step's weights, none of which is this far in. Once the driver knows that adding a constant cannot
/// overflow it, a load needs no arithmetic for its address.
#[cube]
pub(super) fn narrow(at: usize) -> usize {
    at & 0x03ff_ffff
}

/// A vector of these values. Made by inserts, a kernel's vectors would take CubeCL seconds to compile.
#[cube]
#[allow(unused_variables)]
pub(super) fn vector_of<S: Scalar, N: Size>(lanes: Sequence<S>) -> Vector<S, N> {
    intrinsic!(|scope| {
        let lanes = lanes.into_iter().map(|lane| lane.read_value(scope)).collect();
        let kind = Vector::<S, N>::__expand_as_type(scope);
        scope.register_with_result(&CompositeConstructOp::new(scope.ctx_mut(), kind, lanes)).into()
    })
}

#[cube]
pub(super) fn two<S: Scalar>(first: S, second: S) -> Vector<S, Const<2>> {
    let mut lanes = Sequence::new();
    lanes.push(first);
    lanes.push(second);
    vector_of::<S, Const<2>>(lanes)
}

#[cube]
pub(super) fn four<S: Scalar>(first: S, second: S, third: S, fourth: S) -> Vector<S, Const<4>> {
    let mut lanes = Sequence::new();
    lanes.push(first);
    lanes.push(second);
    lanes.push(third);
    lanes.push(fourth);
    vector_of::<S, Const<4>>(lanes)
}

/// Two values, rounded to f16, as a quarter of a word.
#[cube]
pub(super) fn halves(first: f32, second: f32) -> u32 {
    u32::reinterpret(Pair::cast_from(two::<f32>(first, second)))
}

#[cube]
pub(super) fn pair_of(word: Word, #[comptime] lane: usize) -> Pair {
    Pair::reinterpret(word.extract(lane))
}

/// LeakyReLU.
#[cube]
pub(super) fn activate_quad(value: Quad, slope: f32) -> Quad {
    max(value, value * Quad::new(slope))
}

/// The same on eight values.
#[cube]
pub(super) fn activate(word: Word, slope: f32) -> Word {
    // In f32: an f16 slope would be off in the same direction in every step, and that adds up.
    let slope = Vector::<f32, Const<2>>::new(slope);
    let mut lanes = Sequence::new();
    #[unroll]
    for lane in 0..4usize {
        let pair = pair_of(word, lane);
        let sloped = Pair::cast_from(Vector::<f32, Const<2>>::cast_from(pair) * slope);
        lanes.push(u32::reinterpret(max(pair, sloped)));
    }
    vector_of::<u32, Const<4>>(lanes)
}

/// `word + factor other`, for a factor that is a power of two.
#[cube]
pub(super) fn add_scaled(word: Word, other: Word, factor: f32) -> Word {
    let factor = Pair::cast_from(Vector::<f32, Const<2>>::new(factor));
    let mut lanes = Sequence::new();
    #[unroll]
    for lane in 0..4usize {
        lanes.push(u32::reinterpret(fma(pair_of(other, lane), factor, pair_of(word, lane))));
    }
    vector_of::<u32, Const<4>>(lanes)
}

#[cube]
pub(super) fn larger(a: Word, b: Word) -> Word {
    let mut lanes = Sequence::new();
    #[unroll]
    for lane in 0..4usize {
        lanes.push(u32::reinterpret(max(pair_of(a, lane), pair_of(b, lane))));
    }
    vector_of::<u32, Const<4>>(lanes)
}
