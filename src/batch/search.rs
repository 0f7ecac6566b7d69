//! Which files a batch's inputs stand for.

use std::{
    collections::{HashSet, VecDeque},
    fs, io,
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use super::{Batch, stamp::Stamp};
use crate::raw::{
    Format,
    error::RawError,
    source::Source,
    tags::SOFTWARE,
    tiff::{Reader, tag},
};

/// Ends the stem of a result's name.
pub const SUFFIX: &str = "-denoised";

/// Why a result is passed over.
pub const A_RESULT: &str = "it is a result of rawburn's";

/// Makers' extensions that rawler decodes but does not list.
const MORE_EXTENSIONS: [&str; 2] = ["SR2", "SRF"];

/// What cameras and editors put beside raws.
const COMPANIONS: [(&str, &[&str]); 4] = [
    ("it is a JPEG", &["jpg", "jpeg", "jpe", "mpo"]),
    ("it is a HEIF picture", &["heic", "heif", "hif"]),
    ("it is a video", &["mp4", "mov", "m4v", "avi", "mts", "m2ts", "mxf", "mkv", "mpg", "3gp", "lrv", "lrf", "braw"]),
    ("it is a sidecar", &["xmp", "acr", "pp3", "arp", "dop", "on1", "cos", "aae", "thm", "wav", "xml", "srt"]),
];

/// The most subfolders that are looked into for the sake of a hint.
const HINT_FOLDERS: usize = 1000;

/// A source, with its folder's path from the input that led to it.
#[derive(Debug)]
pub struct Found {
    pub path: PathBuf,
    pub branch: PathBuf,
    /// Whether it is an input itself, as against lying in one.
    pub is_named: bool,
    pub fault: Option<RawError>,
    /// How it was when a watch took it to be whole.
    pub stamp: Option<Stamp>,
}

#[derive(Default)]
pub struct Search {
    pub found: Vec<Found>,
    /// What else the folders hold, and why it is passed over.
    pub others: Vec<(Found, &'static str)>,
}

impl Found {
    fn new(path: PathBuf, branch: &Path) -> Self {
        Self { path, branch: branch.into(), is_named: false, fault: None, stamp: None }
    }
}

/// What the inputs hold, in order and going by names alone.
pub fn by_name(batch: &Batch) -> Search {
    let mut search = Search::default();
    let skipped = batch.output.as_ref().and_then(|output| output.canonicalize().ok());
    for input in &batch.inputs {
        if input.is_dir() {
            search.add(input, Path::new(""), batch.recursive, skipped.as_deref());
        } else {
            let fault = input.metadata().err().map(RawError::Read);
            search.found.push(Found { is_named: true, fault, ..Found::new(input.clone(), Path::new("")) });
        }
    }
    search
}

impl Search {
    /// Adds what is in a folder. Links to folders are not followed, so that no loop is.
    fn add(&mut self, folder: &Path, branch: &Path, recursive: bool, skipped: Option<&Path>) {
        let entries = match entries(folder) {
            Ok(entries) => entries,
            Err(error) => {
                let fault = Some(RawError::Read(error));
                return self.found.push(Found { fault, ..Found::new(folder.into(), branch) });
            }
        };
        for entry in entries {
            let path = entry.path();
            let reason = match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                true if skipped.is_some_and(|skipped| skipped == canonical(&path)) => continue,
                true if recursive => {
                    self.add(&path, &branch.join(entry.file_name()), recursive, skipped);
                    continue;
                }
                true => Some("it is a subfolder, which -r would search"),
                false if has_result_name(&path) && Format::from_path(&path).is_some() => Some(A_RESULT),
                false if is_raw(&path) && !path.is_dir() => None,
                false => companion(&path).or(Some("it is not named as a raw file")),
            };
            match reason {
                Some(reason) => self.others.push((Found::new(path, branch), reason)),
                None => self.found.push(Found::new(path, branch)),
            }
        }
    }

    /// Leaves each source once, and no result that lay in a folder under another name. Gives the [`canonical`] of each.
    pub fn sift(&mut self) -> HashSet<PathBuf> {
        let is_result = |it: &Found| !it.is_named && Format::from_path(&it.path).is_some() && is_ours(&it.path);
        let judged: Vec<_> = self.found.par_iter().map(|found| (is_result(found), canonical(&found.path))).collect();
        let mut sources = HashSet::new();
        for (found, (is_result, path)) in std::mem::take(&mut self.found).into_iter().zip(judged) {
            if is_result {
                self.others.push((found, A_RESULT));
            } else if sources.insert(path) {
                self.found.push(found);
            }
        }
        sources
    }
}

/// The first input that is a folder with raws in its subfolders alone, where those are not searched.
pub fn needs_recursion(batch: &Batch) -> Option<&PathBuf> {
    let is_source = |path: &Path| is_raw(path) && !has_result_name(path);
    batch.inputs.iter().filter(|input| !batch.recursive && input.is_dir()).find(|&input| {
        let mut folders = VecDeque::from([input.clone()]);
        for visited in 0..HINT_FOLDERS {
            let Some(folder) = folders.pop_front() else { break };
            for entry in entries(&folder).unwrap_or_default() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push_back(entry.path());
                } else if is_source(&entry.path()) {
                    return visited > 0;
                }
            }
        }
        false
    })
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
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    Ok(entries)
}

pub(crate) fn is_raw(path: &Path) -> bool {
    let mut known = rawler::decoders::supported_extensions().iter().chain(&MORE_EXTENSIONS);
    path.extension().is_some_and(|extension| known.any(|known| extension.eq_ignore_ascii_case(known)))
}

/// What a file is by its name, if it is of a kind that lies beside raws.
pub fn companion(path: &Path) -> Option<&'static str> {
    let extension = path.extension()?;
    let is_listed = |known: &[&str]| known.iter().any(|known| extension.eq_ignore_ascii_case(known));
    COMPANIONS.iter().find(|(_, known)| is_listed(known)).map(|(reason, _)| *reason)
}

fn has_result_name(path: &Path) -> bool {
    path.file_stem().unwrap_or_default().to_ascii_lowercase().as_encoded_bytes().ends_with(SUFFIX.as_bytes())
}

/// Whether a DNG or TIFF file says that rawburn wrote it.
fn is_ours(path: &Path) -> bool {
    let software = || Reader::new(&Source::open(path).ok()?)?.root().ok()?.directory.text(tag::SOFTWARE);
    software().is_some_and(|name| name.starts_with(SOFTWARE))
}
