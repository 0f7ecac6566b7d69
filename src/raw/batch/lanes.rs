//! Runs a batch. Each lane is a thread that takes one file all the way; the lanes take turns on the device, and share
//! rayon's threads for decoding and encoding.

use std::{
    collections::HashSet,
    mem::take,
    sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError, atomic::Ordering::Relaxed},
    thread::Scope,
    time::{Duration, Instant},
};

use super::{
    Batch, Event, Outcome, Report, Stages, Summary, Written,
    isolate::Worker,
    plan::Task,
    room::{Buffers, Room},
};
use crate::{
    Denoiser, Error, Job, Net, Options,
    raw::{
        Photo, Sensor,
        denoise::no_network,
        error::{RawError, Result},
        memory,
        output::{self, Existing},
        photo::Pending,
        source::Source,
    },
};

/// More lanes than this add memory and no speed: the disk or the device is busy by then.
const MAX_LANES: usize = 8;

/// The pixels that may be in memory for each lane. Larger photos use fewer lanes.
const LANE_PIXELS: usize = 32_000_000;

/// How often a running job reports progress and looks for a request to stop.
const SLICE: Duration = Duration::from_millis(100);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A network, and its denoiser once that has been opened; `None` if it could not be.
struct Slot<'a> {
    net: &'a Net,
    asked: Once,
    opened: OnceLock<Option<(Denoiser, f64)>>,
}

struct Run<'a> {
    batch: &'a Batch,
    options: &'a Options,
    slots: Vec<Slot<'a>>,
    /// Why a denoiser could not be opened, which ends the batch.
    fatal: OnceLock<Error>,
    room: Room,
    /// Decoding processes with nothing to do.
    workers: Mutex<Vec<Worker>>,
    device: Mutex<()>,
    /// How far each file that needs work has come.
    shares: Mutex<Vec<f64>>,
    tell: &'a (dyn Fn(Event) + Sync),
}

pub fn run(
    batch: &Batch,
    tasks: Vec<Task>,
    nets: &[Net],
    options: &Options,
    tell: &(dyn Fn(Event) + Sync),
) -> Result<Summary> {
    let mut folders = HashSet::new();
    tasks.iter().filter(|task| folders.insert(task.result.parent())).for_each(|task| output::sweep(&task.result));
    let reports = Mutex::new(Vec::new());
    let report = |order: usize, task: Task, outcome| {
        let report = Report { source: task.source, result: task.result, outcome };
        tell(Event::File(&report));
        lock(&reports).push((order, report));
    };
    let mut work = Vec::new();
    for (order, mut task) in tasks.into_iter().enumerate() {
        let is_done = task.result.is_file() && (!batch.compare || task.comparison().is_file());
        match task.fault.take() {
            Some(fault) => report(order, task, Outcome::Failed(fault)),
            None if is_done && !batch.overwrite => report(order, task, Outcome::Kept),
            None => work.push((order, task)),
        }
    }

    let threads = rayon::current_num_threads();
    let lanes = (threads / 2).clamp(threads.min(2), MAX_LANES);
    let run = Run {
        batch,
        options,
        slots: nets.iter().map(|net| Slot { net, asked: Once::new(), opened: OnceLock::new() }).collect(),
        fatal: OnceLock::new(),
        room: Room::new(lanes * LANE_PIXELS),
        workers: Mutex::default(),
        device: Mutex::new(()),
        shares: Mutex::new(vec![0.0; work.len()]),
        tell,
    };
    let queue = Mutex::new(work.into_iter().enumerate());
    let next = || lock(&queue).next();
    std::thread::scope(|scope| {
        for _ in 0..lanes {
            scope.spawn(|| {
                while let Some((index, (order, task))) = next() {
                    let outcome = match run.file(scope, index, &task) {
                        Ok(written) => Outcome::Written(written),
                        Err(_) if run.fatal.get().is_some() => return,
                        Err(error) => Outcome::Failed(error),
                    };
                    run.advance(index, 1.0);
                    report(order, task, outcome);
                }
            });
        }
    });

    let opened = || run.slots.iter().filter_map(|slot| slot.opened.get()?.as_ref());
    let devices = opened().map(|(denoiser, _)| denoiser.info()).collect();
    let open_seconds = opened().fold(0.0, |sum, (_, seconds)| sum + seconds);
    if let Some(error) = run.fatal.into_inner() {
        return Err(error.into());
    }
    let mut reports = take(&mut *lock(&reports));
    reports.sort_by_key(|(order, _)| *order);
    Ok(Summary { reports: reports.into_iter().map(|(_, report)| report).collect(), devices, open_seconds })
}

/// Hands the time since it was last asked to one stage or another.
struct Stopwatch(Instant);

