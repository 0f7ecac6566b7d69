//! One planar picture in host memory.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{DeviceError, peak, zeroed};

/// `[channels][height][width]` values.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Planes {
    pub channels: usize,
    pub height: usize,
    pub width: usize,
    pub values: Vec<f32>,
}

impl Planes {
    /// Seeded noise between 0 and 1.
    pub fn noise(channels: usize, height: usize, width: usize) -> Result<Self, DeviceError> {
        let mut values = zeroed(channels * height * width)?;
        let mut rng = StdRng::seed_from_u64(0);
        values.fill_with(|| rng.random());
        Ok(Self { channels, height, width, values })
    }

    /// The largest difference from `expected`, as a share of its peak. It is infinite where a value is not finite.
    pub fn error_from(&self, expected: &Self) -> f32 {
        let worst = peak(self.values.iter().zip(&expected.values).map(|(a, b)| a - b));
        let share = worst / expected.peak().max(f32::MIN_POSITIVE);
        if share.is_nan() || self.values.len() != expected.values.len() { f32::INFINITY } else { share }
    }

    /// The largest magnitude, or NaN if there is one.
    pub fn peak(&self) -> f32 {
        peak(self.values.iter().copied())
    }
}
