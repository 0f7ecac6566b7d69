//! What scenes are drawn on.

use crate::train::data::picture_set::{Colours, Picture, encode};

/// The canvas has twice the picture's side, which smooths the edges.
const SIDE: usize = 384;
pub const CANVAS: usize = 2 * SIDE;

pub type Point = [f32; 2];
/// Roots of linear sRGB.
pub type Colour = [f32; 3];

#[derive(Clone, Copy)]
pub struct Ink {
    pub colour: Colour,
    /// How its brightness changes across and down.
    pub shading: Point,
    pub opacity: f32,
}

impl Ink {
    pub fn solid(colour: Colour) -> Self {
        Self { colour, shading: [0.0; 2], opacity: 1.0 }
    }
}

pub struct Canvas {
    pixels: Vec<Colour>,
}

impl Canvas {
    pub fn new(ground: impl Fn(Point) -> Colour) -> Self {
        Self { pixels: (0..CANVAS * CANVAS).map(|at| ground([(at % CANVAS) as f32, (at / CANVAS) as f32])).collect() }
    }

    /// Inks the points within `reach` of `centre` that `covers` accepts, given their offset from it.
    pub fn fill(&mut self, ink: Ink, centre: Point, reach: f32, covers: impl Fn(Point) -> bool) {
        let span = |middle: f32| (middle - reach).max(0.0) as usize..((middle + reach) as usize + 2).min(CANVAS);
        for (x, y) in span(centre[1]).flat_map(|y| span(centre[0]).map(move |x| (x, y))) {
            let [dx, dy] = [x as f32 - centre[0], y as f32 - centre[1]];
            if covers([dx, dy]) {
                let shade = 1.0 + (ink.shading[0] * dx + ink.shading[1] * dy) / reach;
                for (value, colour) in self.pixels[y * CANVAS + x].iter_mut().zip(ink.colour) {
                    *value += ink.opacity * (colour * shade - *value);
                }
            }
        }
    }

    /// Straight lines from each point to the next.
    pub fn stroke(&mut self, ink: Ink, path: &[Point], radius: f32) {
        for [from, to] in path.array_windows() {
            let half = [(to[0] - from[0]) / 2.0, (to[1] - from[1]) / 2.0];
            let square = half[0] * half[0] + half[1] * half[1] + 1e-6;
            self.fill(ink, [from[0] + half[0], from[1] + half[1]], square.sqrt() + radius, |[x, y]| {
                let along = ((x * half[0] + y * half[1]) / square).clamp(-1.0, 1.0);
                (x - along * half[0]).powi(2) + (y - along * half[1]).powi(2) < radius * radius
            });
        }
    }

    pub fn into_picture(self) -> Picture {
        let pixel = |at: usize| {
            let corner = at / SIDE * 2 * CANVAS + at % SIDE * 2;
            let four = [0, 1, CANVAS, CANVAS + 1].map(|offset| self.pixels[corner + offset]);
            [0, 1, 2].map(|colour| four.iter().map(|pixel| pixel[colour].min(1.0).powi(2)).sum::<f32>() / 4.0)
        };
        let pixels: Vec<[f32; 3]> = (0..SIDE * SIDE).map(pixel).collect();
        Picture::new(encode(&pixels), SIDE, Colours::Srgb { brightening: 1.0 })
    }
}
