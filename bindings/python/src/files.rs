//! Camera files, through the batch that the command runs.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use rawburn::Region;
use rawburn::raw::{Batch, DarkFrame, Event, Format, Outcome, RawError, Settings, Summary};
use rawburn_bindings::{Choices, Result};

use crate::call::{Options, Watcher, detached};
use crate::errors::file_exception;

/// How often the calling thread reports progress and looks for Ctrl-C.
const TICK: Duration = Duration::from_millis(50);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request {
    sources: Vec<PathBuf>,
    output: Option<PathBuf>,
    format: Option<String>,
    strength: f32,
    grain: f32,
    compact: bool,
    crop: Option<[usize; 4]>,
    dark: Vec<PathBuf>,
    recursive: bool,
    overwrite: bool,
}

impl Request {
    /// All but the dark frames, which take time to read.
    fn batch(&self) -> Result<Batch> {
        use Format::{CfaDng, Dng, Exr, Jpeg, Png, Tiff};
        let formats = [("dng", Dng), ("cfa-dng", CfaDng), ("tiff", Tiff), ("exr", Exr), ("jpeg", Jpeg), ("png", Png)];
        let formats = [&formats[..], &[("tif", Tiff), ("jpg", Jpeg)]].concat();
        let format = self.format.as_ref().map(|word| Choices::one_of("format", word, &formats)).transpose()?;
        let crop = self.crop.map(|[x, y, width, height]| Region { x, y, width, height });
        let settings = Settings::new().strength(self.strength).grain(self.grain).compact(self.compact);
        let batch = Batch::new(&self.sources).settings(crop.into_iter().fold(settings, Settings::crop));
        let batch = self.output.iter().fold(batch.recursive(self.recursive).overwrite(self.overwrite), Batch::output);
        Ok(format.into_iter().fold(batch, Batch::format))
    }
}

/// The source, the result, whether that was there already, the exception if there is none, and the warnings.
type Report = (PathBuf, PathBuf, bool, Option<PyErr>, Vec<String>);

/// Gives a report for each photo, and the warnings about the batch and its device.
#[pyfunction]
pub fn denoise_files(
    py: Python,
    request: Request,
    options: Options,
    progress: Option<Py<PyAny>>,
) -> PyResult<(Vec<Report>, Vec<String>)> {
    let (choices, warnings) = (Choices::from(options), Mutex::new(Vec::new()));
    let outcome = detached(py, progress, |watcher| {
        let (stop, share) = (Arc::new(AtomicBool::new(false)), AtomicU64::new(0));
        let (batch, options, nets) = (request.batch()?.stop_on(stop.clone()), choices.options()?, choices.nets()?);
        let tell = |event: Event| match event {
            Event::Progress(done) => share.store(done.to_bits(), Relaxed),
            Event::Warning(text) => warnings.lock().unwrap_or_else(PoisonError::into_inner).push(text.to_owned()),
            _ => {}
        };
        let run = || {
            let dark = (!request.dark.is_empty()).then(|| DarkFrame::open(&request.dark)).transpose()?;
            dark.into_iter().fold(batch, Batch::dark).run(&nets, &options, tell)
        };
        Ok(watch(run, || f64::from_bits(share.load(Relaxed)), &stop, watcher))
    })?;
    let summary = outcome.map_err(|error| file_exception("", error))?;
    let mut warnings = warnings.into_inner().unwrap_or_else(PoisonError::into_inner);
    warnings.extend(summary.devices.into_iter().flat_map(|info| info.warnings));
    let reports = summary.reports.into_iter().map(|report| {
        let (is_kept, error) = match report.outcome {
            Outcome::Failed(error) => (false, Some(file_exception(&format!("{}: ", report.source.display()), error))),
            outcome => (matches!(outcome, Outcome::Kept), None),
        };
        (report.source, report.result, is_kept, error, report.warnings)
    });
    Ok((reports.collect(), warnings))
}

/// Runs the batch on another thread, since only the caller's hears Ctrl-C, and the callback is promised to run there.
fn watch(
    run: impl FnOnce() -> Result<Summary, RawError> + Send,
    share: impl Fn() -> f64,
    stop: &AtomicBool,
    watcher: &mut Watcher,
) -> Result<Summary, RawError> {
    let (running, ended) = channel::<()>();
    let outcome = std::thread::scope(|scope| {
        let worker = scope.spawn(move || {
            let _running = running;
            run()
        });
        while !stop.load(Relaxed) && ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            stop.store(watcher.tell(share()).is_break(), Relaxed);
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    if outcome.is_ok() && !stop.load(Relaxed) && watcher.tell(1.0).is_break() {
        return Err(RawError::Interrupted);
    }
    outcome
}
