//! [`Header`]: what a photo tells without its pixels being read.

use std::{ops::Range, path::Path};

use super::{
    Sensor, bmff,
    error::Result,
    photo::Pending,
    provenance::{RawData, ends_in_zeros, total_bytes},
    source::Source,
    tags::Tags,
    tiff::{Directory, Order, Reader, Value, tag},
};

/// EXIF's usual tag for the ISO ends at this, and the true figure is then in one of the next three.
const SATURATED_ISO: usize = 65_535;
const ISO_TAGS: [u16; 4] = [tag::ISO, 34866, 34867, 34865];

const PANASONIC_MAGIC: u32 = 0x55;
const PANASONIC_SIZE: [u16; 2] = [0x02, 0x03];
const PANASONIC_ISO: [u16; 2] = [0x17, 0x37];
const PANASONIC_PREVIEW: u16 = 0x2e;

/// Names the box of a CR3 that holds its XMP.
const XMP_BOX: u128 = 0xbe7a_cfcb_97a9_42e8_9c71_9994_91e3_afac;
const MAX_XMP_BYTES: u64 = 4_000_000;

/// Holds the longest EXIF segment and the longest XMP segment, at the front of a JPEG.
const JPEG_FRONT_BYTES: u64 = 3 << 16;

pub struct Header {
    /// With the XMP and the ISO that only a decoder would otherwise find.
    pub tags: Tags,
    /// Of the visible area; for a maker's format, as near to that as its container tells.
    pub pixels: usize,
    pub is_monochrome: bool,
    /// Whether it names a camera, or is a DNG. A few old formats do neither.
    pub is_recognised: bool,
    /// Whether it leaves the length of its raw data unsaid, so that a part of the file may pass for the whole.
    pub is_open_ended: bool,
    source: Source<'static>,
    data: Vec<Range<u64>>,
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        let pending = Pending::new(Source::open(path)?)?;
        let is_monochrome = pending.sensor()? == Some(Sensor::Monochrome);
        Ok(match pending {
            Pending::Dng(source, header) => {
                let visible = header.tags.raw.array(tag::ACTIVE_AREA);
                let visible = visible.map(|[top, left, bottom, right]| ((bottom - top) * (right - left)) as usize);
                let pixels = visible.unwrap_or(usize::MAX).min(header.pixels());
                let (data, tags) = (header.extents(), header.tags);
                Self { data, tags, pixels, is_monochrome, is_recognised: true, is_open_ended: false, source }
            }
            Pending::Maker(source, mut tags) => {
                let RawData { extents, sites, exif, is_open_ended } = RawData::find(&source);
                tags.complete_from(exif);
                let stated = [sites, read_container(&source, &mut tags), stated_pixels(&tags)].into_iter().flatten();
                // No format takes four bytes for a pixel, so a smaller size is that of a preview. Most take near one.
                let len = source.len() as usize;
                let pixels = stated.into_iter().find(|&pixels| pixels > len / 4).unwrap_or(len);
                let is_recognised = tags.root.has(tag::MAKE) || !tags.exif.values.is_empty();
                Self { data: extents, tags, pixels, is_monochrome, is_recognised, is_open_ended, source }
            }
        })
    }

    pub fn iso(&self) -> Option<usize> {
        let stated = ISO_TAGS.iter().filter_map(|&tag| self.tags.exif.whole(tag).or(self.tags.root.whole(tag)));
        stated.filter(|&iso| iso > 0).min_by_key(|&iso| iso == SATURATED_ISO)
    }

    /// Whether it looks like a copy that is still under way, though nothing in its header is missing: a CR3 ends
    /// within a box, or the raw data ends in zeros, as where a program has set the length first.
    pub fn is_unfinished(&self) -> bool {
        /// More than any format's padding.
        const TAIL_BYTES: u64 = 1 << 15;
        let source = &self.source;
        let is_cut = is_cr3(source) && bmff::find(source, 0..source.len(), &[b"mdat"]).is_none();
        is_cut || ends_in_zeros(source, &self.data, (total_bytes(&self.data) / 64).min(TAIL_BYTES))
    }
}

