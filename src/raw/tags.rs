//! What a photo says about itself, held as the directories of a DNG, and which of it still holds for a result.

use std::io::{self, Cursor, Seek, Write};

use super::{
    error::{Result, damaged},
    source::Source,
    tiff::{Directory, Order, Reader, Value, Writer, kind, tag},
};

/// What every result gives as its `Software`, before the version.
pub(crate) const SOFTWARE: &str = "rawburn ";

/// The tags of the first directory that describe the photograph and hold in any format.
pub(super) const DESCRIPTIVE: [u16; 14] = [
    tag::DESCRIPTION,
    tag::MAKE,
    tag::MODEL,
    tag::ORIENTATION,
    tag::X_RESOLUTION,
    tag::Y_RESOLUTION,
    tag::RESOLUTION_UNIT,
    tag::DATE_TIME,
    tag::ARTIST,
    tag::XMP,
    tag::RATING,
    tag::RATING_PERCENT,
    tag::COPYRIGHT,
    tag::IPTC,
];

/// EXIF tags that TIFF/EP, and so a DNG from Android, puts in the first directory.
const SHOOTING: [u16; 5] = [tag::EXPOSURE_TIME, tag::F_NUMBER, tag::ISO, tag::DATE_TIME_ORIGINAL, tag::FOCAL_LENGTH];

/// Whether a tag says how the source's samples were stored, or where, or what they summed to.
fn is_about_storage(tag: u16) -> bool {
    matches!(
        tag,
        // Sizes, strips, tiles, sample formats, sub-directories, JPEG streams and YCbCr.
        254..=266 | 273 | 277..=281 | 284 | 288 | 289 | 317 | 320 | 322..=325 | 330 | 338..=341 | 347 | 512..=532
        // The mosaic, and pointers to other directories.
        | tag::CFA_SIZE | tag::CFA_PATTERN | tag::CFA_PLANE_COLOURS | tag::CFA_LAYOUT | tag::EXIF | tag::GPS
        | tag::INTEROPERABILITY
        // The opcodes for the stored samples.
        | tag::OPCODES_1
        // Levels, the visible area and its masked margins.
        | tag::LINEARIZATION..=tag::WHITE | tag::ACTIVE_AREA | tag::MASKED_AREAS
        // The green split, the raw data's identity and digests, and extra profiles, which lie at offsets.
        | 50733 | 50781 | 50972 | 50973 | 51111 | 50933
        // The preview, interleaving, the noise profile and the settings of JPEG XL.
        | 50966..=50971 | 50974 | tag::ROW_INTERLEAVE | tag::COLUMN_INTERLEAVE | 51041 | 52553..=52555
        // The profile of a thumbnail, the caches of Adobe's programs, and what describes depth maps and masks.
        | tag::ICC_PROFILE | 51112 | 51114 | 51177..=51182 | 52526 | 52528 | 52536
        // Offsets of other kinds: TIFF-FX, Kodak, Leaf, Samsung, JPEG XR and Canon's slices.
        | 400 | 559 | 33424 | 65024 | 34954 | 40976 | 40977 | 48320..=48323 | 50752
        // Content credentials, which are bound to the source's bytes.
        | 52545
    )
}

/// Whether a tag belongs with the raw picture, and not in the first directory.
fn is_about_raw(tag: u16) -> bool {
    // Crop and scale; chroma blur and anti-aliasing; best quality scale.
    matches!(
        tag,
        tag::DEFAULT_SCALE
            ..=tag::DEFAULT_CROP_SIZE | 50737 | 50738 | tag::BEST_QUALITY_SCALE | tag::NOISE_REDUCTION_APPLIED
    ) || BY_PLACE.contains(&tag)
        || tag::SONY_LENS.contains(&tag)
}

/// The tags whose coordinates span the whole picture, apart from Sony's.
const BY_PLACE: [u16; 4] = [tag::OPCODES_2, tag::OPCODES_3, tag::DEFAULT_USER_CROP, tag::GAIN_TABLE_MAP];

#[derive(Clone, Debug, Default)]
pub(crate) struct Tags {
    pub root: Directory,
    pub raw: Directory,
    pub exif: Directory,
    pub gps: Directory,
    /// What could not be read or put right, and why.
    pub lost: Vec<String>,
}

