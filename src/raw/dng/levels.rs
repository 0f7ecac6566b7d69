//! From stored values to the linear, visible picture, in the order that DNG lays down.

use rayon::prelude::*;

use super::{
    banding::{Banding, Margins},
    masked, opcodes,
};
use crate::{
    Region,
    raw::{
        error::{Result, damaged},
        filter::Filter,
        memory,
        raster::{Dimensions, Raster, Samples},
        tiff::{Directory, Value, tag},
    },
};

/// Data above the stated white is kept up to this share of the range. A result's 16 bits must still hold the shadows.
pub const HIGHEST_SHARE: f32 = 8.0;

/// Black and white: by channel for RGB, and otherwise by site of the top-left 2 x 2 in reading order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels {
    pub black: [f32; 4],
    pub white: [f32; 4],
}

impl Levels {
    pub const UNIT: Self = Self { black: [0.0; 4], white: [1.0; 4] };

    /// The index of the levels of a sample, given its row and its place in that row.
    #[inline]
    pub fn slot(channels: usize, y: usize, at: usize) -> usize {
        if channels == 3 { at % 3 } else { y % 2 * 2 + at % 2 }
    }

    #[inline]
    pub fn normalise(&self, slot: usize, count: f32) -> f32 {
        (count - self.black[slot]) / (self.white[slot] - self.black[slot])
    }

    pub fn count(&self, slot: usize, share: f32) -> f32 {
        self.black[slot] + share * (self.white[slot] - self.black[slot])
    }
}

/// Leaves the visible area in `raster` and gives its levels, and the banding of its margins. Counts stay as they are
/// unless the file needs more than four levels or has opcodes in list 2 that change values, which are then ready to be
/// applied.
pub fn linearise(raster: &mut Raster, raw: &Directory, filter: &Filter) -> Result<(Levels, Banding)> {
    let stated_white = default_white(raw);
    let area = active_area(raw, raster.shape)?;
    opcodes::apply_first_list(raster, raw, filter)?;
    let (stored, shape) = (raster.shape, Dimensions { width: area.width, height: area.height, ..raster.shape });
    if let (Some(table), Samples::Whole(counts)) = (raw.get(tag::LINEARIZATION), &mut raster.samples) {
        let table: Vec<u16> = table.numbers().take(1 << 16).map(|value| value as u16).collect();
        counts.par_chunks_mut(stored.row_len()).for_each(|row| {
            row.iter_mut().for_each(|count| *count = table[usize::from(*count).min(table.len() - 1)]);
        });
    }

    let mut black = Black::read(raw, shape)?;
    let whites = finite(raw, tag::WHITE)?.unwrap_or(vec![stated_white]);
    let white = |channel: usize| whites[channel.min(whites.len() - 1)];
    let highest = |values: &[f32]| values.iter().copied().reduce(f32::max).unwrap_or(0.0);
    let darkest_white = (0..shape.channels).map(white).fold(f32::MAX, f32::min);
    let stated = black.by_slot(shape.channels);
    if let Some(measured) = stated.and_then(|stated| masked::black(raster, raw, area, stated, darkest_white)) {
        let side = if shape.channels == 3 { 1 } else { 2 };
        black.size = Dimensions { width: side, height: side, ..shape };
        black.pattern = measured[..black.size.len()].to_vec();
    }
    let range = darkest_white - highest(&black.pattern) - highest(&black.by_row) - highest(&black.by_column);
    if range <= darkest_white.abs() * 1e-4 || range < 1e-20 {
        return Err(damaged("its black level is not below its white level"));
    }
    let lowest = black.pattern.iter().copied().fold(f32::MAX, f32::min);
    let declared = masked::declared(raster, raw);
    let margins = Margins { raster, visible: area, declared, black: [lowest, highest(&black.pattern)], range };
    // A file that states an offset for each line has had its margins measured already.
    let banding = Banding {
        rows: if black.by_row.is_empty() { margins.rows() } else { Vec::new() },
        columns: if black.by_column.is_empty() { margins.columns() } else { Vec::new() },
    };
    raster.crop(area);

    let whole = matches!(raster.samples, Samples::Whole(_));
    if whole
        && !opcodes::second_list_changes_values(raw)?
        && let Some(black) = black.by_slot(shape.channels)
    {
        return Ok((Levels { black, white: std::array::from_fn(|slot| white(slot % shape.channels)) }, banding));
    }
    raster.floats()?.par_chunks_mut(shape.row_len()).enumerate().for_each(|(y, row)| {
        for (x, pixel) in row.chunks_mut(shape.channels).enumerate() {
            for (channel, value) in pixel.iter_mut().enumerate() {
                let black = black.at(x, y, channel);
                *value = ((*value - black) / (white(channel) - black)).clamp(-1.0, HIGHEST_SHARE);
            }
        }
    });
    Ok((Levels::UNIT, banding))
}

