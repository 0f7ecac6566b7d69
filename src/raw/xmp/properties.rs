//! The properties that mean something to rawburn.

use super::packet::{Key, Packet};
use crate::raw::{tags::Tags, tiff::tag};

pub const XMP: &str = "http://ns.adobe.com/xap/1.0/";
pub const CAMERA_RAW: &str = "http://ns.adobe.com/camera-raw-settings/1.0/";
const PHOTOSHOP: &str = "http://ns.adobe.com/photoshop/1.0/";

pub const RATING: Key = (XMP, "Rating");

/// Tells whose a `NAME.xmp` is, where several files are called `NAME`.
pub const SIDECAR_FOR: Key = (PHOTOSHOP, "SidecarForExtension");

/// How Lightroom and digiKam flag a reject, which keeps its stars. Bridge and darktable give it a rating of -1.
const REJECT_FLAGS: [(Key, &str); 2] = [
    (("http://ns.adobe.com/xmp/1.0/DynamicMedia/", "pick"), "-1"),
    (("http://www.digikam.org/ns/1.0/", "PickLabel"), "1"),
];

impl Packet {
    /// The packet inside a photo. Cameras leave anything in the room that follows its end.
    pub fn embedded(tags: &Tags) -> Result<Self, String> {
        let text = tags.root.get(tag::XMP).map(|xmp| String::from_utf8_lossy(&xmp.bytes)).unwrap_or_default();
        let text = text.rfind("<?xpacket end").map_or(&*text, |end| &text[..end]);
        Self::parse(text).map_err(|cause| format!("its own XMP cannot be read ({cause})"))
    }

    /// The stars, or under 0 for a reject. The error quotes a rating that is no number.
    pub fn rating(&self) -> Result<Option<f32>, String> {
        if REJECT_FLAGS.iter().any(|&(key, flag)| self.text(key) == Some(flag)) {
            return Ok(Some(-1.0));
        }
        let number = |text: &str| {
            let stars = text.parse().ok().filter(|stars: &f32| stars.is_finite());
            stars.ok_or_else(|| format!("{text:?} is not a number"))
        };
        self.text(RATING).filter(|text| !text.is_empty()).map(number).transpose()
    }
}

/// Whether a property of a sidecar describes the source's file, as against the photograph.
pub fn is_about_file(key: Key) -> bool {
    match key {
        ("http://ns.adobe.com/tiff/1.0/", name) => name != "Orientation",
        ("http://ns.adobe.com/xap/1.0/mm/", _)
        | ("http://ns.adobe.com/exif/1.0/", "PixelXDimension" | "PixelYDimension")
        | ("http://purl.org/dc/elements/1.1/", "format")
        | (PHOTOSHOP, "EmbeddedXMPDigest")
        | (CAMERA_RAW, "RawFileName")
        | SIDECAR_FOR => true,
        _ => false,
    }
}
