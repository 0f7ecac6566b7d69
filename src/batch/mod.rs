//! [`Batch`]: many files, with the devices kept busy.

mod claim;
mod devices;
mod failover;
mod file;
mod isolate;
mod lookup;
mod names;
mod plan;
mod progress;
mod report;
mod search;
mod semaphore;
mod shard;
mod workers;

use std::{
    ffi::OsString,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::AtomicBool},
};

pub use isolate::serve_decoder;
pub use report::{Event, Outcome, Report, Stages, Summary, Written};
#[cfg(feature = "train")]
pub(crate) use search::is_raw;
pub use shard::Shard;

use crate::{
    Net, Options,
    raw::{Format, Settings, error::Result},
};

/// Denoises files and folders. While the device works on one photo, other cores decode the next and encode the last.
///
/// A result is named `<stem>-denoised` and lies beside its source unless [`output`](Self::output) says otherwise. It
/// appears whole or not at all, and records its source and settings. A photo is done only if a whole result matches it;
/// where its name belongs to anything else, it gets a numbered one.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    inputs: Vec<PathBuf>,
    output: Option<PathBuf>,
    format: Option<Format>,
    settings: Settings,
    recursive: bool,
    overwrite: bool,
    compare: bool,
    shard: Option<Shard>,
    devices: Vec<Options>,
    stop: Arc<AtomicBool>,
    decoder: Option<Vec<OsString>>,
}

impl Batch {
    /// Files, and folders to search for raws. In a folder, hidden files and earlier results are passed over.
    pub fn new(inputs: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { inputs: inputs.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// A folder for the results, made if need be; or, for one input file, the result's own name.
    pub fn output(self, path: impl Into<PathBuf>) -> Self {
        Self { output: Some(path.into()), ..self }
    }

    /// The format of the results. By default it is the one that the output's extension names, or else DNG.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// The strength and crop for every photo.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Whether to search subfolders too. Their tree is mirrored in the output folder.
    pub fn recursive(self, recursive: bool) -> Self {
        Self { recursive, ..self }
    }

    /// Whether to replace each photo's own result. By default a whole one is kept, so that a second run resumes the
    /// first. No other file is ever replaced, except one that is empty.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Whether to write a before/after picture beside each result, as `<its stem>-compare.png`.
    pub fn compare(self, compare: bool) -> Self {
        Self { compare, ..self }
    }

    /// Does only this part of the files. Results have the names that the whole batch would give them.
    pub fn shard(self, shard: Shard) -> Self {
        Self { shard: Some(shard), ..self }
    }

    /// Shares the files among these devices. Each goes to whichever is free, and a device that fails hands its file
    /// back. The options given to [`run`](Self::run) are then a reserve, opened only once all of these have failed.
    pub fn devices(self, devices: impl IntoIterator<Item = Options>) -> Self {
        Self { devices: devices.into_iter().collect(), ..self }
    }

    /// A flag that stops the batch once it is set. Files that are not done by then fail as interrupted.
    pub fn stop_on(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    /// Decodes the makers' formats and JPEG XL in child processes, so that a file which crashes or hangs its decoder
    /// fails alone. `command` is a program, with its arguments, that calls [`serve_decoder`].
    pub fn isolate(self, command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { decoder: Some(command.into_iter().map(Into::into).collect()), ..self }
    }

    /// Runs the batch, giving each photo the first of `nets` that suits its sensor. `tell` is called from any thread.
    ///
    /// A file that fails is reported and the rest go on, unless it found its folder full or unwritable: they then fail
    /// as interrupted. An error means that none could be done: the inputs hold no raws, a
    /// setting or a token is wrong, or no device can be opened.
    pub fn run(&self, nets: &[Net], options: &Options, tell: impl Fn(Event) + Sync) -> Result<Summary> {
        self.settings.check()?;
        let (tasks, wanted) = plan::tasks(self, nets)?;
        workers::run(self, tasks, &wanted, nets, options, &tell)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
