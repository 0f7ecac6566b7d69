//! The check tile: a small, extreme picture whose answer the CPU knows. It also calibrates the f16 range.

use std::sync::Arc;

use super::cpu::CpuNet;
use super::{
    Axis, DeviceError, Encoding, Engine, Format, PendingTile, Pixels, Planes, Precision, Samples, Source, Target, Tile,
    Watcher, host,
};
use crate::graph::{Net, NetKind, Program, peak};

/// Small enough to cost nothing, and large enough for several cubes of any kernel.
const SIDE_CELLS: usize = 64;
const SIDE_PIXELS: usize = 128;

/// The errors that mark a faulty device, as shares of the peak. Rounding alone stays several times below them.
const F16_LIMIT: f32 = 2e-2;
const F32_LIMIT: f32 = 5e-4;

/// A network that does not scale with its input is also calibrated this many stops down.
const DIMMINGS: [i32; 2] = [5, 10];
/// The error that it may have in f16, as a share of the peak. Like shot noise, this doubles every two stops down.
const CALIBRATED_LIMIT: f32 = 4e-3;

const ENCODING: Encoding = Encoding { format: Format::F32, channels: 1, scale: 1.0, offset: 0.0, max: 1.0 };

pub(crate) struct SelfTest {
    net: Net,
    samples: Vec<f32>,
    channels: usize,
    tile: Tile,
    /// The network's input for the tile, and the CPU's answer.
    pub input: Planes,
    pub expected: Planes,
    /// Each node's, over this tile and the dimmed ones.
    pub peaks: Vec<f32>,
    /// The same for the tile alone.
    pub bright_peaks: Vec<f32>,
    /// The CPU's answer at each of [`DIMMINGS`], if the network needs them.
    dimmed: Vec<Planes>,
}

fn dim(planes: &Planes, stops: i32) -> Planes {
    Planes { values: planes.values.iter().map(|value| value / 2_f32.powi(stops)).collect(), ..*planes }
}

impl SelfTest {
    pub fn new(net: &Net) -> Result<Self, DeviceError> {
        let (cell, analysis) = (net.kind().cell_side(), net.analysis());
        let cells = (SIDE_CELLS.min(SIDE_PIXELS / cell) + analysis.smallest_side - analysis.grid)
            .next_multiple_of(analysis.grid);
        let (side, channels) = (cells * cell, if cell > 1 { 1 } else { net.planes() });
        let mut samples = Planes::noise(1, side, side * channels)?.values;
        for (at, sample) in samples.iter_mut().enumerate() {
            let (y, x, channel) = (at / channels / side, at / channels % side, at % channels % 3);
            let bit = |number: usize| (number % 2) as f32;
            // Quarters: white; a fine checker; bars of pure colours; noise.
            *sample = match (2 * y / side, 2 * x / side) {
                (0, 0) => 1.0,
                (0, _) => bit(y / 2 + x / 2),
                (_, 0) => bit((x / 8) >> (channel + y % 2 + x % 2 * usize::from(channels == 1))),
                _ => *sample,
            };
        }
        let axis = |trim: usize| Axis {
            length: side,
            mirrors: [0, side - 1],
            seen: 0..side as isize,
            kept: trim..side.saturating_sub(trim),
            overlaps: [0; 2],
        };
        let ([y, x], none) =
            (analysis.footprint.map_or([0; 2], |footprint| footprint.trim).map(axis), Planes::default());
        let peaks = vec![0.0; net.graph().nodes().len()];
        let mut test = Self {
            net: net.clone(),
            samples,
            channels,
            tile: Tile { y, x },
            input: none.clone(),
            expected: none,
            bright_peaks: Vec::new(),
            peaks,
            dimmed: Vec::new(),
        };
        test.input = if net.kind() == NetKind::Generic {
            let plane = |channel| test.samples.iter().skip(channel).step_by(channels);
            Planes { channels, height: side, width: side, values: (0..channels).flat_map(plane).copied().collect() }
        } else {
            host::pack(&test.source(), &test.tile, net.kind())?
        };
        // Unfused, so that the maps which live only within a kernel are measured too.
        let cpu = CpuNet::new(net, Program::unfused(net.graph()))?;
        let run = |input: &Planes, peaks: &mut [f32]| {
            cpu.run(input, Some(Watcher::Maps(&mut |id, map| peaks[id] = peak([peaks[id], map.peak()].into_iter()))))
        };
        test.expected = run(&test.input, &mut test.peaks)?;
        test.bright_peaks = test.peaks.clone();
        for stops in DIMMINGS.into_iter().filter(|_| !analysis.equivariant) {
            test.dimmed.push(run(&dim(&test.input, stops), &mut test.peaks)?);
        }
        Ok(test)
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

    /// Sends the tile the way of any other. The network must be one that takes pictures.
    pub fn start(&self, engine: &Arc<dyn Engine>) -> Result<Box<dyn PendingTile>, DeviceError> {
        engine.clone().start(&self.source(), &self.tile, &self.target(&mut []))
    }

    /// How far the finished tile is from the CPU's answer, as a share of the peak.
    pub fn error(&self, finished: &mut dyn PendingTile) -> Result<f32, DeviceError> {
        let mut actual = Planes { values: vec![f32::NAN; self.expected.values.len()], ..self.expected };
        finished.deliver(&self.tile, &mut self.target(&mut actual.values))?;
        Ok(actual.error_from(&self.expected))
    }

    /// Runs the tile, and gives its error.
    pub fn run(&self, engine: &Arc<dyn Engine>) -> Result<f32, DeviceError> {
        if self.net.kind() == NetKind::Generic {
            return Ok(engine.run(&self.input, None)?.error_from(&self.expected));
        }
        let mut started = self.start(engine)?;
        started.wait(None, None)?;
        self.error(&mut *started)
    }

    /// Why an engine in f16 is not safe for the network, if it is not.
    ///
    /// Where every map scales with the input, the check tile speaks for any brightness, and this finds nothing.
    pub fn f16_objection(&self, engine: &dyn Engine) -> Result<Option<String>, DeviceError> {
        let tiles = [(0, &self.expected)].into_iter().chain(DIMMINGS.into_iter().zip(&self.dimmed));
        for (stops, expected) in tiles.filter(|_| !self.dimmed.is_empty()) {
            let error = engine.run(&dim(&self.input, stops), None)?.error_from(expected);
            if error > CALIBRATED_LIMIT * 2_f32.powi(stops).sqrt() {
                return Ok(Some(format!(
                    "the network does not scale with its input, and in f16 it is off by {error:.1e} of its peak at \
                     {stops} stops below white; using f32"
                )));
            }
        }
        Ok(None)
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
