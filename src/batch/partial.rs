//! A copy that stalls can pass for a whole photo. Once the rest has come, the results of the part must go.

use std::{
    fs,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::{
    lookup::identify,
    names::{folded_stem, folder_of},
};
use crate::raw::{
    Format,
    provenance::{Fingerprint, Stored},
    source::Source,
};

const WINDOW_BYTES: u64 = 1 << 16;

/// A file that a watch took without proof that it was whole.
pub struct Partial {
    /// Without the zeros at its end.
    len: u64,
    digest: [u8; 32],
    fingerprint: Fingerprint,
}

impl Partial {
    pub fn of(path: &Path) -> Option<Self> {
        let source = Source::open(path).ok()?;
        let len = filled_len(&source)?;
        Some(Self { len, digest: digest(&source, len)?, fingerprint: identify(path)?.fingerprint })
    }

    /// Whether the file is now the same with more raw data, as against another photo or an edit of this one.
    pub fn has_grown(&self, path: &Path) -> bool {
        let Ok(source) = Source::open(path) else { return false };
        filled_len(&source).is_some_and(|len| len > self.len)
            && digest(&source, self.len) == Some(self.digest)
            && identify(path).is_none_or(|now| now.fingerprint != self.fingerprint)
    }

    /// Its results and comparisons: the files in the folder of `named`, whose names begin with its stem.
    pub fn results(&self, named: &Path) -> Vec<PathBuf> {
        let (folder, stem) = (folder_of(named), folded_stem(named));
        let is_its = |path: &PathBuf| match Stored::read(path) {
            Stored::Ours(stored) => stored.record().is_some_and(|record| record.source == self.fingerprint),
            _ => false,
        };
        let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
        let paths = entries.map(|entry| folder.join(entry.file_name()));
        paths
            .filter(|path| Format::from_path(path).is_some() && folded_stem(path).starts_with(&stem))
            .filter(is_its)
            .collect()
    }
}

fn filled_len(source: &Source) -> Option<u64> {
    let mut end = source.len();
    while end > 0 {
        let start = end.saturating_sub(WINDOW_BYTES);
        if let Some(last) = source.read(start, end - start).ok()?.iter().rposition(|&byte| byte != 0) {
            return Some(start + last as u64 + 1);
        }
        end = start;
    }
    None
}

/// Of both ends of the first `len` bytes: the header, and the last raw data.
fn digest(source: &Source, len: u64) -> Option<[u8; 32]> {
    let window = len.min(WINDOW_BYTES);
    let (front, back) = (source.read(0, window).ok()?, source.read(len - window, window).ok()?);
    Some(Sha256::new().chain_update(front).chain_update(back).finalize().into())
}
