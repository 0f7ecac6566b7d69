//! Checks the claims of a TIFF-based format before rawler acts on them, and keeps the tags that rawler would drop.

use crate::raw::{
    error::Result,
    memory,
    source::Source,
    tags::{DESCRIPTIVE, Tags},
    tiff::{Directory, Reader, tag},
};

pub fn tags(source: &Source) -> Result<Tags> {
    let Some(mut reader) = Reader::new(source) else { return Ok(Tags::default()) };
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
