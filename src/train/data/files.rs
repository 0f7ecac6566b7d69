//! From a folder to pictures.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::Skipped;
use super::picture_set::{Colours, Picture, code, two_words};
use super::regions::{SMALLEST_PATCH_SIDE, regions};
#[cfg(feature = "train")]
use super::{pairs::pair_up, raws::read_raw};
use crate::Region;
use crate::train::error::{Result, TrainError};
use crate::train::stored::{checksum, file_checksum};
#[cfg(feature = "train")]
use crate::{Denoiser, Net, raw::is_raw};

/// A clean file, with its noisy twin if it has one.
type Entry = (PathBuf, Option<PathBuf>);
/// What a file gives, or why it gives nothing.
type Outcome = Result<Vec<Picture>, String>;

/// A file or a pair that could be read.
pub struct Usable {
    /// The whole of it, or patches.
    pub pictures: Vec<Picture>,
    pub checksum: u32,
}

fn is_picture(path: &Path) -> bool {
    path.extension().is_some_and(|given| ["jpg", "jpeg", "png"].iter().any(|known| given.eq_ignore_ascii_case(known)))
}

/// Without rawler, a raw is one more file of an unknown kind.
#[cfg(not(feature = "train"))]
fn is_raw(_: &Path) -> bool {
    false
}

/// The pictures and raws among `paths`.
fn photos(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter(|path| is_picture(path) || is_raw(path)).cloned().collect()
}

/// In the order of their names, without hidden ones.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(TrainError::read(folder))?;
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    Ok(paths)
}

/// Gives each usable file's pictures, of `budget` pixels in all, and the other files.
pub fn read_folder(folder: &Path, budget: usize) -> Result<(Vec<Usable>, Vec<Skipped>)> {
    let (paths, mut skipped) = (list(folder)?, Vec::new());
    let subfolder = |name| {
        paths.iter().find(|path| path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name)) && path.is_dir())
    };
    let entries: Vec<Entry> = match (subfolder("noisy"), subfolder("clean")) {
        #[cfg(not(feature = "train"))]
        (Some(_), Some(_)) => return Err(TrainError::data("pairs are raws, which need the feature `train`")),
        #[cfg(feature = "train")]
        (Some(noisy), Some(clean)) => {
            let pairs = pair_up(photos(&list(noisy)?), photos(&list(clean)?), &mut skipped);
            pairs.into_iter().map(|(clean, noisy)| (clean, Some(noisy))).collect()
        }
        _ => photos(&paths).into_iter().map(|path| (path, None)).collect(),
    };
    let pictures = entries.iter().map(|(_, noisy)| 1 + usize::from(noisy.is_some())).sum::<usize>();
    let share = budget / pictures.max(1);
    if share < SMALLEST_PATCH_SIDE.pow(2) {
        let needed = (pictures * SMALLEST_PATCH_SIDE.pow(2)).div_ceil(1_000_000);
        return Err(TrainError::config(format!("{pictures} files need megapixels to be {needed} at least")));
    }
    let has_raws = entries.iter().any(|(path, _)| !is_picture(path));
    // A clean Bayer frame is demosaiced by the shipped network, which is some 6 dB closer to the scene than a plain one.
    #[cfg(feature = "train")]
    let demosaicer = has_raws.then(|| Denoiser::new(&Net::shipped())).transpose()?;
    let decode = |entry: &Entry| {
        let path = &entry.0;
        if !path.is_file() {
            return Err("it is not a regular file".into());
        }
        #[cfg(feature = "train")]
        if let Some(demosaicer) = demosaicer.as_ref().filter(|_| !is_picture(path)) {
            return read_raw(path, entry.1.as_deref(), share, demosaicer);
        }
        catch_unwind(AssertUnwindSafe(|| read_picture(path, share))).unwrap_or(Err("its decoder failed".into()))
    };
    let read = |entry @ (path, noisy): &Entry| {
        let pictures = decode(entry)?;
        let sums = std::iter::once(path).chain(noisy).map(|path| file_checksum(path).map(u32::to_le_bytes));
        let sums = sums.collect::<std::io::Result<Vec<_>>>().map_err(|error| error.to_string())?;
        Ok(Usable { pictures, checksum: checksum([sums.as_flattened()]) })
    };
    // Raws are large, and use every thread as it is.
    let outcomes: Vec<Result<Usable, String>> =
        if has_raws { entries.iter().map(read).collect() } else { entries.par_iter().map(read).collect() };
    let mut files = Vec::new();
    for ((path, _), outcome) in entries.into_iter().zip(outcomes) {
        match outcome {
            Ok(file) => files.push(file),
            Err(cause) => skipped.push(Skipped { path, cause }),
        }
    }
    Ok((files, skipped))
}

fn read_picture(path: &Path, share: usize) -> Outcome {
    let reader = image::ImageReader::open(path).and_then(|reader| reader.with_guessed_format());
    let image = reader.map_err(|error| error.to_string())?.decode().map_err(|error| error.to_string())?;
    let linear = |value: f32| if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) };
    let codes: Vec<u32> = (0..=u16::MAX).map(|value| code(linear(f32::from(value) / 65_535.0))).collect();
    let picture = |Region { x, y, width, height }| {
        let part = image.crop_imm(x as u32, y as u32, width as u32, height as u32).into_rgb16();
        let mut counts = [0_usize; 256];
        part.iter().for_each(|value| counts[usize::from(value >> 8)] += 1);
        // The brightest five hundredth is to lie near white, but a very dark picture stays dark.
        let mut brighter = 0;
        let highlight = (60..=255_u8).rev().find(|&level| {
            brighter += counts[usize::from(level)];
            brighter > part.len() / 500
        });
        let brightening = 0.95 / linear(f32::from(highlight.unwrap_or(60)) / 255.0);
        let pixels = part.pixels().map(|pixel| two_words(pixel.0.map(|value| codes[usize::from(value)])));
        Picture::new(pixels.collect(), width, Colours::Srgb { brightening })
    };
    Ok(regions(image.width() as usize, image.height() as usize, share)?.into_iter().map(picture).collect())
}
