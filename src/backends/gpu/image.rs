//! [`GpuImage`]: a host's buffer or texture, and the copies between it and the workspace.

use std::ops::Range;

use wgpu::{BufferUsages, CommandEncoder, TextureFormat, TextureUsages};

use super::Gpu;
use crate::backends::{Axis, Format, Samples, Source, Target, Tile, contain};

/// wgpu copies rows to and from textures at multiples of this many bytes.
pub(super) const PITCH_BYTES: usize = wgpu::COPY_BYTES_PER_ROW_ALIGNMENT as usize;

/// A picture in the memory of the denoiser's own [`Gpu`]. It needs the usage `COPY_SRC` as an input, and `COPY_DST` as
/// an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GpuImage<'a> {
    /// Rows from the buffer's start, with nothing between them. Its size is a multiple of 4 bytes.
    Buffer(&'a wgpu::Buffer),
    /// A 2D texture of the picture's size: `R` for a mosaic or else `Rgba`, and `8Unorm`, `8Uint`, `16Unorm`, `16Uint`,
    /// `16Float` or `32Float`. The bytes are copied as they are.
    Texture(&'a wgpu::Texture),
}

impl<'a> From<&'a wgpu::Buffer> for GpuImage<'a> {
    fn from(buffer: &'a wgpu::Buffer) -> Self {
        Self::Buffer(buffer)
    }
}

impl<'a> From<&'a wgpu::Texture> for GpuImage<'a> {
    fn from(texture: &'a wgpu::Texture) -> Self {
        Self::Texture(texture)
    }
}

fn texture_formats(format: Format, channels: usize) -> &'static [TextureFormat] {
    use TextureFormat::*;
    match (format, channels) {
        (Format::U8, 1) => &[R8Unorm, R8Uint],
        (Format::U16, 1) => &[R16Unorm, R16Uint],
        (Format::F16, 1) => &[R16Float],
        (Format::F32, 1) => &[R32Float],
        (Format::U8, _) => &[Rgba8Unorm, Rgba8Uint],
        (Format::U16, _) => &[Rgba16Unorm, Rgba16Uint],
        (Format::F16, _) => &[Rgba16Float],
        (Format::F32, _) => &[Rgba32Float],
    }
}

fn corner(texture: &wgpu::Texture, y: usize, x: usize) -> wgpu::TexelCopyTextureInfo<'_> {
    wgpu::TexelCopyTextureInfo { origin: wgpu::Origin3d { x: x as u32, y: y as u32, z: 0 }, ..texture.as_image_copy() }
}

fn rows((buffer, offset): (&wgpu::Buffer, u64), pitch_bytes: usize) -> wgpu::TexelCopyBufferInfo<'_> {
    let layout = wgpu::TexelCopyBufferLayout { offset, bytes_per_row: Some(pitch_bytes as u32), rows_per_image: None };
    wgpu::TexelCopyBufferInfo { buffer, layout }
}

fn extent(height: usize, width: usize) -> wgpu::Extent3d {
    wgpu::Extent3d { width: width as u32, height: height as u32, depth_or_array_layers: 1 }
}

