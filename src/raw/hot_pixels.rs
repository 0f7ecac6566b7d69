//! Finds the stuck and dead sites that the network has removed, so that a lower strength does not mix them back in.

use rayon::prelude::*;

use super::{
    Photo,
    denoised::Scale,
    dng::Levels,
    raster::{Count, with_samples},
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
        let sites: [_; 6] = std::array::from_fn(|at| {
            let at = region.x * shape.channels + at;
            (Levels::slot(shape.channels, y, at), photo.filter.colour(at, y))
        });
        let counts = samples[shape.span(region, row)].iter().zip(sites.iter().cycle());
        let shares: Vec<f32> = counts.map(|(&count, &(slot, _))| photo.levels.normalise(slot, count.into())).collect();
        let clean = self.clean[row * len..][..len].chunks_exact(len / shares.len()).zip(sites.iter().cycle());
        let clean = clean.map(|(pixel, &(_, colour))| self.scale.share(pixel[colour]));
        let removed = shares.iter().zip(clean).map(|(share, clean)| share - clean).collect();
        (shares, removed)
    }

    fn search<T: Count>(&self, samples: &[T], top: usize) -> Vec<(usize, f32)> {
        let (shape, period) = (self.photo.raster.shape, self.photo.filter.period());
        let (step, bottom) = (period * shape.channels, (top + BAND_ROWS).min(self.region.height));
        let held = top.saturating_sub(REACH * period)..(bottom + REACH * period).min(self.region.height);
        let (shares, removed): (Vec<_>, Vec<_>) = held.clone().map(|row| self.row(samples, row)).unzip();
        let (nothing, mut found) = (vec![0.0; removed[0].len()], Vec::new());
        for y in top - held.start..bottom - held.start {
            let [above, here, below] =
                [y.wrapping_sub(period), y, y + period].map(|y| removed.get(y).unwrap_or(&nothing));
            for at in 0..here.len() {
                // A quick look at four neighbours, less the largest, clears all but a few in a hundred.
                let beside = |at: usize| *here.get(at).unwrap_or(&0.0);
                let near = [above[at], below[at], beside(at.wrapping_sub(step)), beside(at + step)].map(f32::abs);
                let three = near.iter().sum::<f32>() - near.into_iter().fold(0.0, f32::max);
                if here[at].abs() > 1.5 * three && is_stuck(&shares, &removed, [y, at], [period, step]) {
                    let index = shape.span(self.region, held.start + y).start + at;
                    found.push((index, shares[y][at] - here[at]));
                }
            }
        }
        found
    }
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
