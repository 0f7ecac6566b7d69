//! [`Batch::loss`](crate::train::Batch::loss) and its gradient. A cube's y is a member of the batch.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::sums::{cube_sum, sum_of};
use crate::backends::gpu::autodiff::launch::{UNITS, rows_of, scalars, units};
use crate::train::batch::{ERROR_FLOOR, GAMMA, SHIFT_WEIGHT, TOE, TOE_SLOPE, UPPER_GAIN};
use crate::train::data::recipe::{Mix, Rgb, mix, read_mix};

/// Pixels for each unit.
const TURNS: usize = 8;
/// The sums of a cube: of its squared differences, and of the differences in each colour.
const SUMS: usize = 4;

/// How the head's output becomes the network's answer.
#[derive(CubeLaunch, CubeType, Clone, Copy)]
pub struct Answers {
    /// Of one member.
    pub pixels: usize,
    pub width: usize,
    /// Of the clean crop, in whose middle the answer lies, and where it begins there.
    pub clean_pixels: usize,
    pub clean_width: usize,
    pub corner: usize,
    /// Where the first member's matrix to sRGB lies, and the words from one to the next.
    pub first_matrix: usize,
    pub matrix_stride: usize,
    pub factor: f32,
    pub squares: u32,
}

/// What a batch's loss reads and writes.
pub struct Buffers<'a> {
    pub heads: &'a Handle,
    pub clean: &'a Handle,
    pub matrices: &'a Handle,
    /// Its first value is the gradient's multiple.
    pub scale: &'a Handle,
    /// Scratch of [`sums_bytes`].
    pub sums: &'a Handle,
    pub gradient: &'a Handle,
    pub errors: &'a Handle,
    pub losses: &'a Handle,
}

pub fn cubes_a_member(pixels: usize) -> usize {
    pixels.div_ceil(TURNS * UNITS)
}

pub fn sums_bytes(batch: usize, pixels: usize) -> usize {
    4 * SUMS * batch * cubes_a_member(pixels)
}

/// Writes each member's mean squared error and loss, and a multiple of the gradient of the head's output: the scale times
/// half that of its own loss, without the division by the number of values, which would take it below f16's range.
///
/// # Safety
///
/// Each buffer holds what `answers` says, for every member.
pub unsafe fn score(client: &Client, batch: usize, answers: Answers, buffers: &Buffers) {
    let Answers { pixels, width, clean_pixels, clean_width, corner, first_matrix, matrix_stride, factor, squares } =
        answers;
    let answers = || {
        AnswersLaunch::new(
            pixels,
            width,
            clean_pixels,
            clean_width,
            corner,
            first_matrix,
            matrix_stride,
            factor,
            squares,
        )
    };
    let count = || rows_of(pixels.div_ceil(TURNS), batch);
    let [heads, clean, matrices, sums] =
        [buffers.heads, buffers.clean, buffers.matrices, buffers.sums].map(|handle| move || scalars(handle));
    let [scale, slopes, errors, losses] =
        [buffers.scale, buffers.gradient, buffers.errors, buffers.losses].map(scalars);
    // SAFETY: the caller vouches for the buffers.
    unsafe {
        add_up::launch_unchecked(client, count(), units(), heads(), clean(), matrices(), sums(), answers());
        gradient::launch_unchecked(
            client,
            count(),
            units(),
            heads(),
            clean(),
            matrices(),
            sums(),
            scale,
            slopes,
            errors,
            losses,
            answers(),
        );
    }
}

#[cube]
fn display_of(matrices: &[u32], answers: &Answers) -> Mix {
    read_mix(matrices, answers.first_matrix + CUBE_POS_Y as usize * answers.matrix_stride)
}

#[cube]
fn pixel(planes: &[f32], answers: &Answers, index: usize) -> Rgb {
    let at = CUBE_POS_Y as usize * 3 * answers.pixels + index;
    Rgb { r: planes[at], g: planes[at + answers.pixels], b: planes[at + 2 * answers.pixels] }
}

#[cube]
fn clean_pixel(clean: &[f32], answers: &Answers, index: usize) -> Rgb {
    let (plane, within) = (answers.clean_pixels, index / answers.width * answers.clean_width + index % answers.width);
    let at = CUBE_POS_Y as usize * 3 * plane + answers.corner + within;
    Rgb { r: clean[at], g: clean[at + plane], b: clean[at + 2 * plane] }
}

#[cube]
fn answer(head: f32, answers: &Answers) -> f32 {
    head * answers.factor * select(answers.squares != 0, (head * answers.factor).abs(), 1.0f32)
}

#[cube]
fn shown(head: &Rgb, answers: &Answers, display: &Mix) -> Rgb {
    mix(display, &Rgb { r: answer(head.r, answers), g: answer(head.g, answers), b: answer(head.b, answers) })
}

