//! Which engines a choice of backend and precision stands for, best first.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::Options;
use super::adapters::no_adapter;
use super::budget::DEFAULT_SIDE_CELLS;
use super::ladder::{Opened, Step};
use super::marker::Marker;
use crate::backends::gpu::GpuEngine;
use crate::backends::{Host, Probe, contain};
use crate::{BackendKind, DeviceError, Error, Gpu, Net, Precision};

/// Far longer than the slowest GPU needs for a tile. A software adapter can need minutes.
const GPU_TIMEOUT: Duration = Duration::from_secs(60);
const SOFTWARE_TIMEOUT: Duration = Duration::from_secs(3600);

/// Time for a server to give up its GPU and try its CPU, or for a large tile on a slow link.
#[cfg(feature = "remote")]
const REMOTE_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) fn steps(net: &Net, backend: BackendKind, options: &Options) -> Result<Vec<Step>, Error> {
    let host = |open: fn(&Net) -> Result<Host, DeviceError>| {
        let net = net.clone();
        let open = move || Ok(Some(Opened { engine: Arc::new(open(&net)?), probe: None }));
        Step { same_device: false, open: Box::new(open) }
    };
    let falls_back = backend == BackendKind::Auto && options.precision != Precision::F16;
    let shared = Arc::new(GpuSteps { net: net.clone(), options: options.clone(), falls_back, ready: OnceLock::new() });
    let gpu = |precision, same_device| {
        let shared = shared.clone();
        Step { same_device, open: Box::new(move || shared.open(precision)) }
    };
    let mut steps = match (backend, options.precision) {
        #[cfg(feature = "remote")]
        (BackendKind::Remote, _) => vec![remote(net, options)?],
        (BackendKind::Cpu | BackendKind::NdArray, Precision::F16) => {
            return Err(Error::option("f16 needs the wgpu backend"));
        }
        (BackendKind::Cpu, _) => vec![host(Host::cpu)],
        (BackendKind::NdArray, _) => vec![host(Host::reference)],
        (BackendKind::Auto, Precision::Auto) => vec![gpu(Precision::F16, false), gpu(Precision::F32, true)],
        (_, precision) => vec![gpu(precision, false)],
    };
    steps.extend((falls_back && !options.one_of_several).then(|| host(Host::cpu)));
    Ok(steps)
}

/// A server checks its own device, and steps down by itself.
#[cfg(feature = "remote")]
fn remote(net: &Net, options: &Options) -> Result<Step, Error> {
    use crate::backends::remote::RemoteEngine;
    let peer = options.remote.clone().ok_or_else(|| Error::option("the remote backend needs a server's address"))?;
    peer.check().map_err(Error::option)?;
    let (net, precision, timeout) = (net.clone(), options.precision, options.timeout.unwrap_or(REMOTE_TIMEOUT));
    let open =
        move || Ok(Some(Opened { engine: Arc::new(RemoteEngine::new(&peer, &net, precision, timeout)?), probe: None }));
    Ok(Step { same_device: false, open: Box::new(open) })
}

/// The device and its check tile, or `None` where the CPU is the better choice.
type Prepared = Result<Option<(Gpu, Arc<Probe>)>, DeviceError>;

/// What the GPU's steps share.
struct GpuSteps {
    net: Net,
    options: Options,
    /// Whether a later step takes over, so that a missing GPU or feature is nothing to report.
    falls_back: bool,
    ready: OnceLock<Prepared>,
}

impl GpuSteps {
    fn open(&self, precision: Precision) -> Result<Option<Opened>, DeviceError> {
        let guarded = !self.options.selector.is_off() || self.options.gpu.is_some();
        let _marker = Marker::place(self.options.marker_folder.as_deref().filter(|_| guarded))?;
        let Some((gpu, probe)) = self.ready.get_or_init(|| self.prepare()).clone()? else { return Ok(None) };
        let precision = match (precision, gpu.has_tensor_kernels()) {
            (Precision::F16, false) if self.falls_back => return Ok(None),
            (Precision::Auto, true) => Precision::F16,
            (precision, _) => precision,
        };
        let timeout = self.options.timeout.unwrap_or(if gpu.info().software { SOFTWARE_TIMEOUT } else { GPU_TIMEOUT });
        let side = self.options.tile_cells.unwrap_or(DEFAULT_SIDE_CELLS);
        let engine = Arc::new(GpuEngine::new(&gpu, &self.net, &probe.peaks, precision, side, timeout)?);
        let opened = Opened { engine, probe: Some(probe) };
        opened.verify(&self.options)?;
        Ok(Some(opened))
    }

    /// Opens the device while the CPU runs the check tile.
    fn prepare(&self) -> Prepared {
        let probe = || contain(|| Probe::new(&self.net).map(Arc::new));
        if let Some(gpu) = &self.options.gpu {
            return Ok(Some((gpu.clone(), probe()?)));
        }
        let named = self.options.selector.device.is_some();
        match self.options.selector.find()? {
            Some(found) if named || !(found.info.software && self.falls_back) => {
                let (gpu, probe) = rayon::join(|| Gpu::open_found(found), probe);
                Ok(Some((gpu?, probe?)))
            }
            _ if self.falls_back => Ok(None),
            _ => Err(no_adapter(&self.options)),
        }
    }
}
