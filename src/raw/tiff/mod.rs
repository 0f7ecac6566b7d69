//! TIFF directories, the container of DNG and of most makers' formats.
//!
//! rawler has a TIFF reader too, but it allocates whatever a count claims, follows loops, and does not know
//! directory pointers of type IFD. This one checks each claim against the file and keeps values byte for byte.

mod read;
pub mod tag;
mod write;

use std::collections::BTreeMap;

pub use read::{Order, Reader};
pub use write::Writer;

use super::raster::Shape;

/// The field types of TIFF.
pub mod kind {
    pub const BYTE: u16 = 1;
    pub const ASCII: u16 = 2;
    pub const SHORT: u16 = 3;
    pub const LONG: u16 = 4;
    pub const RATIONAL: u16 = 5;
    pub const SBYTE: u16 = 6;
    pub const UNDEFINED: u16 = 7;
    pub const SSHORT: u16 = 8;
    pub const SLONG: u16 = 9;
    pub const SRATIONAL: u16 = 10;
    pub const FLOAT: u16 = 11;
    pub const DOUBLE: u16 = 12;
    pub const IFD: u16 = 13;

    /// The bytes in one value of a type, where the type is known.
    pub fn size(kind: u16) -> Option<usize> {
        match kind {
            BYTE | ASCII | SBYTE | UNDEFINED => Some(1),
            SHORT | SSHORT => Some(2),
            LONG | SLONG | FLOAT | IFD => Some(4),
            RATIONAL | SRATIONAL | DOUBLE => Some(8),
            _ => None,
        }
    }
}

/// The values of one tag, in little-endian order.
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub kind: u16,
    pub bytes: Vec<u8>,
}

impl Value {
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self { kind: kind::BYTE, bytes: bytes.into() }
    }

    pub fn undefined(bytes: impl Into<Vec<u8>>) -> Self {
        Self { kind: kind::UNDEFINED, bytes: bytes.into() }
    }

    pub fn text(text: impl AsRef<[u8]>) -> Self {
        Self { kind: kind::ASCII, bytes: [text.as_ref(), &[0]].concat() }
    }

    pub fn shorts(values: impl IntoIterator<Item = u16>) -> Self {
        Self { kind: kind::SHORT, bytes: values.into_iter().flat_map(u16::to_le_bytes).collect() }
    }

    /// Sizes and offsets, which the limits on a photo keep within 32 bits.
    pub fn longs(values: impl IntoIterator<Item = usize>) -> Self {
        Self { kind: kind::LONG, bytes: values.into_iter().flat_map(|value| (value as u32).to_le_bytes()).collect() }
    }

    /// Fractions of type `RATIONAL` or `SRATIONAL`, with as many decimals as fit, up to six.
    pub fn fractions(kind: u16, values: impl IntoIterator<Item = f64>) -> Self {
        let fraction = |value: f64| {
            let mut denominator = 1_000_000;
            while denominator > 1 && value.abs() * f64::from(denominator) > f64::from(i32::MAX) {
                denominator /= 10;
            }
            [(value * f64::from(denominator)).round() as i32, denominator]
        };
        Self { kind, bytes: values.into_iter().flat_map(fraction).flat_map(i32::to_le_bytes).collect() }
    }

    pub fn count(&self) -> usize {
        self.bytes.len() / self.size()
    }

    fn size(&self) -> usize {
        kind::size(self.kind).unwrap_or(1)
    }

    /// The values as numbers, whichever type the writer chose. A fraction over zero is not finite.
    pub fn numbers(&self) -> impl Iterator<Item = f64> + '_ {
        self.bytes.chunks_exact(self.size()).map(|bytes| {
            let mut wide = [0; 8];
            wide[..bytes.len()].copy_from_slice(bytes);
            let bits = u64::from_le_bytes(wide);
            let (low, high) = (bits as u32, (bits >> 32) as u32);
            match self.kind {
                kind::SBYTE => f64::from(low as i8),
                kind::SSHORT => f64::from(low as i16),
                kind::SLONG => f64::from(low as i32),
                kind::RATIONAL => f64::from(low) / f64::from(high),
                kind::SRATIONAL => f64::from(low as i32) / f64::from(high as i32),
                kind::FLOAT => f64::from(f32::from_bits(low)),
                kind::DOUBLE => f64::from_bits(bits),
                _ => f64::from(low),
            }
        })
    }
}