impl GpuImage<'_> {
    /// Says why this cannot hold such a picture, if it cannot.
    pub(crate) fn check_shape(
        self,
        format: Format,
        channels: usize,
        height: usize,
        width: usize,
    ) -> Result<(), String> {
        match self {
            Self::Buffer(buffer) => {
                let (given, needed) = (buffer.size(), (height * width * channels * format.bytes()).next_multiple_of(4));
                if given < needed as u64 {
                    return Err(format!("the buffer holds {given} bytes, and the picture needs {needed}"));
                }
            }
            Self::Texture(texture) => {
                let (given, formats) = (texture.format(), texture_formats(format, channels));
                if !formats.contains(&given) {
                    return Err(format!("the texture is {given:?}, and the picture needs one of {formats:?}"));
                }
                if texture.size() != extent(height, width) || texture.sample_count() != 1 {
                    return Err(format!("the texture is not a plain one of {width}x{height}"));
                }
            }
        }
        Ok(())
    }

    /// Says why this device cannot copy from the image, or to it. Found later, that would look like the device's fault.
    pub(crate) fn check_use(self, gpu: &Gpu, written: bool) -> Result<(), String> {
        let allowed = match (self, written) {
            (Self::Buffer(buffer), false) => buffer.usage().contains(BufferUsages::COPY_SRC),
            (Self::Buffer(buffer), true) => buffer.usage().contains(BufferUsages::COPY_DST),
            (Self::Texture(texture), false) => texture.usage().contains(TextureUsages::COPY_SRC),
            (Self::Texture(texture), true) => texture.usage().contains(TextureUsages::COPY_DST),
        };
        if !allowed {
            return Err(format!("the GPU image lacks the usage {}", if written { "COPY_DST" } else { "COPY_SRC" }));
        }
        // wgpu validates the rest when it is given one pixel to copy.
        let trial = |encoder: &mut CommandEncoder| {
            let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
            let descriptor = wgpu::BufferDescriptor { label: None, size: 256, usage, mapped_at_creation: false };
            let own = &gpu.device().create_buffer(&descriptor);
            let (row, pixel) = (rows((own, 0), 256), extent(1, 1));
            match (self, written) {
                (Self::Buffer(buffer), false) => encoder.copy_buffer_to_buffer(buffer, 0, own, 0, 4),
                (Self::Buffer(buffer), true) => encoder.copy_buffer_to_buffer(own, 0, buffer, 0, 4),
                (Self::Texture(texture), false) => encoder.copy_texture_to_buffer(corner(texture, 0, 0), row, pixel),
                (Self::Texture(texture), true) => encoder.copy_buffer_to_texture(row, corner(texture, 0, 0), pixel),
            }
        };
        // A device that takes nothing at all is for the job to find.
        if contain(|| gpu.submit(trial)).is_err() && contain(|| gpu.submit(|_| ())).is_ok() {
            return Err("the GPU image is mapped, destroyed, or of another device than the denoiser's".into());
        }
        Ok(())
    }

    /// Copies a part of the picture to a place in a buffer, laid out as `part` says.
    pub(super) fn copy_out(
        self,
        encoder: &mut CommandEncoder,
        source: &Source,
        part: &Uploaded,
        to: (&wgpu::Buffer, u64),
    ) {
        match self {
            Self::Buffer(buffer) => {
                let at = |y: usize, x: usize| y * part.pitch_bytes + x * source.pixel_bytes();
                let first = at(part.rows.start, part.columns.start) - part.skew_bytes;
                let end = at(part.rows.end - 1, part.columns.end).next_multiple_of(4);
                encoder.copy_buffer_to_buffer(buffer, first as u64, to.0, to.1, (end - first) as u64);
            }
            Self::Texture(texture) => encoder.copy_texture_to_buffer(
                corner(texture, part.rows.start, part.columns.start),
                rows(to, part.pitch_bytes),
                extent(part.rows.len(), part.columns.len()),
            ),
        }
    }

    /// Copies a tile's kept pixels to their place in the picture.
    pub(super) fn copy_in(
        self,
        encoder: &mut CommandEncoder,
        target: &Target,
        tile: &Tile,
        from: (&wgpu::Buffer, u64),
        pitch_bytes: usize,
    ) {
        let (top, left) = (tile.y.kept.start - target.rows.start, tile.x.kept.start - target.columns.start);
        let (height, width) = (tile.y.kept.len(), tile.x.kept.len());
        match self {
            Self::Buffer(buffer) => {
                let pixel_bytes = target.encoding.channels * target.encoding.format.bytes();
                for y in 0..height {
                    let (row, to) = (from.1 + (y * pitch_bytes) as u64, (top + y) * target.columns.len() + left);
                    encoder.copy_buffer_to_buffer(
                        from.0,
                        row,
                        buffer,
                        (to * pixel_bytes) as u64,
                        (width * pixel_bytes) as u64,
                    );
                }
            }
            Self::Texture(texture) => {
                encoder.copy_buffer_to_texture(
                    rows(from, pitch_bytes),
                    corner(texture, top, left),
                    extent(height, width),
                );
            }
        }
    }
}

/// The part of a picture that is on the device, in rows.
pub(super) struct Uploaded {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// Bytes before the first sample, and from one row to the next.
    pub skew_bytes: usize,
    pub pitch_bytes: usize,
}

impl Uploaded {
    /// What a tile sees.
    pub fn for_tile(source: &Source, tile: &Tile) -> Self {
        let reach = |axis: &Axis| {
            let ends = |(low, high): (usize, usize), at: usize| (low.min(at), high.max(at + 1));
            let (low, high) = (0..axis.seen.len()).map(|at| axis.mirrored(at)).fold((usize::MAX, 0), ends);
            low..high
        };
        let (rows, columns) = (reach(&tile.y), reach(&tile.x));
        if let Samples::Gpu(GpuImage::Buffer(_)) = source.samples {
            // Whole rows, in one copy that begins on a word.
            let pitch_bytes = source.stride * source.format.bytes();
            let skew_bytes = (rows.start * pitch_bytes + columns.start * source.pixel_bytes()) % 4;
            return Self { rows, columns, skew_bytes, pitch_bytes };
        }
        let pitch_bytes = (columns.len() * source.pixel_bytes()).next_multiple_of(PITCH_BYTES);
        Self { rows, columns, skew_bytes: 0, pitch_bytes }
    }

    pub fn bytes(&self) -> usize {
        (self.skew_bytes + self.rows.len() * self.pitch_bytes).next_multiple_of(4)
    }
}
