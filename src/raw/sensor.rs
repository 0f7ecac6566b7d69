//! [`Sensor`]: the kinds of sensor.

use std::fmt;

use crate::NetKind;

/// How a photo samples colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sensor {
    /// A 2 x 2 mosaic of red, two greens and blue.
    Bayer,
    /// Fujifilm's 6 x 6 mosaic.
    XTrans,
    /// Three colours at every pixel: linear DNG and sRAW.
    Linear,
    /// No colour filter.
    Monochrome,
}

impl Sensor {
    /// The kinds of network that can denoise it, the best first.
    pub fn networks(self) -> &'static [NetKind] {
        match self {
            Self::Bayer => &[NetKind::Bayer],
            Self::XTrans => &[NetKind::XTrans, NetKind::Linear],
            Self::Linear => &[NetKind::Linear],
            Self::Monochrome => &[NetKind::Bayer, NetKind::Linear],
        }
    }
}

impl fmt::Display for Sensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bayer => "Bayer",
            Self::XTrans => "X-Trans",
            Self::Linear => "linear DNG and sRAW",
            Self::Monochrome => "monochrome",
        })
    }
}