/// The sRGB curve, with its straight toe carried on below zero.
#[cube]
fn curve(x: f32) -> f32 {
    select(x >= TOE, UPPER_GAIN * (max(x, TOE).powf(1.0f32 / GAMMA) - 1.0f32) + 1.0f32, x * TOE_SLOPE)
}

/// The difference on the curve and the weighted shift of the whole crop, times the curve's slope.
#[cube]
fn pull(actual: f32, wanted: f32, shift: f32) -> f32 {
    let slope = select(actual < TOE, TOE_SLOPE, UPPER_GAIN / GAMMA * max(actual, TOE).powf(1.0f32 / GAMMA - 1.0f32));
    (curve(actual) - curve(wanted) + SHIFT_WEIGHT * shift) * slope
}

/// Sums lie as `[member][which][cube]`. This is where a run of cubes begins.
#[cube]
fn first_sum(#[comptime] which: usize) -> usize {
    (CUBE_POS_Y as usize * SUMS + which) * CUBE_COUNT_X as usize
}

#[cube]
fn write_sum(sums: &mut [f32], value: f32, #[comptime] which: usize) {
    let total = cube_sum(value);
    if UNIT_POS == 0 {
        sums[first_sum(which) + CUBE_POS_X as usize] = total;
    }
}

/// Over the member's pixels.
#[cube]
fn mean(sums: &[f32], answers: &Answers, #[comptime] which: usize) -> f32 {
    sum_of(sums, first_sum(which), CUBE_COUNT_X as usize) / answers.pixels as f32
}

/// Writes each cube's [`SUMS`].
#[cube(launch_unchecked)]
fn add_up(heads: &[f32], clean: &[f32], matrices: &[u32], sums: &mut [f32], answers: Answers) {
    let display = display_of(matrices, &answers);
    let mut squares = 0.0f32;
    let mut red = 0.0f32;
    let mut green = 0.0f32;
    let mut blue = 0.0f32;
    for turn in 0..TURNS {
        let index = (CUBE_POS_X as usize * TURNS + turn) * UNITS + UNIT_POS as usize;
        if index < answers.pixels {
            let actual = shown(&pixel(heads, &answers, index), &answers, &display);
            let wanted = mix(&display, &clean_pixel(clean, &answers, index));
            let (r, g) = (curve(actual.r) - curve(wanted.r), curve(actual.g) - curve(wanted.g));
            let b = curve(actual.b) - curve(wanted.b);
            squares += r * r + g * g + b * b;
            red += r;
            green += g;
            blue += b;
        }
    }
    write_sum(sums, squares, 0usize);
    write_sum(sums, red, 1usize);
    write_sum(sums, green, 2usize);
    write_sum(sums, blue, 3usize);
}

#[cube]
fn through_answer(gradient: f32, head: f32, answers: &Answers) -> f32 {
    gradient * answers.factor * select(answers.squares != 0, 2.0f32 * (head * answers.factor).abs(), 1.0f32)
}

#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
fn gradient(
    heads: &[f32],
    clean: &[f32],
    matrices: &[u32],
    sums: &[f32],
    scale: &[f32],
    slopes: &mut [f32],
    errors: &mut [f32],
    losses: &mut [f32],
    answers: Answers,
) {
    let (member, error) = (CUBE_POS_Y as usize, mean(sums, &answers, 0usize) / 3.0f32);
    let shift =
        Rgb { r: mean(sums, &answers, 1usize), g: mean(sums, &answers, 2usize), b: mean(sums, &answers, 3usize) };
    let cost =
        error + SHIFT_WEIGHT * (shift.r * shift.r + shift.g * shift.g + shift.b * shift.b) / 3.0f32 + ERROR_FLOOR;
    if ABSOLUTE_POS_X == 0 {
        errors[member] = error;
        losses[member] = cost.ln();
    }
    let weight = scale[0] / cost;
    let display = display_of(matrices, &answers);
    for turn in 0..TURNS {
        let index = (CUBE_POS_X as usize * TURNS + turn) * UNITS + UNIT_POS as usize;
        if index < answers.pixels {
            let head = pixel(heads, &answers, index);
            let (actual, wanted) =
                (shown(&head, &answers, &display), mix(&display, &clean_pixel(clean, &answers, index)));
            let (r, g) = (weight * pull(actual.r, wanted.r, shift.r), weight * pull(actual.g, wanted.g, shift.g));
            let b = weight * pull(actual.b, wanted.b, shift.b);
            let (at, next) = (member * 3 * answers.pixels + index, answers.pixels);
            slopes[at] = through_answer(display.r.r * r + display.g.r * g + display.b.r * b, head.r, &answers);
            slopes[at + next] = through_answer(display.r.g * r + display.g.g * g + display.b.g * b, head.g, &answers);
            slopes[at + 2 * next] =
                through_answer(display.r.b * r + display.g.b * g + display.b.b * b, head.b, &answers);
        }
    }
}
