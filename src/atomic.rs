//! A result is written under a hidden name and renamed once it is whole and on the disk.

mod spool;
pub mod windows;

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::NamedTempFile;

use spool::Spool;
use windows::{check_names, unlimited};

const PREFIX: &str = ".rawburn-";
const SUFFIX: &str = ".part";

/// The system refused to write a file.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub(crate) struct WriteError {
    pub path: PathBuf,
    pub cause: io::Error,
}

type Result<T> = std::result::Result<T, WriteError>;

/// A virus scanner or an indexer lets go of a file within two seconds. An editor does not.
const HELD_ATTEMPTS: usize = 20;
const HELD_PAUSE: Duration = Duration::from_millis(100);

/// Where a disk has no locks, a hidden file that has not been written for this long has no living writer.
const UNLOCKED_PATIENCE: Duration = Duration::from_secs(3600);

/// A whole file that is on the disk and has yet to take its name. It is removed on drop.
pub struct Part(NamedTempFile);

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn failure(path: &Path) -> impl FnOnce(io::Error) -> WriteError {
    |cause| WriteError { path: path.to_owned(), cause }
}

impl Part {
    /// Writes it in the folder of `path`, which is made if need be.
    pub fn write(path: &Path, fill: impl FnOnce(&mut Spool) -> io::Result<()>) -> Result<Self> {
        let attempt = || {
            check_names(path)?;
            let folder = unlimited(folder_of(path));
            fs::create_dir_all(&folder)?;
            // Opened as any new file is, since a temporary file's own permissions are private.
            let create = |path: &Path| File::create_new(path);
            let part = tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).make_in(folder, create)?;
            // The lock tells `sweep` that its writer lives. Where locks do not work, `sweep` cannot take one either.
            part.as_file().try_lock().unwrap_or_default();
            std::thread::scope(|scope| {
                let mut spool = Spool::new(scope, part.as_file())?;
                fill(&mut spool).and_then(|()| spool.flush())
            })?;
            match part.as_file().sync_all() {
                // Some network and virtual disks cannot be asked.
                Err(error) if !matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidInput) => Err(error),
                _ => Ok(Self(part)),
            }
        };
        attempt().map_err(failure(path))
    }

    /// Takes the name, in place of any file that has it.
    pub fn replace(mut self, path: &Path) -> Result<()> {
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(failure(path)(io::Error::other("something other than a file has that name")));
        }
        rename_patiently(self.0.path(), path).map_err(failure(path))?;
        self.0.disable_cleanup(true);
        // Windows lets nobody else read a file that is locked.
        drop(self);
        sync_folder(path);
        Ok(())
    }

    /// Takes the name if nothing has it, and otherwise comes back.
    #[cfg(feature = "raw")]
    pub fn take_if_free(self, path: &Path) -> Result<Option<Self>> {
        match self.0.persist_noclobber(unlimited(path)) {
            Ok(_) => sync_folder(path),
            Err(refusal) if refusal.error.kind() == ErrorKind::AlreadyExists || path.symlink_metadata().is_ok() => {
                return Ok(Some(Self(refusal.file)));
            }
            // Some disks have neither a rename that refuses to replace, nor hard links.
            Err(refusal) => Self(refusal.file).replace(path)?,
        }
        Ok(None)
    }
}

/// Replaces a file with one that is on the disk, so that a power cut leaves one or the other.
pub fn save_bytes(bytes: &[u8], path: &Path) -> Result<()> {
    Part::write(path, |file| file.write_all(bytes))?.replace(path)
}

/// Windows, and its shares on any system, refuse to replace a file that a program has open.
fn rename_patiently(from: &Path, to: &Path) -> io::Result<()> {
    /// Access denied, a sharing violation, and a lock violation.
    const WINDOWS_CODES: [Option<i32>; 3] = [Some(5), Some(32), Some(33)];
    let is_held = |error: &io::Error| {
        error.kind() == ErrorKind::ResourceBusy || (cfg!(windows) && WINDOWS_CODES.contains(&error.raw_os_error()))
    };
    for _ in 0..HELD_ATTEMPTS {
        match fs::rename(from, to) {
            Err(error) if is_held(&error) => std::thread::sleep(HELD_PAUSE),
            outcome => return outcome,
        }
    }
    Err(io::Error::new(ErrorKind::ResourceBusy, "it is open in another program, or read-only, and is left as it was"))
}

/// Makes the name last too. Not every system syncs folders, and a name that is lost is only a result to make again.
fn sync_folder(path: &Path) {
    File::open(folder_of(path)).and_then(|folder| folder.sync_all()).unwrap_or_default();
}

/// Fails if the folder of `path` can take no data, or cannot be made. It leaves nothing behind.
#[cfg(feature = "raw")]
pub fn check_folder(path: &Path) -> Result<()> {
    check_names(folder_of(path)).map_err(failure(path))?;
    let folder = path.ancestors().map(folder_of).find(|folder| folder.symlink_metadata().is_ok());
    let probe = tempfile::tempfile_in(folder.unwrap_or(folder_of(path)));
    probe.and_then(|mut file| file.write_all(&[0])).map_err(failure(path))
}

/// Removes the hidden files that killed runs have left beside this result.
#[cfg(feature = "train-pictures")]
pub fn sweep(result: &Path) {
    sweep_older(result, Duration::ZERO);
}

/// Removes the hidden files beside this result that have no living writer, and were last written `least_age` ago.
pub fn sweep_older(result: &Path, least_age: Duration) {
    for entry in fs::read_dir(folder_of(result)).into_iter().flatten().flatten() {
        let is_part = entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX));
        let is_abandoned = |metadata: fs::Metadata| {
            let age = metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
            // An empty one may be so new that its writer has yet to lock it.
            let is_old = metadata.is_file() && age >= least_age && (metadata.len() > 0 || age.as_secs() > 0);
            // Shared, since NFS gives no other lock on a file that is open for reading.
            let is_unheld = |file: File| match file.try_lock_shared() {
                Err(TryLockError::Error(_)) => age >= UNLOCKED_PATIENCE,
                outcome => outcome.is_ok(),
            };
            is_old && File::open(entry.path()).is_ok_and(is_unheld)
        };
        if is_part && entry.metadata().is_ok_and(is_abandoned) {
            fs::remove_file(entry.path()).unwrap_or_else(|error| log::warn!("{}: {error}", entry.path().display()));
        }
    }
}
