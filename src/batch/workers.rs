//! Runs a batch. Each worker is a thread that takes one file after another all the way.

use std::{collections::HashSet, mem::take, sync::Mutex, time::Duration};

use super::{
    Batch, Event, Outcome, Report, Summary,
    claim::{Placed, Wanted},
    devices::DevicePool,
    file::Pipeline,
    lock,
    plan::Task,
    progress::Progress,
    semaphore::PixelSemaphore,
};
use crate::{
    Net, Options,
    raw::{error::Result, output},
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

pub fn run(
    batch: &Batch,
    tasks: Vec<Task>,
    wanted: &Wanted,
    nets: &[Net],
    options: &Options,
    tell: &(dyn Fn(Event) + Sync),
) -> Result<Summary> {
    let (mut folders, patience) = (HashSet::new(), batch.shard.map_or(Duration::ZERO, |_| SHARED_PATIENCE));
    let firsts = tasks.iter().map(|task| &task.names.first).filter(|result| folders.insert(result.parent()));
    firsts.for_each(|result| output::sweep_older(result, patience));
    let reports = Mutex::new(Vec::new());
    let report = |order: usize, task: Task, ending: Result<(Placed, Outcome)>| {
        let report = to_report(task, ending);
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

    let workers = workers(batch.devices.len());
    let (devices, progress) = (DevicePool::new(nets, &batch.devices, options, tell), Progress::new(work.len(), tell));
    let pipeline =
        Pipeline::new(batch, wanted, nets, PixelSemaphore::new(workers * WORKER_PIXELS), &devices, &progress);
    let queue = Mutex::new(work.into_iter().enumerate());
    let next = || lock(&queue).next();
    std::thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(|| {
                while let Some((index, (order, task))) = next() {
                    let ending = pipeline.run(scope, index, &task);
                    if ending.is_err() && devices.has_ended() {
                        return;
                    }
                    progress.advance(index, 1.0);
                    report(order, task, ending);
                }
            });
        }
    });

    if let Some(folder) = pipeline.failed_folder() {
        tell(Event::Warning(&format!("the batch was stopped, because nothing can be written to {folder:?}")));
    }
    let (devices, open_seconds) = devices.finish()?;
    let mut reports = take(&mut *lock(&reports));
    reports.sort_by_key(|(order, _)| *order);
    Ok(Summary { reports: reports.into_iter().map(|(_, report)| report).collect(), devices, open_seconds })
}

fn to_report(task: Task, ending: Result<(Placed, Outcome)>) -> Report {
    let (result, outcome, mut warnings) = match ending {
        Ok((placed, outcome)) => (placed.path, outcome, task.warning.into_iter().chain(placed.warning).collect()),
        Err(error) => (task.names.first, Outcome::Failed(error), Vec::new()),
    };
    if let Outcome::Written(written) = &outcome {
        warnings.extend(written.warnings.iter().cloned());
    }
    Report { source: task.source, result, outcome, warnings }
}
