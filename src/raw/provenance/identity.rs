//! [`Identity`]: what tells a photo from every other, wherever it lies and however its metadata is edited.

use std::{collections::HashSet, ops::Range};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    capture::Capture,
    raw_data::{RawData, total_bytes},
};
use crate::raw::{dng, error::Result, source::Source, tags::Tags, tiff::tag};

/// The sample is this many evenly spaced windows of the raw data, so that a spinning disk is not kept seeking.
const WINDOWS: u64 = 16;
const WINDOW_BYTES: u64 = 8192;

/// A sample with this many different words holds noise, which no second exposure repeats. A black or clipped frame has
/// a handful.
const NOISY_WORDS: usize = 256;

/// The two digests by which a result names its source, in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Of the raw data's length and a sample of it.
    #[serde(rename = "source")]
    pub data: String,
    /// Of the same and the capture's EXIF, which therefore cannot be guessed from it without the raw data.
    pub capture: String,
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub fingerprint: Fingerprint,
    pub capture: Capture,
    /// Whether the sample alone tells this exposure from any other.
    pub is_noisy: bool,
    /// A result with fewer pixels than this is a crop.
    pub least_pixels: usize,
}

impl Identity {
    pub fn of_dng(source: &Source, header: &dng::Header) -> Result<Self> {
        let raw = &header.tags.raw;
        let visible = raw.array(tag::ACTIVE_AREA).map(|[top, left, bottom, right]| [right - left, bottom - top]);
        let areas = [visible, raw.array(tag::DEFAULT_CROP_SIZE)].into_iter().flatten();
        let pixels = areas.map(|[width, height]| (width as usize).saturating_mul(height as usize));
        let least_pixels = pixels.filter(|&pixels| pixels > 0).fold(header.pixels(), usize::min);
        Self::new(source, &header.extents(), &header.tags, least_pixels)
    }

    /// Only the decoder knows the visible area, so half of the sensor is asked for. A site takes two bytes at most.
    pub fn of_maker(source: &Source, tags: &Tags) -> Result<Self> {
        let RawData { extents, sites, exif, .. } = RawData::find(source);
        let mut tags = tags.clone();
        tags.complete_from(exif);
        let least_pixels = sites.unwrap_or(total_bytes(&extents) as usize / 2) / 2;
        Self::new(source, &extents, &tags, least_pixels)
    }

    fn new(source: &Source, extents: &[Range<u64>], tags: &Tags, least_pixels: usize) -> Result<Self> {
        let (sample, capture) = (sample(source, extents)?, Capture::read(tags));
        let data = Sha256::new().chain_update(total_bytes(extents).to_le_bytes()).chain_update(&sample);
        let hexadecimal = |digest: Sha256, digits: usize| format!("{:x}", digest.finalize())[..digits].to_owned();
        let fingerprint = Fingerprint {
            capture: hexadecimal(data.clone().chain_update(capture.distinctive_lines()), 16),
            data: hexadecimal(data, 32),
        };
        let mut words = HashSet::new();
        let is_noisy = sample.as_chunks::<4>().0.iter().any(|word| words.insert(word) && words.len() >= NOISY_WORDS);
        Ok(Self { fingerprint, capture, is_noisy, least_pixels })
    }
}

/// Windows from the first byte to the last of the extents laid end to end; or all of them, if that is no more.
fn sample(source: &Source, extents: &[Range<u64>]) -> Result<Vec<u8>> {
    let total = total_bytes(extents);
    let (count, len) = if total <= WINDOWS * WINDOW_BYTES { (1, total) } else { (WINDOWS, WINDOW_BYTES) };
    let mut sample = Vec::new();
    for window in 0..count {
        let (mut skipped, mut wanted) = ((total - len) / (WINDOWS - 1) * window, len);
        for extent in extents {
            let start = extent.end.min(extent.start + skipped);
            let taken = wanted.min(extent.end - start);
            if taken > 0 {
                sample.extend(source.read(start, taken)?);
            }
            (skipped, wanted) = (skipped - (start - extent.start), wanted - taken);
        }
    }
    Ok(sample)
}
