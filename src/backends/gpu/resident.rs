//! A network on a CubeCL client: its weights, its workspace, and the launches that use them.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::network::{Packed, Pass, View, Weights, read};
use super::pixels::{self, Uploaded};
use super::plan::Family;
use super::stream::{Stream, failure};
use super::workspace::{self, ANSWER, INPUT, PIXELS, SAMPLES, SLOTS, Workspace};
use crate::backends::{DeviceError, Encoding, KernelBuild, Planes, Precision, Source, Tile, contain, zeroed};

pub(super) struct Resident {
    pub stream: Stream,
    pub packed: Packed,
    weights: Weights,
    /// Held while a tile's commands are queued, so that no other tile's come between them.
    workspace: Mutex<Workspace>,
}

impl Resident {
    pub fn new(stream: Stream, packed: Packed) -> Result<Self, DeviceError> {
        let weights = stream.with(|client| packed.upload(client))?;
        Ok(Self { stream, packed, weights, workspace: Mutex::default() })
    }

    pub fn precision(&self) -> Precision {
        match self.packed.family {
            Family::Tensor(_) => Precision::F16,
            Family::Portable => Precision::F32,
        }
    }

    /// Launches each different kernel once, which compiles it.
    pub fn build(&self) -> Result<Vec<KernelBuild>, DeviceError> {
        let (steps, side) = (&self.packed.plan.steps, self.packed.net.grid_cells());
        let is_new = |&layer: &usize| steps[..layer].iter().all(|step| step.kernel != steps[layer].kernel);
        self.with_desk([side; 2], 0, 0, |desk| {
            let build = |layer: usize| {
                let started = Instant::now();
                desk.pass(layer..layer + 1).run(None)?;
                desk.client.check(&desk.buffers).map_err(failure)?;
                let name = format!("{:?} ({})", steps[layer].role, self.packed.net.layers()[layer].name).to_lowercase();
                Ok(KernelBuild { name, seconds: started.elapsed().as_secs_f64() })
            };
            (0..steps.len()).filter(is_new).map(build).collect()
        })
    }

    /// Runs `work` with the workspace, grown for an input of these sides and these bytes of samples and pixels.
    pub fn with_desk<T>(
        &self,
        sides: [usize; 2],
        sample_bytes: usize,
        pixel_bytes: usize,
        work: impl FnOnce(&mut Desk) -> Result<T, DeviceError>,
    ) -> Result<T, DeviceError> {
        let workspace = &mut *self.workspace.lock().unwrap_or_else(PoisonError::into_inner);
        let sizes = workspace::sizes(&self.packed, sides[0] * sides[1], sample_bytes, pixel_bytes);
        self.stream.with(|client| {
            let buffers = workspace.reserve(client, &sizes)?;
            work(&mut Desk { resident: self, client, workspace, buffers, sides })
        })
    }

    /// Runs `work` with `input` in the workspace.
    pub fn with_input<T>(
        &self,
        input: &Planes,
        work: impl FnOnce(&mut Desk) -> Result<T, DeviceError>,
    ) -> Result<T, DeviceError> {
        self.with_desk([input.height, input.width], 0, 0, |desk| {
            desk.write(INPUT, bytemuck::cast_slice(&input.values));
            work(desk)
        })
    }

    fn pass<'a>(
        &'a self,
        client: &'a Client,
        buffers: &'a [Handle],
        sides: [usize; 2],
        layers: Range<usize>,
    ) -> Pass<'a> {
        let [height, width] = sides;
        let input = View { buffer: &buffers[INPUT], offset: 0, strides: [height * width, width, 1] };
        let (packed, weights, slots, output) = (&self.packed, &self.weights, &buffers[SLOTS..], (&buffers[ANSWER], 0));
        Pass { client, packed, weights, slots, height, width, input, output, layers }
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        // A device that others share lives on, and with it whatever is not given back here.
        let released = contain(|| {
            self.workspace = Mutex::default();
            self.weights.clear();
            self.stream.with(Client::memory_cleanup).map_err(failure)
        });
        released.unwrap_or_else(|error| log::debug!("could not give GPU memory back: {error}"));
    }
}

