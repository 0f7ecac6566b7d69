//! Measures the offset that a sensor's readout adds to each row and column, on the sites that it hides from the light.

use std::ops::{Range, RangeInclusive};

use rayon::prelude::*;

use crate::{
    Region,
    raw::{
        raster::{Raster, with_samples},
        statistics::{deviation, median},
    },
};

/// The most lines of margin that are read along each side. More would tell little more.
const MOST_STRIPS: usize = 96;

/// Banding cannot be told from chance in a picture with fewer rows or columns than this.
const FEWEST_LINES: usize = 64;

/// About the samples that a strip's level and noise are taken from.
const PROBES: usize = 256;

/// A strip is unlit if its level is within its noise and this share of the range from black.
const TOLERANCE: f32 = 0.001;

/// The noise of a strip over the usual one. Margins also hold lines that are no sites, and broken ones.
const USUAL_NOISE: RangeInclusive<f32> = 0.6..=1.6;

/// A site counts for no more than this many standard deviations from its line, so that a hot one makes no band.
const OUTLIER: f32 = 4.0;

/// Two halves of the margin must agree by this many standard errors.
const ERRORS: f32 = 4.0;

/// What changes more slowly than over this many lines of one parity, either way, is glow and belongs to the margin.
const TREND: usize = 16;

/// The likeliest offset of each visible row and column, as a share of the range. A list is empty where there is none.
#[derive(Default)]
pub struct Banding {
    pub rows: Vec<f32>,
    pub columns: Vec<f32>,
}

/// A picture that still has its margins.
pub(super) struct Margins<'a> {
    pub raster: &'a Raster,
    pub visible: Region,
    /// The areas that the file calls masked. Without any, every unlit line outside `visible` is taken.
    pub declared: Vec<Region>,
    /// The lowest and the highest black level, and the range, in counts.
    pub black: [f32; 2],
    pub range: f32,
}

impl Margins<'_> {
    pub fn rows(&self) -> Vec<f32> {
        self.measure(|area| [area.x..area.x + area.width, area.y..area.y + area.height], |strip, line| (strip, line))
    }

    pub fn columns(&self) -> Vec<f32> {
        self.measure(|area| [area.y..area.y + area.height, area.x..area.x + area.width], |strip, line| (line, strip))
    }

    /// A strip is a line of margin that crosses all the lines to be measured. `spans` gives an area's strips and
    /// lines, and `place` the column and row where two meet.
    fn measure(&self, spans: fn(Region) -> [Range<usize>; 2], place: fn(usize, usize) -> (usize, usize)) -> Vec<f32> {
        let (shape, [lit, lines]) = (self.raster.shape, spans(self.visible));
        let is_masked = |strip: &usize| {
            let mut areas = self.declared.iter().map(|&area| spans(area));
            let crosses = |[strips, along]: [Range<usize>; 2]| strips.contains(strip) && along.len() * 2 > lines.len();
            !lit.contains(strip) && (self.declared.is_empty() || areas.any(crosses))
        };
        let mut places: Vec<usize> = spans(shape.whole())[0].clone().filter(is_masked).collect();
        if places.len() < 2 || lines.len() < FEWEST_LINES {
            return Vec::new();
        }
        places.sort_by_key(|&strip| strip.abs_diff(lit.start).min(strip.abs_diff(lit.end)));
        places.truncate(MOST_STRIPS);
        places.sort_unstable();
        let read = |&strip: &usize| {
            let starts =
                lines.clone().map(|line| place(strip, line)).map(|(x, y)| (y * shape.width + x) * shape.channels);
            let values = with_samples!(&self.raster.samples, samples => {
                starts.map(|at| Into::into(samples[at + shape.channels / 2])).collect()
            });
            self.unlit(values)
        };
        let mut strips: Vec<Strip> = places.par_iter().filter_map(read).collect();
        let noise = median(strips.iter().map(|strip| strip.noise)).unwrap_or(0.0);
        strips.retain(|strip| USUAL_NOISE.contains(&(strip.noise / noise)));
        if strips.len() < 2 {
            return Vec::new();
        }
        shared(halves(&strips, noise).map(|half| detrended(&detrended(&half))))
            .map(|offset| offset / self.range)
            .collect()
    }

    /// `None` for a strip that sees light, or is filled with one value.
    fn unlit(&self, mut values: Vec<f32>) -> Option<Strip> {
        let probes = |first: usize| (first..values.len() - 2).step_by(2 * values.len().div_ceil(PROBES));
        let levels = [median(probes(0).map(|at| values[at]))?, median(probes(1).map(|at| values[at]))?];
        let noise = deviation(probes(0).chain(probes(1)).map(|at| values[at + 2] - values[at]))? / 2_f32.sqrt();
        let slack = noise + self.range * TOLERANCE;
        let is_black = levels.iter().all(|level| (self.black[0] - slack..=self.black[1] + slack).contains(level));
        values.iter_mut().enumerate().for_each(|(line, value)| *value -= levels[line % 2]);
        (is_black && noise > 0.0 && values.iter().all(|value| value.is_finite())).then_some(Strip { values, noise })
    }
}

/// Counts from its own level, with their standard deviation.
struct Strip {
    values: Vec<f32>,
    noise: f32,
}

/// The mean of each line in the first half of the strips, and in the second.
fn halves(strips: &[Strip], noise: f32) -> [Vec<f32>; 2] {
    let means = |line: usize| {
        let usual = median(strips.iter().map(|strip| strip.values[line])).unwrap_or(0.0);
        let tamed = |strip: &Strip| usual + (strip.values[line] - usual).min(OUTLIER * noise).max(-OUTLIER * noise);
        let mean = |half: &[Strip]| half.iter().map(tamed).sum::<f32>() / half.len() as f32;
        let (first, second) = strips.split_at(strips.len() / 2);
        (mean(first), mean(second))
    };
    let halves: (Vec<f32>, Vec<f32>) = (0..strips[0].values.len()).into_par_iter().with_min_len(256).map(means).unzip();
    halves.into()
}

/// Takes from each value the straight line that fits those of its parity around it.
fn detrended(values: &[f32]) -> Vec<f32> {
    let rest = |line: usize| {
        let near = (line - (line / 2).min(TREND) * 2..values.len().min(line + 2 * TREND + 1)).step_by(2);
        let (mut count, mut sum, mut places, mut squares, mut products) = (0.0, 0.0, 0.0, 0.0, 0.0);
        for (place, value) in near.map(|other| (other as f32 - line as f32, values[other])) {
            (count, sum, places) = (count + 1.0, sum + value, places + place);
            (squares, products) = (squares + place * place, products + place * value);
        }
        values[line] - (sum * squares - places * products) / (count * squares - places * places)
    };
    (0..values.len()).map(rest).collect()
}

/// What two noisy measures have in common: their mean, shrunk by the share of it that is noise (Wiener's estimate).
fn shared([first, second]: [Vec<f32>; 2]) -> impl Iterator<Item = f32> {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let agreement = 2.0 * dot(&first, &second) / (dot(&first, &first) + dot(&second, &second));
    let lines = if agreement * (first.len() as f32).sqrt() > ERRORS { first.len() } else { 0 };
    first.into_iter().zip(second).take(lines).map(move |(a, b)| (a + b) * agreement / (1.0 + agreement))
}
