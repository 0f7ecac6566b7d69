//! Which files a batch has to do, and where each result goes.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use super::{
    Batch, Outcome, PassedOver, Report,
    choose::Choice,
    claim::{Claim, Placed, Wanted},
    lookup::{Lookup, evidence, identify},
    names::{self, Input, Names, Numbers, folded_stem},
    search::{A_RESULT, Found, Search, canonical},
    sidecars::{SidecarIndex, by_age},
    stamp::Stamp,
    strays,
};
use crate::raw::{
    DarkFrame, Format,
    error::{RawError, Result, setting},
    provenance::{Fingerprint, Stored},
};

pub struct Plan {
    pub tasks: Vec<Task>,
    pub passed_over: Vec<PassedOver>,
}

/// One file of a batch.
pub struct Task {
    pub source: PathBuf,
    pub names: Names,
    /// Whether the file under the first name was found to be this photo's result.
    pub is_vouched: bool,
    /// The result that it keeps, or why it cannot be done, where that is plain already.
    pub verdict: Option<Result<Placed>>,
    /// What the user should know if it gets a result, such as why that does not have the usual name.
    pub warnings: Vec<String>,
    /// Its own and those of its copies, the weakest first.
    pub sidecars: Vec<PathBuf>,
    /// How it was when a watch took it to be whole.
    stamp: Option<Stamp>,
}

impl Task {
    fn new(source: &Path, names: Names) -> Self {
        let (warnings, sidecars) = Default::default();
        Self { source: source.into(), names, is_vouched: false, verdict: None, warnings, sidecars, stamp: None }
    }

    /// Whether it has been written to, renamed or removed since a watch took it.
    pub fn has_changed(&self) -> bool {
        self.stamp.is_some() && Stamp::of(&self.source) != self.stamp
    }

    pub fn report(self, ending: Result<(Placed, Outcome)>) -> Report {
        let (result, outcome, mut warnings) = match ending {
            Ok((placed, outcome)) => (placed.path, outcome, self.warnings.into_iter().chain(placed.warning).collect()),
            Err(error) => (self.names.first, Outcome::Failed(error), Vec::new()),
        };
        if let Outcome::Written(written) = &outcome {
            warnings.extend(written.warnings.iter().cloned());
        }
        Report { source: self.source, result, outcome, warnings }
    }

    /// For a photo whose own result has the first name.
    fn vouched(source: &Path, names: Names, wanted: &Wanted) -> Self {
        let finished = |identity| Claim::new(wanted, &identity, names.clone(), true).finished().transpose();
        let verdict = if wanted.overwrite { None } else { identify(source).and_then(finished) };
        Self { is_vouched: true, verdict, ..Self::new(source, names) }
    }
}

