//! What a model says about itself.

use serde::{Deserialize, Serialize};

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
