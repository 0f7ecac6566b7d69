//! [`Sidecars`]: what lies beside a source, carried into its result and into a sidecar of the result's own.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::{
    darktable,
    packet::Packet,
    properties::{CAMERA_RAW, RATING, SIDECAR_FOR, is_about_file},
};
use crate::raw::{
    Format,
    output::Part,
    tags::Tags,
    text,
    tiff::{Value, tag},
};

/// Lightroom's masks and darktable's brush strokes come to a few million bytes.
const MAX_BYTES: u64 = 64_000_000;

/// Begins the last line of a sidecar of ours, which holds a digest of the rest. The number is the format's version.
const SEAL: &str = "<!-- rawburn 1 ";

/// What a photo's sidecars say together.
#[derive(Default)]
pub struct Sidecars {
    packet: Packet,
    /// Those that could not be read, and why.
    pub faults: Vec<String>,
}

impl Sidecars {
    /// Where two give a property, the later in `paths` counts.
    pub fn read(source: &Path, paths: &[PathBuf]) -> Self {
        let mut all = Self::default();
        for path in paths {
            match read(path).and_then(|text| Packet::parse(&text)) {
                Ok(packet) if is_anothers(&packet, source, path) => {}
                Ok(mut packet) => {
                    darktable::share_label(&mut packet);
                    packet.retain(|key| !is_about_file(key));
                    all.packet.update(packet);
                }
                Err(cause) => all.faults.push(format!("its sidecar {} cannot be read ({cause})", path.display())),
            }
        }
        all
    }

    /// The stars that they give, or else the photo does; under 0 for a reject. The error says why that is not known.
    pub fn rating(&self, tags: &Tags) -> Result<f32, String> {
        if let Some(fault) = self.faults.first() {
            return Err(fault.clone());
        }
        // The tag is unsigned, and holds a reject's -1 as the largest number.
        let tagged = tags.root.array(tag::RATING).map(|[stars]| f32::from(stars as i32 as i16));
        let inside =
            Packet::embedded(tags).or_else(|fault| self.packet.get(RATING).map(|_| Packet::default()).ok_or(fault));
        Ok(self.over(inside?).rating()?.or(tagged).unwrap_or(0.0))
    }

    fn over(&self, mut inside: Packet) -> Packet {
        inside.update(self.packet.clone());
        inside
    }

    /// Puts them among a photo's tags. Lightroom's edits go only where there is a whole raw to apply them to.
    pub fn embed(&self, tags: &mut Tags, format: Format, is_cropped: bool) {
        if self.packet.is_empty() {
            return;
        }
        let mut packet = self.over(Packet::embedded(tags).map_err(|fault| tags.lost.push(fault)).unwrap_or_default());
        packet.retain(|key| !darktable::is_edit(key) && (key.0 != CAMERA_RAW || takes_edits(format, is_cropped)));
        let xml = packet.to_xml();
        let xml = format!("<?xpacket begin=\"\u{feff}\" id=\"W5M0MpCehiHzreSzNTczkc9d\"?>\n{xml}<?xpacket end=\"w\"?>");
        tags.root.set(tag::XMP, Value::bytes(xml));
        if self.packet.get(RATING).is_some() {
            tags.root.remove(&[tag::RATING, tag::RATING_PERCENT]);
        }
    }

    /// The sidecar for a result: darktable takes edits from nowhere else, and OpenEXR has no room for XMP.
    pub fn for_result(&self, tags: impl FnOnce() -> Tags, format: Format, is_cropped: bool) -> Option<String> {
        if self.packet.is_empty() || !matches!(format, Format::Dng | Format::CfaDng | Format::Exr) {
            return None;
        }
        let mut packet = self.over(Packet::embedded(&tags()).unwrap_or_default());
        darktable::fit_history(&mut packet, format == Format::CfaDng);
        packet.retain(|key| key.0 != CAMERA_RAW && (!darktable::is_edit(key) || takes_edits(format, is_cropped)));
        Some(sealed(&format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}", packet.to_xml())))
    }
}

fn takes_edits(format: Format, is_cropped: bool) -> bool {
    matches!(format, Format::Dng | Format::CfaDng) && !is_cropped
}

fn read(path: &Path) -> Result<String, String> {
    // Asked before opening, since opening a pipe waits for its other end.
    if !path.metadata().map_err(|error| error.to_string())?.is_file() {
        return Err("it is not a regular file".into());
    }
    let bytes = File::open(path).and_then(|file| text::read(file, MAX_BYTES)).map_err(|error| error.to_string())?;
    String::from_utf8(bytes).map_err(|_| "it is neither UTF-8 nor UTF-16".into())
}

/// Whether a `NAME.xmp` says that it belongs to another file of that name, such as the camera's JPEG.
fn is_anothers(packet: &Packet, source: &Path, sidecar: &Path) -> bool {
    let is_shared = sidecar.file_stem().map(|stem| stem.len()) == source.file_stem().map(|stem| stem.len());
    let owner = packet.text(SIDECAR_FOR).filter(|owner| is_shared && !owner.is_empty());
    owner.zip(source.extension()).is_some_and(|(owner, extension)| !extension.eq_ignore_ascii_case(owner))
}

fn sealed(text: &str) -> String {
    format!("{text}{SEAL}{:.32x} -->\n", Sha256::digest(text))
}

fn is_as_written(text: &str) -> bool {
    text.rfind(SEAL).is_some_and(|end| sealed(&text[..end]) == text)
}

/// Brings the sidecar of a result up to date, unless anyone else has written it. A result that `is_new` and has no
/// `content` loses the one that was made for its predecessor. The error is a warning for the user.
pub fn write_beside(result: &Path, content: Option<&str>, is_new: bool) -> Result<(), String> {
    let path = result.with_added_extension("xmp");
    let is_absent = path.symlink_metadata().is_err();
    if content.is_none() && (is_absent || !is_new) {
        return Ok(());
    }
    let found = || read(&path).ok().filter(|text| text.is_empty() || is_as_written(text));
    let before = found();
    if !is_absent && before.is_none() {
        let warning = format!("{} has been changed or is another program's, and is left as it is", path.display());
        return if is_new { Err(warning) } else { Ok(()) };
    }
    let Some(content) = content else {
        let removed = std::fs::remove_file(&path).err().filter(|error| error.kind() != ErrorKind::NotFound);
        return removed.map_or(Ok(()), |error| Err(format!("cannot remove {}: {error}", path.display())));
    };
    if before.as_deref() == Some(content) {
        return Ok(());
    }
    let place = |part: Part| match before {
        None => part.take_if_free(&path).map(drop),
        // An editor may have saved it while ours was on its way to the disk.
        Some(_) if found() != before => Ok(()),
        Some(_) => part.replace(&path),
    };
    Part::write(&path, |file| file.write_all(content.as_bytes())).and_then(place).map_err(|error| error.to_string())
}
