//! Where a maker's file keeps its raw data. A metadata editor moves those bytes, and leaves them as they are.

use std::{iter, ops::Range};

use crate::raw::{
    bmff,
    source::Source,
    tags::Tags,
    tiff::{Directory, Order, Reader, tag},
};

const PANASONIC_MAGIC: u32 = 0x55;
const PANASONIC_DATA: u16 = 0x118;
const CIFF_DATA: u64 = 0x2005;
const PHASE_ONE_DATA: u64 = 0x10f;

/// The most entries that are read of any one table. Cameras write up to a few hundred.
const MAX_ENTRIES: usize = 1000;

/// The most that is read of a block of EXIF, whose directories come first.
const EXIF_BYTES: u64 = 1 << 17;

#[derive(Default)]
pub struct RawData {
    pub extents: Vec<Range<u64>>,
    /// The sites of the sensor, margins included, where the container says.
    pub sites: Option<usize>,
    /// EXIF that only the decoder would otherwise find: in a container that is not TIFF, or in the first directory.
    pub exif: Tags,
    /// Whether only the end of the file tells where it ends.
    pub is_open_ended: bool,
}

impl RawData {
    /// A file whose layout is not known counts as raw data from end to end.
    pub fn find(source: &Source) -> Self {
        let found = match &source.array::<16>(0).unwrap_or_default()[..] {
            front if front[4..].starts_with(b"ftypcrx ") => cr3(source),
            front if front[6..].starts_with(b"HEAPCCDR") => crw(source),
            front if front.starts_with(b"FUJIFILM") => raf(source),
            front if front.starts_with(b"\0MRM") => mrw(source),
            front if front[8..].starts_with(b"IIII") => iiq(source),
            _ => tiff(source),
        };
        let mut found = found.unwrap_or_default();
        found.is_open_ended = found.extents.iter().any(|extent| extent.end > source.len());
        // Some makers claim more than the file holds.
        found.extents.iter_mut().for_each(|extent| extent.end = extent.end.min(source.len()));
        found.extents.retain(|extent| !extent.is_empty());
        if found.extents.is_empty() {
            found.extents.push(0..source.len());
            found.is_open_ended = true;
        }
        found
    }

    fn at(start: u64, len: u64) -> Self {
        Self { extents: iter::once(start..start.saturating_add(len)).collect(), ..Self::default() }
    }
}

pub fn total_bytes(extents: &[Range<u64>]) -> u64 {
    extents.iter().map(|extent| extent.end - extent.start).sum()
}

/// Whether the last `len` bytes of raw data are zeros, as they are until a copy that set the length first has ended.
pub fn ends_in_zeros(source: &Source, extents: &[Range<u64>], len: u64) -> bool {
    /// Nearly every file is told by these alone.
    const LAST_BYTES: u64 = 64;
    let Some(end) = extents.iter().map(|extent| extent.end).max() else { return false };
    let are_zeros = |len| source.read(end.saturating_sub(len), len).is_ok_and(|tail| tail.iter().all(|&it| it == 0));
    are_zeros(LAST_BYTES) && are_zeros(len)
}

/// The strips or tiles of an image.
pub fn blocks(image: &Directory) -> Vec<Range<u64>> {
    let list = |offsets, lengths| Some(image.get(offsets)?.numbers().zip(image.get(lengths)?.numbers()));
    let blocks = list(tag::TILE_OFFSETS, tag::TILE_BYTES).or_else(|| list(tag::STRIP_OFFSETS, tag::STRIP_BYTES));
    let range = |(offset, len): (f64, f64)| u64::from(offset as u32)..u64::from(offset as u32) + u64::from(len as u32);
    blocks.into_iter().flatten().map(range).collect()
}

fn word(source: &Source, order: Order, offset: u64) -> Option<u64> {
    Some(order.number(&source.array::<4>(offset).ok()?).into())
}

fn exif(source: &Source, block: Range<u64>) -> Option<Tags> {
    Tags::from_bytes(&source.read(block.start, (block.end - block.start).min(EXIF_BYTES)).ok()?).ok()
}

