//! [`Noise`]: the sensors that clean pictures are exposed on.

use bytemuck::Zeroable;
use rand::RngExt;
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};

use super::random::{bernoulli, between, by_octaves, if_enabled};
use super::recipe::Faults;
use crate::NetKind;
use crate::train::config::{span_within, within};
use crate::train::error::Result;

/// Stands for no floor at all.
const NO_FLOOR: f32 = -64.0;
/// Nearer to 0, the law hardly changes, and its two powers cancel in f32.
const LEAST_LAMBDA: f32 = 0.01;

/// A family of sensors. Each crop gets one, drawn from these ranges and chances.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Noise {
    /// Electrons at the white level, which set the shot noise.
    pub full_scale: [f32; 2],
    /// The read noise of a site, in electrons.
    pub read: [f32; 2],
    /// The noise that a whole row shares, as a multiple of the read noise.
    pub row: [f32; 2],
    /// The same for a column.
    pub column: [f32; 2],
    /// The step from one count to the next, as a multiple of the read noise.
    pub quantum: [f32; 2],
    /// The chance that a sensor's read noise has heavy tails.
    pub heavy_tails: f32,
    /// The chance that it has hot pixels.
    pub hot_pixels: f32,
    /// The chance that it records nothing below black.
    pub clipped_black: f32,
    /// The chance that it clips within the picture's highlights.
    pub clipped_white: f32,
    /// The chance that its read noise follows a Tukey-lambda law, with the same deviation.
    pub tukey: f32,
    /// The shape of that law. Near 0.14 it is normal, and lower values have heavier tails.
    pub tukey_lambda: [f32; 2],
    /// The chance that neighbours share a part of their noise, as in phones' and lossy raws.
    pub correlated: f32,
    /// The chance that a Bayer sensor's two greens differ, by up to 4%.
    pub unequal_greens: f32,
}

impl Default for Noise {
    fn default() -> Self {
        Self {
            full_scale: [32.0, 100_000.0],
            read: [0.8, 6.0],
            row: [0.0, 0.25],
            column: [0.0, 0.12],
            quantum: [0.1, 2.5],
            heavy_tails: 0.4,
            hot_pixels: 0.2,
            clipped_black: 0.1,
            clipped_white: 0.15,
            tukey: 0.0,
            // As Wei et al. (CVPR 2020) found in real cameras.
            tukey_lambda: [-0.24, 0.2],
            correlated: 0.0,
            unequal_greens: 0.0,
        }
    }
}

impl Noise {
    pub(in crate::train) fn check(&self) -> Result<()> {
        span_within("noise.full_scale", self.full_scale, 1.0..=1e7)?;
        span_within("noise.read", self.read, 0.01..=1e4)?;
        span_within("noise.row", self.row, 0.0..=100.0)?;
        span_within("noise.column", self.column, 0.0..=100.0)?;
        span_within("noise.quantum", self.quantum, 0.001..=100.0)?;
        within("noise.heavy_tails", self.heavy_tails, 0.0..=1.0)?;
        within("noise.hot_pixels", self.hot_pixels, 0.0..=1.0)?;
        within("noise.clipped_black", self.clipped_black, 0.0..=1.0)?;
        within("noise.tukey", self.tukey, 0.0..=1.0)?;
        span_within("noise.tukey_lambda", self.tukey_lambda, -0.4..=1.0)?;
        within("noise.correlated", self.correlated, 0.0..=1.0)?;
        within("noise.unequal_greens", self.unequal_greens, 0.0..=1.0)?;
        within("noise.clipped_white", self.clipped_white, 0.0..=1.0)
    }

    /// A sensor for a picture whose highlights lie at `exposure`.
    pub(in crate::train) fn draw(&self, rng: &mut StdRng, exposure: f32) -> Faults {
        let read = by_octaves(rng, self.read);
        // Weak lines are the common ones.
        let mut lines = |[low, high]: [f32; 2]| read * (low + (high - low) * rng.random::<f32>().powi(2));
        let mut faults = Faults {
            row: lines(self.row),
            column: lines(self.column),
            seed: rng.random(),
            electrons: by_octaves(rng, self.full_scale),
            read,
            tails: if bernoulli(rng, self.heavy_tails) { between(rng, 0.0, 2.5) } else { 0.0 },
            quantum: read * by_octaves(rng, self.quantum),
            hot: if bernoulli(rng, self.hot_pixels) { exposure } else { 0.0 },
            floor: if bernoulli(rng, self.clipped_black) { 0.0 } else { NO_FLOOR },
            white: if bernoulli(rng, self.clipped_white) { exposure.min(1.0) * between(rng, 0.3, 1.0) } else { 1.0 },
            ..Faults::zeroed()
        };
        if if_enabled(rng, self.tukey) {
            let lambda = between(rng, self.tukey_lambda[0], self.tukey_lambda[1]);
            faults.lambda = lambda.abs().max(LEAST_LAMBDA).copysign(lambda);
            faults.tukey = tukey_factor(faults.lambda.into()) as f32;
        }
        if if_enabled(rng, self.correlated) {
            (faults.shared, faults.reach) = (between(rng, 0.1, 0.7), between(rng, 2.0, 5.0));
        }
        if if_enabled(rng, self.unequal_greens) {
            faults.greens = between(rng, -0.02, 0.02);
        }
        faults
    }
}

/// One over the deviation of `u^lambda - (1 - u)^lambda`, for a uniform `u`.
fn tukey_factor(lambda: f64) -> f64 {
    // The variance is 2 (1 - r) / (1 + 2 lambda), where r is Gamma(1 + lambda)^2 / Gamma(1 + 2 lambda). That is an endless
    // product, whose factors past the twentieth are summed as an integral.
    let first: f64 = (1..=20).map(|k| 1.0 - (lambda / (f64::from(k) + lambda)).powi(2)).product();
    let ratio = first * (-lambda * lambda / (20.5 + lambda)).exp();
    ((1.0 + 2.0 * lambda) / (2.0 * (1.0 - ratio))).sqrt()
}

impl Faults {
    /// Shot, read and row noise, counted in 14 bits.
    pub fn plain(electrons: f32, read: f32, row: f32, seed: u32) -> Self {
        let quantum = electrons / 15_359.0;
        Self { seed, electrons, read, row, quantum, floor: NO_FLOOR, white: 1.0, ..Self::zeroed() }
    }

    /// Those that a sensor with this pattern can have: only Bayer has two greens.
    pub fn on(self, sensor: NetKind) -> Self {
        Self { greens: if sensor == NetKind::Bayer { self.greens } else { 0.0 }, ..self }
    }
}
