//! Overlapping discs, boxes, gratings, lattices, lines and labels.

use std::f32::consts::TAU;

use rand::RngExt;
use rand::rngs::StdRng;

use super::canvas::{Canvas, Ink, Point};
use super::print::Paragraph;
use super::{anywhere, colour};
use crate::train::data::picture_set::Picture;
use crate::train::data::random::{bernoulli, between, by_octaves};

pub fn draw(rng: &mut StdRng, palette: Option<&Picture>) -> Canvas {
    let ground = colour(rng, palette);
    let mut canvas = Canvas::new(|_| ground);
    // Buildings and furniture have most of their edges upright.
    let upright = rng.random();
    for _ in 0..by_octaves(rng, [40.0, 1200.0]) as usize {
        let shading = [(); 2].map(|()| if bernoulli(rng, 0.5) { between(rng, -0.2, 0.2) } else { 0.0 });
        let (ink, centre) = (Ink { shading, ..Ink::solid(colour(rng, palette)) }, anywhere(rng));
        let radius = (between(rng, 4.0, 24.0) / (rng.random::<f32>() + 1e-3).sqrt()).min(300.0);
        let angle = if bernoulli(rng, upright) { between(rng, -0.05, 0.05) } else { between(rng, 0.0, TAU) };
        let ((sine, cosine), aspect, gap) = (angle.sin_cos(), between(rng, 0.1, 1.0), between(rng, 5.0, 20.0));
        let mut fill = |covers: &dyn Fn(Point) -> bool| {
            canvas.fill(ink, centre, 1.5 * radius, |[x, y]| covers([x * cosine + y * sine, y * cosine - x * sine]));
        };
        let in_box = |x: f32, y: f32| x.abs() < radius && y.abs() < aspect * radius;
        let on_bar = |at: f32| at.rem_euclid(gap) < gap / 2.0;
        match rng.random_range(0..20_u8) {
            0..8 => fill(&|[x, y]| x * x + y * y / aspect < radius * radius),
            8..13 => fill(&|[x, y]| in_box(x, y)),
            13..15 => fill(&|[x, y]| in_box(x, y) && on_bar(x)),
            15..17 => fill(&|[x, y]| in_box(x, y) && on_bar(x) && on_bar(0.7 * y)),
            17..19 => fill(&|[x, y]| x.abs() < 1.4 * radius && y.abs() < gap / 8.0),
            _ => {
                let (columns, lines) = (rng.random_range(4..20), rng.random_range(1..6));
                let size = by_octaves(rng, [10.0, 60.0]);
                Paragraph { corner: centre, angle, size, columns, lines }.print(&mut canvas, ink.colour, rng);
            }
        }
    }
    canvas
}
