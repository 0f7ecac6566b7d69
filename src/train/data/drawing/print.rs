//! Text in made-up letters, each a few stems, bars and bowls between the same rules.

use std::f32::consts::TAU;

use rand::RngExt;
use rand::rngs::StdRng;

use super::canvas::{CANVAS, Canvas, Colour, Ink, Point};
use super::colour;
use crate::train::data::picture_set::Picture;
use crate::train::data::random::{bernoulli, between, by_octaves};

/// From one letter to the next and from one line to the next, in heights of a letter.
const ADVANCE: f32 = 0.85;
const LEADING: f32 = 1.5;

pub struct Paragraph {
    pub corner: Point,
    pub angle: f32,
    /// A letter's height.
    pub size: f32,
    pub columns: u8,
    pub lines: u8,
}

impl Paragraph {
    pub fn print(&self, canvas: &mut Canvas, colour: Colour, rng: &mut StdRng) {
        let (weight, (sine, cosine)) = (between(rng, 0.05, 0.12), self.angle.sin_cos());
        for (column, line) in (0..self.lines).flat_map(|line| (0..self.columns).map(move |column| (column, line))) {
            let place = |[x, y]: Point| {
                let [x, y] = [x + ADVANCE * f32::from(column), y + LEADING * f32::from(line)].map(|at| at * self.size);
                [self.corner[0] + x * cosine - y * sine, self.corner[1] + x * sine + y * cosine]
            };
            for _ in 0..if bernoulli(rng, 0.15) { 0 } else { rng.random_range(2..4_u8) } {
                let path: Vec<Point> = part_of_a_letter(rng).into_iter().map(place).collect();
                canvas.stroke(Ink::solid(colour), &path, weight * self.size);
            }
        }
    }
}

fn part_of_a_letter(rng: &mut StdRng) -> Vec<Point> {
    if bernoulli(rng, 0.35) {
        let (start, sweep) = (between(rng, 0.0, TAU), between(rng, 0.5, 1.0) * TAU);
        let angles = (0..=10_u8).map(|step| start + sweep * f32::from(step) / 10.0);
        return angles.map(|angle| [0.28 + 0.28 * angle.cos(), 0.68 + 0.32 * angle.sin()]).collect();
    }
    let mut pick = |stops: [f32; 3]| stops[usize::from(rng.random_range(0..3_u8))];
    let (from, to) = ([pick([0.0, 0.28, 0.56]), pick([0.0, 0.36, 1.0])], [pick([0.0, 0.56, 0.56]), 1.0]);
    vec![from, [[from[0], 1.0], [to[0], from[1]], to][usize::from(rng.random_range(0..3_u8))]]
}

/// Paragraphs of several sizes, mostly dark on paper.
pub fn page(rng: &mut StdRng, palette: Option<&Picture>) -> Canvas {
    let grey = |rng: &mut StdRng, low, high| {
        let level = between(rng, low, high);
        [(); 3].map(|()| level * between(rng, 0.92, 1.0))
    };
    let paper = if bernoulli(rng, 0.65) { grey(rng, 0.7, 1.0) } else { colour(rng, palette) };
    let (mut canvas, angle, mut top) = (Canvas::new(|_| paper), between(rng, -0.06, 0.06), 0.0);
    while top < CANVAS as f32 {
        let (size, lines) = (by_octaves(rng, [9.0, 56.0]), rng.random_range(1..6));
        let ink = match bernoulli(rng, 0.7) {
            true if paper[1] > 0.45 => grey(rng, 0.08, 0.3),
            true => grey(rng, 0.7, 1.0),
            false => colour(rng, palette),
        };
        let columns = (between(rng, 0.6, 1.0) * CANVAS as f32 / (ADVANCE * size)) as u8;
        Paragraph { corner: [between(rng, 0.0, 80.0), top], angle, size, columns, lines }.print(&mut canvas, ink, rng);
        top += size * (LEADING * f32::from(lines) + 0.5);
    }
    canvas
}
