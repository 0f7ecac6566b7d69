//! Canon's CR3 container. rawler keeps few of its tags, renames its lens, and misreads the white of some cameras.

use std::ops::Range;

use crate::raw::{
    bmff,
    source::Source,
    tags::{DESCRIPTIVE, Tags},
    tiff::{Directory, Order, Reader, Value, tag},
};

/// The most that is read of a block of tags. Cameras write up to about 100 kB.
const MAX_BLOCK_BYTES: u64 = 4_000_000;

const COLOUR_DATA: u16 = 0x4001;

/// The version of the colour data of the R6 II, R7, R8, R10 and R50, and the place of their white in it. rawler takes
/// the number after it, which is where the response begins to bend.
const MISREAD_VERSION: f64 = 48.0;
const SPECULAR_WHITE: usize = 0x281;

/// What cannot be found here is left for rawler to judge.
pub fn tags(source: &Source) -> Tags {
    let mut tags = Tags::default();
    let Some(movie) = bmff::find(source, 0..source.len(), &[b"moov"]) else { return tags };
    // Canon's own box holds a TIFF file for each directory, after the 16 bytes of its name.
    let canon = bmff::find(source, movie.clone(), &[b"uuid"]).unwrap_or_default();
    let block = |name| read(source, bmff::find(source, canon.start + 16..canon.end, &[name])?);
    let [root, exif] = [b"CMT1", b"CMT2"].map(|name| block(name).and_then(|tiff| directory(&tiff)).unwrap_or_default());
    (tags.root, tags.exif) = (root.only(&DESCRIPTIVE), exif);
    if let Some(note) = block(b"CMT3").filter(|note| note.starts_with(b"II*\0\x08\0\0\0")) {
        tags.exif.set(tag::MAKER_NOTE, Value::undefined(&note[8..]));
        tags.stow_maker_note(Order::Little, 8);
    }
    let colours = colour_data(source, movie).filter(|colours| colours.first() == Some(&MISREAD_VERSION));
    if let Some(&white) = colours.as_ref().and_then(|colours| colours.get(SPECULAR_WHITE)) {
        tags.raw.set_long(tag::WHITE, white as usize);
    }
    tags
}

fn read(source: &Source, block: Range<u64>) -> Option<Vec<u8>> {
    source.read(block.start, (block.end - block.start).min(MAX_BLOCK_BYTES)).ok()
}

fn directory(tiff: &[u8]) -> Option<Directory> {
    Some(Reader::new(&Source::Memory(tiff))?.root().ok()?.directory)
}

/// It lies in a maker's note, in record 8 of the first sample of the track of timed metadata.
fn colour_data(source: &Source, movie: Range<u64>) -> Option<Vec<f64>> {
    let tracks = bmff::boxes(source, movie).filter(|(name, _)| name == b"trak");
    let mut tables = tracks.filter_map(|(_, track)| bmff::find(source, track, &[b"mdia", b"minf", b"stbl"]));
    let field =
        |table: &Range<u64>, name, at| source.array::<8>(bmff::find(source, table.clone(), &[name])?.start + at).ok();
    let table = tables.find(|table| field(table, b"stsd", 8).is_some_and(|entry| entry.ends_with(b"CTMD")))?;
    let start = u64::from_be_bytes(field(&table, b"co64", 8)?);
    // The length that all samples have, or else that of the first.
    let lengths = [4, 12].map(|at| field(&table, b"stsz", at).map_or(0, |field| Order::Big.number(&field[..4])));
    let sample = read(source, start..start.checked_add(lengths.into_iter().find(|&len| len > 0)?.into())?)?;
    directory(part(part(&sample, 8, 12)?, tag::MAKER_NOTE, 8)?)?.numbers(COLOUR_DATA)
}

/// The contents of one of several parts, whose headers begin with a length and a type.
fn part(mut parts: &[u8], wanted: u16, header_bytes: usize) -> Option<&[u8]> {
    loop {
        let (len, kind) = (Order::Little.number(parts.get(..4)?), Order::Little.number(parts.get(4..6)?));
        let contents = parts.split_off(..len as usize)?.get(header_bytes..)?;
        if kind == u32::from(wanted) {
            return Some(contents);
        }
    }
}
