//! Which engines a choice of backend and precision stands for, best first.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::Options;
use super::adapters::no_adapter;
use super::marker::Marker;
use super::tier::{Opened, refuse_if_stuck};
use crate::backends::gpu::GpuEngine;
use crate::backends::{Host, SelfTest, contain};
use crate::tiles::Geometry;
use crate::{BackendKind, DeviceError, Error, Gpu, Net, Precision};

/// Far longer than the slowest GPU needs for a tile. A software adapter can need minutes.
const GPU_TIMEOUT: Duration = Duration::from_secs(60);
const SOFTWARE_TIMEOUT: Duration = Duration::from_secs(3600);

/// Time for a server to give up its GPU and try its CPU, or for a large tile on a slow link.
#[cfg(feature = "remote")]
const REMOTE_TIMEOUT: Duration = Duration::from_secs(300);

/// An engine that is opened when it is needed, and again if it is lost.
pub(super) struct Candidate {
    /// Gives `None` if this machine has no such engine and that is nothing to warn of.
    pub open: Box<dyn Fn() -> Result<Option<Opened>, DeviceError> + Send>,
    /// The GPU that it shares with its neighbours, which fail with it.
    device: Option<Arc<SharedGpu>>,
    /// Whether it takes over from a device that fails, and not only a picture that does not suit that device.
    pub takes_over: bool,
}

impl Candidate {
    pub fn new(open: impl Fn() -> Result<Option<Opened>, DeviceError> + Send + 'static) -> Self {
        Self { open: Box::new(open), device: None, takes_over: true }
    }

    pub fn is_on_gpu(&self) -> bool {
        self.device.is_some()
    }

    /// Lets go of a GPU that was lost, so that the next opening asks the driver for a new one.
    pub fn close_device(&self) {
        self.device.iter().for_each(|device| *device.prepared() = None);
    }
}

pub(super) fn candidates(net: &Net, backend: BackendKind, options: &Options) -> Result<Vec<Candidate>, Error> {
    let host = |open: fn(&Net) -> Result<Host, DeviceError>| {
        let net = net.clone();
        Candidate::new(move || Ok(Some(Opened { engine: Arc::new(open(&net)?), self_test: None })))
    };
    let falls_back = backend == BackendKind::Auto && options.precision != Precision::F16;
    let shared =
        Arc::new(SharedGpu { net: net.clone(), options: options.clone(), falls_back, prepared: Mutex::default() });
    let gpu = |precision| {
        let shared = shared.clone();
        Candidate { device: Some(shared.clone()), ..Candidate::new(move || shared.open(precision)) }
    };
    let mut candidates = match (backend, options.precision) {
        #[cfg(feature = "remote")]
        (BackendKind::Remote, _) => vec![remote(net, options)?],
        (BackendKind::Cpu | BackendKind::NdArray, Precision::F16) => {
            return Err(Error::option("f16 needs the wgpu backend"));
        }
        (BackendKind::Cpu, _) => vec![host(Host::cpu)],
        (BackendKind::NdArray, _) => vec![host(Host::reference)],
        (BackendKind::Auto, Precision::Auto) => vec![gpu(Precision::F16), gpu(Precision::F32)],
        (_, precision) => vec![gpu(precision)],
    };
    candidates.extend(falls_back.then(|| Candidate { takes_over: !options.one_of_several, ..host(Host::cpu) }));
    Ok(candidates)
}

/// A server checks its own device, and falls back by itself.
#[cfg(feature = "remote")]
fn remote(net: &Net, options: &Options) -> Result<Candidate, Error> {
    use crate::backends::remote::RemoteEngine;
    let peer = options.remote.clone().ok_or_else(|| Error::option("the remote backend needs a server's address"))?;
    peer.check().map_err(Error::option)?;
    let (net, precision, timeout) = (net.clone(), options.precision, options.timeout.unwrap_or(REMOTE_TIMEOUT));
    let open = move || {
        Ok(Some(Opened { engine: Arc::new(RemoteEngine::new(&peer, &net, precision, timeout)?), self_test: None }))
    };
    Ok(Candidate::new(open))
}

/// The device and its check tile, or `None` where the CPU is the better choice.
type Prepared = Option<(Gpu, Arc<SelfTest>)>;

/// What the GPU's candidates share.
struct SharedGpu {
    net: Net,
    options: Options,
    /// Whether a later candidate takes over, so that a missing GPU or feature is nothing to report.
    falls_back: bool,
    prepared: Mutex<Option<Prepared>>,
}

impl SharedGpu {
    fn prepared(&self) -> MutexGuard<'_, Option<Prepared>> {
        self.prepared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self, precision: Precision) -> Result<Option<Opened>, DeviceError> {
        let guarded = !self.options.selector.is_off() || self.options.gpu.is_some();
        let marker = Marker::place(self.options.marker_folder.as_deref().filter(|_| guarded))?;
        let opened = self.build(precision)?;
        marker.into_iter().for_each(Marker::succeed);
        Ok(opened)
    }

    fn build(&self, precision: Precision) -> Result<Option<Opened>, DeviceError> {
        let known = self.prepared().clone();
        let prepared = known.map_or_else(|| self.prepare(), Ok)?;
        *self.prepared() = Some(prepared.clone());
        let Some((gpu, self_test)) = prepared else { return Ok(None) };
        refuse_if_stuck(&gpu)?;
        let precision = match (precision, gpu.has_tensor_kernels()) {
            (Precision::F16, false) if self.falls_back => return Ok(None),
            (Precision::Auto, true) => Precision::F16,
            (precision, _) => precision,
        };
        let timeout = self.options.timeout.unwrap_or(if gpu.info().software { SOFTWARE_TIMEOUT } else { GPU_TIMEOUT });
        let side = self.options.tile_cells.unwrap_or(Geometry::of(&self.net).default_side());
        let load = |precision| GpuEngine::new(&gpu, &self.net, &self_test.peaks, precision, side, timeout);
        let mut engine = load(precision)?;
        if precision == Precision::F16
            && !self.options.unchecked
            && let Some(objection) = self_test.f16_objection(&engine)?
        {
            log::warn!("{objection}");
            engine = load(Precision::F32)?;
            engine.warning = Some(objection);
        }
        let opened = Opened { engine: Arc::new(engine), self_test: Some(self_test) };
        if !self.options.unchecked {
            opened.self_test()?;
        }
        Ok(Some(opened))
    }

    /// Opens the device while the CPU runs the check tile.
    fn prepare(&self) -> Result<Prepared, DeviceError> {
        let self_test = || contain(|| SelfTest::new(&self.net).map(Arc::new));
        if let Some(gpu) = &self.options.gpu {
            return Ok(Some((gpu.clone(), self_test()?)));
        }
        let named = self.options.selector.device.is_some();
        match self.options.selector.find()? {
            Some(found) if named || !(found.info.software && self.falls_back) => {
                let (gpu, self_test) = rayon::join(|| Gpu::open_found(found), self_test);
                Ok(Some((gpu?, self_test?)))
            }
            _ if self.falls_back => Ok(None),
            _ => Err(no_adapter(&self.options)),
        }
    }
}
