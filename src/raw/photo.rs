//! [`Photo`]: a camera file, decoded and made linear.

use std::{fmt, path::Path};

use super::{
    Sensor,
    clipping::{Clipping, Hints},
    colour::{self, Colour},
    conform,
    dng::{self, HIGHEST_SHARE, Levels, Shading},
    error::Result,
    filter::Filter,
    greens, maker,
    offsets::{Dark, Sites},
    provenance::{Fingerprint, Identity, RawData, ends_in_zeros, total_bytes},
    raster::{Dimensions, Raster, Samples},
    source::Source,
    tags::Tags,
    tiff::tag,
};

/// The visible area of a raw photo, as its sensor recorded it, with its metadata.
pub struct Photo {
    pub(super) raster: Raster,
    pub(super) filter: Filter,
    pub(super) levels: Levels,
    pub(super) clipping: Clipping,
    pub(crate) tags: Tags,
    pub(super) fingerprint: Fingerprint,
    /// The digest of the dark frames that were subtracted.
    pub(super) dark: Option<String>,
}

impl Photo {
    /// Reads a DNG, or any maker's format that rawler knows. The format is told from the content, never the name.
    ///
    /// A photo may have up to 500 MP, and 65,535 pixels on a side.
    ///
    /// Damage gives an error. rawler's decoders, used for those formats and for JPEG XL, are less careful: their
    /// panics are caught, but a crafted maker's note can exhaust memory.
    /// [`Batch::isolate`](super::Batch::isolate) contains that too.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Pending::new(Source::open(path.as_ref())?)?.decode(None)
    }

    /// As [`open`](Self::open), for a file in memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Pending::new(Source::Memory(bytes))?.decode(None)
    }

    /// From a stored picture and the DNG tags that explain it.
    pub(crate) fn new(
        mut raster: Raster,
        mut tags: Tags,
        fingerprint: Fingerprint,
        dark: Option<&Dark>,
    ) -> Result<Self> {
        let filter = Filter::read(&tags.raw, raster.shape.channels)?;
        let coarse = tags.raw.whole(tag::BITS) == Some(8);
        let (mut levels, banding) = dng::linearise(&mut raster, &tags.raw, &filter)?;
        let dark = dark.map(|dark| dark.suit(raster.shape, &filter, &mut tags, &fingerprint).map(|gain| (dark, gain)));
        let (dark, stated) = (dark.transpose()?, levels);
        // After the clipping is found, which offsets would blur, and before any gain.
        let remove_offsets = |raster: &mut Raster, levels: &Levels, clipping: &Clipping| {
            let mut sites = Sites::new(raster, &filter, stated, |y| clipping.limits(&filter, levels, y));
            sites.remove_banding(&banding);
            dark.into_iter().for_each(|(dark, glow_gain)| dark.master.subtract(&mut sites, glow_gain));
        };
        tags.forget_storage();
        if filter.sensor != Sensor::Monochrome {
            colour::complete(&mut tags.root, maker::known_matrices);
        }
        let result = Dimensions { channels: filter.colours(), ..raster.shape };
        conform::drop_invalid(&mut tags, result);
        // Opcodes are made for the stated white, so it stays where they are more than gains that are passed on.
        let mut hints = Hints { neutral: Colour::read(&tags.root).neutral, coarse, most_reach: 1.0 };
        let has_opcodes = dng::second_list_changes_values(&tags.raw)?;
        if has_opcodes {
            let clipping = Clipping::find(&mut raster, &filter, &mut levels, hints);
            clipping.whiten(&mut raster, &filter, &levels);
            remove_offsets(&mut raster, &levels, &clipping);
            dng::apply_second_list(&mut raster, &mut tags.raw, &filter)?;
        }
        let shading = Shading::read(&tags.raw, result);
        match tags.or_lose("lens corrections", shading) {
            Some(shading) if !shading.is_linear() => {}
            Some(_) => hints.most_reach = HIGHEST_SHARE,
            None => tags.raw.remove(&[tag::OPCODES_2, tag::OPCODES_3]),
        }
        let clipping = Clipping::find(&mut raster, &filter, &mut levels, hints);
        if !has_opcodes {
            remove_offsets(&mut raster, &levels, &clipping);
        }
        tags.expose(clipping.reach);
        greens::even_out(&mut raster, &filter, &levels, &clipping);
        Ok(Self {
            raster,
            filter,
            levels,
            clipping,
            tags,
            fingerprint,
            dark: dark.map(|(dark, _)| dark.digest.clone()),
        })
    }

    /// The width in pixels, before any rotation.
    pub fn width(&self) -> usize {
        self.raster.shape.width
    }

    /// The height in pixels, before any rotation.
    pub fn height(&self) -> usize {
        self.raster.shape.height
    }

    /// How it samples colour, which decides the kind of network that it needs.
    pub fn sensor(&self) -> Sensor {
        self.filter.sensor
    }

    /// What could not be read of its tags, signs of a broken copy, and how its dark frame's exposure differs from its own.
    pub fn warnings(&self) -> &[String] {
        &self.tags.lost
    }

    /// The part that the camera means to be shown, if it names one that exists.
    pub(super) fn default_crop(&self) -> Option<crate::Region> {
        let whole = |pair: [f64; 2]| pair.map(|value| value as usize);
        let [x, y] = self.tags.raw.array(tag::DEFAULT_CROP_ORIGIN).map_or([0; 2], whole);
        let [width, height] = whole(self.tags.raw.array(tag::DEFAULT_CROP_SIZE)?);
        Some(crate::Region { x, y, width, height })
            .filter(|&crop| width.min(height) > 0 && self.raster.shape.holds(crop))
    }

    /// The share of the range at which each colour first clips.
    pub(super) fn clipping_levels(&self) -> [f32; 3] {
        let mut levels = [1.0_f32; 3];
        for (plane, &share) in self.clipping.shares[..self.filter.planes()].iter().enumerate() {
            let level = &mut levels[self.filter.colour_of_plane(plane)];
            *level = level.min(share);
        }
        levels
    }

    /// Gives back its memory, for the next photo.
    pub(crate) fn into_spare(self) -> Vec<u16> {
        match self.raster.samples {
            Samples::Whole(counts) => counts,
            Samples::Float(_) => Vec::new(),
        }
    }
}

