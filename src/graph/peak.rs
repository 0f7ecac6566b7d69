//! The size of a run of values.

/// The largest magnitude, or NaN if there is one.
pub(crate) fn peak(values: impl Iterator<Item = f32>) -> f32 {
    // Magnitudes order as their bits do, with NaN on top, and a maximum of integers is vectorised.
    f32::from_bits(values.map(|v| v.abs().to_bits()).fold(0, u32::max))
}
