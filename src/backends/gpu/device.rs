//! [`Gpu`]: an open wgpu device, with CubeCL on it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cubecl::future::block_on;
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::wgpu::{AutoCompiler, MemoryConfiguration, RuntimeOptions, WgpuServer, WgpuSetup};

use super::adapters::{AdapterInfo, Found};
use super::compiler::{self, Hook, HookedServer};
#[cfg(not(target_os = "macos"))]
use super::kernel_cache::KernelCache;
use super::registration::Registration;
use super::stream::{Stream, failure};
#[cfg(not(target_os = "macos"))]
use super::vulkan::{Recorder, TransferQueue};
use crate::backends::{DeviceError, contain};

/// Launches in one submission: a whole pass of a network with four levels.
const LAUNCHES_PER_SUBMISSION: usize = 32;

/// A wait polls for this long before it sleeps, since waking takes a quarter as long as a small tile.
const SPIN: Duration = Duration::from_millis(1);

/// After that it naps for this share of the time so far, and so overshoots by little.
const NAPS_PER_WAIT: u32 = 200;
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// How long a device that is being closed may go on with abandoned work.
const CLOSING_PATIENCE: Duration = Duration::from_secs(60);

/// An open GPU, which denoisers, Burn and a host application can share. Clones are the same device.
///
/// rawburn opens the device and lends it, since its kernels need extensions that a host would not know to enable.
/// Dropping its last clone waits for work in flight, and frees what is on the device.
#[derive(Clone)]
pub struct Gpu(Arc<OpenDevice>);

/// Where the kernels that rawburn builds on a device go. A dump needs each one built, and so leaves the cache unused.
#[derive(Clone, Debug, Default)]
pub(crate) struct KernelFolders {
    pub dump: Option<PathBuf>,
    #[cfg_attr(target_os = "macos", allow(dead_code, reason = "only SPIR-V is cached"))]
    pub cache: Option<PathBuf>,
}

struct OpenDevice {
    info: AdapterInfo,
    /// The work that a wait last gave up on.
    overdue: Mutex<Option<Submission>>,
    stream: Stream,
    /// With one, the stream's client is [`compiler::client`].
    hook: Option<Hook>,
    #[cfg(not(target_os = "macos"))]
    transfers: Option<Arc<TransferQueue>>,
    /// Last, since it waits for every client to be gone.
    registration: Registration,
}

impl Drop for OpenDevice {
    fn drop(&mut self) {
        // A driver that is still at work when the process ends can crash it.
        self.registration.busy =
            self.overdue_for().is_some() || contain(|| self.wait(&self.submitted(), None, CLOSING_PATIENCE)).is_err();
    }
}

fn options() -> RuntimeOptions {
    RuntimeOptions { tasks_max: LAUNCHES_PER_SUBMISSION, memory_config: MemoryConfiguration::default() }
}

fn unavailable(cause: impl ToString) -> DeviceError {
    DeviceError::Unavailable { cause: cause.to_string() }
}

