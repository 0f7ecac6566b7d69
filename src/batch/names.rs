//! What results are called.

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    iter,
    path::{Path, PathBuf},
};

use super::search::{Found, SUFFIX, canonical, is_raw};
use crate::raw::Format;

/// Names that differ in a number: `a-denoised.dng`, `a-2-denoised.dng` and so on.
#[derive(Clone, Debug)]
pub struct Series {
    pub folder: PathBuf,
    pub stem: OsString,
    ending: String,
}

/// The names that a file may take, best first.
#[derive(Clone, Debug)]
pub struct Names {
    pub first: PathBuf,
    /// `None` where the user chose the name.
    pub others: Option<Series>,
}

/// A source, with the name that its result gets in an empty folder.
#[derive(Debug)]
pub struct Input {
    pub found: Found,
    pub planned: PathBuf,
    pub series: Series,
    /// The [`canonical`] path of the result's folder.
    pub place: PathBuf,
}

impl Series {
    /// The first has no number.
    pub fn name(&self, number: usize) -> PathBuf {
        let number = if number > 1 { format!("-{number}") } else { String::new() };
        self.folder.join(joined([&self.stem, number.as_ref(), self.ending.as_ref()]))
    }
}

impl Names {
    /// For the before/after picture of this result.
    pub fn of_comparison(result: &Path) -> Self {
        let stem = joined([result.file_stem().unwrap_or_default(), "-compare".as_ref()]);
        let series = Series { folder: folder_of(result).into(), stem, ending: ".png".into() };
        Self { first: series.name(1), others: Some(series) }
    }

    pub fn iter(&self) -> impl Iterator<Item = PathBuf> {
        let others = self.others.iter().flat_map(|series| (2..).map(|number| series.name(number)));
        iter::once(self.first.clone()).chain(others)
    }
}

impl Input {
    /// What two names in its folder have in common if they clash.
    pub fn key(&self, path: &Path) -> String {
        folded(self.place.join(path.file_name().unwrap_or_default()))
    }

    pub fn names_from(&self, first: PathBuf) -> Names {
        Names { first, others: Some(self.series.clone()) }
    }
}

fn joined<const N: usize>(parts: [&OsStr; N]) -> OsString {
    parts.into_iter().collect()
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// Many file systems ignore letter case, and some refuse names that are not text.
fn folded(name: impl AsRef<OsStr>) -> String {
    name.as_ref().to_string_lossy().to_lowercase()
}

pub fn folded_stem(path: &Path) -> String {
    folded(path.file_stem().unwrap_or_default())
}

/// The folded name without `-denoised` and its extension, if it is that of a result in this format.
pub fn result_base(path: &Path, format: Format) -> Option<String> {
    let stem = path.extension()?.eq_ignore_ascii_case(format.extension()).then(|| folded_stem(path))?;
    stem.strip_suffix(SUFFIX).map(str::to_owned)
}

/// The folded stems of the sources that a result with this base could be named after.
pub fn stems_within(base: &str) -> impl Iterator<Item = &str> {
    base.match_indices('-').map(|(end, _)| &base[..end]).chain([base])
}

/// Whether a result of `source` could have been given this base, with the source where it is now.
pub fn is_base_for(base: &str, source: &Path, may_be_numbered: bool) -> bool {
    let stem = folded_stem(source);
    let mut rests: Vec<&str> = base.strip_prefix(&stem).into_iter().collect();
    for mark in MARKS.iter().filter_map(|mark| mark(source)) {
        let mark = format!("-{}", folded(mark));
        rests.extend(rests.clone().into_iter().filter_map(|rest| rest.strip_prefix(&mark)));
    }
    let is_number = |rest: &str| rest.strip_prefix('-').is_some_and(|number| number.parse::<u32>().is_ok());
    rests.into_iter().any(|rest| rest.is_empty() || (may_be_numbered && is_number(rest)))
}

/// What tells apart sources with one stem: the extension, and then the folder.
const MARKS: [fn(&Path) -> Option<OsString>; 2] = [
    |path| path.extension().map(OsStr::to_ascii_lowercase),
    |path| Some(canonical(path.parent()?).file_name()?.to_owned()),
];

/// `<stem>-denoised`. Sources that would share a name also get their extension, or folder, or failing those a number.
pub fn assign(found: Vec<Found>, output: Option<&Path>, format: Format) -> Vec<Input> {
    let (ending, mut places) = (format!("{SUFFIX}.{}", format.extension()), HashMap::new());
    let input = |found: Found| {
        let folder = output.map_or_else(|| folder_of(&found.path).into(), |output| output.join(&found.branch));
        let place = places.entry(folder.clone()).or_insert_with(|| canonical(&folder)).clone();
        let series = Series { folder, stem: found.path.file_stem().unwrap_or_default().into(), ending: ending.clone() };
        Input { found, planned: PathBuf::new(), series, place }
    };
    let mut inputs: Vec<Input> = found.into_iter().map(input).collect();
    // A pattern may also match sidecars and JPEGs, which must not change the raws' names.
    let (raws, others): (Vec<usize>, Vec<usize>) = (0..inputs.len()).partition(|&at| is_raw(&inputs[at].found.path));
    for mark in MARKS {
        let mut groups: HashMap<String, Vec<usize>> = HashMap::new();
        raws.iter().for_each(|&at| groups.entry(inputs[at].key(&inputs[at].series.name(1))).or_default().push(at));
        for group in groups.into_values().filter(|group| group.len() > 1) {
            let marks: Vec<_> = group.iter().map(|&at| mark(&inputs[at].found.path)).collect();
            if marks.iter().any(|mark| *mark != marks[0]) {
                for (at, mark) in group.into_iter().zip(marks) {
                    inputs[at].series.stem.extend(mark.map(|mark| joined(["-".as_ref(), &mark])));
                }
            }
        }
    }
    let mut numbers = Numbers::default();
    for mut group in [raws, others] {
        // Names with no number go first, so that `a-2.dng` keeps its own beside two that are called `a.dng`.
        group.retain(|&at| {
            let input = &mut inputs[at];
            input.planned = input.series.name(1);
            !numbers.taken.insert(input.key(&input.planned))
        });
        group.into_iter().for_each(|at| inputs[at].planned = numbers.take(&inputs[at], |_| true));
    }
    inputs
}

/// Hands out each name once.
#[derive(Default)]
pub struct Numbers {
    taken: HashSet<String>,
    /// By the first name of a series, how many of it have been tried.
    tried: HashMap<String, usize>,
}

impl Numbers {
    pub fn after(inputs: &[Input]) -> Self {
        Self { taken: inputs.iter().map(|input| input.key(&input.planned)).collect(), ..Self::default() }
    }

    /// Gives back the planned name of a photo that has a result already.
    pub fn release(&mut self, input: &Input) {
        self.taken.remove(&input.key(&input.planned));
    }

    pub fn take(&mut self, input: &Input, is_free: impl Fn(&Path) -> bool) -> PathBuf {
        let tried = self.tried.entry(input.key(&input.series.name(1))).or_default();
        loop {
            *tried += 1;
            let name = input.series.name(*tried);
            if self.taken.insert(input.key(&name)) && is_free(&name) {
                return name;
            }
        }
    }
}
