//! CubeCL's hold on a device, which would otherwise last as long as the process.

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use cubecl::device_handle::DeviceHandle;
use cubecl::wgpu::{AutoCompiler, WgpuDevice, WgpuServer, WgpuSetup};

use crate::backends::{DeviceError, contain};

/// Far longer than CubeCL's polling threads take to end.
const GRACE: Duration = Duration::from_secs(1);

/// Devices that are closed and emptied, but not yet destroyed. CubeCL does not join its polling threads, and if one of
/// them is the last to hold a device, it destroys it while the process may be ending, which crashes NVIDIA's driver.
static CLOSED: Mutex<Vec<(Instant, WgpuSetup)>> = Mutex::new(Vec::new());

/// Dropping it stops CubeCL's threads and frees its memory. Every client must be gone by then.
pub(super) struct Registration {
    pub name: WgpuDevice,
    pub setup: WgpuSetup,
    /// Burn's tensors may be using the device.
    pub lent: AtomicBool,
    /// The device is still at work, so emptying it could wait for ever.
    pub busy: bool,
}

impl Drop for Registration {
    fn drop(&mut self) {
        if *self.lent.get_mut() || self.busy {
            return;
        }
        let mut closed = CLOSED.lock().unwrap_or_else(PoisonError::into_inner);
        let emptied = contain(|| {
            closed.retain(|(at, _)| at.elapsed() < GRACE);
            DeviceHandle::<WgpuServer<AutoCompiler>>::shutdown(burn::backend::Device::to_id(&self.name));
            self.setup.device.poll(wgpu::PollType::Poll).map_err(DeviceError::lost)
        });
        if let Err(error) = emptied {
            log::debug!("could not close a device: {error}");
        }
        closed.push((Instant::now(), self.setup.clone()));
    }
}
