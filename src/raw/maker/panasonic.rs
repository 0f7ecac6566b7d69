//! How long Panasonic's raw data must be. Its files do not say, and rawler takes a short one for another packing, or
//! makes up its last bytes.

use crate::raw::{
    error::Result,
    source::Source,
    tiff::{Directory, tag},
};

const WIDTH: u16 = 0x02;
const HEIGHT: u16 = 0x03;
const BITS: u16 = 0x0a;
const FORMAT: u16 = 0x2d;
const DATA: u16 = 0x118;

const PACKET_BYTES: u64 = 16;

/// Formats 3 to 5 keep their packets in blocks, each of which begins this far in and wraps round.
const BLOCK_BYTES: u64 = 0x4000;
const BLOCK_START: u64 = 0x1ff8;

/// Fails if the file ends before its raw data does.
pub fn check_length(root: &Directory, source: &Source) -> Result<()> {
    let side = |tag| root.whole(tag).map(|side| side.min(u16::MAX.into()) as u64);
    let (Some(width), Some(height)) = (side(WIDTH), side(HEIGHT)) else { return Ok(()) };
    let packets = |sites: u64| width / sites * height * PACKET_BYTES;
    let blocks = |bytes: u64| match bytes % BLOCK_BYTES {
        0 => bytes,
        rest => bytes - rest + BLOCK_BYTES.min(BLOCK_START + rest),
    };
    if let Some(start) = root.whole(DATA) {
        let len = match (root.whole(FORMAT), root.whole(BITS)) {
            (Some(3 | 4), _) => blocks(packets(14)),
            (Some(5), Some(12)) => blocks(packets(10)),
            (Some(5), Some(14)) => blocks(packets(9)),
            (Some(6), Some(12)) => packets(14),
            (Some(6), Some(14)) => packets(11),
            (Some(7), Some(12)) => packets(10),
            (Some(7), Some(14)) => packets(9),
            // Format 8 lists its strips, and its decoder checks them.
            _ => 0,
        };
        return source.check(start as u64, len);
    }
    let Some(start) = root.whole(tag::STRIP_OFFSETS).map(|start| start as u64) else { return Ok(()) };
    let len = source.len().saturating_sub(start);
    // An older file tells its packing by its length alone: compressed, 12 bits with control bytes, or 16 bits.
    let packed = [packets(14), (width * 3 / 2 + (width + 2) / 10) * height];
    let fitting = packed.into_iter().find(|size| len <= size + size / 256 + BLOCK_BYTES);
    let front = source.read(start, len.min(BLOCK_BYTES / 4))?;
    let is_unpacked = front.iter().any(|&byte| byte != 0) && front.iter().step_by(2).all(|low| low & 0xf == 0);
    source.check(start, fitting.filter(|_| !is_unpacked).unwrap_or(width * height * 2))
}
