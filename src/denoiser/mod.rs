//! [`Denoiser`]: the front door.

mod adapters;
mod backoff;
mod budget;
mod candidates;
mod check;
mod engines;
mod fallback;
#[cfg(test)]
mod faults;
mod gain;
mod infer;
mod job;
mod load;
mod marker;
mod options;
mod pending;
mod pictures;
mod ranking;
mod rankings;
mod report;
mod semaphore;
mod tensors;
mod tier;
mod timing;
mod workers;

use std::marker::PhantomData;
use std::sync::Arc;

pub use check::{Check, LayerCheck};
pub use job::{Job, Progress};
pub use options::Options;
pub use pending::Pending;
pub use ranking::{EngineSpeed, Ranking};
pub use report::DeviceReport;
pub use timing::{LayerTime, Timing};

use crate::backends::{Engine, contain, within};
use crate::tiles::Geometry;
use crate::{Auto, Backend, BackendKind, DeviceError, Error, Gpu, Info, Net};
use candidates::Candidate;
use fallback::{Fallback, Work};
use semaphore::{Permit, Semaphore};
use tier::Tier;

/// A network on a backend, ready to denoise. It is `Send + Sync`, and clones share everything.
pub struct Denoiser<B: Backend = Auto> {
    core: Arc<Core>,
    backend: PhantomData<B>,
}

/// A denoiser, whatever its type parameter.
struct Core {
    net: Net,
    /// Before the engines, whose GPU closes after all that is on it.
    runners: tensors::Runners,
    fallback: Fallback,
    semaphore: Arc<Semaphore>,
    workers: workers::Workers,
    spare: Arc<pending::SpareBuffer>,
    pool: Option<rayon::ThreadPool>,
    /// For a GPU's copies, where the caller keeps the usual threads busy with other work.
    copiers: Option<rayon::ThreadPool>,
}

impl Core {
    /// Runs `work` in the denoiser's own threads, if it has any.
    fn in_pool<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        within(self.pool.as_ref(), work)
    }

    /// The same for a tile's way to an engine or back.
    fn with_copiers<T: Send>(&self, tier: &Tier, work: impl FnOnce() -> T + Send) -> T {
        within(self.pool.as_ref().or(tier.engine.on_gpu().and(self.copiers.as_ref())), work)
    }

    /// Waits for a workspace. The engine is the one in use after the wait, since another caller may have given one up.
    fn acquire(&self) -> Result<(Permit<'_>, Tier), Error> {
        self.fallback.begin();
        let workspaces = self.fallback.current()?.budget.workspaces;
        Ok((self.semaphore.acquire(workspaces), self.fallback.current()?))
    }

    /// Runs `work` on the engine in use, and again on each that takes over from a failure.
    fn with_engine<T: Send>(&self, work: impl Fn(&dyn Engine) -> Result<T, DeviceError> + Sync) -> Result<T, Error> {
        let (_permit, mut tier) = self.acquire()?;
        loop {
            match self.in_pool(|| contain(|| work(&*tier.engine))) {
                Ok(value) => {
                    self.fallback.finished(&tier);
                    return Ok(value);
                }
                Err(error) => tier = self.fallback.recover(&tier, error, Work::UNTILED)?,
            }
        }
    }
}

impl<B: Backend> Denoiser<B> {
    /// Puts a network on the backend `B`, with default options.
    pub fn new(net: &Net) -> Result<Self, Error> {
        Self::with_options(net, &Options::new())
    }

    /// Puts a network on the backend `B`. On a GPU this opens a device, builds every kernel and checks their result.
    pub fn with_options(net: &Net, options: &Options) -> Result<Self, Error> {
        let backend = match (B::KIND, options.backend) {
            (BackendKind::Auto, named) | (named, BackendKind::Auto) => named,
            (typed, named) if typed == named => named,
            (typed, named) => return Err(Error::option(format!("a Denoiser<{typed:?}> cannot run on {named:?}"))),
        };
        let options = &options.with_environment()?;
        Self::with_candidates(net, options, candidates::candidates(net, backend, options)?)
    }

    fn with_candidates(net: &Net, options: &Options, candidates: Vec<Candidate>) -> Result<Self, Error> {
        let (geometry, pool) = (Geometry::of(net), options.pool()?);
        options.tile_cells.map(|side| budget::checked_side(geometry, side)).transpose()?;
        let fallback = within(pool.as_ref(), || Fallback::new(candidates, geometry, options))?;
        let (runners, semaphore, workers, spare) = Default::default();
        let core =
            Core { net: net.clone(), runners, fallback, semaphore, workers, spare, pool, copiers: options.copiers() };
        Ok(Self { core: Arc::new(core), backend: PhantomData })
    }

    /// The network.
    pub fn net(&self) -> &Net {
        &self.core.net
    }

    /// What the denoiser runs on now, and what it has given up. After a picture that needed another engine, this names
    /// that engine until the next picture begins.
    pub fn info(&self) -> Info {
        let (mut info, net) = (self.core.fallback.info(), self.net());
        let inexact = net.analysis().non_local.map(|id| &net.graph()[id].name).map(|name| {
            format!("node {name:?} depends on its whole tile, so tiles overlap and are blended, and their size changes the result")
        });
        info.warnings.splice(..0, inexact);
        info
    }

    /// The GPU that the denoiser runs on now, for a host's own tensors, buffers and textures.
    pub fn gpu(&self) -> Option<Gpu> {
        Some(self.core.fallback.current().ok()?.engine.on_gpu()?.gpu.clone())
    }
}

impl<B: Backend> Clone for Denoiser<B> {
    fn clone(&self) -> Self {
        Self { core: self.core.clone(), backend: PhantomData }
    }
}

impl<B: Backend> std::fmt::Debug for Denoiser<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Denoiser({} on {})", self.net().manifest().name, self.info())
    }
}
