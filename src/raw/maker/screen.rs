//! Checks the claims of a TIFF-based format before rawler acts on them, and keeps the tags that rawler would drop.

use super::panasonic;
use crate::raw::{
    error::Result,
    memory,
    source::Source,
    tags::{DESCRIPTIVE, Tags},
    tiff::{Directory, Order, Reader, tag},
};

const PANASONIC_MAGIC: u32 = 0x55;
const PANASONIC_PREVIEW: u16 = 0x2e;

/// The counts at which red, green and blue clip. They are far under the usual white at an extended low ISO.
const PANASONIC_LIMITS: [u16; 3] = [0x0e, 0x0f, 0x10];

/// Holds the longest EXIF segment, at the front of a JPEG.
const JPEG_FRONT_BYTES: u64 = 1 << 17;

pub fn tags(source: &Source) -> Result<Tags> {
    let Some(mut reader) = Reader::new(source) else { return Ok(Tags::default()) };
    reader.check_chain()?;
    let root = reader.root()?;
    // Makers bend TIFF, so a directory that makes no sense here is left for rawler to judge.
    let others: Vec<Directory> = reader.images(&root).into_iter().flatten().map(|found| found.directory).collect();
    let is_hasselblad = root.directory.text(tag::MAKE).as_deref() == Some("Hasselblad");
    let mut tags = Tags::default();
    for image in others.iter().chain([&root.directory]) {
        check_image(image, source, is_hasselblad)?;
        tags.raw.values.extend(image.only(&tag::SONY_LENS).values);
        if image.has(tag::CFA_PATTERN) {
            tags.raw.values.extend(image.only(&[tag::COMPRESSION]).values);
        }
    }
    tags.root = root.directory.only(&[&DESCRIPTIVE[..], &[tag::EXIF, tag::GPS]].concat());
    tags.read_exif(&mut reader);
    if reader.magic == PANASONIC_MAGIC {
        panasonic::check_length(&root.directory, source)?;
        read_panasonic(&root.directory, &mut tags);
    }
    Ok(tags)
}

fn read_panasonic(root: &Directory, tags: &mut Tags) {
    // These numbers mean something else in its first directory.
    tags.root.remove(&[tag::X_RESOLUTION, tag::Y_RESOLUTION, tag::RESOLUTION_UNIT]);
    let limit = PANASONIC_LIMITS.into_iter().filter_map(|tag| root.whole(tag)).max();
    limit.into_iter().for_each(|limit| tags.raw.set_long(tag::WHITE, limit));
    // Its own directories hold a few EXIF tags. The lens, the maker's note and the rest are in its preview.
    if let Some(preview) = root.get(PANASONIC_PREVIEW) {
        tags.complete_from(preview_tags(&preview.bytes));
    }
}

/// A RAF file lists its parts at fixed places, and keeps its EXIF at the front of a JPEG preview.
pub fn fujifilm_tags(source: &Source) -> Result<Tags> {
    let part = |at| -> Result<(u64, u64)> {
        let [offset, len] =
            [source.array::<4>(at)?, source.array(at + 4)?].map(|field| Order::Big.number(&field).into());
        source.check(offset, len).map(|()| (offset, len))
    };
    let ((preview, len), _picture) = (part(84)?, part(100)?);
    Ok(preview_tags(&source.read(preview, len.min(JPEG_FRONT_BYTES))?))
}

/// The tags at the front of a JPEG preview, without those about the preview itself.
fn preview_tags(jpeg: &[u8]) -> Tags {
    /// The JPEG's first marker, then that of EXIF with its length and name.
    const BEFORE_EXIF: usize = 12;
    let mut tags = Tags::from_bytes(jpeg.get(BEFORE_EXIF..).unwrap_or_default()).unwrap_or_default();
    tags.root = tags.root.only(&[&DESCRIPTIVE[..], &[tag::PRIVATE_DATA]].concat());
    tags.exif.remove(&[tag::PIXEL_WIDTH, tag::PIXEL_HEIGHT, tag::COMPONENTS, tag::FLASHPIX_VERSION]);
    Tags { raw: Directory::default(), ..tags }
}

/// Hasselblad `overstates` the length of its data. Its decoders fail where that really ends early.
fn check_image(image: &Directory, source: &Source, overstates: bool) -> Result<()> {
    if let (Some(width), Some(height)) = (image.whole(tag::WIDTH), image.whole(tag::HEIGHT)) {
        memory::check_size(width.max(2), height.max(2))?;
    }
    for (offsets, lengths) in [(tag::STRIP_OFFSETS, tag::STRIP_BYTES), (tag::TILE_OFFSETS, tag::TILE_BYTES)] {
        let (Some(offsets), Some(lengths)) = (image.get(offsets), image.get(lengths)) else { continue };
        // Panasonic marks an unused strip with the largest offset.
        let mut blocks = offsets.numbers().zip(lengths.numbers()).filter(|&(offset, _)| offset < u32::MAX.into());
        blocks.try_for_each(|(offset, len)| source.check(offset as u64, if overstates { 1 } else { len as u64 }))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::raw::tiff::Value;

    #[test]
    fn a_panasonic_file_gets_its_lens_from_its_preview() {
        let (mut preview, mut file) = (Tags::default(), Tags::default());
        preview.exif.set(tag::LENS_MODEL, Value::text("LUMIX S 50/F1.8"));
        preview.exif.set_long(tag::PIXEL_WIDTH, 1920);
        preview.exif.set_short(tag::ISO, 200);
        file.exif.set_short(tag::ISO, 6400);
        let jpeg = [&b"\xff\xd8\xff\xe1\0\0Exif\0\0"[..], &preview.to_bytes().unwrap()].concat();
        file.root.set(PANASONIC_PREVIEW, Value::bytes(jpeg));
        let mut bytes = file.to_bytes().unwrap();
        bytes[2] = PANASONIC_MAGIC as u8;
        let exif = tags(&Source::Memory(&bytes)).unwrap().exif;
        assert_eq!(exif.text(tag::LENS_MODEL).as_deref(), Some("LUMIX S 50/F1.8"));
        assert_eq!((exif.whole(tag::ISO), exif.whole(tag::PIXEL_WIDTH)), (Some(6400), None));
    }
}
