//! Samples into the network's planes, and its answer into pixels, on the GPU.
//!
//! Formats and layouts are run-time values, so these two kernels serve every picture.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::hollow::return_if_hollow;
use super::image::{PITCH_BYTES, Uploaded};
use super::launch::whole;
use crate::backends::{Axis, Encoding, Format, Source, Tile};
use crate::graph::{Net, NetKind};

/// The pixel buffer begins with a word that is 1 if a value was not finite. Pixels follow on a boundary that suits
/// every copy.
pub(super) const HEADER_BYTES: usize = 256;

const UNITS_ACROSS: usize = 32;
const UNITS_DOWN: usize = 4;

/// The bytes from one line of a tile's kept pixels to the next, and of the whole pixel buffer.
pub(super) fn pixel_bytes(encoding: &Encoding, tile: &Tile) -> (usize, usize) {
    let (lines, samples) = encoding.lines(tile.y.kept.len(), tile.x.kept.len());
    let pitch = (samples * encoding.format.bytes()).next_multiple_of(PITCH_BYTES);
    (pitch, HEADER_BYTES + lines * pitch)
}

#[derive(CubeLaunch, CubeType)]
struct Mirror {
    cells: usize,
    /// The picture's side, and where in it the tile begins.
    length: usize,
    start: i32,
    /// The first of the two pixels that it is mirrored about, and where the tile begins in the period that starts there.
    mirror: usize,
    phase: usize,
    period: usize,
    /// The first pixel that was uploaded, and the bytes from one to the next.
    first: usize,
    stride_bytes: usize,
}

#[cube]
fn byte_offset(mirror: &Mirror, at: usize) -> usize {
    let folded = (mirror.phase + at) % mirror.period;
    let inside = at + mirror.start as usize;
    let pixel = select(inside < mirror.length, inside, mirror.mirror + min(folded, mirror.period - folded));
    (pixel - mirror.first) * mirror.stride_bytes
}

#[derive(CubeLaunch, CubeType)]
struct Level {
    black: f32,
    scale: f32,
}

/// The exponents of f32 and f16 differ by this in their bias, and their mantissas by 13 bits.
const REBIAS: u32 = 112 << 23;
/// The step between the smallest values of f16, and the least with a whole mantissa.
const F16_STEP: f32 = 1.0 / 16_777_216.0;
const F16_LEAST_NORMAL: f32 = 1024.0 * F16_STEP;

/// By its bits, since not every device has the type.
#[cube]
fn from_f16(bits: u32) -> f32 {
    let size = bits & 0x7fffu32;
    let normal = (size << 13u32) + select(size < 0x7c00u32, REBIAS, 2 * REBIAS);
    let wide = select(size < 0x400u32, u32::reinterpret(size as f32 * F16_STEP), normal);
    f32::reinterpret(wide | ((bits & 0x8000u32) << 16u32))
}

/// The bits of the nearest finite f16.
#[cube]
fn to_f16(value: f32) -> u32 {
    let size = min(value.abs(), 65_504.0f32);
    let wide = u32::reinterpret(max(size, F16_LEAST_NORMAL)) - REBIAS;
    let normal = (wide + 0xfffu32 + ((wide >> 13u32) & 1u32)) >> 13u32;
    let small = (min(size, F16_LEAST_NORMAL) / F16_STEP + 0.5f32) as u32;
    select(size < F16_LEAST_NORMAL, small, normal) | ((u32::reinterpret(value) >> 16u32) & 0x8000u32)
}

