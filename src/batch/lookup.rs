//! Finds the result that a photo already has, whatever the two are called by now.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use rayon::prelude::*;

use super::{
    claim::{Standing, Wanted},
    lock,
    names::{Input, folded_stem, folder_of, is_base_for, result_base, stems_within},
    search::{canonical, entries, is_raw},
    stamp::Stamp,
};
use crate::raw::{
    photo::Pending,
    provenance::{Identity, Stored, StoredResult},
    source::Source,
};

/// The most results of other names that are read for each photo that lacks one. That many cost less than denoising it,
/// and one photo sent to a huge folder stays quick.
const STRANGERS_A_PHOTO: usize = 1000;

/// Why a result is taken for a photo's, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    Fingerprint,
    /// The raw data is the same, and the source's time or serial number has been edited.
    RawData,
    /// The result has no record.
    Exif,
}

/// `None` for a file that cannot be read, which is reported when its turn comes.
pub fn identify(source: &Path) -> Option<Identity> {
    Source::open(source).and_then(Pending::new).and_then(|pending| pending.identity()).ok()
}

pub fn evidence(source: &Path, identity: &Identity, stored: &StoredResult) -> Option<Evidence> {
    let is_same_capture = identity.capture.is_same(&stored.capture);
    let Some(record) = stored.record() else { return is_same_capture.then_some(Evidence::Exif) };
    if record.source == identity.fingerprint {
        return Some(Evidence::Fingerprint);
    }
    let is_same_data = record.source.data == identity.fingerprint.data && identity.is_noisy;
    // A source that has not changed since has not been edited, unless its result was corrected along with it.
    (is_same_data && (is_same_capture || Stamp::of(source).and_then(|stamp| stamp.changed) > stored.modified))
        .then_some(Evidence::RawData)
}

/// A file that is named as a result.
struct Entry {
    path: PathBuf,
    base: String,
    stored: OnceLock<Stored>,
}

/// The entries of a folder, by base.
type Listing = BTreeMap<String, Vec<Entry>>;

/// Files by their folded stems.
type ByStem = HashMap<String, Vec<PathBuf>>;

/// Values that are worked out once for each path, by whichever thread asks first.
struct Cache<T>(Mutex<HashMap<PathBuf, Arc<OnceLock<Arc<T>>>>>);

impl<T> Cache<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, path: &Path, make: impl FnOnce() -> T) -> Arc<T> {
        let cell = lock(&self.0).entry(path.into()).or_default().clone();
        cell.get_or_init(|| Arc::new(make())).clone()
    }
}

pub struct Lookup<'a> {
    wanted: &'a Wanted,
    sources: &'a HashSet<PathBuf>,
    /// The sources of every shard, by the folder of their results.
    inputs: HashMap<&'a Path, ByStem>,
    listings: Cache<Listing>,
    /// The raws in the sources' folders, inputs or not.
    neighbours: Cache<ByStem>,
    rivals: Cache<Option<Identity>>,
}

impl<'a> Lookup<'a> {
    pub fn new(wanted: &'a Wanted, all: &'a [Input], sources: &'a HashSet<PathBuf>) -> Self {
        let mut inputs: HashMap<&Path, ByStem> = HashMap::new();
        for Input { found, place, .. } in all {
            inputs.entry(place).or_default().entry(folded_stem(&found.path)).or_default().push(found.path.clone());
        }
        Self { wanted, sources, inputs, listings: Cache::new(), neighbours: Cache::new(), rivals: Cache::new() }
    }

