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
