//! Finds a photo's sidecars: darktable's `NAME.EXT.xmp`, and the `NAME.xmp` of Lightroom and Bridge.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

/// The sidecars of each folder that has been asked about, by their names in lower case.
#[derive(Default)]
pub struct SidecarIndex(HashMap<PathBuf, HashMap<OsString, Vec<OsString>>>);

impl SidecarIndex {
    /// In order of precedence, the weakest first. The extensions may be in any letter case.
    pub fn find(&mut self, source: &Path) -> Vec<PathBuf> {
        let (Some(folder), Some(stem), Some(name)) = (source.parent(), source.file_stem(), source.file_name()) else {
            return Vec::new();
        };
        let names = self.0.entry(folder.into()).or_insert_with(|| list(folder));
        let keys = [stem, name].map(|front| Path::new(front).with_added_extension("xmp").into_os_string());
        let found = keys.iter().filter_map(|key| names.get(&key.to_ascii_lowercase())).flatten();
        // With the source's own spelling of the stem, so that the file system decides whether its case matters.
        let respelt = |found: &OsString| {
            let endings = String::from_utf8_lossy(&found.as_encoded_bytes()[stem.len()..]);
            folder.join([stem, OsStr::new(&*endings)].into_iter().collect::<OsString>())
        };
        by_age(found.map(respelt).filter(|path| path.exists()).collect())
    }
}

/// The one that was saved last has the last word.
pub fn by_age(mut sidecars: Vec<PathBuf>) -> Vec<PathBuf> {
    sidecars.sort_by_cached_key(|path| path.metadata().and_then(|metadata| metadata.modified()).ok());
    sidecars.dedup();
    sidecars
}

fn list(folder: &Path) -> HashMap<OsString, Vec<OsString>> {
    let mut names: HashMap<OsString, Vec<OsString>> = HashMap::new();
    for name in fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten().map(|it| it.file_name()) {
        if Path::new(&name).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xmp")) {
            names.entry(name.to_ascii_lowercase()).or_default().push(name);
        }
    }
    names
}
