//! Text files as people and programs save them.

use std::io::{self, Read};

/// All of a file of up to `max_bytes`, without its byte order mark. UTF-16, as Windows writes it, becomes UTF-8; other
/// bytes stay as they are, since a path need not be text.
pub fn read(file: impl Read, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        return Err(io::Error::other(format!("it is over the limit of {} MB", max_bytes / 1_000_000)));
    }
    let wide = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = units.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map(String::into_bytes).map_err(io::Error::other)
    };
    match &bytes[..] {
        [0xef, 0xbb, 0xbf, rest @ ..] => Ok(rest.into()),
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => Ok(bytes),
    }
}
