//! The networks that a server keeps on its device.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Denoiser, Error, Net, Options};

/// Two models with a Bayer and a linear network each. Another takes the place of the longest unused.
const CAPACITY: usize = 4;

type Hash = [u8; 32];

pub(super) struct ModelCache {
    options: Options,
    /// The last used comes last.
    denoisers: Mutex<Vec<(Hash, Denoiser)>>,
    /// Held while a network is opened, so that clients who bring the same one share the work.
    opening: Mutex<()>,
}

impl ModelCache {
    pub fn new(options: Options) -> Self {
        Self { options, denoisers: Mutex::default(), opening: Mutex::default() }
    }

    fn denoisers(&self) -> MutexGuard<'_, Vec<(Hash, Denoiser)>> {
        self.denoisers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The denoiser of the model with this hash, if it is still open.
    pub fn find(&self, model: &Hash) -> Option<Denoiser> {
        let mut denoisers = self.denoisers();
        let at = denoisers.iter().position(|(hash, _)| hash == model)?;
        denoisers[at..].rotate_left(1);
        denoisers.last().map(|(_, denoiser)| denoiser.clone())
    }

    /// The denoiser of this model, opened if need be.
    pub fn open(&self, onnx: &[u8]) -> Result<Denoiser, Error> {
        let hash = blake3::hash(onnx).into();
        let _opening = self.opening.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(denoiser) = self.find(&hash) {
            return Ok(denoiser);
        }
        let denoiser = Denoiser::with_options(&Net::from_onnx(onnx)?, &self.options)?;
        let mut denoisers = self.denoisers();
        if denoisers.len() == CAPACITY {
            denoisers.remove(0);
        }
        denoisers.push((hash, denoiser.clone()));
        Ok(denoiser)
    }

    /// Drops a denoiser whose device failed, so that the next client gets a new start.
    pub fn forget(&self, model: &Hash) {
        self.denoisers().retain(|(hash, _)| hash != model);
    }
}
