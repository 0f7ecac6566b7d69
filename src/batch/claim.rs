//! What a photo may do with a name, and how a finished file takes one while other runs are doing the same.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use super::{Batch, names::Names};
use crate::{
    Net,
    raw::{
        Format, Settings,
        error::{RawError, Result, setting},
        output::Part,
        provenance::{Identity, Look, Origin, Stored, StoredResult, weights_digest},
    },
};

/// How often another run may take a name first. Each time means that it has finished a photo of that name.
const MAX_ATTEMPTS: usize = 1000;

/// What a batch asks of every result.
pub struct Wanted {
    pub format: Format,
    pub overwrite: bool,
    compare: bool,
    settings: Settings,
    look: Look,
    weights: Vec<String>,
}

/// How a photo's own result compares with what is wanted, best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Done,
    /// Whole, but made in another way, which this names.
    Differs(String),
    /// Cut short, or of a crop that is not the one wanted.
    Unfinished,
}

impl Wanted {
    pub fn new(batch: &Batch, format: Format, nets: &[Net]) -> Self {
        let &Batch { overwrite, compare, settings, .. } = batch;
        let look = settings.look(batch.dark.as_ref().map(|dark| &dark.0.digest[..]));
        Self { format, overwrite, compare, settings, look, weights: nets.iter().map(weights_digest).collect() }
    }

    pub fn standing(&self, stored: &StoredResult, identity: &Identity, format: Format) -> Standing {
        let Settings { strength, crop, .. } = self.settings;
        let (is_whole, has_crop, its_strength) = match &stored.origin {
            Origin::Recorded(record) => (record.covers(None), record.covers(crop), Some(record.strength)),
            &Origin::Unrecorded { pixels, strength } => {
                let is_whole = pixels >= identity.least_pixels;
                (is_whole, is_whole && crop.is_none(), strength)
            }
        };
        if !stored.is_intact || !(is_whole || has_crop) {
            return Standing::Unfinished;
        }
        let other_model = stored.record().filter(|record| strength > 0.0 && !self.weights.contains(&record.weights));
        let differences = [
            (!has_crop).then(|| "no crop".to_owned()),
            // Fractions in tags have six decimals.
            its_strength.filter(|its| (its - strength).abs() > 1e-6).map(|its| format!("strength {its}")),
            other_model.map(|record| format!("the model {:?}, weights {}", record.model, record.weights)),
            (!stored.is_in(format)).then(|| "another format".to_owned()),
        ];
        let look = stored.record().map(|record| record.look.clone()).unwrap_or_default().differences(&self.look);
        let differences: Vec<String> = differences.into_iter().chain(look).flatten().collect();
        if differences.is_empty() { Standing::Done } else { Standing::Differs(differences.join(", ")) }
    }
}

/// A name that a photo may use.
enum Slot {
    Free,
    Empty,
    Replaceable,
    /// Its result is there to stay, perhaps with a warning.
    Kept(Option<String>),
}

/// Where a result or a comparison has come to be.
pub struct Placed {
    pub path: PathBuf,
    pub is_new: bool,
    pub warning: Option<String>,
}

/// One photo's claim to a name for its result, or for its comparison.
pub struct Claim<'a> {
    wanted: &'a Wanted,
    identity: &'a Identity,
    names: Names,
    /// Whether the plan found the file under the first name to be this photo's, which needs no equal fingerprint.
    is_vouched: bool,
    format: Format,
    overwrite: bool,
    keeps_other_settings: bool,
}

impl<'a> Claim<'a> {
    pub fn new(wanted: &'a Wanted, identity: &'a Identity, names: Names, is_vouched: bool) -> Self {
        let &Wanted { format, overwrite, .. } = wanted;
        Self { wanted, identity, names, is_vouched, format, overwrite, keeps_other_settings: !overwrite }
    }

    /// The claim for the comparison, if one is wanted. One that does not show the result is replaced.
    pub fn comparison(&self, result: &Placed) -> Option<Self> {
        self.wanted.compare.then(|| Self {
            names: Names::of_comparison(&result.path),
            is_vouched: self.is_vouched && result.path == self.names.first,
            format: Format::Png,
            overwrite: result.is_new,
            keeps_other_settings: result.warning.is_some(),
            ..*self
        })
    }

