//! From a [`Denoised`] picture to a file.

use std::path::Path;

use super::{Denoised, Format, Photo, error::Result, output};

impl Denoised {
    /// Writes the picture, replacing any file at `path`. The file appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>, format: Format) -> Result<()> {
        output::write(self, path.as_ref(), format)?.replace(path.as_ref())
    }

    /// Writes a PNG of `photo`, which this came from, beside this picture, pixel for pixel. It shows all of a crop,
    /// and the middle 1200 x 1200 pixels of a whole photo.
    pub fn save_comparison(&self, photo: &Photo, path: impl AsRef<Path>) -> Result<()> {
        output::write_comparison(self, photo, path.as_ref())?.replace(path.as_ref())
    }
}
