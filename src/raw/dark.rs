//! [`DarkFrame`]: frames taken with the lens capped, read and averaged.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::{
    Photo,
    dng::{self, Levels},
    error::{RawError, Result, setting},
    filter::Filter,
    memory,
    offsets::{Camera, Dark, Exposure, Master, Sites},
    photo::Pending,
    raster::{Dimensions, Samples, with_samples},
    source::Source,
    statistics::{deviation, median},
};

/// About the samples that a frame is judged by.
const PROBES: usize = 40_000;

/// A frame has seen light if most of it is above this share of the range, or if its colours differ by this share of
/// their level, by this share of the range, and by their noise. Dark current passes through no filter.
const HIGHEST_LEVEL: f32 = 0.1;
const COLOUR_OF_LEVEL: f32 = 0.2;
const COLOUR_OF_RANGE: f32 = 0.002;

/// Noise is cut off at black if more than this share of the samples have the lowest value.
const CUT_OFF: f32 = 0.05;

/// The master of some frames that were taken with the lens capped, at the photos' ISO and exposure time. Subtracting
/// it removes the sensor's glow, fixed pattern and hot pixels, and adds next to none of the frames' own noise.
///
/// ```no_run
/// use rawburn::raw::{Batch, DarkFrame, Photo};
///
/// let dark = DarkFrame::open(["dark-1.CR3", "dark-2.CR3"])?;
/// let photo = Photo::open_with_dark("sky.CR3", &dark)?;
/// let batch = Batch::new(["night"]).dark(dark);
/// # Ok::<(), rawburn::raw::RawError>(())
/// ```
#[derive(Clone)]
pub struct DarkFrame(pub(crate) Arc<Dark>);

impl DarkFrame {
    /// Reads one raw file or more, as [`Photo::open`] does. They must be unlit, and of one camera and size. The master
    /// takes four bytes a sample, and its clones share them.
    pub fn open(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let blame = |path: &Path, error: RawError| setting(format!("the dark frame {}: {error}", path.display()));
        let identify = |path: &Path| Ok(Pending::new(Source::open(path)?)?.identity()?.fingerprint.data);
        let named = |path: &Path| Ok((identify(path).map_err(|error| blame(path, error))?, path.to_owned()));
        let mut files: Vec<(String, PathBuf)> =
            paths.into_iter().map(|path| named(path.as_ref())).collect::<Result<_>>()?;
        // Neither their order nor a copy changes the master.
        files.sort();
        files.dedup_by(|a, b| a.0 == b.0);
        let read = |path: &Path| Frame::read(path).map_err(|error| blame(path, error));
        let ((_, first), rest) = files.split_first().ok_or_else(|| setting("no dark frame is given"))?;
        let mut sum = read(first)?;
        let mut exposures = vec![sum.exposure];
        for (_, path) in rest {
            let frame = read(path)?;
            if let Some([own, theirs]) = frame.camera.difference(&sum.camera) {
                return Err(blame(path, setting(format!("it {own}, and {} {theirs}", first.display()))));
            }
            sum.shares.par_iter_mut().zip(frame.shares).for_each(|(sum, share)| *sum += share);
            exposures.push(frame.exposure);
        }
        sum.shares.par_iter_mut().for_each(|share| *share /= files.len() as f32);
        let mut master = Master::new(sum.shares, sum.shape, sum.step);
        if sum.is_cut_off {
            master.forget_level();
        }
        let sources: Vec<String> = files.into_iter().map(|(digest, _)| digest).collect();
        let digest = format!("{:x}", Sha256::digest(sources.concat()))[..16].to_owned();
        Ok(Self(Arc::new(Dark { master, camera: sum.camera, exposure: Exposure::mean(&exposures), sources, digest })))
    }
}

impl fmt::Debug for DarkFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DarkFrame({} frames, {})", self.0.sources.len(), self.0.digest)
    }
}

impl Photo {
    /// As [`open`](Self::open), with a dark frame subtracted. One from another camera, or of another size, is refused.
    pub fn open_with_dark(path: impl AsRef<Path>, dark: &DarkFrame) -> Result<Self> {
        Pending::new(Source::open(path.as_ref())?)?.decode(Some(&dark.0))
    }
}

/// One dark frame without its banding, in shares of its stated range.
struct Frame {
    shares: Vec<f32>,
    shape: Dimensions,
    /// The share of one count.
    step: f32,
    is_cut_off: bool,
    camera: Camera,
    exposure: Exposure,
}

impl Frame {
    fn read(path: &Path) -> Result<Self> {
        let (mut raster, tags) = Pending::new(Source::open(path)?)?.stored(Vec::new())?;
        let filter = Filter::read(&tags.raw, raster.shape.channels)?;
        let (levels, banding) = dng::linearise(&mut raster, &tags.raw, &filter)?;
        let (shape, slot) = (raster.shape, |y: usize, at: usize| Levels::slot(filter.channels(), y, at));
        let mut planes = <[Vec<f32>; 4]>::default();
        for index in (0..shape.len()).step_by((shape.len() / PROBES * 6) + 1) {
            let (y, at) = (index / shape.row_len(), index % shape.row_len());
            let count = with_samples!(&raster.samples, samples => Into::into(samples[index]));
            planes[filter.plane(at, y)].push(levels.normalise(slot(y, at), count));
        }
        check_unlit(&planes)?;
        let (probes, lowest) = (planes.concat(), planes.iter().flatten().copied().fold(0.0, f32::min));
        let is_cut_off = probes.iter().filter(|&&share| share == lowest).count() as f32 > CUT_OFF * probes.len() as f32;

        let whites = |y: usize| std::array::from_fn(|at| levels.white[slot(y, at)]);
        Sites::new(&mut raster, &filter, levels, whites).remove_banding(&banding);
        let mut shares: Vec<f32> = memory::zeroed(shape.len())?;
        with_samples!(&raster.samples, samples => {
            let rows = shares.par_chunks_mut(shape.row_len()).zip(samples.par_chunks(shape.row_len()));
            rows.enumerate().for_each(|(y, (shares, counts))| {
                for (at, (share, &count)) in shares.iter_mut().zip(counts).enumerate() {
                    let value = levels.normalise(slot(y, at), Into::into(count));
                    *share = if value.is_finite() { value } else { 0.0 };
                }
            });
        });
        let counts = if let Samples::Whole(_) = raster.samples { levels.white[0] - levels.black[0] } else { 16_384.0 };
        let (camera, exposure) = (Camera::new(shape, &filter, &tags), Exposure::read(&tags));
        Ok(Self { shares, shape, step: counts.recip(), is_cut_off, camera, exposure })
    }
}

/// A photo that was given by mistake would be subtracted from all the others.
fn check_unlit(planes: &[Vec<f32>; 4]) -> Result<()> {
    let levels: Vec<f32> = planes.iter().filter_map(|plane| median(plane.iter().copied())).collect();
    let (low, high) = levels.iter().fold((f32::MAX, f32::MIN), |(low, high), &level| (low.min(level), high.max(level)));
    let noise =
        deviation(planes.iter().flat_map(|plane| plane.windows(2).map(|pair| pair[1] - pair[0]))).unwrap_or(0.0);
    let has_colour = high - low > (COLOUR_OF_LEVEL * high).max(COLOUR_OF_RANGE).max(noise / 2.0);
    if high > HIGHEST_LEVEL || has_colour {
        let percent = high * 100.0;
        return Err(setting(format!(
            "it has seen light ({percent:.1}% of white): take dark frames with the lens capped"
        )));
    }
    Ok(())
}