impl Tags {
    /// Reads the EXIF and GPS directories that `root` points to. A picture is worth having without them.
    pub fn read_exif(&mut self, reader: &mut Reader) {
        let [exif, gps] = [tag::EXIF, tag::GPS].map(|tag| reader.child(&self.root, tag));
        if let Some(exif) = self.or_lose("EXIF tags", exif).flatten() {
            self.exif = exif.directory;
            self.stow_maker_note(reader.order, exif.note_offset);
        }
        self.gps = self.or_lose("GPS tags", gps).flatten().map(|gps| gps.directory).unwrap_or_default();
    }

    /// What was read, or else `None` after noting its loss.
    pub fn or_lose<T>(&mut self, what: &str, read: Result<T>) -> Option<T> {
        read.inspect_err(|error| self.lost.push(format!("its {what} cannot be read ({error})"))).ok()
    }

    /// Takes the descriptive, EXIF and GPS tags that it lacks from another account of the same photo.
    pub fn complete_from(&mut self, other: Self) {
        for (to, from) in [(&mut self.root, other.root), (&mut self.exif, other.exif), (&mut self.gps, other.gps)] {
            from.values.into_iter().for_each(|(tag, value)| to.offer(tag, value));
        }
    }

    /// A maker's note holds offsets into its first file. Adobe's wrapping records them, so that readers still can.
    pub fn stow_maker_note(&mut self, order: Order, offset: u32) {
        if self.root.whole(tag::MAKER_NOTE_SAFETY) == Some(1) {
            return;
        }
        if let Some(note) = self.exif.values.remove(&tag::MAKER_NOTE) {
            let (len, order) = (note.bytes.len() as u32 + 6, if order == Order::Big { b"MM" } else { b"II" });
            let parts = [&b"Adobe\0MakN"[..], &len.to_be_bytes(), order, &offset.to_be_bytes(), &note.bytes];
            self.root.offer(tag::PRIVATE_DATA, Value::bytes(parts.concat()));
        }
    }

    /// Drops what described the stored samples, and sorts the rest between `root` and `raw`.
    pub fn forget_storage(&mut self) {
        for directory in [&mut self.root, &mut self.raw, &mut self.exif] {
            directory.values.retain(|&tag, value| !is_about_storage(tag) && value.kind != kind::IFD);
        }
        for (tag, value) in std::mem::take(&mut self.raw).values {
            let home = if is_about_raw(tag) { &mut self.raw } else { &mut self.root };
            home.offer(tag, value);
        }
        // Some writers put these in the first directory, and Adobe's reader finds them there too.
        let strays = self.root.only(&[tag::NOISE_REDUCTION_APPLIED, tag::GAIN_TABLE_MAP]);
        strays.values.into_iter().for_each(|(tag, value)| self.raw.offer(tag, value));
        self.root.values.retain(|&tag, _| !is_about_raw(tag));
    }

    pub fn pixel_aspect(&self) -> f32 {
        let aspect = self.raw.array(tag::DEFAULT_SCALE).map(|[across, down]| (across / down) as f32);
        aspect.filter(|aspect| (0.25..=4.0).contains(aspect)).unwrap_or(1.0)
    }

    /// In stops.
    pub fn baseline_exposure(&self) -> f64 {
        self.root.array(tag::BASELINE_EXPOSURE).map_or(0.0, |[stops]| stops.clamp(-16.0, 16.0))
    }

    /// Keeps the picture as bright as it was, now that its range is `reach` times the stated one.
    pub fn expose(&mut self, reach: f32) {
        if reach != 1.0 {
            let stops = self.root.array(tag::BASELINE_EXPOSURE).map_or(0.0, |[stops]| stops) + f64::from(reach.log2());
            self.root.set(tag::BASELINE_EXPOSURE, Value::fractions(kind::SRATIONAL, [stops]));
        }
    }

    /// Records a denoising of this strength, unless the source has had a stronger one.
    pub fn note_denoising(&mut self, strength: f32) {
        if self.raw.array(tag::NOISE_REDUCTION_APPLIED).is_none_or(|[before]| before < strength.into()) {
            self.raw.set(tag::NOISE_REDUCTION_APPLIED, Value::fractions(kind::RATIONAL, [strength.into()]));
        }
    }

