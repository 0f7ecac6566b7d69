//! The GPU engine: tiles overlap their upload, their launches and their way back.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::device::{Submission, failure};
use super::network::{Packed, Pass, View, Weights, read};
use super::pixels::{self, HEADER_BYTES, Uploaded};
use super::plan::Family;
use super::staging::{Mapping, Staging, lost};
use super::workspace::{self, ANSWER, INPUT, PIXELS, SAMPLES, SLOTS, Workspace};
use super::{Gpu, tensor};
use crate::backends::{
    BackendKind, DeviceError, Encoding, Engine, Flight, Info, KernelBuild, Planes, Precision, Source, Target, Tile,
    Times, Watcher, contain, zeroed,
};
use crate::net::Net;

/// One tile runs while the one before comes back and the one after goes up.
const TILES_IN_FLIGHT: usize = 3;

/// Staging pairs that are kept between tiles: those of one job, and one for its check tile.
const IDLE_STAGING: usize = TILES_IN_FLIGHT + 1;

/// Enough for tiles of 2048 cells in f16. A quarter of the device's memory is the most that is taken unasked.
const DEFAULT_BUDGET_BYTES: u64 = 4 << 30;

/// For a device that does not say how much memory it has, or shares the system's.
const MODEST_BUDGET_BYTES: u64 = 768 << 20;

pub(crate) struct GpuEngine {
    pub(super) gpu: Gpu,
    pub(super) packed: Packed,
    weights: Weights,
    /// Held while a tile's commands are queued, so that no other tile's come between them.
    workspace: Mutex<Workspace>,
    idle: Mutex<Vec<Staging>>,
    pub(super) timeout: Duration,
    builds: Vec<KernelBuild>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gpu {
    /// Whether the device has what the f16 kernels need.
    pub fn has_tensor_kernels(&self) -> bool {
        self.with_client(tensor::Matrices::of).is_some()
    }
}

impl GpuEngine {
    /// Packs the weights and builds the network's kernels, in shapes that suit tiles of `side_cells`.
    pub fn new(
        gpu: &Gpu,
        net: &Net,
        peaks: &[f32],
        precision: Precision,
        side_cells: usize,
        timeout: Duration,
    ) -> Result<Self, DeviceError> {
        let family = match (precision, gpu.with_client(tensor::Matrices::of)) {
            (Precision::F16, Some(matrices)) => Family::Tensor(matrices),
            (Precision::F16, None) => {
                let cause = format!("f16 needs cooperative matrices through Vulkan, which {} lacks", gpu.info().name);
                return Err(DeviceError::Unsupported { cause });
            }
            _ => Family::Portable,
        };
        let packed = Packed::new(net, family, peaks, side_cells);
        let weights = gpu.with_client(|client| packed.upload(client))?;
        let (workspace, idle) = (Mutex::default(), Mutex::default());
        let mut engine = Self { gpu: gpu.clone(), packed, weights, workspace, idle, timeout, builds: Vec::new() };
        engine.builds = engine.build()?;
        Ok(engine)
    }

    /// Launches each different kernel once, which compiles it.
    fn build(&self) -> Result<Vec<KernelBuild>, DeviceError> {
        let (steps, side) = (&self.packed.plan.steps, self.packed.net.grid_cells());
        let is_new = |&layer: &usize| steps[..layer].iter().all(|step| step.kernel != steps[layer].kernel);
        self.with_desk([side; 2], 0, 0, |desk| {
            let build = |layer: usize| {
                let started = Instant::now();
                desk.pass(Some(layer)).run(None)?;
                desk.client.check(&desk.buffers).map_err(failure)?;
                let name = format!("{:?} ({})", steps[layer].role, self.packed.net.layers()[layer].name).to_lowercase();
                Ok(KernelBuild { name, seconds: started.elapsed().as_secs_f64() })
            };
            (0..steps.len()).filter(is_new).map(build).collect()
        })
    }

    /// Runs `work` with the workspace, grown for an input of these sides and these bytes of samples and pixels.
    fn with_desk<T>(
        &self,
        sides: [usize; 2],
        sample_bytes: usize,
        pixel_bytes: usize,
        work: impl FnOnce(&mut Desk) -> Result<T, DeviceError>,
    ) -> Result<T, DeviceError> {
        let workspace = &mut *lock(&self.workspace);
        let sizes = workspace::sizes(&self.packed, sides[0] * sides[1], sample_bytes, pixel_bytes);
        self.gpu.with_client(|client| {
            let buffers = workspace.reserve(client, &sizes)?;
            work(&mut Desk { engine: self, client, workspace, buffers, sides })
        })
    }

