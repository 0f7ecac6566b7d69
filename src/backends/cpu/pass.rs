//! One pass through the network: places each layer's maps and starts its kernels.

use super::CpuNet;
use super::batches::Batches;
use super::convolve::{Convolve, Target};
use super::head::Head;
use super::isa::LINE;
use super::map::Map;
use super::memory::Arena;
use super::pool::{Shared, WorkerPool};
use super::regions::Regions;
use super::upsample::Upsample;
use crate::backends::{DeviceError, Ops, Planes, Watcher, forward};

/// The workspace that a pass needs.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub map_floats: usize,
    /// For all the workers together.
    pub scratch_floats: usize,
}

/// What a pass computes with.
pub(super) struct Means<'a> {
    pub input: &'a Planes,
    pub maps: &'a mut [f32],
    pub pool: WorkerPool<'a>,
    pub output: &'a mut [f32],
}

pub(super) struct Pass<'a> {
    cpu: &'a CpuNet,
    regions: &'a Regions,
    workers: usize,
    /// A rehearsal has none. It takes the same steps, and so learns exactly what the real pass needs.
    means: Option<Means<'a>>,
    arena: Arena,
    scratch_floats: usize,
}

impl<'a> Pass<'a> {
    pub fn rehearse(cpu: &'a CpuNet, regions: &'a Regions, workers: usize) -> Needs {
        Self::walk(cpu, regions, workers, None, None).expect("only kernels and their memory can fail")
    }

    pub fn run(
        cpu: &'a CpuNet,
        regions: &'a Regions,
        means: Means<'a>,
        watcher: Option<Watcher>,
    ) -> Result<(), DeviceError> {
        Self::walk(cpu, regions, means.pool.workers, Some(means), watcher).map(drop)
    }

    fn walk(
        cpu: &'a CpuNet,
        regions: &'a Regions,
        workers: usize,
        means: Option<Means<'a>>,
        watcher: Option<Watcher>,
    ) -> Result<Needs, DeviceError> {
        let mut pass = Self { cpu, regions, workers, means, arena: Arena::default(), scratch_floats: 0 };
        let input = pass.place(Map::input(regions.input));
        if let Some(means) = &mut pass.means {
            input.write(means.maps, means.input, cpu.net.root());
        }
        forward(&mut pass, &cpu.net, input, watcher)?;
        Ok(Needs { map_floats: pass.arena.peak, scratch_floats: pass.scratch_floats * workers })
    }

    fn place(&mut self, map: Map) -> Map {
        Map { offset: self.arena.take(map.floats()), ..map }
    }

    fn output_map(&self, layer: usize) -> Map {
        Map::new(self.regions.layers[layer], self.cpu.net.layers()[layer].conv.outputs, self.cpu.lanes)
    }

    /// Runs a layer's 3x3 convolution into `maps` (convolved, pooled) or else through the head, and frees its sources.
    fn launch(&mut self, layer: usize, sources: &[Map], maps: Option<(Map, Option<Map>)>) {
        let CpuNet { net, layers, lanes, .. } = self.cpu;
        let (weights, head) = (&layers[layer].conv, layers[layer].head.as_ref());
        let batches = Batches::new(self.regions.layers[layer], &weights.matrices, *lanes, self.workers, head.is_none());
        let scratch = batches.point_floats() + head.map_or(0, |head| Head::scratch_floats(head, *lanes, batches.size));
        self.scratch_floats = self.scratch_floats.max(scratch.next_multiple_of(LINE));
        if let Some(means) = &mut self.means {
            let target = match maps {
                Some((map, pooled)) => Target::Map { map, pooled },
                None => Target::Head(Head {
                    weights: head.expect("the last layer has a head"),
                    lanes: *lanes,
                    cell_side: net.kind().cell_side(),
                    square: net.root(),
                    region: self.regions.output,
                    pixels: Shared::new(means.output),
                }),
            };
            let (workspace, slope) = (Shared::new(means.maps), net.layers()[layer].slope);
            means.pool.run(&Convolve { workspace, weights, slope, sources, target, batches });
        }
        sources.iter().for_each(|source| self.arena.free(source.offset));
    }
}

impl Ops for Pass<'_> {
    type Map = Map;
    type Output = ();

    fn convolve(&mut self, layer: usize, x: Map) -> Result<Map, DeviceError> {
        let map = self.place(self.output_map(layer));
        self.launch(layer, &[x], Some((map, None)));
        Ok(map)
    }

    fn convolve_and_pool(&mut self, layer: usize, x: Map) -> Result<(Map, Map), DeviceError> {
        let map = self.place(self.output_map(layer));
        let pooled = self.place(Map::new(map.region.halved(), map.vectors * self.cpu.lanes, self.cpu.lanes));
        self.launch(layer, &[x], Some((map, Some(pooled))));
        Ok((map, pooled))
    }

    fn merge(&mut self, layer: usize, low: Map, skip: Map) -> Result<Map, DeviceError> {
        let weights = self.cpu.layers[layer].up.as_ref().expect("a merging layer has a transposed convolution");
        let up = self.place(Map::new(low.region.doubled(), weights.bias.len(), self.cpu.lanes));
        if let Some(means) = &mut self.means {
            means.pool.run(&Upsample { workspace: Shared::new(means.maps), weights, source: low, target: up });
        }
        self.arena.free(low.offset);
        let map = self.place(self.output_map(layer));
        self.launch(layer, &[up, skip], Some((map, None)));
        Ok(map)
    }

    fn finish(&mut self, layer: usize, x: Map) -> Result<(), DeviceError> {
        self.launch(layer, &[x], None);
        Ok(())
    }

    fn read(&mut self, layer: usize, map: &Map) -> Result<Planes, DeviceError> {
        let means = self.means.as_ref().expect("a rehearsal has no watcher");
        Ok(map.read(means.maps, self.cpu.net.layers()[layer].conv.outputs))
    }
}
