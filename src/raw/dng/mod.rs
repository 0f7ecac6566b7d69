//! Reads a DNG, and takes any stored picture with DNG tags through the stages that make it linear.

mod bad_pixels;
mod banding;
pub mod big_tables;
mod blocks;
mod codec;
mod jpeg_xl;
mod levels;
mod mapping;
mod masked;
mod opcode_list;
mod opcodes;
mod shading;

pub use banding::Banding;
pub use levels::{HIGHEST_SHARE, Levels, linearise};
pub use opcode_list::needed_version;
pub use opcodes::{apply_second_list, second_list_changes_values};
pub use shading::Shading;

use super::{
    error::{Result, damaged, unsupported},
    raster::Raster,
    source::Source,
    tags::Tags,
    tiff::{Directory, Reader, tag},
};

/// A DNG whose header has been read and checked.
pub struct Header {
    pub tags: Tags,
    layout: blocks::Layout,
}

impl Header {
    /// `None` where the file is not a DNG.
    pub fn read(source: &Source) -> Result<Option<Self>> {
        let Some(mut reader) = Reader::new(source) else { return Ok(None) };
        if reader.magic == 43 {
            return Err(unsupported("BigTIFF files"));
        }
        let mut root = reader.root()?;
        if !root.directory.has(tag::DNG_VERSION) {
            return Ok(None);
        }
        root.fault.take().map_or(Ok(()), Err)?;
        let raw = if is_raw(&root.directory) {
            root.directory.clone()
        } else {
            let (images, faults): (Vec<_>, Vec<_>) = reader.images(&root).into_iter().partition(Result::is_ok);
            let found = images.into_iter().flatten().find(|image| is_raw(&image.directory));
            let found = found.ok_or_else(|| {
                faults.into_iter().find_map(Result::err).unwrap_or_else(|| damaged("it holds no raw picture"))
            })?;
            found.fault.map_or(Ok(found.directory), Err)?
        };
        let layout = blocks::Layout::new(&raw, reader.order, source)?;
        let mut tags = Tags { root: root.directory, raw, ..Tags::default() };
        tags.read_exif(&mut reader);
        big_tables::read(&mut tags, &mut reader);
        Ok(Some(Self { tags, layout }))
    }

    pub fn pixels(&self) -> usize {
        self.layout.shape.width * self.layout.shape.height
    }

    /// Where the stored picture lies in the file.
    pub fn extents(&self) -> Vec<std::ops::Range<u64>> {
        self.layout.extents()
    }

    /// The stored picture. `spare` is memory to reuse.
    pub fn decode(&self, source: &Source, spare: Vec<u16>) -> Result<Raster> {
        self.layout.decode(source, spare)
    }
}

/// Whether a directory describes the raw picture, as against a preview or a mask.
fn is_raw(directory: &Directory) -> bool {
    let photometric = directory.whole(tag::PHOTOMETRIC).unwrap_or(0) as u16;
    directory.whole(tag::NEW_SUBFILE_TYPE).unwrap_or(0) == 0
        && [tag::MOSAIC, tag::LINEAR_RAW, tag::GREY].contains(&photometric)
}
