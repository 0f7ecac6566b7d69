//! [`Frame`]: a checked view of a noisy picture.

use rayon::prelude::*;

use crate::backends::{Format, Sample, Samples, Source, peak};
use crate::{Error, GpuImage, NetKind};

/// The longest side of a frame. It keeps every position, mirrored or not, within 32 bits.
const MAX_SIDE_PIXELS: usize = 1 << 20;

/// The colours of a mosaic's top-left 2x2 pixels, in reading order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Bayer {
    Rggb,
    Grbg,
    Gbrg,
    Bggr,
}

impl Bayer {
    /// The row and column of the first red pixel.
    pub(crate) fn red(self) -> [usize; 2] {
        match self {
            Self::Rggb => [0, 0],
            Self::Grbg => [0, 1],
            Self::Gbrg => [1, 0],
            Self::Bggr => [1, 1],
        }
    }
}

/// A noisy picture in the caller's memory, or its GPU's: a Bayer mosaic, or linear RGB.
///
/// Black is at 0 and white at the type's maximum (1 for `f32`), until [`with_levels`](Self::with_levels) says otherwise.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub(crate) source: Source<'a>,
    pub(crate) pattern: Option<Bayer>,
    width: usize,
    height: usize,
}

impl<'a> Frame<'a> {
    /// A mosaic of at least 2x2 pixels, in rows.
    pub fn bayer<T: Sample>(samples: &'a [T], width: usize, height: usize, pattern: Bayer) -> Result<Self, Error> {
        exactly(samples.len(), width, height, 1)?;
        Self::bayer_with_stride(samples, width, height, width, pattern)
    }

    /// A mosaic whose rows begin `stride` samples apart, such as the visible area of a sensor.
    pub fn bayer_with_stride<T: Sample>(
        samples: &'a [T],
        width: usize,
        height: usize,
        stride: usize,
        pattern: Bayer,
    ) -> Result<Self, Error> {
        Self::new(samples, width, height, stride, Some(pattern))
    }

    /// Interleaved RGB in rows, for a linear network.
    pub fn rgb<T: Sample>(samples: &'a [T], width: usize, height: usize) -> Result<Self, Error> {
        exactly(samples.len(), width, height, 3)?;
        Self::new(samples, width, height, width.saturating_mul(3), None)
    }

    /// A mosaic of `T` that is already on the denoiser's [`Gpu`](crate::Gpu). Submit the commands that write it first.
    pub fn bayer_on_gpu<T: Sample>(
        image: GpuImage<'a>,
        width: usize,
        height: usize,
        pattern: Bayer,
    ) -> Result<Self, Error> {
        Self::on_gpu::<T>(image, [height, width, 1], Some(pattern))
    }

    /// The same for a linear network, with a fourth sample in each pixel that is not read.
    pub fn rgba_on_gpu<T: Sample>(image: GpuImage<'a>, width: usize, height: usize) -> Result<Self, Error> {
        Self::on_gpu::<T>(image, [height, width, 4], None)
    }

    fn on_gpu<T: Sample>(image: GpuImage<'a>, shape: [usize; 3], pattern: Option<Bayer>) -> Result<Self, Error> {
        let [height, width, channels] = shape;
        let frame = Self::over::<T>(Samples::Gpu(image), shape, width.saturating_mul(channels), pattern)?;
        image.check_shape(T::FORMAT, channels, height, width).map_err(Error::input)?;
        Ok(frame)
    }

    fn new<T: Sample>(
        samples: &'a [T],
        width: usize,
        height: usize,
        stride: usize,
        pattern: Option<Bayer>,
    ) -> Result<Self, Error> {
        let channels = if pattern.is_some() { 1 } else { 3 };
        let frame =
            Self::over::<T>(Samples::Host(bytemuck::cast_slice(samples)), [height, width, channels], stride, pattern)?;
        let (row, given) = (width * channels, samples.len());
        let needed = stride.saturating_mul(height - 1).saturating_add(row);
        if stride < row || given < needed {
            return Err(Error::input(format!("{given} samples do not hold {height} rows of {row}, {stride} apart")));
        }
        let finite = |line: &[T]| peak(line[..row].iter().map(|&sample| sample.into())).is_finite();
        if T::FORMAT == Format::F32 && !samples[..needed].par_chunks(stride).all(finite) {
            return Err(Error::input("the picture holds an infinity or a NaN"));
        }
        Ok(frame)
    }