    /// Drops what would be misplaced on a part of the picture.
    pub fn forget_places(&mut self) {
        self.raw
            .remove(&[&BY_PLACE[..], &tag::SONY_LENS, &[tag::DEFAULT_CROP_ORIGIN, tag::DEFAULT_CROP_SIZE]].concat());
        // With the sizes of the original that a proxy stands for.
        self.root.remove(&[tag::GAIN_TABLE_MAP_2, 51089, 51090, 51091]);
    }

    /// The tags for an upright sRGB picture of this size.
    pub fn for_picture(&self, width: usize, height: usize) -> Self {
        let mut tags = Self { root: self.root.only(&DESCRIPTIVE), raw: Directory::default(), ..self.clone() };
        tags.root.values.extend(self.root.only(&[tag::SOFTWARE]).values);
        tags.root.set_short(tag::ORIENTATION, 1);
        for tag in [tag::X_RESOLUTION, tag::Y_RESOLUTION] {
            tags.root.offer(tag, Value::fractions(kind::RATIONAL, [300.0]));
        }
        tags.root.offer(tag::RESOLUTION_UNIT, Value::shorts([2]));
        if let Some(xmp) = tags.root.values.get_mut(&tag::XMP) {
            set_upright(&mut xmp.bytes);
        }
        self.root.only(&SHOOTING).values.into_iter().for_each(|(tag, value)| tags.exif.offer(tag, value));
        tags.exif.remove(&[tag::MAKER_NOTE, tag::EXIF_CFA_PATTERN]);
        tags.exif.offer(tag::EXIF_VERSION, Value::undefined(*b"0232"));
        tags.exif.offer(tag::FLASHPIX_VERSION, Value::undefined(*b"0100"));
        tags.exif.set_short(tag::COLOUR_SPACE, 1);
        tags.exif.set_long(tag::PIXEL_WIDTH, width);
        tags.exif.set_long(tag::PIXEL_HEIGHT, height);
        tags
    }

    /// Begins a file with a copy of `Software`, so that it still tells whose result it is if its end is lost.
    pub fn begin<W: Write + Seek>(&self, sink: W) -> io::Result<Writer<W>> {
        let mut writer = Writer::new(sink)?;
        self.root.get(tag::SOFTWARE).map(|software| writer.data(&software.bytes)).transpose()?;
        Ok(writer)
    }

    /// Ends a file with the EXIF and GPS directories and the first directory, which also gets `image`'s tags.
    pub fn finish<W: Write + Seek>(&self, mut writer: Writer<W>, image: Directory) -> io::Result<W> {
        let mut root = self.root.clone();
        root.remove(&[tag::EXIF, tag::GPS, tag::SUB_IFDS]);
        root.values.extend(image.values);
        for (tag, directory) in [(tag::EXIF, &self.exif), (tag::GPS, &self.gps)] {
            if !directory.values.is_empty() {
                root.set_long(tag, writer.directory(directory)?);
            }
        }
        writer.finish(&root)
    }

    /// The tags as a TIFF file with no picture, which is how JPEG and PNG hold EXIF.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut writer = Writer::new(Cursor::new(Vec::new()))?;
        let mut links = Directory::default();
        if !self.raw.values.is_empty() {
            links.set_long(tag::SUB_IFDS, writer.directory(&self.raw)?);
        }
        Ok(self.finish(writer, links)?.into_inner())
    }

    /// The reverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let source = Source::Memory(bytes);
        let mut reader = Reader::new(&source).ok_or_else(|| damaged("its tags are not TIFF"))?;
        let root = reader.root()?.directory;
        let raw = reader.child(&root, tag::SUB_IFDS)?.map(|raw| raw.directory).unwrap_or_default();
        let mut tags = Self { root, raw, ..Self::default() };
        tags.read_exif(&mut reader);
        Ok(tags)
    }
}

/// Makes XMP's own copy of the orientation agree with pixels that have been turned.
fn set_upright(xmp: &mut [u8]) {
    const NAME: &[u8] = b"tiff:Orientation";
    let Some(at) = xmp.windows(NAME.len()).position(|name| name == NAME) else { return };
    let mut after = xmp[at + NAME.len()..].iter_mut();
    if let Some(digit @ b'2'..=b'8') = after.find(|byte| !b"=\"'> \t\r\n".contains(byte)) {
        *digit = b'1';
    }
}
