//! One file's network on the devices of a batch.

use std::time::{Duration, Instant};

use super::{devices::DevicePool, progress::Progress};
use crate::{
    Denoiser, Frame, Net, Request, Sample,
    raw::{
        denoise::Network,
        error::{RawError, Result},
    },
};

/// How often a running job reports progress and looks for a request to stop.
const SLICE: Duration = Duration::from_millis(100);

/// The part of a file's progress that the network stands for.
const NETWORK_SHARE: f64 = 0.95;

/// A file's network, on whichever device is free; and on the next, if that one fails.
pub struct Failover<'a> {
    pub devices: &'a DevicePool<'a>,
    pub progress: &'a Progress<'a>,
    /// Fails once the batch is to stop.
    pub check_running: &'a dyn Fn() -> Result<()>,
    pub net: usize,
    pub index: usize,
    pub waited_seconds: f64,
    pub device: Option<usize>,
}

impl Failover<'_> {
    fn run_on<T: Sample>(&self, denoiser: &Denoiser, frame: &Frame, request: &Request, pixels: &mut [T]) -> Result<()> {
        (self.check_running)()?;
        let mut job = denoiser.job(frame, request, pixels)?;
        while !job.progress().is_done() {
            (self.check_running)()?;
            let progress = job.advance(Instant::now() + SLICE)?;
            self.progress.advance(self.index, NETWORK_SHARE * progress.fraction());
        }
        Ok(())
    }
}

impl Network for Failover<'_> {
    fn net(&self) -> &Net {
        &self.devices.nets[self.net]
    }

    fn run<T: Sample>(&mut self, frame: &Frame, request: &Request, pixels: &mut [T]) -> Result<()> {
        loop {
            let asked = Instant::now();
            let (lease, denoiser, device) = self.devices.lease(self.net)?;
            self.waited_seconds += asked.elapsed().as_secs_f64();
            self.device = Some(device);
            let outcome = self.run_on(&denoiser, frame, request, pixels);
            let Err(RawError::Denoise(error)) = &outcome else { return outcome };
            if !lease.fail(error) {
                return outcome;
            }
        }
    }
}
