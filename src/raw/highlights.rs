//! Keeps clipped highlights clipped. Left a little under white, an editor shows them as magenta.

use rayon::prelude::*;

use super::{
    Photo,
    colour::Colour,
    denoised::Scale,
    filter::Filter,
    raster::{Count, with_samples},
};
use crate::Region;

/// Beside a clipped site, a result above this share of the clipping level counts as clipped too.
const NEARLY: f32 = 0.98;

/// A clipped colour above this share of the range is set to white: the step does not show, and editors then know it.
const AS_GOOD_AS_WHITE: f32 = 0.95;

/// Raises what was clipped in the photo to white. `out` covers `region`.
pub(super) fn restore(photo: &Photo, region: Region, out: &mut [u16], scale: Scale) {
    let levels = photo.clipping_levels();
    let nearly = levels.map(|level| scale.count(level * NEARLY));
    let top = Top { scale, levels, nearly, neutral: Colour::read(&photo.tags.root).neutral };
    let (shape, clipping) = (photo.raster.shape, &photo.clipping);
    let near = |y: usize| y.saturating_sub(1)..(y + 2).min(shape.height);
    let is_near = |y: usize| clipping.rows[near(y)].contains(&true);
    let row_len = out.len() / region.height;
    out.par_chunks_mut(row_len * 64).enumerate().for_each(|(band, rows)| {
        // The blown sites of three rows, each in the place of its number modulo 3.
        let mut blown: [(Option<usize>, Vec<u16>); 3] = Default::default();
        for (y, row) in (region.y + band * 64..).zip(rows.chunks_mut(row_len)).filter(|(y, _)| is_near(*y)) {
            for y in near(y) {
                if blown[y % 3].0.replace(y) != Some(y) {
                    with_samples!(&photo.raster.samples, samples => find_blown(photo, samples, y, &mut blown[y % 3].1));
                }
            }
            if photo.filter.is_mosaic() {
                let rows = near(y).map(|y| (y, &blown[y % 3].1[..]));
                restore_mosaic_row(&photo.filter, &rows.collect::<Vec<_>>(), y, region.x, row, &top);
            } else {
                let marks = &blown[y % 3].1[region.x * shape.channels..];
                for (pixel, marks) in row.chunks_mut(shape.channels).zip(marks.chunks(shape.channels)) {
                    top.raise(pixel, std::array::from_fn(|colour| marks.get(colour).is_some_and(|&mark| mark != 0)));
                }
            }
        }
    });
}

/// The top of a result's range.
struct Top {
    scale: Scale,
    /// The share of the range at which each colour clips.
    levels: [f32; 3],
    /// The least sample of each colour that counts as clipped beside a clipped site.
    nearly: [u16; 3],
    neutral: [f32; 3],
}

impl Top {
    /// A colour that clips under white would tint the pixel if it jumped there. So it rises with the weakest colour
    /// that is not clipped, as it would on a grey, and reaches white at the latest when none is left.
    fn raise(&self, pixel: &mut [u16], clipped: [bool; 3]) {
        if !clipped.contains(&true) {
            return;
        }
        let whole = (0..pixel.len()).filter(|&colour| !clipped[colour]);
        let light = whole.map(|colour| self.scale.share(pixel[colour]) / self.neutral[colour]).fold(f32::MAX, f32::min);
        for (colour, sample) in pixel.iter_mut().enumerate().filter(|(colour, _)| clipped[*colour]) {
            let share = self.levels[colour].max(light * self.neutral[colour]);
            *sample = if share >= AS_GOOD_AS_WHITE { self.scale.white } else { self.scale.count(share) };
        }
    }

    /// Light that clips every colour is recorded as magenta, and so is a pixel that mixes it in. Raising green to the
    /// weaker of red and blue takes that away, and changes no other hue.
    fn defringe(&self, pixel: &mut [u16; 3]) {
        let [red, blue] = [0, 2].map(|colour| self.scale.share(pixel[colour]) / self.neutral[colour]);
        pixel[1] = pixel[1].max(self.scale.count((red.min(blue) * self.neutral[1]).min(1.0)));
    }
}

/// One in the four bits that count the sites of a colour.
fn mark(colour: usize) -> u16 {
    1 << (4 * colour)
}

/// Marks the samples of a row that are clipped along with two of their four neighbours: one alone is noise.
fn find_blown<T: Count>(photo: &Photo, samples: &[T], y: usize, marks: &mut Vec<u16>) {
    let (shape, period) = (photo.raster.shape, photo.filter.period());
    let (row_len, step) = (shape.row_len(), period * shape.channels);
    marks.clear();
    marks.resize(row_len, 0);
    if !photo.clipping.rows[y] {
        return;
    }
    // Past an edge, the site itself stands in for its neighbour.
    let row = |other: usize| &samples[if other < shape.height { other } else { y } * row_len..][..row_len];
    let (above, here, below) = (row(y.wrapping_sub(period)), row(y), row(y + period));
    let limits = photo.clipping.limits(&photo.filter, &photo.levels, y);
    let sites: [_; 6] = std::array::from_fn(|at| (limits[at], mark(photo.filter.colour(at, y))));
    for (at, (&count, &(limit, mark))) in here.iter().zip(sites.iter().cycle()).enumerate() {
        if count.into() >= limit {
            let beside = |other: usize| *here.get(other).unwrap_or(&count);
            let neighbours = [above[at], below[at], beside(at.wrapping_sub(step)), beside(at + step)];
            let clipped = neighbours.into_iter().filter(|&count| count.into() >= limit).count();
            marks[at] = if clipped >= 2 { mark } else { 0 };
        }
    }
}

/// A colour is clipped at a pixel if its sites within one pixel all are, or half of them along with the pixel's own.
fn restore_mosaic_row(filter: &Filter, rows: &[(usize, &[u16])], y: usize, left: usize, out: &mut [u16], top: &Top) {
    let own = rows[usize::from(y > 0)].1;
    let sites: [u16; 6] = std::array::from_fn(|x| rows.iter().map(|&(y, _)| mark(filter.colour(x, y))).sum());
    let mut columns = vec![0; own.len() + 2];
    for (_, marks) in rows {
        columns[1..].iter_mut().zip(*marks).for_each(|(sum, mark)| *sum += mark);
    }
    for ((x, pixel), near) in (left..).zip(out.as_chunks_mut::<3>().0).zip(columns[left..].windows(3)) {
        let blown: u16 = near.iter().sum();
        if blown == 0 {
            continue;
        }
        let all: u16 = (x.saturating_sub(1)..(x + 2).min(own.len())).map(|x| sites[x % 6]).sum();
        let clipped = std::array::from_fn(|colour| {
            let (blown, all) = (blown >> (4 * colour) & 15, all >> (4 * colour) & 15);
            let by_sites = blown == all || own[x] == mark(colour) || own[x] != 0 && 2 * blown >= all;
            blown > 0 && (by_sites || pixel[colour] >= top.nearly[colour])
        });
        top.raise(pixel, clipped);
        let green = 15 * mark(1);
        if blown & green != 0 && blown & !green != 0 {
            top.defringe(pixel);
        }
    }
}
