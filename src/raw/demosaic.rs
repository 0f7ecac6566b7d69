//! The photo as RGB with its noise left in: the input of a linear network, and the other end of `--strength`.

use rawler::{
    CFA,
    cfa::PlaneColor,
    imgop::sensor::{Demosaic, bayer::ppg::PPGDemosaic, xtrans::markesteijn::XTransMarkesteijnDemosaic},
    pixarray::PixF32,
};
use rayon::prelude::*;

use super::{Photo, Sensor, dng::Levels, filter::Filter, raster::with_samples};
use crate::{Error, Frame, Region, backends::zeroed};

/// The photo is demosaiced in squares on a fixed grid, which bounds memory and gives a crop the pixels of a full run.
/// Both sizes are whole periods of every pattern.
const SQUARE: usize = 240;
const MARGIN: usize = 18;

/// rawler clamps at zero, and what lies below black must survive, so it works on values raised by this much.
const LIFT: f32 = 0.5;

/// Calls `each` for every pixel of `out`, which covers `region`, with the photo's own colour there, from 0 to 1.
pub(super) fn for_each_pixel<T: Send>(
    photo: &Photo,
    region: Region,
    out: &mut [T],
    each: impl Fn(&mut [T], [f32; 3]) + Sync,
) {
    for_each_mended_pixel(photo, &[], region, out, each);
}

/// The same, with other values from 0 to 1 for the samples whose indices `mended` lists in order.
pub(super) fn for_each_mended_pixel<T: Send>(
    photo: &Photo,
    mended: &[(usize, f32)],
    region: Region,
    out: &mut [T],
    each: impl Fn(&mut [T], [f32; 3]) + Sync,
) {
    in_squares(&|left, top| square(photo, mended, left, top), region, out, each);
}

/// A square's pixels with its margin, and the length of its rows.
type Square = (Vec<[f32; 3]>, usize);

/// `square` is given the left and top of each.
fn in_squares<T: Send>(
    square: &(dyn Fn(usize, usize) -> Square + Sync),
    region: Region,
    out: &mut [T],
    each: impl Fn(&mut [T], [f32; 3]) + Sync,
) {
    let row_len = out.len() / region.height;
    let channels = row_len / region.width;
    let (first, rest) = out.split_at_mut((SQUARE - region.y % SQUARE).min(region.height) * row_len);
    let bands = rayon::iter::once(first).chain(rest.par_chunks_mut(SQUARE * row_len));
    bands.enumerate().for_each(|(band, rows)| {
        let top = (region.y / SQUARE + band) * SQUARE;
        for left in (region.x / SQUARE * SQUARE..region.x + region.width).step_by(SQUARE) {
            let (square, stride) = square(left, top);
            let columns = left.max(region.x)..(left + SQUARE).min(region.x + region.width);
            for (y, row) in (top.max(region.y)..).zip(rows.chunks_mut(row_len)) {
                let from = &square[(y - top + MARGIN) * stride + columns.start - left + MARGIN..][..columns.len()];
                let to = row[(columns.start - region.x) * channels..].chunks_mut(channels);
                to.zip(from).for_each(|(to, from)| each(to, *from));
            }
        }
    });
}

/// The rows or columns of a square with its margin. Past an edge, the nearest site of the same colour stands in; a
/// picture too small to have one gives its last.
fn places(start: usize, side: usize, period: usize) -> Vec<usize> {
    let place = |shifted: usize| match shifted.checked_sub(MARGIN) {
        None => shifted % period,
        Some(place) => place.saturating_sub((place + 1).saturating_sub(side).next_multiple_of(period)),
    };
    (start..(start + SQUARE).min(side) + 2 * MARGIN).map(|shifted| place(shifted).min(side - 1)).collect()
}

fn square(photo: &Photo, mended: &[(usize, f32)], left: usize, top: usize) -> Square {
    let (shape, period) = (photo.raster.shape, photo.filter.period());
    let (columns, rows) = (places(left, shape.width, period), places(top, shape.height, period));
    let mut values = Vec::with_capacity(rows.len() * columns.len() * shape.channels);
    with_samples!(&photo.raster.samples, samples => for &y in &rows {
        let row = &samples[y * shape.row_len()..];
        for at in columns.iter().flat_map(|x| x * shape.channels..(x + 1) * shape.channels) {
            values.push(photo.levels.normalise(Levels::slot(shape.channels, y, at), Into::into(row[at])));
        }
    });
    for (row, &y) in values.chunks_mut(columns.len() * shape.channels).zip(&rows) {
        let before = |x: usize| mended.partition_point(|&(index, _)| index < (y * shape.width + x) * shape.channels);
        for &(index, value) in
            &mended[before(left.saturating_sub(MARGIN))..before(shape.width.min(left + SQUARE + MARGIN))]
        {
            let pixels = row.chunks_mut(shape.channels).zip(&columns);
            let pixels = pixels.filter(|(_, x)| **x == index / shape.channels % shape.width);
            pixels.for_each(|(pixel, _)| pixel[index % shape.channels] = value);
        }
    }
    (photo.filter.demosaic(values, columns.len()), columns.len())
}

impl Frame<'_> {
    /// The picture as interleaved RGB with its noise left in, and black at 0 and white at 1. This is how a linear
    /// network is given an X-Trans photo. It needs the feature `raw`, and a frame in host memory.
    pub fn demosaic(&self) -> Result<Vec<f32>, Error> {
        self.source.bytes().map_err(|_| Error::input("a frame on a GPU cannot be demosaiced"))?;
        let (width, height, filter) = (self.width(), self.height(), Filter::of_frame(self));
        let square = |left, top| {
            let (columns, rows) = (places(left, width, filter.period()), places(top, height, filter.period()));
            let sites = rows.iter().flat_map(|&y| columns.iter().flat_map(move |&x| self.recorded(y, x)));
            (filter.demosaic(sites.map(|(_, value)| value).collect(), columns.len()), columns.len())
        };
        let mut rgb = zeroed(3 * width * height)?;
        in_squares(&square, Region { x: 0, y: 0, width, height }, &mut rgb, |to, from| to.copy_from_slice(&from));
        Ok(rgb)
    }
}

impl Filter {
    /// Rows of `width` pixels, from the corner of the pattern. Those near the edges come out roughly.
    pub fn demosaic(&self, values: Vec<f32>, width: usize) -> Vec<[f32; 3]> {
        let mosaic = |mut values: Vec<f32>, method: &dyn Demosaic<f32, 3>| {
            let pattern: String = self.pattern().iter().map(|&colour| ['R', 'G', 'B'][usize::from(colour)]).collect();
            values.iter_mut().for_each(|value| *value += LIFT);
            let height = values.len() / width;
            let sites = PixF32::new_with(values, width, height);
            let mut pixels =
                method.demosaic(&sites, &CFA::new(&pattern), &PlaneColor::default(), sites.rect()).into_inner();
            pixels.as_flattened_mut().iter_mut().for_each(|value| *value -= LIFT);
            pixels
        };
        match self.sensor {
            Sensor::Bayer => mosaic(values, &PPGDemosaic::new()),
            Sensor::XTrans => mosaic(values, &XTransMarkesteijnDemosaic::new_pass_1()),
            Sensor::Linear => values.as_chunks().0.to_vec(),
            Sensor::Monochrome => values.into_iter().map(|value| [value; 3]).collect(),
        }
    }
}
