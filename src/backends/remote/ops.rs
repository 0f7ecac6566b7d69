//! The two custom operations. Every operand is a row of bytes.
//!
//! | Operation | Inputs | Outputs |
//! |---|---|---|
//! | [`OPEN`] | The model as ONNX | A [`Reply`] with an [`Offer`]; nothing |
//! | [`TILE`] | The model, an [`Order`], the samples | A [`Reply`]; the pixels |
//!
//! The model is sent once, and stays a tensor of the session. Replies and orders are JSON.

use std::ops::Range;

use burn::backend::TensorData;
use serde::{Deserialize, Serialize};

use crate::backends::{Encoding, Format, Precision};

pub(crate) const OPEN: &str = "rawburn.open";
pub(crate) const TILE: &str = "rawburn.tile";

/// Counts changes to the meaning of the operands.
pub(crate) const REVISION: u32 = 1;

/// The longest side of a tile. Its pixels as floats still fit one of burn-remote's frames.
pub(crate) const MAX_SIDE_CELLS: usize = 4096;

/// An error is the server's own account of it.
pub(crate) type Reply<T> = Result<T, String>;

/// What a server runs a model on.
#[derive(Serialize, Deserialize)]
pub(crate) struct Offer {
    pub revision: u32,
    pub device: String,
    pub kernels: String,
    pub precision: Precision,
    pub tile_cells: usize,
}

/// One tile. Its samples are already mirrored, and a mosaic begins with a whole cell.
#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    /// The model's BLAKE3 hash.
    pub model: [u8; 32],
    pub width: usize,
    pub height: usize,
    pub format: Format,
    pub black: [f32; 4],
    pub scale: [f32; 4],
    /// The pixels to give back.
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub encoding: Encoding,
}

impl Order {
    /// The size of the result.
    pub fn pixel_bytes(&self) -> usize {
        3 * self.rows.len() * self.columns.len() * self.encoding.format.bytes()
    }
}

pub(crate) fn operand(bytes: Vec<u8>) -> TensorData {
    let len = bytes.len();
    TensorData::new(bytes, [len])
}

pub(crate) fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}
