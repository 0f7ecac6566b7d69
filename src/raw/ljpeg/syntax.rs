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
    const ONES: u64 = u64::MAX / 0xff;
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let marks = (!word).wrapping_sub(ONES) & word & (ONES << 7);
        if marks != 0 {
            return index * 8 + marks.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&byte| byte != 0xff).count()
}
