//! [`Batch::loss`](crate::train::Batch::loss) and its gradient. A cube's y is a member of the batch.

use cubecl::prelude::*;

use super::launch::{UNITS, cube_sum, sum_of};
use crate::train::batch::{ERROR_FLOOR, GAMMA, TOE, TOE_SLOPE, UPPER_GAIN};
use crate::train::data::recipe::{Mix, Rgb, display_of, mix};

/// Pixels for each unit.
pub const TURNS: usize = 8;

/// How the head's output becomes the network's answer.
#[derive(CubeLaunch, CubeType)]
pub struct Answers {
    /// Of one member.
    pub pixels: usize,
    /// The batch's first recipe.
    pub first_recipe: usize,
    pub factor: f32,
    pub root: u32,
}

#[cube]
fn pixel(planes: &[f32], answers: &Answers, index: usize) -> Rgb {
    let at = CUBE_POS_Y as usize * 3 * answers.pixels + index;
    Rgb { r: planes[at], g: planes[at + answers.pixels], b: planes[at + 2 * answers.pixels] }
}

#[cube]
fn answer(head: f32, answers: &Answers) -> f32 {
    head * answers.factor * select(answers.root != 0, (head * answers.factor).abs(), 1.0f32)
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

/// The difference on the curve, times the curve's slope.
#[cube]
fn pull(actual: f32, wanted: f32) -> f32 {
    let slope = select(actual < TOE, TOE_SLOPE, UPPER_GAIN / GAMMA * max(actual, TOE).powf(1.0f32 / GAMMA - 1.0f32));
    (curve(actual) - curve(wanted)) * slope
}

/// Writes each cube's sum of squared errors.
#[cube(launch_unchecked)]
pub fn squares(heads: &[f32], clean: &[f32], recipes: &[u32], sums: &mut [f32], answers: Answers) {
    let display = display_of(recipes, answers.first_recipe + CUBE_POS_Y as usize);
    let mut sum = 0.0f32;
    for turn in 0..TURNS {
        let index = (CUBE_POS_X as usize * TURNS + turn) * UNITS + UNIT_POS as usize;
        if index < answers.pixels {
            let actual = shown(&pixel(heads, &answers, index), &answers, &display);
            let wanted = mix(&display, &pixel(clean, &answers, index));
            let (r, g) = (curve(actual.r) - curve(wanted.r), curve(actual.g) - curve(wanted.g));
            let b = curve(actual.b) - curve(wanted.b);
            sum += r * r + g * g + b * b;
        }
    }
    let total = cube_sum(sum);
    if UNIT_POS == 0 {
        sums[CUBE_POS] = total;
    }
}

#[cube]
fn through_answer(gradient: f32, head: f32, answers: &Answers) -> f32 {
    gradient * answers.factor * select(answers.root != 0, 2.0f32 * (head * answers.factor).abs(), 1.0f32)
}

/// Writes each member's mean squared error, and replaces the head's output by a multiple of its gradient: `state[0]`
/// times that of the loss, without the division by the number of values, which would take it below f16's range.
#[cube(launch_unchecked)]
pub fn gradient(
    heads: &mut [f32],
    clean: &[f32],
    recipes: &[u32],
    sums: &[f32],
    state: &[f32],
    errors: &mut [f32],
    answers: Answers,
) {
    let (member, cubes) = (CUBE_POS_Y as usize, CUBE_COUNT_X as usize);
    let error = sum_of(sums, member * cubes, cubes) / (3 * answers.pixels) as f32;
    if ABSOLUTE_POS_X == 0 {
        errors[member] = error;
    }
    let weight = state[0] / (error + ERROR_FLOOR);
    let display = display_of(recipes, answers.first_recipe + member);
    for turn in 0..TURNS {
        let index = (CUBE_POS_X as usize * TURNS + turn) * UNITS + UNIT_POS as usize;
        if index < answers.pixels {
            let head = pixel(&*heads, &answers, index);
            let (actual, wanted) = (shown(&head, &answers, &display), mix(&display, &pixel(clean, &answers, index)));
            let (r, g) = (weight * pull(actual.r, wanted.r), weight * pull(actual.g, wanted.g));
            let b = weight * pull(actual.b, wanted.b);
            let (at, next) = (member * 3 * answers.pixels + index, answers.pixels);
            heads[at] = through_answer(display.r.r * r + display.g.r * g + display.b.r * b, head.r, &answers);
            heads[at + next] = through_answer(display.r.g * r + display.g.g * g + display.b.g * b, head.g, &answers);
            heads[at + 2 * next] =
                through_answer(display.r.b * r + display.g.b * g + display.b.b * b, head.b, &answers);
        }
    }
}
