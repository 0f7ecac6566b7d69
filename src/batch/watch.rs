//! Finds the files that arrive while a batch runs. It looks again and again, since cards and network disks send no word.

use std::{
    collections::HashMap,
    fs,
    mem::take,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use super::{
    Batch, Event,
    partial::Partial,
    search::{self, Found},
    sidecars::SidecarIndex,
    stamp::Stamp,
};
use crate::raw::{
    error::{Result, setting},
    header::Header,
};

/// The least pause between two looks. A large tree gets a longer one, so that looking takes a tenth of the time.
const PAUSE: Duration = Duration::from_millis(500);
const PAUSES_A_LOOK: u32 = 9;

/// How often a pause looks for a request to stop.
const TICK: Duration = Duration::from_millis(50);

/// How long a file must stay as it is before it is taken. FAT counts time in steps of two seconds.
const WHOLE: Duration = Duration::from_secs(2);

/// The same where its header cannot be read. It then fails, and is taken again if it changes.
const BROKEN: Duration = Duration::from_secs(10);

/// The same where it looks unfinished and yet might decode.
const UNFINISHED: Duration = Duration::from_secs(60);

/// A file that is there now.
struct Seen {
    stamp: Option<Stamp>,
    sidecars: Vec<Option<Stamp>>,
    since: Instant,
    /// How long it must stay unchanged, as far as is known; `None` once it has been taken.
    patience: Option<Duration>,
    /// How it was when it was last taken, if that may not have been all of it.
    partial: Option<Partial>,
}

pub struct Watcher<'a> {
    batch: &'a Batch,
    /// The one result's name, if the user chose it.
    single: Option<&'a Path>,
    tell: &'a dyn Fn(Event),
    seen: HashMap<PathBuf, Seen>,
    next_look: Instant,
}

impl<'a> Watcher<'a> {
    /// An input must be there at the start, so that a slip in its name is not waited on. It may then come and go.
    pub fn new(batch: &'a Batch, single: Option<&'a Path>, tell: &'a dyn Fn(Event)) -> Result<Self> {
        for input in &batch.inputs {
            input.metadata().map_err(|error| setting(format!("cannot watch {}: {error}", input.display())))?;
        }
        Ok(Self { batch, single, tell, seen: HashMap::new(), next_look: Instant::now() })
    }

    /// Waits for files that are whole, and that are new or have changed, or whose sidecars have. `None` once the batch
    /// is to stop.
    pub fn arrivals(&mut self) -> Option<Vec<Found>> {
        while !self.batch.is_stopped() {
            let started = Instant::now();
            if started < self.next_look {
                thread::sleep(TICK);
                continue;
            }
            let ready = self.look();
            self.next_look = Instant::now() + PAUSE.max(started.elapsed() * PAUSES_A_LOOK);
            if !ready.is_empty() {
                return Some(ready);
            }
        }
        None
    }

    fn look(&mut self) -> Vec<Found> {
        let (mut before, mut index, mut ready) = (take(&mut self.seen), SidecarIndex::default(), Vec::new());
        for mut found in search::by_name(self.batch).found {
            let stamp = Stamp::of(&found.path);
            if stamp.is_none() || self.seen.contains_key(&found.path) {
                continue;
            }
            let sidecars: Vec<_> = index.find(&found.path).iter().map(|path| Stamp::of(path)).collect();
            let mut seen = match before.remove(&found.path) {
                Some(seen) if seen.stamp == stamp && seen.sidecars == sidecars => seen,
                earlier => {
                    let partial = earlier.and_then(|seen| seen.partial);
                    Seen { stamp, sidecars, since: Instant::now(), patience: Some(WHOLE), partial }
                }
            };
            if seen.patience.is_some()
                && let Some(partial) = seen.partial.take_if(|partial| partial.has_grown(&found.path))
            {
                self.withdraw(&found, &partial);
            }
            let is_due = |seen: &Seen| seen.patience.is_some_and(|patience| seen.since.elapsed() >= patience);
            let header = is_due(&seen).then(|| Header::read(&found.path).ok());
            if let Some(header) = &header {
                seen.patience = Some(match header {
                    Some(header) if header.is_unfinished() => UNFINISHED,
                    Some(header) if header.is_recognised => WHOLE,
                    _ => BROKEN,
                });
            }
            let path = found.path.clone();
            if let Some(header) = header.filter(|_| is_due(&seen)) {
                let is_in_doubt = header.is_some_and(|header| header.is_open_ended || header.is_unfinished());
                seen.partial = is_in_doubt.then(|| Partial::of(&path)).flatten();
                (seen.patience, found.stamp) = (None, stamp);
                ready.push(found);
            }
            self.seen.insert(path, seen);
        }
        ready
    }

    /// Removes what was made of the part, which frees its name for the whole.
    fn withdraw(&self, found: &Found, partial: &Partial) {
        let mirrored = |output: &PathBuf| output.join(&found.branch).join(found.path.file_name().unwrap_or_default());
        let named = self.single.map(Into::into).or_else(|| self.batch.output.as_ref().map(mirrored));
        for result in partial.results(named.as_ref().unwrap_or(&found.path)) {
            let fate = fs::remove_file(&result)
                .map_or_else(|error| format!("cannot be removed: {error}"), |()| "is removed".into());
            let (result, source) = (result.display(), found.path.display());
            (self.tell)(Event::Warning(&format!("{result} was made before all of {source} had arrived, and {fate}")));
        }
    }
}
