//! [`Dataset`]: pictures in memory, and the crops and noise that are made of them.

mod demosaiced;
mod drawing;
mod files;
#[cfg(feature = "train")]
mod fit;
mod noise;
#[cfg(feature = "train")]
mod pairs;
mod pattern;
mod picture_set;
mod random;
#[cfg(feature = "train")]
mod raws;
pub(super) mod recipe;
mod regions;
mod sampler;
mod staging;
pub(super) mod synthesis;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

pub(super) use demosaiced::{Exposed, LINEAR_SENSOR, expose_picture, in_colours};
#[cfg(feature = "train")]
pub use fit::SensorNoise;
pub use noise::Noise;
pub(super) use pattern::Pattern;
pub(super) use picture_set::{Colours, Patch, PictureSet};
pub use sampler::Sampler;
pub(super) use sampler::{HostBatch, STEPS_PER_ROUND};

use super::Config;
use super::error::{Result, TrainError};
use super::stored::checksum;
use crate::{ColourSpace, Net, NetKind};
use files::Usable;
use picture_set::Picture;

/// One file in this many is held out, up to as many files.
const HELD_OUT_EVERY: usize = 16;
const MOST_DRAWINGS: usize = 256;

/// A file that was passed over.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// The file.
    pub path: PathBuf,
    /// Why.
    pub cause: String,
}

/// The pictures of a folder, in memory. Clones share them.
#[derive(Clone)]
pub struct Dataset {
    pub(super) set: Arc<PictureSet>,
    /// Of the source files, and not of the pixels that they give, which a later release may decode or draw otherwise.
    pub(super) checksum: u32,
    files: usize,
    skipped: Vec<Skipped>,
}

impl Dataset {
    /// Reads a folder of clean sRGB JPEG and PNG pictures or low-ISO raws. If it has the subfolders `noisy` and `clean`,
    /// it reads the raws that have the same name in both, as aligned pairs. Raws need the feature `train`.
    ///
    /// A file that cannot be used is passed over and listed in [`skipped`](Self::skipped). The first file by name and
    /// some evenly spaced others are held out for validation. Of the settings, `megapixels` and `drawings` count.
    pub fn open(folder: impl AsRef<Path>, config: &Config) -> Result<Self> {
        config.check()?;
        let (files, skipped) = files::read_folder(folder.as_ref(), config.megapixels * 1_000_000)?;
        if files.is_empty() {
            let first = skipped.first().map(|Skipped { path, cause }| format!(" ({}: {cause})", path.display()));
            let folder = folder.as_ref().display();
            return Err(TrainError::data(format!("{folder} holds no usable picture{}", first.unwrap_or_default())));
        }
        Ok(Self { skipped, ..Self::of(files, config) })
    }

    /// This many drawn scenes of shapes, print and skin, for trials that need no photographs. At most 256 are made.
    pub fn drawn(count: usize) -> Self {
        let scenes = (0..count.clamp(1, MOST_DRAWINGS) as u64)
            .into_par_iter()
            .map(|seed| Usable { pictures: vec![drawing::draw(seed, None)], checksum: seed as u32 });
        Self::of(scenes.collect(), &Config { drawings: 0.0, ..Config::default() })
    }

    fn of(files: Vec<Usable>, config: &Config) -> Self {
        let (count, every) = (files.len(), HELD_OUT_EVERY.max(files.len().div_ceil(HELD_OUT_EVERY)));
        let sums: Vec<u8> = files.iter().flat_map(|file| file.checksum.to_le_bytes()).collect();
        let mut pictures = Vec::new();
        for (index, file) in files.into_iter().enumerate() {
            pictures.extend(file.pictures.into_iter().map(|picture| picture.held_out(index % every == 0)));
        }
        let palettes: Vec<_> = pictures.iter().filter(|one| !one.patch.held_out && one.noisy.is_none()).collect();
        let drawings = ((palettes.len() as f32 * config.drawings) as usize).min(MOST_DRAWINGS);
        let draw = |index: usize| drawing::draw(index as u64, Some(palettes[index * 7919 % palettes.len()]));
        let drawings: Vec<Picture> = (0..drawings).into_par_iter().map(draw).collect();
        Self {
            set: Arc::new(PictureSet::new(pictures.into_iter().chain(drawings).collect())),
            checksum: checksum([&sums[..]]),
            files: count,
            skipped: Vec::new(),
        }
    }

    /// How many pictures, raws or pairs were read.
    pub fn files(&self) -> usize {
        self.files
    }

    /// Whether it holds noisy and clean pairs, which get no synthetic noise.
    pub fn is_paired(&self) -> bool {
        self.set.patches.iter().any(|patch| patch.partner.is_some())
    }

    /// The files that could not be used.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// Refuses a network that these pictures cannot be shown to.
    pub(super) fn check_for(&self, net: &Net) -> Result<()> {
        let kind = match net.kind() {
            NetKind::Linear => return Ok(()),
            NetKind::Generic => {
                return Err(TrainError::config("there are no samples for a network of the kind generic"));
            }
            mosaic => mosaic,
        };
        if net.manifest().colour_space != ColourSpace::Camera {
            return Err(TrainError::config(format!("{kind} networks must work in the camera's colours")));
        }
        let other = self.set.patches.iter().filter_map(Patch::twin_pattern).find(|pattern| pattern.kind != kind);
        other.map_or(Ok(()), |Pattern { kind: sensor, .. }| {
            let own = if sensor == NetKind::Linear { "" } else { " or one for their own mosaic" };
            Err(TrainError::data(format!("{sensor} pairs need a linear network{own}, and this one is {kind}")))
        })
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Dataset({} files, {} skipped)", self.files, self.skipped.len())
    }
}
