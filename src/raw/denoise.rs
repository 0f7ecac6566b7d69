//! From a [`Photo`] to a [`Denoised`] one: the way to the network and back, for each kind of sensor.

use rayon::prelude::*;

use super::{
    Denoised, Photo, Sensor, Settings,
    colour::{Colour, Matrix},
    demosaic,
    denoised::Scale,
    dng::Levels,
    error::{RawError, Result},
    highlights, hot_pixels, memory,
    provenance::Record,
    raster::{Dimensions, with_samples},
    tiff::{Value, tag},
};
use crate::{Backend, ColourSpace, Denoiser, Frame, Net, NetKind, Region, Request, Sample};

/// What takes a frame through a network.
pub(crate) trait Network {
    fn net(&self) -> &Net;

    fn run<T: Sample>(&mut self, frame: &Frame, request: &Request, pixels: &mut [T]) -> Result<()>;
}

impl<B: Backend> Network for &Denoiser<B> {
    fn net(&self) -> &Net {
        Denoiser::net(self)
    }

    fn run<T: Sample>(&mut self, frame: &Frame, request: &Request, pixels: &mut [T]) -> Result<()> {
        Ok(self.denoise_into(frame, request, pixels)?)
    }
}

impl Photo {
    /// Denoises and demosaics the photo. The network must be of a kind that [`Sensor::networks`] names.
    pub fn denoise<B: Backend>(&self, mut denoiser: &Denoiser<B>, settings: &Settings) -> Result<Denoised> {
        self.denoise_with(&mut denoiser, settings, Vec::new())
    }

    /// `pixels` is memory to reuse.
    pub(crate) fn denoise_with(
        &self,
        network: &mut impl Network,
        settings: &Settings,
        mut pixels: Vec<u16>,
    ) -> Result<Denoised> {
        let region = settings.region(self)?;
        if !self.sensor().networks().contains(&network.net().kind()) {
            return Err(RawError::NoNetwork { sensor: self.sensor() });
        }
        let covered = self.covered(region, settings.strength);
        memory::refit(&mut pixels, covered.width * covered.height * 3)?;
        if settings.strength > 0.0 {
            self.run(network, covered, Scale::of(self, settings.strength), &mut pixels)?;
        }
        let mut picture = self.finish(region, pixels, settings.strength);
        let size = [self.width(), self.height()];
        let record = Record::new(&self.fingerprint, size, region, network.net(), settings.strength);
        picture.tags.root.set(tag::SOFTWARE, Value::text(record.to_software()));
        Ok(picture)
    }

    /// A part of the photo as a strength of 0 gives it.
    pub(super) fn plain(&self, region: Region) -> Result<Denoised> {
        Ok(self.finish(region, memory::zeroed(region.width * region.height * 3)?, 0.0))
    }

    /// What the network must cover for a region. Hot pixels around it are mixed into its edge unless they are found.
    fn covered(&self, region: Region, strength: f32) -> Region {
        let margin = if 0.0 < strength && strength < 1.0 { hot_pixels::CONTEXT } else { 0 };
        let (x, y) = (region.x.saturating_sub(margin), region.y.saturating_sub(margin));
        let (right, bottom) = (region.x + region.width + margin, region.y + region.height + margin);
        Region { x, y, width: right.min(self.width()) - x, height: bottom.min(self.height()) - y }
    }

