//! What the decoder and the encoder share of the format.

pub const START_OF_IMAGE: u8 = 0xd8;
pub const END_OF_IMAGE: u8 = 0xd9;
pub const LOSSLESS_FRAME: u8 = 0xc3;
pub const HUFFMAN_TABLES: u8 = 0xc4;
pub const START_OF_SCAN: u8 = 0xda;

/// A difference is coded as its length in bits, from 0 to 16, and then those bits. Length 16 is -32768 and has none.
pub const LENGTHS: usize = 17;

/// The number of bytes before the first 0xff, which marks the end of coded data unless a zero follows.
pub fn plain_run(bytes: &[u8]) -> usize {
    memchr::memchr(0xff, bytes).unwrap_or(bytes.len())
}
