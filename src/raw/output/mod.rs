//! Writes results.

mod compact;
mod develop;
mod dng;
mod editing;
mod font;
mod format;
mod icc;
pub mod sheet;
mod tiles;
mod viewing;

use std::{
    io::{self, Cursor, Seek, Write},
    path::Path,
};

pub use develop::View;
pub use format::Format;

use super::{
    Denoised, Photo, Sensor,
    error::{RawError, Result, setting},
};
use crate::Region;
pub use crate::atomic::{Part, check_folder, save_bytes, sweep_older};

/// The side of the part of a whole photo that a comparison shows. Two of them fill a large screen.
const COMPARED_SIDE: usize = 1200;

/// Writes a result in the folder of `path`.
pub fn write(picture: &Denoised, path: &Path, format: Format) -> Result<Part> {
    check(picture, format)?;
    Ok(Part::write(path, |file| encode(picture, format, file))?)
}

/// Writes a result to a stream, once it is whole.
pub fn write_to(picture: &Denoised, format: Format, stream: &mut dyn Write) -> Result<()> {
    check(picture, format)?;
    let mut file = Cursor::new(Vec::new());
    let written = encode(picture, format, &mut file).and_then(|()| stream.write_all(file.get_ref()));
    written.and_then(|()| stream.flush()).map_err(RawError::Stream)
}

fn check(picture: &Denoised, format: Format) -> Result<()> {
    if format == Format::CfaDng && picture.filter.sensor == Sensor::Linear {
        return Err(setting("this photo has no mosaic, so it cannot be written as cfa-dng; use dng"));
    }
    Ok(())
}

/// A file, or one in memory.
trait Seekable: Write + Seek {}

impl<T: Write + Seek> Seekable for T {}

fn encode(picture: &Denoised, format: Format, file: &mut dyn Seekable) -> io::Result<()> {
    let view = || View::new(picture, picture.shown);
    match format {
        Format::Dng => dng::write(picture, false, file),
        Format::CfaDng => dng::write(picture, picture.filter.is_mosaic(), file),
        Format::Tiff => editing::tiff(&view(), file),
        Format::Exr => editing::exr(&view(), file),
        Format::Jpeg => viewing::jpeg(&view(), file),
        Format::Png => viewing::png(&[view()], file),
    }
}

pub fn write_comparison(picture: &Denoised, photo: &Photo, path: &Path) -> Result<Part> {
    if !photo.raster.shape.holds(picture.region) {
        return Err(setting("the picture was not made from this photo"));
    }
    let mut part = picture.shown;
    if picture.region == photo.raster.shape.whole() {
        let (width, height) = (part.width.min(COMPARED_SIDE), part.height.min(COMPARED_SIDE));
        part = Region { x: part.x + (part.width - width) / 2, y: part.y + (part.height - height) / 2, width, height };
    }
    let before = photo.plain(Region { x: picture.region.x + part.x, y: picture.region.y + part.y, ..part })?;
    let views = [View::new(&before, before.shape.whole()), View::new(picture, part)];
    Ok(Part::write(path, |file| viewing::png(&views, file))?)
}
