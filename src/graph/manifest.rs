//! What a model says about itself.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::ModelError;

/// Of the stored form. New fields need no new version; a changed meaning does.
const VERSION: u32 = 1;

/// The key of the manifest among a file's metadata.
pub(super) const MANIFEST_KEY: &str = "rawburn";

/// The colours that a network works in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ColourSpace {
    /// The camera's own RGB, with no white balance.
    Camera,
    /// Linear Rec. 2020, with no white balance.
    Rec2020,
}

/// A model's name, licence, colour space and scale.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Manifest {
    /// What to call the model.
    pub name: String,
    /// The terms of its weights, as an SPDX expression, if they are known.
    pub licence: Option<String>,
    /// The colours of its input and output.
    pub colour_space: ColourSpace,
    /// Its output over its input, sign included. Where this is unknown, it is measured for each photo.
    pub scale: Option<f32>,
}

impl Manifest {
    /// A manifest whose licence and scale are unknown.
    pub fn new(name: impl Into<String>, colour_space: ColourSpace) -> Self {
        Self { name: name.into(), licence: None, colour_space, scale: None }
    }

    /// States the terms of the weights.
    #[must_use]
    pub fn with_licence(self, licence: impl Into<String>) -> Self {
        Self { licence: Some(licence.into()), ..self }
    }

    /// States the output over the input. A network accepts only a scale that is finite and not zero.
    #[must_use]
    pub fn with_scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    pub(super) fn check(&self) -> Result<(), ModelError> {
        match self.scale {
            Some(scale) if !scale.is_normal() => Err(refuse(format!("the scale {scale} is zero or not finite"))),
            _ => Ok(()),
        }
    }

    /// Takes over whatever a stored manifest states.
    pub(super) fn updated(self, stored: Stored) -> Self {
        let stated = |text: &String| !text.trim().is_empty();
        Self {
            name: stored.name.filter(stated).unwrap_or(self.name),
            licence: stored.licence.filter(stated).or(self.licence),
            colour_space: stored.colour_space.unwrap_or(self.colour_space),
            scale: stored.scale.or(self.scale),
        }
    }

    pub(super) fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Versioned<'a> {
            version: u32,
            #[serde(flatten)]
            manifest: &'a Manifest,
        }
        serde_json::to_string(&Versioned { version: VERSION, manifest: self }).expect("a manifest is plain data")
    }
}

/// A manifest as files hold it.
#[derive(Default, Deserialize)]
pub(super) struct Stored {
    name: Option<String>,
    #[serde(alias = "license")]
    licence: Option<String>,
    #[serde(alias = "color_space")]
    colour_space: Option<ColourSpace>,
    scale: Option<f32>,
}

impl Stored {
    /// Unknown fields are passed over. Read it before the network, which another version may also have changed.
    pub fn read(json: Option<&String>) -> Result<Self, ModelError> {
        let Some(json) = json else { return Ok(Self::default()) };
        let fields = Value::Object(serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(refuse)?);
        if let Some(version) = fields.get("version").filter(|&version| version != VERSION) {
            return Err(refuse(format!("it has version {version}, and this release reads version {VERSION}")));
        }
        Self::deserialize(fields).map_err(refuse)
    }
}

fn refuse(cause: impl ToString) -> ModelError {
    ModelError::Manifest { cause: cause.to_string() }
}
