//! One planar picture in host memory.

/// `[channels][height][width]` values.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Planes {
    pub channels: usize,
    pub height: usize,
    pub width: usize,
    pub values: Vec<f32>,
}

impl Planes {
    /// The largest magnitude, or NaN if there is one.
    pub fn peak(&self) -> f32 {
        // Magnitudes order as their bits do, with NaN on top.
        f32::from_bits(self.values.iter().map(|v| v.abs().to_bits()).max().unwrap_or(0))
    }
}
