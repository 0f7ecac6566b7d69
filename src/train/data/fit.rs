//! [`SensorNoise`]: a camera's noise, measured on ordinary frames.
//!
//! Blocks of one colour's sites are taken apart by a cosine transform. Their coarse terms tell which blocks are flat, and
//! the fine terms of those give the variance. Noise is independent from term to term, so choosing by the one kind does not
//! bias the other. The variance is then a straight line in the level.

use std::f32::consts::PI;

use rayon::prelude::*;
use serde::Serialize;

use super::Noise;
use crate::raw::{Photo, Sensor};
use crate::train::error::{Result, TrainError};

/// Sites along a block's side.
const SIDE: usize = 8;
/// The blocks are sorted by level into this many groups, and the flattest share of each counts.
const GROUPS: usize = 32;
const FLAT_SHARE: f64 = 0.25;
const FEWEST_BLOCKS: usize = 16 * GROUPS;
/// A fitted range reaches this factor past the frames on each side.
const WIDENING: f32 = 1.25;

/// The noise of one frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SensorNoise {
    /// Electrons at the white level: the inverse of the gain.
    pub full_scale: f32,
    /// The read noise of a site, in electrons, quantisation included.
    pub read: f32,
    /// The noise that a whole row shares, as a multiple of the read noise.
    pub row: f32,
    /// The same for a column.
    pub column: f32,
}

/// The measures of a block, or their means over several. All but the level are mean squares of terms.
#[derive(Clone, Copy, Default)]
struct Block {
    level: f64,
    coarse: f64,
    fine: f64,
    /// Of the fine terms that are constant along a row, and along a column.
    rows: f64,
    columns: f64,
}

impl Block {
    fn of(sites: &[[f32; SIDE]; SIDE], cosines: &[[f32; SIDE]; SIDE]) -> Self {
        let transform = |lines: &[[f32; SIDE]; SIDE]| {
            cosines.map(|wave| lines.map(|line| line.iter().zip(wave).map(|(site, cosine)| site * cosine).sum::<f32>()))
        };
        let terms = transform(&transform(sites));
        let mean_square = |wanted: fn(usize, usize) -> bool| {
            let chosen = (0..SIDE * SIDE).filter(|at| wanted(at / SIDE, at % SIDE));
            let squares = chosen.map(|at| f64::from(terms[at / SIDE][at % SIDE]).powi(2));
            let (sum, count) = squares.fold((0.0, 0.0), |(sum, count), square| (sum + square, count + 1.0));
            sum / count
        };
        Self {
            level: f64::from(terms[0][0]) / SIDE as f64,
            coarse: mean_square(|down, across| (1..7).contains(&(down + across)) && down.max(across) < 4),
            fine: mean_square(|down, across| down + across >= 8),
            rows: mean_square(|down, across| across == 0 && down >= 4),
            columns: mean_square(|down, across| down == 0 && across >= 4),
        }
    }

    fn mean(blocks: &[Self]) -> Self {
        let mean = |of: fn(&Self) -> f64| blocks.iter().map(of).sum::<f64>() / blocks.len() as f64;
        let (level, coarse, fine) = (mean(|one| one.level), mean(|one| one.coarse), mean(|one| one.fine));
        Self { level, coarse, fine, rows: mean(|one| one.rows), columns: mean(|one| one.columns) }
    }
}

/// Every block of one colour's sites that is not near clipping.
fn blocks(photo: &Photo) -> Vec<Block> {
    let cosines = std::array::from_fn(|wave| {
        let size = (if wave == 0 { 1.0 } else { 2.0 } / SIDE as f32).sqrt();
        std::array::from_fn(|at| size * (PI * wave as f32 * (at as f32 + 0.5) / SIDE as f32).cos())
    });
    let period = photo.filter_period();
    let (span, across) = (SIDE * period, photo.width() / (SIDE * period));
    let block = |index: usize| {
        let (place, phase) = (index / (period * period), index % (period * period));
        let (left, top) = (place % across * span + phase % period, place / across * span + phase / period);
        let sites = std::array::from_fn(|y| std::array::from_fn(|x| photo.site(left + x * period, top + y * period)));
        Some(Block::of(&sites, &cosines)).filter(|block| block.level + 4.0 * block.fine.sqrt() < 0.9)
    };
    (0..across * (photo.height() / span) * period * period).into_par_iter().filter_map(block).collect()
}