/// One unit normalises one cell.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
fn pack_kernel(
    samples: &[u32],
    planes: &mut [f32],
    pixels: &mut [u32],
    down: Mirror,
    across: Mirror,
    levels: Sequence<Level>,
    skew_bytes: usize,
    sample_bytes: usize,
    is_f16: u32,
    #[comptime] kind: NetKind,
) {
    comptime![return_if_hollow!()];
    let cell = comptime![kind.cell_side()];
    let (y, x) = (ABSOLUTE_POS_Y as usize, ABSOLUTE_POS_X as usize);
    if y + x == 0 {
        pixels[0] = 0;
    }
    if y < down.cells && x < across.cells {
        #[unroll]
        for plane in 0..comptime![kind.planes()] {
            let (dy, dx, channel) = comptime![if cell > 1 { (plane / cell, plane % cell, 0) } else { (0, 0, plane) }];
            let at = skew_bytes
                + byte_offset(&down, y * cell + dy)
                + byte_offset(&across, x * cell + dx)
                + channel * sample_bytes;
            let word = samples[at / 4];
            let count = (word >> (at % 4 * 8) as u32) & select(sample_bytes == 1, 0xffu32, 0xffffu32);
            let sample =
                select(sample_bytes == 4, f32::reinterpret(word), select(is_f16 != 0, from_f16(count), count as f32));
            let level = levels.index(comptime![kind.level_of(plane)]);
            planes[(plane * down.cells + y) * across.cells + x] = (sample - level.black) * level.scale;
        }
    }
}

#[derive(CubeLaunch, CubeType)]
struct Crop {
    /// Of the network's answer: the first kept value, and the strides of a row and a plane.
    first: usize,
    row_stride: usize,
    plane_stride: usize,
    height: usize,
    lines: usize,
    /// In a line.
    samples: usize,
    pitch_words: usize,
    /// Samples in a pixel of one line: 1 if planar, 3 for RGB, 4 with an opaque alpha.
    channels: usize,
    sample_bytes: usize,
    is_f16: u32,
    scale: f32,
    offset: f32,
    max: f32,
}

/// One unit crops, scales and quantises the samples of one word.
#[cube(launch_unchecked)]
fn unpack_kernel(answer: &[f32], pixels: &mut [u32], crop: Crop) {
    comptime![return_if_hollow!()];
    let (line, word, per_word) = (ABSOLUTE_POS_Y as usize, ABSOLUTE_POS_X as usize, 4 / crop.sample_bytes);
    if line < crop.lines && word * per_word < crop.samples {
        let row = crop.first + line / crop.height * crop.plane_stride + line % crop.height * crop.row_stride;
        let mut packed = 0u32;
        for part in 0..per_word {
            let sample = min(word * per_word + part, crop.samples - 1);
            let channel = sample % crop.channels;
            let value = answer[row + channel % 3 * crop.plane_stride + sample / crop.channels];
            // By its bits, since a shader compiler may assume that no value is infinite.
            if u32::reinterpret(value) & 0x7f80_0000u32 == 0x7f80_0000u32 {
                pixels[0] = 1;
            }
            let value = select(channel == 3, crop.max, crop.offset + crop.scale * value);
            let count = select(crop.is_f16 != 0, to_f16(value), (clamp(value, 0.0f32, crop.max) + 0.5f32) as u32);
            packed |= select(per_word == 1, u32::reinterpret(value), count << (part * crop.sample_bytes * 8) as u32);
        }
        pixels[comptime![HEADER_BYTES / 4] + line * crop.pitch_words + word] = packed;
    }
}

fn grid(height: usize, width: usize) -> (CubeCount, CubeDim) {
    let count = CubeCount::Static(width.div_ceil(UNITS_ACROSS) as u32, height.div_ceil(UNITS_DOWN) as u32, 1);
    (count, CubeDim::new_2d(UNITS_ACROSS as u32, UNITS_DOWN as u32))
}