fn is_cr3(source: &Source) -> bool {
    source.array(4).is_ok_and(|kind| &kind == b"ftypcrx ")
}

fn area(directory: &Directory, [width, height]: [u16; 2]) -> Option<usize> {
    Some(directory.whole(width)?.saturating_mul(directory.whole(height)?))
}

fn stated_pixels(tags: &Tags) -> Option<usize> {
    let crop = tags.raw.array(tag::DEFAULT_CROP_SIZE).map(|[width, height]| (width * height) as usize);
    let sizes = [area(&tags.root, [tag::WIDTH, tag::HEIGHT]), area(&tags.exif, [tag::PIXEL_WIDTH, tag::PIXEL_HEIGHT])];
    sizes.into_iter().chain([crop]).flatten().max()
}

/// Adds to `tags` what a container keeps in places of its own, and gives the size that it states there.
fn read_container(source: &Source, tags: &mut Tags) -> Option<usize> {
    let mut offer_xmp = |xmp: Option<Vec<u8>>| xmp.map(|xmp| tags.root.offer(tag::XMP, Value::bytes(xmp)));
    if is_cr3(source) {
        let mut boxes = bmff::boxes(source, 0..source.len()).filter(|(name, _)| name == b"uuid");
        let (_, xmp) = boxes.find(|(_, body)| source.array(body.start).is_ok_and(|id| id == XMP_BOX.to_be_bytes()))?;
        offer_xmp(source.read(xmp.start + 16, xmp.end.checked_sub(xmp.start + 16)?.min(MAX_XMP_BYTES)).ok());
        return None;
    }
    if source.array(0).is_ok_and(|mark| &mark == b"FUJIFILM") {
        let word = |offset| source.array(offset).ok().map(|bytes| u64::from(u32::from_be_bytes(bytes)));
        offer_xmp(source.read(word(84)?, word(88)?.min(JPEG_FRONT_BYTES)).ok().and_then(|jpeg| jpeg_xmp(&jpeg)));
        return fujifilm_pixels(source, word(92)?);
    }
    let mut reader = Reader::new(source)?;
    let root = reader.root().ok()?;
    if reader.magic == PANASONIC_MAGIC {
        offer_xmp(root.directory.get(PANASONIC_PREVIEW).and_then(|preview| jpeg_xmp(&preview.bytes)));
        let iso = PANASONIC_ISO.into_iter().filter_map(|tag| root.directory.whole(tag)).max();
        iso.into_iter().for_each(|iso| tags.exif.offer(ISO_TAGS[1], Value::longs([iso])));
        return area(&root.directory, PANASONIC_SIZE);
    }
    reader.images(&root).iter().flatten().filter_map(|image| area(&image.directory, [tag::WIDTH, tag::HEIGHT])).max()
}

fn jpeg_xmp(jpeg: &[u8]) -> Option<Vec<u8>> {
    let mut segments = jpeg.get(2..)?;
    while let [0xff, 0xe0..=0xef, high, low, ..] = *segments {
        let body = segments.split_off(..2 + usize::from(u16::from_be_bytes([high, low])))?.get(4..)?;
        if let Some(xmp) = body.strip_prefix(b"http://ns.adobe.com/xap/1.0/\0") {
            return Some(xmp.into());
        }
    }
    None
}

/// A count, and then records of a type, a length and a value. The sensor's size is among the first.
fn fujifilm_pixels(source: &Source, table: u64) -> Option<usize> {
    const SENSOR_SIZE: u32 = 0x100;
    const MAX_RECORDS: usize = 100;
    let short = |offset| source.array::<2>(offset).ok().map(|bytes| Order::Big.number(&bytes));
    let records = std::iter::successors(Some(table + 4), |&record| Some(record + 4 + u64::from(short(record + 2)?)));
    let record = records.take(MAX_RECORDS).find(|&record| short(record) == Some(SENSOR_SIZE))?;
    Some(short(record + 4)? as usize * short(record + 6)? as usize)
}
