//! [`Picture`]: a frame whose pattern is known only at run time.

use rawburn::{Bayer, Frame, Sample, XTrans};

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub enum Pattern {
    Bayer(Bayer),
    XTrans(XTrans),
    Rgb,
}

impl Pattern {
    /// The colours of the top-left 2x2 or 6x6 pixels in reading order, or `RGB`. Letter case and spaces do not count.
    pub fn parse(text: &str) -> Result<Self> {
        let letters = text.split_whitespace().collect::<String>().to_ascii_uppercase();
        let xtrans = || {
            let colours: Vec<u8> =
                letters.chars().map(|letter| Some("RGB".find(letter)? as u8)).collect::<Option<_>>()?;
            let (rows, []) = colours.as_chunks() else { return None };
            XTrans::from_colours(rows.try_into().ok()?)
        };
        Ok(match &letters[..] {
            "RGB" => Self::Rgb,
            "RGGB" => Self::Bayer(Bayer::Rggb),
            "GRBG" => Self::Bayer(Bayer::Grbg),
            "GBRG" => Self::Bayer(Bayer::Gbrg),
            "BGGR" => Self::Bayer(Bayer::Bggr),
            _ => Self::XTrans(xtrans().ok_or_else(|| {
                let known = "RGGB, GRBG, GBRG, BGGR, the 36 letters of an X-Trans sensor, or RGB";
                Error::input(format!("the pattern {text:?} is not {known}"))
            })?),
        })
    }

    /// The samples in a pixel.
    pub fn channels(self) -> usize {
        if matches!(self, Self::Rgb) { 3 } else { 1 }
    }

    /// How many black and white levels it has: one for each site of a Bayer cell, or else for each colour.
    pub fn levels(self) -> usize {
        if matches!(self, Self::Bayer(_)) { 4 } else { 3 }
    }
}

pub struct Picture<'a, T> {
    pub samples: &'a [T],
    pub width: usize,
    pub height: usize,
    /// Samples from one row of a mosaic to the next. RGB has no room between its rows.
    pub stride: usize,
    pub pattern: Pattern,
    pub black: [f32; 4],
    pub white: [f32; 4],
}

impl<'a, T: Sample> Picture<'a, T> {
    pub fn frame(&self) -> Result<Frame<'a>> {
        let Self { samples, width, height, stride, .. } = *self;
        let frame = match self.pattern {
            Pattern::Bayer(pattern) => Frame::bayer_with_stride(samples, width, height, stride, pattern),
            Pattern::XTrans(pattern) => Frame::xtrans_with_stride(samples, width, height, stride, pattern),
            Pattern::Rgb => Frame::rgb(samples, width, height),
        };
        Ok(frame?.with_levels(self.black, self.white)?)
    }
}
