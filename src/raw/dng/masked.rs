//! Measures black on the sites that a sensor hides from the light, for files whose stated black is a placeholder.

use crate::{
    Region,
    raw::{
        raster::{Raster, with_samples},
        tiff::{Directory, tag},
    },
};

/// About the most pixels that are read of each masked area, and the fewest of each site or channel that tell anything.
const MOST_PIXELS: usize = 40_000;
const FEWEST_SAMPLES: usize = 32;

/// More areas than this are not read. Cameras name four at most.
const MOST_AREAS: usize = 8;

/// The stated black stands within this share of the range, which is as near as margins and picture agree on a sensor.
const TOLERANCE: f32 = 0.001;

/// No sensor's black lies above this share of white, or differs by more than this one between its colours.
const HIGHEST_BLACK: f32 = 0.3;
const WIDEST_SPREAD: f32 = 0.01;

/// The side, in pixels, of the blocks whose means show how dark the picture gets.
const BLOCK: usize = 12;

/// The mean of each site of the 2 x 2 or each channel, as `stated` has them, if that is the better black.
/// `raster` still has its margins around `visible`.
pub fn black(raster: &Raster, raw: &Directory, visible: Region, stated: [f32; 4], white: f32) -> Option<[f32; 4]> {
    let declared = declared(raster, raw);
    // A margin that the file does not call masked may be lit, so it only stands in for a black of next to nothing.
    let is_declared = !declared.is_empty();
    if !is_declared && stated.iter().any(|&level| level > white * TOLERANCE) {
        return None;
    }
    let mut samples = <[Vec<f32>; 4]>::default();
    for area in if is_declared { declared } else { margins(raster, visible) } {
        // An odd step takes in both rows of the pattern.
        let rows = (area.y..area.y + area.height).step_by((area.width * area.height / MOST_PIXELS) | 1);
        rows.for_each(|y| read(raster, visible, y, area.x..area.x + area.width, &mut samples));
    }
    let slots = if raster.shape.channels == 3 { 3 } else { 4 };
    let dark: Vec<Dark> = samples.into_iter().take(slots).map(Dark::measure).collect::<Option<_>>()?;
    let most = |value: &dyn Fn(&Dark) -> f32| dark.iter().map(value).fold(f32::MIN, f32::max);
    let (low, high, noise) = (-most(&|dark| -dark.mean), most(&|dark| dark.mean), most(&|dark| dark.noise));
    let slack = (white - low) * TOLERANCE;

    let differs = dark.iter().zip(stated).any(|(dark, stated)| (dark.mean - stated).abs() > slack + 4.0 * dark.error);
    // Noise that is cut off at zero, or a margin that is filled with it, has no true mean.
    let is_black = low > 2.5 * noise && high < white * HIGHEST_BLACK && high - low < white * WIDEST_SPREAD + noise;
    if !differs || !is_black {
        return None;
    }
    let [darkest, typical] = picture_levels(raster, visible)?;
    let fits = darkest > low - slack - noise / 2.0;
    let is_unlit = is_declared || noise > 0.0 && high - low < slack + noise / 2.0 && typical > high + slack + noise;
    (fits && is_unlit).then(|| std::array::from_fn(|slot| dark[slot % slots].mean))
}

/// The areas that the file calls masked.
pub fn declared(raster: &Raster, raw: &Directory) -> Vec<Region> {
    let edges = raw.get(tag::MASKED_AREAS).into_iter().flat_map(|edges| edges.numbers().take(4 * MOST_AREAS));
    let edges: Vec<usize> = edges.map(|edge| edge as usize).collect();
    let area = |&[y, x, bottom, right]: &[usize; 4]| Region {
        x,
        y,
        width: right.saturating_sub(x),
        height: bottom.saturating_sub(y),
    };
    let areas = edges.as_chunks().0.iter().map(area);
    areas.filter(|&area| area.width.min(area.height) > 0 && raster.shape.holds(area)).collect()
}

/// The widest margin, beside the visible area or else above or below it.
fn margins(raster: &Raster, visible: Region) -> Vec<Region> {
    let (right, bottom) = (visible.x + visible.width, visible.y + visible.height);
    let sides = [
        Region { y: 0, height: visible.y, ..visible },
        Region { y: bottom, height: raster.shape.height - bottom, ..visible },
        Region { x: right, width: raster.shape.width - right, ..visible },
        Region { x: 0, width: visible.x, ..visible },
    ];
    sides.into_iter().max_by_key(|side| side.width.min(side.height)).into_iter().collect()
}

/// Sorts a part of a row by channel, or by site counted from the corner of the visible area.
fn read(raster: &Raster, visible: Region, y: usize, columns: std::ops::Range<usize>, into: &mut [Vec<f32>; 4]) {
    let shape = raster.shape;
    with_samples!(&raster.samples, samples => for at in columns.start * shape.channels..columns.end * shape.channels {
        let slot = if shape.channels == 3 { at % 3 } else { (y + visible.y) % 2 * 2 + (at + visible.x) % 2 };
        into[slot].push(Into::into(samples[y * shape.row_len() + at]));
    });
}

/// Among the means of blocks spread over the picture: one of the darkest, and the median.
fn picture_levels(raster: &Raster, visible: Region) -> Option<[f32; 2]> {
    let starts = |from: usize, len: usize| (from..(from + len + 1).saturating_sub(BLOCK)).step_by(BLOCK.max(len / 24));
    let mut means = Vec::new();
    for (top, x) in
        starts(visible.y, visible.height).flat_map(|y| starts(visible.x, visible.width).map(move |x| (y, x)))
    {
        let mut block = <[Vec<f32>; 4]>::default();
        (top..top + BLOCK).for_each(|y| read(raster, visible, y, x..x + BLOCK, &mut block));
        means.push(block.iter().flatten().sum::<f32>() / (BLOCK * BLOCK * raster.shape.channels) as f32);
    }
    means.sort_unstable_by(f32::total_cmp);
    Some([*means.get(means.len() / 50)?, means[means.len() / 2]])
}

/// The masked samples of one site or channel.
struct Dark {
    mean: f32,
    /// The standard deviation of a sample, and that of the mean.
    noise: f32,
    error: f32,
}

impl Dark {
    /// `None` for too few samples, or for ones that vary more as a whole than from one to the next, as a picture does.
    fn measure(mut samples: Vec<f32>) -> Option<Self> {
        let count = samples.len();
        if count < FEWEST_SAMPLES {
            return None;
        }
        let mut steps: Vec<f32> = samples.windows(2).map(|pair| (pair[0] - pair[1]).abs()).collect();
        steps.sort_unstable_by(f32::total_cmp);
        samples.sort_unstable_by(f32::total_cmp);
        // The middle four fifths leave out hot pixels, and span 2.56 deviations. Three steps in four are under 1.63.
        let middle = &samples[count / 10..count - count / 10];
        let noise = (middle[middle.len() - 1] - middle[0]) / 2.56;
        let mean = (middle.iter().map(|&sample| f64::from(sample)).sum::<f64>() / middle.len() as f64) as f32;
        let is_flat = noise <= 2.0 * steps[count * 3 / 4] / 1.63;
        is_flat.then_some(Self { mean, noise, error: noise / (count as f32).sqrt() })
    }
}
