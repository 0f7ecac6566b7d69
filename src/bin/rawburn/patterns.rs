//! Patterns such as `*.CR3`, which Windows's shells pass on as they are, and others when they are quoted.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

/// As in Windows, letter case does not count. As in other shells, a hidden name must be asked for.
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: false, require_literal_separator: true, require_literal_leading_dot: true };

/// Each pattern's matches, in order of name. A path that exists is no pattern, and one with no match stays, to fail as
/// a missing file does.
pub fn expand(paths: &[PathBuf]) -> Vec<PathBuf> {
    let or_itself =
        |path: &PathBuf| Some(matches(path)).filter(|found| !found.is_empty()).unwrap_or(vec![path.clone()]);
    paths.iter().flat_map(or_itself).collect()
}

fn matches(path: &Path) -> Vec<PathBuf> {
    if path.symlink_metadata().is_ok() {
        return vec![path.into()];
    }
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Vec::new() };
    let folders = if parent.as_os_str().is_empty() { vec![PathBuf::new()] } else { matches(parent) };
    let pattern = name.to_str().and_then(pattern);
    let within = |folder: PathBuf| {
        let Some(pattern) = &pattern else { return Vec::from_iter(Some(folder.join(name)).filter(|it| it.exists())) };
        let names = folder.join(".").read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
        let names = names.filter(|name| pattern.matches_with(&name.to_string_lossy(), MATCHING));
        let mut paths: Vec<_> = names.map(|name| folder.join(name)).collect();
        paths.sort();
        paths
    };
    folders.into_iter().flat_map(within).collect()
}

/// Only `*` and `?` are special: brackets are common in the names of folders.
fn pattern(name: &str) -> Option<Pattern> {
    let mut letters: Vec<char> = name.contains(['*', '?']).then(|| name.chars().collect())?;
    letters.dedup_by(|a, b| [*a, *b] == ['*'; 2]);
    let spell = |letter: char| if "[]".contains(letter) { format!("[{letter}]") } else { letter.into() };
    Pattern::new(&letters.into_iter().map(spell).collect::<String>()).ok()
}
