//! [`PhotoFrame`]: a photo as a network takes it, for each kind of sensor.

use std::fmt;

use rayon::prelude::*;

use super::{
    Photo, Sensor,
    colour::{Colour, Matrix},
    demosaic,
    dng::Levels,
    error::{RawError, Result},
    memory,
    raster::with_samples,
};
use crate::backends::Samples;
use crate::{ColourSpace, Frame, Net, NetKind, Sample};

/// A photo's samples as one network takes them: its own, or a demosaiced copy. Keep it for as many jobs as you like.
pub struct PhotoFrame<'a> {
    /// Where there is a copy, this has no samples.
    frame: Frame<'a>,
    copy: Option<Vec<f32>>,
    to_camera: Option<Matrix>,
}

impl PhotoFrame<'_> {
    /// The whole visible area, with its pattern and levels.
    pub fn frame(&self) -> Frame<'_> {
        self.copy.as_ref().map_or(self.frame, |copy| self.frame.moved_to(Samples::Host(bytemuck::cast_slice(copy))))
    }

    /// For a network that works in other colours than the camera's: the rows of the matrix that brings its answer back.
    pub fn to_camera(&self) -> Option<[[f32; 3]; 3]> {
        self.to_camera.map(|matrix| matrix.0)
    }

    fn owning(
        copy: Vec<f32>,
        view: impl FnOnce(&[f32]) -> Result<Frame<'_>, crate::Error>,
        to_camera: Option<Matrix>,
    ) -> Result<Self> {
        let frame = view(&copy)?.moved_to(Samples::Host(&[]));
        Ok(Self { frame, copy: Some(copy), to_camera })
    }
}

impl fmt::Debug for PhotoFrame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PhotoFrame").field(&self.frame).finish()
    }
}

impl Photo {
    /// The photo as a [`Frame`] for this network, which opens jobs, regions and results on the GPU to a camera file.
    ///
    /// The network must be of a kind that [`Sensor::networks`] names. A linear one gets a mosaic demosaiced, which
    /// takes 12 bytes a pixel. The answer is the network's alone: camera RGB with no white balance, to be developed by
    /// the [`metadata`](Self::metadata). Only [`denoise`](Self::denoise) mixes noise back and keeps highlights clipped.
    ///
    /// ```no_run
    /// use rawburn::{Auto, Denoiser, Net, Region, Request, raw::Photo};
    ///
    /// let (denoiser, photo) = (Denoiser::<Auto>::new(&Net::shipped())?, Photo::open("IMG_0001.CR3")?);
    /// let input = photo.frame_for(denoiser.net())?;
    /// let loupe = Request::new().region(Region { x: 2000, y: 1000, width: 512, height: 512 });
    /// let rgb: Vec<f32> = denoiser.denoise(&input.frame(), &loupe)?;
    /// # Ok::<(), rawburn::raw::RawError>(())
    /// ```
    pub fn frame_for(&self, net: &Net) -> Result<PhotoFrame<'_>> {
        self.check_network(net)?;
        let in_rec2020 = net.manifest().colour_space == ColourSpace::Rec2020 && self.sensor() != Sensor::Monochrome;
        let (there, to_camera) = in_rec2020.then(|| Colour::read(&self.tags.root).rec2020()).unzip();
        let (width, height, levels) = (self.width(), self.height(), self.levels);
        // A monochrome photo passes for the mosaic of a scene that gives every colour the same count.
        let frame = if net.kind() == NetKind::Bayer {
            with_samples!(&self.raster.samples, counts => Frame::bayer(counts, width, height, self.filter.bayer()))
        } else if let Some(pattern) = self.filter.xtrans().filter(|_| net.kind() == NetKind::XTrans) {
            // A photo's levels repeat every 2x2 sites, and an X-Trans frame's go by colour.
            if levels.black != [levels.black[0]; 4] || levels.white != [levels.white[0]; 4] {
                let mut shares = memory::zeroed(width * height)?;
                with_samples!(&self.raster.samples, counts => normalise(counts, width, &levels, &mut shares));
                return PhotoFrame::owning(shares, |shares| Frame::xtrans(shares, width, height, pattern), to_camera);
            }
            with_samples!(&self.raster.samples, counts => Frame::xtrans(counts, width, height, pattern))
        } else if self.sensor() == Sensor::Linear && there.is_none() {
            with_samples!(&self.raster.samples, counts => Frame::rgb(counts, width, height))
        } else {
            let (there, mut rgb) = (there.unwrap_or(Matrix::diagonal([1.0; 3])), memory::zeroed(width * height * 3)?);
            let convert = |pixel: &mut [f32], colour| pixel.copy_from_slice(&there.apply(colour));
            demosaic::for_each_pixel(self, self.raster.shape.whole(), &mut rgb, convert);
            return PhotoFrame::owning(rgb, |rgb| Frame::rgb(rgb, width, height), to_camera);
        };
        Ok(PhotoFrame { frame: frame?.with_levels(levels.black, levels.white)?, copy: None, to_camera })
    }

    pub(super) fn check_network(&self, net: &Net) -> Result<()> {
        let sensor = self.sensor();
        if sensor.networks().contains(&net.kind()) { Ok(()) } else { Err(RawError::NoNetwork { sensor }) }
    }
}

/// A mosaic's samples, from 0 at black to 1 at white.
fn normalise<T: Sample>(counts: &[T], width: usize, levels: &Levels, shares: &mut [f32]) {
    shares.par_iter_mut().zip(counts).enumerate().for_each(|(at, (share, &count))| {
        *share = levels.normalise(Levels::slot(1, at / width, at % width), count.into());
    });
}
