//! [`Pending`]: a result that another thread is making.

use std::any::Any;
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::Denoiser;
use super::pictures::check_length;
use crate::backends::{contain, zeroed};
use crate::tiles::OwnedFrame;
use crate::{Backend, Error, Frame, Request, Sample};

/// How often a worker reports its progress and looks for a cancellation.
const SLICE: Duration = Duration::from_millis(10);

/// How often a rayon worker that waits for a result looks for other tasks.
const NAP: Duration = Duration::from_millis(1);

/// The buffer that [`Pending::wait_into`] last emptied, for the next result to be made in.
#[derive(Default)]
pub(super) struct SpareBuffer(Mutex<Option<Box<dyn Any + Send>>>);

impl SpareBuffer {
    fn replace(&self, buffer: Option<Box<dyn Any + Send>>) -> Option<Box<dyn Any + Send>> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), buffer)
    }

    fn take<T: Sample>(&self, length: usize) -> Result<Vec<T>, Error> {
        let spare = self.replace(None).and_then(|buffer| buffer.downcast::<Vec<T>>().ok());
        spare.filter(|buffer| buffer.len() == length).map_or_else(|| Ok(zeroed(length)?), |buffer| Ok(*buffer))
    }
}

type Outcome<T> = Result<Vec<T>, Error>;
type Work<T> = Box<dyn FnOnce(&Shared<T>) -> Outcome<T> + Send>;

enum Stage<T> {
    Queued(Work<T>),
    Running,
    Done(Outcome<T>),
    Taken,
}

struct State<T> {
    stage: Stage<T>,
    cancelled: bool,
    fraction: f64,
    waker: Option<Waker>,
}

impl<T> State<T> {
    fn take(&mut self) -> Option<Outcome<T>> {
        match std::mem::replace(&mut self.stage, Stage::Taken) {
            Stage::Done(outcome) => Some(outcome),
            Stage::Taken => Some(Err(Error::input("the result was already taken"))),
            unfinished => {
                self.stage = unfinished;
                None
            }
        }
    }
}

struct Shared<T> {
    state: Mutex<State<T>>,
    finished: Condvar,
}

impl<T> Shared<T> {
    fn state(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The work, unless another thread has it. Whoever gets it must call `finish`.
    fn claim(&self) -> Option<Work<T>> {
        let stage = &mut self.state().stage;
        match std::mem::replace(stage, Stage::Running) {
            Stage::Queued(work) => Some(work),
            other => {
                *stage = other;
                None
            }
        }
    }

    fn finish(&self, outcome: Outcome<T>) {
        let mut state = self.state();
        state.stage = Stage::Done(outcome);
        let waker = state.waker.take();
        drop(state);
        self.finished.notify_all();
        waker.into_iter().for_each(Waker::wake);
    }

    /// Does the work on this thread, unless another has it.
    fn run(&self) {
        if let Some(work) = self.claim() {
            // The work, and its hold on the device, is gone before anyone hears that it has ended.
            self.finish(contain(|| Ok(work(self))).unwrap_or_else(|error| Err(error.into())));
        }
    }

    fn wait(&self) -> Outcome<T> {
        // A rayon worker that only slept could be the thread that this picture, or one before it, is waiting for.
        let helps = rayon::current_thread_index().is_some();
        if helps {
            self.run();
        }
        loop {
            let mut state = self.state();
            match state.take() {
                Some(outcome) => return outcome,
                None if helps => drop(self.finished.wait_timeout(state, NAP)),
                None => drop(self.finished.wait(state)),
            }
            while rayon::yield_now() == Some(rayon::Yield::Executed) {}
        }
    }
}

/// A picture that was [submitted](Denoiser::submit). Wait for it, poll it or `.await` it, on any executor.
///
/// It may outlive its denoiser. Dropping it cancels the work, and waits for the few milliseconds that takes.
#[must_use = "dropping a pending result cancels it"]
pub struct Pending<T> {
    shared: Arc<Shared<T>>,
    spare: Arc<SpareBuffer>,
    samples: usize,
}

impl<B: Backend> Denoiser<B> {
    /// Begins [`denoise`](Self::denoise) on another thread, with a copy of the frame. Pictures are taken in order.
    ///
    /// A frame on a GPU is not copied: leave its image unchanged until the result is ready.
    ///
    /// ```
    /// # use rawburn::{Bayer, Cpu, Denoiser, Frame, Net, Request};
    /// # let denoiser = Denoiser::<Cpu>::new(&Net::shipped())?;
    /// let counts = vec![4096_u16; 64 * 48];
    /// let pending = denoiser.submit::<u16>(&Frame::bayer(&counts, 64, 48, Bayer::Rggb)?, &Request::new().bits(12))?;
    /// drop((counts, denoiser));
    /// assert_eq!(pending.wait()?.len(), 3 * 64 * 48);
    /// # Ok::<(), rawburn::Error>(())
    /// ```
    pub fn submit<T: Sample>(&self, frame: &Frame, request: &Request) -> Result<Pending<T>, Error> {
        self.core.fallback.begin();
        let samples = self.check_request::<T>(frame, request)?;
        let (denoiser, frame, request) = (self.clone(), OwnedFrame::new(frame)?, request.clone());
        let work = move |shared: &Shared<T>| {
            let mut pixels = denoiser.core.spare.take(samples)?;
            let frame = frame.view();
            let mut job = denoiser.job_in_host_memory(&frame, &request, &mut pixels)?;
            while !job.progress().is_done() {
                let fraction = job.run(Some(Instant::now() + SLICE))?.fraction();
                let mut state = shared.state();
                state.fraction = fraction;
                if state.cancelled {
                    return Err(Error::Cancelled);
                }
            }
            drop(job);
            Ok(pixels)
        };
        let state = State { stage: Stage::Queued(Box::new(work)), cancelled: false, fraction: 0.0, waker: None };
        let shared = Arc::new(Shared { state: Mutex::new(state), finished: Condvar::new() });
        let (theirs, semaphore, places) =
            (shared.clone(), self.core.semaphore.clone(), self.core.fallback.current()?.budget.workspaces);
        self.core.workers.send(move || {
            let _permit = semaphore.acquire(places);
            theirs.run();
        })?;
        Ok(Pending { shared, spare: self.core.spare.clone(), samples })
    }
}

impl<T: Sample> Pending<T> {
    /// Waits for the result.
    pub fn wait(self) -> Result<Vec<T>, Error> {
        self.shared.wait()
    }

    /// Waits for the result, and puts it in the caller's buffer. A loop that does so allocates no new results.
    pub fn wait_into(self, pixels: &mut [T]) -> Result<(), Error> {
        check_length(pixels.len(), self.samples)?;
        let result = self.shared.wait()?;
        pixels.copy_from_slice(&result);
        self.spare.replace(Some(Box::new(result)));
        Ok(())
    }

    /// Takes the result if it is ready.
    pub fn try_wait(&mut self) -> Option<Result<Vec<T>, Error>> {
        self.shared.state().take()
    }
}

impl<T> Pending<T> {
    /// The share of pixels done, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        self.shared.state().fraction
    }

    /// Asks for the work to stop, and returns at once. Unless it had ended, its result is [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.shared.state().cancelled = true;
        if self.shared.claim().is_some() {
            self.shared.finish(Err(Error::Cancelled));
        }
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<Vec<T>, Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.shared.state();
        state.waker = Some(context.waker().clone());
        state.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        // A thread that is still inside a driver when the process ends can crash it.
        self.cancel();
        self.shared.wait().ok();
    }
}

impl<T> std::fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pending({:.0}%)", 100.0 * self.fraction())
    }
}
