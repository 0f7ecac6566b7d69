//! [`Sites`]: a photo's samples, as offsets are found in them and taken from them.

use rayon::prelude::*;

use crate::raw::{
    dng::{Banding, Levels},
    filter::Filter,
    raster::{Count, Raster, Samples, with_samples},
    statistics::median,
    survey::RUN,
};

/// A pattern is looked for on about this many lines, in this many runs of this many sites on each.
const LINES: usize = 1024;
const RUNS: usize = 8;
const RUN_SITES: usize = 48;

/// The picture outranks the margins where it disagrees with them by this many standard errors.
const ERRORS: f32 = 3.0;

/// The steps of a dither across and down, in 2^32ths. They come from the plastic number, and so spread it evenly.
const DITHER: [i32; 2] = [0x3ec0_5657, 0x6e1e_f25b];

#[derive(Clone, Copy)]
pub(super) enum Lines {
    Rows,
    Columns,
}

/// How many times over a picture holds a pattern, and the standard error of that.
#[derive(Clone, Copy)]
pub(super) struct Fit {
    pub gain: f32,
    pub error: f32,
}

/// Offsets are shares of the stated range. A sample's place is its row, and its index in that row.
pub struct Sites<'a> {
    raster: &'a mut Raster,
    filter: &'a Filter,
    stated: Levels,
    /// The least count that is clipped, in the 6 x 6 samples that every pattern repeats within.
    limits: [[f32; 6]; 6],
}

impl<'a> Sites<'a> {
    pub fn new(raster: &'a mut Raster, filter: &'a Filter, stated: Levels, limits: impl Fn(usize) -> [f32; 6]) -> Self {
        Self { raster, filter, stated, limits: std::array::from_fn(limits) }
    }

    /// Removes the banding that the margins show, as far as the picture has it too.
    pub fn remove_banding(&mut self, Banding { rows, columns }: &Banding) {
        let channels = self.raster.shape.channels;
        let trusted = |fit: Option<Fit>| match fit {
            Some(fit) if fit.gain + ERRORS * fit.error < 1.0 => fit.gain.max(0.0),
            _ => 1.0,
        };
        let down = (!rows.is_empty()).then(|| trusted(self.fit(Lines::Rows, |y, _| rows[y])));
        let across = (!columns.is_empty()).then(|| trusted(self.fit(Lines::Columns, |_, at| columns[at / channels])));
        if down.unwrap_or(0.0) + across.unwrap_or(0.0) > 0.0 {
            let by_column = |at: usize| across.map_or(0.0, |gain| gain * columns[at / channels]);
            let by_column: Vec<f32> = (0..self.raster.shape.row_len()).map(by_column).collect();
            self.subtract(|y, offsets| {
                let row = down.map_or(0.0, |gain| gain * rows[y]);
                offsets.iter_mut().zip(&by_column).for_each(|(offset, column)| *offset = row + column);
            });
        }
    }

    fn share(&self, y: usize, at: usize) -> f32 {
        self.stated.normalise(Levels::slot(self.raster.shape.channels, y, at), self.count(y, at))
    }

    fn count(&self, y: usize, at: usize) -> f32 {
        with_samples!(&self.raster.samples, samples => Into::into(samples[y * self.raster.shape.row_len() + at]))
    }