    /// Runs `work` with `input` in the workspace.
    pub(super) fn with_input<T>(
        &self,
        input: &Planes,
        work: impl FnOnce(&mut Desk) -> Result<T, DeviceError>,
    ) -> Result<T, DeviceError> {
        self.with_desk([input.height, input.width], 0, 0, |desk| {
            let (buffer, offset) = self.gpu.resolve(&desk.buffers[INPUT])?;
            let bytes = bytemuck::cast_slice(&input.values);
            self.gpu.checked(bytes.len() as u64, |_| self.gpu.queue().write_buffer(&buffer, offset, bytes))?;
            work(desk)
        })
    }

    /// Queues a tile: `send` copies its samples into a buffer, and `receive` copies its pixels out of another.
    pub(super) fn queue_tile(
        &self,
        (source, part, tile, encoding): (&Source, &Uploaded, &Tile, &Encoding),
        send: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer, u64),
        receive: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer, u64),
    ) -> Result<Submission, DeviceError> {
        let kind = self.packed.net.kind();
        let sides = [&tile.y, &tile.x].map(|axis| axis.seen.len() / kind.cell_side());
        self.with_desk(sides, part.bytes(), pixels::pixel_bytes(encoding, tile).1, |desk| {
            let [samples, input, answer, pixels] = [SAMPLES, INPUT, ANSWER, PIXELS].map(|at| desk.buffers[at].clone());
            let (buffer, offset) = self.gpu.resolve(&samples)?;
            self.gpu.submit(|encoder| send(encoder, &buffer, offset))?;
            pixels::pack(desk.client, source, part, tile, kind, [&samples, &input, &pixels]);
            desk.queue_pass()?;
            pixels::unpack(desk.client, encoding, tile, [&answer, &pixels]);
            desk.client.check([&input]).map_err(failure)?;
            let (buffer, offset) = self.gpu.resolve(&pixels)?;
            self.gpu.submit(|encoder| receive(encoder, &buffer, offset))
        })
    }

    /// The smallest idle staging pair that is large enough, or a new one.
    pub(super) fn staging(&self, up_bytes: usize, down_bytes: usize) -> Result<Staging, DeviceError> {
        let mut idle = lock(&self.idle);
        if let Some(at) = idle.iter().position(|staging| staging.holds(up_bytes, down_bytes)) {
            return Ok(idle.remove(at));
        }
        drop(idle);
        // A little spare lets the pair serve the picture's other tiles, whose sizes differ by a step of the grid.
        let roomy = |bytes: usize| (bytes + bytes / 16).next_multiple_of(pixels::PITCH_BYTES);
        Staging::new(&self.gpu, roomy(up_bytes), roomy(down_bytes)).inspect_err(|_| lock(&self.idle).clear())
    }

    fn give_back(&self, staging: Staging) {
        let mut idle = lock(&self.idle);
        idle.push(staging);
        idle.sort_by_key(|staging| staging.up.size() + staging.down.size());
        if idle.len() > IDLE_STAGING {
            // The smallest serves the check tile, and the largest serve every other.
            idle.remove(1);
        }
    }
}

/// The workspace, ready for an input of certain sides.
pub(super) struct Desk<'a> {
    engine: &'a GpuEngine,
    pub client: &'a Client,
    workspace: &'a mut Workspace,
    buffers: Vec<Handle>,
    sides: [usize; 2],
}

impl GpuEngine {
    fn pass<'a>(
        &'a self,
        client: &'a Client,
        buffers: &'a [Handle],
        sides: [usize; 2],
        only: Option<usize>,
    ) -> Pass<'a> {
        let [height, width] = sides;
        let input = View { buffer: &buffers[INPUT], offset: 0, strides: [height * width, width, 1] };
        let (packed, weights, slots, output) = (&self.packed, &self.weights, &buffers[SLOTS..], (&buffers[ANSWER], 0));
        Pass { client, packed, weights, slots, height, width, input, output, only }
    }
}

impl Desk<'_> {
    /// A pass from the workspace's input to its answer, or one layer of it.
    pub fn pass(&self, only: Option<usize>) -> Pass<'_> {
        self.engine.pass(self.client, &self.buffers, self.sides, only)
    }

    /// Queues a whole pass.
    pub fn queue_pass(&mut self) -> Result<(), DeviceError> {
        let Self { engine, client, workspace, buffers, sides } = self;
        // Exclusive, or a recording would take in what other users of the device launch meanwhile.
        let replay = || workspace.replay(client, *sides, || engine.pass(client, buffers, *sides, None).run(None));
        client.exclusive(|| contain(replay).and_then(|()| client.flush().map_err(failure))).map_err(failure)?
    }

    /// Waits for the answer, and checks that every launch ran.
    pub fn finish(&self) -> Result<(), DeviceError> {
        self.engine.gpu.finish(&self.buffers[ANSWER], self.engine.timeout)
    }
}

