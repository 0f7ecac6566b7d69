//! One quick pass over a photo that finds its brightest areas, so that they alone need a closer look.

use rayon::prelude::*;

use super::{
    dng::Levels,
    filter::Filter,
    raster::{Count, Dimensions},
};

/// Rows are worked on in runs of this many samples: whole periods of every pattern, and whole vectors.
pub(super) const RUN: usize = 48;

/// The most rows that a closer look takes in.
const CLOSE_ROWS: usize = 48;

/// The sites that the noise is measured on.
const PROBES: usize = 4096;

/// All levels are shares of the range, and are held by [plane](Filter::plane).
pub(super) struct Survey<'a, T> {
    samples: &'a [T],
    shape: Dimensions,
    pub filter: &'a Filter,
    levels: &'a Levels,
    /// The highest site of each row.
    peaks: Vec<[f32; 4]>,
    /// The highest level that a square of four sites of one plane reach, by its upper row. No hot pixel lifts it.
    tops: Vec<[f32; 4]>,
}

impl<'a, T: Count> Survey<'a, T> {
    pub fn new(samples: &'a [T], shape: Dimensions, filter: &'a Filter, levels: &'a Levels) -> Self {
        let (period, step) = (filter.period(), filter.period() * shape.channels);
        let row = |y: usize| &samples[y * shape.row_len()..][..shape.row_len()];
        let survey_row = |y: usize| {
            let by_plane = |counts: [T; RUN]| {
                let mut shares = [f32::MIN; 4];
                for (at, count) in counts.into_iter().enumerate() {
                    let share = &mut shares[filter.plane(at, y)];
                    *share = share.max(levels.normalise(Levels::slot(shape.channels, y, at), count.into()));
                }
                shares
            };
            // Squares that do not overlap are enough, and halve the work.
            let has_squares = (y / period).is_multiple_of(2) && y + period < shape.height && step < shape.row_len();
            let corners = || [row(y), &row(y)[step..], row(y + period), &row(y + period)[step..]];
            (by_plane(highest([row(y)])), if has_squares { by_plane(highest(corners())) } else { [f32::MIN; 4] })
        };
        let (peaks, tops) = (0..shape.height).into_par_iter().with_min_len(32).map(survey_row).unzip();
        Self { samples, shape, filter, levels, peaks, tops }
    }

    pub fn planes(&self) -> usize {
        self.filter.planes()
    }

    /// The highest site.
    pub fn peak(&self, plane: usize) -> f32 {
        self.peaks.iter().map(|peaks| peaks[plane]).fold(f32::MIN, f32::max)
    }

    /// The level of the brightest area.
    pub fn top(&self, plane: usize) -> f32 {
        self.tops.iter().map(|tops| tops[plane]).fold(f32::MIN, f32::max)
    }

    pub fn into_peaks(self) -> Vec<[f32; 4]> {
        self.peaks
    }

    fn share(&self, y: usize, at: usize) -> f32 {
        let count = self.samples[y * self.shape.row_len() + at];
        self.levels.normalise(Levels::slot(self.shape.channels, y, at), count.into())
    }

    fn step(&self) -> usize {
        self.filter.period() * self.shape.channels
    }

    /// Each site of a plane with the next along its row, from some of the rows where an area reaches `least`.
    pub fn pairs(&self, plane: usize, least: f32) -> Vec<[f32; 2]> {
        let rows: Vec<usize> = (0..self.shape.height).filter(|&y| self.tops[y][plane] >= least).collect();
        let (step, mut pairs) = (self.step(), Vec::new());
        for &y in rows.iter().step_by(rows.len().div_ceil(CLOSE_ROWS).max(1)) {
            for first in (0..step).filter(|&at| self.filter.plane(at, y) == plane) {
                let sites = (first..self.shape.row_len() - step).step_by(step);
                pairs.extend(sites.map(|at| [self.share(y, at), self.share(y, at + step)]));
            }
        }
        pairs
    }

    /// About the standard deviation of the sites under `ceilings`, or 0 for a drawn picture, which has no noise.
    pub fn noise(&self, ceilings: [f32; 4]) -> f32 {
        let (step, row_len) = (self.step(), self.shape.row_len());
        let places = (0..self.samples.len()).step_by((self.samples.len() / PROBES) | 1);
        let places = places.map(|index| (index / row_len, index % row_len)).filter(|(_, at)| at + 2 * step < row_len);
        let triples = places.map(|(y, at)| (self.filter.plane(at, y), [0, 1, 2].map(|n| self.share(y, at + n * step))));
        let dim: Vec<_> = triples.filter(|(plane, shares)| shares[1] < ceilings[*plane]).collect();
        // Two sites in three stand out from both neighbours in noise, and none on a slope or an edge.
        let gaps = dim.iter().map(|(_, [left, site, right])| [site - left, site - right]);
        let mut gaps: Vec<f32> = gaps.filter(|[a, b]| a * b > 0.0).map(|[a, b]| a.abs().min(b.abs())).collect();
        gaps.sort_unstable_by(f32::total_cmp);
        // The median of the lesser gap is 0.69 deviations.
        if gaps.len() * 10 > dim.len() { gaps[gaps.len() / 2] / 0.69 } else { 0.0 }
    }
}

/// For each place in a run, the highest count that all of `rows` reach together.
fn highest<T: Count, const N: usize>(rows: [&[T]; N]) -> [T; RUN] {
    let len = rows.iter().map(|row| row.len()).min().unwrap_or(0);
    let mut tops = [T::nearest(f32::MIN); RUN];
    let mut take = |at: usize, counts: [T; N]| {
        let low = counts.into_iter().fold(counts[0], |low, count| if count < low { count } else { low });
        tops[at] = if low > tops[at] { low } else { tops[at] };
    };
    let runs = rows.map(|row| row[..len].as_chunks::<RUN>());
    for run in 0..len / RUN {
        let run = runs.map(|(runs, _)| &runs[run]);
        (0..RUN).for_each(|at| take(at, run.map(|run| run[at])));
    }
    (0..len % RUN).for_each(|at| take(at, runs.map(|(_, tail)| tail[at])));
    tops
}
