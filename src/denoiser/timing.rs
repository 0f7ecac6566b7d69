//! Timing the bare network.

use serde::Serialize;

use super::Denoiser;
use crate::backends::Planes;
use crate::{Backend, Error};

/// The side of the tile that times are given for.
const UNIT_SIDE_CELLS: usize = 512;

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
    /// The name of its 3x3 convolution.
    pub name: String,
    /// Its median time.
    pub ms: f64,
    /// The arithmetic of its unfused operations, done directly.
    pub gflop: f64,
    /// The least that it must read and write, in millions of bytes.
    pub megabytes: f64,
}

impl<B: Backend> Denoiser<B> {
    /// Times the bare network on a square of random data that is already on the device. This takes some seconds.
    pub fn time(&self, side_cells: usize) -> Result<Timing, Error> {
        self.check_sides(side_cells, side_cells)?;
        let net = self.net();
        let input = Planes::noise(net.kind().planes(), side_cells, side_cells)?;
        let times = self.core.with_engine(|engine| engine.time(&input))?;
        let ms =
            |time: std::time::Duration| time.as_secs_f64() * 1e3 * (UNIT_SIDE_CELLS as f64 / side_cells as f64).powi(2);
        let map_bytes = if self.info().precision == crate::Precision::F16 { 2.0 } else { 4.0 };
        let layers = net.layers().iter().zip(times.layers).enumerate().map(|(index, (layer, time))| {
            let cells = (UNIT_SIDE_CELLS * UNIT_SIDE_CELLS) as f64 / 4_f64.powi(net.level(index) as i32);
            let (inputs, outputs) = (layer.conv.inputs as f64, layer.conv.outputs as f64);
            let read = match &layer.up {
                Some(up) => map_bytes * (inputs - up.outputs as f64 + up.inputs as f64 / 4.0),
                None => inputs * if index == 0 { 4.0 } else { map_bytes },
            };
            let written = match &layer.head {
                Some(head) => 4.0 * head.outputs as f64,
                None => map_bytes * outputs * if layer.pool { 1.25 } else { 1.0 },
            };
            let gflop = cells * layer.flop_per_cell() as f64 / 1e9;
            LayerTime { name: layer.name.clone(), ms: ms(time), gflop, megabytes: cells * (read + written) / 1e6 }
        });
        Ok(Timing { side: side_cells, ms_per_512_tile: ms(times.pass), layers: layers.collect() })
    }
}
