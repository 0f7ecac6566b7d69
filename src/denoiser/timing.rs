//! Timing the bare network.

use serde::Serialize;

use super::Denoiser;
use crate::backends::{Engine, Planes};
use crate::graph::{Graph, Role};
use crate::{Backend, Error};

/// The side of the tile that times are given for.
pub(super) const UNIT_SIDE_CELLS: usize = 512;

/// How fast the bare network runs. Times are for 512 x 512 cells, so a side of 2048 counts as 16 tiles.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// The side that was timed, in cells.
    pub side: usize,
    /// The median wall time of a pass, to a checked completion.
    pub ms_per_512_tile: f64,
    /// Each fused layer.
    pub layers: Vec<LayerTime>,
}

/// How fast one fused layer runs, for 512 x 512 cells of the network's input.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LayerTime {
    /// The name of its convolution, or of the node that runs alone.
    pub name: String,
    /// The operator of a node that joined no convolution, and so runs alone.
    pub alone: Option<String>,
    /// Its median time.
    pub ms: f64,
    /// The arithmetic of its convolutions, done directly.
    pub gflop: f64,
    /// The least that it must read and write, in millions of bytes.
    pub megabytes: f64,
}

impl<B: Backend> Denoiser<B> {
    /// Times the bare network on a square of random data that is already on the device. This takes some seconds.
    pub fn time(&self, side_cells: usize) -> Result<Timing, Error> {
        let side_cells = self.net().padded_side(side_cells);
        self.check_sides(side_cells, side_cells)?;
        let net = self.net();
        let input = Planes::noise(net.planes(), side_cells, side_cells)?;
        let timed = |engine: &dyn Engine| Ok((engine.time(&input)?, engine.program().unwrap_or(net.program()).clone()));
        let (times, program) = self.core.with_engine(timed)?;
        let ms =
            |time: std::time::Duration| time.as_secs_f64() * 1e3 * (UNIT_SIDE_CELLS as f64 / side_cells as f64).powi(2);
        let map_bytes = if self.info().precision == crate::Precision::F16 { 2.0 } else { 4.0 };
        let (graph, unit) = (net.graph(), (UNIT_SIDE_CELLS as f64 / side_cells as f64).powi(2));
        let values =
            |id| unit * (graph.channels(id) * graph.sides(id, [side_cells; 2]).iter().product::<usize>()) as f64;
        let layers = program.steps.iter().zip(times.steps).map(|(step, time)| {
            let nodes = step.parts().flat_map(|part| &part.nodes);
            let flop: f64 = nodes.map(|&id| values(id) * graph[id].op.flop_per_value()).fold(0.0, |a, b| a + b);
            let mut stored: Vec<_> = step.reads().chain(step.writes()).collect();
            stored.dedup();
            let answer = step.parts().find(|part| part.role.writes_output()).map(|part| part.output);
            let planar = [step.role.reads_input().then_some(Graph::INPUT), answer];
            let bytes = map_bytes * stored.into_iter().map(values).sum::<f64>()
                + 4.0 * planar.into_iter().flatten().map(values).sum::<f64>();
            let alone = (step.role == Role::Node).then(|| graph[step.node].op.label());
            LayerTime { name: step.name(graph).into(), alone, ms: ms(time), gflop: flop / 1e9, megabytes: bytes / 1e6 }
        });
        Ok(Timing { side: side_cells, ms_per_512_tile: ms(times.pass), layers: layers.collect() })
    }
}