impl Stopwatch {
    fn lap(&mut self) -> f64 {
        let now = Instant::now();
        (now - std::mem::replace(&mut self.0, now)).as_secs_f64()
    }
}

impl Run<'_> {
    fn file<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, index: usize, task: &Task) -> Result<Written> {
        let (mut clock, mut seconds) = (Stopwatch(Instant::now()), Stages::default());
        self.go_on()?;
        let pending = Pending::new(Source::open(&task.source)?)?;
        // The device opens while the photo is decoded. Nearly every file that does not say is Bayer.
        let likely = match pending.sensor()? {
            Some(sensor) => Some(self.slot(sensor)?),
            None => self.slot(Sensor::Bayer).ok(),
        };
        likely
            .into_iter()
            .for_each(|slot| slot.asked.call_once(|| drop(scope.spawn(|| self.denoiser(slot).map(drop)))));
        seconds.decode += clock.lap();
        let mut place = self.room.enter(pending.likely_pixels());
        seconds.wait += clock.lap();
        self.go_on()?;

        let Buffers { counts, mut pixels } = take(&mut place.buffers);
        let photo = self.decode(pending, task, counts)?;
        let (slot, region) = (self.slot(photo.sensor())?, self.batch.settings.region(&photo)?);
        memory::refit_resident(&mut pixels, region.width * region.height * 3)?;
        seconds.decode += clock.lap();
        let denoiser = self.denoiser(slot)?;
        seconds.wait += clock.lap();

        let mut drive = |mut job: Job| {
            seconds.denoise += clock.lap();
            let _turn = lock(&self.device);
            seconds.wait += clock.lap();
            while !job.progress().is_done() {
                self.go_on()?;
                self.advance(index, 0.95 * job.advance(Instant::now() + SLICE)?.fraction());
            }
            Ok(())
        };
        let picture = photo.denoise_with(denoiser, &self.batch.settings, pixels, &mut drive)?;
        seconds.denoise += clock.lap();
        self.go_on()?;

        let existing = if self.batch.overwrite { Existing::Replace } else { Existing::Refuse };
        let is_wanted = |path: &std::path::Path| self.batch.overwrite || !path.is_file();
        if is_wanted(&task.result) {
            output::save(&picture, &task.result, task.format, existing)?;
        }
        let comparison = self.batch.compare.then(|| task.comparison());
        if let Some(path) = comparison.as_deref().filter(|path| is_wanted(path)) {
            output::save_comparison(&picture, &photo, path, existing)?;
        }
        seconds.encode += clock.lap();
        let (sensor, model) = (photo.sensor(), slot.net.manifest().name.clone());
        place.buffers = Buffers { counts: photo.into_spare(), pixels: picture.samples };
        Ok(Written { width: region.width, height: region.height, sensor, model, comparison, seconds })
    }

    fn decode(&self, pending: Pending, task: &Task, spare: Vec<u16>) -> Result<Photo> {
        let worker = self.batch.decoder.as_deref().filter(|_| pending.needs_rawler()).and_then(|command| {
            let idle = lock(&self.workers).pop();
            idle.or_else(|| Worker::start(command).inspect_err(|error| log::warn!("no decoding process: {error}")).ok())
        });
        let Some(mut worker) = worker else { return pending.decode(spare) };
        let stored = worker.decode(&task.source, pending.likely_pixels(), spare, &self.batch.stop);
        lock(&self.workers).extend(Some(worker).filter(Worker::is_sound));
        stored.and_then(|(raster, tags)| Photo::new(raster, tags))
    }

    fn go_on(&self) -> Result<()> {
        if self.batch.stop.load(Relaxed) || self.fatal.get().is_some() { Err(RawError::Interrupted) } else { Ok(()) }
    }

    fn advance(&self, index: usize, share: f64) {
        let mut shares = lock(&self.shares);
        shares[index] = share;
        (self.tell)(Event::Progress(shares.iter().sum::<f64>() / shares.len() as f64));
    }

    fn slot(&self, sensor: Sensor) -> Result<&Slot<'_>> {
        let of_kind = |kind: &_| self.slots.iter().find(|slot| slot.net.kind() == *kind);
        sensor.networks().iter().find_map(of_kind).ok_or_else(|| no_network(sensor))
    }

    /// Opens the slot's denoiser, or waits for whoever is opening it.
    fn denoiser<'s>(&self, slot: &'s Slot) -> Result<&'s Denoiser> {
        let open = || {
            let mut clock = Stopwatch(Instant::now());
            let opened = Denoiser::with_options(slot.net, self.options);
            opened.map(|denoiser| (denoiser, clock.lap())).map_err(|error| self.fatal.set(error)).ok()
        };
        slot.opened.get_or_init(open).as_ref().map(|(denoiser, _)| denoiser).ok_or(RawError::Interrupted)
    }
}
