//! Drawn scenes. They have what a folder of photos often lacks: hard edges, print and skin.

mod canvas;
mod print;
mod shapes;
mod skin;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::picture_set::{BLACK_CODE, CODES_TO_WHITE, Colours, Picture};
use super::random::{bernoulli, between};
use canvas::{CANVAS, Colour, Point};

/// A scene in the colours of `palette`, or in any. Of six seeds in a row, one gives a page and one skin.
pub fn draw(seed: u64, palette: Option<&Picture>) -> Picture {
    let rng = &mut StdRng::seed_from_u64(seed);
    let canvas = match seed % 6 {
        4 => print::page(rng, palette),
        5 => skin::draw(rng),
        _ => shapes::draw(rng, palette),
    };
    let mut picture = canvas.into_picture();
    picture.patch.drawn = palette.is_some();
    picture
}

fn colour(rng: &mut StdRng, palette: Option<&Picture>) -> Colour {
    match palette.map(|picture| (&picture.clean, picture.patch.colours)) {
        Some((pixels, Colours::Srgb { brightening })) if bernoulli(rng, 0.9) => {
            let [first, second] = pixels[rng.random_range(0..pixels.len() as u32) as usize];
            [first & 0xffff, first >> 16, second]
                .map(|code| (code as f32 - BLACK_CODE) / CODES_TO_WHITE * brightening.sqrt())
        }
        _ => {
            let (level, saturation): (f32, f32) = (rng.random(), rng.random());
            [(); 3].map(|()| level * (1.0 - saturation * rng.random::<f32>()))
        }
    }
}

fn anywhere(rng: &mut StdRng) -> Point {
    [(); 2].map(|()| between(rng, 0.0, CANVAS as f32))
}
