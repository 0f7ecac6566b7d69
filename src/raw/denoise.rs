//! From a [`Photo`] to a [`Denoised`] one: the way to the network and back, for each kind of sensor.

use rayon::prelude::*;

use super::{
    Denoised, Photo, Settings,
    colour::Matrix,
    demosaic,
    denoised::Scale,
    error::Result,
    highlights, hot_pixels, memory,
    mix::Mix,
    provenance::Record,
    raster::Dimensions,
    tiff::{Value, tag},
};
use crate::{Backend, Denoiser, Frame, Net, Region, Request, Sample};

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
    /// Denoises and demosaics the photo. The network must be of a kind that [`Sensor::networks`](super::Sensor::networks) names.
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

    /// What the network must cover for a region. Hot pixels around it are mixed into its edge unless they are found.
    fn covered(&self, region: Region, settings: &Settings) -> Region {
        let margin = if settings.strength > 0.0 && settings.removed() < 1.0 { hot_pixels::CONTEXT } else { 0 };
        let (x, y) = (region.x.saturating_sub(margin), region.y.saturating_sub(margin));
        let (right, bottom) = (region.x + region.width + margin, region.y + region.height + margin);
        Region { x, y, width: right.min(self.width()) - x, height: bottom.min(self.height()) - y }
    }

    fn run(&self, network: &mut impl Network, region: Region, scale: Scale, pixels: &mut [u16]) -> Result<()> {
        let input = self.frame_for(network.net())?;
        let (frame, request) = (input.frame(), Request::new().region(region));
        let Some(back) = input.to_camera().map(Matrix) else {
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
