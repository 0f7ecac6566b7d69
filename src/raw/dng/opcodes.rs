//! The opcodes of lists 1 and 2 that address sites. They would mean something else in the result, so they are applied.

use rayon::prelude::*;

use super::{bad_pixels, opcode_list::*};
use crate::raw::{
    error::{Result, damaged, unsupported},
    raster::{Dimensions, Raster, Samples},
    tiff::{Directory, Value, tag},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// List 1, on the values as they are stored.
    Stored,
    /// List 2, on the visible area with black at 0 and white at 1.
    Linear,
}

/// Whether list 2 has opcodes that [`apply`] would run.
pub fn change_values(raw: &Directory) -> Result<bool> {
    let list = raw.get(tag::OPCODES_2).map(parse).transpose()?;
    Ok(list.iter().flatten().any(|opcode| (MAP_TABLE..=SCALE_BY_COLUMN).contains(&opcode.id)))
}

/// Runs one list. Of list 2, the opcodes that hold for the result as well (lens corrections) stay in `raw`.
pub fn apply(raster: &mut Raster, raw: &mut Directory, stage: Stage, period: usize) -> Result<()> {
    let tag = if stage == Stage::Stored { tag::OPCODES_1 } else { tag::OPCODES_2 };
    let Some(list) = raw.values.remove(&tag) else { return Ok(()) };
    let whole = matches!(raster.samples, Samples::Whole(_));
    let (shape, mut kept) = (raster.shape, Vec::new());
    for opcode in parse(&list)? {
        match (opcode.id, stage) {
            (BAD_PIXELS_BY_VALUE, Stage::Stored) => bad_pixels::by_value(raster, opcode.fields, period)?,
            (BAD_PIXELS_BY_LIST, Stage::Stored) => bad_pixels::by_list(raster, opcode.fields, period)?,
            (MAP_TABLE..=SCALE_BY_COLUMN, _) => {
                let white = if whole { u16::MAX.into() } else { 1.0 };
                change(raster.floats()?, shape, &opcode, white)?;
            }
            (_, Stage::Linear) => kept.push(opcode.whole),
            _ if opcode.optional => {}
            (id, _) => return Err(unsupported(format!("DNG opcode {id} in list 1"))),
        }
    }
    if whole && let Samples::Float(floats) = &raster.samples {
        let mut counts = crate::raw::memory::zeroed(floats.len())?;
        counts.iter_mut().zip(floats).for_each(|(count, value): (&mut u16, _)| *count = value.round() as u16);
        raster.samples = Samples::Whole(counts);
    }
    if !kept.is_empty() {
        raw.set(tag, Value::undefined([&(kept.len() as u32).to_be_bytes()[..], &kept.concat()].concat()));
    }
    Ok(())
}

/// Gives a new value from the old one, its column and row, and its plane within the opcode's area.
type Rule = Box<dyn Fn(f32, usize, usize, usize) -> f32 + Sync>;

fn change(samples: &mut [f32], shape: Dimensions, opcode: &Opcode, white: f32) -> Result<()> {
    let mut fields = opcode.fields;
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
            Box::new(move |value, _, _, _| terms.iter().rfold(0.0, |sum, term| sum * f64::from(value) + term) as f32)
        }
        GAIN_MAP => gain_map(fields, count, shape)?,
        id => {
            let values = fields.list(count, f32::from_be_bytes)?;
            let by_row = matches!(id, DELTA_BY_ROW | SCALE_BY_ROW);
            let lines = if by_row { (bottom - top).div_ceil(row_step) } else { (right - left).div_ceil(column_step) };
            if count < lines {
                return Err(empty());
            }
            Box::new(move |value, x, y, _| {
                let operand = values[if by_row { (y - top) / row_step } else { (x - left) / column_step }];
                if matches!(id, DELTA_BY_ROW | DELTA_BY_COLUMN) { value + operand * white } else { value * operand }
            })
        }
    };
    samples.par_chunks_mut(shape.row_len()).enumerate().take(bottom).skip(top).step_by(row_step).for_each(
        |(y, row)| {
            for (x, pixel) in row.chunks_mut(shape.channels).enumerate().take(right).skip(left).step_by(column_step) {
                for (plane, value) in pixel.iter_mut().skip(first_plane).take(planes).enumerate() {
                    let changed = rule(*value, x, y, plane);
                    *value = if changed.is_nan() { *value } else { changed.clamp(-white, white) };
                }
            }
        },
    );
    Ok(())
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
