//! The one signed gain that brings a network's answer back to a picture's own scale.

use super::Denoiser;
use crate::{Backend, Error, Frame, Region, Request};

/// The sample is a square of this many patches a side, spread over the picture.
const PATCHES_PER_SIDE: usize = 3;
const PATCH_SIDE_PIXELS: usize = 128;

/// Below this mean, a sample is black and says nothing of the scale.
const DARKEST_MEAN: f64 = 1e-4;

/// The level of the flat field that stands in for a black picture.
const PROBE_LEVEL: f32 = 0.18;

impl<B: Backend> Denoiser<B> {
    /// The factor by which the network's answer is multiplied for this picture.
    ///
    /// It comes from the model's manifest if that gives a scale. Otherwise it is matched on a fixed sample of the
    /// picture, so that any region of it gets the same gain.
    pub fn gain(&self, frame: &Frame) -> Result<f32, Error> {
        if let Some(scale) = self.net().manifest().scale {
            return Ok(1.0 / scale);
        }
        let (width, height) = (frame.width().min(PATCH_SIDE_PIXELS), frame.height().min(PATCH_SIDE_PIXELS));
        let place = |patch: usize, room: usize| room * (2 * patch + 1) / (2 * PATCHES_PER_SIDE);
        let (mut recorded, mut answered, mut count) = (0.0, 0.0, 0.0);
        for patch in 0..PATCHES_PER_SIDE * PATCHES_PER_SIDE {
            let x = place(patch % PATCHES_PER_SIDE, frame.width() - width);
            let y = place(patch / PATCHES_PER_SIDE, frame.height() - height);
            let rgb = self.denoise::<f32>(frame, &Request::new().region(Region { x, y, width, height }).gain(1.0))?;
            for (at, pixel) in rgb.chunks(3).enumerate() {
                for (colour, value) in frame.recorded(y + at / width, x + at % width) {
                    (recorded, answered, count) =
                        (recorded + f64::from(value), answered + f64::from(pixel[colour]), count + 1.0);
                }
            }
        }
        let gain = (recorded / answered) as f32;
        if recorded / count > DARKEST_MEAN && gain.is_finite() { Ok(gain) } else { self.probed_gain() }
    }

    fn probed_gain(&self) -> Result<f32, Error> {
        let side = 64_usize.next_multiple_of(self.net().grid_cells());
        let answer = self.infer(&vec![PROBE_LEVEL; self.net().kind().planes() * side * side], side, side)?;
        let gain = PROBE_LEVEL * answer.len() as f32 / answer.iter().sum::<f32>();
        Ok(if gain.is_finite() { gain } else { 1.0 })
    }
}
