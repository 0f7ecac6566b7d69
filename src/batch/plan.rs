//! Which files a batch has to do, and where each result goes.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::atomic::Ordering::Relaxed,
};

use rayon::prelude::*;

use super::{
    Batch,
    claim::{Claim, Placed, Wanted},
    lookup::{Lookup, evidence, identify},
    names::{self, Input, Names, Numbers, folded_stem, folder_of, result_base, stems_within},
    search::{self, Found, canonical},
};
use crate::{
    Net,
    raw::{
        Format,
        error::{RawError, Result, setting},
        provenance::{Fingerprint, Stored},
    },
};

/// One file of a batch.
pub struct Task {
    pub source: PathBuf,
    pub names: Names,
    /// Whether the file under the first name was found to be this photo's result.
    pub is_vouched: bool,
    /// The result that it keeps, or why it cannot be done, where that is plain already.
    pub verdict: Option<Result<Placed>>,
    /// Why its result does not get the usual name, where that is no matter of course.
    pub warning: Option<String>,
}

impl Task {
    fn new(source: &Path, names: Names) -> Self {
        Self { source: source.into(), names, is_vouched: false, verdict: None, warning: None }
    }

    /// For a photo whose own result has the first name.
    fn vouched(source: &Path, names: Names, wanted: &Wanted) -> Self {
        let finished = |identity| Claim::new(wanted, &identity, names.clone(), true).finished().transpose();
        let verdict = if wanted.overwrite { None } else { identify(source).and_then(finished) };
        Self { is_vouched: true, verdict, ..Self::new(source, names) }
    }
}

pub fn tasks(batch: &Batch, nets: &[Net]) -> Result<(Vec<Task>, Wanted)> {
    let ((mut found, mut sources), single) = (search::sources(batch)?, single_file(batch)?);
    let format = batch.format.or(single.and_then(Format::from_path)).unwrap_or_default();
    let wanted = Wanted::new(batch, format, nets);
    // An input that cannot be read may hide files of any shard, so each reports it.
    let is_own = |found: &Found| {
        let path = || found.branch.join(found.path.file_name().unwrap_or_default());
        found.fault.is_some() || batch.shard.is_none_or(|shard| shard.holds(&path()))
    };
    if let Some(result) = single {
        let task = found.pop().filter(is_own).map(|found| named(found, result, &sources, &wanted));
        return Ok((task.into_iter().collect(), wanted));
    }
    let mut inputs = names::assign(found, batch.output.as_deref(), format);
    let results = results_among(&inputs, format);
    inputs.retain(|input| !(results.contains(&input.found.path) && sources.remove(&canonical(&input.found.path))));

    let own: Vec<&Input> = inputs.iter().filter(|input| is_own(&input.found)).collect();
    let mut tasks = resumed(batch, &own, &Lookup::new(&wanted, &inputs, &sources), &wanted);
    name_the_rest(&mut tasks, &own, Numbers::after(&inputs), &sources, &wanted);
    let finish = |(task, input): (Option<Task>, Input)| {
        let task = task.expect("every photo has been given a name");
        Task { verdict: input.found.fault.map(Err).or(task.verdict), ..task }
    };
    let own = inputs.into_iter().filter(|input| is_own(&input.found));
    Ok((tasks.into_iter().zip(own).map(finish).collect(), wanted))
}

fn is_a_source(path: &Path) -> RawError {
    setting(format!("{} is a source, and is never overwritten", path.display()))
}

/// For a result whose name the user chose, which is evidence enough where the file there offers none.
fn named(found: Found, result: &Path, sources: &HashSet<PathBuf>, wanted: &Wanted) -> Task {
    let task = Task::new(&found.path, Names { first: result.into(), others: None });
    let fault = found.fault.or_else(|| sources.contains(&canonical(result)).then(|| is_a_source(result)));
    match Stored::read(result) {
        _ if fault.is_some() => Task { verdict: fault.map(Err), ..task },
        Stored::Ours(stored)
            if (wanted.overwrite && stored.record().is_none())
                || identify(&found.path).is_some_and(|own| evidence(&found.path, &own, &stored).is_some()) =>
        {
            Task::vouched(&found.path, task.names, wanted)
        }
        _ => task,
    }
}

/// The inputs that are results of other inputs: run again, a pattern such as `*.dng` matches those too.
fn results_among(inputs: &[Input], format: Format) -> HashSet<PathBuf> {
    let mut by_place: HashMap<PathBuf, Vec<(&Path, String)>> = HashMap::new();
    for path in inputs.iter().map(|input| &input.found.path) {
        if let Some(base) = result_base(path, format) {
            by_place.entry(canonical(folder_of(path))).or_default().push((path, base));
        }
    }
    let mut results = HashSet::new();
    for (place, candidates) in by_place {
        let photos = || inputs.iter().filter(|input| input.place == place).map(|input| &input.found.path);
        let stems: HashSet<String> = photos().map(|path| folded_stem(path)).collect();
        let mut data: Option<HashSet<String>> = None;
        let all_data = || photos().filter_map(|path| Some(identify(path)?.fingerprint.data)).collect();
        for (path, base) in candidates {
            let is_named_so = stems_within(&base).any(|stem| stems.contains(stem));
            let is_result = match Stored::read(path) {
                Stored::Empty => is_named_so,
                Stored::Ours(stored) => {
                    let source = stored.record().map(|record| &record.source.data);
                    is_named_so || source.is_some_and(|source| data.get_or_insert_with(all_data).contains(source))
                }
                _ => false,
            };
            results.extend(is_result.then(|| path.to_owned()));
        }
    }
    results
}

