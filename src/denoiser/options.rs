//! [`Options`]: how a denoiser is set up.

use std::path::PathBuf;
use std::time::Duration;

use crate::backends::cpu::useful_threads;
use crate::backends::gpu::{KernelFolders, Selector};
use crate::{Api, BackendKind, Error, Gpu, Precision};

/// More threads than this is a slip of the keyboard.
const MAX_THREADS: usize = 1024;

/// So many keep up with any disk.
const MAX_COPIERS: usize = 4;

/// How a [`Denoiser`](crate::Denoiser) is set up.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) backend: BackendKind,
    pub(crate) precision: Precision,
    pub(crate) without_matrices: bool,
    pub(super) tile_cells: Option<usize>,
    pub(super) memory_bytes: Option<u64>,
    pub(super) threads: Option<usize>,
    pub(crate) selector: Selector,
    pub(crate) gpu: Option<Gpu>,
    pub(super) timeout: Option<Duration>,
    pub(super) submission: Option<Duration>,
    pub(super) marker_folder: Option<PathBuf>,
    pub(super) kernel_folders: KernelFolders,
    /// Leaves out the check tile at the start, so that a faulty device can be examined.
    pub(super) unchecked: bool,
    /// Leaves the CPU out of `Auto`, since other devices will take over.
    pub(super) one_of_several: bool,
    /// No host can then borrow the device, and the usual threads are busy with files.
    pub(super) in_batch: bool,
    #[cfg(feature = "remote")]
    pub(super) remote: Option<crate::backends::remote::Peer>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the backend of a `Denoiser<Auto>`. A backend that is named reports its failures; `Auto` falls back.
    pub fn backend(self, backend: BackendKind) -> Self {
        Self { backend, ..self }
    }

    /// Chooses the number format. Only a GPU has f16, so naming that counts as naming the backend: nothing takes over.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Says whether a GPU's cooperative matrices may be used, as they are by default.
    pub fn matrices(self, allowed: bool) -> Self {
        Self { without_matrices: !allowed, ..self }
    }

    /// Sets the side of the largest tile, context included. It is rounded down to the network's grid. A side from 208
    /// up that is too small for the network is raised to its smallest.
    pub fn tile(self, cells: usize) -> Self {
        Self { tile_cells: Some(cells), ..self }
    }

    /// Sets the budget for working memory, which picks the tile size. Weights and the pictures themselves come on top.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory_bytes: Some(bytes), ..self }
    }

    /// Gives the denoiser a pool of this many threads. By default it works in the caller's rayon pool. Either way
    /// its kernels use no more threads than there are cores, or than eight on a smaller machine.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Chooses an adapter by its index in [`Gpu::list`] or by a part of its name, or switches the GPU `"off"`.
    ///
    /// The default is the variable `RAWBURN_DEVICE`, or else the best adapter.
    pub fn device(mut self, device: impl Into<String>) -> Self {
        self.selector.device = Some(device.into());
        self
    }

    /// Chooses the graphics API. The default is the variable `RAWBURN_API`, or else any.
    pub fn api(mut self, api: Api) -> Self {
        self.selector.api = api;
        self
    }

    /// Shares a GPU that is already open. By default a denoiser has a device of its own.
    pub fn gpu(self, gpu: &Gpu) -> Self {
        Self { gpu: Some(gpu.clone()), ..self }
    }

    /// Runs the network on the [`Server`](crate::Server) at `HOST:PORT`, in place of any backend chosen before.
    ///
    /// The server's own options choose its device and bound the tile size. It takes pictures only, not the bare network.
    #[cfg(feature = "remote")]
    pub fn remote(self, address: impl Into<String>, token: &str) -> Self {
        let remote = Some(crate::backends::remote::Peer::new(address.into(), token));
        Self { backend: BackendKind::Remote, remote, ..self }
    }

    /// Sets how long a device may take to answer before its work goes elsewhere. On a GPU that includes the tiles queued ahead,
    /// which are three at most for each caller. The default is a minute, or five for a server.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Sets how long one submission to a GPU should take, which is how long a desktop on it may have to wait. The
    /// network is then timed at the start.
    ///
    /// The default is 100 ms, except on a discrete NVIDIA card or a software adapter, where there is no limit.
    pub fn submission_time(self, limit: Duration) -> Self {
        Self { submission: Some(limit), ..self }
    }

    /// Writes each kernel into this folder before the driver gets it, as `.spv`, `.metal` or `.wgsl`. One that uses no
    /// matrices is always written as `.wgsl` too.
    ///
    /// It applies to a GPU that is opened with these options, and not to Burn's operations there.
    pub fn dump_kernels(mut self, folder: impl Into<PathBuf>) -> Self {
        self.kernel_folders.dump = Some(folder.into());
        self
    }

    /// Keeps compiled kernels in this folder, and builds in parallel those that it lacks, which shortens a start on Vulkan
    /// by seconds. Small tiles then run faster too. A folder that is damaged, read-only or deleted costs only time.
    ///
    /// It applies to a GPU that is opened with these options. [`forward`](crate::Denoiser::forward) then keeps a second
    /// copy of the network there, with kernels of its own.
    pub fn kernel_cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.kernel_folders.cache = Some(folder.into());
        self
    }

    /// Keeps a marker file in this folder while a driver is being tried. Once two starts in a row have died there, later
    /// ones with the same folder leave the GPU alone for a time, and name the file to delete.
    ///
    /// The folder also keeps each [`Ranking`](crate::Ranking). Without one, engines are chosen untimed.
    pub fn marker_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { marker_folder: Some(folder.into()), ..self }
    }

    /// Removes this process's marker files, and keeps it from placing more in that folder. Call it when leaving on
    /// Ctrl-C, so that the driver is not blamed. Then leave by `_exit`: `std::process::exit` runs the driver's
    /// destructors, which can crash while another thread is inside it.
    pub fn clear_markers(&self) {
        self.marker_folder.iter().for_each(|folder| super::marker::clear_own(folder));
    }

    /// These options for a device that reports its failure rather than leaning on the CPU, unless it is the CPU.
    #[cfg(feature = "raw")]
    pub(crate) fn for_one_of_several(&self) -> Self {
        Self { one_of_several: !self.selector.is_off(), ..self.clone() }
    }

    #[cfg(feature = "raw")]
    pub(crate) fn for_batch(self) -> Self {
        Self { in_batch: true, ..self }
    }

    /// The device, as the user named it.
    #[cfg(feature = "raw")]
    pub(crate) fn device_name(&self) -> String {
        #[cfg(feature = "remote")]
        if let Some(peer) = self.remote.as_ref().filter(|_| self.backend == BackendKind::Remote) {
            return format!("server {}", peer.address);
        }
        self.selector.device.as_ref().map_or("the default device".into(), |device| format!("device {device}"))
    }

    /// The threads that were asked for.
    pub(super) fn pool(&self) -> Result<Option<rayon::ThreadPool>, Error> {
        let Some(threads) = self.threads else { return Ok(None) };
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::option(format!("{threads} threads: the range is 1 to {MAX_THREADS}")));
        }
        let built = rayon::ThreadPoolBuilder::new().num_threads(useful_threads(threads)).build();
        built.map(Some).map_err(|error| Error::option(format!("{threads} threads: {error}")))
    }

    /// Threads for a GPU's copies alone, if they need any.
    pub(super) fn copiers(&self) -> Option<rayon::ThreadPool> {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads().min(MAX_COPIERS));
        (self.in_batch && self.threads.is_none()).then(|| builder.build().ok())?
    }

    /// These options, with the environment's say on what they leave open.
    pub(crate) fn with_environment(&self) -> Result<Self, Error> {
        let variable =
            |name| std::env::var(name).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let mut options = self.clone();
        // `all` is for a batch. Whatever takes one device takes the best.
        let device = variable("RAWBURN_DEVICE").filter(|name| !name.eq_ignore_ascii_case("all"));
        options.selector.device = options.selector.device.or(device);
        if let Some(text) = variable("RAWBURN_API").filter(|_| self.selector.api == Api::Auto) {
            let all = [Api::Auto, Api::Vulkan, Api::Metal, Api::Dx12];
            let named = all.into_iter().find(|api| format!("{api:?}").eq_ignore_ascii_case(&text));
            let refusal = || Error::option(format!("RAWBURN_API is {text:?}, not auto, vulkan, metal or dx12"));
            options.selector.api = named.ok_or_else(refusal)?;
        }
        Ok(options)
    }
}
