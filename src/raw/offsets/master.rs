//! [`Master`]: the mean of some dark frames, taken apart.
//!
//! Much of a dark frame is noise that no photo shares, and subtracting it whole would add that. So its rows, its
//! columns and its single sites are each subtracted only as far as the photo is seen to hold them.

use rayon::prelude::*;

use super::{
    glow::{Glow, HOT},
    sites::{Fit, Lines, Sites},
};
use crate::raw::raster::Dimensions;

/// A part that the photo holds by fewer standard errors than this is left in.
const ERRORS: f32 = 2.5;

/// A photo that is warmer or longer than its dark frames holds more of their pattern, up to this many times.
const MOST_GAIN: f32 = 2.0;

/// In shares of the stated range. The parts add up to the mean of the frames.
pub struct Master {
    glow: Glow,
    rows: Vec<f32>,
    /// By sample of a row.
    columns: Vec<f32>,
    /// By sample, with 0 for the hot ones.
    pattern: Vec<f32>,
    /// The indices of the hot and dead samples, in order, and the excess of each.
    hot: Vec<usize>,
    excesses: Vec<f32>,
}

impl Master {
    /// `step` is the share of one count.
    pub fn new(mut pattern: Vec<f32>, shape: Dimensions, step: f32) -> Self {
        let (glow, row_len) = (Glow::measure(&pattern, shape, step), shape.row_len());
        let take_hot = |(y, row): (usize, &mut [f32])| {
            let (mut smooth, mut hot) = (vec![0.0; row_len], Vec::new());
            glow.fill(y, &mut smooth);
            for (at, (site, smooth)) in row.iter_mut().zip(smooth).enumerate() {
                *site -= smooth;
                if site.abs() > HOT * glow.noise_at(y, at) {
                    hot.push((y * row_len + at, std::mem::take(site)));
                }
            }
            hot
        };
        let (hot, excesses): (Vec<usize>, _) =
            pattern.par_chunks_mut(row_len).enumerate().flat_map_iter(take_hot).unzip();
        let take_mean = |row: &mut [f32]| {
            let mean = row.iter().sum::<f32>() / row_len as f32;
            row.iter_mut().for_each(|site| *site -= mean);
            mean
        };
        let rows = pattern.par_chunks_mut(row_len).map(take_mean).collect();
        let mut columns = vec![0.0; row_len];
        for row in pattern.chunks(row_len) {
            columns.iter_mut().zip(row).for_each(|(mean, site)| *mean += site / shape.height as f32);
        }
        pattern
            .par_chunks_mut(row_len)
            .for_each(|row| row.iter_mut().zip(&columns).for_each(|(site, mean)| *site -= mean));
        Self { glow, rows, columns, pattern, hot, excesses }
    }

    /// For noise that the camera cuts off at black: its mean lies above that, by an amount that lit sites do not have.
    pub fn forget_level(&mut self) {
        self.glow.base = [0.0; 4];
    }

    /// `glow_gain` is the share of the glow that the photo has had time to gather: the scene hides it from a fit.
    pub fn subtract(&self, sites: &mut Sites, glow_gain: f32) {
        let row_len = self.columns.len();
        let held = |fit: Option<Fit>| {
            let sure = fit.filter(|fit| fit.gain > ERRORS * fit.error);
            sure.map_or(0.0, |Fit { gain, error }| (gain - error * error / gain).min(MOST_GAIN))
        };
        let down = held(sites.fit(Lines::Rows, |y, _| self.rows[y]));
        let across = held(sites.fit(Lines::Columns, |_, at| self.columns[at]));
        let single = held(sites.fit(Lines::Rows, |y, at| self.pattern[y * row_len + at]));
        sites.subtract(|y, offsets| {
            self.glow.fill(y, offsets);
            for ((offset, column), site) in offsets.iter_mut().zip(&self.columns).zip(&self.pattern[y * row_len..]) {
                *offset = glow_gain * *offset + down * self.rows[y] + across * column + single * site;
            }
            let [first, end] = [y, y + 1].map(|y| self.hot.partition_point(|&index| index < y * row_len));
            (first..end).for_each(|hot| offsets[self.hot[hot] % row_len] += glow_gain * self.excesses[hot]);
        });
        // A site that is stuck, clipped or flickering is not put right by subtraction.
        sites.mend(&self.hot);
    }
}
