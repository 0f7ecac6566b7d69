//! Fused Winograd kernels for the CPU, in the widest instruction set that it has, on rayon's current pool.

mod batches;
mod convolve;
mod head;
mod isa;
mod lookahead;
mod map;
mod matrix;
mod memory;
mod pass;
mod pool;
mod regions;
#[cfg(test)]
mod tests;
mod upsample;
mod weights;
mod winograd;

use std::ops::Range;

use rayon::prelude::*;

use self::head::COLOURS;
use self::isa::Isa;
use self::map::Region;
use self::memory::{Spares, parallel_zeros};
use self::pass::{Means, Pass};
use self::pool::WorkerPool;
pub(crate) use self::pool::useful_threads;
use self::regions::Regions;
use self::weights::Weights;
use super::{DeviceError, Planes, Watcher};
use crate::net::Net;

/// A network with its weights transformed for this processor. Any number of threads may run it at once.
pub(crate) struct CpuNet {
    net: Net,
    isa: Isa,
    lanes: usize,
    layers: Vec<Weights>,
    spares: Spares,
}

impl CpuNet {
    pub fn new(net: &Net) -> Result<Self, DeviceError> {
        Self::with_isa(net, Isa::available().next().unwrap_or(Isa::Scalar))
    }

    fn with_isa(net: &Net, isa: Isa) -> Result<Self, DeviceError> {
        let lanes = isa.lanes();
        let layers = net.layers().par_iter().map(|layer| Weights::new(layer, lanes)).collect::<Result<_, _>>()?;
        Ok(Self { net: net.clone(), isa, lanes, layers, spares: Spares::default() })
    }

    /// The instruction set in use: "avx512", "avx2", "neon" or "scalar".
    pub fn kernels(&self) -> &'static str {
        self.isa.name()
    }

    /// The working memory of one run on the current pool, its result included.
    pub fn bytes_per_tile(&self, height: usize, width: usize) -> u64 {
        self.bytes(height, width, Region::new(0..height, 0..width))
    }

    fn bytes(&self, height: usize, width: usize, kept: Region) -> u64 {
        let regions = Regions::new(&self.net, height, width, kept);
        let needs = Pass::rehearse(self, &regions, pool::workers());
        let output = COLOURS * kept.height * kept.width * self.net.kind().cell_side().pow(2);
        4 * (needs.map_floats + needs.scratch_floats + output) as u64
    }

    /// Runs the whole graph on `input`, whose sides are multiples of the network's grid.
    pub fn run(&self, input: &Planes, watcher: Option<Watcher>) -> Result<Planes, DeviceError> {
        self.compute(input, Region::new(0..input.height, 0..input.width), watcher)
    }

    /// Gives only these cells of what `run` would, and skips all the work that they do not depend on.
    pub fn run_cropped(
        &self,
        input: &Planes,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Result<Planes, DeviceError> {
        assert!(rows.end <= input.height && columns.end <= input.width);
        self.compute(input, Region::new(rows, columns), None)
    }

    fn compute(&self, input: &Planes, kept: Region, watcher: Option<Watcher>) -> Result<Planes, DeviceError> {
        let (kind, grid) = (self.net.kind(), self.net.grid_cells());
        assert!(
            input.channels == kind.planes() && input.height.is_multiple_of(grid) && input.width.is_multiple_of(grid)
        );
        let (height, width) = (kept.height * kind.cell_side(), kept.width * kind.cell_side());
        let mut values = parallel_zeros(COLOURS * height * width)?;
        if !values.is_empty() {
            let regions = Regions::new(&self.net, input.height, input.width, kept);
            let workers = pool::workers();
            let needs = Pass::rehearse(self, &regions, workers);
            self.spares.lend(needs.scratch_floats + needs.map_floats, |workspace| {
                let (scratch, maps) = workspace.split_at_mut(needs.scratch_floats);
                let pool = WorkerPool { isa: self.isa, workers, scratch };
                Pass::run(self, &regions, Means { input, maps, pool, output: &mut values }, watcher)
            })??;
        }
        Ok(Planes { channels: COLOURS, height, width, values })
    }
}
