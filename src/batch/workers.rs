//! Runs a batch. Each worker is a thread that takes one file after another all the way.

use std::{collections::HashSet, mem::take, sync::Mutex, time::Duration};

use super::{
    Batch, Event, Outcome, Report, Space, Summary,
    claim::{Placed, Wanted},
    devices::DevicePool,
    file::Pipeline,
    lock,
    plan::Task,
    progress::Progress,
    semaphore::PixelSemaphore,
    space,
};
use crate::{
    Net, Options,
    raw::{
        error::{RawError, Result, setting},
        output,
    },
};

/// More workers than this for each device add memory and no speed: the disk or the device is busy by then.
const MAX_WORKERS: usize = 8;

/// The pixels that may be in memory for each worker. Larger photos use fewer workers.
const WORKER_PIXELS: usize = 32_000_000;

/// A shared disk may not show one machine the locks of another, so a shard leaves unfinished files this long.
const SHARED_PATIENCE: Duration = Duration::from_secs(3600);

/// One for every two threads; and for each device that shares the work, one on it and one making ready.
fn workers(shared_devices: usize) -> usize {
    let threads = rayon::current_num_threads();
    (threads / 2).clamp(threads.min(2), MAX_WORKERS * shared_devices.max(1)).max(2 * shared_devices)
}

/// Does each round of files in turn. The devices, buffers and decoders last from one to the next.
pub fn run(
    batch: &Batch,
    mut rounds: impl Iterator<Item = Vec<Task>>,
    wanted: &Wanted,
    nets: &[Net],
    options: &Options,
    tell: &(dyn Fn(Event) + Sync),
) -> Result<Summary> {
    let (devices, progress) = (DevicePool::new(nets, &batch.devices, options, tell), Progress::new(tell));
    let memory = PixelSemaphore::new(workers(batch.devices.len()) * WORKER_PIXELS);
    let pipeline = Pipeline::new(batch, wanted, nets, memory, &devices, &progress);
    if batch.watch {
        pipeline.warm_up();
    }
    let (mut reports, mut space) = (Vec::new(), Vec::new());
    while !devices.has_ended()
        && pipeline.failed_folder().is_none()
        && let Some(tasks) = rounds.next()
    {
        sweep(batch, &tasks);
        let needed = check_space(space::needed(batch, wanted.format, &tasks), tell)?;
        let done = round(batch, tasks, &pipeline, &devices, &progress, tell);
        // A watch has no end to its files.
        if !batch.watch {
            (reports, space) = (done, needed);
        }
    }
    if let Some(folder) = pipeline.failed_folder() {
        tell(Event::Warning(&format!("the batch was stopped, because nothing can be written to {folder:?}")));
    }
    let (devices, open_seconds) = devices.finish()?;
    Ok(Summary { reports, passed_over: Vec::new(), space, devices, open_seconds })
}

fn sweep(batch: &Batch, tasks: &[Task]) {
    let (mut folders, patience) = (HashSet::new(), batch.shard.map_or(Duration::ZERO, |_| SHARED_PATIENCE));
    let firsts = tasks.iter().map(|task| &task.names.first).filter(|result| folders.insert(result.parent()));
    firsts.for_each(|result| output::sweep_older(result, patience));
}

fn check_space(disks: Vec<Space>, tell: &dyn Fn(Event)) -> Result<Vec<Space>> {
    if let Some(disk) = disks.iter().find(|disk| !disk.may_fit()) {
        return Err(setting(format!("the results will not fit: {disk}. Make room, or choose another folder with -o")));
    }
    let tight = disks.iter().filter(|disk| !disk.fits());
    tight.for_each(|disk| tell(Event::Warning(&format!("the results may not fit: {disk}"))));
    Ok(disks)
}

/// The reports are in the order of the tasks.
fn round(
    batch: &Batch,
    tasks: Vec<Task>,
    pipeline: &Pipeline,
    devices: &DevicePool,
    progress: &Progress,
    tell: &(dyn Fn(Event) + Sync),
) -> Vec<Report> {
    let reports = Mutex::new(Vec::new());
    let report = |order: usize, mut task: Task, ending: Result<(Placed, Outcome)>| {
        // The watch will see what has become of it.
        if ending.is_err() && task.has_changed() {
            return;
        }
        if let Ok((result, _)) = &ending {
            pipeline.write_sidecar(&mut task, result);
        }
        let report = task.report(ending);
        tell(Event::File(&report));
        lock(&reports).push((order, report));
    };
    let mut work = Vec::new();
    for (order, mut task) in tasks.into_iter().enumerate() {
        match task.verdict.take() {
            Some(verdict) => report(order, task, verdict.map(|kept| (kept, Outcome::Kept))),
            None => work.push((order, task)),
        }
    }

    progress.begin(work.len());
    let undone = work.len().into();
    let queue = Mutex::new(work.into_iter().enumerate());
    let next = || lock(&queue).next();
    std::thread::scope(|scope| {
        for _ in 0..workers(batch.devices.len()) {
            scope.spawn(|| {
                while let Some((index, (order, task))) = next() {
                    let ending = pipeline.run(scope, index, &task, &undone);
                    if ending.is_err() && devices.has_ended() {
                        return;
                    }
                    let is_done = !matches!(ending, Err(RawError::Interrupted));
                    progress.advance(index, 1.0);
                    report(order, task, ending);
                    if is_done {
                        progress.count_one();
                    }
                }
            });
        }
    });
    let mut reports = take(&mut *lock(&reports));
    reports.sort_by_key(|(order, _)| *order);
    reports.into_iter().map(|(_, report)| report).collect()
}
