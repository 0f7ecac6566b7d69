//! [`Record`]: what a result says of its making.
//!
//! It is JSON in the `Software` tag, after the program's name and version. Every format has that tag and metadata
//! editors leave it alone, while a program that changes the pixels replaces it: the file is then somebody's work.

use serde::{Deserialize, Serialize};

use super::identity::Fingerprint;
use crate::{Net, Region, raw::tags::SOFTWARE};

/// New fields need no new version; a changed meaning does, and so does another way of taking a [`Fingerprint`].
const VERSION: u32 = 1;

/// A manifest may give a name of any length, and JPEG has little room for tags.
const MAX_NAME_LETTERS: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    #[serde(flatten)]
    pub source: Fingerprint,
    /// The width and height of the source's visible area.
    size: [usize; 2],
    /// The part of that which was denoised: x, y, width and height.
    crop: [usize; 4],
    pub model: String,
    pub weights: String,
    pub strength: f32,
    #[serde(flatten)]
    pub look: Look,
}

/// The settings that most results do without, and that are then left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Look {
    #[serde(skip_serializing_if = "is_default")]
    pub grain: f32,
    #[serde(skip_serializing_if = "is_default")]
    pub compact: bool,
    /// A digest of the dark frames.
    #[serde(skip_serializing_if = "is_default")]
    pub dark: Option<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Look {
    /// What to call each of its settings that is not as in `wanted`.
    pub fn differences(&self, wanted: &Self) -> [Option<String>; 3] {
        let dark = match (&self.dark, &wanted.dark) {
            (None, _) => "no dark frame",
            (Some(_), None) => "a dark frame",
            (Some(_), Some(_)) => "other dark frames",
        };
        [
            (self.grain != wanted.grain).then(|| format!("grain {}", self.grain)),
            (self.compact != wanted.compact).then(|| if self.compact { "compact" } else { "not compact" }.into()),
            (self.dark != wanted.dark).then(|| dark.into()),
        ]
    }
}

impl Record {
    pub fn new(source: &Fingerprint, size: [usize; 2], region: Region, net: &Net, strength: f32, look: Look) -> Self {
        // The tag is ASCII.
        let plain = |letter: char| if letter.is_ascii_graphic() || letter == ' ' { letter } else { '?' };
        let model = net.manifest().name.chars().take(MAX_NAME_LETTERS).map(plain).collect();
        let crop = [region.x, region.y, region.width, region.height];
        Self {
            version: VERSION,
            source: source.clone(),
            size,
            crop,
            model,
            weights: weights_digest(net),
            strength,
            look,
        }
    }

    /// Whether it was made of this crop, or with `None` of the whole photo.
    pub fn covers(&self, crop: Option<Region>) -> bool {
        let [width, height] = self.size;
        self.crop == crop.map_or([0, 0, width, height], |crop| [crop.x, crop.y, crop.width, crop.height])
    }

    /// A contact sheet's record has an empty crop, so that it never passes for a result.
    pub fn is_of_a_sheet(&self) -> bool {
        self.crop == [0; 4]
    }

    pub fn to_software(&self) -> String {
        let json = serde_json::to_string(self).expect("a record is plain data");
        format!("{SOFTWARE}{} {json}", env!("CARGO_PKG_VERSION"))
    }

    /// `None` where there is no record, or one of another version.
    pub fn from_software(software: &str) -> Option<Self> {
        let record: Self = serde_json::from_str(&software[software.find('{')?..]).ok()?;
        (record.version == VERSION).then_some(record)
    }
}

/// Tells networks apart by what they compute, whatever they are called. It is taken for each photo, hence a checksum.
pub fn weights_digest(net: &Net) -> String {
    let mut crc = flate2::Crc::new();
    crc.update(&net.checksum().to_le_bytes());
    let manifest = net.manifest();
    crc.update(&serde_json::to_vec(&(manifest.colour_space, manifest.scale)).expect("a manifest is plain data"));
    format!("{:08x}", crc.sum())
}
