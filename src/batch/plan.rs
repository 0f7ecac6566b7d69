//! What a batch calls its results, and which files are its own.

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use super::{
    Batch,
    search::{self, Found, SUFFIX, has_result_name, identity, is_ours, is_raw, is_result},
};
use crate::raw::{
    Format,
    error::{RawError, Result, setting},
};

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

fn joined<const N: usize>(parts: [&OsStr; N]) -> OsString {
    parts.into_iter().collect()
}

pub fn tasks(batch: &Batch) -> Result<Vec<Task>> {
    let ((found, mut sources), single) = (search::sources(batch)?, single_file(batch)?);
    let (results, format) = match single {
        Some(file) => (vec![file.to_owned()], batch.format.or(Format::from_path(file)).unwrap_or_default()),
        None => {
            let format = batch.format.unwrap_or_default();
            (names(&found, batch.output.as_deref(), format), format)
        }
    };
    let mut files: Vec<_> = found.into_iter().zip(results).collect();
    if single.is_none() && files.iter().any(|(found, _)| has_result_name(&found.path)) {
        // Run again, a pattern such as `*.dng` also matches the results.
        let planned: HashSet<PathBuf> = files.iter().map(|(_, result)| identity(result)).collect();
        files.retain(|(found, _)| {
            let is_named_so = |path: &PathBuf| planned.contains(path) && (!batch.overwrite || is_ours(path));
            let own = Some(&found.path).filter(|path| has_result_name(path)).map(|path| identity(path));
            own.filter(is_named_so).is_none_or(|path| !sources.remove(&path))
        });
    }
    // A raw that is no result is somebody's original, even if it is no input, or is one under another letter case.
    let is_source =
        |path: &PathBuf| sources.contains(&identity(path)) || (is_raw(path) && !is_result(path) && path.is_file());
    let task = |(found, result): (Found, PathBuf)| {
        let mut task = Task { source: found.path, result, format, fault: found.fault };
        let mut written = [Some(task.result.clone()), batch.compare.then(|| task.comparison())].into_iter().flatten();
        if let Some(path) = written.find(is_source) {
            task.fault.get_or_insert(setting(format!("{} is a source, and is never overwritten", path.display())));
        }
        task
    };
    // An input that cannot be read may hide files of any shard, so each reports it.
    let is_own = |(found, _): &(Found, PathBuf)| {
        let path = || found.branch.join(found.path.file_name().unwrap_or_default());
        found.fault.is_some() || batch.shard.is_none_or(|shard| shard.holds(&path()))
    };
    Ok(files.into_iter().filter(is_own).map(task).collect())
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
    // A pattern may also match sidecars and JPEGs, which must not change the raws' names.
    let (raws, others): (Vec<usize>, Vec<usize>) = (0..found.len()).partition(|&index| is_raw(&found[index].path));
    for mark in [&extension as &dyn Fn(&Path) -> Option<OsString>, &parent] {
        let mut groups: HashMap<String, Vec<usize>> = HashMap::new();
        raws.iter().for_each(|&index| groups.entry(key(index, &stems[index])).or_default().push(index));
        for group in groups.into_values().filter(|group| group.len() > 1) {
            let marks: Vec<_> = group.iter().map(|&index| mark(&found[index].path)).collect();
            if marks.iter().any(|mark| *mark != marks[0]) {
                for (index, mark) in group.into_iter().zip(marks) {
                    stems[index].extend(mark.map(|mark| joined(["-".as_ref(), &mark])));
                }
            }
        }
    }
    let (mut taken, mut names) = (HashSet::new(), vec![PathBuf::new(); found.len()]);
    for index in raws.into_iter().chain(others) {
        let mut free = stems[index].clone();
        for number in 2.. {
            if taken.insert(key(index, &free)) {
                break;
            }
            free = joined([&stems[index], format!("-{number}").as_ref()]);
        }
        names[index] = folders[index].join(joined([&free, SUFFIX.as_ref(), ".".as_ref(), format.extension().as_ref()]));
    }
    names
}
