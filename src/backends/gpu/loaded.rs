//! A network on a CubeCL client: its weights, its workspace, and the launches that use them.

use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Instant;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::image::Uploaded;
use super::network::{Packed, Pass, View, Weights, read};
use super::pace::Pace;
use super::pixels;
use super::stream::{Stream, failure};
use super::workspace::{self, ANSWER, INPUT, PIXELS, SAMPLES, SLOTS, Workspace};
use crate::backends::{DeviceError, Encoding, KernelBuild, Planes, Precision, Source, Tile, contain, zeroed};

pub(super) struct LoadedNet {
    pub stream: Stream,
    pub packed: Packed,
    /// Without one, a submission may take any time.
    pub pace: OnceLock<Pace>,
    weights: Weights,
    /// Held while a tile's commands are queued, so that no other tile's come between them.
    workspace: Mutex<Workspace>,
}

impl LoadedNet {
    pub fn new(stream: Stream, packed: Packed) -> Result<Self, DeviceError> {
        let weights = stream.with(|client| packed.upload(client))?;
        Ok(Self { stream, packed, pace: OnceLock::new(), weights, workspace: Mutex::default() })
    }

    pub fn precision(&self) -> Precision {
        self.packed.family.precision()
    }

    /// These steps, on an input of these sides, in the submissions that they take.
    pub fn submissions(&self, steps: Range<usize>, sides: [usize; 2]) -> Vec<Range<usize>> {
        self.pace.get().map_or_else(|| vec![steps.clone()], |pace| pace.split(steps.clone(), sides))
    }

    /// The first step of each different kernel.
    fn distinct_steps(&self) -> impl Iterator<Item = usize> {
        let launches = &self.packed.launches;
        (0..launches.len()).filter(|&at| launches[..at].iter().all(|launch| launch.kernel != launches[at].kernel))
    }

    /// Builds those that the device's cache has, and gives the others.
    #[cfg(not(target_os = "macos"))]
    pub fn uncached_kernels(&self) -> Result<Vec<Box<dyn CubeKernel>>, DeviceError> {
        let sides = [self.packed.net.analysis().smallest_side; 2];
        self.stream.with(|client| {
            // Whatever these launches may write is their own.
            let buffers = Workspace::default().reserve(client, &workspace::sizes(&self.packed, sides, 0, 0))?;
            let weights = &self.weights.with_own_placeholder(client);
            let launch = |at| Pass { weights, ..self.pass(client, &buffers, sides, at..at + 1) }.run(None);
            super::compiler::uncached(client, || {
                pixels::launch_idle(client, self.packed.net.kind(), [&buffers[SAMPLES], &buffers[PIXELS]]);
                self.distinct_steps().try_for_each(launch)
            })
        })
    }

    /// Launches each different kernel once, which compiles it.
    pub fn build(&self) -> Result<Vec<KernelBuild>, DeviceError> {
        let Packed { net, program, .. } = &self.packed;
        self.with_workspace([net.analysis().smallest_side; 2], 0, 0, |execution| {
            let build = |index: usize| {
                let (started, step) = (Instant::now(), &program.steps[index]);
                execution.pass(index..index + 1).run(None)?;
                execution.client.check(&execution.buffers).map_err(failure)?;
                let name = format!("{:?} ({})", step.role, step.name(net.graph())).to_lowercase();
                Ok(KernelBuild { name, seconds: started.elapsed().as_secs_f64() })
            };
            self.distinct_steps().map(build).collect()
        })
    }

    /// Runs `work` with the workspace, grown for an input of these sides and these bytes of samples and pixels.
    pub fn with_workspace<T>(
        &self,
        sides: [usize; 2],
        sample_bytes: usize,
        pixel_bytes: usize,
        work: impl FnOnce(&mut Execution) -> Result<T, DeviceError>,
    ) -> Result<T, DeviceError> {
        let workspace = &mut *self.workspace.lock().unwrap_or_else(PoisonError::into_inner);
        let sizes = workspace::sizes(&self.packed, sides, sample_bytes, pixel_bytes);
        self.stream.with(|client| {
            let buffers = workspace.reserve(client, &sizes)?;
            work(&mut Execution { loaded: self, client, workspace, buffers, sides })
        })
    }

    /// Runs `work` with `input` in the workspace.
    pub fn with_input<T>(
        &self,
        input: &Planes,
        work: impl FnOnce(&mut Execution) -> Result<T, DeviceError>,
    ) -> Result<T, DeviceError> {
        self.with_workspace([input.height, input.width], 0, 0, |execution| {
            execution.write(INPUT, bytemuck::cast_slice(&input.values));
            work(execution)
        })
    }

