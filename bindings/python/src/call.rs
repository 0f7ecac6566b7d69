//! A call that runs without the GIL, and takes it back now and then for Ctrl-C and the progress callback.

use std::ops::ControlFlow;
use std::path::PathBuf;

use pyo3::prelude::*;
use rawburn_bindings::{Choices, Result, guard};

use crate::errors::exception;

/// The arguments that choose a model and what runs it.
#[derive(FromPyObject)]
pub struct Options {
    model: PathBuf,
    backend: String,
    precision: String,
    device: Option<String>,
    threads: Option<usize>,
    memory: Option<u64>,
    tile: Option<usize>,
}

impl From<Options> for Choices {
    fn from(Options { model, backend, precision, device, threads, memory, tile }: Options) -> Self {
        let (model, backend, precision) = (Some(model), Some(backend), Some(precision));
        Self { model, backend, precision, device, threads, memory_bytes: memory, tile_cells: tile }
    }
}

pub struct Watcher {
    callback: Option<Py<PyAny>>,
    raised: Option<PyErr>,
}

impl Watcher {
    /// Runs Python's signal handlers and then the callback. If one raises, the work is to stop.
    pub fn tell(&mut self, fraction: f64) -> ControlFlow<()> {
        let told = Python::attach(|py| {
            py.check_signals()?;
            self.callback.iter().try_for_each(|callback| callback.call1(py, (fraction,)).map(drop))
        });
        self.raised = told.err();
        if self.raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// Runs `work` behind the guard. What was raised while it was watched outranks its own outcome.
pub fn detached<T: Send>(
    py: Python,
    callback: Option<Py<PyAny>>,
    work: impl FnOnce(&mut Watcher) -> Result<T> + Send,
) -> PyResult<T> {
    let mut watcher = Watcher { callback, raised: None };
    let outcome = py.detach(|| guard(|| work(&mut watcher)));
    watcher.raised.map_or_else(|| outcome.map_err(exception), Err)
}
