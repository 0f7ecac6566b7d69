//! [`Frame`]: a checked view of a noisy picture.

use rayon::prelude::*;

use super::pattern::{Bayer, Pattern, XTrans};
use crate::backends::{Format, Sample, Samples, Source, peak};
use crate::{Error, GpuImage, NetKind};

/// The longest side of a frame. It keeps every position, mirrored or not, within 32 bits.
const MAX_SIDE_PIXELS: usize = 1 << 20;

/// A noisy picture in the caller's memory, or its GPU's: a Bayer or X-Trans mosaic, or linear RGB.
///
/// Black is at 0 and white at the type's maximum (1 for floats), until [`with_levels`](Self::with_levels) says otherwise.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub(crate) source: Source<'a>,
    pattern: Pattern,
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
        Self::new(samples, width, height, stride, Pattern::Bayer(pattern))
    }

    /// An X-Trans mosaic of at least 6x6 pixels, in rows.
    pub fn xtrans<T: Sample>(samples: &'a [T], width: usize, height: usize, pattern: XTrans) -> Result<Self, Error> {
        exactly(samples.len(), width, height, 1)?;
        Self::xtrans_with_stride(samples, width, height, width, pattern)
    }

    /// An X-Trans mosaic whose rows begin `stride` samples apart.
    pub fn xtrans_with_stride<T: Sample>(
        samples: &'a [T],
        width: usize,
        height: usize,
        stride: usize,
        pattern: XTrans,
    ) -> Result<Self, Error> {
        Self::new(samples, width, height, stride, Pattern::XTrans(pattern))
    }

    /// A picture that begins with a whole cell of a network of this kind.
    pub(crate) fn for_kind<T: Sample>(
        kind: NetKind,
        samples: &'a [T],
        width: usize,
        height: usize,
    ) -> Result<Self, Error> {
        match kind {
            NetKind::Bayer => Self::bayer(samples, width, height, Bayer::Rggb),
            NetKind::XTrans => Self::xtrans(samples, width, height, XTrans::STANDARD),
            NetKind::Linear => Self::rgb(samples, width, height),
            NetKind::Generic => Err(Error::input("a generic network takes no picture")),
        }
    }

    /// Interleaved RGB in rows, for a linear network.
    pub fn rgb<T: Sample>(samples: &'a [T], width: usize, height: usize) -> Result<Self, Error> {
        exactly(samples.len(), width, height, 3)?;
        Self::new(samples, width, height, width.saturating_mul(3), Pattern::Rgb)
    }

    /// A mosaic of `T` that is already on the denoiser's [`Gpu`](crate::Gpu). Submit the commands that write it first.
    pub fn bayer_on_gpu<T: Sample>(
        image: GpuImage<'a>,
        width: usize,
        height: usize,
        pattern: Bayer,
    ) -> Result<Self, Error> {
        Self::on_gpu::<T>(image, [height, width, 1], Pattern::Bayer(pattern))
    }

    /// The same for a linear network, with a fourth sample in each pixel that is not read.
    pub fn rgba_on_gpu<T: Sample>(image: GpuImage<'a>, width: usize, height: usize) -> Result<Self, Error> {
        Self::on_gpu::<T>(image, [height, width, 4], Pattern::Rgb)
    }

    fn on_gpu<T: Sample>(image: GpuImage<'a>, shape: [usize; 3], pattern: Pattern) -> Result<Self, Error> {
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
        pattern: Pattern,
    ) -> Result<Self, Error> {
        let channels = if pattern.kind() == NetKind::Linear { 3 } else { 1 };
        let frame =
            Self::over::<T>(Samples::Host(bytemuck::cast_slice(samples)), [height, width, channels], stride, pattern)?;
        let (row, given) = (width * channels, samples.len());
        let needed = stride.saturating_mul(height - 1).saturating_add(row);
        if stride < row || given < needed {
            return Err(Error::input(format!("{given} samples do not hold {height} rows of {row}, {stride} apart")));
        }
        let finite = |line: &[T]| peak(line[..row].iter().map(|&sample| sample.into())).is_finite();
        if T::FORMAT.is_float() && !samples[..needed].par_chunks(stride).all(finite) {
            return Err(Error::input("the picture holds an infinity or a NaN"));
        }
        Ok(frame)
    }

    fn over<T: Sample>(
        samples: Samples<'a>,
        [height, width, channels]: [usize; 3],
        stride: usize,
        pattern: Pattern,
    ) -> Result<Self, Error> {
        let least = pattern.kind().cell_side();
        if width.min(height) < least || width.max(height) > MAX_SIDE_PIXELS {
            return Err(Error::input(format!("{width}x{height}: sides run from {least} to {MAX_SIDE_PIXELS} pixels")));
        }
        let white = T::quantise(f32::MAX, f32::MAX).into();
        let scale = [if T::FORMAT.is_float() { 1.0 } else { 1.0 / white }; 4];
        let source = Source { samples, format: T::FORMAT, stride, channels, black: [0.0; 4], scale };
        Ok(Self { source, pattern, width, height })
    }

    /// Sets black and white: for a Bayer mosaic, of its top-left 2x2 pixels in reading order; for X-Trans and RGB, of
    /// each colour, with the fourth unused. Values below black are kept.
    pub fn with_levels(mut self, black: [f32; 4], white: [f32; 4]) -> Result<Self, Error> {
        let ([y, x], bayer) = (self.lead(), self.kind() == NetKind::Bayer);
        for plane in 0..if bayer { 4 } else { 3 } {
            let site = if bayer { plane ^ (2 * y + x) } else { plane };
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
        self.pattern.kind()
    }

    /// The same picture, with its samples in another place.
    pub(crate) fn moved_to<'b>(&self, samples: Samples<'b>) -> Frame<'b> {
        let Self { source: Source { format, stride, channels, black, scale, .. }, pattern, width, height } = *self;
        Frame { source: Source { samples, format, stride, channels, black, scale }, pattern, width, height }
    }

    /// How many rows and columns before the picture the network's first cell begins.
    pub(super) fn lead(&self) -> [usize; 2] {
        self.pattern.lead()
    }

    /// The rows, and the columns, that the picture is mirrored about.
    pub(super) fn mirrors(&self) -> [[usize; 2]; 2] {
        [self.pattern.mirrors(0, self.height), self.pattern.mirrors(1, self.width)]
    }

    /// Each colour that a pixel records (0 to 2), with its value on a scale of black at 0 and white at 1. A picture
    /// on a GPU shows none.
    pub(crate) fn recorded(&self, y: usize, x: usize) -> impl Iterator<Item = (usize, f32)> {
        let (source, kind, [lead_y, lead_x]) = (self.source, self.kind(), self.lead());
        let site = (y + lead_y) % kind.cell_side() * kind.cell_side() + (x + lead_x) % kind.cell_side();
        let (bytes, channels) = source.bytes().map_or((&[][..], 0), |bytes| (bytes, source.channels));
        (0..channels).map(move |channel| {
            let plane = kind.level_of(site + channel);
            let colour = if kind == NetKind::Bayer { plane.div_ceil(2) } else { plane };
            let at = y * source.stride + x * source.channels + channel;
            let sample = match source.format {
                Format::U8 => bytes[at].into(),
                Format::U16 => bytemuck::cast_slice::<_, u16>(bytes)[at].into(),
                Format::F16 => bytemuck::cast_slice::<_, half::f16>(bytes)[at].into(),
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
