//! The two opcodes that name dead sites. Each site becomes the mean of its nearest sound neighbours of the same colour.

use std::collections::BTreeSet;

use super::opcode_list::Fields;
use crate::raw::{
    error::{Result, damaged},
    raster::{Count, Dimensions, Raster, with_samples},
};

/// The most sites that a list may name: 100 whole columns of the largest sensors.
const MAX_LISTED: usize = 1_000_000;

/// The value is stated in 16 bits, whose top is `white` among the samples.
pub fn by_value(raster: &mut Raster, mut fields: Fields, period: usize, white: f32) -> Result<()> {
    let [mark] = fields.wholes()?;
    let (shape, mark) = (raster.shape, mark as f32 / (f32::from(u16::MAX) / white));
    with_samples!(&mut raster.samples, samples => mend_marked(samples, shape, period, mark));
    Ok(())
}

fn mend_marked<T: Count>(samples: &mut [T], shape: Dimensions, period: usize, mark: f32) {
    for index in 0..samples.len() {
        if samples[index].into() == mark {
            samples[index] = mended(samples, shape, period, index, |other| samples[other].into() == mark);
        }
    }
}

pub fn by_list(raster: &mut Raster, mut fields: Fields, period: usize) -> Result<()> {
    let [_phase, points, rectangles] = fields.wholes()?;
    let (shape, mut bad, mut named) = (raster.shape, BTreeSet::new(), 0);
    for entry in 0..points + rectangles {
        let [top, left] = fields.wholes()?;
        let [bottom, right] = if entry < points { [top + 1, left + 1] } else { fields.wholes()? };
        let (rows, columns) = (top..bottom.min(shape.height), left..right.min(shape.width));
        named += rows.len() * columns.len().max(1);
        if named > MAX_LISTED {
            return Err(damaged("it lists over a million dead pixels"));
        }
        bad.extend(rows.flat_map(|y| columns.clone().map(move |x| (y * shape.width + x) * shape.channels)));
    }
    with_samples!(&mut raster.samples, samples => {
        for &index in &bad {
            samples[index] = mended(samples, shape, period, index, |other| bad.contains(&other));
        }
    });
    Ok(())
}

fn mended<T: Count>(
    samples: &[T],
    shape: Dimensions,
    period: usize,
    index: usize,
    is_bad: impl Fn(usize) -> bool,
) -> T {
    let (row_len, step) = (shape.row_len(), period * shape.channels);
    let at = index % row_len;
    let neighbours = [
        (at >= step).then(|| index - step),
        (at + step < row_len).then_some(index + step),
        index.checked_sub(period * row_len),
        Some(index + period * row_len).filter(|&below| below < samples.len()),
    ];
    let sound = neighbours.into_iter().flatten().filter(|&other| !is_bad(other));
    let (sum, count) = sound.fold((0.0, 0.0), |(sum, count), other| (sum + samples[other].into(), count + 1.0));
    if count > 0.0 { T::nearest(sum / count) } else { samples[index] }
}
