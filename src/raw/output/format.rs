//! [`Format`]: the kinds of file that a result can be.

use std::path::Path;

/// The kinds of file that a result can be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A demosaiced raw (LinearRaw DNG), to edit as the original would be.
    #[default]
    Dng,
    /// A raw with the sensor's own mosaic, for editors that prefer one.
    CfaDng,
    /// 16-bit sRGB with its profile.
    Tiff,
    /// Linear floats with sRGB's primaries and no limit on gamut.
    Exr,
    /// 8-bit sRGB at quality 95.
    Jpeg,
    /// 8-bit sRGB.
    Png,
}

impl Format {
    /// The extension of its files, without the dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Dng | Self::CfaDng => "dng",
            Self::Tiff => "tiff",
            Self::Exr => "exr",
            Self::Jpeg => "jpg",
            Self::Png => "png",
        }
    }

    /// The format that a path's extension names, in any letter case.
    pub fn from_path(path: impl AsRef<Path>) -> Option<Self> {
        match path.as_ref().extension()?.to_ascii_lowercase().to_str()? {
            "dng" => Some(Self::Dng),
            "tif" | "tiff" => Some(Self::Tiff),
            "exr" => Some(Self::Exr),
            "jpg" | "jpeg" => Some(Self::Jpeg),
            "png" => Some(Self::Png),
            _ => None,
        }
    }
}
