//! Finds the level at which a photo clips, which may lie well under its stated white.

use rayon::prelude::*;

use super::{
    dng::Levels,
    filter::Filter,
    raster::{Count, Dimensions, Raster, with_samples},
};

/// A sensor may clip anywhere above this share of its stated range.
const LOWEST_CLIP: f32 = 0.85;

/// The top of the range is counted in bins of this width, which is less than any sensor's shot noise there.
const BIN: f32 = 1.0 / 1024.0;
const BINS: usize = ((1.0 - LOWEST_CLIP) / BIN) as usize + 1;

/// The bins that a clipping level may spread over, and the fewest sites that show one.
const PLATEAU_BINS: usize = 3;
const PLATEAU_SITES: usize = 32;

/// The level at which a photo clips, and where.
pub(super) struct Clipping {
    /// The least count that is clipped, by slot of [`Levels`].
    pub limits: [f32; 4],
    /// That level as a share of the range.
    pub share: f32,
    /// Whether each row may have such a count.
    pub rows: Vec<bool>,
}

impl Clipping {
    /// Also lowers counts above white to white: the networks have never seen any.
    pub fn find(raster: &mut Raster, filter: &Filter, levels: &Levels) -> Self {
        let shape = raster.shape;
        with_samples!(&mut raster.samples, samples => {
            let (peaks, histogram) = survey(samples, shape, filter, levels);
            let hidden = plateau(&histogram, shape.len(), || is_noisy(samples, shape, filter));
            let share = hidden.unwrap_or(1.0 - BIN);
            let limits = std::array::from_fn(|slot| levels.count(slot, share));
            Self { limits, share, rows: peaks.into_iter().map(|peak| peak >= lowest(limits)).collect() }
        })
    }
}

fn lowest(values: [f32; 4]) -> f32 {
    values.into_iter().fold(f32::MAX, f32::min)
}

/// By bin and colour.
type Histogram = [[usize; 3]; BINS];

/// The highest count of each row, and a histogram of the top of the range.
fn survey<T: Count>(samples: &mut [T], shape: Dimensions, filter: &Filter, levels: &Levels) -> (Vec<f32>, Histogram) {
    /// Rows are searched in runs of this length, so that only bright runs are looked at sample by sample.
    const RUN: usize = 96;
    let floor = lowest(std::array::from_fn(|slot| levels.count(slot, LOWEST_CLIP)));
    let mut peaks = vec![f32::MIN; shape.height];
    let rows = samples.par_chunks_mut(shape.row_len()).zip(&mut peaks).enumerate().with_min_len(32);
    let count_row = |mut histogram: Box<Histogram>, (y, (row, peak)): (usize, (&mut [T], &mut f32))| {
        // Slots and colours both repeat every six samples.
        let sites: [_; 6] = std::array::from_fn(|at| {
            let slot = Levels::slot(shape.channels, y, at);
            let (from, to) = (levels.count(slot, LOWEST_CLIP), levels.white[slot]);
            let colour = if shape.channels == 3 { slot } else { filter.colour(at, y) };
            (from, (1.0 - LOWEST_CLIP) / BIN / (to - from), T::nearest(to), colour)
        });
        for run in row.chunks_mut(RUN) {
            let top = run.iter().fold(run[0], |top, &count| if count > top { count } else { top }).into();
            *peak = peak.max(top);
            if top < floor {
                continue;
            }
            for (count, &(from, scale, white, colour)) in run.iter_mut().zip(sites.iter().cycle()) {
                *count = if *count > white { white } else { *count };
                let bin = ((*count).into() - from) * scale;
                histogram[(bin as usize).min(BINS - 1)][colour] += usize::from(bin >= 0.0);
            }
        }
        histogram
    };
    let empty = || Box::new([[0; 3]; BINS]);
    let histogram = rows.fold(empty, count_row).reduce(empty, |mut sum, part| {
        sum.as_flattened_mut().iter_mut().zip(part.as_flattened()).for_each(|(sum, part)| *sum += part);
        sum
    });
    (peaks, *histogram)
}

/// The share of the range at which sites pile up with next to none above, if that is under the stated white.
fn plateau(histogram: &Histogram, sites: usize, is_noisy: impl Fn() -> bool) -> Option<f32> {
    let total = |bins: &[[usize; 3]]| bins.as_flattened().iter().sum::<usize>();
    let fullest = (0..BINS).max_by_key(|&bin| total(&histogram[bin..=bin]))?;
    let (from, to) = (fullest.checked_sub(PLATEAU_BINS / 2)?, (fullest + PLATEAU_BINS / 2 + 1).min(BINS));
    let piled = total(&histogram[from..to]);
    let below = total(&histogram[from.saturating_sub(PLATEAU_BINS)..from]);
    let stands_out = piled >= PLATEAU_SITES && piled > 4 * below && piled > 50 * total(&histogram[to..]);
    // A drawn picture's brightest patch piles up as well, but it has no noise and seldom one level in every colour.
    let in_every_colour = (0..3).all(|colour| histogram[from..to].iter().any(|bin| bin[colour] > 0));
    (stands_out && piled < sites && (in_every_colour || is_noisy())).then_some(LOWEST_CLIP + from as f32 * BIN)
}

/// Whether a fair part of the sites differ from both neighbours of their colour in the same direction.
fn is_noisy<T: Count>(samples: &[T], shape: Dimensions, filter: &Filter) -> bool {
    let step = filter.period() * shape.channels;
    let probes = samples.windows(2 * step + 1).step_by((samples.len() / 4096) | 1);
    let stands_out = |run: &&[T]| (run[step].into() - run[0].into()) * (run[step].into() - run[2 * step].into()) > 0.0;
    probes.clone().filter(stands_out).count() * 20 > probes.count()
}
