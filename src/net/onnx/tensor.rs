//! The values of a stored tensor.

use half::f16;

use super::proto::{FLOAT, FLOAT16, Node, Tensor};
use crate::net::ModelError;

impl Tensor {
    /// `reader` is the node to name in a refusal.
    pub fn shape<const RANK: usize>(&self, reader: &Node) -> Result<[usize; RANK], ModelError> {
        let sides: Option<Vec<usize>> =
            self.dims.iter().map(|&side| usize::try_from(side).ok().filter(|&side| side > 0)).collect();
        sides.and_then(|sides| sides.try_into().ok()).ok_or_else(|| {
            reader.refuse(format!("reads a tensor of the shape {:?}, not one with {RANK} positive sides", self.dims))
        })
    }

    /// As many values as the shape has. What is allocated depends on the stored data, never on the claimed shape.
    pub fn values(&self, reader: &Node) -> Result<Vec<f32>, ModelError> {
        if self.data_location != 0 {
            return Err(reader.refuse("keeps its weights as external data; save the model as one file"));
        }
        let raw = &self.raw_data[..];
        let (values, spare): (Vec<f32>, &[u8]) = match self.data_type {
            FLOAT if raw.is_empty() => (self.float_data.clone(), raw),
            FLOAT16 if raw.is_empty() => {
                (self.int32_data.iter().map(|&bits| f16::from_bits(bits as u16).to_f32()).collect(), raw)
            }
            FLOAT => {
                let (words, spare) = raw.as_chunks();
                (words.iter().map(|&word| f32::from_le_bytes(word)).collect(), spare)
            }
            FLOAT16 => {
                let (words, spare) = raw.as_chunks();
                (words.iter().map(|&word| f16::from_le_bytes(word).to_f32()).collect(), spare)
            }
            other => return Err(reader.refuse(format!("has weights of ONNX data type {other}, not f32 or f16"))),
        };
        if self.claimed_values() != values.len() as u64 || !spare.is_empty() {
            return Err(ModelError::damaged(format!(
                "node {:?} reads a tensor of the shape {:?} that holds {} values",
                reader.label(),
                self.dims,
                values.len()
            )));
        }
        Ok(values)
    }

    fn claimed_values(&self) -> u64 {
        self.dims.iter().fold(1, |count, &side| count.saturating_mul(side as u64))
    }
}
