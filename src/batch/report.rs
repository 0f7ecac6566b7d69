//! What a batch tells as it goes.

use std::path::PathBuf;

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
    /// One file is finished with.
    File(&'a Report),
    /// One of [`Batch::devices`](super::Batch::devices) was given up, or the batch was stopped by a folder: which, and why.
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
    /// file of unknown origin, and all of [`Written::warnings`].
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
    /// One for each file, in the order of the inputs.
    pub reports: Vec<Report>,
    /// One for each network on each device that was opened.
    pub devices: Vec<Info>,
    /// The time taken to open them, which passes while the first files are decoded.
    pub open_seconds: f64,
}
