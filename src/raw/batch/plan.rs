//! Which files a batch reads, and what it calls their results.

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs,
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

const SUFFIX: &str = "-denoised";

/// Makers' extensions that rawler decodes but does not list.
const MORE_EXTENSIONS: [&str; 2] = ["SR2", "SRF"];

/// One file of a batch.
#[derive(Debug)]
pub struct Task {
    pub source: PathBuf,
    pub result: PathBuf,
    pub format: Format,
    /// Why it cannot be done, where that is plain already.
    pub fault: Option<RawError>,
}

impl Task {
    pub fn comparison(&self) -> PathBuf {
        self.result.with_file_name(joined([self.result.file_stem().unwrap_or_default(), "-compare.png".as_ref()]))
    }
}

/// A source, with its folder's path from the input that led to it.
struct Found {
    path: PathBuf,
    branch: PathBuf,
    fault: Option<RawError>,
}

fn joined<const N: usize>(parts: [&OsStr; N]) -> OsString {
    parts.into_iter().collect()
}

pub fn tasks(batch: &Batch) -> Result<Vec<Task>> {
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
    found.retain(|found| sources.insert(identity(&found.path)));
    if found.is_empty() {
        let hint = if batch.recursive { "" } else { ", and subfolders without --recursive" };
        return Err(setting(format!("no raw files were found; results of rawburn are passed over{hint}")));
    }

    let (results, format) = match single_file(batch)? {
        Some(file) => (vec![file.to_owned()], batch.format.or(Format::from_path(file)).unwrap_or_default()),
        None => {
            let format = batch.format.unwrap_or_default();
            (names(&found, batch.output.as_deref(), format), format)
        }
    };
    let task = |(found, result): (Found, PathBuf)| {
        let mut task = Task { source: found.path, result, format, fault: found.fault };
        let mut written = [Some(task.result.clone()), batch.compare.then(|| task.comparison())].into_iter().flatten();
        if let Some(path) = written.find(|path| sources.contains(&identity(path))) {
            task.fault.get_or_insert(setting(format!("{} is a source, and is never overwritten", path.display())));
        }
        task
    };
    Ok(found.into_iter().zip(results).map(task).collect())
}

/// What a path names, however it is spelt, and even by way of folders that are yet to be made.
fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let (Some(parent), Some(last)) = (path.parent(), path.components().next_back()) else {
            return std::env::current_dir().unwrap_or_default();
        };
        let mut path = identity(parent);
        if last == std::path::Component::ParentDir {
            path.pop();
        } else {
            path.push(last);
        }
        path.canonicalize().unwrap_or(path)
    })
}

/// The output, if it names one file and not a folder.
fn single_file(batch: &Batch) -> Result<Option<&Path>> {
    let Some(output) = batch.output.as_deref() else { return Ok(None) };
    let last = output.as_os_str().as_encoded_bytes().last();
    if output.is_dir() || last.is_some_and(|&byte| std::path::is_separator(byte.into())) {
        return Ok(None);
    }
    let one_source = matches!(&batch.inputs[..], [input] if !input.is_dir());
    let named = Format::from_path(output).is_some();
    let shown = output.display();
    match (one_source, output.extension().is_some() || output.exists()) {
        (true, true) if named || batch.format.is_some() => Ok(Some(output)),
        (true, true) => Err(setting(format!("{shown} names no format: give --format, or end a folder's name with /"))),
        (false, _) if named || output.exists() => {
            Err(setting(format!("{shown} names one file, but the results of several inputs need a folder")))
        }
        _ => Ok(None),
    }
}

/// Adds the raws in a folder, in order of name. Links to folders are not followed, so that no loop is.
fn search(folder: &Path, branch: &Path, recursive: bool, skipped: Option<&Path>, found: &mut Vec<Found>) {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut entries = match entries {
        Ok(entries) => entries,
        Err(error) => {
            return found.push(Found {
                path: folder.into(),
                branch: branch.into(),
                fault: Some(RawError::Read(error)),
            });
        }
    };
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if recursive && skipped.is_none_or(|skipped| skipped != identity(&path)) {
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

/// By its name, or by its tags if it was given another.
fn is_result(path: &Path) -> bool {
    let software = || Reader::new(&Source::open(path).ok()?)?.root().ok()?.directory.text(tag::SOFTWARE);
    let stem = path.file_stem().unwrap_or_default().to_ascii_lowercase();
    Format::from_path(path) == Some(Format::Dng)
        && (stem.as_encoded_bytes().ends_with(SUFFIX.as_bytes())
            || software().is_some_and(|name| name.starts_with(SOFTWARE)))
}

/// `<stem>-denoised`. Sources that would share a name also get their extension, or folder, or failing those a number.
fn names(found: &[Found], output: Option<&Path>, format: Format) -> Vec<PathBuf> {
    let folder = |found: &Found| match output {
        Some(output) => output.join(&found.branch),
        None => found.path.parent().unwrap_or(Path::new("")).to_owned(),
    };
    let folders: Vec<PathBuf> = found.iter().map(folder).collect();
    let places: Vec<PathBuf> = folders.iter().map(|folder| identity(folder)).collect();
    // Many file systems ignore letter case, and some refuse names that are not text.
    let key = |index: usize, stem: &OsStr| places[index].join(stem).to_string_lossy().to_lowercase();
    let mut stems: Vec<OsString> =
        found.iter().map(|found| found.path.file_stem().unwrap_or_default().into()).collect();
    let extension = |path: &Path| path.extension().map(OsStr::to_ascii_lowercase);
    let parent = |path: &Path| Some(identity(path.parent()?).file_name()?.to_owned());
    for mark in [&extension as &dyn Fn(&Path) -> Option<OsString>, &parent] {
        let mut groups: HashMap<String, Vec<usize>> = HashMap::new();
        (0..found.len()).for_each(|index| groups.entry(key(index, &stems[index])).or_default().push(index));
        for group in groups.into_values().filter(|group| group.len() > 1) {
            let marks: Vec<_> = group.iter().map(|&index| mark(&found[index].path)).collect();
            if marks.iter().any(|mark| *mark != marks[0]) {
                for (index, mark) in group.into_iter().zip(marks) {
                    stems[index].extend(mark.map(|mark| joined(["-".as_ref(), &mark])));
                }
            }
        }
    }
    let mut taken = HashSet::new();
    let name = |(index, stem): (usize, OsString)| {
        let mut free = stem.clone();
        for number in 2.. {
            if taken.insert(key(index, &free)) {
                break;
            }
            free = joined([&stem, format!("-{number}").as_ref()]);
        }
        folders[index].join(joined([&free, SUFFIX.as_ref(), ".".as_ref(), format.extension().as_ref()]))
    };
    stems.into_iter().enumerate().map(name).collect()
}
