//! The check tile: a small, extreme picture whose answer the CPU knows. It also calibrates the f16 range.

use std::sync::Arc;

use super::host::{self, Host};
use super::{
    Axis, DeviceError, Encoding, Engine, Flight, Format, Pixels, Planes, Precision, Samples, Source, Target, Tile,
    Watcher,
};
use crate::net::{Net, NetKind};

/// Small enough to cost nothing, and large enough for several cubes of any kernel.
const SIDE_CELLS: usize = 64;

/// The errors that mark a faulty device, as shares of the peak. Rounding alone stays several times below them.
const F16_LIMIT: f32 = 2e-2;
const F32_LIMIT: f32 = 5e-4;

const ENCODING: Encoding = Encoding { format: Format::F32, channels: 1, scale: 1.0, offset: 0.0, max: 1.0 };

pub(crate) struct Probe {
    samples: Vec<f32>,
    channels: usize,
    tile: Tile,
    /// The network's input for the tile, and the CPU's answer.
    pub input: Planes,
    pub expected: Planes,
    /// The peaks of the rooted input and of each layer's output but the last.
    pub peaks: Vec<f32>,
}

impl Probe {
    pub fn new(net: &Net) -> Result<Self, DeviceError> {
        let side = SIDE_CELLS.max(net.grid_cells()) * net.kind().cell_side();
        let channels = if net.kind() == NetKind::Bayer { 1 } else { 3 };
        let mut samples = Planes::noise(1, side, side * channels)?.values;
        for (at, sample) in samples.iter_mut().enumerate() {
            let (y, x, channel) = (at / channels / side, at / channels % side, at % channels);
            let bit = |number: usize| (number % 2) as f32;
            // Quarters: white; a fine checker; bars of pure colours; noise.
            *sample = match (2 * y / side, 2 * x / side) {
                (0, 0) => 1.0,
                (0, _) => bit(y / 2 + x / 2),
                (_, 0) => bit((x / 8) >> (channel + y % 2 + x % 2 * usize::from(channels == 1))),
                _ => *sample,
            };
        }
        let axis = Axis { length: side, seen: 0..side as isize, kept: 0..side };
        let (tile, none) = (Tile { y: axis.clone(), x: axis }, Planes::default());
        let mut probe = Self { samples, channels, tile, input: none.clone(), expected: none, peaks: vec![1.0] };
        probe.input = host::pack(&probe.source(), &probe.tile, net.kind())?;
        let note_peak = &mut |_, map: Planes| probe.peaks.push(map.peak());
        probe.expected = Host::cpu(net)?.run(&probe.input, Some(Watcher::Maps(note_peak)))?;
        Ok(probe)
    }

    fn source(&self) -> Source<'_> {
        let (bytes, stride) = (bytemuck::cast_slice(&self.samples), self.tile.x.length * self.channels);
        Source {
            samples: Samples::Host(bytes),
            format: Format::F32,
            stride,
            channels: self.channels,
            black: [0.0; 4],
            scale: [1.0; 4],
        }
    }

    fn target<'a>(&self, values: &'a mut [f32]) -> Target<'a> {
        let (rows, columns) = (self.tile.y.kept.clone(), self.tile.x.kept.clone());
        Target { pixels: Pixels::Host(bytemuck::cast_slice_mut(values)), encoding: ENCODING, rows, columns }
    }

    /// Sends the tile the way of any other.
    pub fn start(&self, engine: &Arc<dyn Engine>) -> Result<Box<dyn Flight>, DeviceError> {
        engine.clone().start(&self.source(), &self.tile, &self.target(&mut []))
    }

    /// How far a finished flight of the tile is from the CPU's answer, as a share of the peak.
    pub fn error(&self, flight: &mut dyn Flight) -> Result<f32, DeviceError> {
        let mut actual = Planes { values: vec![f32::NAN; self.expected.values.len()], ..self.expected };
        flight.deliver(&self.tile, &mut self.target(&mut actual.values))?;
        Ok(actual.error_from(&self.expected))
    }

    /// Runs the tile, and gives its error.
    pub fn run(&self, engine: &Arc<dyn Engine>) -> Result<f32, DeviceError> {
        let mut flight = self.start(engine)?;
        flight.wait(None, None)?;
        self.error(&mut *flight)
    }

    /// Refuses an error that rounding in this precision does not explain.
    pub fn judge(precision: Precision, error: f32) -> Result<(), DeviceError> {
        if error <= Self::limit(precision) { Ok(()) } else { Err(DeviceError::WrongResult { error }) }
    }

    /// The error, as a share of the peak, past which a result in this precision is wrong.
    pub fn limit(precision: Precision) -> f32 {
        if precision == Precision::F16 { F16_LIMIT } else { F32_LIMIT }
    }
}
