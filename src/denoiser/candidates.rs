//! Which engines a choice of backend and precision stands for, best first.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::adapters::no_adapter;
use super::load::load;
use super::marker::Marker;
use super::tier::Opened;
use super::{Options, Ranking, rankings};
use crate::backends::gpu::{Family, Found};
use crate::backends::{Host, SelfTest, contain};
use crate::{BackendKind, DeviceError, Error, Gpu, Net, Precision};

/// Time for a server to give up its GPU and try its CPU, or for a large tile on a slow link.
#[cfg(feature = "remote")]
const REMOTE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(300);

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

    pub fn shares_gpu_with(&self, other: &Self) -> bool {
        self.device.as_ref().zip(other.device.as_ref()).is_some_and(|(own, other)| Arc::ptr_eq(own, other))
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
    let shared = |stands_in_for| {
        let (net, options, prepared) = (net.clone(), options.clone(), Mutex::default());
        Arc::new(SharedGpu { net, options, falls_back, stands_in_for, prepared })
    };
    let best = shared(None);
    let gpu = |precision| best.candidate(precision);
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
    if cfg!(windows) && falls_back && options.gpu.is_none() && options.selector.device.is_none() {
        candidates.push(shared(Some(best)).candidate(Precision::F32));
    }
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

/// An open device, and what its engines need.
#[derive(Clone)]
struct Ready {
    gpu: Gpu,
    self_test: Arc<SelfTest>,
    /// The f16 families that are worth trying, in order.
    halves: Vec<Family>,
}

/// `None` where the CPU is the better choice.
type Prepared = Option<Ready>;

/// What the candidates on one GPU share.
struct SharedGpu {
    net: Net,
    options: Options,
    /// Whether a later candidate takes over, so that a missing GPU or feature is nothing to report.
    falls_back: bool,
    /// The GPU on Vulkan that this one, on DirectX 12, takes over from.
    stands_in_for: Option<Arc<SharedGpu>>,
    prepared: Mutex<Option<Prepared>>,
}

impl SharedGpu {
    fn candidate(self: &Arc<Self>, precision: Precision) -> Candidate {
        let shared = self.clone();
        Candidate { device: Some(self.clone()), ..Candidate::new(move || shared.open(precision)) }
    }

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
        let Some(ready) = prepared else { return Ok(None) };
        let families = match (precision, &ready.halves[..]) {
            (Precision::F16, []) if self.falls_back => return Ok(None),
            (Precision::F16, []) => {
                let cause = format!("{} has no f16 arithmetic", ready.gpu.info().name);
                return Err(DeviceError::Unsupported { cause });
            }
            (Precision::F32, _) | (_, []) => &[Family::Portable],
            (_, halves) => halves,
        };
        let (&last, earlier) = families.split_last().expect("each arm has one");
        let mut warnings = Vec::new();
        for &family in earlier {
            match self.checked(&ready, family, &warnings) {
                Err(error @ (DeviceError::WrongResult { .. } | DeviceError::Unsupported { .. })) => {
                    warnings.push(format!("the {} kernels are left out: {error}", family.name()));
                    log::warn!("{}", warnings[warnings.len() - 1]);
                }
                other => return other.map(Some),
            }
        }
        self.checked(&ready, last, &warnings).map(Some)
    }

    /// An engine of this family that has passed the check tile; or one in f32, if f16 does not suit the network.
    fn checked(
        &self,
        Ready { gpu, self_test, .. }: &Ready,
        family: Family,
        warnings: &[String],
    ) -> Result<Opened, DeviceError> {
        let load = |family| load(gpu, &self.net, self_test, family, &self.options);
        let (mut engine, mut warnings) = (load(family)?, warnings.to_vec());
        if family.precision() == Precision::F16
            && !self.options.unchecked
            && let Some(objection) = self_test.f16_objection(&engine)?
        {
            log::warn!("{objection}");
            engine = load(Family::Portable)?;
            warnings.push(objection);
        }
        engine.warnings = warnings;
        let opened = Opened { engine: Arc::new(engine), self_test: Some(self_test.clone()) };
        if !self.options.unchecked {
            opened.self_test()?;
        }
        Ok(opened)
    }

    /// Opens the device while the CPU runs the check tile, and learns which engine is the fastest.
    fn prepare(&self) -> Result<Prepared, DeviceError> {
        let Self { net, options, .. } = self;
        let self_test = || contain(|| SelfTest::new(net).map(Arc::new));
        let may_leave = self.falls_back && options.gpu.is_none() && options.selector.device.is_none();
        let prefers_cpu = |ranking: &Ranking| may_leave && ranking.prefers_cpu();
        let (gpu, self_test) = if let Some(gpu) = &options.gpu {
            (gpu.clone(), self_test()?)
        } else {
            let Some(found) = self.find()? else { return Ok(None) };
            if rankings::known(&found.info, net, options).as_ref().is_some_and(prefers_cpu) {
                return Ok(None);
            }
            let found = if options.in_batch { found.for_batch() } else { found };
            let (gpu, self_test) = rayon::join(|| Gpu::open_found(found, &options.kernel_folders), self_test);
            (gpu?, self_test?)
        };
        let ranking = rankings::known_or_timed(&gpu, net, &self_test, options)?;
        let mut halves = gpu.families();
        halves.retain(|family| match family {
            Family::Portable => false,
            _ if family.uses_matrices() && options.without_matrices => false,
            _ => !ranking.as_ref().is_some_and(|ranking| ranking.passes_over(family.name())),
        });
        Ok((!ranking.as_ref().is_some_and(prefers_cpu)).then_some(Ready { gpu, self_test, halves }))
    }

    fn find(&self) -> Result<Option<Found>, DeviceError> {
        let selector = &self.options.selector;
        if let Some(first) = &self.stands_in_for {
            let chose_the_cpu = matches!(*first.prepared(), Some(None));
            return if chose_the_cpu { Ok(None) } else { selector.find_stand_in() };
        }
        match selector.find()? {
            Some(found) if selector.device.is_some() || !(found.info.software && self.falls_back) => Ok(Some(found)),
            _ if self.falls_back => Ok(None),
            _ => Err(no_adapter(&self.options)),
        }
    }
}
