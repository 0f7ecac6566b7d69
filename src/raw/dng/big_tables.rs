//! The look tables and masks that Adobe's programs keep outside a DNG's XMP, at offsets into the file.
//!
//! Between reading and writing, the tag of the offsets holds the tables themselves, end to end.

use std::io::{self, Seek, Write};

use crate::raw::{
    error::{Result, damaged},
    tags::Tags,
    tiff::{Directory, Reader, Value, Writer, tag},
};

const TAGS: [u16; 4] = [tag::BIG_TABLE_DIGESTS, tag::BIG_TABLE_OFFSETS, tag::BIG_TABLE_BYTES, tag::BIG_TABLE_GROUPS];

pub fn read(tags: &mut Tags, reader: &mut Reader) {
    let tables = tags.root.has(tag::BIG_TABLE_OFFSETS).then(|| contents(&tags.root, reader));
    tags.raw.remove(&TAGS);
    match tables.and_then(|tables| tags.or_lose("look tables and masks", tables)) {
        Some(tables) if !tables.is_empty() => tags.root.set(tag::BIG_TABLE_OFFSETS, Value::undefined(tables)),
        _ => tags.root.remove(&TAGS),
    }
}

fn contents(root: &Directory, reader: &mut Reader) -> Result<Vec<u8>> {
    let lists = root.get(tag::BIG_TABLE_OFFSETS).zip(root.get(tag::BIG_TABLE_BYTES));
    let (offsets, lengths) = lists
        .filter(|(offsets, lengths)| offsets.count() == lengths.count())
        .ok_or_else(|| damaged("their offsets and their lengths do not pair up"))?;
    let mut tables = Vec::new();
    for (offset, len) in offsets.numbers().zip(lengths.numbers()) {
        tables.extend(reader.bytes(offset as u64, len as u64)?);
    }
    Ok(tables)
}

/// Writes the tables that `root` holds, and gives the tag that says where they now lie.
pub fn write<W: Write + Seek>(root: &Directory, writer: &mut Writer<W>) -> io::Result<Option<Value>> {
    let Some((tables, lengths)) = root.get(tag::BIG_TABLE_OFFSETS).zip(root.get(tag::BIG_TABLE_BYTES)) else {
        return Ok(None);
    };
    let mut rest = &tables.bytes[..];
    let offsets = lengths.numbers().map(|len| writer.data(rest.split_off(..len as usize).unwrap_or_default()));
    Ok(Some(Value::longs(offsets.collect::<io::Result<Vec<_>>>()?)))
}
