//! The kernels that are no matrix product. Each is inlined into a caller that is compiled for the instruction set.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::super::functions::{apply_binary, apply_unary, erf, exp, larger, sigmoid, silu, tanh};
use super::super::isa::LINE;
use super::grid::Grid;
use crate::backends::autodiff::{Function, Resampling};
use crate::graph::{Binary, Unary};

/// A map that is read.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub grid: Grid,
    pub floats: &'a [f32],
}

impl<'a> Source<'a> {
    #[inline(always)]
    pub fn positions(self, first: usize, count: usize) -> &'a [f32] {
        &self.floats[self.grid.at(first)..self.grid.at(first + count)]
    }

    #[inline(always)]
    pub fn cell(self, y: usize, x: usize) -> &'a [f32] {
        &self.floats[self.grid.cell(y, x)..][..self.grid.channels]
    }

    /// The cells under one of a 2x2 pool's.
    #[inline(always)]
    fn block(self, y: usize, x: usize) -> [&'a [f32]; 4] {
        let (y, x) = (2 * y, 2 * x);
        [self.cell(y, x), self.cell(y, x + 1), self.cell(y + 1, x), self.cell(y + 1, x + 1)]
    }
}

/// Adds to one cell, whose parts are `stride` floats long.
#[inline(always)]
pub(super) fn resample(table: &Resampling, from: Source, stride: usize, [y, x]: [usize; 2], to: &mut [f32]) {
    let ([down, across], mut parts) = (&table.0, to.chunks_exact_mut(stride));
    for rows in down.taps.iter().skip(y).step_by(down.to.cells) {
        for (columns, to) in across.taps.iter().skip(x).step_by(across.to.cells).zip(&mut parts) {
            for row in rows {
                for column in columns {
                    let (part, weight) = (row.part * across.from.parts + column.part, row.weight * column.weight);
                    let from = from.cell(row.cell, column.cell)[part * stride..].as_chunks::<LINE>().0;
                    for (to, from) in to.as_chunks_mut::<LINE>().0.iter_mut().zip(from) {
                        *to = lanes(
                            #[inline(always)]
                            |at| to[at] + weight * from[at],
                        );
                    }
                }
            }
        }
    }
}

#[inline(always)]
pub(super) fn max_pool(from: Source, [y, x]: [usize; 2], to: &mut [f32]) {
    let [a, b, c, d] = from.block(y, x);
    for ((to, (&a, &b)), (&c, &d)) in to.iter_mut().zip(a.iter().zip(b)).zip(c.iter().zip(d)) {
        *to = larger(larger(a, b), larger(c, d));
    }
}

#[inline(always)]
pub(super) fn max_pool_gradient(input: Source, gradient: Source, [y, x]: [usize; 2], to: &mut [f32]) {
    if y / 2 < gradient.grid.height && x / 2 < gradient.grid.width {
        let (block, own) = (input.block(y / 2, x / 2), y % 2 * 2 + x % 2);
        to.copy_from_slice(gradient.cell(y / 2, x / 2));
        for (phase, other) in block.into_iter().enumerate() {
            for ((to, &value), &other) in to.iter_mut().zip(block[own]).zip(other) {
                *to = if other > value || (other == value && phase < own) { 0.0 } else { *to };
            }
        }
    }
}

type Lanes = [f32; LINE];

/// One vector's worth of a function.
#[inline(always)]
fn lanes(value: impl Fn(usize) -> f32) -> Lanes {
    let mut values = [0.0; LINE];
    for (at, to) in values.iter_mut().enumerate() {
        *to = value(at);
    }
    values
}

#[inline(always)]
fn dot(a: &[Lanes], b: &[Lanes]) -> f32 {
    let mut sums = [0.0; LINE];
    for (a, b) in a.iter().zip(b) {
        sums = lanes(
            #[inline(always)]
            |at| sums[at] + a[at] * b[at],
        );
    }
    let quarter = |at: usize| (sums[at] + sums[at + 8]) + (sums[at + 4] + sums[at + 12]);
    (quarter(0) + quarter(2)) + (quarter(1) + quarter(3))
}

/// The normalisation of a cell's last part, and the gate.
#[derive(Clone, Copy)]
pub(super) struct Normaliser {
    pub epsilon: f32,
    pub gated: bool,
    /// Of a part, without padding.
    pub channels: usize,
}

impl Normaliser {
    /// The gated values, if any; those to be normalised; and their factor.
    #[inline(always)]
    fn split(self, cell: &[f32]) -> (&[Lanes], &[Lanes], f32) {
        let lines = cell.as_chunks().0;
        let (values, gates) = lines.split_at(if self.gated { lines.len() / 2 } else { 0 });
        (values, gates, (dot(gates, gates) / self.channels as f32 + self.epsilon).sqrt().recip())
    }

    #[inline(always)]
    pub fn forward(self, cell: &[f32], to: &mut [f32]) {
        let (values, gates, factor) = self.split(cell);
        for (line, (to, gates)) in to.as_chunks_mut().0.iter_mut().zip(gates).enumerate() {
            *to = match values.get(line) {
                Some(values) => lanes(
                    #[inline(always)]
                    |at| values[at] * silu(gates[at] * factor),
                ),
                None => lanes(
                    #[inline(always)]
                    |at| gates[at] * factor,
                ),
            };
        }
    }

