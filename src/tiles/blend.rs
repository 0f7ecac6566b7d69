//! Overlapping tiles fade into each other. They come in reading order, so each is mixed into what is there already.

use crate::backends::{Axis, DeviceError, Format, Pixels, Sample, Target, Tile, zeroed};

/// A tile's weight at the start of an overlap of this length, `at` pixels in: from 0 up to 1, where it stays.
pub(crate) fn fade(at: usize, overlap: usize) -> f32 {
    ((at as f32 + 0.5) / overlap as f32).min(1.0)
}

/// For each kept pixel: the weight of the tile before, and this tile's own.
fn weights(axis: &Axis) -> Vec<(f32, f32)> {
    let (length, [first, last]) = (axis.kept.len(), axis.overlaps);
    (0..length).map(|at| (1.0 - fade(at, first), fade(at, first) * fade(length - 1 - at, last))).collect()
}

/// Has `deliver` write a tile's kept pixels, and blends them into the target.
pub(crate) fn blend(
    tile: &Tile,
    target: &mut Target,
    deliver: impl FnOnce(&mut Target) -> Result<(), DeviceError>,
) -> Result<(), DeviceError> {
    match target.encoding.format {
        _ if [tile.y.overlaps[0], tile.x.overlaps[0]] == [0; 2] => deliver(target),
        Format::U8 => blend_as::<u8>(tile, target, deliver),
        Format::U16 => blend_as::<u16>(tile, target, deliver),
        Format::F16 => blend_as::<half::f16>(tile, target, deliver),
        Format::F32 => blend_as::<f32>(tile, target, deliver),
    }
}

fn blend_as<T: Sample>(
    tile: &Tile,
    target: &mut Target,
    deliver: impl FnOnce(&mut Target) -> Result<(), DeviceError>,
) -> Result<(), DeviceError> {
    let (encoding, rows, columns) = (target.encoding, tile.y.kept.clone(), tile.x.kept.clone());
    let (lines, samples) = encoding.lines(rows.len(), columns.len());
    let mut fresh: Vec<T> = zeroed(lines * samples)?;
    deliver(&mut Target { pixels: Pixels::Host(bytemuck::cast_slice_mut(&mut fresh)), encoding, rows, columns })?;
    let (down, across) = (weights(&tile.y), weights(&tile.x));
    target.fill(tile, |line, bytes| {
        let (above, row) = down[line % down.len()];
        for (at, (old, &new)) in
            bytemuck::cast_slice_mut::<_, T>(bytes).iter_mut().zip(&fresh[line * samples..]).enumerate()
        {
            let (left, column) = across[at / encoding.channels];
            let (before, own) = (above + row * left, row * column);
            let mixed = || ((*old).into() * before + new.into() * own) / (before + own);
            *old = if before > 0.0 { T::quantise(mixed(), encoding.max) } else { new };
        }
        Ok(())
    })
}
