//! The devices of a batch. Each has one photo at a time, and one that fails gets no more.

use std::{
    collections::VecDeque,
    mem::replace,
    sync::{Condvar, Mutex, Once, OnceLock, PoisonError},
    time::Instant,
};

use super::{Event, lock};
use crate::{
    Denoiser, DeviceError, Error, Info, Net, Options,
    raw::error::{RawError, Result},
};

enum Slot {
    Open(Denoiser),
    Closed(Info),
}

impl Slot {
    fn info(&self) -> Info {
        match self {
            Self::Open(denoiser) => denoiser.info(),
            Self::Closed(info) => info.clone(),
        }
    }
}

struct Device {
    options: Options,
    /// For each network, its denoiser's place among all that were opened; `None` if it could not be.
    denoisers: Vec<OnceLock<Option<usize>>>,
}

struct Queue {
    /// The longest idle first.
    idle: VecDeque<usize>,
    /// The devices that get photos, idle or not.
    serving: Vec<usize>,
}

pub struct DevicePool<'a> {
    pub nets: &'a [Net],
    /// Those that share the work, and last the reserve, which serves only when none of them does.
    devices: Vec<Device>,
    queue: Mutex<Queue>,
    changed: Condvar,
    /// For each network, the first opening on every device.
    openings: Vec<Once>,
    opened: Mutex<Vec<Slot>>,
    open_seconds: Mutex<f64>,
    /// Why the batch cannot go on.
    fatal: OnceLock<Error>,
    tell: &'a (dyn Fn(Event) + Sync),
}

/// The sole use of a device, given up on drop.
pub struct Lease<'a> {
    devices: &'a DevicePool<'a>,
    device: usize,
}

impl<'a> DevicePool<'a> {
    pub fn new(nets: &'a [Net], shared: &[Options], reserve: &Options, tell: &'a (dyn Fn(Event) + Sync)) -> Self {
        let device = |options: Options| Device {
            options: options.for_batch(),
            denoisers: nets.iter().map(|_| OnceLock::new()).collect(),
        };
        let serving: Vec<usize> = (0..shared.len().max(1)).collect();
        Self {
            nets,
            devices: shared.iter().map(Options::for_one_of_several).chain([reserve.clone()]).map(device).collect(),
            queue: Mutex::new(Queue { idle: serving.clone().into(), serving }),
            changed: Condvar::new(),
            openings: nets.iter().map(|_| Once::new()).collect(),
            opened: Mutex::default(),
            open_seconds: Mutex::default(),
            fatal: OnceLock::new(),
            tell,
        }
    }

    /// Opens a network on every device at once, or waits for whoever is doing so.
    pub fn open(&self, net: usize) {
        self.openings[net].call_once(|| {
            let (started, serving) = (Instant::now(), lock(&self.queue).serving.clone());
            std::thread::scope(|scope| {
                for device in serving {
                    scope.spawn(move || self.denoiser(device, net));
                }
            });
            *lock(&self.open_seconds) += started.elapsed().as_secs_f64();
        });
    }

    /// Waits for a device that is idle and runs the network. Also gives its denoiser, and that one's place.
    pub fn lease(&self, net: usize) -> Result<(Lease<'_>, Denoiser, usize)> {
        self.open(net);
        while !self.has_ended() {
            let waited = self.changed.wait_while(lock(&self.queue), |queue| queue.idle.is_empty());
            let device = waited.unwrap_or_else(PoisonError::into_inner).idle.pop_front().expect("one is idle");
            let lease = Lease { devices: self, device };
            if let Some(place) = self.denoiser(device, net) {
                let Slot::Open(denoiser) = &lock(&self.opened)[place] else { break };
                return Ok((lease, denoiser.clone(), place));
            }
        }
        Err(RawError::Interrupted)
    }

    /// Closes the devices, once no photo will want them. That takes as long as the last result takes to write.
    pub fn close(&self) {
        let closed: Vec<_> =
            lock(&self.opened).iter_mut().map(|slot| replace(slot, Slot::Closed(slot.info()))).collect();
        drop(closed);
    }

    /// Whether a device was set up wrongly, or the last one could not be opened.
    pub fn has_ended(&self) -> bool {
        self.fatal.get().is_some()
    }

    /// What each denoiser ran on and the time taken to open them, or else why the batch ended.
    pub fn finish(self) -> Result<(Vec<Info>, f64)> {
        let outcome = (lock(&self.opened).iter().map(Slot::info).collect(), *lock(&self.open_seconds));
        self.fatal.into_inner().map_or(Ok(outcome), |error| Err(error.into()))
    }

    fn denoiser(&self, device: usize, net: usize) -> Option<usize> {
        let Device { options, denoisers } = &self.devices[device];
        let open = || match Denoiser::with_options(&self.nets[net], options) {
            Ok(denoiser) => {
                let mut opened = lock(&self.opened);
                opened.push(Slot::Open(denoiser));
                Some(opened.len() - 1)
            }
            Err(error) => {
                if !self.retire(device, &error) {
                    self.fatal.get_or_init(|| error);
                }
                None
            }
        };
        *denoisers[net].get_or_init(open)
    }

    /// Gives a device up, if the error is its own and another can take over.
    fn retire(&self, device: usize, error: &Error) -> bool {
        let reserve = self.devices.len() - 1;
        let is_fault = matches!(error, Error::Device(error) if !matches!(error, DeviceError::WrongToken { .. } | DeviceError::NotFinite));
        if device == reserve || !is_fault {
            return false;
        }
        let mut queue = lock(&self.queue);
        queue.serving.retain(|&other| other != device);
        queue.idle.retain(|&other| other != device);
        let is_last = queue.serving.is_empty();
        if is_last {
            *queue = Queue { idle: [reserve].into(), serving: vec![reserve] };
            self.changed.notify_all();
        }
        drop(queue);
        let next = if is_last { "none of the chosen devices is left, so falling back" } else { "the others go on" };
        (self.tell)(Event::Warning(&format!("{}: {error}; {next}", self.devices[device].options.device_name())));
        true
    }
}

impl Lease<'_> {
    /// Ends the lease after an error, and says whether another device should be tried.
    pub fn fail(self, error: &Error) -> bool {
        self.devices.retire(self.device, error)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut queue = lock(&self.devices.queue);
        if queue.serving.contains(&self.device) {
            queue.idle.push_back(self.device);
            self.devices.changed.notify_all();
        }
    }
}
