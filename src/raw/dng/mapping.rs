//! The opcodes that give each sample a new value from its old one and its place.

use std::ops::Range;

use rayon::prelude::*;

use super::opcode_list::*;
use crate::raw::{
    error::{Result, damaged},
    raster::Dimensions,
};

/// Gives a new value from the old one, its column and row, and its plane.
type Rule = Box<dyn Fn(f32, usize, usize, usize) -> f32 + Send + Sync>;

/// The rows or the columns that an opcode addresses.
struct Lines {
    span: Range<usize>,
    step: usize,
}

impl Lines {
    #[inline]
    fn holds(&self, line: usize) -> bool {
        self.span.contains(&line) && (self.step == 1 || (line - self.span.start).is_multiple_of(self.step))
    }
}

pub struct Mapping {
    rows: Lines,
    columns: Lines,
    planes: Range<usize>,
    rule: Rule,
    white: f32,
    /// Whether it only multiplies.
    pub is_gain: bool,
}

impl Mapping {
    /// For a picture of this size, whose samples are clipped at `white`.
    pub fn read(opcode: &Opcode, shape: Dimensions, white: f32) -> Result<Self> {
        let mut fields = opcode.fields;
        if opcode.id == VIGNETTE {
            let [rows, columns] = [shape.height, shape.width].map(|side| Lines { span: 0..side, step: 1 });
            return Ok(Self {
                rows,
                columns,
                planes: 0..shape.channels,
                rule: vignette(fields, shape)?,
                white,
                is_gain: true,
            });
        }
        let [mut top, mut left, mut bottom, mut right, first_plane, planes, row_step, column_step] = fields.wholes()?;
        if row_step == 0 || column_step == 0 {
            return Err(damaged("an opcode steps by zero"));
        }
        if top >= bottom || left >= right {
            (top, left, bottom, right) = (0, 0, shape.height, shape.width);
        }
        let [count] = fields.wholes()?;
        let empty = || damaged("an opcode has too few values");
        let rule: Rule = match opcode.id {
            MAP_TABLE => {
                let table = fields.list(count, u16::from_be_bytes)?;
                let (last, scale) = (count.checked_sub(1).ok_or_else(empty)?, f32::from(u16::MAX) / white);
                Box::new(move |value, _, _, _| f32::from(table[((value * scale + 0.5) as usize).min(last)]) / scale)
            }
            MAP_POLYNOMIAL if count > 8 => return Err(damaged("an opcode's polynomial has a degree above 8")),
            MAP_POLYNOMIAL => {
                let terms = fields.list(count + 1, f64::from_be_bytes)?;
                Box::new(move |value, _, _, _| {
                    terms.iter().rfold(0.0, |sum, term| sum * f64::from(value) + term) as f32
                })
            }
            GAIN_MAP => gain_map(fields, count, shape)?,
            id => {
                let values = fields.list(count, f32::from_be_bytes)?;
                let by_row = matches!(id, DELTA_BY_ROW | SCALE_BY_ROW);
                let lines =
                    if by_row { (bottom - top).div_ceil(row_step) } else { (right - left).div_ceil(column_step) };
                if count < lines {
                    return Err(empty());
                }
                Box::new(move |value, x, y, _| {
                    let operand = values[if by_row { (y - top) / row_step } else { (x - left) / column_step }];
                    if matches!(id, DELTA_BY_ROW | DELTA_BY_COLUMN) { value + operand * white } else { value * operand }
                })
            }
        };

        let (rows, columns) =
            (Lines { span: top..bottom, step: row_step }, Lines { span: left..right, step: column_step });
        let is_gain = matches!(opcode.id, GAIN_MAP | SCALE_BY_ROW | SCALE_BY_COLUMN);
        Ok(Self { rows, columns, planes: first_plane..first_plane.saturating_add(planes), rule, white, is_gain })
    }

    #[inline]
    pub fn apply(&self, x: usize, y: usize, pixel: &mut [f32]) {
        if self.rows.holds(y) && self.columns.holds(x) {
            self.change(x, y, pixel);
        }
    }

    pub fn apply_to_all(&self, samples: &mut [f32], shape: Dimensions) {
        let Lines { span, step } = &self.columns;
        samples.par_chunks_mut(shape.row_len()).enumerate().filter(|(y, _)| self.rows.holds(*y)).for_each(
            |(y, row)| {
                let pixels = row.chunks_mut(shape.channels).enumerate().take(span.end).skip(span.start).step_by(*step);
                pixels.for_each(|(x, pixel)| self.change(x, y, pixel));
            },
        );
    }

    #[inline]
    fn change(&self, x: usize, y: usize, pixel: &mut [f32]) {
        for (plane, value) in pixel.iter_mut().enumerate().take(self.planes.end).skip(self.planes.start) {
            let changed = (self.rule)(*value, x, y, plane);
            *value = if changed.is_nan() { *value } else { changed.clamp(-self.white, self.white) };
        }
    }
}

/// A gain that is a polynomial in the squared distance from a centre, which is 1 at the farthest corner.
fn vignette(mut fields: Fields, shape: Dimensions) -> Result<Rule> {
    let (terms, centre) = (fields.list(5, f64::from_be_bytes)?, fields.list(2, f64::from_be_bytes)?);
    let (width, height) = (shape.width as f64, shape.height as f64);
    let (across, down) = (centre[0] * width, centre[1] * height);
    let farthest = across.max(width - across).powi(2) + down.max(height - down).powi(2);
    Ok(Box::new(move |value, x, y, _| {
        let distance = ((x as f64 + 0.5 - across).powi(2) + (y as f64 + 0.5 - down).powi(2)) / farthest;
        value * (1.0 + terms.iter().rfold(0.0, |sum, term| (sum + term) * distance)) as f32
    }))
}

/// Gains on a grid whose coordinates run from 0 to 1 over the picture, interpolated at the centre of each pixel.
fn gain_map(mut fields: Fields, rows: usize, shape: Dimensions) -> Result<Rule> {
    let [columns] = fields.wholes()?;
    let grid = fields.list(4, f64::from_be_bytes)?;
    let [planes] = fields.wholes()?;
    let gains = fields.list(rows.saturating_mul(columns).saturating_mul(planes), f32::from_be_bytes)?;
    if gains.is_empty() {
        return Err(damaged("a gain map is empty"));
    }
    // For each row or column of the picture: the grid lines on either side, and the weight of the second.
    let axis = |side: usize, points: usize, spacing: f64, origin: f64| -> Vec<_> {
        let between = |index| {
            let place = ((index as f64 + 0.5) / side as f64 - origin) / spacing;
            let place = if place.is_nan() { 0.0 } else { place.clamp(0.0, (points - 1) as f64) };
            (place as usize, place.ceil() as usize, place.fract() as f32)
        };
        (0..side).map(between).collect()
    };
    let (down, across) = (axis(shape.height, rows, grid[0], grid[2]), axis(shape.width, columns, grid[1], grid[3]));
    Ok(Box::new(move |value, x, y, plane| {
        let ((above, below, v), (left, right, u)) = (down[y], across[x]);
        let gain = |row: usize, column: usize| gains[(row * columns + column) * planes + plane.min(planes - 1)];
        let along = |row| gain(row, left) * (1.0 - u) + gain(row, right) * u;
        value * (along(above) * (1.0 - v) + along(below) * v)
    }))
}
