//! Reads directories, checking every claim against the file.

use std::collections::HashSet;

use super::{Directory, Value, byte_order, kind, tag};
use crate::raw::{
    error::{RawError, Result, damaged},
    source::Source,
};

/// The most directories in a file. Cameras write fewer than ten.
const MAX_DIRECTORIES: usize = 256;

/// The most bytes in all the tags of a file. Large profiles and gain tables take a few million.
const MAX_TAG_BYTES: u64 = 256_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Little,
    Big,
}

impl Order {
    pub fn from_mark(mark: &[u8]) -> Option<Self> {
        match mark.get(..2)? {
            b"II" => Some(Self::Little),
            b"MM" => Some(Self::Big),
            _ => None,
        }
    }

    /// The unsigned number in up to four bytes.
    pub fn number(self, bytes: &[u8]) -> u32 {
        let push = |number: u32, &byte: &u8| number << 8 | u32::from(byte);
        match self {
            Self::Little => bytes.iter().rev().fold(0, push),
            Self::Big => bytes.iter().fold(0, push),
        }
    }
}

/// A directory with what was learnt in reading it.
pub struct Found {
    pub directory: Directory,
    /// Why a tag is missing from `directory`, if one is.
    pub fault: Option<RawError>,
    /// Where the maker's note lay, which the offsets inside it count on.
    pub note_offset: u32,
    next: u32,
}

pub struct Reader<'a> {
    source: &'a Source<'a>,
    pub order: Order,
    /// 42 in a true TIFF file; some makers have their own.
    pub magic: u32,
    first: u32,
    seen: HashSet<u32>,
    bytes_left: u64,
}

impl<'a> Reader<'a> {
    /// `None` where the file does not begin as a TIFF file does.
    pub fn new(source: &'a Source<'a>) -> Option<Self> {
        let header: [u8; 8] = source.array(0).ok()?;
        let order = Order::from_mark(&header)?;
        let (magic, first) = (order.number(&header[2..4]), order.number(&header[4..]));
        // TIFF, BigTIFF, Panasonic, and two of Olympus.
        [42, 43, 0x55, 0x4f52, 0x5352].contains(&magic).then(|| Self {
            source,
            order,
            magic,
            first,
            seen: HashSet::new(),
            bytes_left: MAX_TAG_BYTES,
        })
    }

    pub fn root(&mut self) -> Result<Found> {
        self.directory(self.first)
    }

    /// Fails if the chain of directories from the root comes back on itself.
    pub fn check_chain(&mut self) -> Result<()> {
        let mut offset = self.first;
        while offset != 0 {
            let is_loop = self.seen.contains(&offset);
            offset = match self.directory(offset) {
                Err(error) if is_loop => return Err(error),
                found => found.map_or(0, |found| found.next),
            };
        }
        self.seen.clear();
        Ok(())
    }

    /// The directories under and after the root, each of which may describe an image.
    pub fn images(&mut self, root: &Found) -> Vec<Result<Found>> {
        let links = |found: &Found| {
            let below = found.directory.get(tag::SUB_IFDS).into_iter().flat_map(Value::numbers);
            let links = below.take(MAX_DIRECTORIES).map(|offset| offset as u32).chain([found.next]);
            links.filter(|&offset| offset != 0).collect::<Vec<_>>()
        };
        let (mut offsets, mut images) = (links(root), Vec::new());
        while let Some(&offset) = offsets.get(images.len()) {
            let image = self.directory(offset);
            offsets.extend(image.iter().flat_map(links));
            images.push(image);
        }
        images
    }

    /// The directory that a tag of `parent` points to.
    pub fn child(&mut self, parent: &Directory, tag: u16) -> Result<Option<Found>> {
        parent.whole(tag).filter(|&offset| offset != 0).map(|offset| self.directory(offset as u32)).transpose()
    }

    /// Bytes that a tag points to, which count towards the limit on all tags.
    pub fn bytes(&mut self, offset: u64, len: u64) -> Result<Vec<u8>> {
        self.source.check(offset, len)?;
        self.bytes_left = self.bytes_left.checked_sub(len).ok_or_else(|| RawError::TooLarge {
            what: format!("its tags hold over {} MB", MAX_TAG_BYTES / 1_000_000),
        })?;
        self.source.read(offset, len)
    }

    fn directory(&mut self, offset: u32) -> Result<Found> {
        if !self.seen.insert(offset) || self.seen.len() > MAX_DIRECTORIES {
            return Err(damaged("its directories form a loop"));
        }
        let start = u64::from(offset) + 2;
        let count = self.order.number(&self.source.array::<2>(offset.into())?);
        let entries = self.source.read(start, u64::from(count) * 12)?;
        // Some writers end the file without this link.
        let next = self.source.array::<4>(start + entries.len() as u64).map_or(0, |link| self.order.number(&link));
        let mut found = Found { directory: Directory::default(), fault: None, note_offset: 0, next };
        for entry in entries.as_chunks::<12>().0 {
            let tag = self.order.number(&entry[..2]) as u16;
            if tag == tag::MAKER_NOTE {
                found.note_offset = self.order.number(&entry[8..]);
            }
            // A whole camera file may be embedded here, and nothing needs it.
            if tag == tag::ORIGINAL_RAW_FILE_DATA {
                continue;
            }
            match self.value(entry) {
                Ok(value) => found.directory.values.extend(value.map(|value| (tag, value))),
                Err(fault) => found.fault = Some(fault),
            }
        }
        Ok(found)
    }

    /// `None` for an empty value or an unknown type, which TIFF tells readers to pass over.
    fn value(&mut self, entry: &[u8; 12]) -> Result<Option<Value>> {
        let [tag, kind] = [0, 2].map(|at| self.order.number(&entry[at..at + 2]) as u16);
        let Some(size) = kind::size(kind) else { return Ok(None) };
        let len = u64::from(self.order.number(&entry[4..8])) * size as u64;
        let mut bytes = match len {
            0 => return Ok(None),
            1..=4 => entry[8..8 + len as usize].to_vec(),
            _ => self.bytes(self.order.number(&entry[8..]).into(), len)?,
        };
        // IPTC is a string of bytes that by custom is declared as longs.
        if tag == tag::IPTC {
            bytes.resize(bytes.len().next_multiple_of(4), 0);
            return Ok(Some(Value { kind: kind::LONG, bytes }));
        }
        if self.order == Order::Big && size == 1 {
            byte_order::make_little(tag, &mut bytes);
        } else if self.order == Order::Big {
            let word = if matches!(kind, kind::RATIONAL | kind::SRATIONAL) { 4 } else { size };
            bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse);
        }
        Ok(Some(Value { kind, bytes }))
    }
}