impl SensorNoise {
    /// Measures a Bayer or X-Trans frame. It needs smooth areas from deep shadow to mid-tones: defocus a scene with both.
    pub fn fit(photo: &Photo) -> Result<Self> {
        if !matches!(photo.sensor(), Sensor::Bayer | Sensor::XTrans) {
            return Err(TrainError::data("noise is fitted on Bayer and X-Trans frames alone"));
        }
        let mut blocks = blocks(photo);
        if blocks.len() < FEWEST_BLOCKS {
            return Err(TrainError::data("the frame is too small or too bright to fit its noise on"));
        }
        blocks.sort_by(|a, b| a.level.total_cmp(&b.level));
        let size = blocks.len() / GROUPS;
        let flattest = |group: &mut [Block]| {
            group.sort_by(|a, b| a.coarse.total_cmp(&b.coarse));
            Block::mean(&group[..(group.len() as f64 * FLAT_SHARE) as usize])
        };
        let groups: Vec<Block> = blocks.chunks_exact_mut(size).map(flattest).collect();
        let (gain, floor) = line(&groups);
        let (darkest, brightest) = (&groups[0], &groups[GROUPS - 1]);
        if !(gain > 0.0 && brightest.fine > 2.0 * darkest.fine) {
            return Err(TrainError::data(
                "the frame's noise hardly grows with its level: it needs shadows and mid-tones",
            ));
        }
        if !(floor > 0.0 && gain * darkest.level < 8.0 * floor) {
            return Err(TrainError::data("the frame has no shadows deep enough to show its read noise"));
        }
        // Lines show best where there is least shot noise. One of variance v adds SIDE times v to its terms.
        let dark = Block::mean(&groups[..GROUPS / 8]);
        let lines = |terms: f64| ((terms - dark.fine).max(0.0) / SIDE as f64 / floor).sqrt() as f32;
        Ok(Self {
            full_scale: gain.recip() as f32,
            read: (floor.sqrt() / gain) as f32,
            row: lines(dark.rows),
            column: lines(dark.columns),
        })
    }
}

/// The slope and the intercept of the variance, by least squares of the relative error.
fn line(groups: &[Block]) -> (f64, f64) {
    let sum = |of: &dyn Fn(&Block) -> f64| groups.iter().map(|group| of(group) / group.fine.powi(2)).sum::<f64>();
    let (level, variance) = (sum(&|one| one.level) / sum(&|_| 1.0), sum(&|one| one.fine) / sum(&|_| 1.0));
    let slope = sum(&|one| (one.level - level) * (one.fine - variance)) / sum(&|one| (one.level - level).powi(2));
    (slope, variance - slope * level)
}

impl Noise {
    /// Narrows the gain, the read noise and the lines to a little more than these frames span. No frames change nothing.
    #[must_use]
    pub fn fitted_to(self, frames: &[SensorNoise]) -> Self {
        let range = |of: fn(&SensorNoise) -> f32, old: [f32; 2]| {
            let ends = frames.iter().map(of).reduce(f32::min).zip(frames.iter().map(of).reduce(f32::max));
            ends.map_or(old, |(low, high)| [low / WIDENING, high * WIDENING])
        };
        Self {
            full_scale: range(|frame| frame.full_scale, self.full_scale),
            read: range(|frame| frame.read, self.read),
            row: range(|frame| frame.row, self.row),
            column: range(|frame| frame.column, self.column),
            ..self
        }
    }
}