    /// Least squares on how each site stands out from those of its colour in the lines on either side, which leaves
    /// little of the scene. Dark, flat runs weigh most. `None` where the picture is too small, or all clipped.
    pub(super) fn fit(&self, lines: Lines, pattern: impl Fn(usize, usize) -> f32 + Sync) -> Option<Fit> {
        let (shape, period) = (self.raster.shape, self.filter.period());
        let (count, len, step) = match lines {
            Lines::Rows => (shape.height, shape.row_len(), period),
            Lines::Columns => (shape.row_len(), shape.height, period * shape.channels),
        };
        let place = |line: usize, along: usize| if let Lines::Rows = lines { (line, along) } else { (along, line) };
        let runs = (len / RUN_SITES).clamp(1, RUNS);
        let run = |line: usize, first: usize| {
            let (mut products, mut squares, mut energy) = (0.0, 0.0, 0.0);
            for along in first..len.min(first + RUN_SITES) {
                let three = [line - step, line, line + step].map(|line| place(line, along));
                if three.iter().any(|&(y, at)| self.count(y, at) >= self.limits[y % 6][at % 6]) {
                    return None;
                }
                let bump = |[before, here, after]: [f32; 3]| f64::from(here - (before + after) / 2.0);
                let seen = bump(three.map(|(y, at)| self.share(y, at)));
                let sought = bump(three.map(|(y, at)| pattern(y, at)));
                (products, squares, energy) =
                    (products + seen * sought, squares + sought * sought, energy + seen * seen);
            }
            (energy > 0.0).then(|| [products / energy, squares / energy])
        };
        let add = |sum: [f64; 2], term: [f64; 2]| [sum[0] + term[0], sum[1] + term[1]];
        let line = |line: usize| (0..runs).filter_map(|index| run(line, index * len / runs)).fold([0.0; 2], add);
        let chosen = (step..count.saturating_sub(step)).into_par_iter().step_by((count / LINES) | 1);
        let sums: Vec<[f64; 2]> = chosen.map(line).collect();
        let [products, squares] = sums.iter().copied().fold([0.0; 2], add);
        let gain = products / squares;
        // The sites of a line err together, and lines that share sites make the sum vary twice as much.
        let scatter = 2.0 * sums.iter().map(|[products, squares]| (products - gain * squares).powi(2)).sum::<f64>();
        gain.is_finite().then(|| Fit { gain: gain as f32, error: (scatter.sqrt() / squares) as f32 })
    }

    /// `fill` gives the offsets of a row. Clipped sites stay, since they say only that there was more.
    pub(super) fn subtract(&mut self, fill: impl Fn(usize, &mut [f32]) + Sync) {
        let (shape, stated, limits) = (self.raster.shape, self.stated, self.limits);
        // Whole counts are dithered, so that offsets of a part of one come out right on average.
        let spread = if let Samples::Whole(_) = self.raster.samples { 0.98 / u32::MAX as f32 } else { 0.0 };
        with_samples!(&mut self.raster.samples, samples => {
            let rows = samples.par_chunks_mut(shape.row_len()).enumerate();
            rows.for_each_init(|| vec![0.0; shape.row_len()], |offsets, (y, row)| {
                fill(y, offsets);
                let slots: [_; RUN] = std::array::from_fn(|at| Levels::slot(shape.channels, y, at));
                let ranges = slots.map(|slot| stated.white[slot] - stated.black[slot]);
                let limits: [_; RUN] = std::array::from_fn(|at| limits[y % 6][at % 6]);
                for (run, (sites, offsets)) in row.chunks_mut(RUN).zip(offsets.chunks(RUN)).enumerate() {
                    let (start, first) = ((y as i32).wrapping_mul(DITHER[1]), run * RUN);
                    for at in 0..sites.len().min(offsets.len()).min(RUN) {
                        let dither = ((first + at) as i32).wrapping_mul(DITHER[0]).wrapping_add(start) as f32 * spread;
                        let count: f32 = Into::into(sites[at]);
                        let less = (count - offsets[at] * ranges[at] + dither).min(limits[at]);
                        sites[at] = Count::nearest(if count < limits[at] { less } else { count });
                    }
                }
            });
        });
    }

    /// Gives each of these samples the median of its colour around it, if it lies outside all of those.
    pub(super) fn mend(&mut self, indices: &[usize]) {
        let (shape, period) = (self.raster.shape, self.filter.period());
        let mended = |&index: &usize| {
            let (y, at) = (index / shape.row_len(), index % shape.row_len());
            let three = |middle: usize, step: usize, len: usize| {
                [middle.wrapping_sub(step), middle, middle + step].into_iter().filter(move |&place| place < len)
            };
            let places = three(y, period, shape.height)
                .flat_map(|y| three(at, period * shape.channels, shape.row_len()).map(move |at| (y, at)));
            // Hot sites come in clusters too.
            let sound = places.filter(|(y, at)| indices.binary_search(&(y * shape.row_len() + at)).is_err());
            let (around, own): (Vec<f32>, _) = (sound.map(|(y, at)| self.count(y, at)).collect(), self.count(y, at));
            let is_outside = around.iter().all(|&other| other < own) || around.iter().all(|&other| other > own);
            median(around.into_iter()).filter(|_| is_outside).map(|count| (index, count))
        };
        let mended: Vec<(usize, f32)> = indices.par_iter().filter_map(mended).collect();
        with_samples!(&mut self.raster.samples, samples => {
            mended.into_iter().for_each(|(index, count)| samples[index] = Count::nearest(count));
        });
    }
}