/// `single` is the one result's name, if the user chose it. `None` where nothing that was found is a photo.
pub fn new(batch: &Batch, mut search: Search, single: Option<&Path>, wanted: &Wanted) -> Option<Plan> {
    let mut sources = search.sift();
    // An input that cannot be read may hide files of any shard, so each reports it.
    let is_own = |found: &Found| {
        let path = || found.branch.join(found.path.file_name().unwrap_or_default());
        found.fault.is_some() || batch.shard.is_none_or(|shard| shard.holds(&path()))
    };
    let mut passed_over = Vec::new();
    let mut pass_over = |found: &Found, reason: &str| {
        passed_over.extend(is_own(found).then(|| PassedOver { path: found.path.clone(), reason: reason.into() }));
    };
    search.others.iter().for_each(|(found, reason)| pass_over(found, reason));

    let mut inputs = names::assign(search.found, batch.output.as_deref(), wanted.format);
    if batch.inputs.len() > 1 {
        let mut reasons = strays::among(&inputs, batch.watch).into_iter();
        inputs.retain(|Input { found, .. }| {
            let Some(reason) = reasons.next().flatten() else { return true };
            if reason == A_RESULT {
                sources.remove(&canonical(&found.path));
            }
            pass_over(found, reason);
            false
        });
    }
    if inputs.is_empty() {
        return None;
    }

    // Photos that are not chosen keep their claims to names, so that another threshold gives the others the same.
    let mut index = SidecarIndex::default();
    let own = inputs.iter().enumerate().filter(|(_, input)| is_own(&input.found));
    let own: Vec<_> = own.map(|(at, input)| (at, index.find(&input.found.path))).collect();
    let choose = |(at, sidecars): (usize, Vec<PathBuf>)| {
        let Found { path, fault, .. } = &inputs[at].found;
        let is_moot = fault.is_some() || batch.is_stopped();
        let is_dark =
            |dark: &DarkFrame| identify(path).is_some_and(|own| dark.0.sources.contains(&own.fingerprint.data));
        if !is_moot && batch.inputs != std::slice::from_ref(path) && batch.dark.as_ref().is_some_and(is_dark) {
            return (at, Ok(Choice::PassedOver("it is a dark frame".into())), sidecars);
        }
        (at, if is_moot { Ok(Choice::Wanted(None)) } else { batch.criteria.choose(path, &sidecars) }, sidecars)
    };
    let mut chosen = Vec::new();
    for (at, choice, sidecars) in own.into_par_iter().map(choose).collect::<Vec<_>>() {
        match choice {
            Ok(Choice::PassedOver(reason)) => pass_over(&inputs[at].found, &reason),
            Ok(Choice::Wanted(warning)) => chosen.push((at, warning, sidecars)),
            Err(error) => {
                inputs[at].found.fault = Some(error);
                chosen.push((at, None, sidecars));
            }
        }
    }

    let own: Vec<&Input> = chosen.iter().map(|(at, ..)| &inputs[*at]).collect();
    let tasks = if let Some(result) = single {
        own.iter().map(|input| Some(named(&input.found.path, result, &sources, wanted))).collect()
    } else {
        let mut tasks = resumed(batch, &own, &Lookup::new(wanted, &inputs, &sources), wanted);
        name_the_rest(&mut tasks, &own, Numbers::after(&inputs), &sources, wanted);
        tasks
    };
    let finish = |(task, (at, warning, sidecars)): (Option<Task>, (usize, Option<String>, _))| {
        let (task, found) = (task.expect("every photo has been given a name"), &mut inputs[at].found);
        let (verdict, warnings) = (found.fault.take().map(Err).or(task.verdict), warning.into_iter());
        Task { verdict, warnings: warnings.chain(task.warnings).collect(), sidecars, stamp: found.stamp, ..task }
    };
    let mut tasks: Vec<Task> = tasks.into_iter().zip(chosen).map(finish).collect();
    share_sidecars(&mut tasks);
    Some(Plan { tasks, passed_over })
}

/// Copies of a photo have one result, which must not depend on whether the copy that comes first was the one edited.
fn share_sidecars(tasks: &mut [Task]) {
    let mut by_result: HashMap<PathBuf, Vec<PathBuf>> = HashMap::new();
    for task in tasks.iter().filter(|task| !task.sidecars.is_empty() && !matches!(task.verdict, Some(Err(_)))) {
        by_result.entry(task.names.first.clone()).or_default().extend(task.sidecars.iter().cloned());
    }
    for task in tasks {
        if let Some(all) = by_result.get(&task.names.first).filter(|all| all.len() > task.sidecars.len()) {
            task.sidecars = by_age(all.clone());
        }
    }
}

fn is_a_source(path: &Path) -> RawError {
    setting(format!("{} is a source, and is never overwritten", path.display()))
}

/// For a result whose name the user chose, which is evidence enough where the file there offers none.
fn named(source: &Path, result: &Path, sources: &HashSet<PathBuf>, wanted: &Wanted) -> Task {
    let task = Task::new(source, Names { first: result.into(), others: None });
    match Stored::read(result) {
        _ if sources.contains(&canonical(result)) => Task { verdict: Some(Err(is_a_source(result))), ..task },
        Stored::Ours(stored)
            if (wanted.overwrite && stored.record().is_none())
                || identify(source).is_some_and(|own| evidence(source, &own, &stored).is_some()) =>
        {
            Task::vouched(source, task.names, wanted)
        }
        _ => task,
    }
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
    let is_running = || !batch.is_stopped();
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
    Task { warnings: Vec::from_iter((!is_anothers).then_some(warning)), ..task(numbers.take(input, is_free)) }
}

/// The output, if it names one file and not a folder.
pub fn single_file(batch: &Batch) -> Result<Option<&Path>> {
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
