//! What a batch would do. Nothing is written, no device is opened and no picture is decoded.

use std::collections::HashSet;

use rayon::prelude::*;

use super::{
    Batch, Event, Outcome, Summary,
    claim::{Claim, Placed, Wanted},
    lookup::identify,
    plan::{Plan, Task},
    search::is_raw,
    space,
};
use crate::raw::{
    error::{RawError, Result},
    header::Header,
};

/// The old formats that have no header are all longer than this.
const LEAST_UNMARKED_BYTES: u64 = 60_000;

pub fn run(batch: &Batch, plan: Plan, wanted: &Wanted, tell: &(dyn Fn(Event) + Sync)) -> Summary {
    let Plan { mut tasks, passed_over } = plan;
    let foresee = |task: &mut Task| {
        if task.verdict.is_some() {
            return 0;
        }
        let foreseen = if batch.is_stopped() { Err(RawError::Interrupted) } else { foresee(batch, wanted, task) };
        let bytes = foreseen.as_ref().map_or(0, |(bytes, _)| *bytes);
        task.verdict = foreseen.map(|(_, kept)| kept).transpose();
        bytes
    };
    let sizes: Vec<u64> = tasks.par_iter_mut().map(foresee).collect();
    let (space, mut names) = (space::needed(batch, wanted.format, &tasks), HashSet::new());
    let report = |(mut task, bytes): (Task, u64)| {
        let ending = match task.verdict.take() {
            Some(verdict) => verdict.map(|kept| (kept, Outcome::Kept)),
            None => {
                // A copy of the photo may come first.
                let (path, is_new) = (task.names.first.clone(), names.insert(task.names.first.clone()));
                let outcome = if is_new { Outcome::WouldWrite { bytes } } else { Outcome::Kept };
                Ok((Placed { path, is_new, warning: None }, outcome))
            }
        };
        let report = task.report(ending);
        tell(Event::File(&report));
        report
    };
    let reports = tasks.into_iter().zip(sizes).map(report).collect();
    Summary { reports, passed_over, space, devices: Vec::new(), open_seconds: 0.0 }
}

/// The size of a photo's result, and the one that it would keep.
fn foresee(batch: &Batch, wanted: &Wanted, task: &Task) -> Result<(u64, Option<Placed>)> {
    let header = Header::read(&task.source)?;
    let is_long = || task.source.metadata().is_ok_and(|metadata| metadata.len() >= LEAST_UNMARKED_BYTES);
    if !(header.is_recognised || (is_raw(&task.source) && is_long())) {
        return Err(RawError::NotRaw);
    }
    let identity = task.names.first.exists().then(|| identify(&task.source)).flatten();
    let finished = |identity| Claim::new(wanted, &identity, task.names.clone(), task.is_vouched).finished();
    Ok((space::estimate(&header, batch, wanted.format), identity.map(finished).transpose()?.flatten()))
}