    #[inline(always)]
    pub fn backward(self, cell: &[f32], gradient: &[f32], to: &mut [f32]) {
        let (values, gates, factor) = self.split(cell);
        let (to_values, to_gates) = to.as_chunks_mut::<LINE>().0.split_at_mut(values.len());
        for (line, (given, gates)) in gradient.as_chunks::<LINE>().0.iter().zip(gates).enumerate() {
            to_gates[line] = *given;
            if let Some(values) = values.get(line) {
                let normal = lanes(
                    #[inline(always)]
                    |at| gates[at] * factor,
                );
                let open = lanes(
                    #[inline(always)]
                    |at| sigmoid(normal[at]),
                );
                to_values[line] = lanes(
                    #[inline(always)]
                    |at| given[at] * normal[at] * open[at],
                );
                to_gates[line] = lanes(
                    #[inline(always)]
                    |at| given[at] * values[at] * silu_slope(normal[at], open[at]),
                );
            }
        }
        // In this order no product overflows, even for a cell of zeros.
        let along = dot(to_gates, gates) * factor / self.channels as f32;
        for (to, gates) in to_gates.iter_mut().zip(gates) {
            *to = lanes(
                #[inline(always)]
                |at| factor * (to[at] - gates[at] * factor * along),
            );
        }
    }
}

#[inline(always)]
fn silu_slope(x: f32, sigmoid: f32) -> f32 {
    sigmoid * (1.0 + x * (1.0 - sigmoid))
}

#[inline(always)]
fn unary_gradient(function: Unary, from: &[f32], gradient: &[f32], to: &mut [f32]) {
    macro_rules! slope {
        (|$x:ident| $slope:expr) => {
            for ((to, &$x), gradient) in to.iter_mut().zip(from).zip(gradient) {
                *to = gradient * $slope;
            }
        };
    }
    /// Stops short of the denormals.
    #[inline(always)]
    fn bell(x: f32) -> f32 {
        FRAC_2_SQRT_PI * exp(-(x * x).min(40.0))
    }
    match function {
        Unary::LeakyRelu(slope) => slope!(|x| if x < 0.0 { slope } else { 1.0 }),
        Unary::Clip(low, high) => slope!(|x| f32::from(low <= x && x <= high)),
        Unary::Sigmoid => slope!(|x| sigmoid(x) * sigmoid(-x)),
        Unary::Silu => slope!(|x| silu_slope(x, sigmoid(x))),
        Unary::Gelu => slope!(|x| 0.5 * (1.0 + erf(x * FRAC_1_SQRT_2) + x * FRAC_1_SQRT_2 * bell(x * FRAC_1_SQRT_2))),
        Unary::Tanh => slope!(|x| 1.0 - tanh(x) * tanh(x)),
        Unary::Erf => slope!(|x| bell(x)),
        Unary::Abs => slope!(|x| f32::from(x > 0.0) - f32::from(x < 0.0)),
        Unary::Sign => to.fill(0.0),
        Unary::Sqrt => slope!(|x| 0.5 / x.sqrt()),
        Unary::Exp => slope!(|x| exp(x)),
        Unary::Log => slope!(|x| 1.0 / x),
        Unary::Reciprocal => slope!(|x| -1.0 / (x * x)),
        Unary::SignedRoot => slope!(|x| if x == 0.0 { 0.0 } else { 0.5 / x.abs().sqrt() }),
        Unary::SignedSquare => slope!(|x| 2.0 * x.abs()),
    }
}

#[inline(always)]
fn binary_gradient(function: Binary, second: bool, [first, other, gradient]: [&[f32]; 3], to: &mut [f32]) {
    macro_rules! slopes {
        (|$a:pat_param, $b:pat_param| $by_first:expr, $by_second:expr) => {
            for (((to, &$a), &$b), gradient) in to.iter_mut().zip(first).zip(other).zip(gradient) {
                *to = gradient * if second { $by_second } else { $by_first };
            }
        };
    }
    match function {
        Binary::Add => slopes!(|_, _| 1.0, 1.0),
        Binary::Sub => slopes!(|_, _| 1.0, -1.0),
        Binary::Mul => slopes!(|a, b| b, a),
        Binary::Div => slopes!(|a, b| 1.0 / b, -a / b / b),
        Binary::Max => slopes!(|a, b| f32::from(a >= b), f32::from(a < b)),
        Binary::Min => slopes!(|a, b| f32::from(a <= b), f32::from(a > b)),
    }
}

/// Inputs that the function does not have may be anything.
#[inline(always)]
pub(super) fn pointwise(function: Function, inputs: [&[f32]; 3], to: &mut [f32]) {
    match function {
        Function::Copy => to.copy_from_slice(inputs[0]),
        Function::Unary(function) => apply_unary(function, inputs[0], to),
        Function::UnaryGradient(function) => unary_gradient(function, inputs[0], inputs[1], to),
        Function::Binary(function) => apply_binary(function, inputs[0], inputs[1], to),
        Function::BinaryGradient { function, second } => binary_gradient(function, second, inputs, to),
    }
}
