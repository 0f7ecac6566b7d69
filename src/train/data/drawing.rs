//! Drawn scenes: overlapping discs, boxes, gratings and lettering. They have the hard edges that photos lack.

use std::f32::consts::TAU;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::bank::{BLACK_CODE, CODES_TO_WHITE, Colours, Picture, encode};
use super::noise::{between, by_octaves, chance};

/// The canvas has twice the picture's side, which smooths the edges.
const SIDE: usize = 384;
const CANVAS: usize = 2 * SIDE;

type Point = [f32; 2];

struct Canvas {
    /// Roots of linear sRGB.
    pixels: Vec<[f32; 3]>,
    ink: [f32; 3],
    /// How the ink's brightness changes across and down.
    shading: Point,
}

impl Canvas {
    /// Inks the points within `reach` of `centre` that `covers` accepts, given their offset from it.
    fn fill(&mut self, centre: Point, reach: f32, covers: impl Fn(Point) -> bool) {
        let span = |middle: f32| (middle - reach).max(0.0) as usize..((middle + reach) as usize + 2).min(CANVAS);
        for (x, y) in span(centre[1]).flat_map(|y| span(centre[0]).map(move |x| (x, y))) {
            let [dx, dy] = [x as f32 - centre[0], y as f32 - centre[1]];
            if covers([dx, dy]) {
                let shade = 1.0 + (self.shading[0] * dx + self.shading[1] * dy) / reach;
                self.pixels[y * CANVAS + x] = self.ink.map(|value| (value * shade).min(1.0));
            }
        }
    }

    fn stroke(&mut self, from: Point, to: Point, radius: f32) {
        let half = [(to[0] - from[0]) / 2.0, (to[1] - from[1]) / 2.0];
        let square = half[0] * half[0] + half[1] * half[1] + 1e-6;
        self.fill([from[0] + half[0], from[1] + half[1]], square.sqrt() + radius, |[x, y]| {
            let along = ((x * half[0] + y * half[1]) / square).clamp(-1.0, 1.0);
            (x - along * half[0]).powi(2) + (y - along * half[1]).powi(2) < radius * radius
        });
    }

    /// Lines of made-up letters, each a few stems, bars and bowls between the same rules.
    fn letter(&mut self, rng: &mut StdRng, corner: Point, (sine, cosine): (f32, f32)) {
        let (size, weight) = (by_octaves(rng, [10.0, 60.0]), between(rng, 0.05, 0.12));
        let (columns, lines) = (rng.random_range(4..20_u8), rng.random_range(1..6_u8));
        self.shading = [0.0; 2];
        for (column, line) in (0..lines).flat_map(|line| (0..columns).map(move |column| (column, line))) {
            let place = |[x, y]: Point| {
                let (x, y) = ((x + 0.85 * f32::from(column)) * size, (y + 1.5 * f32::from(line)) * size);
                [corner[0] + x * cosine - y * sine, corner[1] + x * sine + y * cosine]
            };
            for _ in 0..if chance(rng, 0.15) { 0 } else { rng.random_range(2..4_u8) } {
                let path: Vec<Point> = if chance(rng, 0.35) {
                    let (start, sweep) = (between(rng, 0.0, TAU), between(rng, 0.5, 1.0) * TAU);
                    let angles = (0..=10_u8).map(|step| start + sweep * f32::from(step) / 10.0);
                    angles.map(|angle| [0.28 + 0.28 * angle.cos(), 0.68 + 0.32 * angle.sin()]).collect()
                } else {
                    let mut pick = |stops: [f32; 3]| stops[usize::from(rng.random_range(0..3_u8))];
                    let (from, to) =
                        ([pick([0.0, 0.28, 0.56]), pick([0.0, 0.36, 1.0])], [pick([0.0, 0.56, 0.56]), 1.0]);
                    vec![from, [[from[0], 1.0], [to[0], from[1]], to][usize::from(rng.random_range(0..3_u8))]]
                };
                path.windows(2).for_each(|ends| self.stroke(place(ends[0]), place(ends[1]), weight * size));
            }
        }
    }
}

/// A scene in the colours of `palette`, or in any.
pub fn draw(seed: u64, palette: Option<&Picture>) -> Picture {
    let rng = &mut StdRng::seed_from_u64(seed);
    let colour = |rng: &mut StdRng| match palette.map(|picture| (&picture.clean, picture.patch.colours)) {
        Some((pixels, Colours::Srgb { brightening })) if chance(rng, 0.9) => {
            let [first, second] = pixels[rng.random_range(0..pixels.len() as u32) as usize];
            [first & 0xffff, first >> 16, second]
                .map(|code| (code as f32 - BLACK_CODE) / CODES_TO_WHITE * brightening.sqrt())
        }
        _ => {
            let (level, saturation): (f32, f32) = (rng.random(), rng.random());
            [(); 3].map(|()| level * (1.0 - saturation * rng.random::<f32>()))
        }
    };
    let mut canvas = Canvas { pixels: vec![colour(rng); CANVAS * CANVAS], ink: [0.0; 3], shading: [0.0; 2] };
    for _ in 0..by_octaves(rng, [40.0, 1200.0]) as usize {
        canvas.ink = colour(rng);
        canvas.shading = [(); 2].map(|()| if chance(rng, 0.5) { between(rng, -0.2, 0.2) } else { 0.0 });
        let centre = [(); 2].map(|()| between(rng, 0.0, CANVAS as f32));
        let radius = (between(rng, 4.0, 24.0) / (rng.random::<f32>() + 1e-3).sqrt()).min(300.0);
        let (sine, cosine) =
            if chance(rng, 0.3) { between(rng, -0.05, 0.05) } else { between(rng, 0.0, TAU) }.sin_cos();
        let (aspect, gap) = (between(rng, 0.1, 1.0), between(rng, 5.0, 16.0));
        let turned = |[x, y]: Point| [x * cosine + y * sine, y * cosine - x * sine];
        let in_box = |point: Point| turned(point)[0].abs() < radius && turned(point)[1].abs() < aspect * radius;
        match rng.random_range(0..20_u8) {
            0..9 => {
                canvas.fill(centre, radius, |point| turned(point)[0].hypot(turned(point)[1] / aspect.sqrt()) < radius)
            }
            9..15 => canvas.fill(centre, 1.5 * radius, in_box),
            15..17 => {
                canvas.fill(centre, 1.5 * radius, |point| in_box(point) && turned(point)[0].rem_euclid(gap) < gap / 2.0)
            }
            17..19 => {
                canvas.stroke(centre, [centre[0] + 3.0 * radius * cosine, centre[1] + 3.0 * radius * sine], gap / 6.0)
            }
            _ => canvas.letter(rng, centre, (sine, cosine)),
        }
    }
    let pixel = |at: usize| {
        let corner = at / SIDE * 2 * CANVAS + at % SIDE * 2;
        let four = [0, 1, CANVAS, CANVAS + 1].map(|offset| canvas.pixels[corner + offset]);
        [0, 1, 2].map(|colour| four.iter().map(|pixel| pixel[colour].powi(2)).sum::<f32>() / 4.0)
    };
    let pixels: Vec<[f32; 3]> = (0..SIDE * SIDE).map(pixel).collect();
    let mut picture = Picture::new(encode(&pixels), SIDE, Colours::Srgb { brightening: 1.0 });
    picture.patch.drawn = palette.is_some();
    picture
}
