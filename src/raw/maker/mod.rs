//! The makers' own formats, which rawler decodes. Each becomes a stored picture with the tags that a DNG would have.

mod ciff;
mod cr3;
mod describe;
mod note;
mod panasonic;
mod quirks;
mod screen;

use std::sync::Arc;

pub use describe::known_matrices;
use rawler::{RawImageData, RawlerError, decoders::RawDecodeParams, rawsource::RawSource};

use super::{
    error::{RawError, Result, damaged, unsupported},
    memory,
    raster::{Dimensions, Raster, Samples},
    source::Source,
    tags::Tags,
};
use crate::backends::catch;

/// The largest file in a maker's format, which is read whole. A 400 MP composite takes 1.6 GB.
const MAX_FILE_BYTES: u64 = 4_000_000_000;

/// Some old formats are known by their length alone. None is longer than this, so a longer stranger need not be read.
const MAX_UNMARKED_BYTES: u64 = 64_000_000;

/// Whether a file begins as TIFF, ARRIRAW, X3F or CR3 does.
fn is_marked(front: &[u8]) -> bool {
    [&b"II"[..], b"MM", b"ARRI", b"FOVb"].iter().any(|mark| front.starts_with(mark))
        || front[4..].starts_with(b"ftypcrx ")
}

/// Checks what can be checked cheaply, and gives the tags that are plain to read.
pub fn inspect(source: &Source) -> Result<Tags> {
    if source.len() > MAX_FILE_BYTES {
        let what = format!("{} bytes; the limit for formats other than DNG is 4 GB", source.len());
        return Err(RawError::TooLarge { what });
    }
    match source.array::<14>(0) {
        Ok(front) if front.ends_with(b"HEAPCCDR") => ciff::tags(source),
        Ok(front) if front.starts_with(b"FUJIFILM") => screen::fujifilm_tags(source),
        Ok(front) if front[4..].starts_with(b"ftypcrx ") => Ok(cr3::tags(source)),
        Ok(front) if source.len() > MAX_UNMARKED_BYTES && !is_marked(&front) => Err(RawError::NotRaw),
        _ => screen::tags(source),
    }
}

/// The stored picture, and `tags` with what rawler knows added.
pub fn decode(source: &Source, mut tags: Tags) -> Result<(Raster, Tags)> {
    describe::known_camera(&tags.root).map_or(Ok(()), describe::check_camera)?;
    let file = RawSource::new_from_shared_vec(Arc::new(source.read(0, source.len())?));
    let params = RawDecodeParams::default();
    let decoder = contained(|| rawler::get_decoder(&file).map_err(translate))?;
    let mut image = contained(|| decoder.raw_image(&file, &params, false).map_err(translate))?;
    let shape = Dimensions { width: image.width, height: image.height, channels: image.cpp };
    memory::check_size(shape.width, shape.height)?;
    contained(|| {
        quirks::correct(&mut image, source, &mut tags);
        Ok(())
    })?;
    describe::image(&image, &mut tags)?;
    // A picture is worth having without these, and rawler has neither for some formats.
    let metadata = contained(|| decoder.raw_metadata(&file, &params).map_err(translate));
    let described = metadata.and_then(|metadata| contained(|| describe::metadata(&metadata, &mut tags)));
    if tags.exif.values.is_empty() && !matches!(described, Err(RawError::Unsupported { .. })) {
        tags.or_lose("EXIF tags", described);
    }
    if let Ok(Some(xmp)) = contained(|| decoder.xpacket(&file, &params).map_err(translate)) {
        describe::xmp(xmp, &mut tags);
    }
    describe::names(&image, &mut tags);
    let samples = match image.data {
        RawImageData::Integer(counts) if counts.len() == shape.len() => Samples::Whole(counts),
        RawImageData::Float(values) if values.len() == shape.len() => Samples::Float(values),
        _ => return Err(damaged("its picture does not have the size that it states")),
    };
    Ok((Raster { shape, samples }, tags))
}

/// Runs a part of rawler, which panics on many kinds of damage.
pub fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch(work).unwrap_or_else(|message| Err(damaged(format!("its decoder gave up ({message})"))))
}

fn translate(error: RawlerError) -> RawError {
    match error {
        RawlerError::Unsupported { make, model, .. } if make.is_empty() && model.is_empty() => RawError::NotRaw,
        RawlerError::Unsupported { what, make, model, .. } => {
            unsupported(format!("this file of the camera {:?} ({})", format!("{make} {model}"), what.escape_debug()))
        }
        // Such as Nikon's High Efficiency compression, and Sigma's Foveon files.
        RawlerError::DecoderFailed(cause) if cause.contains("not supported") || cause.contains("not implemented") => {
            unsupported(format!("this kind of file ({})", cause.lines().next().unwrap_or_default()))
        }
        RawlerError::DecoderFailed(cause) => damaged(cause.lines().next().unwrap_or_default()),
    }
}
