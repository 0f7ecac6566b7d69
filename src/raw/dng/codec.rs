//! Turns the bytes of one strip or tile into samples.

use std::io::{Cursor, Read};

use image::{ImageDecoder, codecs::jpeg::JpegDecoder};

use super::jpeg_xl;
use crate::raw::{
    error::{Result, damaged, unsupported},
    ljpeg, memory,
    raster::{Count, Dimensions},
    tiff::{Directory, Order, tag},
};

/// Deflate cannot shrink data by more than this.
const BEST_DEFLATE: u64 = 1032;

pub struct Codec {
    compression: u16,
    bits: usize,
    float: bool,
    order: Order,
    /// For deflate: how many pixels back lies the one that each is a difference from, or 0.
    reach: usize,
    /// For deflate: whether each row is sorted into planes of bytes, the most significant first.
    byte_planes: bool,
    /// For JPEG XL: the sample that its full scale becomes.
    full_scale: f32,
}

#[derive(Default)]
pub struct Scratch {
    bytes: Vec<u8>,
    frame: Vec<u16>,
}

impl Codec {
    pub fn new(raw: &Directory, order: Order) -> Result<Self> {
        let compression = raw.whole(tag::COMPRESSION).unwrap_or(1) as u16;
        let bits = raw.whole(tag::BITS).unwrap_or(0);
        let float = match (raw.whole(tag::SAMPLE_FORMAT).unwrap_or(1), bits) {
            (1, 8..=32) => false,
            (3, 16 | 24 | 32) => true,
            (format, _) => return Err(unsupported(format!("{bits}-bit samples of TIFF format {format}"))),
        };
        let predictor = if compression == tag::DEFLATE { raw.whole(tag::PREDICTOR).unwrap_or(1) } else { 1 };
        let (reach, byte_planes) = match (predictor, float, bits) {
            (1, ..) => (0, false),
            (2, false, 8 | 16 | 32) => (1, false),
            (34892 | 34893, false, 8 | 16 | 32) => (2 << (predictor - 34892), false),
            (3, true, _) => (1, true),
            (34894 | 34895, true, _) => (2 << (predictor - 34894), true),
            _ => return Err(unsupported(format!("predictor {predictor} on {bits}-bit samples"))),
        };
        let codec =
            Self { compression, bits, float, order, reach, byte_planes, full_scale: full_scale(raw, bits, float) };
        match compression {
            tag::UNCOMPRESSED | tag::DEFLATE | tag::JPEG_XL => Ok(codec),
            tag::LOSSY_JPEG if bits != 8 => Err(unsupported(format!("{bits}-bit lossy JPEG"))),
            tag::JPEG | tag::LOSSY_JPEG if !codec.gives_floats() => Ok(codec),
            9 => Err(unsupported("GoPro's VC-5 compression")),
            _ => Err(unsupported(format!("TIFF compression {compression} of {bits}-bit samples"))),
        }
    }

    pub fn is_plain(&self) -> bool {
        self.compression == tag::UNCOMPRESSED
    }

    pub fn gives_floats(&self) -> bool {
        self.float || self.bits > 16
    }

    fn row_bytes(&self, block: Dimensions) -> usize {
        (block.row_len() * self.bits).div_ceil(8)
    }

    /// The least data that could hold a block.
    pub fn fewest_bytes(&self, block: Dimensions) -> u64 {
        let plain = (self.row_bytes(block) * block.height) as u64;
        match self.compression {
            tag::UNCOMPRESSED => plain,
            tag::DEFLATE => plain / BEST_DEFLATE,
            // A bit for each 8 x 8 of a lossy frame. A lossless one needs more, which its own header is held to.
            tag::JPEG | tag::LOSSY_JPEG => (block.width * block.height / 512) as u64,
            _ => 1,
        }
    }

