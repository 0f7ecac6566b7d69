//! Skin of any tone: soft shading and flushes, with pores, freckles, creases and locks of hair.

use std::f32::consts::TAU;

use rand::RngExt;
use rand::rngs::StdRng;

use super::anywhere;
use super::canvas::{Canvas, Ink, Point};
use crate::train::data::random::{between, by_octaves};

/// The side of the table that a relief repeats.
const KNOTS: usize = 64;

/// Random heights on a grid, smoothly joined.
struct Relief(Vec<f32>);

impl Relief {
    fn new(rng: &mut StdRng) -> Self {
        Self((0..KNOTS * KNOTS).map(|_| between(rng, -1.0, 1.0)).collect())
    }

    /// From -1 to 1, with knots `spacing` apart. The grid is turned, so that it does not line up with the pixels.
    fn at(&self, [x, y]: Point, spacing: f32) -> f32 {
        let [(column, across), (row, down)] = [0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x].map(|at| {
            let at = (at / spacing).rem_euclid(KNOTS as f32);
            (at as usize, at.fract().powi(2) * (3.0 - 2.0 * at.fract()))
        });
        let knot = |column: usize, row: usize| self.0[row % KNOTS * KNOTS + column % KNOTS];
        let line = |row| knot(column, row) + across * (knot(column + 1, row) - knot(column, row));
        line(row) + down * (line(row + 1) - line(row))
    }
}

pub fn draw(rng: &mut StdRng) -> Canvas {
    let (red, green, blue) = (between(rng, 0.3, 0.85), between(rng, 0.66, 0.86), between(rng, 0.72, 0.92));
    let tone = [red, red * green, red * green * blue];
    let (relief, grain, roughness) = (Relief::new(rng), between(rng, 3.0, 7.0), between(rng, 0.01, 0.05));
    let mut canvas = Canvas::new(|point| {
        let octaves = [(260.0, 0.25), (70.0, 0.05), (2.9 * grain, 0.6 * roughness), (grain, roughness)];
        let light: f32 = octaves.iter().map(|&(spacing, depth)| depth * relief.at(point, spacing)).sum();
        let flush = 0.05 * relief.at(point, 110.0) + 0.015 * relief.at(point, 23.0);
        [(tone[0], 0.0), (tone[1], flush), (tone[2], 0.7 * flush)].map(|(value, flush)| value * (1.0 + light - flush))
    });
    let darker = [0.6 * tone[0], 0.5 * tone[1], 0.45 * tone[2]];
    let faint = |rng: &mut StdRng| Ink { opacity: between(rng, 0.05, 0.3), ..Ink::solid(darker) };
    for (spots, radii) in [([500.0, 6000.0], [1.0, 2.5]), ([5.0, 200.0], [2.0, 9.0])] {
        for _ in 0..by_octaves(rng, spots) as usize {
            let radius = by_octaves(rng, radii);
            canvas.fill(faint(rng), anywhere(rng), radius, |[x, y]| x * x + y * y < radius * radius);
        }
    }
    for _ in 0..rng.random_range(0..40_u8) {
        let crease = curve(anywhere(rng), between(rng, 0.0, TAU), between(rng, -0.05, 0.05), rng.random_range(4..20));
        canvas.stroke(faint(rng), &crease, between(rng, 0.8, 2.0));
    }
    let hair = by_octaves(rng, [0.12, 0.7]);
    for _ in 0..rng.random_range(1..6_u8) {
        let (root, heading, bend) = (anywhere(rng), between(rng, 0.0, TAU), between(rng, -0.04, 0.04));
        for _ in 0..by_octaves(rng, [20.0, 500.0]) as usize {
            let (start, shine) = (root.map(|at| at + between(rng, -70.0, 70.0)), hair * between(rng, 0.5, 1.4));
            let strand = curve(start, heading + between(rng, -0.15, 0.15), bend, rng.random_range(10..50));
            canvas.stroke(Ink::solid([shine, 0.8 * shine, 0.62 * shine]), &strand, between(rng, 0.6, 1.4));
        }
    }
    canvas
}

/// An arc that turns by `bend` at each of its points.
fn curve(mut point: Point, heading: f32, bend: f32, points: u8) -> Vec<Point> {
    let next = |index: u8| {
        let (sine, cosine) = (heading + bend * f32::from(index)).sin_cos();
        point = [point[0] + 8.0 * cosine, point[1] + 8.0 * sine];
        point
    };
    (0..points).map(next).collect()
}
