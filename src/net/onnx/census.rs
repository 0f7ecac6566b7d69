//! Counts a file's fields before it is decoded, since two bytes of protobuf can become a large struct.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::not_onnx;
use crate::net::{ModelError, limits};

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
            (Self::Attribute, 8) | (Self::Tensor, 1) => Self::Integers,
            (Self::Tensor, 5) => Self::Halves,
            (Self::Value, 2) => Self::Type,
            (Self::Type, 1) => Self::TensorType,
            (Self::TensorType, 2) => Self::Shape,
            _ => Self::Plain,
        }
    }
}

#[derive(Default)]
struct Census {
    fields: usize,
    halves: usize,
}

pub(super) fn check(bytes: &[u8]) -> Result<(), ModelError> {
    Census::default().count(bytes, Content::Model)
}

impl Census {
    fn count(&mut self, mut bytes: &[u8], content: Content) -> Result<(), ModelError> {
        let varints = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte < 0x80).count();
        match content {
            Content::Plain => {}
            Content::Integers => self.fields += varints(bytes),
            Content::Halves => self.halves += varints(bytes),
            _ => {
                while !bytes.is_empty() {
                    let (tag, body) = next_field(&mut bytes)?;
                    self.fields += 1;
                    self.count(body, content.field(tag))?;
                }
            }
        }
        limits::FIELDS.check(self.fields)?;
        limits::WEIGHTS.check(self.halves)
    }
}

/// Steps over one field, giving its tag, and its body if it is length-delimited.
fn next_field<'a>(bytes: &mut &'a [u8]) -> Result<(u32, &'a [u8]), ModelError> {
    let (tag, wire_type) = decode_key(bytes).map_err(not_onnx)?;
    let length = match wire_type {
        WireType::Varint => decode_varint(bytes).map(|_| 0).map_err(not_onnx)?,
        WireType::ThirtyTwoBit => 4,
        WireType::SixtyFourBit => 8,
        WireType::LengthDelimited => decode_varint(bytes).map_err(not_onnx)?,
        WireType::StartGroup | WireType::EndGroup => return Err(not_onnx("it has a field of an unknown type")),
    };
    let body = usize::try_from(length).ok().and_then(|length| bytes.split_off(..length));
    let body =
        body.ok_or_else(|| not_onnx(format!("a field claims {length} bytes, where {} are left", bytes.len())))?;
    Ok((tag, if wire_type == WireType::LengthDelimited { body } else { &[] }))
}
