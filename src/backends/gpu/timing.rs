//! Timing on the GPU: whole passes by the host's clock, and layers by the device's.

use std::time::{Duration, Instant};

use cubecl::future::block_on;

use super::GpuEngine;
use crate::backends::{DeviceError, Planes, Times};

/// An idle GPU takes some tenths of a second to reach its working clock rate.
const PASS_BUDGET: Duration = Duration::from_millis(600);
const LAYER_BUDGET: Duration = Duration::from_millis(5);

/// A layer is launched this often between two timestamps, so the gaps between launches count.
const LAYER_REPEATS: u32 = 8;

pub(super) fn time(engine: &GpuEngine, input: &Planes) -> Result<Times, DeviceError> {
    engine.resident.with_input(input, |desk| {
        let pass = Times::median(PASS_BUDGET, || {
            let started = Instant::now();
            desk.queue_pass()?;
            engine.finish(desk)?;
            Ok(started.elapsed())
        })?;
        let layer = |layer: usize| {
            let window = desk.client.profile_start().map_err(DeviceError::lost)?;
            let launched = (0..LAYER_REPEATS).try_for_each(|_| desk.pass(layer..layer + 1).run(None));
            let timed = desk.client.profile_end(window).map_err(DeviceError::lost)?;
            launched.and_then(|()| engine.finish(desk))?;
            let ticks = block_on(timed.resolve()).ok_or_else(|| DeviceError::lost("the device gave no timestamps"))?;
            Ok(ticks.duration() / LAYER_REPEATS)
        };
        let layers =
            (0..engine.resident.packed.plan.steps.len()).map(|index| Times::median(LAYER_BUDGET, || layer(index)));
        Ok(Times { pass, layers: layers.collect::<Result<_, _>>()? })
    })
}