    fn run(&self, network: &mut impl Network, region: Region, scale: Scale, pixels: &mut [u16]) -> Result<()> {
        let net = network.net();
        let in_rec2020 = net.manifest().colour_space == ColourSpace::Rec2020 && self.sensor() != Sensor::Monochrome;
        let rec2020 = in_rec2020.then(|| Colour::read(&self.tags.root).rec2020());
        let (width, height, levels) = (self.width(), self.height(), self.levels);
        let mut rgb: Vec<f32>;
        // A monochrome photo passes for the mosaic of a scene that gives every colour the same count.
        let frame = if net.kind() == NetKind::Bayer {
            with_samples!(&self.raster.samples, counts => Frame::bayer(counts, width, height, self.filter.bayer()))?
                .with_levels(levels.black, levels.white)?
        } else if let Some(pattern) = self.filter.xtrans().filter(|_| net.kind() == NetKind::XTrans) {
            // A photo's levels repeat every 2x2 sites, and an X-Trans frame's go by colour.
            if levels.black == [levels.black[0]; 4] && levels.white == [levels.white[0]; 4] {
                with_samples!(&self.raster.samples, counts => Frame::xtrans(counts, width, height, pattern))?
                    .with_levels(levels.black, levels.white)?
            } else {
                rgb = memory::zeroed(width * height)?;
                with_samples!(&self.raster.samples, counts => normalise(counts, width, &levels, &mut rgb));
                Frame::xtrans(&rgb, width, height, pattern)?
            }
        } else if self.sensor() == Sensor::Linear && rec2020.is_none() {
            with_samples!(&self.raster.samples, counts => Frame::rgb(counts, width, height))?
                .with_levels(levels.black, levels.white)?
        } else {
            let there = rec2020.map_or(Matrix::diagonal([1.0; 3]), |(there, _)| there);
            rgb = memory::zeroed(width * height * 3)?;
            let convert = |pixel: &mut [f32], colour| pixel.copy_from_slice(&there.apply(colour));
            demosaic::for_each_pixel(self, self.raster.shape.whole(), &mut rgb, convert);
            Frame::rgb(&rgb, width, height)?
        };
        let request = Request::new().region(region);
        let Some((_, back)) = rec2020 else {
            return network.run(&frame, &request.levels(scale.black.into(), scale.white.into()), pixels);
        };
        let mut answer: Vec<f32> = memory::zeroed(pixels.len())?;
        network.run(&frame, &request, &mut answer)?;
        let (to, from) = (pixels.as_chunks_mut::<3>().0, answer.as_chunks::<3>().0);
        to.par_iter_mut().zip(from).for_each(|(to, &from)| *to = back.apply(from).map(|value| scale.count(value)));
        Ok(())
    }

    /// Everything after the network, whose RGB of what it covered is in `pixels`.
    fn finish(&self, region: Region, mut pixels: Vec<u16>, strength: f32) -> Denoised {
        let (scale, channels) = (Scale::of(self, strength), self.filter.colours());
        let covered @ Region { x, y, width, height } = self.covered(region, strength);
        if channels == 1 {
            // Each site keeps the colour that it passed for: the other two are interpolated, and so less sharp.
            for at in 0..pixels.len() / 3 {
                pixels[at] = pixels[at * 3 + (x + at % width) % 2 + (y + at / width) % 2];
            }
            pixels.truncate(pixels.len() / 3);
        }
        if strength < 1.0 {
            let mended = if strength > 0.0 { hot_pixels::find(self, covered, &pixels, scale) } else { Vec::new() };
            Dimensions { width, height, channels }
                .crop(&mut pixels, Region { x: region.x - x, y: region.y - y, ..region });
            demosaic::for_each_mended_pixel(self, &mended, region, &mut pixels, |pixel, plain| {
                for (sample, plain) in pixel.iter_mut().zip(plain) {
                    *sample = scale.count(plain * (1.0 - strength) + scale.share(*sample) * strength);
                }
            });
        }
        highlights::restore(self, region, &mut pixels, scale);
        Denoised::new(self, region, pixels, strength)
    }
}

/// A mosaic's samples, from 0 at black to 1 at white.
fn normalise<T: Sample>(counts: &[T], width: usize, levels: &Levels, shares: &mut [f32]) {
    shares.par_iter_mut().zip(counts).enumerate().for_each(|(at, (share, &count))| {
        *share = levels.normalise(Levels::slot(1, at / width, at % width), count.into());
    });
}