impl Drop for GpuEngine {
    fn drop(&mut self) {
        // CubeCL keeps a device for the life of the process, and with it whatever is not given back here.
        let released = contain(|| {
            *lock(&self.workspace) = Workspace::default();
            self.weights.clear();
            self.gpu.with_client(|client| client.memory_cleanup()).map_err(failure)
        });
        released.unwrap_or_else(|error| log::debug!("could not give GPU memory back: {error}"));
    }
}

impl Engine for GpuEngine {
    fn info(&self) -> Info {
        let (precision, kernels) = match self.packed.family {
            Family::Tensor(_) => (Precision::F16, "tensor"),
            Family::Portable => (Precision::F32, "portable"),
        };
        Info {
            kernel_builds: self.builds.clone(),
            ..Info::new(BackendKind::Wgpu, precision, &self.gpu.info().name, kernels)
        }
    }

    fn bytes_per_tile(&self, side_cells: usize) -> Option<u64> {
        let sizes = workspace::largest_sizes(&self.packed, side_cells);
        let staging = TILES_IN_FLIGHT * (sizes[SAMPLES] + sizes[PIXELS]);
        let limit = self.gpu.with_client(workspace::buffer_limit);
        sizes.iter().all(|&bytes| bytes <= limit).then(|| (sizes.iter().sum::<usize>() + staging) as u64)
    }

    fn default_budget_bytes(&self) -> u64 {
        let discrete = self.gpu.adapter().get_info().device_type == wgpu::DeviceType::DiscreteGpu;
        let memory = self.gpu.with_client(|client| client.properties().memory.max_memory()).filter(|_| discrete);
        memory.map_or(MODEST_BUDGET_BYTES, |bytes| (bytes / 4).min(DEFAULT_BUDGET_BYTES))
    }

    fn run(&self, input: &Planes, watcher: Option<Watcher>) -> Result<Planes, DeviceError> {
        let cell = self.packed.net.kind().cell_side();
        let (height, width) = (input.height * cell, input.width * cell);
        let mut values = zeroed::<f32>(3 * height * width)?;
        self.with_input(input, |desk| {
            desk.pass(None).run(watcher)?;
            desk.finish()?;
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
            bytes.copy_from_slice(&read(desk.client, &desk.buffers[ANSWER], bytes.len())?);
            Ok(())
        })?;
        Ok(Planes { channels: 3, height, width, values })
    }

    fn start(
        self: Arc<Self>,
        source: &Source,
        tile: &Tile,
        encoding: &Encoding,
    ) -> Result<Box<dyn Flight>, DeviceError> {
        let (part, (pitch_bytes, down_bytes)) = (Uploaded::for_tile(source, tile), pixels::pixel_bytes(encoding, tile));
        let staging = self.staging(part.bytes(), down_bytes)?;
        staging.fill(&self.gpu, source, &part)?;
        let submission = self.queue_tile(
            (source, &part, tile, encoding),
            |encoder, samples, at| encoder.copy_buffer_to_buffer(&staging.up, 0, samples, at, part.bytes() as u64),
            |encoder, pixels, at| encoder.copy_buffer_to_buffer(pixels, at, &staging.down, 0, down_bytes as u64),
        )?;
        let mapping = staging.request(&self.gpu)?;
        Ok(Box::new(GpuFlight { engine: self, staging: Some(staging), submission, mapping, pitch_bytes }))
    }

    fn tiles_in_flight(&self) -> usize {
        TILES_IN_FLIGHT
    }

    fn time(&self, input: &Planes) -> Result<Times, DeviceError> {
        super::timing::time(self, input)
    }
}

struct GpuFlight {
    engine: Arc<GpuEngine>,
    staging: Option<Staging>,
    submission: Submission,
    mapping: Mapping,
    pitch_bytes: usize,
}

impl Flight for GpuFlight {
    fn wait(&mut self, deadline: Option<Instant>, _: Option<&rayon::ThreadPool>) -> Result<bool, DeviceError> {
        self.engine.gpu.wait(&self.submission, deadline, self.engine.timeout)
    }

    fn deliver(&mut self, tile: &Tile, target: &mut Target) -> Result<(), DeviceError> {
        let staging = self.staging.take().ok_or_else(|| lost("a tile was delivered twice"))?;
        self.mapping.check()?;
        let view = staging.down.get_mapped_range(..).map_err(lost)?;
        let (header, lines) = view.split_at(HEADER_BYTES);
        if header[..4] != [0; 4] {
            return Err(DeviceError::NotFinite);
        }
        target.fill(tile, |line, out| {
            out.copy_from_slice(&lines[line * self.pitch_bytes..][..out.len()]);
            Ok(())
        })?;
        drop(view);
        self.engine.gpu.checked(0, |_| staging.down.unmap())?;
        self.engine.give_back(staging);
        Ok(())
    }
}
