//! Timing passes on the GPU, by the host's clock.

use std::time::{Duration, Instant};

use super::GpuEngine;
use super::workspace::ANSWER;
use crate::backends::{DeviceError, Planes, Times};

/// Long enough for the device to reach its working clock rate.
const PASS_BUDGET: Duration = Duration::from_millis(300);
const LAYER_BUDGET: Duration = Duration::from_millis(10);

/// Launches are repeated for about this long before one wait, so that the wait itself hardly counts.
const BURST: Duration = Duration::from_millis(3);
const MOST_REPEATS: u128 = 32;

pub(super) fn time(engine: &GpuEngine, input: &Planes) -> Result<Times, DeviceError> {
    engine.with_input(input, |client, buffers| {
        let each = |only: Option<usize>, repeats: u32| {
            let started = Instant::now();
            for _ in 0..repeats {
                engine.pass(client, buffers, input.height, input.width, only).run(None)?;
            }
            engine.gpu.finish(&buffers[ANSWER], engine.timeout)?;
            Ok(started.elapsed() / repeats)
        };
        let pass = Times::median(PASS_BUDGET, || each(None, 1))?;
        if std::env::var("TUNE_QUEUED").is_ok() {
            eprintln!("queued {:?}", Times::median(PASS_BUDGET, || each(None, 16))?);
        }
        let layers = (0..engine.packed.plan.steps.len()).map(|layer| {
            let repeats = (BURST.as_nanos() / each(Some(layer), 1)?.as_nanos().max(1)).clamp(1, MOST_REPEATS) as u32;
            Times::median(LAYER_BUDGET, || each(Some(layer), repeats))
        });
        Ok(Times { pass, layers: layers.collect::<Result<_, _>>()? })
    })
}