/// The workspace, ready for an input of certain sides.
pub(super) struct Desk<'a> {
    resident: &'a Resident,
    pub client: &'a Client,
    workspace: &'a mut Workspace,
    pub buffers: Vec<Handle>,
    sides: [usize; 2],
}

impl Desk<'_> {
    /// Every layer.
    pub fn layers(&self) -> Range<usize> {
        0..self.resident.packed.plan.steps.len()
    }

    /// Some layers of a pass from the workspace's input to its answer.
    pub fn pass(&self, layers: Range<usize>) -> Pass<'_> {
        self.resident.pass(self.client, &self.buffers, self.sides, layers)
    }

    /// Fills the beginning of a buffer.
    pub fn write(&self, buffer: usize, bytes: &[u8]) {
        let handle = self.buffers[buffer].clone();
        let spare = handle.size_in_used() - bytes.len() as u64;
        self.client.write(&handle.offset_end(spare), cubecl::bytes::Bytes::from_bytes_vec(bytes.to_vec()));
    }

    /// Queues a whole pass.
    pub fn queue_pass(&mut self) -> Result<(), DeviceError> {
        self.queue(|desk| desk.replay(desk.layers()))
    }

    /// Queues every layer but the last, on an input of the caller's.
    pub fn queue_body(&mut self, input: View) -> Result<(), DeviceError> {
        let last = self.layers().end - 1;
        self.queue(|desk| {
            Pass { input, ..desk.pass(0..1) }.run(None)?;
            if last > 1 { desk.replay(1..last) } else { Ok(()) }
        })
    }

    /// Queues the last layer, into a buffer of the caller's from an offset on.
    pub fn queue_head(&mut self, output: (&Handle, usize)) -> Result<(), DeviceError> {
        let end = self.layers().end;
        self.queue(|desk| {
            Pass { output, ..desk.pass(end - 1..end) }.run(None)?;
            desk.client.check(desk.buffers[SLOTS..].iter().chain([output.0])).map_err(failure)
        })
    }

    /// Queues a tile's way from the workspace's samples to its pixels.
    pub fn queue_tile(
        &mut self,
        source: &Source,
        part: &Uploaded,
        tile: &Tile,
        encoding: &Encoding,
    ) -> Result<(), DeviceError> {
        let [samples, input, answer, pixels] = [SAMPLES, INPUT, ANSWER, PIXELS].map(|at| self.buffers[at].clone());
        let kind = self.resident.packed.net.kind();
        self.queue(|desk| {
            pixels::pack(desk.client, source, part, tile, kind, [&samples, &input, &pixels]);
            desk.replay(desk.layers())?;
            pixels::unpack(desk.client, encoding, tile, [&answer, &pixels]);
            desk.client.check([&input]).map_err(failure)
        })
    }

    /// The answer, once the launches that write it are done.
    pub fn answer(&self) -> Result<Planes, DeviceError> {
        let [height, width] = self.sides.map(|side| side * self.resident.packed.net.kind().cell_side());
        let mut values = zeroed::<f32>(3 * height * width)?;
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        bytes.copy_from_slice(&read(self.client, &self.buffers[ANSWER], bytes.len())?);
        Ok(Planes { channels: 3, height, width, values })
    }

    /// Makes launches and submits them. Exclusive, or a recording would take in what others launch meanwhile.
    fn queue(&mut self, launch: impl FnOnce(&mut Self) -> Result<(), DeviceError> + Send) -> Result<(), DeviceError> {
        let client = self.client;
        client.exclusive(|| contain(|| launch(self)).and_then(|()| client.flush().map_err(failure))).map_err(failure)?
    }

    fn replay(&mut self, layers: Range<usize>) -> Result<(), DeviceError> {
        let Self { resident, client, workspace, buffers, sides } = self;
        let key = [sides[0], sides[1], layers.start];
        workspace.replay(client, key, || resident.pass(client, buffers, *sides, layers).run(None))
    }
}