/// Launches both kernels with nothing to do, which builds them.
#[cfg(not(target_os = "macos"))]
pub(super) fn launch_idle(client: &Client, kind: NetKind, [unread, pixels]: [&Handle; 2]) {
    let (from, to, mirror) = (|| whole(unread, 4), || whole(pixels, 4), || MirrorLaunch::new(0, 0, 0, 0, 0, 0, 0, 0));
    let mut levels = SequenceArg::new();
    (0..4).for_each(|_| levels.push(LevelLaunch::new(0.0, 0.0)));
    let ((count, dim), crop) = (grid(1, 1), CropLaunch::new(0, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0.0, 0.0, 0.0));
    let (down, across) = (mirror(), mirror());
    // SAFETY: with no cells and no lines, they touch only the header's first word, and no buffer is smaller.
    unsafe {
        unpack_kernel::launch_unchecked(client, count.clone(), dim, from(), to(), crop);
        pack_kernel::launch_unchecked(client, count, dim, from(), to(), to(), down, across, levels, 0, 4, 0, kind);
    }
}

/// Normalises, mirrors and splits what a tile sees, and clears the pixel buffer's header.
pub(super) fn pack(
    client: &Client,
    source: &Source,
    uploaded: &Uploaded,
    tile: &Tile,
    kind: NetKind,
    [samples, planes, pixels]: [&Handle; 3],
) {
    let cell = kind.cell_side();
    let (height, width) = (tile.y.seen.len() / cell, tile.x.seen.len() / cell);
    assert!(samples.size_in_used() >= uploaded.bytes() as u64, "the samples are within their buffer");
    assert!(planes.size_in_used() >= (4 * kind.planes() * height * width) as u64, "the planes fit");
    let mirror = |axis: &Axis, first, stride_bytes| {
        let (cells, start) = (axis.seen.len() / cell, axis.seen.start as i32);
        MirrorLaunch::new(cells, axis.length, start, axis.mirrors[0], axis.phase(), axis.period(), first, stride_bytes)
    };
    let down = mirror(&tile.y, uploaded.rows.start, uploaded.pitch_bytes);
    let across = mirror(&tile.x, uploaded.columns.start, source.pixel_bytes());
    let mut levels = SequenceArg::new();
    source.black.into_iter().zip(source.scale).for_each(|(black, scale)| levels.push(LevelLaunch::new(black, scale)));
    let ((count, dim), skew, bytes) = (grid(height, width), uploaded.skew_bytes, source.format.bytes());
    let is_f16 = u32::from(source.format == Format::F16);
    let [samples, planes, pixels] = [samples, planes, pixels].map(|handle| whole(handle, 4));
    // SAFETY: the buffers were checked above, and `uploaded` covers every pixel that the tile sees.
    unsafe {
        pack_kernel::launch_unchecked(
            client, count, dim, samples, planes, pixels, down, across, levels, skew, bytes, is_f16, kind,
        )
    }
}

/// Crops, scales and quantises a tile's result.
pub(super) fn unpack(client: &Client, encoding: &Encoding, tile: &Tile, net: &Net, [answer, pixels]: [&Handle; 2]) {
    let ([top, left], cell) = (tile.first_kept(net), net.kind().cell_side());
    let [_, rows, row] = net.output_shape(tile.y.seen.len() / cell, tile.x.seen.len() / cell);
    let plane = rows * row;
    let (lines, samples) = encoding.lines(tile.y.kept.len(), tile.x.kept.len());
    let (pitch, bytes) = pixel_bytes(encoding, tile);
    assert!(answer.size_in_used() >= (12 * plane) as u64 && pixels.size_in_used() >= bytes as u64, "the pixels fit");
    let crop = CropLaunch::new(
        top * row + left,
        row,
        plane,
        tile.y.kept.len(),
        lines,
        samples,
        pitch / 4,
        encoding.channels,
        encoding.format.bytes(),
        u32::from(encoding.format == Format::F16),
        encoding.scale,
        encoding.offset,
        encoding.max,
    );
    let (count, dim) = grid(lines, pitch / 4);
    // SAFETY: the buffers were checked above, and the kept pixels lie within the tile.
    unsafe { unpack_kernel::launch_unchecked(client, count, dim, whole(answer, 4), whole(pixels, 4), crop) }
}
