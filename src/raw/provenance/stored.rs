//! [`Stored`]: what lies under a result's name, judged by its header and its end.

use std::{path::Path, time::SystemTime};

use super::{capture::Capture, raw_data::blocks, record::Record};
use crate::raw::{
    Format,
    error::{RawError, Result, damaged},
    source::Source,
    tags::{SOFTWARE, Tags},
    tiff::{Directory, Order, Reader, Value, kind, tag},
};

const TIFF: &[u8] = b"II*\0";
const JPEG: &[u8] = b"\xff\xd8\xff";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";
const EXR: &[u8] = b"v/1\x01";

/// The longest block of metadata that is read: that of a JPEG. A shorter file that ends among its tags has no picture.
const BLOCK_BYTES: u64 = 1 << 16;

/// The most segments, chunks or attributes in front of a picture. A result has about twenty at most.
const MAX_BLOCKS: usize = 1000;

#[derive(Debug)]
pub enum Stored {
    Absent,
    /// A file with nothing to lose: no bytes, zeros alone, or one that ends before its picture or its record begins.
    Empty,
    Ours(Box<StoredResult>),
    /// A whole PNG that begins as ours do and has no EXIF, like the comparisons from before there were records.
    Untagged,
    /// Anything else, and whatever cannot be read.
    Foreign,
}

/// A file that rawburn wrote, and whose pixels no other program has changed.
#[derive(Debug)]
pub struct StoredResult {
    pub origin: Origin,
    pub capture: Capture,
    /// Whether all of it is there.
    pub is_intact: bool,
    pub modified: Option<SystemTime>,
    formats: &'static [Format],
}

#[derive(Debug)]
pub enum Origin {
    Recorded(Record),
    /// It is from before there were records, and only its EXIF tells of its source.
    Unrecorded {
        pixels: usize,
        strength: Option<f32>,
    },
}

/// What a file's container tells, as far as it could be read.
#[derive(Default)]
struct Contents {
    tags: Tags,
    pixels: usize,
    formats: &'static [Format],
    is_intact: bool,
    is_untagged: bool,
}

impl StoredResult {
    pub fn is_in(&self, format: Format) -> bool {
        self.formats.contains(&format)
    }

    pub fn record(&self) -> Option<&Record> {
        if let Origin::Recorded(record) = &self.origin { Some(record) } else { None }
    }
}

impl Stored {
    /// A path that cannot be looked up counts as absent, so that writing to it names the cause.
    pub fn read(path: &Path) -> Self {
        if path.symlink_metadata().is_err() {
            return Self::Absent;
        }
        let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
        Source::open(path).and_then(|source| Self::judge(&source, modified)).unwrap_or(Self::Foreign)
    }

    fn judge(source: &Source, modified: Option<SystemTime>) -> Result<Self> {
        let front = source.read(0, source.len().min(PNG.len() as u64))?;
        let begins = |mark: &[u8]| front.iter().zip(mark).all(|(a, b)| a == b);
        let mut contents = Contents::default();
        let read = match () {
            () if begins(TIFF) => tiff(source, &mut contents),
            () if begins(JPEG) => jpeg(source, &mut contents),
            () if begins(PNG) => png(source, &mut contents),
            () if begins(EXR) => exr(source, &mut contents),
            () => return Ok(if is_zeros(source)? { Self::Empty } else { Self::Foreign }),
        };
        let ends_early = match read {
            Err(RawError::Damaged { .. }) => true,
            other => other.map(|()| false)?,
        };
        let Contents { tags, pixels, formats, is_intact, is_untagged } = contents;
        let origin = match tags.root.text(tag::SOFTWARE) {
            Some(software) if !software.starts_with(SOFTWARE) => return Ok(Self::Foreign),
            Some(software) if software.contains('{') => match Record::from_software(&software) {
                Some(record) => Origin::Recorded(record),
                None => return Ok(Self::Foreign),
            },
            Some(_) => {
                let strength = tags.raw.array(tag::NOISE_REDUCTION_APPLIED).map(|[strength]| strength as f32);
                Origin::Unrecorded { pixels, strength }
            }
            None if ends_early && source.len() < BLOCK_BYTES => return Ok(Self::Empty),
            None => return Ok(if is_untagged && is_intact { Self::Untagged } else { Self::Foreign }),
        };
        Ok(Self::Ours(Box::new(StoredResult { origin, capture: Capture::read(&tags), is_intact, modified, formats })))
    }
}