    fn over<T: Sample>(
        samples: Samples<'a>,
        [height, width, channels]: [usize; 3],
        stride: usize,
        pattern: Option<Bayer>,
    ) -> Result<Self, Error> {
        let least = if pattern.is_some() { 2 } else { 1 };
        if width.min(height) < least || width.max(height) > MAX_SIDE_PIXELS {
            return Err(Error::input(format!("{width}x{height}: sides run from {least} to {MAX_SIDE_PIXELS} pixels")));
        }
        let white = T::quantise(f32::MAX, f32::MAX).into();
        let scale = [if T::FORMAT == Format::F32 { 1.0 } else { 1.0 / white }; 4];
        let source = Source { samples, format: T::FORMAT, stride, channels, black: [0.0; 4], scale };
        Ok(Self { source, pattern, width, height })
    }

    /// Sets black and white: for a mosaic, of its top-left 2x2 pixels in reading order; for RGB, of each channel, with
    /// the fourth unused. Values below black are kept.
    pub fn with_levels(mut self, black: [f32; 4], white: [f32; 4]) -> Result<Self, Error> {
        let [y, x] = self.red();
        for plane in 0..self.kind().planes() {
            let site = plane ^ (2 * y + x);
            let (black, white) = (black[site], white[site]);
            let scale = 1.0 / (white - black);
            if !(scale.is_finite() && scale > 0.0) {
                return Err(Error::input(format!("the white level {white} is not above the black level {black}")));
            }
            (self.source.black[plane], self.source.scale[plane]) = (black, scale);
        }
        Ok(self)
    }

    /// The width in pixels.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The height in pixels.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The kind of network that this picture needs.
    pub fn kind(&self) -> NetKind {
        if self.pattern.is_some() { NetKind::Bayer } else { NetKind::Linear }
    }

    /// The same picture, with its samples in another place.
    pub(crate) fn moved_to<'b>(&self, samples: Samples<'b>) -> Frame<'b> {
        let Self { source: Source { format, stride, channels, black, scale, .. }, pattern, width, height } = *self;
        Frame { source: Source { samples, format, stride, channels, black, scale }, pattern, width, height }
    }

    /// How many mirrored rows and columns before the picture make its first cell RGGB.
    pub(crate) fn red(&self) -> [usize; 2] {
        self.pattern.map_or([0; 2], Bayer::red)
    }

    /// Each colour that a pixel records (0 to 2), with its value on a scale of black at 0 and white at 1. A picture
    /// on a GPU shows none.
    pub(crate) fn recorded(&self, y: usize, x: usize) -> impl Iterator<Item = (usize, f32)> {
        let (source, [red_y, red_x]) = (self.source, self.red());
        let site = 2 * ((y ^ red_y) & 1) + ((x ^ red_x) & 1);
        let (bytes, channels) = source.bytes().map_or((&[][..], 0), |bytes| (bytes, source.channels));
        (0..channels).map(move |channel| {
            let (plane, colour) = if source.channels == 1 { (site, site.div_ceil(2)) } else { (channel, channel) };
            let at = y * source.stride + x * source.channels + channel;
            let sample = match source.format {
                Format::U8 => bytes[at].into(),
                Format::U16 => bytemuck::cast_slice::<_, u16>(bytes)[at].into(),
                Format::F32 => bytemuck::cast_slice::<_, f32>(bytes)[at],
            };
            (colour, (sample - source.black[plane]) * source.scale[plane])
        })
    }
}

fn exactly(given: usize, width: usize, height: usize, channels: usize) -> Result<(), Error> {
    if width.saturating_mul(height).saturating_mul(channels) == given {
        return Ok(());
    }
    Err(Error::input(format!("{given} samples are not {width}x{height} pixels of {channels}")))
}

impl std::fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Frame({}x{}, {:?}, {:?})", self.width, self.height, self.source.format, self.pattern)
    }
}