    fn pass<'a>(
        &'a self,
        client: &'a Client,
        buffers: &'a [Handle],
        sides: [usize; 2],
        steps: Range<usize>,
    ) -> Pass<'a> {
        let [height, width] = sides;
        let input = View { buffer: &buffers[INPUT], offset: 0, strides: [height * width, width, 1] };
        let (packed, weights, slots, output) = (&self.packed, &self.weights, &buffers[SLOTS..], (&buffers[ANSWER], 0));
        Pass { client, packed, weights, slots, sides, input, output, regions: None, steps }
    }
}

impl Drop for LoadedNet {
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
pub(super) struct Execution<'a> {
    loaded: &'a LoadedNet,
    pub client: &'a Client,
    workspace: &'a mut Workspace,
    pub buffers: Vec<Handle>,
    sides: [usize; 2],
}

impl Execution<'_> {
    /// Every step.
    pub fn steps(&self) -> Range<usize> {
        0..self.loaded.packed.launches.len()
    }

    /// Some steps of a pass from the workspace's input to its answer.
    pub fn pass(&self, steps: Range<usize>) -> Pass<'_> {
        self.loaded.pass(self.client, &self.buffers, self.sides, steps)
    }

    /// Fills the beginning of a buffer.
    pub fn write(&self, buffer: usize, bytes: &[u8]) {
        let handle = self.buffers[buffer].clone();
        let spare = handle.size_in_used() - bytes.len() as u64;
        self.client.write(&handle.offset_end(spare), cubecl::bytes::Bytes::from_bytes_vec(bytes.to_vec()));
    }

    /// Queues a whole pass.
    pub fn queue_pass(&mut self) -> Result<(), DeviceError> {
        self.queue(|execution| execution.replay(execution.steps(), [0; 2]))
    }

    /// Queues every step but the last, on an input of the caller's.
    pub fn queue_body(&mut self, input: View) -> Result<(), DeviceError> {
        let last = self.steps().end - 1;
        self.queue(|execution| {
            Pass { input, ..execution.pass(0..1) }.run(None)?;
            if last > 1 { execution.replay(1..last, [0; 2]) } else { Ok(()) }
        })
    }

    /// Queues the last step, into a buffer of the caller's from an offset on.
    pub fn queue_head(&mut self, output: (&Handle, usize)) -> Result<(), DeviceError> {
        let end = self.steps().end;
        self.queue(|execution| {
            Pass { output, ..execution.pass(end - 1..end) }.run(None)?;
            execution.client.check(execution.buffers[SLOTS..].iter().chain([output.0])).map_err(failure)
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
        let net = &self.loaded.packed.net;
        self.queue(|execution| {
            pixels::pack(execution.client, source, part, tile, net.kind(), [&samples, &input, &pixels]);
            execution.replay(execution.steps(), tile.unkept_margins(net))?;
            pixels::unpack(execution.client, encoding, tile, net, [&answer, &pixels]);
            execution.client.check([&input]).map_err(failure)
        })
    }

    /// The answer, once the launches that write it are done.
    pub fn answer(&self) -> Result<Planes, DeviceError> {
        let [channels, height, width] = self.loaded.packed.net.output_shape(self.sides[0], self.sides[1]);
        let mut values = zeroed::<f32>(channels * height * width)?;
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        bytes.copy_from_slice(&read(self.client, &self.buffers[ANSWER], bytes.len())?);
        Ok(Planes { channels, height, width, values })
    }

    /// Makes launches and submits them. Exclusive, or a recording would take in what others launch meanwhile.
    pub fn queue<T: Send + 'static>(
        &mut self,
        launch: impl FnOnce(&mut Self) -> Result<T, DeviceError> + Send,
    ) -> Result<T, DeviceError> {
        let client = self.client;
        let flushed = |value| client.flush().map(|()| value).map_err(failure);
        client.exclusive(|| contain(|| launch(self)).and_then(flushed)).map_err(failure)?
    }

    /// The answer's `margins` may be left out.
    fn replay(&mut self, steps: Range<usize>, margins: [usize; 2]) -> Result<(), DeviceError> {
        let Self { loaded, client, workspace, buffers, sides } = self;
        let key = [sides[0], sides[1], margins[0], margins[1], steps.start];
        let launch = |steps| {
            let regions = (margins != [0; 2]).then(|| loaded.packed.regions(*sides, margins));
            Pass { regions: regions.as_ref(), ..loaded.pass(client, buffers, *sides, steps) }.run(None)
        };
        workspace.replay(&loaded.stream, key, loaded.submissions(steps, *sides), launch)
    }
}
