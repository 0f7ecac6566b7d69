//! Noisy and clean frames of one scene: finding them, and matching their exposures.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Skipped;
use crate::raw::is_raw;

/// The frames of a pair may differ in exposure by this factor either way.
const MOST_EXPOSURE_DIFFERENCE: f64 = 4.0;

/// Matches raws by their names without extension or letter case. The clean one of a pair comes first.
pub fn pair_up(noisy: Vec<PathBuf>, clean: Vec<PathBuf>, skipped: &mut Vec<Skipped>) -> Vec<(PathBuf, PathBuf)> {
    let mut twins: BTreeMap<String, [Option<PathBuf>; 2]> = BTreeMap::new();
    for (side, paths) in [clean, noisy].into_iter().enumerate() {
        for path in paths {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
            match &mut twins.entry(name).or_default()[side] {
                _ if !is_raw(&path) => skipped.push(Skipped { path, cause: "pairs must be raws".into() }),
                Some(other) => skipped.push(Skipped { path, cause: format!("{} has the same name", other.display()) }),
                place => *place = Some(path),
            }
        }
    }
    let mut entries = Vec::new();
    for twin in twins.into_values() {
        match twin {
            [Some(clean), Some(noisy)] => entries.push((clean, noisy)),
            alone => {
                skipped.extend(alone.into_iter().flatten().map(|path| Skipped { path, cause: "it has no twin".into() }))
            }
        }
    }
    entries
}

/// What a pair's clean frame is multiplied by to match its noisy one, from the greens that neither has near clipping.
///
/// The clean frame alone chooses them, since a choice by noisy values would favour one sign of the noise.
pub fn exposure_ratio<'a>(pixels: impl Iterator<Item = (&'a [f32; 3], &'a [f32; 3])> + Clone) -> Result<f32, String> {
    let ratio_below = |limit: f64| {
        let greens = pixels.clone().map(|(clean, noisy)| (f64::from(clean[1]), f64::from(noisy[1])));
        let (count, clean, noisy) = greens
            .filter(|(clean, _)| *clean < limit)
            .fold((0.0, 0.0, 0.0), |sums, green| (sums.0 + 1.0, sums.1 + green.0, sums.2 + green.1));
        // Black frames have no exposure to match.
        (clean > 1e-4 * count).then(|| noisy / clean)
    };
    // Clipping in a brighter twin makes the first estimate low, but never so low that the second meets much of it.
    let first = ratio_below(0.5).or_else(|| ratio_below(1.0)).unwrap_or(1.0);
    match ratio_below(0.5 / first.max(1.0)).unwrap_or(first) {
        ratio if (MOST_EXPOSURE_DIFFERENCE.recip()..=MOST_EXPOSURE_DIFFERENCE).contains(&ratio) => Ok(ratio as f32),
        ratio => Err(format!("its twin is {ratio:.2} times as bright; a pair may differ by two stops")),
    }
}