/// A task for each photo that has a result of its own, finished or not.
fn resumed(batch: &Batch, inputs: &[&Input], lookup: &Lookup, wanted: &Wanted) -> Vec<Option<Task>> {
    let vouched = |input: &Input, path| Task::vouched(&input.found.path, input.names_from(path), wanted);
    // Nearly every result of a finished folder is just as wanted, under the name that it would be given now.
    let as_planned = |input: &Input| {
        let identity = (!wanted.overwrite && input.planned.is_file()).then(|| identify(&input.found.path))??;
        let names = Names { first: input.planned.clone(), others: None };
        let placed = Claim::new(wanted, &identity, names.clone(), false).finished().ok()??;
        placed.warning.is_none().then(|| Task { verdict: Some(Ok(placed)), ..Task::new(&input.found.path, names) })
    };
    let is_running = || !batch.stop.load(Relaxed);
    let by_name = |input: &&Input| {
        is_running().then(|| as_planned(input).or_else(|| Some(vouched(input, lookup.by_name(input)?))))?
    };
    let mut tasks: Vec<Option<Task>> = inputs.par_iter().map(by_name).collect();

    let (lacking, photos): (Vec<usize>, Vec<&Input>) =
        inputs.iter().enumerate().filter(|(at, _)| tasks[*at].is_none()).map(|(at, input)| (at, *input)).unzip();
    if !photos.is_empty() && is_running() {
        let path =
            |(task, input): (&Option<Task>, &&Input)| Some(input.place.join(task.as_ref()?.names.first.file_name()?));
        let claimed = tasks.iter().zip(inputs).filter_map(path).collect();
        let tree = batch.output.as_deref().filter(|_| batch.recursive);
        for (at, path) in lacking.into_iter().zip(lookup.by_record(&photos, &claimed, tree)) {
            tasks[at] = path.map(|path| vouched(inputs[at], path));
        }
    }
    tasks
}

/// Gives each photo that has no task one with a free name. Copies of a photo under one stem, as from the two slots of a
/// camera, get the same.
fn name_the_rest(
    tasks: &mut [Option<Task>],
    inputs: &[&Input],
    mut numbers: Numbers,
    sources: &HashSet<PathBuf>,
    wanted: &Wanted,
) {
    let mut groups: HashMap<(&Path, String), Vec<usize>> = HashMap::new();
    for (at, input) in inputs.iter().enumerate() {
        match tasks[at] {
            Some(_) => numbers.release(input),
            None => groups.entry((&input.place, folded_stem(&input.found.path))).or_default().push(at),
        }
    }
    let mut groups: Vec<Vec<usize>> = groups.into_values().collect();
    groups.sort();
    let fingerprint = |&at: &usize| Some((at, identify(&inputs[at].found.path)?.fingerprint));
    let mut fingerprints: HashMap<usize, Fingerprint> =
        groups.par_iter().filter(|group| group.len() > 1).flatten().filter_map(fingerprint).collect();
    for group in groups {
        let mut copies: HashMap<Fingerprint, Names> = HashMap::new();
        for at in group {
            let fingerprint = fingerprints.remove(&at);
            let task = match fingerprint.as_ref().and_then(|fingerprint| copies.get(fingerprint)) {
                Some(names) => Task::new(&inputs[at].found.path, names.clone()),
                None => with_free_name(inputs[at], &mut numbers, sources, wanted),
            };
            copies.extend(fingerprint.map(|fingerprint| (fingerprint, task.names.clone())));
            tasks[at] = Some(task);
        }
    }
}

fn with_free_name(input: &Input, numbers: &mut Numbers, sources: &HashSet<PathBuf>, wanted: &Wanted) -> Task {
    let Input { found, planned, .. } = input;
    let is_source = |path: &Path| sources.contains(&canonical(path));
    let identity = LazyCell::new(|| identify(&found.path));
    let own = || identity.as_ref();
    let is_free = |path: &Path| match Stored::read(path) {
        Stored::Absent => true,
        Stored::Empty => !is_source(path),
        // Another run may have done this photo since the folder was listed.
        Stored::Ours(stored) => {
            stored.record().zip(own()).is_some_and(|(record, own)| record.source == own.fingerprint)
        }
        _ => false,
    };
    let task = |name| Task::new(&found.path, input.names_from(name));
    if is_free(planned) {
        return task(planned.clone());
    }
    if wanted.overwrite && is_source(planned) {
        return Task { verdict: Some(Err(is_a_source(planned))), ..task(planned.clone()) };
    }
    let is_anothers = match Stored::read(planned) {
        Stored::Ours(stored) => {
            stored.record().is_some() || own().is_some_and(|own| own.capture.contradicts(&stored.capture))
        }
        _ => false,
    };
    let warning = format!("{} is not known to be its result, and is left as it is", planned.display());
    Task { warning: (!is_anothers).then_some(warning), ..task(numbers.take(input, is_free)) }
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
