//! Pictures as kernels read them: two words a pixel, which hold the signed roots of linear R, G and B in 16 bits each.

use super::pattern::Pattern;
use crate::colour::Matrix;

/// The code of black, and the codes from there to white. Values run from -4 to 4, finest in the shadows.
pub const BLACK_CODE: f32 = 32_768.0;
pub const CODES_TO_WHITE: f32 = 16_384.0;

pub fn code(linear: f32) -> u32 {
    u32::from((linear.abs().sqrt().copysign(linear) * CODES_TO_WHITE + BLACK_CODE + 0.5) as u16)
}

pub fn two_words([red, green, blue]: [u32; 3]) -> [u32; 2] {
    [red | green << 16, blue]
}

pub fn encode(pixels: &[[f32; 3]]) -> Vec<[u32; 2]> {
    pixels.iter().map(|pixel| two_words(pixel.map(code))).collect()
}

/// What a picture's values are.
#[derive(Clone, Copy, Debug)]
pub enum Colours {
    /// Linear sRGB. The factor brings its highlights near white.
    Srgb { brightening: f32 },
    /// A camera's own, with no white balance.
    Camera { pattern: Pattern, to_display: Matrix, to_rec2020: Matrix },
}

/// A picture's place in a set, counted in pixels.
#[derive(Clone, Copy, Debug)]
pub struct Patch {
    pub first: usize,
    /// Where its noisy twin begins.
    pub partner: Option<usize>,
    pub width: usize,
    pub height: usize,
    pub colours: Colours,
    pub held_out: bool,
    pub drawn: bool,
}

impl Patch {
    /// What its noisy twin recorded, if it has one.
    pub fn twin_pattern(&self) -> Option<Pattern> {
        match self.colours {
            Colours::Camera { pattern, .. } => self.partner.map(|_| pattern),
            Colours::Srgb { .. } => None,
        }
    }
}

/// A picture that is not in a set yet.
pub struct Picture {
    pub patch: Patch,
    pub clean: Vec<[u32; 2]>,
    pub noisy: Option<Vec<[u32; 2]>>,
}

impl Picture {
    pub fn new(clean: Vec<[u32; 2]>, width: usize, colours: Colours) -> Self {
        let height = clean.len() / width;
        Self {
            patch: Patch { first: 0, partner: None, width, height, colours, held_out: false, drawn: false },
            clean,
            noisy: None,
        }
    }

    pub fn held_out(self, held_out: bool) -> Self {
        Self { patch: Patch { held_out, ..self.patch }, ..self }
    }
}

pub struct PictureSet {
    pub words: Vec<u32>,
    pub patches: Vec<Patch>,
}

impl PictureSet {
    pub fn new(pictures: Vec<Picture>) -> Self {
        let pixels: usize = pictures.iter().map(|one| one.clean.len() + one.noisy.as_ref().map_or(0, Vec::len)).sum();
        let mut words = Vec::with_capacity(2 * pixels);
        let mut add = |pixels: Vec<[u32; 2]>| {
            words.extend_from_slice(pixels.as_flattened());
            words.len() / 2 - pixels.len()
        };
        let place = |one: Picture| Patch { first: add(one.clean), partner: one.noisy.map(&mut add), ..one.patch };
        let patches = pictures.into_iter().map(place).collect();
        Self { words, patches }
    }
}
