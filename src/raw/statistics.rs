//! Measures of a sample that a few wild values do not move.

/// `None` for no values.
pub(super) fn median(values: impl Iterator<Item = f32>) -> Option<f32> {
    let mut values: Vec<f32> = values.collect();
    let (middle, is_even) = (values.len().checked_sub(1)? / 2, values.len().is_multiple_of(2));
    let (_, &mut low, above) = values.select_nth_unstable_by(middle, f32::total_cmp);
    Some(if is_even { (low + above.iter().copied().fold(f32::MAX, f32::min)) / 2.0 } else { low })
}

/// The value that this share of the others lie under.
pub(super) fn quantile(values: impl Iterator<Item = f32>, share: f32) -> Option<f32> {
    let mut values: Vec<f32> = values.collect();
    let at = (values.len().checked_sub(1)? as f32 * share).round() as usize;
    Some(*values.select_nth_unstable_by(at, f32::total_cmp).1)
}

/// The standard deviation about 0 of Gaussian values, of which three in four are within 1.15 of it. Their median
/// would be 0 for whole counts with little noise.
pub(super) fn deviation(values: impl Iterator<Item = f32>) -> Option<f32> {
    Some(quantile(values.map(f32::abs), 0.75)? / 1.15)
}