impl fmt::Debug for Photo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Photo({}x{}, {:?})", self.width(), self.height(), self.sensor())
    }
}

/// A file whose header has been checked, before any picture-sized allocation.
pub(crate) enum Pending<'a> {
    Dng(Source<'a>, dng::Header),
    Maker(Source<'a>, Tags),
}

impl<'a> Pending<'a> {
    pub fn new(source: Source<'a>) -> Result<Self> {
        if let Some(header) = dng::Header::read(&source)? {
            return Ok(Self::Dng(source, header));
        }
        maker::inspect(&source).map(|tags| Self::Maker(source, tags))
    }

    /// About how many pixels it has. The makers' formats take near a byte for each.
    pub fn likely_pixels(&self) -> usize {
        match self {
            Self::Dng(_, header) => header.pixels(),
            Self::Maker(source, _) => source.len() as usize,
        }
    }

    /// Its sensor, where the header tells.
    pub fn sensor(&self) -> Result<Option<Sensor>> {
        let Self::Dng(_, header) = self else { return Ok(None) };
        Ok(Some(Filter::read(&header.tags.raw, header.tags.raw.whole(tag::SAMPLES).unwrap_or(1))?.sensor))
    }

    pub fn identity(&self) -> Result<Identity> {
        match self {
            Self::Dng(source, header) => Identity::of_dng(source, header),
            Self::Maker(source, tags) => Identity::of_maker(source, tags),
        }
    }

    /// Whether decoding it takes code that trusts the file.
    pub fn needs_rawler(&self) -> bool {
        let Self::Dng(_, header) = self else { return true };
        header.tags.raw.whole(tag::COMPRESSION) == Some(tag::JPEG_XL.into())
    }

    /// The picture as it is stored, with the tags that explain it. `spare` is memory to reuse.
    pub fn stored(self, spare: Vec<u16>) -> Result<(Raster, Tags)> {
        self.sensor()?;
        let is_unfilled = self.is_unfilled();
        let (raster, mut tags) = match self {
            Self::Dng(source, header) => (header.decode(&source, spare)?, header.tags),
            Self::Maker(source, tags) => {
                drop(spare);
                maker::decode(&source, tags)?
            }
        };
        let warning = "its raw data ends in zeros, as a broken copy does: check the picture, and copy the file again";
        tags.lost.extend(is_unfilled.then(|| warning.into()));
        Ok((raster, tags))
    }

    /// Whether a photo with noise has zeros for the last 64th of its raw data, which is more than any format's padding.
    fn is_unfilled(&self) -> bool {
        let (source, extents) = match self {
            Self::Dng(source, header) => (source, header.extents()),
            Self::Maker(source, _) => (source, RawData::find(source).extents),
        };
        ends_in_zeros(source, &extents, total_bytes(&extents) / 64) && self.identity().is_ok_and(|it| it.is_noisy)
    }

    pub fn decode(self, dark: Option<&Dark>) -> Result<Photo> {
        let fingerprint = self.identity()?.fingerprint;
        self.stored(Vec::new()).and_then(|(raster, tags)| Photo::new(raster, tags, fingerprint, dark))
    }
}