/// The image that says it is raw, or else the largest. One that is a small part of the file is a preview.
fn tiff(source: &Source) -> Option<RawData> {
    let mut reader = Reader::new(source)?;
    let root = reader.root().ok()?;
    if reader.magic == PANASONIC_MAGIC {
        let start = root.directory.whole(PANASONIC_DATA).or(root.directory.whole(tag::STRIP_OFFSETS))?;
        return Some(RawData::at(start as u64, source.len()));
    }
    let describe = |image: &Directory| {
        let is_raw =
            matches!(image.whole(tag::PHOTOMETRIC).map(|code| code as u16), Some(tag::MOSAIC | tag::LINEAR_RAW));
        let sites = image.whole(tag::WIDTH).zip(image.whole(tag::HEIGHT)).filter(|_| is_raw);
        let sites = sites.map(|(width, height)| width.saturating_mul(height));
        RawData { extents: blocks(image), sites, ..RawData::default() }
    };
    let others = reader.images(&root);
    let images = others.iter().flatten().chain([&root]).map(|found| describe(&found.directory));
    let best = images.max_by_key(|image| (image.sites, total_bytes(&image.extents)))?;
    let is_raw = best.sites.is_some() || total_bytes(&best.extents) >= source.len() / 4;
    let exif = Tags { root: root.directory, ..Tags::default() };
    Some(RawData { exif, ..if is_raw { best } else { RawData::default() } })
}

/// The pictures are in `mdat`. Canon's own box in `moov` holds the first and the EXIF directory as a TIFF file each.
fn cr3(source: &Source) -> Option<RawData> {
    const UUID_BYTES: u64 = 16;
    let find = |within, name: &[u8; 4]| bmff::find(source, within, &[name]);
    let data = find(0..source.len(), b"mdat")?;
    let canon = find(0..source.len(), b"moov").and_then(|movie| find(movie, b"uuid")).unwrap_or_default();
    let [root, exif] = [b"CMT1", b"CMT2"].map(|name| {
        let tags = find(canon.start + UUID_BYTES..canon.end, name).and_then(|block| exif(source, block));
        tags.unwrap_or_default().root
    });
    Some(RawData { exif: Tags { root, exif, ..Tags::default() }, ..RawData::at(data.start, data.end - data.start) })
}

/// The file ends with the offset of its table, whose entries are a type, a length and an offset.
fn crw(source: &Source) -> Option<RawData> {
    let word = |offset| word(source, Order::Little, offset);
    let heap = word(2)?;
    let table = heap + word(source.len() - 4)?;
    let mut entries = (0..word(table)? & 0xffff).take(MAX_ENTRIES).map(|index| table + 2 + 10 * index);
    let entry = entries.find(|&entry| word(entry).is_some_and(|front| front & 0xffff == CIFF_DATA))?;
    Some(RawData::at(heap + word(entry + 6)?, word(entry + 2)?))
}

fn raf(source: &Source) -> Option<RawData> {
    Some(RawData::at(word(source, Order::Big, 100)?, word(source, Order::Big, 104)?))
}

/// Named blocks, of which `TTW` is a TIFF file, and then the raw data.
fn mrw(source: &Source) -> Option<RawData> {
    let end_of = |block: u64| Some(block + 8 + word(source, Order::Big, block + 4)?);
    let data = end_of(0)?;
    let mut blocks = iter::successors(Some(8), |&block| end_of(block).filter(|&next| next < data)).take(MAX_ENTRIES);
    let tiff = blocks.find(|&block| source.array(block).is_ok_and(|name| &name == b"\0TTW"));
    let exif = tiff.and_then(|block| exif(source, block + 8..end_of(block)?)).unwrap_or_default();
    Some(RawData { exif, ..RawData::at(data, source.len()) })
}

/// Phase One's own directory follows the TIFF header, and counts from there. An entry is a tag, a type, a length and
/// an offset.
fn iiq(source: &Source) -> Option<RawData> {
    const BASE: u64 = 8;
    let word = |offset| word(source, Order::Little, offset);
    let table = BASE + word(BASE + 8)?;
    let mut entries = (0..word(table)?).take(MAX_ENTRIES).map(|index| table + 8 + 16 * index);
    let entry = entries.find(|&entry| word(entry) == Some(PHASE_ONE_DATA))?;
    Some(RawData::at(BASE + word(entry + 12)?, word(entry + 8)?))
}
