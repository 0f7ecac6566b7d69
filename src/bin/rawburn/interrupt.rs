//! Ctrl-C.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::Result;

use crate::engine::guarded_options;

/// The exit status of a run that Ctrl-C ended, as shells give it.
pub const INTERRUPTED: u8 = 130;

/// Leaves at once, without blaming the graphics driver for it.
fn exit_interrupted() -> ! {
    guarded_options().clear_markers();
    std::process::exit(INTERRUPTED.into())
}

/// For commands that have nothing to finish on Ctrl-C.
pub fn exit_on_interrupt() -> Result<()> {
    Ok(ctrlc::set_handler(|| exit_interrupted())?)
}

/// For commands that wind down: the first Ctrl-C sets the flag, and a second leaves at once.
pub fn stop_on_interrupt() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    let flag = stop.clone();
    ctrlc::set_handler(move || {
        if flag.swap(true, Relaxed) {
            exit_interrupted();
        }
    })?;
    Ok(stop)
}
