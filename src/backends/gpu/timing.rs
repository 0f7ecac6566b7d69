//! Timing on the GPU: whole passes by the host's clock, and steps by the device's.

use std::time::{Duration, Instant};

use cubecl::future::block_on;

use super::loaded::{Execution, LoadedNet};
use crate::backends::{DeviceError, Planes, Times};

/// An idle GPU takes some tenths of a second to reach its working clock rate.
const PASS_BUDGET: Duration = Duration::from_millis(600);
const STEP_BUDGET: Duration = Duration::from_millis(5);

/// A step is launched this often between two timestamps, so the gaps between launches count; or as often as fits a
/// submission.
const STEP_REPEATS: u32 = 8;

/// `finish` waits for what has been queued.
pub(super) fn time(
    loaded: &LoadedNet,
    input: &Planes,
    finish: impl Fn(&Execution) -> Result<(), DeviceError> + Sync,
) -> Result<Times, DeviceError> {
    loaded.with_input(input, |execution| {
        let pass = Times::median(PASS_BUDGET, || {
            let started = Instant::now();
            execution.queue_pass()?;
            finish(execution)?;
            Ok(started.elapsed())
        })?;
        let step = |step: usize| {
            let fitting = loaded.pace.get().map_or(u32::MAX, |pace| pace.repeats(step, [input.height, input.width]));
            let repeats = fitting.min(STEP_REPEATS);
            let window = execution.client.profile_start().map_err(DeviceError::lost)?;
            let launched = (0..repeats).try_for_each(|_| execution.pass(step..step + 1).run(None));
            let timed = execution.client.profile_end(window).map_err(DeviceError::lost)?;
            launched.and_then(|()| finish(execution))?;
            let ticks = block_on(timed.resolve()).ok_or_else(|| DeviceError::lost("the device gave no timestamps"))?;
            Ok(ticks.duration() / repeats)
        };
        let steps = (0..loaded.packed.launches.len()).map(|index| Times::median(STEP_BUDGET, || step(index)));
        Ok(Times { pass, steps: steps.collect::<Result<_, _>>()? })
    })
}
