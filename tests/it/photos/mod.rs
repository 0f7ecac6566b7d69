//! Camera files in and results out, through the library and the command.

mod adobe;
mod batches;
mod cameras;
mod compact;
mod corruption;
mod darks;
mod editors;
mod evidence;
pub mod fixtures;
mod formats;
mod grain;
mod install;
mod jpeg_xl;
mod levels;
mod metadata;
mod progress;
mod refusals;
mod resuming;
mod sensors;
#[cfg(feature = "remote")]
mod servers;
mod sharing;
mod shipped;
mod storage;
mod trial;
mod workflow;
