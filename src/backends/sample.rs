//! The number types of pixels, and how the network's answer is turned into them.

use half::f16;

/// A number type of pixels, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub enum Format {
    U8,
    U16,
    F32,
    F16,
}

impl Format {
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 | Self::F16 => 2,
            Self::F32 => 4,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32)
    }
}

mod sealed {
    pub trait Sealed: bytemuck::Pod + Into<f32> + Send + Sync {
        #[doc(hidden)]
        const FORMAT: super::Format;

        /// Rounds to the nearest value from 0 to `max`. Floats have no such limits, but stay finite.
        #[doc(hidden)]
        fn quantise(value: f32, max: f32) -> Self;
    }
}

/// A number type of pixels: `u8`, `u16`, [`f16`](burn::tensor::f16) or `f32`.
pub trait Sample: sealed::Sealed {}

macro_rules! integer_sample {
    ($type:ty, $format:ident) => {
        impl Sample for $type {}

        impl sealed::Sealed for $type {
            const FORMAT: Format = Format::$format;

            #[inline]
            fn quantise(value: f32, max: f32) -> Self {
                // Comparisons and an unchecked conversion vectorise; `min`, `max` and a saturating `as` do not.
                let max = max.min(Self::MAX.into());
                let value = if value < max { value } else { max };
                let value = if value > 0.0 { value } else { 0.0 };
                // SAFETY: the value is from 0 to `Self::MAX`; a NaN fails the first comparison and becomes `max`.
                unsafe { (value + 0.5).to_int_unchecked::<i32>() as Self }
            }
        }
    };
}

integer_sample!(u8, U8);
integer_sample!(u16, U16);

impl Sample for f32 {}

impl sealed::Sealed for f32 {
    const FORMAT: Format = Format::F32;

    #[inline]
    fn quantise(value: f32, _: f32) -> Self {
        value
    }
}

impl Sample for f16 {}

impl sealed::Sealed for f16 {
    const FORMAT: Format = Format::F16;

    #[inline]
    fn quantise(value: f32, _: f32) -> Self {
        Self::from_f32(value.clamp(Self::MIN.into(), Self::MAX.into()))
    }
}

/// How a result is written: `offset + scale * y`, rounded into `0..=max` for integers.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Encoding {
    pub format: Format,
    /// Samples in a pixel of one line: 1 if planar, 3 for RGB, or 4 with an opaque alpha, for results that stay on a GPU.
    pub channels: usize,
    pub scale: f32,
    pub offset: f32,
    pub max: f32,
}

impl Encoding {
    /// How many lines a block of pixels has, and how many samples are in each. A planar block has the lines of its
    /// three planes one after another.
    pub fn lines(&self, height: usize, width: usize) -> (usize, usize) {
        if self.channels == 1 { (3 * height, width) } else { (height, self.channels * width) }
    }
}
