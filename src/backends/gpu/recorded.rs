//! [`RecordedPass`]: the launches of a pass, made once and replayed after.

use std::ops::Range;

use cubecl::client::Graph;
use cubecl::prelude::*;

use super::stream::{Stream, failure, record};
#[cfg(not(target_os = "macos"))]
use super::vulkan::CommandBuffer;
use crate::backends::DeviceError;

/// The steps of a long pass that are submitted first, for the device to run while the host encodes the others.
const EARLY_STEPS: usize = 2;

/// Command buffers need every kernel's pipeline made again, which the few tiles of one photo would not repay.
#[cfg(not(target_os = "macos"))]
pub(super) const REPLAYS_BEFORE_COMMANDS: usize = 8;

/// Launches these steps.
pub(super) trait Launcher: Fn(Range<usize>) -> Result<(), DeviceError> + Sync {}

impl<F: Fn(Range<usize>) -> Result<(), DeviceError> + Sync> Launcher for F {}

pub(super) struct RecordedPass {
    /// CubeCL's, which wgpu encodes at each replay. Each is a submission.
    graphs: Vec<Graph>,
    #[cfg(not(target_os = "macos"))]
    upgrade: Upgrade,
}

/// Vulkan's own command buffers, which take over from the graphs of a pass that is used again and again.
#[cfg(not(target_os = "macos"))]
struct Upgrade {
    submissions: Vec<Range<usize>>,
    replays: usize,
    commands: Option<Vec<CommandBuffer>>,
}

#[cfg(not(target_os = "macos"))]
impl Upgrade {
    /// Counts a replay.
    fn commands(&mut self, stream: &Stream, client: &Client, launch: impl Launcher) -> Option<&[CommandBuffer]> {
        let recorder = stream.recorder.as_ref()?;
        if self.replays == REPLAYS_BEFORE_COMMANDS {
            let commands = self.submissions.iter().map(|steps| recorder.record(client, || launch(steps.clone())));
            let commands: Result<_, _> = commands.collect();
            self.commands = commands.inspect_err(|error| log::info!("a pass gets no command buffer: {error}")).ok();
        }
        self.replays = self.replays.saturating_add(1);
        self.commands.as_deref()
    }
}

impl RecordedPass {
    /// No submission will have more steps than one of `submissions`.
    pub fn new(client: &Client, submissions: Vec<Range<usize>>, launch: impl Launcher) -> Result<Self, DeviceError> {
        let parts = match &submissions[..] {
            [steps] if steps.len() > 4 * EARLY_STEPS => {
                vec![steps.start..steps.start + EARLY_STEPS, steps.start + EARLY_STEPS..steps.end]
            }
            _ => submissions.clone(),
        };
        Ok(Self {
            graphs: parts.into_iter().map(|steps| record(client, || launch(steps))).collect::<Result<_, _>>()?,
            #[cfg(not(target_os = "macos"))]
            upgrade: Upgrade { submissions, replays: 0, commands: None },
        })
    }

    /// Queues the pass. Its last launches may be left for the client to submit.
    ///
    /// # Safety
    ///
    /// `launch` is as it was, its buffers are still there, and only this stream uses them.
    pub unsafe fn replay(&mut self, stream: &Stream, launch: impl Launcher) -> Result<(), DeviceError> {
        stream.with(|client| {
            #[cfg(not(target_os = "macos"))]
            if let Some(commands) = self.upgrade.commands(stream, client, launch) {
                client.flush().map_err(failure)?;
                return commands.iter().try_for_each(CommandBuffer::submit);
            }
            #[cfg(target_os = "macos")]
            drop(launch);
            for (index, graph) in self.graphs.iter().enumerate() {
                if index > 0 {
                    client.flush().map_err(failure)?;
                }
                // SAFETY: the caller vouches for the buffers.
                unsafe { graph.replay() }.map_err(failure)?;
            }
            Ok(())
        })
    }
}
