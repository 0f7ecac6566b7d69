//! The boxes of ISO's base media file format, which CR3 is made of.

use std::{iter, ops::Range};

use super::source::Source;

/// The most boxes that are read in a row. Cameras write about ten.
const MAX_BOXES: usize = 1000;

/// The names and contents of the boxes that follow each other in a range.
pub fn boxes<'a>(source: &'a Source, mut within: Range<u64>) -> impl Iterator<Item = ([u8; 4], Range<u64>)> + 'a {
    let next = move || {
        let (start, name) = (within.start, source.array(within.start.checked_add(4)?).ok()?);
        let (header, len) = match u32::from_be_bytes(source.array(start).ok()?).into() {
            0 => (8, within.end.checked_sub(start)?),
            1 => (16, u64::from_be_bytes(source.array(start + 8).ok()?)),
            len => (8, len),
        };
        within.start = start.checked_add(len).filter(|&end| len >= header && end <= within.end)?;
        Some((name, start + header..within.start))
    };
    iter::from_fn(next).take(MAX_BOXES)
}

/// The contents of a box, given the names of those around it and its own.
pub fn find(source: &Source, within: Range<u64>, path: &[&[u8; 4]]) -> Option<Range<u64>> {
    path.iter().try_fold(within, |within, &name| Some(boxes(source, within).find(|found| found.0 == *name)?.1))
}
