//! [`Mix`]: gives a clean picture back some of its noise, whole or as luminance alone.

use super::{Photo, Settings, colour::Colour, denoised::Scale};

/// Each colour's part in luminance, after white balance. As the shares of a mosaic's sites, they favour none of them.
const LUMINANCE: [f32; 3] = [0.25, 0.5, 0.25];

pub(super) struct Mix {
    scale: Scale,
    strength: f32,
    /// From the noise that was removed to the grain, and from the grain to the camera's colours for a grey.
    weights: [f32; 3],
    neutral: [f32; 3],
}

impl Mix {
    pub fn new(photo: &Photo, settings: &Settings, scale: Scale) -> Self {
        let (luminance, neutral) = match photo.filter.colours() {
            1 => ([1.0; 3], [1.0; 3]),
            _ => (LUMINANCE, Colour::read(&photo.tags.root).neutral),
        };
        let Settings { strength, grain, .. } = *settings;
        let weights = std::array::from_fn(|colour| strength * grain * luminance[colour] / neutral[colour]);
        Self { scale, strength, weights, neutral }
    }

    /// `pixel` is the network's, and `plain` the photo's own colour there.
    #[inline]
    pub fn apply(&self, pixel: &mut [u16], plain: [f32; 3]) {
        let Self { scale, strength, weights, neutral } = *self;
        let removed = pixel.iter().zip(plain).map(|(&sample, plain)| plain - scale.share(sample));
        let grain: f32 = removed.zip(weights).map(|(removed, weight)| removed * weight).sum();
        for ((sample, plain), grey) in pixel.iter_mut().zip(plain).zip(neutral) {
            *sample = scale.count(plain * (1.0 - strength) + scale.share(*sample) * strength + grain * grey);
        }
    }
}
