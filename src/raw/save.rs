//! From a [`Denoised`] picture to a file.

use std::{io::Write, path::Path};

use super::{Denoised, Format, Photo, error::Result, output};

impl Denoised {
    /// Writes the picture, replacing any file at `path`. The file appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>, format: Format) -> Result<()> {
        Ok(output::write(self, path.as_ref(), format)?.replace(path.as_ref())?)
    }

    /// Writes the file that [`save`](Self::save) makes to any stream, and flushes it.
    ///
    /// Most formats point back and forth within the file, so it is put together in memory first.
    pub fn write_to(&self, mut stream: impl Write, format: Format) -> Result<()> {
        output::write_to(self, format, &mut stream)
    }

    /// Writes a PNG of `photo`, which this came from, beside this picture, pixel for pixel. It shows all of a crop,
    /// and the middle 1200 x 1200 pixels of a whole photo.
    pub fn save_comparison(&self, photo: &Photo, path: impl AsRef<Path>) -> Result<()> {
        Ok(output::write_comparison(self, photo, path.as_ref())?.replace(path.as_ref())?)
    }
}
