//! The inputs that a pattern matches along with the raws: their companions, and their results from an earlier run.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use super::{
    lookup::identify,
    names::{Input, folded_stem, folder_of, stems_within},
    search::{A_RESULT, SUFFIX, canonical, companion},
};
use crate::raw::{Format, provenance::Stored, source::Source, tiff::Reader};

/// For each input, why it is passed over if it is. A watch gets them a few at a time, so that a result may come without
/// its source.
pub fn among(inputs: &[Input], is_watching: bool) -> Vec<Option<&'static str>> {
    let is_candidate = |input: &Input| input.found.is_named && input.found.fault.is_none();
    // Most raws are TIFF files, whatever they have been named.
    let is_tiff = |path: &Path| Source::open(path).is_ok_and(|source| Reader::new(&source).is_some());
    let read = |input: &Input| {
        let path = Some(&input.found.path).filter(|_| is_candidate(input));
        let stored = path.filter(|path| Format::from_path(path).is_some()).map(|path| Stored::read(path));
        let stored = stored.filter(|stored| !matches!(stored, Stored::Foreign | Stored::Absent));
        (path.and_then(|path| companion(path).filter(|_| !is_tiff(path))), stored)
    };
    let (companions, stored): (Vec<_>, Vec<_>) = inputs.par_iter().map(read).unzip();

    let photos = || inputs.iter().zip(&companions).filter(|(_, kind)| kind.is_none()).map(|(input, _)| input);
    // The stems of the photos that lie in each folder, or whose results go there.
    let stems = LazyCell::new(|| {
        let mut stems: HashMap<PathBuf, HashSet<String>> = HashMap::new();
        for Input { found, place, .. } in photos() {
            for folder in [place.clone(), canonical(folder_of(&found.path))] {
                stems.entry(folder).or_default().insert(folded_stem(&found.path));
            }
        }
        stems
    });
    let data = LazyCell::new(|| -> HashSet<String> {
        photos().par_bridge().filter_map(|input| Some(identify(&input.found.path)?.fingerprint.data)).collect()
    });
    let is_result = |path: &Path, stored: &Stored| {
        let (stem, here) = (folded_stem(path), stems.get(&canonical(folder_of(path))));
        let base = stem.strip_suffix("-compare").unwrap_or(&stem).strip_suffix(SUFFIX);
        let is_named_so = base.zip(here).is_some_and(|(base, here)| stems_within(base).any(|it| here.contains(it)));
        let record = if let Stored::Ours(stored) = stored { stored.record() } else { None };
        is_named_so || record.is_some_and(|record| data.contains(&record.source.data))
    };
    let reason = |(at, input): (usize, &Input)| match &stored[at] {
        Some(Stored::Ours(_)) if is_watching => Some(A_RESULT),
        Some(stored) if is_result(&input.found.path, stored) => Some(A_RESULT),
        _ => companions[at],
    };
    inputs.iter().enumerate().map(reason).collect()
}
