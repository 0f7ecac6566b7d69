//! The random draws that data is made with.

use rand::RngExt;
use rand::rngs::StdRng;

pub fn between(rng: &mut StdRng, low: f32, high: f32) -> f32 {
    low + (high - low) * rng.random::<f32>()
}

/// Every octave of the range is as likely as any other.
pub fn by_octaves(rng: &mut StdRng, [low, high]: [f32; 2]) -> f32 {
    between(rng, low.ln(), high.ln()).exp()
}

pub fn bernoulli(rng: &mut StdRng, share: f32) -> bool {
    rng.random::<f32>() < share
}

/// The same, but a share of 0 takes no number, so that what is switched off leaves every later draw as it was.
pub fn if_enabled(rng: &mut StdRng, share: f32) -> bool {
    share > 0.0 && bernoulli(rng, share)
}
