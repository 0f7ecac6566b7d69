//! Shares one layer's tasks among the threads of the current rayon pool.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::isa::Isa;

/// How long a worker waits for the others before it goes back to the pool. There it would soon sleep, and waking it for
/// the next layer can take as long as a small layer does.
const STAY_AWAKE: Duration = Duration::from_micros(1000);

/// So few cost little on any machine, and let a small one test how work is shared.
const HARMLESS_THREADS: usize = 8;

/// The threads that are worth having, of those that were asked for. Past the cores they only take turns, and each waits
/// for all the others at the end of every layer.
pub(crate) fn useful_threads(threads: usize) -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(usize::MAX, usize::from));
    threads.min(HARMLESS_THREADS.max(*CORES))
}

/// How many workers share a layer, in rayon's current pool.
pub(super) fn workers() -> usize {
    useful_threads(rayon::current_num_threads())
}

/// Floats that several threads use at once, each writing places that no other touches.
#[derive(Clone, Copy)]
pub(super) struct Shared<'a> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: it hands out only raw pointers, and whoever reads or writes through them answers for the races.
unsafe impl Sync for Shared<'_> {}

impl<'a> Shared<'a> {
    pub fn new(floats: &'a mut [f32]) -> Self {
        Self { start: floats.as_mut_ptr(), len: floats.len(), borrow: PhantomData }
    }

    /// A pointer that is in bounds for `floats` floats, or a panic.
    #[inline(always)]
    pub fn span(self, index: usize, floats: usize) -> *mut f32 {
        assert!(index <= self.len && floats <= self.len - index);
        self.start.wrapping_add(index)
    }
}

/// A layer's work, cut into tasks that write disjoint places.
pub(super) trait Job: Sync {
    fn tasks(&self) -> usize;

    /// Must be `#[inline(always)]`, as must all that it calls with `simd`, to be compiled for the instruction set.
    fn work<S: Simd>(&self, simd: S, tasks: Range<usize>, scratch: &mut [f32]);
}

/// The threads of a run, each with scratch memory of its own.
pub(super) struct WorkerPool<'a> {
    pub isa: Isa,
    pub workers: usize,
    pub scratch: &'a mut [f32],
}

impl WorkerPool<'_> {
    pub fn run(&mut self, job: &impl Job) {
        let (isa, workers, tasks) = (self.isa, self.workers, job.tasks());
        // Neighbouring tasks share input, so a worker claims a run of them; runs shrink so that all end together.
        let run_from = |first: usize| first..first + (tasks - first).div_ceil(2 * workers);
        let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let claim =
            || next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| (n < tasks).then(|| run_from(n).end));
        let share = self.scratch.len() / workers;
        self.scratch.par_chunks_exact_mut(share).take(tasks).with_max_len(1).for_each(|scratch| {
            while let Ok(first) = claim() {
                isa.run(Work { job, tasks: run_from(first), scratch });
                done.fetch_add(run_from(first).len(), Ordering::Relaxed);
            }
            let idle = Instant::now();
            while done.load(Ordering::Relaxed) < tasks && idle.elapsed() < STAY_AWAKE {
                std::thread::yield_now();
            }
        });
    }
}

struct Work<'a, J> {
    job: &'a J,
    tasks: Range<usize>,
    scratch: &'a mut [f32],
}

impl<J: Job> WithSimd for Work<'_, J> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.job.work(simd, self.tasks, self.scratch);
    }
}
