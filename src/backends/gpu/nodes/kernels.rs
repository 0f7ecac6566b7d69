//! A unit takes one quad of channels of one cell, in each block of channels that its cube has.

use cubecl::prelude::*;

use super::function::{Blueprint, Function, GLOBAL_UNITS, UnaryKey};
use crate::backends::gpu::launch::{Along, Sizes, input_pixel, source, write_answer};
use crate::backends::gpu::words::Quad;
use crate::graph::{Binary, Unary};

type Stored<F> = Vector<F, Const<4>>;

/// A cell of a map, the map's cells, and what its values are multiplied by when they are read.
#[derive(CubeType)]
struct Place {
    cell: usize,
    cells: usize,
    factor: f32,
}

#[cube]
fn index(place: &Place, quad: usize, #[comptime] plan: Blueprint) -> usize {
    let together = comptime![plan.quads_together()];
    (quad / together * place.cells + place.cell) * together + quad % together
}

#[cube]
fn read<F: Float>(map: &[Stored<F>], place: &Place, quad: usize, #[comptime] plan: Blueprint) -> Quad {
    Quad::cast_from(map[index(place, quad, plan)]) * Quad::new(place.factor)
}

#[cube]
fn read_channel<F: Float>(map: &[Stored<F>], place: &Place, channel: usize, #[comptime] plan: Blueprint) -> f32 {
    let quad = read::<F>(map, place, channel / 4, plan);
    let (low, high) = (
        select(channel & 1 == 0, quad.extract(0usize), quad.extract(1usize)),
        select(channel & 1 == 0, quad.extract(2usize), quad.extract(3usize)),
    );
    select(channel % 4 < 2, low, high)
}

/// This unit's row, its column and its quad within a block.
#[cube]
fn position(#[comptime] plan: Blueprint) -> (usize, usize, usize) {
    let together = comptime![plan.quads_together()];
    (ABSOLUTE_POS_Y as usize, ABSOLUTE_POS_X as usize / together, ABSOLUTE_POS_X as usize % together)
}

#[cube(launch_unchecked)]
pub(super) fn load<F: Float>(input: &[f32], output: &mut [Stored<F>], sizes: Sizes, #[comptime] plan: Blueprint) {
    let (y, x, within) = position(plan);
    if y < sizes.height && x < sizes.width {
        let quad = CUBE_POS_Z as usize * comptime![plan.quads_together()] + within;
        let place = Place { cell: y * sizes.width + x, cells: sizes.height * sizes.width, factor: 1.0f32 };
        output[index(&place, quad, plan)] = Stored::<F>::cast_from(input_pixel(input, &sizes, y, x, 4 * quad));
    }
}

#[cube(launch_unchecked)]
pub(super) fn store<F: Float>(input: &[Stored<F>], output: &mut [f32], sizes: Sizes, #[comptime] plan: Blueprint) {
    let (y, x, within) = position(plan);
    let quad = CUBE_POS_Z as usize * comptime![plan.quads_together()] + within;
    if y < sizes.height && x < sizes.width && 4 * quad < sizes.channels {
        let place = Place { cell: y * sizes.width + x, cells: sizes.height * sizes.width, factor: 1.0f32 };
        let values = read::<F>(input, &place, quad, plan);
        #[unroll]
        for lane in 0..4usize {
            if 4 * quad + lane < sizes.channels {
                write_answer(output, &sizes, values.extract(lane), 4 * quad + lane, y, x, 1usize);
            }
        }
    }
}

#[cube]
fn neutral(#[comptime] plan: Blueprint) -> f32 {
    f32::new(comptime![if plan.takes_maximum() { f32::MIN } else { 0.0 }])
}

#[cube]
fn combine(a: Quad, b: Quad, #[comptime] plan: Blueprint) -> Quad {
    if comptime![plan.takes_maximum()] { max(a, b) } else { a + b }
}