/// An image file directory: values by tag.
#[derive(Clone, Debug, Default)]
pub struct Directory {
    pub values: BTreeMap<u16, Value>,
}

impl Directory {
    /// Describes a full-size image of interleaved whole numbers.
    pub fn image(shape: Shape, bits: u16, photometric: u16, compression: u16) -> Self {
        let mut image = Self::default();
        image.set_long(tag::NEW_SUBFILE_TYPE, 0);
        image.set_long(tag::WIDTH, shape.width);
        image.set_long(tag::HEIGHT, shape.height);
        image.set(tag::BITS, Value::shorts(vec![bits; shape.channels]));
        image.set_short(tag::COMPRESSION, compression);
        image.set_short(tag::PHOTOMETRIC, photometric);
        image.set_short(tag::SAMPLES, shape.channels as u16);
        image.set_short(tag::PLANAR, 1);
        image
    }

    /// Says where strips of `rows` rows lie, given the offset and length of each.
    pub fn set_strips(&mut self, rows: usize, strips: &[(usize, usize)]) {
        self.set_long(tag::ROWS_PER_STRIP, rows);
        self.set(tag::STRIP_OFFSETS, Value::longs(strips.iter().map(|strip| strip.0)));
        self.set(tag::STRIP_BYTES, Value::longs(strips.iter().map(|strip| strip.1)));
    }

    pub fn get(&self, tag: u16) -> Option<&Value> {
        self.values.get(&tag)
    }

    pub fn has(&self, tag: u16) -> bool {
        self.values.contains_key(&tag)
    }

    pub fn set(&mut self, tag: u16, value: Value) {
        self.values.insert(tag, value);
    }

    pub fn set_short(&mut self, tag: u16, value: u16) {
        self.set(tag, Value::shorts([value]));
    }

    pub fn set_long(&mut self, tag: u16, value: usize) {
        self.set(tag, Value::longs([value]));
    }

    /// Sets a tag unless it has a value already.
    pub fn offer(&mut self, tag: u16, value: Value) {
        self.values.entry(tag).or_insert(value);
    }

    pub fn remove(&mut self, tags: &[u16]) {
        self.values.retain(|tag, _| !tags.contains(tag));
    }

    /// A copy with these tags alone.
    pub fn only(&self, tags: &[u16]) -> Self {
        Self { values: tags.iter().filter_map(|&tag| Some((tag, self.get(tag)?.clone()))).collect() }
    }

    pub fn numbers(&self, tag: u16) -> Option<Vec<f64>> {
        Some(self.get(tag)?.numbers().collect())
    }

    /// The values of a tag that has exactly `N` finite ones.
    pub fn array<const N: usize>(&self, tag: u16) -> Option<[f64; N]> {
        let numbers: [f64; N] = self.get(tag)?.numbers().take(N + 1).collect::<Vec<_>>().try_into().ok()?;
        numbers.iter().all(|number| number.is_finite()).then_some(numbers)
    }

    /// The first value of a tag, held within 32 bits.
    pub fn whole(&self, tag: u16) -> Option<usize> {
        Some(self.get(tag)?.numbers().next()? as u32 as usize)
    }

    pub fn text(&self, tag: u16) -> Option<String> {
        let text = self.get(tag)?.bytes.split(|&byte| byte == 0).next()?;
        Some(String::from_utf8_lossy(text).trim().to_owned())
    }
}
