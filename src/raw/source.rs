//! A file read by position, from any thread, so that it never has to be in memory whole.

use std::{fs::File, io, path::Path};

use super::{
    error::{RawError, Result, damaged},
    memory,
};

pub(crate) enum Source<'a> {
    File { file: File, len: u64 },
    Memory(&'a [u8]),
}

impl Source<'_> {
    pub fn open(path: &Path) -> Result<Self> {
        // Asked before opening, since opening a pipe waits for its other end.
        let metadata = path.metadata().map_err(RawError::Read)?;
        if !metadata.is_file() {
            return Err(RawError::Read(io::Error::other("it is not a regular file")));
        }
        Ok(Self::File { file: File::open(path).map_err(RawError::Read)?, len: metadata.len() })
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File { len, .. } => *len,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// Fails unless the file holds these bytes.
    pub fn check(&self, offset: u64, len: u64) -> Result<()> {
        let end = offset.saturating_add(len);
        if end > self.len() {
            return Err(damaged(format!("it is cut short: it has {} bytes, and its header needs {end}", self.len())));
        }
        Ok(())
    }

    pub fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.check(offset, buffer.len() as u64)?;
        match self {
            Self::File { file, .. } => read_at(file, buffer, offset).map_err(RawError::Read),
            Self::Memory(bytes) => {
                buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
                Ok(())
            }
        }
    }

    pub fn read(&self, offset: u64, len: u64) -> Result<Vec<u8>> {
        self.check(offset, len)?;
        let mut bytes = memory::zeroed(len as usize)?;
        self.fill(offset, &mut bytes)?;
        Ok(bytes)
    }

    pub fn array<const N: usize>(&self, offset: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(offset, &mut bytes)?;
        Ok(bytes)
    }
}

#[cfg(unix)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < buffer.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut buffer[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => done += read,
        }
    }
    Ok(())
}