/// A cube takes one quad of channels.
#[cube(launch_unchecked)]
pub(super) fn global_pool<F: Float>(
    input: &[Stored<F>],
    factors: &[f32],
    output: &mut [Stored<F>],
    cells: usize,
    #[comptime] plan: Blueprint,
) {
    let mut partial = Shared::<[Quad]>::new_slice(GLOBAL_UNITS);
    let (unit, quad) = (UNIT_POS as usize, CUBE_POS_X as usize);
    let mut sum = Quad::new(neutral(plan));
    for cell in range_stepped(unit, cells, GLOBAL_UNITS) {
        sum = combine(sum, read::<F>(input, &Place { cell, cells, factor: factors[0] }, quad, plan), plan);
    }
    partial[unit] = sum;
    #[unroll]
    for round in 1..comptime![GLOBAL_UNITS.ilog2() as usize + 1] {
        sync_cube();
        if unit < comptime![GLOBAL_UNITS >> round] {
            partial[unit] = combine(partial[unit], partial[unit + comptime![GLOBAL_UNITS >> round]], plan);
        }
    }
    if unit == 0 {
        let factor = if comptime![plan.takes_maximum()] { factors[2] } else { factors[2] / cells as f32 };
        output[quad] = Stored::<F>::cast_from(partial[0] * Quad::new(factor));
    }
}

/// Over the channels from `first` to `end` of a cell: of their values, or of their squared distances from `centre`.
#[cube]
fn reduce<F: Float>(
    map: &[Stored<F>],
    place: &Place,
    first: usize,
    end: usize,
    centre: f32,
    #[comptime] squares: bool,
    #[comptime] plan: Blueprint,
) -> f32 {
    let mut sums = Quad::new(neutral(plan));
    for quad in first / 4..end.div_ceil(4) {
        let mut terms = read::<F>(map, place, quad, plan) - Quad::new(centre);
        if squares {
            terms *= terms;
        }
        #[unroll]
        for lane in 0..4usize {
            terms.insert(lane, select(4 * quad + lane - first < end - first, terms.extract(lane), neutral(plan)));
        }
        sums = combine(sums, terms, plan);
    }
    let (a, b, c, d) = (sums.extract(0usize), sums.extract(1usize), sums.extract(2usize), sums.extract(3usize));
    if comptime![plan.takes_maximum()] { max(max(a, b), max(c, d)) } else { (a + b + c + d) / (end - first) as f32 }
}

#[cube]
pub(in crate::backends::gpu) fn sigmoid(x: f32) -> f32 {
    1.0f32 / (1.0f32 + (-max(x, -80.0f32)).exp())
}

/// `first` and `second` are the function's parameters.
#[cube]
pub(in crate::backends::gpu) fn unary(x: f32, first: f32, second: f32, #[comptime] key: UnaryKey) -> f32 {
    match comptime![key.0] {
        Unary::LeakyRelu(..) => select(x < 0.0f32, x * first, x),
        Unary::Clip(..) => min(max(x, first), second),
        Unary::Sigmoid => sigmoid(x),
        Unary::Silu => x * sigmoid(x),
        Unary::Gelu => 0.5f32 * x * (1.0f32 + Erf::erf(x * std::f32::consts::FRAC_1_SQRT_2)),
        // Some drivers overflow on the way to 1.
        Unary::Tanh => clamp(x, -15.0f32, 15.0f32).tanh(),
        Unary::Erf => Erf::erf(x),
        Unary::Abs => x.abs(),
        Unary::Sign => select(x < 0.0f32, -1.0f32, select(x > 0.0f32, 1.0f32, x)),
        Unary::Sqrt => x.sqrt(),
        Unary::Exp => x.exp(),
        Unary::Log => x.ln(),
        Unary::Reciprocal => 1.0f32 / x,
        Unary::SignedRoot => select(x < 0.0f32, -x.abs().sqrt(), x.abs().sqrt()),
        Unary::SignedSquare => x * x.abs(),
    }
}

#[cube]
pub(in crate::backends::gpu) fn binary(a: Quad, b: Quad, #[comptime] function: Binary) -> Quad {
    match function {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Max => max(a, b),
        Binary::Min => min(a, b),
    }
}

