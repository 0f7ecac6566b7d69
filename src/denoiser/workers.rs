//! The threads that see submitted pictures through, oldest first.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};

use crate::DeviceError;

/// One copies a picture in or out while the device works for the other.
const THREADS: usize = 2;

type Task = Box<dyn FnOnce() + Send>;

/// They start with the first task, and end when this is dropped.
#[derive(Default)]
pub(super) struct Workers(Mutex<Option<Sender<Task>>>);

impl Workers {
    pub fn send(&self, task: impl FnOnce() + Send + 'static) -> Result<(), DeviceError> {
        let unavailable = |cause: String| DeviceError::Unsupported { cause: format!("no worker thread: {cause}") };
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let sender = slot.take().map_or_else(start, Ok).map_err(|error| unavailable(error.to_string()))?;
        slot.insert(sender).send(Box::new(task)).map_err(|error| unavailable(error.to_string()))
    }
}

fn start() -> std::io::Result<Sender<Task>> {
    let (sender, receiver) = channel();
    let receiver = Arc::new(Mutex::new(receiver));
    for _ in 0..THREADS {
        let receiver = receiver.clone();
        let serve = move || std::iter::from_fn(|| next(&receiver)).for_each(|task| task());
        std::thread::Builder::new().name("rawburn-worker".into()).spawn(serve)?;
    }
    Ok(sender)
}

fn next(receiver: &Mutex<Receiver<Task>>) -> Option<Task> {
    receiver.lock().unwrap_or_else(PoisonError::into_inner).recv().ok()
}
