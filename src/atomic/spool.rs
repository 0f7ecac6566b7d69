//! [`Spool`]: a file's bytes on their way to the disk, one chunk being written while the next is filled.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
    mem::{replace, take},
    thread::{Builder, Scope, ScopedJoinHandle},
};

use memmap2::MmapMut;

use crate::pages::mapped;

/// A multiple of every disk's block, and long enough for a spinning disk to take turns among files.
const CHUNK_BYTES: usize = 4 << 20;

/// Nothing is known to be written until `flush` has succeeded. After one failure, it never does.
pub struct Spool<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    file: &'env File,
    /// Mapped, and so aligned as a direct write needs.
    chunk: MmapMut,
    filled: usize,
    writing: Option<ScopedJoinHandle<'scope, io::Result<MmapMut>>>,
    failure: Option<io::Error>,
}

impl<'scope, 'env> Spool<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, file: &'env File) -> io::Result<Self> {
        Ok(Self { scope, file, chunk: mapped(CHUNK_BYTES)?, filled: 0, writing: None, failure: None })
    }

    /// Waits for the chunk that is being written, and hands it to `next`.
    fn then(&mut self, next: impl FnOnce(&mut Self, Option<MmapMut>) -> io::Result<()>) -> io::Result<()> {
        let join = |thread: ScopedJoinHandle<_>| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if self.failure.is_none() {
            self.failure = self.writing.take().map(join).transpose().and_then(|spare| next(self, spare)).err();
        }
        let Some(failure) = &self.failure else { return Ok(()) };
        Err(failure.raw_os_error().map_or_else(|| io::Error::other(failure.to_string()), io::Error::from_raw_os_error))
    }
}

impl Write for Spool<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filled == CHUNK_BYTES {
            self.then(|this, spare| {
                let (file, full) =
                    (this.file, replace(&mut this.chunk, spare.map_or_else(|| mapped(CHUNK_BYTES), Ok)?));
                let write = move || write_chunk(file, &full).map(|()| full);
                (this.writing, this.filled) = (Some(Builder::new().spawn_scoped(this.scope, write)?), 0);
                Ok(())
            })?;
        }
        let count = (&mut self.chunk[self.filled..]).write(bytes)?;
        self.filled += count;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.then(|this, _| this.file.write_all(&this.chunk[..take(&mut this.filled)]))
    }
}

impl Seek for Spool<'_, '_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.flush()?;
        self.file.seek(to)
    }
}

/// Past the page cache where the disk allows it. The file is to be synced anyway.
fn write_chunk(mut file: &File, chunk: &[u8]) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        // SAFETY: the file is open, and has none of the other flags that this sets.
        let set_flags =
            |file, flags: i32| unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), libc::F_SETFL, flags) };
        let start = file.stream_position()?;
        let is_written = set_flags(file, libc::O_DIRECT) == 0 && file.write_all(chunk).is_ok();
        set_flags(file, 0);
        if is_written {
            return Ok(());
        }
        // A write that is cut short is no longer aligned, so only a plain one can tell the cause.
        file.seek(SeekFrom::Start(start))?;
    }
    file.write_all(chunk)
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Read};

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn any_writes_and_seeks_give_the_file_that_they_would_in_memory() {
        let mut rng = StdRng::seed_from_u64(0);
        let bytes: Vec<u8> = (0..3 * CHUNK_BYTES + 99).map(|_| rng.random()).collect();
        let whole_chunks = [(0, 2 * CHUNK_BYTES), (4, 4)];
        let off_the_blocks = [(0, 5), (5, bytes.len() - 9), (CHUNK_BYTES - 1, CHUNK_BYTES + 2)];
        let over_each_other = [(0, 4000), (0, bytes.len() - 9), (CHUNK_BYTES, CHUNK_BYTES + 1), (8, 100)];
        for writes in [&whole_chunks[..], &off_the_blocks, &over_each_other] {
            let (mut file, mut expected, mut actual) = (tempfile::tempfile().unwrap(), Cursor::new(vec![]), vec![]);
            std::thread::scope(|scope| {
                let mut spool = Spool::new(scope, &file).unwrap();
                for (skip, &(at, len)) in writes.iter().enumerate() {
                    assert_eq!(spool.seek(SeekFrom::Start(at as u64)).unwrap(), at as u64);
                    bytes[skip..][..len].chunks(230_001).for_each(|piece| spool.write_all(piece).unwrap());
                    expected.set_position(at as u64);
                    expected.write_all(&bytes[skip..][..len]).unwrap();
                }
                spool.flush().unwrap();
            });
            file.rewind().and_then(|()| file.read_to_end(&mut actual)).unwrap();
            assert!(actual == expected.into_inner(), "{writes:?}");
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_failure_keeps_its_cause_even_if_an_encoder_has_passed_over_it() {
        let full = File::options().write(true).open("/dev/full").unwrap();
        std::thread::scope(|scope| {
            let mut spool = Spool::new(scope, &full).unwrap();
            spool.write_all(&vec![1; CHUNK_BYTES + 1]).unwrap();
            for _ in 0..2 {
                assert_eq!(spool.flush().unwrap_err().raw_os_error(), Some(libc::ENOSPC));
            }
        });
    }
}
