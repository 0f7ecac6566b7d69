//! A file that is there only while a driver is being tried, so that the next start knows if it killed the process.
//!
//! Its owner holds a lock on it, which the system drops when the owner dies. So a locked marker belongs to a start that
//! is under way, and an unlocked one to a start that never ended.
//!
//! One such death may be a power cut, so the next start tries again. A marker's name counts the deaths in a row that it
//! would stand for, and each further one keeps the GPU out for longer.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::DeviceError;

const PREFIX: &str = "gpu-start-";
const ATTEMPT: &str = "-attempt-";
const EXTENSION: &str = "marker";

/// How long the GPU is left alone after the first death in a row, the second and the third. After a fourth, for good.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(3600), Duration::from_secs(24 * 3600)];

/// What this process knows of a folder.
#[derive(Default)]
struct Folder {
    /// The deaths that it found there. They still count once one of its starts has succeeded, since the next may be the
    /// one that kills.
    deaths: usize,
    /// It was cleared for the process to leave. Other threads run on until it has, and must mark nothing.
    cleared: bool,
}

fn folders() -> MutexGuard<'static, BTreeMap<PathBuf, Folder>> {
    static FOLDERS: Mutex<BTreeMap<PathBuf, Folder>> = Mutex::new(BTreeMap::new());
    FOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes its file on drop.
pub(super) struct Marker {
    path: PathBuf,
    _lock: File,
    /// Those of earlier starts that died.
    abandoned: Vec<PathBuf>,
}

fn markers(folder: &Path, prefix: String) -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(move |path| {
        let named = path.file_name().and_then(|name| name.to_str()).is_some_and(|name| name.starts_with(&prefix));
        named && path.extension().is_some_and(|extension| extension == EXTENSION)
    })
}

fn own_prefix() -> String {
    format!("{PREFIX}{}-", std::process::id())
}

/// How many starts in a row an abandoned marker stands for. Release 0.1.0 wrote no number.
fn deaths(marker: &Path) -> usize {
    let number = marker.file_stem().and_then(|stem| stem.to_str()?.rsplit_once(ATTEMPT)?.1.parse().ok());
    number.unwrap_or(1).clamp(1, PAUSES.len() + 1)
}

/// How much longer an abandoned marker keeps the GPU out. A date in the future says nothing, and keeps nobody out.
fn pause_left(marker: &Path) -> Duration {
    let age = fs::metadata(marker).ok().and_then(|file| file.modified().ok()?.elapsed().ok());
    PAUSES.get(deaths(marker) - 1).map_or(Duration::MAX, |pause| pause.saturating_sub(age.unwrap_or(Duration::MAX)))
}

fn refuse_if_paused(abandoned: &[PathBuf]) -> Result<(), DeviceError> {
    let until = match abandoned.iter().map(|path| pause_left(path)).max().unwrap_or_default() {
        Duration::ZERO => return Ok(()),
        Duration::MAX => String::new(),
        left => format!("wait {} minutes or ", left.as_secs() / 60 + 1),
    };
    let deaths = abandoned.iter().map(|path| deaths(path)).max().unwrap_or_default();
    let files = abandoned.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" and ");
    let cause =
        format!("{deaths} starts in a row died inside the graphics driver; to try it again, {until}delete {files}");
    Err(DeviceError::Unavailable { cause })
}

impl Marker {
    /// Refuses while earlier deaths keep the GPU out, and otherwise marks this start. A folder that cannot be written
    /// guards nothing.
    pub fn place(folder: Option<&Path>) -> Result<Option<Self>, DeviceError> {
        let Some(folder) = folder else { return Ok(None) };
        // A start that ends well removes its marker before it unlocks it, hence the second look.
        let is_abandoned =
            |path: &PathBuf| File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok()) && path.exists();
        let abandoned: Vec<_> = markers(folder, PREFIX.into()).filter(is_abandoned).collect();
        refuse_if_paused(&abandoned)?;
        let mut folders = folders();
        let known = folders.entry(folder.into()).or_default();
        if known.cleared {
            return Ok(None);
        }
        known.deaths = abandoned.iter().map(|path| deaths(path)).fold(known.deaths, usize::max);
        let marker = Self::create(folder, known.deaths + 1, abandoned);
        Ok(marker.inspect_err(|error| log::debug!("no marker in {}: {error}", folder.display())).ok())
    }

    /// Ends a start that went as far as a start goes, which clears the driver of the earlier deaths. Listing adapters or
    /// opening one proves too little, since most crashes come while kernels are built.
    pub fn succeed(self) {
        self.abandoned.iter().for_each(|path| drop(fs::remove_file(path)));
    }

    fn create(folder: &Path, attempt: usize, abandoned: Vec<PathBuf>) -> std::io::Result<Self> {
        static STARTS: AtomicUsize = AtomicUsize::new(0);
        fs::create_dir_all(folder)?;
        // It gets its real name only once it is locked. The time tells processes of different containers apart.
        let nanos = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let start = STARTS.fetch_add(1, Ordering::Relaxed);
        let unlocked = folder.join(format!("{}{start}-{nanos}{ATTEMPT}{attempt}", own_prefix()));
        let mut marker = Self { _lock: File::create_new(&unlocked)?, path: unlocked, abandoned };
        marker._lock.lock()?;
        let path = marker.path.with_extension(EXTENSION);
        fs::rename(&marker.path, &path)?;
        marker.path = path;
        Ok(marker)
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // It is gone already if `clear_own` came first.
        fs::remove_file(&self.path).ok();
    }
}

/// Removes this process's markers, for good.
pub(super) fn clear_own(folder: &Path) {
    folders().entry(folder.into()).or_default().cleared = true;
    markers(folder, own_prefix()).for_each(|path| drop(fs::remove_file(path)));
}

#[cfg(all(test, feature = "raw"))]
mod tests {
    use super::*;

    #[test]
    fn a_start_that_follows_the_clearing_leaves_no_marker() {
        let folder = tempfile::tempdir().unwrap();
        let (place, count) =
            (|| Marker::place(Some(folder.path())).unwrap(), || fs::read_dir(&folder).unwrap().count());
        let _before = place();
        assert_eq!(count(), 1);
        clear_own(folder.path());
        let _after = place();
        assert_eq!(count(), 0);
    }
}
