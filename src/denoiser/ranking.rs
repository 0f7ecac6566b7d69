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
use crate::backends::gpu::Family;
use crate::backends::{Engine, Host, SelfTest, contain, seconds_per_cell};
use crate::{DeviceError, Gpu, Net};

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
    /// `direct`, `tensor`, `packed` or `portable` for a family of GPU kernels, or `cpu`.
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
        for (gpu, family) in gpu.into_iter().flat_map(|gpu| gpu.families().into_iter().map(move |it| (gpu, it))) {
            enter(family.name(), &|| Ok(Arc::new(load(gpu, net, self_test, family, options)?)));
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
        self.winner.as_deref() == Some(CPU) && self.was_timed(Family::Portable.name())
    }

    /// Whether a family is clearly slower than one that comes after it on the GPU.
    pub(super) fn passes_over(&self, name: &str) -> bool {
        let from_it = self.engines.iter().skip_while(|engine| engine.name != name).filter(|engine| engine.name != CPU);
        self.was_timed(name) && winner(from_it) != Some(name)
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
        let names = ["tensor", "packed", "portable", CPU];
        let verdict = |times: [f64; 4]| {
            let engine = |(name, ms): (&str, f64)| EngineSpeed {
                name: name.into(),
                error: None,
                ms_per_512_tile: ms.is_finite().then_some(ms),
                failure: None,
            };
            let ranking = Ranking::new(String::new(), names.into_iter().zip(times).map(engine).collect());
            let passed: Vec<_> = names[..3].iter().copied().filter(|name| ranking.passes_over(name)).collect();
            (ranking.winner.clone().unwrap(), passed.join(" "), ranking.prefers_cpu())
        };
        let failed = f64::NAN;
        for (times, winner, passed, cpu) in [
            ([10.0, 9.5, 9.0, 8.5], "tensor", "", false),
            ([30.0, 10.0, 9.0, 8.5], "packed", "tensor", false),
            ([30.0, 20.0, 9.0, 8.5], "portable", "tensor packed", false),
            ([10.0, 90.0, 40.0, 8.0], CPU, "packed", true),
            ([failed, 5.0, 9.0, 90.0], "packed", "", false),
            ([failed, failed, failed, 90.0], CPU, "", false),
        ] {
            assert_eq!(verdict(times), (winner.into(), passed.into(), cpu), "{times:?}");
        }
    }
}
