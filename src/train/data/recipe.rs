//! All that decides one crop. The host draws it; the host or a kernel follows it.

use bytemuck::{Pod, Zeroable};
use cubecl::prelude::*;

use super::picture_set::{Colours, Patch};
use crate::colour::Matrix;

#[derive(CubeType, Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Rgb {
    pub r: f32,
    pub g: f32,
    pub b: f32,
}

/// A colour matrix, by rows.
#[derive(CubeType, Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Mix {
    pub r: Rgb,
    pub g: Rgb,
    pub b: Rgb,
}

impl From<Matrix> for Mix {
    fn from(matrix: Matrix) -> Self {
        bytemuck::cast(matrix.0)
    }
}

impl From<Mix> for Matrix {
    fn from(mix: Mix) -> Self {
        Self(bytemuck::cast(mix))
    }
}

/// `start + across x + down y`, at a crop's pixel.
#[derive(CubeType, Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Ramp {
    pub start: f32,
    pub across: f32,
    pub down: f32,
}

/// A sensor's faults. Deviations are in electrons.
#[derive(CubeType, Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Faults {
    pub seed: u32,
    /// At the value 1.
    pub electrons: f32,
    pub read: f32,
    /// How much wider the read noise is at a few sites.
    pub tails: f32,
    pub row: f32,
    pub column: f32,
    /// The electrons in one count.
    pub quantum: f32,
    /// The most that a hot pixel adds to its value.
    pub hot: f32,
    /// The least and the largest value that the sensor records.
    pub floor: f32,
    pub white: f32,
    /// For read noise with a Tukey-lambda law: its shape, and the factor that gives it a deviation of 1. With a factor
    /// of 0 it is normal.
    pub lambda: f32,
    pub tukey: f32,
    /// The share of the noise's variance that neighbours of one colour have in common, and over how many pixels.
    pub shared: f32,
    pub reach: f32,
    /// What green gains in even rows, and loses in odd ones.
    pub greens: f32,
}

/// What a lens and the night sky add to a picture.
#[derive(CubeType, Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Optics {
    /// How far red lies from green, in pixels, and blue's distance as a multiple of that.
    pub across: f32,
    pub down: f32,
    pub blue: f32,
    /// The share of a grid's squares that hold a star.
    pub stars: f32,
    /// The highest peak of one, in deviations of the noise.
    pub brightest: f32,
}

#[derive(CubeType, Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Recipe {
    /// From the network's colours to linear sRGB.
    pub to_display: Mix,
    /// From the patch's colours to the network's.
    pub to_network: Mix,
    /// The patch's first pixel, and its noisy twin's. They are the same if the noise is to be made.
    pub first: u32,
    pub partner: u32,
    pub width: u32,
    pub height: u32,
    /// Where in the patch a pixel comes from.
    pub x: Ramp,
    pub y: Ramp,
    /// From 0, which interpolates, to 1, which blurs as a B-spline does.
    pub softness: f32,
    /// The logarithm of the light.
    pub light: Ramp,
    /// The power that a stored root is raised to.
    pub power: f32,
    pub faults: Faults,
    /// Pixels from one row of the patch to the next.
    pub stride: u32,
    /// Pixels along a side of the network's cell.
    pub cell: u32,
    pub optics: Optics,
}

impl Recipe {
    /// The patch as it is, from its corner, on a sensor with next to no noise.
    pub fn plain(patch: &Patch) -> Self {
        let same = Matrix::diagonal([1.0; 3]);
        Self {
            to_display: if let Colours::Camera { to_display, .. } = patch.colours { to_display } else { same }.into(),
            to_network: same.into(),
            first: patch.first as u32,
            partner: patch.partner.unwrap_or(patch.first) as u32,
            width: patch.width as u32,
            height: patch.height as u32,
            x: Ramp { start: 0.0, across: 1.0, down: 0.0 },
            y: Ramp { start: 0.0, across: 0.0, down: 1.0 },
            softness: 0.0,
            light: Ramp { start: 0.0, across: 0.0, down: 0.0 },
            power: 2.0,
            faults: Faults::plain(1e7, 0.0, 0.0, 0),
            stride: patch.width as u32,
            cell: 1,
            optics: Optics::zeroed(),
        }
    }
}

pub const WORDS: usize = size_of::<Recipe>() / 4;

#[cube]
fn real(words: &[u32], at: usize) -> f32 {
    f32::from_bits(words[at])
}

#[cube]
fn read_rgb(words: &[u32], at: usize) -> Rgb {
    Rgb { r: real(words, at), g: real(words, at + 1), b: real(words, at + 2) }
}

#[cube]
pub fn read_mix(words: &[u32], at: usize) -> Mix {
    Mix { r: read_rgb(words, at), g: read_rgb(words, at + 3), b: read_rgb(words, at + 6) }
}

#[cube]
fn read_ramp(words: &[u32], at: usize) -> Ramp {
    Ramp { start: real(words, at), across: real(words, at + 1), down: real(words, at + 2) }
}

/// One of many recipes, from their bytes.
#[cube]
pub fn read_recipe(words: &[u32], index: usize) -> Recipe {
    let at = index * WORDS;
    Recipe {
        to_display: read_mix(words, at),
        to_network: read_mix(words, at + 9),
        first: words[at + 18],
        partner: words[at + 19],
        width: words[at + 20],
        height: words[at + 21],
        x: read_ramp(words, at + 22),
        y: read_ramp(words, at + 25),
        softness: real(words, at + 28),
        light: read_ramp(words, at + 29),
        power: real(words, at + 32),
        faults: Faults {
            seed: words[at + 33],
            electrons: real(words, at + 34),
            read: real(words, at + 35),
            tails: real(words, at + 36),
            row: real(words, at + 37),
            column: real(words, at + 38),
            quantum: real(words, at + 39),
            hot: real(words, at + 40),
            floor: real(words, at + 41),
            white: real(words, at + 42),
            lambda: real(words, at + 43),
            tukey: real(words, at + 44),
            shared: real(words, at + 45),
            reach: real(words, at + 46),
            greens: real(words, at + 47),
        },
        stride: words[at + 48],
        cell: words[at + 49],
        optics: Optics {
            across: real(words, at + 50),
            down: real(words, at + 51),
            blue: real(words, at + 52),
            stars: real(words, at + 53),
            brightest: real(words, at + 54),
        },
    }
}

#[cube]
fn weigh(row: &Rgb, colour: &Rgb) -> f32 {
    row.r * colour.r + row.g * colour.g + row.b * colour.b
}

#[cube]
pub fn mix(matrix: &Mix, colour: &Rgb) -> Rgb {
    Rgb { r: weigh(&matrix.r, colour), g: weigh(&matrix.g, colour), b: weigh(&matrix.b, colour) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipe_is_read_back_word_for_word() {
        let words: Vec<u32> = (0..2 * WORDS as u32).collect();
        assert_eq!(bytemuck::cast_slice::<Recipe, u32>(&[read_recipe(&words, 1)]), &words[WORDS..]);
    }
}
