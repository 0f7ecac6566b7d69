//! [`Batch`]: many files, with the devices kept busy.

mod choose;
mod claim;
mod devices;
mod dry_run;
mod failover;
mod file;
mod isolate;
mod list;
mod lookup;
mod names;
mod partial;
mod plan;
mod progress;
mod report;
mod search;
mod semaphore;
mod shard;
mod sidecars;
mod space;
mod stamp;
mod strays;
mod watch;
mod workers;

use std::{
    ffi::OsString,
    iter,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

pub use isolate::serve_decoder;
pub use report::{Event, Outcome, PassedOver, Report, Space, Stages, Summary, Written};
#[cfg(feature = "train")]
pub(crate) use search::is_raw;
pub use shard::Shard;

use self::{choose::Criteria, claim::Wanted, plan::Plan, search::Search, watch::Watcher};
use crate::{
    Net, Options,
    raw::{
        DarkFrame, Format, Settings,
        error::{Result, setting},
    },
};

/// Denoises files and folders. While the device works on one photo, other cores decode the next and encode the last.
///
/// A result is named `<stem>-denoised` and lies beside its source unless [`output`](Self::output) says otherwise. It
/// appears whole or not at all, and records its source and settings. A photo is done only if a whole result matches it;
/// where its name belongs to anything else, it gets a numbered one.
///
/// What a source's XMP sidecars say goes into its result, and darktable's edits into a sidecar beside that.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    inputs: Vec<PathBuf>,
    output: Option<PathBuf>,
    format: Option<Format>,
    settings: Settings,
    dark: Option<DarkFrame>,
    recursive: bool,
    overwrite: bool,
    compare: bool,
    criteria: Criteria,
    dry_run: bool,
    watch: bool,
    shard: Option<Shard>,
    devices: Vec<Options>,
    stop: Arc<AtomicBool>,
    decoder: Option<Vec<OsString>>,
}

impl Batch {
    /// Files, and folders to search for raws. In a folder, hidden files and earlier results are passed over. So
    /// are JPEGs, videos, sidecars and the results of other inputs, among several inputs.
    pub fn new(inputs: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { inputs: inputs.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Adds the inputs that a text file lists, one on each line; `-` stands for standard input. A path may be in
    /// quotes, and a relative one counts from the working folder or else from the list's.
    pub fn files_from(mut self, list: impl AsRef<Path>) -> Result<Self> {
        self.inputs.extend(list::read(list.as_ref())?);
        Ok(self)
    }

    /// Passes over photos that were taken at a lower ISO. One that gives no ISO is denoised, with a warning.
    pub fn min_iso(self, iso: u32) -> Self {
        Self { criteria: Criteria { min_iso: Some(iso), ..self.criteria }, ..self }
    }

    /// Passes over rejects, and photos with fewer stars than this, from 0 to 5. A sidecar outranks the file.
    pub fn min_rating(self, stars: u8) -> Self {
        Self { criteria: Criteria { min_rating: Some(stars), ..self.criteria }, ..self }
    }

    /// Whether only to report what would be done, and the [space](Summary::space) that it needs. Nothing is written,
    /// no picture is decoded and no device is opened.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Whether to go on until [stopped](Self::stop_on), taking each file that arrives once it is whole. Files are then
    /// reported as events alone.
    pub fn watch(self, watch: bool) -> Self {
        Self { watch, ..self }
    }

    /// A folder for the results, made if need be; or, for one input file, the result's own name.
    pub fn output(self, path: impl Into<PathBuf>) -> Self {
        Self { output: Some(path.into()), ..self }
    }

    /// The format of the results. By default it is the one that the output's extension names, or else DNG.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// The settings for every photo.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// A dark frame to subtract from every photo. A photo from another camera, or of another size, fails.
    pub fn dark(self, dark: DarkFrame) -> Self {
        Self { dark: Some(dark), ..self }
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
    /// as interrupted. An error means that none could be done: the inputs hold no raws, the results will not fit, a
    /// setting or a token is wrong, or no device can be opened.
    pub fn run(&self, nets: &[Net], options: &Options, tell: impl Fn(Event) + Sync) -> Result<Summary> {
        self.settings.check()?;
        self.criteria.check()?;
        if self.inputs.is_empty() {
            return Err(setting("no raw files were found: the list of inputs is empty"));
        }
        let single = plan::single_file(self)?;
        let wanted = Wanted::new(self, self.format.or(single.and_then(Format::from_path)).unwrap_or_default(), nets);
        self.settings.check_format(wanted.format)?;
        let hint = search::needs_recursion(self).map(|folder| {
            format!("{} has raw files only in its subfolders: add -r (--recursive) to search them", folder.display())
        });
        let warn = || hint.iter().for_each(|hint| tell(Event::Warning(hint)));
        let plan = |search| {
            let plan = plan::new(self, search, single, &wanted)?;
            plan.passed_over.iter().for_each(|file| tell(Event::PassedOver(file)));
            Some(plan)
        };

        if self.watch && !self.dry_run {
            let mut watcher = Watcher::new(self, single, &tell)?;
            warn();
            let arrivals = iter::from_fn(|| watcher.arrivals());
            let plans = arrivals.filter_map(|found| plan(Search { found, ..Search::default() }));
            return workers::run(self, plans.map(|plan| plan.tasks), &wanted, nets, options, &tell);
        }
        let Some(plan) = plan(search::by_name(self)) else {
            let place = if let [input] = &self.inputs[..] { format!(" in {}", input.display()) } else { String::new() };
            let usual = format!("{place}; JPEGs, videos, sidecars and results of rawburn are passed over");
            return Err(setting(format!("no raw files were found{}", hint.map_or(usual, |hint| format!("; {hint}")))));
        };
        warn();
        if self.dry_run {
            return Ok(dry_run::run(self, plan, &wanted, &tell));
        }
        let Plan { tasks, passed_over } = plan;
        Ok(Summary { passed_over, ..workers::run(self, iter::once(tasks), &wanted, nets, options, &tell)? })
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