    /// The photo's best result among those that are named after it.
    pub fn by_name(&self, input: &Input) -> Option<PathBuf> {
        let (listing, stem) = (self.listing(&input.place), folded_stem(&input.found.path));
        // A full stop is the character after the hyphen.
        let marked = listing.range(format!("{stem}-")..format!("{stem}.")).map(|(_, entries)| entries);
        let entries: Vec<&Entry> = listing.get(&stem).into_iter().chain(marked).flatten().collect();
        let identity = entries.first().and_then(|_| identify(&input.found.path))?;
        let rank = |entry: &'_ Entry| {
            let Stored::Ours(stored) = entry.stored.get_or_init(|| Stored::read(&entry.path)) else { return None };
            let rank = self.rank(input, &identity, entry, stored, stem.len())?;
            Some((rank, input.series.folder.join(entry.path.file_name()?)))
        };
        entries.into_iter().filter_map(rank).min().map(|(_, path)| path)
    }

    /// The results of photos that have been renamed, among all but the `claimed`. Where `tree` is an output folder that
    /// mirrors the inputs', its folders of one depth count as one, so that a card's folder can be renamed too.
    pub fn by_record(
        &self,
        photos: &[&Input],
        claimed: &HashSet<PathBuf>,
        tree: Option<&Path>,
    ) -> Vec<Option<PathBuf>> {
        let depth = |input: &Input| input.found.branch.components().count();
        let mut groups: HashMap<(usize, Option<&Path>), Vec<usize>> = HashMap::new();
        for (at, input) in photos.iter().enumerate() {
            groups.entry((depth(input), tree.is_none().then_some(&input.place))).or_default().push(at);
        }
        let mut results = vec![None; photos.len()];
        for ((depth, _), group) in groups {
            let folders = tree.map_or_else(|| vec![photos[group[0]].series.folder.clone()], |tree| below(tree, depth));
            let listings: Vec<_> = folders.iter().map(|folder| (folder, self.listing(&canonical(folder)))).collect();
            let entries = listings
                .iter()
                .flat_map(|(folder, listing)| listing.values().flatten().map(move |entry| (*folder, entry)));
            let strangers: Vec<_> = entries.filter(|(_, entry)| !claimed.contains(&entry.path)).collect();
            if !(1..=STRANGERS_A_PHOTO * group.len()).contains(&strangers.len()) {
                continue;
            }
            let mut by_data: HashMap<String, Vec<(usize, Identity)>> = HashMap::new();
            let identified = group.par_iter().filter_map(|&at| Some((at, identify(&photos[at].found.path)?)));
            for photo in identified.collect::<Vec<_>>() {
                by_data.entry(photo.1.fingerprint.data.clone()).or_default().push(photo);
            }
            let matches = |&(folder, entry): &(&PathBuf, &Entry)| -> Option<Vec<_>> {
                let Stored::Ours(stored) = Stored::read(&entry.path) else { return None };
                let path = folder.join(entry.path.file_name()?);
                let rank = |(at, identity): &(usize, Identity)| {
                    Some((*at, self.rank(photos[*at], identity, entry, &stored, 0)?, path.clone()))
                };
                Some(by_data.get(&stored.record()?.source.data)?.iter().filter_map(rank).collect())
            };
            let mut matches: Vec<_> = strangers.par_iter().filter_map(matches).flatten().collect();
            matches.sort();
            matches.into_iter().rev().for_each(|(at, _, path)| results[at] = Some(path));
        }
        results
    }

    /// `None` unless the result is this photo's, whose stem makes up the first `fit` bytes of its name. A copy of the
    /// photo that it is more closely named after has the better claim, and so has a photo with stronger evidence.
    fn rank(
        &self,
        input: &Input,
        identity: &Identity,
        entry: &Entry,
        stored: &StoredResult,
        fit: usize,
    ) -> Option<(Standing, Evidence, bool)> {
        let evidence_for = |source: &Path, identity: &Identity| {
            // Without a record the name must agree too: the frames of a burst can have the same EXIF.
            let sharers = || self.inputs.get(&*input.place)?.get(&folded_stem(source)).map(Vec::len);
            let is_named_so = || is_base_for(&entry.base, source, sharers() > Some(1));
            evidence(source, identity, stored).filter(|&how| how != Evidence::Exif || is_named_so())
        };
        let own = evidence_for(&input.found.path, identity)?;
        for stem in stems_within(&entry.base).filter(|stem| own != Evidence::Fingerprint || stem.len() > fit) {
            for path in self.namesakes(input, folder_of(&entry.path), stem) {
                let Some(rival) = &*self.rivals.get(&path, || identify(&path)) else { continue };
                let is_in_doubt = own == Evidence::Exif && rival.fingerprint != identity.fingerprint;
                let wins_a_tie = stem.len() > fit || (stem.len() == fit && is_in_doubt);
                if evidence_for(&path, rival).is_some_and(|its| its < own || (its == own && wins_a_tie)) {
                    return None;
                }
            }
        }
        let is_elsewhere = entry.path.file_name() != input.planned.file_name();
        Some((self.wanted.standing(stored, identity, self.wanted.format), own, is_elsewhere))
    }

    /// The other photos with this stem: those beside the input, and those whose results go to `place`.
    fn namesakes(&self, input: &Input, place: &Path, stem: &str) -> Vec<PathBuf> {
        let folder = folder_of(&input.found.path);
        let neighbours = self.neighbours.get(folder, || {
            let mut raws = ByStem::new();
            let paths = files_in(&canonical(folder)).filter_map(|path| Some(folder.join(path.file_name()?)));
            paths.filter(|path| is_raw(path)).for_each(|path| raws.entry(folded_stem(&path)).or_default().push(path));
            raws
        });
        let paths = [self.inputs.get(place), Some(&*neighbours)].into_iter().flatten().filter_map(|all| all.get(stem));
        paths.flatten().filter(|path| **path != input.found.path).cloned().collect()
    }

    fn listing(&self, place: &Path) -> Arc<Listing> {
        self.listings.get(place, || {
            let mut listing = Listing::new();
            for path in files_in(place).filter(|path| !self.sources.contains(path)) {
                if let Some(base) = result_base(&path, self.wanted.format) {
                    listing.entry(base.clone()).or_default().push(Entry { path, base, stored: OnceLock::new() });
                }
            }
            listing
        })
    }
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The folders that lie this many levels below `root`.
fn below(root: &Path, depth: usize) -> Vec<PathBuf> {
    let within = |folder: &PathBuf| entries(folder).unwrap_or_default();
    let is_folder = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    let down = |folders: Vec<PathBuf>, _| {
        folders.iter().flat_map(within).filter(is_folder).map(|entry| entry.path()).collect()
    };
    (0..depth).fold(vec![root.into()], down)
}