    /// The file that is there to stay, if any. An error means that no name can be had.
    pub fn kept(&self) -> Result<Option<Placed>> {
        let (path, Slot::Kept(warning)) = self.locate()? else { return Ok(None) };
        Ok(Some(Placed { path, is_new: false, warning }))
    }

    /// The result, if it and any comparison that is wanted are there to stay.
    pub fn finished(&self) -> Result<Option<Placed>> {
        let Some(result) = self.kept()? else { return Ok(None) };
        let comparison = self.comparison(&result).map(|claim| claim.kept()).transpose()?;
        Ok(comparison.is_none_or(|kept| kept.is_some()).then_some(result))
    }

    /// Gives the file that `write` makes its name, unless one is there to stay.
    pub fn place(&self, write: impl FnOnce(&Path) -> Result<Part>) -> Result<Placed> {
        if let Some(kept) = self.kept()? {
            return Ok(kept);
        }
        let mut part = write(&self.names.first)?;
        for _ in 0..MAX_ATTEMPTS {
            let (path, slot) = self.locate()?;
            let left = match slot {
                Slot::Kept(warning) => return Ok(Placed { path, is_new: false, warning }),
                Slot::Free => part.take_if_free(&path)?,
                Slot::Replaceable => part.replace(&path).map(|()| None)?,
                Slot::Empty => replace_empty(part, &path)?,
            };
            let Some(left) = left else { return Ok(Placed { path, is_new: true, warning: None }) };
            part = left;
        }
        Err(RawError::Write { path: self.names.first.clone(), cause: io::ErrorKind::AlreadyExists.into() })
    }

    /// The first name that it may use.
    fn locate(&self) -> Result<(PathBuf, Slot)> {
        let mut holder = "";
        for path in self.names.iter() {
            match self.slot(&path) {
                Ok(slot) => return Ok((path, slot)),
                Err(other) => holder = other,
            }
        }
        Err(setting(format!("{} {holder}", self.names.first.display())))
    }

    /// The error says what has the name.
    fn slot(&self, path: &Path) -> Result<Slot, &'static str> {
        const ANOTHERS: &str = "is another photo's result, and is never overwritten: choose another name";
        let (is_vouched, Identity { fingerprint, capture, .. }) =
            (self.is_vouched && path == self.names.first, self.identity);
        let standing = match Stored::read(path) {
            Stored::Absent => return Ok(Slot::Free),
            Stored::Empty => return Ok(Slot::Empty),
            Stored::Untagged if is_vouched && self.format == Format::Png => Standing::Done,
            Stored::Ours(stored) => match stored.record().map(|record| &record.source) {
                Some(source) if source != fingerprint && !(is_vouched && source.data == fingerprint.data) => {
                    return Err(ANOTHERS);
                }
                None if capture.contradicts(&stored.capture) => return Err(ANOTHERS),
                None if !is_vouched => {
                    return Err("is a result that does not tell its source; --overwrite replaces it");
                }
                _ => self.wanted.standing(&stored, self.identity, self.format),
            },
            _ => return Err("is not a result of rawburn's, and is never overwritten: choose another name"),
        };
        Ok(match standing {
            Standing::Done if !self.overwrite => Slot::Kept(None),
            Standing::Differs(how) if self.keeps_other_settings => Slot::Kept(Some(format!(
                "{} was made with other settings ({how}); --overwrite replaces it",
                path.display()
            ))),
            _ => Slot::Replaceable,
        })
    }
}

/// Any photo may take an empty file's place, so two runs take turns, and the second finds it filled.
fn replace_empty(part: Part, path: &Path) -> Result<Option<Part>> {
    // Windows lets nobody else read a file that is locked.
    let turn = File::options().write(true).open(path).ok().filter(|_| cfg!(unix));
    turn.iter().for_each(|file| file.lock().unwrap_or_default());
    Ok(if matches!(Stored::read(path), Stored::Empty) { part.replace(path).map(|()| None)? } else { Some(part) })
}
