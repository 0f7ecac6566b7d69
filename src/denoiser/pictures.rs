//! Whole pictures in and out.

use super::budget::checked_side;
use super::{Denoiser, Job};
use crate::backends::{Encoding, Pixels, Samples, zeroed};
use crate::tiles::Geometry;
use crate::{Backend, Error, Frame, GpuImage, Request, Sample};

impl<B: Backend> Denoiser<B> {
    /// Denoises a picture of any size into RGB, in the form that `request` names.
    pub fn denoise<T: Sample>(&self, frame: &Frame, request: &Request) -> Result<Vec<T>, Error> {
        self.core.fallback.begin();
        let mut pixels = zeroed(self.check_request::<T>(frame, request)?)?;
        self.job_in_host_memory(frame, request, &mut pixels)?.finish()?;
        Ok(pixels)
    }

    /// As [`denoise`](Self::denoise), into the caller's buffer of three samples a pixel.
    pub fn denoise_into<T: Sample>(&self, frame: &Frame, request: &Request, pixels: &mut [T]) -> Result<(), Error> {
        self.job(frame, request, pixels)?.finish()
    }

    /// Prepares the same work as [`denoise_into`](Self::denoise_into), to be advanced in slices.
    ///
    /// For a model whose manifest gives no scale, this first measures the [`gain`](Self::gain), which runs the network.
    /// A host that must not wait does that once, and passes [`Request::gain`].
    ///
    /// ```
    /// # use rawburn::{Bayer, Cpu, Denoiser, Frame, Net, Request};
    /// # use std::time::{Duration, Instant};
    /// # let denoiser = Denoiser::<Cpu>::new(&Net::shipped())?;
    /// # let counts = vec![4096_u16; 64 * 48];
    /// let frame = Frame::bayer(&counts, 64, 48, Bayer::Rggb)?;
    /// let mut rgb = vec![0_u8; 3 * 64 * 48];
    /// let mut job = denoiser.job(&frame, &Request::new(), &mut rgb)?;
    /// while !job.advance(Instant::now() + Duration::from_millis(4))?.is_done() {
    ///     // Draw a frame here.
    /// }
    /// # Ok::<(), rawburn::Error>(())
    /// ```
    pub fn job<'a, T: Sample>(
        &self,
        frame: &Frame<'a>,
        request: &Request,
        pixels: &'a mut [T],
    ) -> Result<Job<'a>, Error> {
        self.core.fallback.begin();
        check_length(pixels.len(), self.check_request::<T>(frame, request)?)?;
        self.job_in_host_memory(frame, request, pixels)
    }

    /// Prepares work whose result stays on the denoiser's [`gpu`](Self::gpu), as opaque RGBA of `T`. Once the job is
    /// done, the host's own shaders can read it.
    ///
    /// The CPU cannot take such a job over from a GPU that fails.
    pub fn job_on_gpu<'a, T: Sample>(
        &self,
        frame: &Frame<'a>,
        request: &Request,
        image: GpuImage<'a>,
    ) -> Result<Job<'a>, Error> {
        self.core.fallback.begin();
        self.check_request::<T>(frame, request)?;
        if request.planar {
            return Err(Error::input("a result on the GPU is RGBA, and cannot be planar"));
        }
        if Geometry::of(self.net()).blends() {
            return Err(Error::input("this network's tiles are blended, which takes a result in host memory"));
        }
        if matches!(frame.source.samples, Samples::Gpu(input) if input == image) {
            return Err(Error::input("the result cannot go to the image that it is made from"));
        }
        let (rows, columns) = request.bounds(frame)?;
        image.check_shape(T::FORMAT, 4, rows.len(), columns.len()).map_err(Error::input)?;
        self.check_image(image, true)?;
        self.job_into::<T>(frame, request, Pixels::Gpu(image))
    }

    /// As [`denoise_into`](Self::denoise_into), for a client that has settled the gain and the encoding.
    #[cfg(feature = "remote")]
    pub(crate) fn denoise_encoded(
        &self,
        frame: &Frame,
        request: &Request,
        encoding: Encoding,
        bytes: &mut [u8],
    ) -> Result<(), Error> {
        self.core.fallback.begin();
        check_length(bytes.len() / encoding.format.bytes(), self.check_request::<f32>(frame, request)?)?;
        Job::new(self.core.clone(), *frame, request, encoding, Pixels::Host(bytes))?.finish()
    }

    /// Refuses what this denoiser cannot do, and otherwise gives the number of samples in the RGB result.
    pub(super) fn check_request<T: Sample>(&self, frame: &Frame, request: &Request) -> Result<usize, Error> {
        let (needed, model) = (frame.kind(), self.net().kind());
        if needed != model {
            return Err(Error::WrongKind { needed, model });
        }
        if let Samples::Gpu(image) = frame.source.samples {
            self.check_image(image, false)?;
        }
        request.tile_cells.map(|side| checked_side(Geometry::of(self.net()), side)).transpose()?;
        request.encoding::<T>(request.gain.unwrap_or(1.0))?;
        let (rows, columns) = request.bounds(frame)?;
        Ok(3 * rows.len() * columns.len())
    }

    fn check_image(&self, image: GpuImage, written: bool) -> Result<(), Error> {
        let tier = self.core.fallback.current()?;
        let elsewhere = || Error::input(format!("a GPU image, but the denoiser runs on {}", self.info()));
        image.check_use(&tier.engine.on_gpu().ok_or_else(elsewhere)?.gpu, written).map_err(Error::input)
    }

    /// The request has been checked, and `pixels` has the result's length.
    pub(super) fn job_in_host_memory<'a, T: Sample>(
        &self,
        frame: &Frame<'a>,
        request: &Request,
        pixels: &'a mut [T],
    ) -> Result<Job<'a>, Error> {
        self.job_into::<T>(frame, request, Pixels::Host(bytemuck::cast_slice_mut(pixels)))
    }

    fn job_into<'a, T: Sample>(
        &self,
        frame: &Frame<'a>,
        request: &Request,
        pixels: Pixels<'a>,
    ) -> Result<Job<'a>, Error> {
        let encoding = request.encoding::<T>(request.gain.map_or_else(|| self.measure_gain(frame), Ok)?)?;
        let encoding = if matches!(pixels, Pixels::Gpu(_)) { Encoding { channels: 4, ..encoding } } else { encoding };
        Job::new(self.core.clone(), *frame, request, encoding, pixels)
    }
}

pub(super) fn check_length(given: usize, needed: usize) -> Result<(), Error> {
    if given == needed {
        Ok(())
    } else {
        Err(Error::input(format!("the output holds {given} samples, and the result has {needed}")))
    }
}
