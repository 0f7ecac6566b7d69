//! The one signed gain that brings a network's answer back to a picture's own scale.

use super::Denoiser;
use crate::{Backend, Error, Frame, Region, Request};

/// The candidates for the sample are a square of up to this many patches a side, spread over the picture.
const CANDIDATES_PER_SIDE: usize = 8;
const PATCH_SIDE_PIXELS: usize = 128;

/// The brightest few candidates are denoised: a network's small offsets matter least there.
const PATCHES: usize = 4;

/// A patch with a mean above this is mostly clipped, which networks are seldom trained on, so it is a last resort.
const BRIGHTEST_MEAN: f64 = 0.9;

/// Below this mean, a sample is black and says nothing of the scale.
const DARKEST_MEAN: f64 = 1e-4;

/// Nor does a sample whose mean is under this share of its mean magnitude: that is noise about black.
const LEAST_SIGNAL: f64 = 0.8;

/// The level of the flat field that stands in for a black picture.
const PROBE_LEVEL: f32 = 0.18;

impl<B: Backend> Denoiser<B> {
    /// The factor by which the network's answer is multiplied for this picture.
    ///
    /// It comes from the model's manifest if that gives a scale. Otherwise it is matched on a fixed sample of the
    /// picture, so that any region of it gets the same gain; a black picture, or one on a GPU, gets that of a
    /// flat grey.
    pub fn gain(&self, frame: &Frame) -> Result<f32, Error> {
        if self.net().manifest().scale.is_none() {
            self.core.fallback.begin();
        }
        self.measure_gain(frame)
    }

    /// The same, as a part of a picture that has begun.
    pub(super) fn measure_gain(&self, frame: &Frame) -> Result<f32, Error> {
        if let Some(scale) = self.net().manifest().scale {
            return Ok(1.0 / scale);
        }
        if frame.source.bytes().is_err() {
            return self.probed_gain();
        }
        let patches = sample(frame);
        let values = || patches.iter().flat_map(|&patch| recorded(frame, patch)).map(|(_, value)| value);
        let (sum, magnitude) = (values().sum::<f64>(), values().map(f64::abs).sum::<f64>());
        if sum <= DARKEST_MEAN * values().count() as f64 || sum < LEAST_SIGNAL * magnitude {
            return self.probed_gain();
        }
        // Like is compared with like: the answer in each site's own colour against that site.
        let mut answered = 0.0;
        for &patch in &patches {
            let rgb = self.answer(frame, patch)?;
            answered += recorded(frame, patch).map(|(at, _)| f64::from(rgb[at])).sum::<f64>();
        }
        let gain = (sum / answered) as f32;
        if gain.is_normal() { Ok(gain) } else { self.probed_gain() }
    }

    /// The network's own answer for a patch. It is too small to need a permit, which its caller may hold.
    fn answer(&self, frame: &Frame, patch: Region) -> Result<Vec<f32>, Error> {
        let mut rgb = vec![0.0; 3 * patch.width * patch.height];
        self.job_in_host_memory(frame, &Request::new().region(patch).gain(1.0), &mut rgb)?.run(None)?;
        Ok(rgb)
    }

    fn probed_gain(&self) -> Result<f32, Error> {
        let (side, kind) = (PATCH_SIDE_PIXELS, self.net().kind());
        let grey = vec![PROBE_LEVEL; side * side * kind.planes() / kind.cell_side().pow(2)];
        let frame = Frame::for_kind(kind, &grey, side, side)?;
        let answer = self.answer(&frame, Region { x: 0, y: 0, width: side, height: side })?;
        let gain =
            (f64::from(PROBE_LEVEL) * answer.len() as f64 / answer.into_iter().map(f64::from).sum::<f64>()) as f32;
        Ok(if gain.is_normal() { gain } else { 1.0 })
    }
}

/// Each value that a patch records, from 0 at black to 1 at white, with its place in the patch's RGB.
fn recorded<'a>(frame: &'a Frame, patch: Region) -> impl Iterator<Item = (usize, f64)> + 'a {
    (0..patch.width * patch.height).flat_map(move |pixel| {
        let colours = frame.recorded(patch.y + pixel / patch.width, patch.x + pixel % patch.width);
        colours.map(move |(colour, value)| (3 * pixel + colour, value.into()))
    })
}

/// Patches that do not overlap, chosen by the picture alone.
fn sample(frame: &Frame) -> Vec<Region> {
    let (width, height) = (frame.width().min(PATCH_SIDE_PIXELS), frame.height().min(PATCH_SIDE_PIXELS));
    let places = |side: usize, patch: usize| {
        let count = (side / patch).min(CANDIDATES_PER_SIDE);
        (0..count).map(move |index| side * (2 * index + 1) / (2 * count) - patch / 2)
    };
    let rank = |patch: Region| {
        let (sum, count) =
            recorded(frame, patch).fold((0.0, 0.0), |(sum, count), (_, value)| (sum + value, count + 1.0));
        let mean = sum / count;
        (if mean > BRIGHTEST_MEAN { 2.0 * DARKEST_MEAN } else { mean }, patch)
    };
    let row = |y| places(frame.width(), width).map(move |x| Region { x, y, width, height });
    let mut ranked: Vec<_> = places(frame.height(), height).flat_map(row).map(rank).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().take(PATCHES).map(|(_, patch)| patch).collect()
}
