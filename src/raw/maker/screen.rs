//! Checks the claims of a TIFF-based format before rawler acts on them, and keeps the tags that rawler would drop.

use crate::raw::{
    error::Result,
    memory,
    source::Source,
    tags::{DESCRIPTIVE, Tags},
    tiff::{Directory, Order, Reader, tag},
};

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
    tags.read_exif(&mut reader).unwrap_or_else(|error| log::warn!("no EXIF: {error}"));
    Ok(tags)
}

/// A RAF file lists its parts at fixed places, and keeps its EXIF at the front of a JPEG preview.
pub fn fujifilm_tags(source: &Source) -> Result<Tags> {
    /// The JPEG's first marker, then that of EXIF with its length and name.
    const BEFORE_EXIF: u64 = 12;
    let part = |at| -> Result<(u64, u64)> {
        let [offset, len] =
            [source.array::<4>(at)?, source.array(at + 4)?].map(|field| Order::Big.number(&field).into());
        source.check(offset, len).map(|()| (offset, len))
    };
    let ((preview, len), _picture) = (part(84)?, part(100)?);
    let exif = source.read(preview + BEFORE_EXIF, len.saturating_sub(BEFORE_EXIF).min(u16::MAX.into()))?;
    // Its thumbnail and its sizes are the preview's.
    let mut tags = Tags::from_bytes(&exif).unwrap_or_default();
    tags.root = tags.root.only(&[&DESCRIPTIVE[..], &[tag::PRIVATE_DATA]].concat());
    tags.exif.remove(&[tag::PIXEL_WIDTH, tag::PIXEL_HEIGHT, tag::COMPONENTS, tag::FLASHPIX_VERSION]);
    Ok(Tags { raw: Directory::default(), ..tags })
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