    /// Hands each row of uncompressed or deflated data to `convert`, with the byte order that it is then in.
    fn unpack<T>(
        &self,
        bytes: &[u8],
        block: Dimensions,
        out: &mut [T],
        convert: impl Fn(&[u8], Order, &mut [T]),
    ) -> Result<()> {
        let (rows, row_bytes) = (out.chunks_mut(block.row_len()), self.row_bytes(block));
        if self.is_plain() {
            bytes.chunks(row_bytes).zip(rows).for_each(|(bytes, row)| convert(bytes, self.order, row));
            return Ok(());
        }
        let mut inflater = flate2::bufread::ZlibDecoder::new(bytes);
        let (mut stored, mut sorted) = (vec![0; row_bytes], vec![0; row_bytes]);
        let (size, reach) = (self.bits / 8, self.reach * block.channels);
        let broken = |_| damaged("its deflated data is broken or cut short");
        for row in rows {
            inflater.read_exact(&mut stored).map_err(broken)?;
            if self.byte_planes {
                (reach..row_bytes).for_each(|at| stored[at] = stored[at].wrapping_add(stored[at - reach]));
                for (plane, bytes) in stored.chunks(row.len()).enumerate() {
                    sorted[plane..].iter_mut().step_by(size).zip(bytes).for_each(|(to, from)| *to = *from);
                }
                convert(&sorted, Order::Big, row);
            } else if reach > 0 {
                for at in (0..row_bytes).step_by(size) {
                    let left =
                        at.checked_sub(reach * size).map_or(0, |at| Order::Little.number(&sorted[at..at + size]));
                    let sum = self.order.number(&stored[at..at + size]).wrapping_add(left);
                    sorted[at..at + size].copy_from_slice(&sum.to_le_bytes()[..size]);
                }
                convert(&sorted, Order::Little, row);
            } else {
                convert(&stored, self.order, row);
            }
        }
        // Reading on verifies the checksum, where the data ends here.
        inflater.read(&mut [0]).map(drop).map_err(broken)
    }

    /// The bit patterns in a row. Those of 8, 16 and 32 bits and floats follow the byte order; others are big-endian.
    fn patterns<T>(&self, bytes: &[u8], order: Order, row: &mut [T], convert: impl Fn(u32) -> T) {
        if self.float || self.bits.is_power_of_two() {
            row.iter_mut().zip(bytes.chunks(self.bits / 8)).for_each(|(to, from)| *to = convert(order.number(from)));
            return;
        }
        let (mut bytes, mut word, mut held) = (bytes.iter(), 0_u64, 0);
        for sample in row {
            while held < self.bits {
                word = word << 8 | u64::from(*bytes.next().unwrap_or(&0));
                held += 8;
            }
            held -= self.bits;
            *sample = convert((word >> held & ((1 << self.bits) - 1)) as u32);
        }
    }
}

/// Adobe's reader stretches JPEG XL of 9 to 15 bits to 16, and files state their levels on that scale. One whose levels
/// fit its own depth was not written for that, and would be white all over.
fn full_scale(raw: &Directory, bits: usize, float: bool) -> f32 {
    let own = 2_f32.powi(bits as i32) - 1.0;
    let highest = raw.get(tag::LINEARIZATION).map(|table| table.count() - 1).or(raw.whole(tag::WHITE));
    match bits {
        _ if float => 1.0,
        9..16 if highest.is_some_and(|highest| highest as f32 > own) => u16::MAX.into(),
        _ => own,
    }
}

/// A type that blocks decode to.
pub trait Decoded: Count {
    /// Fills `out` with the first rows of a block.
    fn decode(codec: &Codec, bytes: &[u8], block: Dimensions, out: &mut [Self], scratch: &mut Scratch) -> Result<()>;
}