fn default_white(raw: &Directory) -> f32 {
    match (raw.whole(tag::SAMPLE_FORMAT), raw.has(tag::LINEARIZATION)) {
        (Some(3), _) => 1.0,
        (_, true) => u16::MAX.into(),
        _ => 2_f32.powi(raw.whole(tag::BITS).unwrap_or(16) as i32) - 1.0,
    }
}

fn active_area(raw: &Directory, shape: Dimensions) -> Result<Region> {
    let Some(edges) = raw.array::<4>(tag::ACTIVE_AREA) else { return Ok(shape.whole()) };
    let [top, left, bottom, right] = edges.map(|edge| edge as usize);
    let area = Region { x: left, y: top, width: right.saturating_sub(left), height: bottom.saturating_sub(top) };
    if !shape.holds(area) {
        return Err(damaged("its active area lies outside its picture"));
    }
    memory::check_size(area.width, area.height)?;
    Ok(area)
}

fn finite(raw: &Directory, tag: u16) -> Result<Option<Vec<f32>>> {
    let values = raw.get(tag).map(|value: &Value| value.numbers().map(|level| level as f32).collect::<Vec<_>>());
    // Beyond this, sums of levels would not be finite.
    if values.iter().flatten().any(|level| level.is_nan() || level.abs() > 1e30) {
        return Err(damaged("a black or white level is not a number"));
    }
    Ok(values)
}

/// A repeating pattern, plus an offset for each row and each column.
struct Black {
    size: Dimensions,
    pattern: Vec<f32>,
    by_row: Vec<f32>,
    by_column: Vec<f32>,
}

impl Black {
    fn read(raw: &Directory, shape: Dimensions) -> Result<Self> {
        let mut pattern = finite(raw, tag::BLACK)?.unwrap_or(vec![0.0]);
        let [height, width] =
            raw.array(tag::BLACK_SIZE).map_or([1, 1], |sides| sides.map(|side| usize::from(side as u16)));
        let mut size = Dimensions { width, height, channels: shape.channels };
        // One value for every site and channel is not what DNG asks, but is common and plain.
        if pattern.iter().all(|&level| level == pattern[0]) {
            (size.width, size.height, pattern) = (1, 1, vec![pattern[0]; shape.channels]);
        }
        let offsets = |tag, len: usize| match finite(raw, tag)? {
            Some(offsets) if offsets.iter().all(|&offset| offset == 0.0) => Ok(Vec::new()),
            Some(offsets) if offsets.len() < len => Err(damaged("its black offsets do not cover the picture")),
            offsets => Ok(offsets.unwrap_or_default()),
        };
        if size.len() != pattern.len() {
            return Err(damaged("its black levels do not fill their pattern"));
        }
        let (by_row, by_column) =
            (offsets(tag::BLACK_BY_ROW, shape.height)?, offsets(tag::BLACK_BY_COLUMN, shape.width)?);
        Ok(Self { size, pattern, by_row, by_column })
    }

    fn at(&self, x: usize, y: usize, channel: usize) -> f32 {
        let Dimensions { width, height, channels } = self.size;
        let offset = self.by_row.get(y).unwrap_or(&0.0) + self.by_column.get(x).unwrap_or(&0.0);
        self.pattern[(y % height * width + x % width) * channels + channel] + offset
    }

    /// The levels in the order of [`Levels`], where four are enough.
    fn by_slot(&self, channels: usize) -> Option<[f32; 4]> {
        let side = if channels == 3 { 1 } else { 2 };
        let simple =
            self.by_row.is_empty() && self.by_column.is_empty() && self.size.width.max(self.size.height) <= side;
        simple.then(|| std::array::from_fn(|slot| self.at(slot % 2, slot / 2, slot % channels)))
    }
}
