//! Fused kernels for the CPU, in the widest instruction set that it has, on rayon's current pool.

#[cfg(feature = "nn")]
pub(crate) mod autodiff;
mod batches;
mod convolve;
mod direct;
mod epilogue;
mod functions;
mod isa;
mod lookahead;
mod map;
mod matrix;
mod memory;
mod nodes;
mod pass;
mod pool;
#[cfg(test)]
mod tests;
mod weights;
mod winograd;

use std::ops::Range;

pub(super) use self::isa::Isa;
use self::memory::{Spares, parallel_zeros};
use self::pass::{Memory, Pass};
use self::pool::WorkerPool;
pub(crate) use self::pool::useful_threads;
use self::weights::Lowered;
use super::regions::{Region, Regions};
use super::{DeviceError, Planes, Watcher};
use crate::graph::{Net, Program};

/// A network with its weights transformed for this processor. Any number of threads may run it at once.
pub(crate) struct CpuNet {
    lowered: Lowered,
    isa: Isa,
    spares: Spares,
}

impl CpuNet {
    pub fn new(net: &Net, program: Program) -> Result<Self, DeviceError> {
        Self::with_isa(net, program, Isa::best())
    }

    fn with_isa(net: &Net, program: Program, isa: Isa) -> Result<Self, DeviceError> {
        Ok(Self { lowered: Lowered::new(net, program, isa.lanes())?, isa, spares: Spares::default() })
    }

    /// The instruction set in use: "avx512", "avx2", "neon" or "scalar".
    pub fn kernels(&self) -> &'static str {
        self.isa.name()
    }

    /// The working memory of one run on the current pool, its result included.
    pub fn bytes_per_tile(&self, height: usize, width: usize) -> u64 {
        let [_, rows, columns] = self.lowered.net.output_shape(height, width);
        self.bytes([height, width], Region::new(0..rows, 0..columns))
    }

    fn bytes(&self, sides: [usize; 2], kept: Region) -> u64 {
        let regions = Regions::new(self.lowered.net.graph(), sides, kept);
        let pass = Pass::new(&self.lowered, sides, regions, pool::workers());
        let output = self.lowered.net.output_shape(sides[0], sides[1])[0] * kept.height * kept.width;
        4 * (pass.map_floats + pass.scratch_floats() + output) as u64
    }

    /// Runs the whole graph on `input`, whose sides the network takes.
    pub fn run(&self, input: &Planes, watcher: Option<Watcher>) -> Result<Planes, DeviceError> {
        let [_, rows, columns] = self.lowered.net.output_shape(input.height, input.width);
        self.compute(input, Region::new(0..rows, 0..columns), watcher)
    }

    /// Gives a part of what `run` would that holds these rows and columns, with the row and column where it begins, and
    /// skips all the work that it does not depend on.
    pub fn run_cropped(
        &self,
        input: &Planes,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Result<(Planes, [usize; 2]), DeviceError> {
        let [_, height, width] = self.lowered.net.output_shape(input.height, input.width);
        assert!(rows.end <= height && columns.end <= width);
        let block = self.lowered.steps().next_back().map_or(1, |(step, _)| step.block);
        let kept = Region::new(rows, columns).aligned(block, [height, width]);
        Ok((self.compute(input, kept, None)?, [kept.top, kept.left]))
    }

    fn compute(&self, input: &Planes, kept: Region, watcher: Option<Watcher>) -> Result<Planes, DeviceError> {
        let (net, sides) = (&self.lowered.net, [input.height, input.width]);
        assert!(input.channels == net.planes() && sides.iter().all(|&side| net.takes_side(side)));
        let channels = net.output_shape(input.height, input.width)[0];
        let mut values = parallel_zeros(channels * kept.height * kept.width)?;
        if !values.is_empty() {
            let workers = pool::workers();
            let regions = match watcher {
                Some(Watcher::Maps(_)) => Regions::whole(net.graph(), sides),
                _ => Regions::new(net.graph(), sides, kept),
            };
            let pass = Pass::new(&self.lowered, sides, regions, workers);
            let scratch_floats = pass.scratch_floats();
            self.spares.lend(scratch_floats + pass.map_floats, |workspace| {
                let (scratch, maps) = workspace.split_at_mut(scratch_floats);
                let pool = WorkerPool { isa: self.isa, workers, scratch };
                pass.run(&mut Memory { input, maps, pool, output: &mut values }, watcher);
            })?;
        }
        Ok(Planes { channels, height: kept.height, width: kept.width, values })
    }
}