/// As a power cut leaves a file whose length reached the disk before its data.
fn is_zeros(source: &Source) -> Result<bool> {
    for offset in (0..source.len()).step_by(BLOCK_BYTES as usize) {
        if block(source, offset)?.iter().any(|&byte| byte != 0) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn block(source: &Source, offset: u64) -> Result<Vec<u8>> {
    source.read(offset, source.len().saturating_sub(offset).min(BLOCK_BYTES))
}

fn number<const N: usize>(source: &Source, order: Order, offset: u64) -> Result<u64> {
    Ok(order.number(&source.array::<N>(offset)?).into())
}

fn area(directory: &Directory, sides: [u16; 2]) -> usize {
    sides.iter().fold(1, |area, &side| directory.whole(side).unwrap_or(0).saturating_mul(area))
}

/// Whether a picture that begins at `start` is followed by its closing mark, which other data may follow in turn.
fn is_closed(source: &Source, start: u64, mark: &[u8]) -> Result<bool> {
    let len = source.len().saturating_sub(start);
    let holds =
        |len| source.read(source.len() - len, len).map(|end| end.windows(mark.len()).any(|bytes| bytes == mark));
    Ok(holds(len.min(mark.len() as u64))? || holds(len)?)
}

/// The directories come last, so a file that is cut has only the copy of its `Software` that follows the header.
fn tiff(source: &Source, contents: &mut Contents) -> Result<()> {
    const HEADER_BYTES: u64 = 8;
    match tiff_directories(source, contents) {
        Ok(()) | Err(RawError::Damaged { .. }) if !contents.tags.root.has(tag::SOFTWARE) => contents.is_intact = false,
        read => return read,
    }
    let front = block(source, HEADER_BYTES)?;
    if front.iter().zip(SOFTWARE.as_bytes()).all(|(a, b)| a == b) {
        let len = front.iter().position(|&byte| byte == 0).ok_or_else(|| damaged("it ends within its record"))?;
        contents.tags.root.set(tag::SOFTWARE, Value::text(&front[..len]));
    }
    Ok(())
}

fn tiff_directories(source: &Source, contents: &mut Contents) -> Result<()> {
    let mut reader = Reader::new(source).ok_or_else(|| damaged("it ends within its header"))?;
    let root = reader.root()?;
    let tags = &mut contents.tags;
    tags.root = root.directory.clone();
    tags.read_exif(&mut reader);
    let mut images = vec![];
    for image in reader.images(&root).into_iter().chain([Ok(root)]) {
        let image = image?;
        image.fault.map_or(Ok(()), Err)?;
        blocks(&image.directory).iter().try_for_each(|block| source.check(0, block.end))?;
        images.push(image.directory);
    }
    let is_main = |image: &Directory| image.whole(tag::NEW_SUBFILE_TYPE).unwrap_or(0) == 0;
    tags.raw = images.into_iter().find(is_main).ok_or_else(|| damaged("it holds no picture"))?;
    let visible = tags.raw.array(tag::ACTIVE_AREA).map(|[top, left, bottom, right]| (bottom - top) * (right - left));
    contents.pixels = visible.map_or(area(&tags.raw, [tag::WIDTH, tag::HEIGHT]), |pixels| pixels as usize);
    contents.formats = match (tags.raw.whole(tag::PHOTOMETRIC).unwrap_or(0) as u16, tags.raw.whole(tag::SAMPLES)) {
        (tag::MOSAIC, _) => &[Format::CfaDng],
        (tag::LINEAR_RAW, Some(1)) => &[Format::Dng, Format::CfaDng],
        (tag::LINEAR_RAW, _) => &[Format::Dng],
        _ => &[Format::Tiff],
    };
    // The file ends with this directory's last entry and its link. A broken copy may have zeros there.
    let first = number::<4>(source, Order::Little, 4)?;
    let end: [u8; 16] =
        source.array((first + 2 + 12 * number::<2>(source, Order::Little, first)?).saturating_sub(12))?;
    contents.is_intact = tags.lost.is_empty() && end[4..8] != [0; 4];
    Ok(())
}

fn read_exif(bytes: &[u8], contents: &mut Contents) {
    contents.tags = Tags::from_bytes(bytes).unwrap_or_default();
    contents.pixels = area(&contents.tags.exif, [tag::PIXEL_WIDTH, tag::PIXEL_HEIGHT]);
}

fn jpeg(source: &Source, contents: &mut Contents) -> Result<()> {
    const START_OF_SCAN: u64 = 0xffda;
    const APP1: u64 = 0xffe1;
    contents.formats = &[Format::Jpeg];
    let mut offset = 2;
    for _ in 0..MAX_BLOCKS {
        let (marker, len) = (number::<2>(source, Order::Big, offset)?, number::<2>(source, Order::Big, offset + 2)?);
        match marker {
            START_OF_SCAN => return is_closed(source, offset, b"\xff\xd9").map(|closed| contents.is_intact = closed),
            APP1 => {
                if let Some(exif) = source.read(offset + 4, len.saturating_sub(2))?.strip_prefix(b"Exif\0\0") {
                    read_exif(exif, contents);
                }
            }
            0xffc0..=0xfffe => {}
            _ => break,
        }
        offset += 2 + len;
    }
    Ok(())
}

fn png(source: &Source, contents: &mut Contents) -> Result<()> {
    contents.formats = &[Format::Png];
    let (mut offset, mut names) = (PNG.len() as u64, Vec::new());
    for _ in 0..MAX_BLOCKS {
        let (len, name) = (number::<4>(source, Order::Big, offset)?, source.array::<4>(offset + 4)?);
        match &name {
            b"IDAT" => {
                contents.is_untagged = [&b"IHDRsRGB"[..], b"IHDRsRGBiTXt"].contains(&&names[..]);
                return is_closed(source, offset, b"IEND\xae\x42\x60\x82").map(|closed| contents.is_intact = closed);
            }
            b"eXIf" => read_exif(&source.read(offset + 8, len)?, contents),
            _ => {}
        }
        names.extend(name);
        offset += 12 + len;
    }
    Ok(())
}

/// Attributes, each a name, a type, a length and a value; the offsets of the blocks of rows; and those blocks in order.
fn exr(source: &Source, contents: &mut Contents) -> Result<()> {
    /// Holds a name and a type of the greatest length.
    const NAMES_BYTES: u64 = 512;
    contents.formats = &[Format::Exr];
    let mut offset = 8;
    for _ in 0..MAX_BLOCKS {
        if source.array(offset)? == [0] {
            let long = |offset| source.array(offset).map(u64::from_le_bytes);
            // The table of offsets ends where the first block begins.
            let last = long(long(offset + 1)?.saturating_sub(8))?;
            let len = number::<4>(source, Order::Little, last.saturating_add(4))?;
            contents.is_intact = len > 0 && source.array::<4>(last + 4 + len)? != [0; 4];
            break;
        }
        let front = source.read(offset, NAMES_BYTES.min(source.len() - offset))?;
        let mut texts = front.split(|&byte| byte == 0);
        let [name, kind] = [(); 2].map(|()| texts.next().unwrap_or_default());
        offset += (name.len() + kind.len() + 2) as u64;
        let len = number::<4>(source, Order::Little, offset)?;
        exr_attribute(name, source.read(offset + 4, len.min(BLOCK_BYTES))?, contents);
        offset += 4 + len;
    }
    Ok(())
}

fn exr_attribute(name: &[u8], bytes: Vec<u8>, contents: &mut Contents) {
    let (tag, kind) = match name {
        b"software" => (tag::SOFTWARE, kind::ASCII),
        b"cameraMake" => (tag::MAKE, kind::ASCII),
        b"cameraModel" => (tag::MODEL, kind::ASCII),
        b"capDate" => (tag::DATE_TIME_ORIGINAL, kind::ASCII),
        b"expTime" => (tag::EXPOSURE_TIME, kind::FLOAT),
        b"aperture" => (tag::F_NUMBER, kind::FLOAT),
        b"isoSpeed" => (tag::ISO, kind::FLOAT),
        b"dataWindow" => {
            let corners: Vec<f64> = Value { kind: kind::SLONG, bytes }.numbers().collect();
            if let [left, top, right, bottom] = corners[..] {
                contents.pixels = ((right - left + 1.0) * (bottom - top + 1.0)) as usize;
            }
            return;
        }
        _ => return,
    };
    contents.tags.root.set(tag, Value { kind, bytes });
}
