//! Reading the files that a run is given, and telling whether they have changed.

use std::io::{self, Read};
use std::path::Path;

use super::error::{Result, TrainError};

/// Reads a regular file of at most `most` bytes. Asking first keeps a named pipe from blocking for ever.
pub(super) fn read_file(path: &Path, most: u64) -> Result<Vec<u8>> {
    let read = || match path.metadata()? {
        metadata if !metadata.is_file() => Err(std::io::Error::other("it is not a regular file")),
        metadata if metadata.len() > most => Err(std::io::Error::other(format!("it is larger than {most} bytes"))),
        _ => std::fs::read(path),
    };
    read().map_err(TrainError::read(path))
}

/// The CRC-32 of these parts, one after another.
pub(super) fn checksum<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u32 {
    let mut crc = flate2::Crc::new();
    parts.into_iter().for_each(|part| crc.update(part));
    crc.sum()
}

/// The CRC-32 of a file.
pub(super) fn file_checksum(path: &Path) -> io::Result<u32> {
    let mut reader = flate2::CrcReader::new(std::fs::File::open(path)?);
    io::copy(&mut reader.by_ref(), &mut io::sink())?;
    Ok(reader.crc().sum())
}