impl Decoded for u16 {
    fn decode(codec: &Codec, bytes: &[u8], block: Dimensions, out: &mut [u16], scratch: &mut Scratch) -> Result<()> {
        match codec.compression {
            tag::JPEG => lossless_jpeg(bytes, block, out, scratch),
            tag::LOSSY_JPEG => lossy_jpeg(bytes, block, out, &mut scratch.bytes),
            tag::JPEG_XL => jpeg_xl::decode(bytes, block, out, |share| u16::nearest(share.min(1.0) * codec.full_scale)),
            _ => codec.unpack(bytes, block, out, |bytes, order, row| {
                if codec.bits != 16 {
                    return codec.patterns(bytes, order, row, |pattern| pattern as u16);
                }
                bytemuck::cast_slice_mut(row).copy_from_slice(bytes);
                if (order == Order::Big) != cfg!(target_endian = "big") {
                    row.iter_mut().for_each(|sample| *sample = sample.swap_bytes());
                }
            }),
        }
    }
}

impl Decoded for f32 {
    fn decode(codec: &Codec, bytes: &[u8], block: Dimensions, out: &mut [f32], _: &mut Scratch) -> Result<()> {
        let finite = |value: f32| if value.is_nan() { 0.0 } else { value.clamp(f32::MIN, f32::MAX) };
        if codec.compression == tag::JPEG_XL {
            return jpeg_xl::decode(bytes, block, out, |value| finite(value * codec.full_scale));
        }
        let convert = |pattern: u32| {
            finite(match (codec.float, codec.bits) {
                (false, _) => pattern as f32,
                (true, 16) => half::f16::from_bits(pattern as u16).to_f32(),
                // A sign, 7 bits of exponent and 16 of fraction: an f32 whose bias is 64 too small.
                (true, 24) => f32::from_bits((pattern >> 23) << 31 | (pattern & 0x7f_ffff) << 7) * 2_f32.powi(64),
                (true, _) => f32::from_bits(pattern),
            })
        };
        codec.unpack(bytes, block, out, |bytes, order, row| codec.patterns(bytes, order, row, convert))
    }
}

/// A frame may have any shape whose samples, read in order, fill the block's rows.
fn lossless_jpeg(bytes: &[u8], block: Dimensions, out: &mut [u16], scratch: &mut Scratch) -> Result<()> {
    let stream = ljpeg::Stream::parse(bytes)?;
    let (len, rows) = (stream.row_len * stream.height, out.len() / block.row_len());
    if len == out.len() {
        return stream.decode(out, &mut scratch.bytes);
    }
    // Some writers pad or trim each row of the frame instead.
    let by_row = len != block.len() && (rows..=block.height).contains(&stream.height);
    if len < out.len() && !by_row {
        return Err(damaged("a lossless JPEG frame is smaller than its tile"));
    }
    memory::refit(&mut scratch.frame, len)?;
    stream.decode(&mut scratch.frame, &mut scratch.bytes)?;
    let stride = if by_row { stream.row_len } else { block.row_len() };
    copy_rows(&scratch.frame, stride, out, block.row_len());
    Ok(())
}

fn lossy_jpeg(bytes: &[u8], block: Dimensions, out: &mut [u16], pixels: &mut Vec<u8>) -> Result<()> {
    let broken = |error| damaged(format!("its lossy JPEG data is broken: {error}"));
    let decoder = JpegDecoder::new(Cursor::new(bytes)).map_err(broken)?;
    let (width, height) = decoder.dimensions();
    let row_len = width as usize * usize::from(decoder.color_type().channel_count());
    if row_len > block.row_len() || !(out.len() / block.row_len()..=block.height).contains(&(height as usize)) {
        return Err(damaged("a lossy JPEG frame does not match its tile"));
    }
    memory::refit(pixels, row_len * height as usize)?;
    decoder.read_image(pixels).map_err(broken)?;
    copy_rows(pixels, row_len, out, block.row_len());
    Ok(())
}

fn copy_rows<T: Copy + Into<u16>>(from: &[T], from_len: usize, to: &mut [u16], to_len: usize) {
    for (to, from) in to.chunks_mut(to_len).zip(from.chunks(from_len)) {
        to.fill(0);
        to.iter_mut().zip(from).for_each(|(to, &from)| *to = from.into());
    }
}
