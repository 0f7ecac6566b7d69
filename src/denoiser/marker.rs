//! A file that is there only while a driver is being tried, so that the next start knows if it killed the process.
//!
//! Its owner holds a lock on it, which the system drops when the owner dies. So a locked marker belongs to a start that
//! is under way, and an unlocked one to a start that never ended.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::DeviceError;

const PREFIX: &str = "gpu-start-";
const EXTENSION: &str = "marker";

/// Folders that were cleared for this process to leave. Its other threads run on until it has, and must mark nothing.
static CLEARED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removes its file on drop.
pub(super) struct Marker {
    path: PathBuf,
    _lock: File,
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

impl Marker {
    /// Refuses if an earlier start died, and otherwise marks this one. A folder that cannot be written guards nothing.
    pub fn place(folder: Option<&Path>) -> Result<Option<Self>, DeviceError> {
        let Some(folder) = folder else { return Ok(None) };
        // A start that ends well removes its marker before it unlocks it, hence the second look.
        let abandoned =
            |path: &PathBuf| File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok()) && path.exists();
        let left: Vec<_> =
            markers(folder, PREFIX.into()).filter(abandoned).map(|path| path.display().to_string()).collect();
        if !left.is_empty() {
            let cause = format!(
                "an earlier start died inside the graphics driver; to try it again, delete {}",
                left.join(" and ")
            );
            return Err(DeviceError::Unavailable { cause });
        }
        let cleared = CLEARED.lock().unwrap_or_else(PoisonError::into_inner);
        if cleared.iter().any(|path| path == folder) {
            return Ok(None);
        }
        Ok(Self::create(folder).inspect_err(|error| log::debug!("no marker in {}: {error}", folder.display())).ok())
    }

    fn create(folder: &Path) -> std::io::Result<Self> {
        static STARTS: AtomicUsize = AtomicUsize::new(0);
        fs::create_dir_all(folder)?;
        // It gets its real name only once it is locked. The time tells processes of different containers apart.
        let nanos = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let unlocked = folder.join(format!("{}{}-{nanos}", own_prefix(), STARTS.fetch_add(1, Ordering::Relaxed)));
        let mut marker = Self { _lock: File::create_new(&unlocked)?, path: unlocked };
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
    CLEARED.lock().unwrap_or_else(PoisonError::into_inner).push(folder.into());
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
