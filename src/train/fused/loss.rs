//! [`Batch::loss`](crate::train::Batch::loss) and its gradient. A cube's y is a member of the batch.

use cubecl::prelude::*;

use super::sums::{cube_sum, sum_of};
use crate::backends::gpu::autodiff::launch::UNITS;
use crate::train::batch::{ERROR_FLOOR, GAMMA, SHIFT_WEIGHT, TOE, TOE_SLOPE, UPPER_GAIN};
use crate::train::data::recipe::{Mix, Rgb, display_of, mix};

/// Pixels for each unit.
pub const TURNS: usize = 8;
/// The sums of a cube: of its squared differences, and of the differences in each colour.
pub const SUMS: usize = 4;

/// How the head's output becomes the network's answer.
#[derive(CubeLaunch, CubeType)]
pub struct Answers {
    /// Of one member.
    pub pixels: usize,
    pub width: usize,
    /// Of the clean crop, in whose middle the answer lies, and where it begins there.
    pub side: usize,
    pub corner: usize,
    /// The batch's first recipe.
    pub first_recipe: usize,
    pub factor: f32,
    pub squares: u32,
}

#[cube]
fn pixel(planes: &[f32], answers: &Answers, index: usize) -> Rgb {
    let at = CUBE_POS_Y as usize * 3 * answers.pixels + index;
    Rgb { r: planes[at], g: planes[at + answers.pixels], b: planes[at + 2 * answers.pixels] }
}

#[cube]
fn clean_pixel(clean: &[f32], answers: &Answers, index: usize) -> Rgb {
    let plane = answers.side * answers.side;
    let at =
        CUBE_POS_Y as usize * 3 * plane + answers.corner + index / answers.width * answers.side + index % answers.width;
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
pub fn add_up(heads: &[f32], clean: &[f32], recipes: &[u32], sums: &mut [f32], answers: Answers) {
    let display = display_of(recipes, answers.first_recipe + CUBE_POS_Y as usize);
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

/// Writes each member's mean squared error and loss, and replaces the head's output by a multiple of its gradient:
/// `state[0]` times that of the loss, without the division by the number of values, which would take it below f16's range.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn gradient(
    heads: &mut [f32],
    clean: &[f32],
    recipes: &[u32],
    sums: &[f32],
    state: &[f32],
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
    let weight = state[0] / cost;
    let display = display_of(recipes, answers.first_recipe + member);
    for turn in 0..TURNS {
        let index = (CUBE_POS_X as usize * TURNS + turn) * UNITS + UNIT_POS as usize;
        if index < answers.pixels {
            let head = pixel(&*heads, &answers, index);
            let (actual, wanted) =
                (shown(&head, &answers, &display), mix(&display, &clean_pixel(clean, &answers, index)));
            let (r, g) = (weight * pull(actual.r, wanted.r, shift.r), weight * pull(actual.g, wanted.g, shift.g));
            let b = weight * pull(actual.b, wanted.b, shift.b);
            let (at, next) = (member * 3 * answers.pixels + index, answers.pixels);
            heads[at] = through_answer(display.r.r * r + display.g.r * g + display.b.r * b, head.r, &answers);
            heads[at + next] = through_answer(display.r.g * r + display.g.g * g + display.b.g * b, head.g, &answers);
            heads[at + 2 * next] =
                through_answer(display.r.b * r + display.g.b * g + display.b.b * b, head.b, &answers);
        }
    }
}
