//! From a folder to pictures.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::Skipped;
use super::pairs::{exposure_ratio, pair_up};
use super::pattern::Pattern;
use super::picture_set::{Colours, Picture, code, encode, two_words};
use crate::raw::{Photo, Sensor, is_raw};
use crate::train::error::{Result, TrainError};
use crate::train::stored::{checksum, file_checksum};
use crate::{Cpu, Denoiser, Net, NetKind, Region, Request};

const SMALLEST_SIDE: usize = 32;
/// A picture with more pixels than twice this side squared, or than its share, gives square patches instead.
const PATCH_SIDE: usize = 768;
const SMALLEST_PATCH_SIDE: usize = 128;

/// A clean file, with its noisy twin if it has one.
type Entry = (PathBuf, Option<PathBuf>);
/// What a file gives, or why it gives nothing.
type Outcome = Result<Vec<Picture>, String>;
type Pixels = Vec<[f32; 3]>;

/// A file or a pair that could be read.
pub struct Usable {
    /// The whole of it, or patches.
    pub pictures: Vec<Picture>,
    pub checksum: u32,
}

fn is_picture(path: &Path) -> bool {
    path.extension().is_some_and(|given| ["jpg", "jpeg", "png"].iter().any(|known| given.eq_ignore_ascii_case(known)))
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
    // A clean Bayer frame is demosaiced by the shipped network, which is some 6 dB closer to the scene than a plain one.
    let demosaicer =
        entries.iter().any(|(path, _)| !is_picture(path)).then(|| Denoiser::new(&Net::shipped())).transpose()?;
    let decode = |(path, noisy): &Entry| match &demosaicer {
        _ if !path.is_file() => Err("it is not a regular file".into()),
        Some(demosaicer) if !is_picture(path) => read_raw(path, noisy.as_deref(), share, demosaicer),
        _ => catch_unwind(AssertUnwindSafe(|| read_picture(path, share))).unwrap_or(Err("its decoder failed".into())),
    };
    let read = |entry @ (path, noisy): &Entry| {
        let pictures = decode(entry)?;
        let sums = std::iter::once(path).chain(noisy).map(|path| file_checksum(path).map(u32::to_le_bytes));
        let sums = sums.collect::<std::io::Result<Vec<_>>>().map_err(|error| error.to_string())?;
        Ok(Usable { pictures, checksum: checksum([sums.as_flattened()]) })
    };
    // Raws are large, and use every thread as it is.
    let outcomes: Vec<Result<Usable, String>> =
        if demosaicer.is_some() { entries.iter().map(read).collect() } else { entries.par_iter().map(read).collect() };
    let mut files = Vec::new();
    for ((path, _), outcome) in entries.into_iter().zip(outcomes) {
        match outcome {
            Ok(file) => files.push(file),
            Err(cause) => skipped.push(Skipped { path, cause }),
        }
    }
    Ok((files, skipped))
}

/// The whole picture if it is small enough, or else patches spread over it. Corners and sides are even.
fn regions(width: usize, height: usize, share: usize) -> Result<Vec<Region>, String> {
    if width.min(height) < SMALLEST_SIDE {
        return Err(format!("it has {width} x {height} pixels, and needs {SMALLEST_SIDE} along each side"));
    }
    if width * height <= share.min(2 * PATCH_SIDE.pow(2)) {
        return Ok(vec![Region { x: 0, y: 0, width: width & !1, height: height & !1 }]);
    }
    let side = PATCH_SIDE.min(share.isqrt()).min(width).min(height) & !1;
    let (columns, rows) = (width / side, height / side);
    let count = (share / side.pow(2)).min(columns * rows);
    let corner = |place: usize, places: usize, length: usize| ((2 * place + 1) * length / (2 * places) - side / 2) & !1;
    let patch = |index: usize| {
        let cell = (2 * index + 1) * columns * rows / (2 * count);
        Region {
            x: corner(cell % columns, columns, width),
            y: corner(cell / columns, rows, height),
            width: side,
            height: side,
        }
    };
    Ok((0..count).map(patch).collect())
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

fn read_raw(path: &Path, noisy: Option<&Path>, share: usize, demosaicer: &Denoiser<Cpu>) -> Outcome {
    let clean = Photo::open(path).map_err(|error| error.to_string())?;
    let noisy = noisy.map(|path| Photo::open(path).map_err(|error| format!("its twin {}: {error}", path.display())));
    let (noisy, sensor, [left, top]) = (noisy.transpose()?, clean.sensor(), clean.first_red());
    if sensor == Sensor::Monochrome {
        return Err("monochrome raws cannot be trained on".into());
    }
    let layout = |photo: &Photo| (photo.width(), photo.height(), photo.sensor(), photo.first_red());
    if noisy.as_ref().is_some_and(|noisy| layout(noisy) != layout(&clean)) {
        return Err("its twin has another size or sensor".into());
    }
    let (to_display, to_rec2020) = clean.colour_matrices();
    let mut parts = Vec::new();
    for region in regions(clean.width().saturating_sub(left), clean.height().saturating_sub(top), share)? {
        let region @ Region { width, height, .. } = Region { x: region.x + left, y: region.y + top, ..region };
        let mut pixels = clean.linear_rgb(region);
        let mut phases = (0..36).map(|choice| Pattern::new(sensor.networks()[0], choice));
        let pattern = phases.find(|pattern| pattern.x_trans() == clean.x_trans_in(region));
        let pattern = pattern.expect("a photo's pattern is Bayer, X-Trans or none");
        if noisy.as_ref().is_some_and(|noisy| noisy.x_trans_in(region) != pattern.x_trans()) {
            return Err("its twin's mosaic begins at another site".into());
        }
        if pattern.kind == NetKind::Bayer {
            let mosaic = pattern.samples(&pixels, width);
            let frame = pattern.frame(&mosaic, [width, height]);
            let done =
                frame.and_then(|frame| demosaicer.denoise_into(&frame, &Request::new(), pixels.as_flattened_mut()));
            done.map_err(|error| error.to_string())?;
        }
        parts.push((pixels, noisy.as_ref().map(|noisy| noisy.linear_rgb(region)), width, pattern));
    }
    let gain = exposure_ratio(parts.iter().flat_map(|(clean, noisy, ..)| clean.iter().zip(noisy.iter().flatten())))?;
    let picture = |(mut clean, mut noisy, width, pattern): (Pixels, Option<Pixels>, usize, Pattern)| {
        // Both clip where the brighter one does. Otherwise a network would learn to darken the highlights between.
        let white = gain.min(1.0);
        clean.as_flattened_mut().iter_mut().for_each(|value| *value = (*value * gain).min(white));
        noisy.iter_mut().flatten().flatten().for_each(|value| *value = value.min(white));
        let colours = Colours::Camera { pattern, to_display, to_rec2020 };
        Picture { noisy: noisy.map(|noisy| encode(&noisy)), ..Picture::new(encode(&clean), width, colours) }
    };
    Ok(parts.into_iter().map(picture).collect())
}
