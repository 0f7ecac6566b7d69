//! A result is written under a hidden name and renamed when it is whole.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
    time::Duration,
};

use crate::raw::error::{RawError, Result};

const PREFIX: &str = ".rawburn-";
const SUFFIX: &str = ".part";

/// Gathers a few compressed tiles into each system call.
const BUFFER_BYTES: usize = 1 << 20;

/// What to do about a file that has the result's name.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Replace,
    Refuse,
}

pub type Sink<'a> = BufWriter<&'a File>;

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn write(path: &Path, existing: Existing, fill: impl FnOnce(&mut Sink) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other("something other than a file has that name"));
        }
        fs::create_dir_all(folder_of(path))?;
        // Opened as any new file is, since a temporary file's own permissions are private.
        let create = |path: &Path| File::create_new(path);
        let part = tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).make_in(folder_of(path), create)?;
        // The lock tells `sweep` that its writer lives. Where locks do not work, `sweep` cannot take one either.
        part.as_file().try_lock().unwrap_or_default();
        let mut sink = BufWriter::with_capacity(BUFFER_BYTES, part.as_file());
        fill(&mut sink)?;
        sink.flush()?;
        drop(sink);
        check_closing(part.as_file())?;
        let named = match existing {
            Existing::Replace => part.persist(path),
            // Some disks have neither a rename that refuses to replace, nor hard links.
            Existing::Refuse => part.persist_noclobber(path).or_else(|refusal| match path.symlink_metadata() {
                Err(absent) if absent.kind() == io::ErrorKind::NotFound => refusal.file.persist(path),
                _ => Err(refusal),
            }),
        };
        named.map(drop).map_err(|refusal| refusal.error)
    };
    attempt().map_err(|cause| RawError::Write { path: path.to_owned(), cause })
}

/// A network disk may report that it is full only when a file is closed, and dropping a `File` discards that.
#[cfg(unix)]
fn check_closing(file: &File) -> io::Result<()> {
    let copy = std::os::fd::IntoRawFd::into_raw_fd(file.try_clone()?);
    // SAFETY: nothing else owns this descriptor.
    if unsafe { libc::close(copy) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(unix))]
fn check_closing(_: &File) -> io::Result<()> {
    Ok(())
}

/// Removes the hidden files that killed runs have left beside this result.
#[cfg(feature = "train")]
pub fn sweep(result: &Path) {
    sweep_older(result, Duration::ZERO);
}

/// Removes the hidden files beside this result that have no living writer, and were last written `least_age` ago.
pub fn sweep_older(result: &Path, least_age: Duration) {
    for entry in fs::read_dir(folder_of(result)).into_iter().flatten().flatten() {
        let is_part = entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX));
        // An empty one may be so new that its writer has yet to lock it.
        let is_old = |metadata: fs::Metadata| {
            let age = metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
            metadata.is_file() && age >= least_age && (metadata.len() > 0 || age.as_secs() > 0)
        };
        if is_part
            && entry.metadata().is_ok_and(is_old)
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            fs::remove_file(entry.path()).unwrap_or_else(|error| log::warn!("{}: {error}", entry.path().display()));
        }
    }
}
