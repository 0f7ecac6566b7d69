//! Checks the claims of a TIFF-based format before rawler acts on them, and keeps the tags that rawler would drop.

use crate::raw::{
    error::Result,
    memory,
    source::Source,
    tags::{DESCRIPTIVE, Tags},
    tiff::{Directory, Order, Reader, tag},
};

const PANASONIC_MAGIC: u32 = 0x55;
const PANASONIC_PREVIEW: u16 = 0x2e;

/// Holds the longest EXIF segment, at the front of a JPEG.
const JPEG_FRONT_BYTES: u64 = 1 << 17;

pub fn tags(source: &Source) -> Result<Tags> {
    let Some(mut reader) = Reader::new(source) else { return Ok(Tags::default()) };
    reader.check_chain()?;
    let root = reader.root()?;
    // Makers bend TIFF, so a directory that makes no sense here is left for rawler to judge.
    let others: Vec<Directory> = reader.images(&root).into_iter().flatten().map(|found| found.directory).collect();
    let mut tags = Tags::default();
    for image in others.iter().chain([&root.directory]) {
        check_image(image, source)?;
        tags.raw.values.extend(image.only(&tag::SONY_LENS).values);
        if image.has(tag::CFA_PATTERN) {
            tags.raw.values.extend(image.only(&[tag::COMPRESSION]).values);
        }
    }
    tags.root = root.directory.only(&[&DESCRIPTIVE[..], &[tag::EXIF, tag::GPS]].concat());
    tags.read_exif(&mut reader);
    // Panasonic's own directories hold a few EXIF tags. The lens, the maker's note and the rest are in its preview.
    if let Some(preview) = root.directory.get(PANASONIC_PREVIEW).filter(|_| reader.magic == PANASONIC_MAGIC) {
        tags.complete_from(preview_tags(&preview.bytes));
    }
    Ok(tags)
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

fn check_image(image: &Directory, source: &Source) -> Result<()> {
    if let (Some(width), Some(height)) = (image.whole(tag::WIDTH), image.whole(tag::HEIGHT)) {
        memory::check_size(width.max(2), height.max(2))?;
    }
    for (offsets, lengths) in [(tag::STRIP_OFFSETS, tag::STRIP_BYTES), (tag::TILE_OFFSETS, tag::TILE_BYTES)] {
        let (Some(offsets), Some(lengths)) = (image.get(offsets), image.get(lengths)) else { continue };
        // Panasonic marks an unused strip with the largest offset.
        let mut blocks = offsets.numbers().zip(lengths.numbers()).filter(|&(offset, _)| offset < u32::MAX.into());
        blocks.try_for_each(|(offset, len)| source.check(offset as u64, len as u64))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::raw::tiff::Value;

    #[test]
    fn a_panasonic_file_gets_its_lens_from_its_preview() {
        const LENS: u16 = 42036;
        let (mut preview, mut file) = (Tags::default(), Tags::default());
        preview.exif.set(LENS, Value::text("LUMIX S 50/F1.8"));
        preview.exif.set_long(tag::PIXEL_WIDTH, 1920);
        preview.exif.set_short(tag::ISO, 200);
        file.exif.set_short(tag::ISO, 6400);
        let jpeg = [&b"\xff\xd8\xff\xe1\0\0Exif\0\0"[..], &preview.to_bytes().unwrap()].concat();
        file.root.set(PANASONIC_PREVIEW, Value::bytes(jpeg));
        let mut bytes = file.to_bytes().unwrap();
        bytes[2] = PANASONIC_MAGIC as u8;
        let exif = tags(&Source::Memory(&bytes)).unwrap().exif;
        assert_eq!(exif.text(LENS).as_deref(), Some("LUMIX S 50/F1.8"));
        assert_eq!((exif.whole(tag::ISO), exif.whole(tag::PIXEL_WIDTH)), (Some(6400), None));
    }
}
