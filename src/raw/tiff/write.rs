//! Writes a little-endian TIFF file front to back: data first, then the directories that point to it.

use std::{
    io::{self, Seek, SeekFrom, Write},
    sync::{Mutex, PoisonError},
};

use rayon::prelude::*;

use super::Directory;

pub struct Writer<W> {
    sink: W,
    position: usize,
}

impl<W: Write + Seek> Writer<W> {
    pub fn new(mut sink: W) -> io::Result<Self> {
        sink.write_all(b"II*\0\0\0\0\0")?;
        Ok(Self { sink, position: 8 })
    }

    /// Gives the offset of the data, which is even, as TIFF asks.
    pub fn data(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let offset = self.position;
        self.position += bytes.len().next_multiple_of(2);
        if u32::try_from(self.position).is_err() {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "a TIFF or DNG file cannot pass 4 GiB"));
        }
        self.sink.write_all(bytes)?;
        self.sink.write_all(&[0][..bytes.len() % 2])?;
        Ok(offset)
    }

    /// Encodes `count` blocks on every core and writes them in order; gives the offset and length of each.
    /// One wave of blocks is written while the next is encoded, so memory does not grow with the picture.
    pub fn blocks<S: Default + Send>(
        &mut self,
        count: usize,
        encode: impl Fn(usize, &mut S, &mut Vec<u8>) + Sync,
    ) -> io::Result<Vec<(usize, usize)>> {
        let wave = 4 * rayon::current_num_threads();
        let (mut next, mut ready) = (Vec::<Vec<u8>>::new(), Vec::<Vec<u8>>::new());
        let (scratches, mut places) = (Mutex::new(Vec::<S>::new()), Vec::new());
        let scratches = || scratches.lock().unwrap_or_else(PoisonError::into_inner);
        for first in (0..count + wave).step_by(wave) {
            next.resize(wave.min(count.saturating_sub(first)), Vec::new());
            let encode_next = |_: &rayon::Scope| {
                next.par_iter_mut().enumerate().with_max_len(1).for_each(|(index, out)| {
                    let mut scratch = scratches().pop().unwrap_or_default();
                    encode(first + index, &mut scratch, out);
                    scratches().push(scratch);
                });
            };
            // The caller's thread writes, so that none of rayon's waits for the disk.
            rayon::in_place_scope(|scope| {
                scope.spawn(encode_next);
                ready.iter().try_for_each(|block| self.data(block).map(|offset| places.push((offset, block.len()))))
            })?;
            std::mem::swap(&mut next, &mut ready);
        }
        Ok(places)
    }

    /// Gives the offset of the directory.
    pub fn directory(&mut self, directory: &Directory) -> io::Result<usize> {
        let count = u16::try_from(directory.values.len()).map_err(|_| io::Error::other("too many tags"))?;
        let mut table = count.to_le_bytes().to_vec();
        for (tag, value) in &directory.values {
            let mut field = [0; 4];
            match field.get_mut(..value.bytes.len()) {
                Some(inline) => inline.copy_from_slice(&value.bytes),
                None => field = (self.data(&value.bytes)? as u32).to_le_bytes(),
            }
            table.extend(tag.to_le_bytes());
            table.extend(value.kind.to_le_bytes());
            table.extend((value.count() as u32).to_le_bytes());
            table.extend(field);
        }
        table.extend([0; 4]);
        self.data(&table)
    }

    pub fn finish(mut self, root: &Directory) -> io::Result<W> {
        let offset = self.directory(root)? as u32;
        self.sink.seek(SeekFrom::Start(4))?;
        self.sink.write_all(&offset.to_le_bytes())?;
        Ok(self.sink)
    }
}
