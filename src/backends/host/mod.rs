//! The engine of the backends that work in host memory.

mod pixels;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use self::pixels::Answer;
pub(super) use pixels::pack;

use super::cpu::CpuNet;
use super::reference::{Reference, ndarray_device};
use super::{
    BackendKind, DeviceError, Engine, Info, PendingTile, Planes, Precision, Source, Target, Tile, Times, Watcher,
    contain, within,
};
use crate::graph::Net;

/// Tiles of about 1000 cells. Larger ones save little, since the kernels skip most of a margin's work.
const DEFAULT_BUDGET_BYTES: u64 = 512 << 20;

/// Long enough for a steady median of passes that take tenths of a second.
const TIMING_BUDGET: Duration = Duration::from_secs(2);

enum Kernels {
    Cpu(CpuNet),
    Reference(Reference),
}

/// A network on the CPU.
pub(crate) struct Host {
    kernels: Kernels,
    net: Net,
}

impl Host {
    pub fn cpu(net: &Net) -> Result<Self, DeviceError> {
        Ok(Self { kernels: Kernels::Cpu(CpuNet::new(net, net.program().clone())?), net: net.clone() })
    }

    pub fn reference(net: &Net) -> Result<Self, DeviceError> {
        Ok(Self { kernels: Kernels::Reference(Reference::on(net, &ndarray_device())), net: net.clone() })
    }

    /// The fused kernels compute only what the kept pixels depend on.
    fn run_tile(&self, input: &Planes, tile: &Tile) -> Result<Answer, DeviceError> {
        let [top, left] = tile.first_kept(&self.net);
        Ok(match &self.kernels {
            Kernels::Cpu(net) => {
                let (planes, corner) =
                    net.run_cropped(input, top..top + tile.y.kept.len(), left..left + tile.x.kept.len())?;
                Answer { planes, top: top - corner[0], left: left - corner[1] }
            }
            Kernels::Reference(net) => Answer { planes: net.run(input, None)?, top, left },
        })
    }
}

impl Engine for Host {
    fn info(&self) -> Info {
        match &self.kernels {
            Kernels::Cpu(net) => Info::new(BackendKind::Cpu, Precision::F32, "CPU", net.kernels()),
            Kernels::Reference(_) => Info::new(BackendKind::NdArray, Precision::F32, "CPU", "reference"),
        }
    }

    fn bytes_per_tile(&self, side: usize) -> Option<u64> {
        let input_bytes = (side * side * self.net.planes() * size_of::<f32>()) as u64;
        Some(match &self.kernels {
            Kernels::Cpu(net) => input_bytes + net.bytes_per_tile(side, side),
            Kernels::Reference(net) => input_bytes + net.bytes_per_tile(side, side),
        })
    }

    fn default_budget_bytes(&self) -> u64 {
        DEFAULT_BUDGET_BYTES
    }

    fn run(&self, input: &Planes, watcher: Option<Watcher>) -> Result<Planes, DeviceError> {
        match &self.kernels {
            Kernels::Cpu(net) => net.run(input, watcher),
            Kernels::Reference(net) => net.run(input, watcher),
        }
    }

    fn start(self: Arc<Self>, source: &Source, tile: &Tile, _: &Target) -> Result<Box<dyn PendingTile>, DeviceError> {
        let input = pixels::pack(source, tile, self.net.kind())?;
        Ok(Box::new(HostTile::Packed(self, input, tile.clone())))
    }

    fn tiles_in_flight(&self) -> usize {
        1
    }

    fn time(&self, input: &Planes) -> Result<Times, DeviceError> {
        let (pass, steps) = Times::median(TIMING_BUDGET, || {
            let mut ticks = vec![Instant::now()];
            self.run(input, Some(Watcher::Ticks(&mut || ticks.push(Instant::now()))))?;
            Ok((ticks[0].elapsed(), ticks.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>()))
        })?;
        Ok(Times { pass, steps })
    }
}

enum HostTile {
    Packed(Arc<Host>, Planes, Tile),
    /// On another thread, so that the caller can keep a deadline. That thread begins only if the input is still here.
    Running {
        answer: Receiver<Result<Answer, DeviceError>>,
        _input: Arc<Planes>,
    },
    Done(Answer),
}

impl PendingTile for HostTile {
    fn wait(&mut self, deadline: Option<Instant>, pool: Option<&ThreadPool>) -> Result<bool, DeviceError> {
        if let Self::Packed(host, input, tile) = self {
            if deadline.is_none() {
                *self = Self::Done(within(pool, || host.run_tile(input, tile))?);
                return Ok(true);
            }
            let (host, input, tile) = (host.clone(), Arc::new(std::mem::take(input)), tile.clone());
            let ((sender, answer), wanted) = (channel(), Arc::downgrade(&input));
            // The receiver is gone if the job was dropped, and then nobody wants the result.
            let work =
                move || drop(wanted.upgrade().map(|input| sender.send(contain(|| host.run_tile(&input, &tile)))));
            match pool {
                Some(pool) => pool.spawn(work),
                None => rayon::spawn(work),
            }
            *self = Self::Running { answer, _input: input };
        }
        if let Self::Running { answer, .. } = self {
            // A worker that only slept here could be the one that the tile is queued for.
            rayon::yield_now();
            let patience = deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            *self = match answer.recv_timeout(patience) {
                Ok(output) => Self::Done(output?),
                Err(RecvTimeoutError::Timeout) => return Ok(false),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(DeviceError::Panicked { message: "a worker thread ended early".into() });
                }
            };
        }
        Ok(true)
    }

    fn deliver(&mut self, tile: &Tile, target: &mut Target) -> Result<(), DeviceError> {
        loop {
            match &*self {
                Self::Done(output) => return pixels::unpack(output, tile, target),
                _ => self.wait(None, None)?,
            };
        }
    }
}
