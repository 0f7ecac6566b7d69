//! Rectangles of samples.

use std::ops::Range;

use bytemuck::Pod;
use rayon::prelude::*;

use super::{error::Result, memory};
use crate::Region;

/// A sensor's count, as files hold it.
pub(crate) trait Count: Pod + PartialOrd + Into<f32> + Send + Sync {
    /// The nearest count.
    fn nearest(value: f32) -> Self;
}

impl Count for u16 {
    fn nearest(value: f32) -> Self {
        (value + 0.5) as u16
    }
}

impl Count for f32 {
    fn nearest(value: f32) -> Self {
        value
    }
}

pub(crate) enum Samples {
    Whole(Vec<u16>),
    Float(Vec<f32>),
}

/// Evaluates one expression for whichever type `Samples` holds.
macro_rules! with_samples {
    ($samples:expr, $name:ident => $body:expr) => {
        match $samples {
            $crate::raw::raster::Samples::Whole($name) => $body,
            $crate::raw::raster::Samples::Float($name) => $body,
        }
    };
}
pub(crate) use with_samples;

/// The size of a picture, or of a block of one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dimensions {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
}

impl Dimensions {
    pub fn row_len(self) -> usize {
        self.width * self.channels
    }

    pub fn len(self) -> usize {
        self.row_len() * self.height
    }

    pub fn whole(self) -> Region {
        Region { x: 0, y: 0, width: self.width, height: self.height }
    }

    pub fn holds(self, region: Region) -> bool {
        region.x.saturating_add(region.width) <= self.width && region.y.saturating_add(region.height) <= self.height
    }

    /// Where one row of a region lies among the samples.
    pub fn span(self, region: Region, row: usize) -> Range<usize> {
        let start = (region.y + row) * self.row_len() + region.x * self.channels;
        start..start + region.width * self.channels
    }

    /// Keeps a region of a picture of this size alone, in the same memory, and gives its size.
    pub fn crop<T: Copy>(self, samples: &mut Vec<T>, region: Region) -> Self {
        let to = Self { width: region.width, height: region.height, ..self };
        if to.len() < self.len() {
            (0..to.height).for_each(|row| samples.copy_within(self.span(region, row), row * to.row_len()));
            samples.truncate(to.len());
        }
        to
    }
}

/// Interleaved samples with no gaps between rows.
pub(crate) struct Raster {
    pub shape: Dimensions,
    pub samples: Samples,
}

impl Raster {
    /// Keeps a region alone, in the same memory.
    pub fn crop(&mut self, region: Region) {
        self.shape = with_samples!(&mut self.samples, samples => self.shape.crop(samples, region));
    }

    /// The samples as floats, converting them for good where they are whole numbers.
    pub fn floats(&mut self) -> Result<&mut [f32]> {
        if let Samples::Whole(counts) = &self.samples {
            let mut floats: Vec<f32> = memory::zeroed(counts.len())?;
            let row_len = self.shape.row_len();
            floats.par_chunks_mut(row_len).zip(counts.par_chunks(row_len)).for_each(|(floats, counts)| {
                floats.iter_mut().zip(counts).for_each(|(float, &count)| *float = count.into());
            });
            self.samples = Samples::Float(floats);
        }
        let Samples::Float(floats) = &mut self.samples else { unreachable!("converted above") };
        Ok(floats)
    }
}
