//! Finds the stuck and dead sites that the network has removed, so that grain or a lower strength does not bring
//! them back.

use rayon::prelude::*;

use super::{
    Photo,
    denoised::Scale,
    dng::Levels,
    raster::{Count, with_samples},
    survey::RUN,
};
use crate::Region;

/// What the network removed from a site is no grain beyond this many standard deviations of what it removed around it.
const DEVIATIONS: f32 = 5.5;

/// That noise is measured on the sites of the same colour within this many periods of the pattern.
const REACH: usize = 3;

/// A Gaussian's mean size over its standard deviation, without the largest 2 of 48, which may be stuck sites too.
const TRIMMED_MEAN: f32 = 0.73;

/// How far around a pixel the network's answer can bear on its mix: the demosaic's reach, and then [`REACH`].
pub(super) const CONTEXT: usize = 36;

const BAND_ROWS: usize = 128;

/// The index of each such site among the photo's samples, in order, with the network's value for it from 0 to 1.
/// `clean` covers `region`.
pub(super) fn find(photo: &Photo, region: Region, clean: &[u16], scale: Scale) -> Vec<(usize, f32)> {
    let answer = Answer { photo, region, clean, scale };
    let tops = (0..region.height).into_par_iter().step_by(BAND_ROWS);
    with_samples!(&photo.raster.samples, samples => tops.flat_map_iter(|top| answer.search(samples, top)).collect())
}

struct Answer<'a> {
    photo: &'a Photo,
    region: Region,
    clean: &'a [u16],
    scale: Scale,
}

impl Answer<'_> {
    /// The recorded shares of a row of the region, and what the network removed from each.
    fn row<T: Count>(&self, samples: &[T], row: usize) -> (Vec<f32>, Vec<f32>) {
        let Self { photo, region, .. } = *self;
        let (shape, y, len) = (photo.raster.shape, region.y + row, self.clean.len() / region.height);
        let at = |index: usize| region.x * shape.channels + index;
        let slots: [_; RUN] = std::array::from_fn(|index| Levels::slot(shape.channels, y, at(index)));
        let (blacks, whites) = (slots.map(|slot| photo.levels.black[slot]), slots.map(|slot| photo.levels.white[slot]));
        let counts = &samples[shape.span(region, row)];
        let (mut shares, mut removed) = (vec![0.0; counts.len()], vec![0.0; counts.len()]);
        // A mosaic's answer has three samples for each of its own.
        let spread = len / counts.len();
        let places: [_; RUN] = std::array::from_fn(|index| index * spread + photo.filter.colour(at(index), y));
        let runs = counts.chunks(RUN).zip(self.clean[row * len..][..len].chunks(RUN * spread));
        for ((counts, clean), (shares, removed)) in runs.zip(shares.chunks_mut(RUN).zip(removed.chunks_mut(RUN))) {
            let mut answers = [0; RUN];
            answers.iter_mut().zip(&places[..counts.len()]).for_each(|(answer, &place)| *answer = clean[place]);
            for index in 0..counts.len().min(RUN) {
                shares[index] = (counts[index].into() - blacks[index]) / (whites[index] - blacks[index]);
                removed[index] = shares[index] - self.scale.share(answers[index]);
            }
        }
        (shares, removed)
    }

    fn search<T: Count>(&self, samples: &[T], top: usize) -> Vec<(usize, f32)> {
        let (shape, period) = (self.photo.raster.shape, self.photo.filter.period());
        let (step, bottom) = (period * shape.channels, (top + BAND_ROWS).min(self.region.height));
        let held = top.saturating_sub(REACH * period)..(bottom + REACH * period).min(self.region.height);
        let (shares, removed): (Vec<_>, Vec<_>) = held.clone().map(|row| self.row(samples, row)).unzip();
        let (nothing, mut found) = (vec![0.0; removed[0].len()], Vec::new());
        for y in top - held.start..bottom - held.start {
            let rows = [y.wrapping_sub(period), y, y + period].map(|y| &removed.get(y).unwrap_or(&nothing)[..]);
            let suspects = suspects(rows, step).into_iter().enumerate().filter(|&(_, is_suspect)| is_suspect);
            for (at, _) in suspects.filter(|&(at, _)| is_stuck(&shares, &removed, [y, at], [period, step])) {
                let index = shape.span(self.region, held.start + y).start + at;
                found.push((index, shares[y][at] - removed[y][at]));
            }
        }
        found
    }
}

/// A quick look at the eight neighbours of each site of the middle row, less the largest, which clears 99 in 100.
fn suspects(rows: [&[f32]; 3], step: usize) -> Vec<bool> {
    let len = rows[1].len();
    let mut suspects = vec![true; len];
    let Some(inner) = len.checked_sub(2 * step) else { return suspects };
    let [[a, b, c], [d, sites, e], [f, g, h]] = rows.map(|row| [0, step, 2 * step].map(|from| &row[from..][..inner]));
    for (at, is_suspect) in suspects[step..][..inner].iter_mut().enumerate() {
        let near = [a[at], b[at], c[at], d[at], e[at], f[at], g[at], h[at]].map(f32::abs);
        let largest = near.into_iter().fold(0.0, |largest, size| if size > largest { size } else { largest });
        *is_suspect = sites[at].abs() > 0.75 * (near.into_iter().sum::<f32>() - largest);
    }
    suspects
}

/// Whether a site is far outside the noise, and alone: the edge of something has neighbours like it.
fn is_stuck(shares: &[Vec<f32>], removed: &[Vec<f32>], [y, at]: [usize; 2], [period, step]: [usize; 2]) -> bool {
    fn around(rows: &[Vec<f32>], site: [usize; 2], steps: [usize; 2], reach: usize) -> impl Iterator<Item = f32> {
        let line = move |axis: usize| {
            let back = reach.min(site[axis] / steps[axis]) * steps[axis];
            (site[axis] - back..=site[axis] + reach * steps[axis]).step_by(steps[axis])
        };
        let places = line(0).flat_map(move |y| line(1).map(move |at| [y, at])).filter(move |&place| place != site);
        places.filter_map(|[y, at]| rows.get(y)?.get(at).copied())
    }
    let (share, excess) = (shares[y][at], removed[y][at]);
    let is_alike = |other: &f32| (share - other) * excess.signum() < excess.abs() / 2.0;
    if around(shares, [y, at], [period, step], 1).filter(is_alike).nth(2).is_some() {
        return false;
    }
    let (mut count, mut sum, mut largest) = (0.0, 0.0, [0.0_f32; 2]);
    for size in around(removed, [y, at], [period, step], REACH).map(f32::abs) {
        (count, sum, largest) = (count + 1.0, sum + size, [largest[0].max(size), largest[1].max(size.min(largest[0]))]);
    }
    count > 8.0 && excess.abs() * TRIMMED_MEAN * (count - 2.0) > DEVIATIONS * (sum - largest[0] - largest[1])
}
