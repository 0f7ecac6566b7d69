//! [`Ranking`]: an adapter's engines, checked and timed against each other. A driver may list matrices that it only
//! emulates, and an integrated GPU may be slower than its CPU.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Options;
use super::load::{affordable_side, load};
use super::tier::judge;
use super::timing::UNIT_SIDE_CELLS;
use crate::backends::{Engine, Host, SelfTest, contain, seconds_per_cell};
use crate::{DeviceError, Gpu, Net, Precision};

const TENSOR: &str = "tensor";
const PORTABLE: &str = "portable";
const CPU: &str = "cpu";

/// How many times as fast an engine must be to pass one before it. Timings are rough, and the CPU has files to decode.
const MARGIN: f64 = 1.2;

/// A pass this long shows a device's speed, and not its latency.
const LONG_PASS: Duration = Duration::from_millis(40);

/// How the engines compare for one network on one adapter.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ranking {
    /// The network's name and kind.
    pub model: String,
    /// In the order that they have untimed.
    pub engines: Vec<EngineSpeed>,
    /// The name of the one that is used, unless none works.
    pub winner: Option<String>,
}

/// How right and how fast one engine is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EngineSpeed {
    /// `tensor` or `portable` for a family of GPU kernels, or `cpu`.
    pub name: String,
    /// Its error on the check tile, as a share of the peak, if that is finite.
    pub error: Option<f32>,
    /// The time of a pass for 512 x 512 cells, from a tile that may be smaller, unless it failed.
    pub ms_per_512_tile: Option<f64>,
    /// Why it cannot be used.
    pub failure: Option<String>,
}

fn winner<'a>(engines: impl Iterator<Item = &'a EngineSpeed>) -> Option<&'a str> {
    let timed = engines.filter_map(|engine| Some((engine.name.as_str(), engine.ms_per_512_tile?)));
    timed.reduce(|best, next| if next.1 * MARGIN < best.1 { next } else { best }).map(|(name, _)| name)
}

impl Ranking {
    fn new(model: String, engines: Vec<EngineSpeed>) -> Self {
        Self { model, winner: winner(engines.iter()).map(Into::into), engines }
    }

    /// Checks and times each family that the GPU offers, and the CPU if it is wanted. Also gives the first failure that
    /// may pass, which makes this no ranking to remember.
    pub(super) fn time(
        gpu: Option<&Gpu>,
        with_cpu: bool,
        net: &Net,
        self_test: &SelfTest,
        options: &Options,
    ) -> (Self, Option<DeviceError>) {
        let (mut engines, mut passing) = (Vec::new(), None);
        let mut enter = |name: &str, open: &dyn Fn() -> Result<Arc<dyn Engine>, DeviceError>| {
            let mut error = None;
            let timed = contain(|| {
                let engine = open()?;
                let checked = self_test.run(&engine);
                error = checked.clone().ok().filter(|error| error.is_finite());
                judge(&*engine, checked)?;
                ms_per_512_tile(&*engine, net, options)
            });
            let failure = timed.as_ref().err().map(ToString::to_string);
            engines.push(EngineSpeed { name: name.into(), error, ms_per_512_tile: timed.clone().ok(), failure });
            if !matches!(timed, Err(DeviceError::WrongResult { .. } | DeviceError::Unsupported { .. })) {
                passing = passing.take().or(timed.err());
            }
        };
        for (name, precision) in [(TENSOR, Precision::F16), (PORTABLE, Precision::F32)] {
            if let Some(gpu) = gpu.filter(|gpu| name == PORTABLE || gpu.has_tensor_kernels()) {
                enter(name, &|| Ok(Arc::new(load(gpu, net, self_test, precision, options)?)));
            }
        }
        if with_cpu {
            enter(CPU, &|| Ok(Arc::new(Host::cpu(net)?)));
        }
        (Self::new(format!("{} ({})", net.manifest().name, net.kind()), engines), passing)
    }

    /// An engine that failed is never said to be slower, so that each start tries it and says why it is left.
    fn was_timed(&self, name: &str) -> bool {
        self.engines.iter().any(|engine| engine.name == name && engine.ms_per_512_tile.is_some())
    }

    pub(super) fn prefers_cpu(&self) -> bool {
        self.winner.as_deref() == Some(CPU) && self.was_timed(PORTABLE)
    }

    /// Among the GPU's families.
    pub(super) fn prefers_f32(&self) -> bool {
        winner(self.engines.iter().filter(|engine| engine.name != CPU)) == Some(PORTABLE) && self.was_timed(TENSOR)
    }

    pub(super) fn without_cpu(self) -> Self {
        Self::new(self.model, self.engines.into_iter().filter(|engine| engine.name != CPU).collect())
    }
}

fn ms_per_512_tile(engine: &dyn Engine, net: &Net, options: &Options) -> Result<f64, DeviceError> {
    let seconds = seconds_per_cell(net, affordable_side(engine, net, options), LONG_PASS, |input| {
        let started = Instant::now();
        let on_cpu = || engine.run(input, None).map(|_| started.elapsed());
        Ok(vec![engine.on_gpu().map_or_else(on_cpu, |engine| engine.time_pass(input))?])
    })?;
    Ok(seconds[0] * 1e3 * UNIT_SIDE_CELLS.pow(2) as f64)
}

impl fmt::Display for Ranking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |engine: &EngineSpeed| match engine.ms_per_512_tile {
            Some(ms) => format!("{} {ms:.1} ms", engine.name),
            None => format!("{} failed", engine.name),
        };
        let times = self.engines.iter().map(time).collect::<Vec<_>>().join(", ");
        write!(f, "{} uses {}: {times} a tile", self.model, self.winner.as_deref().unwrap_or("none"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_engine_is_left_only_for_one_that_is_clearly_faster() {
        let verdict = |times: [Option<f64>; 3]| {
            let engine = |(name, ms_per_512_tile): (&str, _)| EngineSpeed {
                name: name.into(),
                error: None,
                ms_per_512_tile,
                failure: None,
            };
            let ranking =
                Ranking::new(String::new(), [TENSOR, PORTABLE, CPU].into_iter().zip(times).map(engine).collect());
            (ranking.winner.clone().unwrap(), ranking.prefers_f32(), ranking.prefers_cpu())
        };
        assert_eq!(verdict([Some(10.0), Some(9.0), Some(8.5)]), (TENSOR.into(), false, false));
        assert_eq!(verdict([Some(30.0), Some(9.0), Some(8.5)]), (PORTABLE.into(), true, false));
        assert_eq!(verdict([Some(10.0), Some(40.0), Some(8.0)]), (CPU.into(), false, true));
        assert_eq!(verdict([None, Some(9.0), Some(90.0)]), (PORTABLE.into(), false, false));
        assert_eq!(verdict([None, None, Some(90.0)]), (CPU.into(), false, false));
    }
}
