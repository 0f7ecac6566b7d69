//! Finds the level at which each colour really clips, which may lie well under the stated white, or over it.

use rayon::prelude::*;

use super::{
    dng::Levels,
    filter::Filter,
    plateau::{self, BIN, Plateau},
    raster::{Count, Raster, with_samples},
    survey::{RUN, Survey},
};

/// Room for the noise on the brightest area, where that is above the stated white and not clipped.
const NOISE_ROOM: f32 = 1.03;

/// What a file says that bears on its clipping.
#[derive(Clone, Copy)]
pub(super) struct Hints {
    /// What the camera records for grey.
    pub neutral: [f32; 3],
    /// Whether the samples had 8 bits, which makes flat bands of every smooth sky.
    pub coarse: bool,
    /// The highest that white may become, as a share of the stated range.
    pub most_reach: f32,
}

/// The levels at which a photo clips, and where.
pub(super) struct Clipping {
    /// The least share of the range that is clipped, by [plane](Filter::plane).
    pub shares: [f32; 4],
    /// Whether each row may have such a site.
    pub rows: Vec<bool>,
    /// The range over the stated one.
    pub reach: f32,
}

impl Clipping {
    /// Raises white to take in real data above it, and lowers what is still above: the networks have never seen any.
    pub fn find(raster: &mut Raster, filter: &Filter, levels: &mut Levels, hints: Hints) -> Self {
        let shape = raster.shape;
        with_samples!(&mut raster.samples, samples => {
            let survey = Survey::new(samples, shape, filter, levels);
            let plateaus = plateau::find(&survey, hints.neutral, hints.coarse);
            let reach = reach(&survey, &plateaus).min(hints.most_reach);
            let shares = plateaus.map(|found| found.map_or(1.0, |plateau| plateau.foot / reach).min(1.0 - BIN));
            let peaks = survey.into_peaks();
            if reach > 1.0 {
                levels.white = std::array::from_fn(|slot| levels.count(slot, reach));
            }
            let rows = samples.par_chunks_mut(shape.row_len()).zip(&peaks).enumerate();
            rows.filter(|(_, (_, peaks))| peaks.iter().any(|&peak| peak > reach)).for_each(|(y, (row, _))| {
                lower(row, std::array::from_fn(|at| Count::nearest(levels.white[Levels::slot(shape.channels, y, at)])));
            });
            let is_near = |peaks: &[f32; 4]| peaks.iter().zip(shares).any(|(peak, share)| peak / reach >= share - BIN);
            Self { shares, rows: peaks.iter().map(is_near).collect(), reach }
        })
    }

    /// The least count that is clipped, for the first six samples of a row and so for every six after them.
    pub fn limits(&self, filter: &Filter, levels: &Levels, y: usize) -> [f32; 6] {
        std::array::from_fn(|at| levels.count(Levels::slot(filter.channels(), y, at), self.shares[filter.plane(at, y)]))
    }

    /// Sets the clipped sites to white, ahead of gains that would hide their level.
    pub fn whiten(&self, raster: &mut Raster, filter: &Filter, levels: &Levels) {
        let shape = raster.shape;
        with_samples!(&mut raster.samples, samples => {
            samples.par_chunks_mut(shape.row_len()).enumerate().filter(|(y, _)| self.rows[*y]).for_each(|(y, row)| {
                let limits = self.limits(filter, levels, y);
                for (at, count) in row.iter_mut().enumerate() {
                    if Into::<f32>::into(*count) >= limits[at % 6] {
                        *count = Count::nearest(levels.white[Levels::slot(shape.channels, y, at)]);
                    }
                }
            });
        });
    }
}

/// The share of the stated range that holds all real data. Hot pixels and clipped areas alone never raise it.
fn reach<T: Count>(survey: &Survey<T>, plateaus: &[Option<Plateau>; 4]) -> f32 {
    let above = 1.0 + 2.0 * BIN;
    let has_detail = |plane: usize| {
        let real = above..plateaus[plane].map_or(f32::MAX, |plateau| plateau.foot);
        let pairs = survey.pairs(plane, above);
        pairs.iter().filter(|pair| pair.iter().all(|share| real.contains(share))).count() >= plateau::FEWEST_SITES
    };
    let top = |plane: usize| match plateaus[plane] {
        Some(plateau) => plateau.level,
        None => survey.peak(plane).min(survey.top(plane) * NOISE_ROOM),
    };
    let planes = 0..survey.planes();
    if planes.clone().any(has_detail) { planes.map(top).fold(1.0, f32::max) } else { 1.0 }
}

fn lower<T: Count>(row: &mut [T], whites: [T; RUN]) {
    for run in row.chunks_mut(RUN) {
        run.iter_mut().zip(whites).for_each(|(count, white)| *count = if *count > white { white } else { *count });
    }
}
