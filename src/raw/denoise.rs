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
    mix::Mix,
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

/// A network's RGB for the part of a photo that it covered.
#[derive(Clone)]
struct Answer {
    covered: Region,
    scale: Scale,
    pixels: Vec<u16>,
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
        let (covered, scale) = (self.covered(region, settings), Scale::of(self, settings.removed()));
        self.check_network(network.net())?;
        memory::refit(&mut pixels, covered.width * covered.height * 3)?;
        if settings.strength > 0.0 {
            self.run(network, covered, scale, &mut pixels)?;
        }
        let mut picture = self.finish(region, Answer { covered, scale, pixels }, settings);
        picture.tags.root.set(tag::SOFTWARE, Value::text(self.record(region, network.net(), settings).to_software()));
        Ok(picture)
    }

    /// A part of the photo at each of several grains, from one run of the network.
    pub(super) fn at_grains(
        &self,
        network: &mut impl Network,
        region: Region,
        grains: &[f32],
    ) -> Result<Vec<Denoised>> {
        let (covered, scale) = (self.covered(region, &Settings::new().grain(1.0)), Scale::of(self, 0.0));
        self.check_network(network.net())?;
        let mut pixels = memory::zeroed(covered.width * covered.height * 3)?;
        self.run(network, covered, scale, &mut pixels)?;
        let answer = Answer { covered, scale, pixels };
        Ok(grains.iter().map(|&grain| self.finish(region, answer.clone(), &Settings::new().grain(grain))).collect())
    }

    /// A part of the photo as a strength of 0 gives it.
    pub(super) fn plain(&self, region: Region) -> Result<Denoised> {
        let pixels = memory::zeroed(region.width * region.height * 3)?;
        let answer = Answer { covered: region, scale: Scale::of(self, 0.0), pixels };
        Ok(self.finish(region, answer, &Settings::new().strength(0.0)))
    }

    pub(super) fn record(&self, region: Region, net: &Net, settings: &Settings) -> Record {
        let (size, look) = ([self.width(), self.height()], settings.look(self.dark.as_deref()));
        Record::new(&self.fingerprint, size, region, net, settings.strength, look)
    }

    fn check_network(&self, net: &Net) -> Result<()> {
        let sensor = self.sensor();
        if sensor.networks().contains(&net.kind()) { Ok(()) } else { Err(RawError::NoNetwork { sensor }) }
    }

    /// What the network must cover for a region. Hot pixels around it are mixed into its edge unless they are found.
    fn covered(&self, region: Region, settings: &Settings) -> Region {
        let margin = if settings.strength > 0.0 && settings.removed() < 1.0 { hot_pixels::CONTEXT } else { 0 };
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

    /// Everything after the network.
    fn finish(&self, region: Region, Answer { covered, scale, mut pixels }: Answer, settings: &Settings) -> Denoised {
        let (Region { x, y, width, height }, channels) = (covered, self.filter.colours());
        if channels == 1 {
            // Each site keeps the colour that it passed for: the other two are interpolated, and so less sharp.
            for at in 0..pixels.len() / 3 {
                pixels[at] = pixels[at * 3 + (x + at % width) % 2 + (y + at / width) % 2];
            }
            pixels.truncate(pixels.len() / 3);
        }
        let (has_noise, has_run) = (settings.removed() < 1.0, settings.strength > 0.0);
        let mended = if has_noise && has_run { hot_pixels::find(self, covered, &pixels, scale) } else { Vec::new() };
        Dimensions { width, height, channels }.crop(&mut pixels, Region { x: region.x - x, y: region.y - y, ..region });
        if has_noise {
            let mix = Mix::new(self, settings, scale);
            demosaic::for_each_mended_pixel(self, &mended, region, &mut pixels, |pixel, plain| mix.apply(pixel, plain));
        }
        highlights::restore(self, region, &mut pixels, scale);
        Denoised::new(self, region, pixels, scale, settings)
    }
}

/// A mosaic's samples, from 0 at black to 1 at white.
fn normalise<T: Sample>(counts: &[T], width: usize, levels: &Levels, shares: &mut [f32]) {
    shares.par_iter_mut().zip(counts).enumerate().for_each(|(at, (share, &count))| {
        *share = levels.normalise(Levels::slot(1, at / width, at % width), count.into());
    });
}
