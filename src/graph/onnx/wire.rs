//! Counts a file's fields before it is decoded, since two bytes of protobuf can become a large struct.

use std::io::{self, Read, Seek, SeekFrom};

use prost::encoding::{WireType, decode_key, decode_varint};

use crate::graph::{ModelError, limits};

/// A field's header is two varints, of up to ten bytes each.
const LONGEST_HEADER: usize = 20;

/// What a length-delimited field of [`proto`](super::proto) holds.
#[derive(Clone, Copy)]
enum Content {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
    Value,
    Type,
    TensorType,
    Shape,
    /// Packed integers that describe the graph.
    Integers,
    /// Packed integers that each hold an f16 weight.
    Halves,
    /// Anything that takes no more memory than it has bytes.
    Plain,
}

impl Content {
    fn field(self, tag: u32) -> Self {
        match (self, tag) {
            (Self::Model, 7) => Self::Graph,
            (Self::Graph, 1) => Self::Node,
            (Self::Graph | Self::Attribute, 5) => Self::Tensor,
            (Self::Graph, 11 | 12) => Self::Value,
            (Self::Node, 5) => Self::Attribute,
            (Self::Attribute, 8) | (Self::Tensor, 1 | 7) => Self::Integers,
            (Self::Tensor, 5) => Self::Halves,
            (Self::Value, 2) => Self::Type,
            (Self::Type, 1) => Self::TensorType,
            (Self::TensorType, 2) => Self::Shape,
            _ => Self::Plain,
        }
    }
}

#[derive(Default)]
struct FieldCount {
    fields: usize,
    halves: usize,
}

pub(super) fn not_onnx(cause: impl std::fmt::Display) -> ModelError {
    ModelError::damaged(format!("it is not a whole ONNX file: {cause}"))
}

pub(super) fn check(bytes: &[u8]) -> Result<(), ModelError> {
    FieldCount::default().count(bytes, Content::Model)
}

impl FieldCount {
    fn count(&mut self, mut bytes: &[u8], content: Content) -> Result<(), ModelError> {
        let varints = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte < 0x80).count();
        match content {
            Content::Plain => {}
            Content::Integers => self.fields += varints(bytes),
            Content::Halves => self.halves += varints(bytes),
            _ => {
                while !bytes.is_empty() {
                    let Field { tag, body, end } = Field::read(bytes, bytes.len() as u64)?;
                    self.fields += 1;
                    self.count(&bytes[body as usize..end as usize], content.field(tag))?;
                    bytes = &bytes[end as usize..];
                }
            }
        }
        limits::FIELDS.check(self.fields)?;
        limits::WEIGHTS.check(self.halves)
    }
}

/// Seeks through a file's outermost fields, so that a wrong or truncated file is refused without being read.
pub(in crate::graph) fn check_outline(
    mut file: impl Read + Seek,
    file_bytes: u64,
    unreadable: impl Fn(io::Error) -> ModelError,
) -> Result<(), ModelError> {
    let (mut offset, mut fields) = (0, 0_usize);
    while offset < file_bytes {
        let mut buffer = [0; LONGEST_HEADER];
        let start = &mut buffer[..(file_bytes - offset).min(LONGEST_HEADER as u64) as usize];
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(start)).map_err(&unreadable)?;
        offset += Field::read(start, file_bytes - offset)?.end;
        fields += 1;
        limits::FIELDS.check(fields)?;
    }
    file.rewind().map_err(unreadable)
}

/// One field's extent, from its first byte.
struct Field {
    tag: u32,
    /// Where its body begins. That is its end, unless it is length-delimited.
    body: u64,
    end: u64,
}

impl Field {
    /// `start` holds at least the field's header, and its message has `left` bytes from there on.
    fn read(start: &[u8], left: u64) -> Result<Self, ModelError> {
        let mut rest = start;
        let (tag, wire_type) = decode_key(&mut rest).map_err(not_onnx)?;
        let length = match wire_type {
            WireType::Varint => decode_varint(&mut rest).map(|_| 0).map_err(not_onnx)?,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::LengthDelimited => decode_varint(&mut rest).map_err(not_onnx)?,
            WireType::StartGroup | WireType::EndGroup => return Err(not_onnx("it has a field of an unknown type")),
        };
        let header = (start.len() - rest.len()) as u64;
        if length > left - header {
            return Err(not_onnx(format!("a field claims {length} bytes, where {} are left", left - header)));
        }
        let end = header + length;
        Ok(Self { tag, body: if wire_type == WireType::LengthDelimited { header } else { end }, end })
    }
}