/// A device with every feature that the adapter has. On Vulkan, CubeCL adds the extensions that its SPIR-V needs.
async fn request(adapter: &wgpu::Adapter) -> Result<(wgpu::Device, wgpu::Queue), DeviceError> {
    #[cfg(not(target_os = "macos"))]
    if adapter.get_info().backend == wgpu::Backend::Vulkan
        && let Some(opened) = cubecl::wgpu::vulkan::try_request_vulkan_device(adapter).await.map_err(unavailable)?
    {
        return Ok(opened);
    }
    let unwanted = wgpu::Features::MAPPABLE_PRIMARY_BUFFERS | wgpu::Features::all_experimental_mask();
    let descriptor = wgpu::DeviceDescriptor {
        required_features: adapter.features().difference(unwanted),
        required_limits: adapter.limits(),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    adapter.request_device(&descriptor).await.map_err(unavailable)
}

/// Makes wgpu calls, and gives their errors back. `bytes` is what they allocate.
pub(super) fn checked<T>(
    device: &wgpu::Device,
    bytes: u64,
    calls: impl FnOnce(&wgpu::Device) -> T,
) -> Result<T, DeviceError> {
    use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
    let [memory, internal, validation] = [OutOfMemory, Internal, Validation].map(|kind| device.push_error_scope(kind));
    let value = calls(device);
    match [validation, internal, memory].map(|scope| block_on(scope.pop())) {
        [_, _, Some(_)] => Err(DeviceError::OutOfMemory { bytes }),
        [Some(error), ..] | [_, Some(error), _] => Err(DeviceError::lost(error)),
        _ => Ok(value),
    }
}

impl Gpu {
    pub(crate) fn open_found(found: Found, folders: &KernelFolders) -> Result<Self, DeviceError> {
        let Found { instance, adapter, info, .. } = found;
        contain(|| {
            let request = |adapter: &wgpu::Adapter| block_on(request(adapter));
            #[cfg(target_os = "macos")]
            let (device, queue) = request(&adapter)?;
            #[cfg(not(target_os = "macos"))]
            let (device, queue, transfers) = match found.wants_transfer_queue {
                true => TransferQueue::open(&instance, &adapter, request)?,
                false => request(&adapter).map(|(device, queue)| (device, queue, None))?,
            };
            let setup = WgpuSetup { instance, backend: adapter.get_info().backend, adapter, device, queue };
            let name = super::loader::in_turn(|| cubecl::wgpu::try_init_device(setup.clone(), options()))
                .map_err(unavailable)?;
            let registration = Registration { name, setup, lent: false.into(), busy: false };
            let client = cubecl::Device::from(registration.name.clone()).client();
            let hook = folders.dump.clone().map(Hook::Dump);
            #[cfg(not(target_os = "macos"))]
            let hook = match (hook, &folders.cache) {
                (None, Some(folder)) => KernelCache::new(folder, &info, &client, compiler::options_of(&client)?)
                    .map(|cache| Hook::Cache(cache.into())),
                (hook, _) => hook,
            };
            let intercepted =
                |hook| compiler::client(&client, client.properties(), &registration.setup, options(), hook);
            let stream = Stream::new(hook.clone().map_or_else(|| Ok(client.clone()), intercepted)?);
            #[cfg(not(target_os = "macos"))]
            let stream = match (&hook, &registration.setup) {
                // A software driver would compile each kernel again, and takes far longer to run one than to launch it.
                (Some(Hook::Cache(kernels)), WgpuSetup { device, queue, .. }) if !info.software || cfg!(test) => {
                    stream.with_recorder(Recorder::new(device, queue, kernels.clone()))
                }
                _ => stream,
            };
            Ok(Self(Arc::new(OpenDevice {
                info,
                overdue: Mutex::default(),
                stream,
                hook,
                #[cfg(not(target_os = "macos"))]
                transfers: transfers.map(Arc::new),
                registration,
            })))
        })
    }

    /// Which adapter this is.
    pub fn info(&self) -> &AdapterInfo {
        &self.0.info
    }

    /// The instance, for a host to make its surfaces with.
    pub fn instance(&self) -> &wgpu::Instance {
        &self.0.registration.setup.instance
    }

    /// The adapter.
    pub fn adapter(&self) -> &wgpu::Adapter {
        &self.0.registration.setup.adapter
    }

    /// The device. CubeCL owns its lost-device and uncaptured-error callbacks; use error scopes for your own calls.
    pub fn device(&self) -> &wgpu::Device {
        &self.0.registration.setup.device
    }

    /// The queue.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.0.registration.setup.queue
    }

    /// The same device, for Burn's tensors. Like any device of Burn's, it then stays open until the process ends.
    pub fn burn_device(&self) -> burn::tensor::Device {
        self.0.registration.lent.store(true, Ordering::Relaxed);
        burn::tensor::Device::new(self.0.registration.name.clone())
    }

    pub(super) fn stream(&self) -> &Stream {
        &self.0.stream
    }

    #[cfg(not(target_os = "macos"))]
    pub(super) fn kernel_cache(&self) -> Option<&KernelCache> {
        if let Some(Hook::Cache(cache)) = &self.0.hook { Some(cache) } else { None }
    }

    #[cfg(not(target_os = "macos"))]
    pub(super) fn transfer_queue(&self) -> Option<&Arc<TransferQueue>> {
        self.0.transfers.as_ref()
    }

    /// A device that nothing else holds yet, with its one queue standing in for a transfer queue.
    #[cfg(all(test, not(target_os = "macos")))]
    pub(super) fn with_shared_queue(mut self) -> Option<Self> {
        let transfers = TransferQueue::sharing(self.device(), self.queue())?;
        Arc::get_mut(&mut self.0)?.transfers.get_or_insert(transfers.into());
        Some(self)
    }

    /// A way to the same device that claims other properties. There can be one.
    #[cfg(all(test, feature = "raw", not(target_os = "macos")))]
    pub(super) fn disguised(&self, properties: &DeviceProperties, dump_folder: PathBuf) -> Stream {
        let open = |client: &Client| {
            compiler::client(client, properties, &self.0.registration.setup, options(), Hook::Dump(dump_folder))
        };
        Stream::new(self.with_client(open).unwrap())
    }

    /// The age of work that timed out and is still unfinished. Until it ends, a call with no time limit could hang.
    pub(crate) fn overdue_for(&self) -> Option<Duration> {
        self.0.overdue_for()
    }

    pub(super) fn is_stuck(&self) -> bool {
        self.overdue_for().is_some()
    }

    /// Runs `work` with the client, on rawburn's stream.
    pub(crate) fn with_client<T>(&self, work: impl FnOnce(&Client) -> T) -> T {
        self.0.stream.with(work)
    }

    /// The wgpu buffer behind a handle, and the handle's offset in it. Launches so far are submitted, and checked.
    pub(super) fn resolve(&self, handle: &Handle) -> Result<(wgpu::Buffer, u64), DeviceError> {
        self.with_client(|client| {
            let held = if self.0.hook.is_some() {
                client.get_resource::<HookedServer>(handle.clone())
            } else {
                client.get_resource::<WgpuServer<AutoCompiler>>(handle.clone())
            };
            let held = held.map_err(failure)?;
            client.flush().map_err(failure)?;
            Ok((held.resource().buffer.clone(), held.resource().offset))
        })
    }

    /// See [`checked`].
    pub(super) fn checked<T>(&self, bytes: u64, calls: impl FnOnce(&wgpu::Device) -> T) -> Result<T, DeviceError> {
        checked(self.device(), bytes, calls)
    }

    /// Records commands and submits them.
    pub(super) fn submit(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<Submission, DeviceError> {
        self.checked(0, |device| {
            let mut encoder = device.create_command_encoder(&Default::default());
            record(&mut encoder);
            self.queue().submit([encoder.finish()]);
            self.0.submitted()
        })
    }

    /// Stands for everything that the queue has now.
    #[cfg(not(target_os = "macos"))]
    pub(super) fn submitted(&self) -> Submission {
        self.0.submitted()
    }

    /// Waits until a submission is done or the deadline passes, and says whether it is done.
    pub(super) fn wait(
        &self,
        work: &Submission,
        deadline: Option<Instant>,
        timeout: Duration,
    ) -> Result<bool, DeviceError> {
        self.0.wait(work, deadline, timeout)
    }

    /// Waits for the launches that write a buffer, and checks that they all ran.
    pub(super) fn finish(&self, handle: &Handle, timeout: Duration) -> Result<(), DeviceError> {
        self.with_client(|client| client.flush().and_then(|()| client.check([handle]))).map_err(failure)?;
        self.wait(&self.0.submitted(), None, timeout).map(drop)
    }
}

impl OpenDevice {
    fn poll(&self) -> Result<(), DeviceError> {
        self.registration.setup.device.poll(wgpu::PollType::Poll).map(drop).map_err(DeviceError::lost)
    }

    fn overdue(&self) -> MutexGuard<'_, Option<Submission>> {
        self.overdue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn overdue_for(&self) -> Option<Duration> {
        let work = self.overdue().clone()?;
        // A device that cannot be polled is lost, which its next use reports.
        (contain(|| self.poll()).is_ok() && !work.done.load(Ordering::Acquire)).then(|| work.at.elapsed())
    }

    fn wait(&self, work: &Submission, deadline: Option<Instant>, timeout: Duration) -> Result<bool, DeviceError> {
        // wgpu panics if a timed wait runs out while another thread polls, so waits that may run out poll instead.
        let spin_until = Instant::now() + if self.info.software { Duration::ZERO } else { SPIN };
        loop {
            self.poll()?;
            let now = Instant::now();
            if work.done.load(Ordering::Acquire) {
                return Ok(true);
            } else if now - work.at > timeout {
                *self.overdue() = Some(work.clone());
                return Err(DeviceError::TimedOut { seconds: timeout.as_secs_f64() });
            } else if deadline.is_some_and(|deadline| now >= deadline) {
                return Ok(false);
            } else if now > spin_until {
                std::thread::sleep(((now - work.at) / NAPS_PER_WAIT).min(LONGEST_NAP));
            }
        }
    }

    /// Stands for everything that the queue has now.
    fn submitted(&self) -> Submission {
        let done = Arc::new(AtomicBool::new(false));
        let flag = done.clone();
        self.registration.setup.queue.on_submitted_work_done(move || flag.store(true, Ordering::Release));
        Submission { done, at: Instant::now() }
    }
}

/// Commands that the queue has.
#[derive(Clone)]
pub(super) struct Submission {
    done: Arc<AtomicBool>,
    at: Instant,
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Gpu({})", self.info())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unfinished_work_times_out_and_the_device_is_stuck_until_that_work_ends() {
        let Some((gpu, _turn)) = crate::backends::gpu::tests::gpu() else { return };
        let work = |done: bool| Submission { done: Arc::new(done.into()), at: Instant::now() };
        let glance = |gpu: &Gpu| gpu.wait(&work(false), Some(Instant::now()), Duration::MAX);
        assert_eq!(gpu.wait(&work(true), None, Duration::ZERO), Ok(true));
        assert_eq!(glance(&gpu), Ok(false));
        assert!(!gpu.is_stuck());

        let late = work(false);
        assert_eq!(gpu.wait(&late, None, Duration::from_millis(10)), Err(DeviceError::TimedOut { seconds: 0.01 }));
        assert!(gpu.is_stuck());
        assert_eq!(glance(&gpu.clone()), Ok(false), "each wait has its own time limit");
        late.done.store(true, Ordering::Release);
        assert!(!gpu.is_stuck());
    }
}