/// An operand of arithmetic, which may have one cell or one channel.
#[cube]
fn operand<F: Float>(
    map: &[Stored<F>],
    own: &Place,
    factor: f32,
    quad: usize,
    #[comptime] repeats: [bool; 2],
    #[comptime] plan: Blueprint,
) -> Quad {
    let one_cell = comptime![repeats[0]];
    let place = Place { cell: select(one_cell, 0usize, own.cell), cells: select(one_cell, 1usize, own.cells), factor };
    if comptime![repeats[1]] {
        Quad::new(read::<F>(map, &place, 0, plan).extract(0usize))
    } else {
        read::<F>(map, &place, quad, plan)
    }
}

/// The first of the two cells that a resize reads, and the share of the second.
#[cube]
fn resized(along: &Along, at: usize) -> (usize, f32) {
    let (position, unit) = (at as f32 * along.stride as f32 + along.before as f32, along.block as f32);
    let position = clamp(position - unit, 0.0f32, (along.input - 1) as f32 * unit);
    let first = min(((position + 0.5f32) / unit) as usize, along.input - 1);
    (first, (position - first as f32 * unit) / unit)
}

#[cube]
fn padded(along: &Along, at: usize, #[comptime] reflects: bool) -> usize {
    let (before, last) = (along.before as usize, along.input - 1);
    let inside = select(at < before, select(reflects, before - at, 0usize), at - before);
    select(inside > last, select(reflects, 2 * last - inside, last), inside)
}

#[cube]
fn at_cell(down: &Along, across: &Along, y: usize, x: usize, factor: f32) -> Place {
    Place { cell: y * across.input + x, cells: down.input * across.input, factor }
}

/// A pooling, or a depthwise convolution with its bias.
#[cube]
#[allow(clippy::too_many_arguments)]
fn window<F: Float>(
    map: &[Stored<F>],
    values: &[Quad],
    down: &Along,
    across: &Along,
    y: usize,
    x: usize,
    quad: usize,
    factor: f32,
    #[comptime] plan: Blueprint,
) -> Quad {
    let (weighted, first) = (comptime![plan.function == Function::Depthwise], quad * (1 + down.kernel * across.kernel));
    let mut sum = if weighted { values[first] } else { Quad::new(neutral(plan)) };
    let mut count = 0.0f32;
    for dy in 0..down.kernel {
        for dx in 0..across.kernel {
            let (row, column) = (source(down, y, dy), source(across, x, dx));
            if row < down.input && column < across.input {
                let value = read::<F>(map, &at_cell(down, across, row, column, factor), quad, plan);
                sum = combine(
                    sum,
                    if weighted { value * values[first + 1 + dy * across.kernel + dx] } else { value },
                    plan,
                );
                count += 1.0f32;
            }
        }
    }
    if comptime![weighted || plan.takes_maximum()] { sum } else { sum / Quad::new(count) }
}

