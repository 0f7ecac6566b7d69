//! [`Denoiser`]: the front door.

mod adapters;
mod budget;
mod check;
#[cfg(test)]
mod faults;
mod gain;
mod gate;
mod infer;
mod job;
mod ladder;
mod marker;
mod options;
mod pending;
mod pictures;
mod steps;
mod tensors;
mod timing;
mod workers;

use std::marker::PhantomData;
use std::sync::Arc;

pub use check::{Check, LayerCheck};
pub use job::{Job, Progress};
pub use options::Options;
pub use pending::Pending;
pub use timing::{LayerTime, Timing};

use crate::backends::{Engine, contain, within};
use crate::tiles::Geometry;
use crate::{Auto, Backend, BackendKind, DeviceError, Error, Gpu, Info, Net};
use gate::{Gate, Turn};
use ladder::{Ladder, Rung, Step};

/// More threads than this is a slip of the keyboard.
const MAX_THREADS: usize = 1024;

/// A network on a backend, ready to denoise. It is `Send + Sync`, and clones share everything.
pub struct Denoiser<B: Backend = Auto> {
    core: Arc<Core>,
    backend: PhantomData<B>,
}

/// A denoiser, whatever its type parameter.
struct Core {
    net: Net,
    /// Before the ladder, whose GPU closes after all that is on it.
    placed: tensors::Placed,
    ladder: Ladder,
    gate: Arc<Gate>,
    workers: workers::Workers,
    spare: Arc<pending::Spare>,
    pool: Option<rayon::ThreadPool>,
}

impl Core {
    /// Runs `work` in the denoiser's own threads, if it has any.
    fn in_pool<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        within(self.pool.as_ref(), work)
    }

    /// Waits for a workspace. The engine is the one in use after the wait, since another caller may have given one up.
    fn enter(&self) -> Result<(Turn<'_>, Rung), Error> {
        let workspaces = self.ladder.rung()?.budget.workspaces;
        Ok((self.gate.enter(workspaces), self.ladder.rung()?))
    }

    /// Runs `work` on the engine in use, and again on each that takes over from a failure.
    fn with_engine<T: Send>(&self, work: impl Fn(&dyn Engine) -> Result<T, DeviceError> + Sync) -> Result<T, Error> {
        let (_turn, mut rung) = self.enter()?;
        loop {
            match self.in_pool(|| contain(|| work(&*rung.engine))) {
                Ok(value) => return Ok(value),
                Err(error) => rung = self.ladder.recover(&rung, error, None)?,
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
        Self::with_steps(net, options, steps::steps(net, backend, options)?)
    }

    fn with_steps(net: &Net, options: &Options, steps: Vec<Step>) -> Result<Self, Error> {
        let geometry = Geometry::of(net);
        options.tile_cells.map(|side| budget::checked_side(geometry, side)).transpose()?;
        let pool = options.threads.map(|threads| {
            if !(1..=MAX_THREADS).contains(&threads) {
                return Err(Error::option(format!("{threads} threads: the range is 1 to {MAX_THREADS}")));
            }
            let built = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
            built.map_err(|error| Error::option(format!("{threads} threads: {error}")))
        });
        let pool = pool.transpose()?;
        let ladder = within(pool.as_ref(), || Ladder::new(steps, geometry, options))?;
        let (placed, gate, workers, spare) = Default::default();
        let core = Core { net: net.clone(), placed, ladder, gate, workers, spare, pool };
        Ok(Self { core: Arc::new(core), backend: PhantomData })
    }

    /// The network.
    pub fn net(&self) -> &Net {
        &self.core.net
    }

    /// What the denoiser runs on now, and what it has given up.
    pub fn info(&self) -> Info {
        self.core.ladder.info()
    }

    /// The GPU that the denoiser runs on now, for a host's own tensors, buffers and textures.
    pub fn gpu(&self) -> Option<Gpu> {
        Some(self.core.ladder.rung().ok()?.engine.on_gpu()?.gpu.clone())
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
