//! Denoising a photo with reports of progress, and a way to cancel.

use std::ops::ControlFlow;

use super::{Denoised, Photo, Settings, denoise::Network, error::Result};
use crate::{Backend, Denoiser, Frame, Net, Progress, Request, Sample};

struct Reporting<'a, B: Backend, F> {
    denoiser: &'a Denoiser<B>,
    progress: F,
}

impl<B: Backend, F: FnMut(Progress) -> ControlFlow<()>> Network for Reporting<'_, B, F> {
    fn net(&self) -> &Net {
        self.denoiser.net()
    }

    fn run<T: Sample>(&mut self, frame: &Frame, request: &Request, pixels: &mut [T]) -> Result<()> {
        Ok(self.denoiser.job(frame, request, pixels)?.finish_with_progress(&mut self.progress)?)
    }
}

impl Photo {
    /// As [`denoise`](Self::denoise), with the network's progress told as by
    /// [`Job::finish_with_progress`](crate::Job::finish_with_progress). `Break` ends it with
    /// [`Error::Cancelled`](crate::Error::Cancelled). At a strength of 0 no network runs, and nothing is told.
    pub fn denoise_with_progress<B: Backend>(
        &self,
        denoiser: &Denoiser<B>,
        settings: &Settings,
        progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Denoised> {
        self.denoise_with(&mut Reporting { denoiser, progress }, settings, Vec::new())
    }
}
