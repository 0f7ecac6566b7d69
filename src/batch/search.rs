//! Which files a batch's inputs stand for.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use super::Batch;
use crate::raw::{
    Format,
    error::{RawError, Result, setting},
    source::Source,
    tags::SOFTWARE,
    tiff::{Reader, tag},
};

/// Ends the stem of a result's name.
pub const SUFFIX: &str = "-denoised";

/// Makers' extensions that rawler decodes but does not list.
const MORE_EXTENSIONS: [&str; 2] = ["SR2", "SRF"];

/// A source, with its folder's path from the input that led to it.
#[derive(Debug)]
pub struct Found {
    pub path: PathBuf,
    pub branch: PathBuf,
    pub fault: Option<RawError>,
}

/// Each source once, in order, and the [`canonical`] of each.
pub fn sources(batch: &Batch) -> Result<(Vec<Found>, HashSet<PathBuf>)> {
    let mut found = Vec::new();
    let skipped = batch.output.as_ref().and_then(|output| output.canonicalize().ok());
    for input in &batch.inputs {
        if input.is_dir() {
            search(input, Path::new(""), batch.recursive, skipped.as_deref(), &mut found);
        } else {
            let fault = input.metadata().err().map(RawError::Read);
            found.push(Found { path: input.clone(), branch: PathBuf::new(), fault });
        }
    }
    let mut sources = HashSet::new();
    found.retain(|found| sources.insert(canonical(&found.path)));
    if found.is_empty() {
        let hint = if batch.recursive { "" } else { ", and subfolders without --recursive" };
        return Err(setting(format!("no raw files were found; results of rawburn are passed over{hint}")));
    }
    Ok((found, sources))
}

/// What a path names, however it is spelt, and even by way of folders that are yet to be made.
pub fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let (Some(parent), Some(last)) = (path.parent(), path.components().next_back()) else {
            return std::env::current_dir().unwrap_or_default();
        };
        let mut path = canonical(parent);
        if last == std::path::Component::ParentDir {
            path.pop();
        } else {
            path.push(last);
        }
        path.canonicalize().unwrap_or(path)
    })
}

/// What is not hidden in a folder, in order of name.
pub fn entries(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    Ok(entries)
}

/// Adds the raws in a folder. Links to folders are not followed, so that no loop is.
fn search(folder: &Path, branch: &Path, recursive: bool, skipped: Option<&Path>, found: &mut Vec<Found>) {
    let entries = match entries(folder) {
        Ok(entries) => entries,
        Err(error) => {
            return found.push(Found {
                path: folder.into(),
                branch: branch.into(),
                fault: Some(RawError::Read(error)),
            });
        }
    };
    for entry in entries {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if recursive && skipped.is_none_or(|skipped| skipped != canonical(&path)) {
                search(&path, &branch.join(entry.file_name()), recursive, skipped, found);
            }
        } else if is_raw(&path) && !path.is_dir() && !is_result(&path) {
            found.push(Found { path, branch: branch.into(), fault: None });
        }
    }
}

pub(crate) fn is_raw(path: &Path) -> bool {
    let mut known = rawler::decoders::supported_extensions().iter().chain(&MORE_EXTENSIONS);
    path.extension().is_some_and(|extension| known.any(|known| extension.eq_ignore_ascii_case(known)))
}

/// Whether a raw is a result: by its name, or by its tags if it was given another.
fn is_result(path: &Path) -> bool {
    Format::from_path(path) == Some(Format::Dng) && (has_result_name(path) || is_ours(path))
}

fn has_result_name(path: &Path) -> bool {
    path.file_stem().unwrap_or_default().to_ascii_lowercase().as_encoded_bytes().ends_with(SUFFIX.as_bytes())
}

/// Whether a DNG or TIFF file says that rawburn wrote it.
fn is_ours(path: &Path) -> bool {
    let software = || Reader::new(&Source::open(path).ok()?)?.root().ok()?.directory.text(tag::SOFTWARE);
    software().is_some_and(|name| name.starts_with(SOFTWARE))
}
