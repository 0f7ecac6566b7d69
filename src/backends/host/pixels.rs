//! Samples into the network's planes, and its answer into pixels, on the CPU.

use rayon::prelude::*;

use crate::backends::cpu::Isa;
use crate::backends::tile::LINES_PER_TASK;
use crate::backends::{DeviceError, Format, Planes, Sample, Source, Target, Tile, peak, zeroed};
use crate::graph::NetKind;

/// What the network gave for a tile, and where in it the kept pixels begin.
pub(super) struct Answer {
    pub planes: Planes,
    pub top: usize,
    pub left: usize,
}

/// Normalises, mirrors and splits what a tile sees.
pub(in crate::backends) fn pack(source: &Source, tile: &Tile, kind: NetKind) -> Result<Planes, DeviceError> {
    match source.format {
        Format::U8 => pack_as::<u8>(source, tile, kind),
        Format::U16 => pack_as::<u16>(source, tile, kind),
        Format::F16 => pack_as::<half::f16>(source, tile, kind),
        Format::F32 => pack_as::<f32>(source, tile, kind),
    }
}

fn pack_as<T: Sample>(source: &Source, tile: &Tile, kind: NetKind) -> Result<Planes, DeviceError> {
    let samples: &[T] = bytemuck::cast_slice(source.bytes()?);
    let cell = kind.cell_side();
    let (channels, height, width) = (kind.planes(), tile.y.seen.len() / cell, tile.x.seen.len() / cell);
    let columns: Vec<usize> = (0..tile.x.seen.len()).map(|x| tile.x.mirrored(x) * source.channels).collect();
    let mut values = zeroed(channels * height * width)?;
    values.par_chunks_mut(width).enumerate().with_min_len(LINES_PER_TASK).for_each(|(line, out)| {
        let (plane, y) = (line / height, line % height);
        let (dy, dx, channel) = if cell > 1 { (plane / cell, plane % cell, 0) } else { (0, 0, plane) };
        let row = &samples[tile.y.mirrored(y * cell + dy) * source.stride + channel..];
        let (black, scale) = (source.black[kind.level_of(plane)], source.scale[kind.level_of(plane)]);
        for (out, &column) in out.iter_mut().zip(columns[dx..].iter().step_by(cell)) {
            *out = (row[column].into() - black) * scale;
        }
    });
    Ok(Planes { channels, height, width, values })
}

/// Crops, scales and quantises a tile's result.
pub(super) fn unpack(output: &Answer, tile: &Tile, target: &mut Target) -> Result<(), DeviceError> {
    match target.encoding.format {
        Format::U8 => unpack_as::<u8>(output, tile, target),
        Format::U16 => unpack_as::<u16>(output, tile, target),
        Format::F16 => unpack_as::<half::f16>(output, tile, target),
        Format::F32 => unpack_as::<f32>(output, tile, target),
    }
}

fn unpack_as<T: Sample>(output: &Answer, tile: &Tile, target: &mut Target) -> Result<(), DeviceError> {
    let (Answer { planes, top, left }, encoding) = (output, target.encoding);
    let (height, width) = (tile.y.kept.len(), tile.x.kept.len());
    let encode = move |value: f32| T::quantise(encoding.offset + encoding.scale * value, encoding.max);
    let row =
        |plane: usize, y: usize| &planes.values[(plane * planes.height + top + y) * planes.width + left..][..width];
    target.fill(tile, |line, bytes| {
        let out: &mut [T] = bytemuck::cast_slice_mut(bytes);
        let highest = Isa::best().run_loops(
            #[inline(always)]
            || {
                if encoding.channels == 1 {
                    let row = row(line / height, line % height);
                    out.iter_mut().zip(row).for_each(|(out, &value)| *out = encode(value));
                    return peak(row.iter().copied());
                }
                let (red, green, blue) = (row(0, line), row(1, line), row(2, line));
                for (out, ((&r, &g), &b)) in out.as_chunks_mut().0.iter_mut().zip(red.iter().zip(green).zip(blue)) {
                    *out = [encode(r), encode(g), encode(b)];
                }
                peak(red.iter().chain(green).chain(blue).copied())
            },
        );
        if highest.is_finite() { Ok(()) } else { Err(DeviceError::NotFinite) }
    })
}
