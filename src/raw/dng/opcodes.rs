//! The opcodes of lists 1 and 2 that address sites. They would mean something else in the result, so they are applied.

use super::{
    bad_pixels,
    mapping::Mapping,
    opcode_list::{self, BAD_PIXELS_BY_LIST, BAD_PIXELS_BY_VALUE, MAP_TABLE, SCALE_BY_COLUMN},
};
use crate::raw::{
    error::{Result, unsupported},
    filter::Filter,
    memory,
    raster::{Raster, Samples},
    tiff::{Directory, tag},
};

/// Runs list 1, on the values as they are stored.
pub fn apply_first_list(raster: &mut Raster, raw: &Directory, filter: &Filter) -> Result<()> {
    let Some(list) = raw.get(tag::OPCODES_1) else { return Ok(()) };
    let whole = matches!(raster.samples, Samples::Whole(_));
    for opcode in opcode_list::parse(list)? {
        if addresses_sites(opcode.id) {
            run(raster, &opcode, filter, if whole { u16::MAX.into() } else { 1.0 })?;
        } else if !opcode.optional {
            return Err(unsupported(format!("DNG opcode {} in list 1", opcode.id)));
        }
    }
    if whole && let Samples::Float(floats) = &raster.samples {
        let mut counts = memory::zeroed(floats.len())?;
        counts.iter_mut().zip(floats).for_each(|(count, value): (&mut u16, _)| *count = value.round() as u16);
        raster.samples = Samples::Whole(counts);
    }
    Ok(())
}

pub fn second_list_changes_values(raw: &Directory) -> Result<bool> {
    let list = raw.get(tag::OPCODES_2).map(opcode_list::parse).transpose()?;
    Ok(list.iter().flatten().any(|opcode| addresses_sites(opcode.id)))
}

/// Runs list 2, on the visible area with black at 0 and white at 1. The opcodes that hold for the result as well (lens
/// corrections) stay in `raw`.
pub fn apply_second_list(raster: &mut Raster, raw: &mut Directory, filter: &Filter) -> Result<()> {
    let Some(list) = raw.values.remove(&tag::OPCODES_2) else { return Ok(()) };
    let mut kept = Vec::new();
    for opcode in opcode_list::parse(&list)? {
        if addresses_sites(opcode.id) {
            run(raster, &opcode, filter, 1.0)?;
        } else {
            kept.push(opcode.whole);
        }
    }
    if !kept.is_empty() {
        raw.set(tag::OPCODES_2, opcode_list::join(&kept));
    }
    Ok(())
}

fn addresses_sites(id: u32) -> bool {
    matches!(id, BAD_PIXELS_BY_VALUE | BAD_PIXELS_BY_LIST | MAP_TABLE..=SCALE_BY_COLUMN)
}

fn run(raster: &mut Raster, opcode: &opcode_list::Opcode, filter: &Filter, white: f32) -> Result<()> {
    let shape = raster.shape;
    match opcode.id {
        BAD_PIXELS_BY_VALUE => bad_pixels::by_value(raster, opcode.fields, filter.period(), white),
        BAD_PIXELS_BY_LIST => bad_pixels::by_list(raster, opcode.fields, filter.period()),
        _ => {
            Mapping::read(opcode, shape, white)?.apply_to_all(raster.floats()?, shape);
            Ok(())
        }
    }
}
