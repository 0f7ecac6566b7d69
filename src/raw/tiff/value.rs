//! The values of a tag, and their types.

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