#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub(super) fn node<F: Float>(
    first: &[Stored<F>],
    second: &[Stored<F>],
    values: &[Quad],
    factors: &[f32],
    output: &mut [Stored<F>],
    sizes: Sizes,
    down: Along,
    across: Along,
    #[comptime] plan: Blueprint,
) {
    let (y, x, within) = position(plan);
    if y >= sizes.height || x >= sizes.width {
        terminate!();
    }
    let (cell, cells, factor) = (y * sizes.width + x, sizes.height * sizes.width, factors[0]);
    let (own, other) = (Place { cell, cells, factor }, Place { cell, cells, factor: factors[1] });
    let mut centre = 0.0f32;
    let mut inverse = 0.0f32;
    if comptime![matches!(plan.function, Function::Reduce(_) | Function::Normalise { centred: true })] {
        centre = reduce::<F>(first, &own, 0, sizes.inputs, 0.0f32, false, plan);
    }
    if comptime![matches!(plan.function, Function::Normalise { .. } | Function::Gate)] {
        let squares = reduce::<F>(first, &own, sizes.inputs - sizes.channels, sizes.inputs, centre, true, plan);
        inverse = (squares + sizes.epsilon).inverse_sqrt();
    }

    let together = comptime![plan.quads_together()];
    for quad in
        range_stepped(CUBE_POS_Z as usize * together + within, sizes.outputs / 4, CUBE_COUNT_Z as usize * together)
    {
        let mut result = Quad::new(0.0f32);
        if 4 * quad < sizes.channels {
            let whole = match comptime![plan.function] {
                Function::Binary(function, repeats) => binary(
                    operand::<F>(first, &own, factor, quad, comptime![repeats[0]], plan),
                    operand::<F>(second, &own, factors[1], quad, comptime![repeats[1]], plan),
                    function,
                ),
                Function::Affine => read::<F>(first, &own, quad, plan) * values[2 * quad] + values[2 * quad + 1],
                Function::Reduce(..) => Quad::new(centre),
                Function::Normalise { .. } => {
                    (read::<F>(first, &own, quad, plan) - Quad::new(centre)) * Quad::new(inverse)
                }
                Function::Pool(..) => window::<F>(first, values, &down, &across, y, x, quad, factor, plan),
                Function::Depthwise => {
                    let sum = window::<F>(first, values, &down, &across, y, x, quad, factor, plan);
                    let mut sum = max(sum, sum * Quad::new(sizes.slope));
                    if sizes.residual != 0.0f32 {
                        sum += read::<F>(second, &other, quad, plan);
                    }
                    max(sum, sum * Quad::new(sizes.late_slope))
                }
                Function::Resize { linear } => {
                    let (row, below) = resized(&down, y);
                    let (column, right) = resized(&across, x);
                    let mut sum = Quad::new(0.0f32);
                    #[unroll]
                    for corner in 0..comptime![if linear { 4usize } else { 1usize }] {
                        let (dy, dx) = comptime![(corner / 2, corner % 2)];
                        let place = at_cell(
                            &down,
                            &across,
                            min(row + dy, down.input - 1),
                            min(column + dx, across.input - 1),
                            factor,
                        );
                        let share = select(dy == 0, 1.0f32 - below, below) * select(dx == 0, 1.0f32 - right, right);
                        sum += read::<F>(first, &place, quad, plan) * Quad::new(select(linear, share, 1.0f32));
                    }
                    sum
                }
                Function::PadConstant => {
                    let (row, column) = (source(&down, y, 0), source(&across, x, 0));
                    let mut value = Quad::new(sizes.slope);
                    if row < down.input && column < across.input {
                        value = read::<F>(first, &at_cell(&down, &across, row, column, factor), quad, plan);
                    }
                    value
                }
                Function::PadWithCells { reflects } => {
                    let place =
                        at_cell(&down, &across, padded(&down, y, reflects), padded(&across, x, reflects), factor);
                    read::<F>(first, &place, quad, plan)
                }
                Function::Unary(..) | Function::PRelu | Function::Gate => read::<F>(first, &own, quad, plan),
                _ => Quad::new(0.0f32),
            };
            // What is done channel by channel. Those that only pad stay zero, since a convolution multiplies them.
            #[unroll]
            for lane in 0..4usize {
                let (channel, value) = (4 * quad + lane, whole.extract(lane));
                if channel < sizes.channels {
                    let value = match comptime![plan.function] {
                        Function::Unary(key) => unary(value, sizes.slope, sizes.late_slope, key),
                        Function::PRelu => select(value < 0.0f32, value * values[quad].extract(lane), value),
                        Function::Gate => {
                            let gate = read_channel::<F>(first, &own, sizes.channels + channel, plan) * inverse;
                            value * gate * sigmoid(gate)
                        }
                        Function::Gather => read_channel::<F>(first, &own, values[quad].extract(lane) as usize, plan),
                        Function::Concat => {
                            if channel < sizes.inputs {
                                read_channel::<F>(first, &own, channel, plan)
                            } else {
                                read_channel::<F>(second, &other, channel - sizes.inputs, plan)
                            }
                        }
                        Function::DepthToSpace(block) => {
                            let place = at_cell(&down, &across, y / block, x / block, factor);
                            read_channel::<F>(first, &place, (channel * block + y % block) * block + x % block, plan)
                        }
                        Function::SpaceToDepth(block) => {
                            let place = at_cell(
                                &down,
                                &across,
                                y * block + channel / block % block,
                                x * block + channel % block,
                                factor,
                            );
                            read_channel::<F>(first, &place, channel / comptime![block * block], plan)
                        }
                        _ => value,
                    };
                    result.insert(lane, value * factors[2]);
                }
            }
        }
        output[index(&own, quad, plan)] = Stored::<F>::cast_from(result);
    }
}
