//! What a batch tells as it goes.

use std::{fmt, path::PathBuf};

use crate::{
    Info,
    raw::{RawError, Sensor},
};

/// News from a running batch.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The share of the work that is done, from 0 to 1. Results that exist already are not counted.
    Progress(f64),
    /// How many of the files that need work are finished with, from none on. A watch begins again with each arrival.
    #[non_exhaustive]
    Count {
        /// Those that have been written or have failed.
        done: usize,
        /// All of them.
        total: usize,
    },
    /// A file is not part of the batch.
    PassedOver(&'a PassedOver),
    /// One file is finished with.
    File(&'a Report),
    /// One of [`Batch::devices`](super::Batch::devices) was given up, a folder stopped the batch or has raws in its
    /// subfolders alone, or a disk may be too small: which, and why.
    Warning(&'a str),
}

/// What became of one file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// The photo.
    pub source: PathBuf,
    /// Where its result is, or would have been.
    pub result: PathBuf,
    /// Whether the result was made.
    pub outcome: Outcome,
    /// What the user should know: that a kept result was made with other settings, that the usual name belongs to a
    /// file of unknown origin, that a sidecar could not be read or written, and all of [`Written::warnings`].
    pub warnings: Vec<String>,
}

/// Whether a result was made.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// It was.
    Written(Written),
    /// A whole one of this photo was there already, if perhaps from other settings. A comparison that it lacked has been made.
    Kept,
    /// It was not, or its comparison was not. No part of a file is left.
    Failed(RawError),
    /// It would be, but for [`Batch::dry_run`](super::Batch::dry_run).
    #[non_exhaustive]
    WouldWrite {
        /// About how large it would be, with any comparison.
        bytes: u64,
    },
}

/// A file that is not part of the batch, though it is an input or lies in one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PassedOver {
    /// The file.
    pub path: PathBuf,
    /// Why, such as "ISO 400 is under 1600".
    pub reason: String,
}

/// The room that results need on one disk.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Space {
    /// The first of the results' folders on it.
    pub folder: PathBuf,
    /// An estimate from the photos' headers.
    pub needed_bytes: u64,
    /// What it had before the batch, if it says.
    pub free_bytes: Option<u64>,
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |bytes: u64| match bytes as f64 {
            bytes @ 1e9.. => format!("{:.1} GB", bytes / 1e9),
            bytes @ 1e6.. => format!("{:.1} MB", bytes / 1e6),
            bytes => format!("{:.0} kB", bytes / 1e3),
        };
        write!(f, "about {} of space is needed in {}", size(self.needed_bytes), self.folder.display())?;
        self.free_bytes.map_or(Ok(()), |free| write!(f, ", which has {} free", size(free)))
    }
}

/// A result that was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    /// The width of what was denoised, before any rotation.
    pub width: usize,
    /// Its height.
    pub height: usize,
    /// The photo's sensor.
    pub sensor: Sensor,
    /// The name of the model.
    pub model: String,
    /// The index in [`Summary::devices`] of what ran it. At a strength of 0, nothing does.
    pub device: Option<usize>,
    /// The before/after picture, if one was asked for.
    pub comparison: Option<PathBuf>,
    /// What was lost of the source's metadata, and why.
    pub warnings: Vec<String>,
    /// Where the time went.
    pub seconds: Stages,
}

/// Seconds on the clock, by stage. Files overlap, so a batch takes less than their sum.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Stages {
    /// Reading the file and making it linear.
    pub decode: f64,
    /// Waiting for memory, or for a device to open or come free.
    pub wait: f64,
    /// The network, and the work on either side of it.
    pub denoise: f64,
    /// Compressing and writing.
    pub encode: f64,
}

/// What became of a batch.
#[derive(Debug)]
#[non_exhaustive]
pub struct Summary {
    /// One for each photo, in the order of the inputs. A [watch](super::Batch::watch) keeps none.
    pub reports: Vec<Report>,
    /// The other files, apart from hidden ones.
    pub passed_over: Vec<PassedOver>,
    /// One for each disk that results go to.
    pub space: Vec<Space>,
    /// One for each network on each device that was opened.
    pub devices: Vec<Info>,
    /// The time taken to open them, which passes while the first files are decoded.
    pub open_seconds: f64,
}
