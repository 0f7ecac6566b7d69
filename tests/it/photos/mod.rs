//! Camera files in and results out, through the library and the command.

mod batches;
mod corruption;
pub mod fixtures;
mod formats;
mod install;
mod levels;
mod metadata;
mod refusals;
mod resuming;
mod sensors;
#[cfg(feature = "remote")]
mod servers;
mod sharing;
mod shipped;
mod storage;
