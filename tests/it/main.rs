//! Every integration test, in one binary: each further one would link Burn again.

mod backends;
mod cpu;
mod devices;
mod embedding;
mod goldens;
mod graphs;
mod models;
#[cfg(feature = "nn")]
mod nn;
#[cfg(feature = "cli")]
mod photos;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod process;
mod spellings;
mod support;
#[cfg(all(feature = "cli", feature = "train", unix))]
mod terminal;
mod tiling;
#[cfg(all(feature = "cli", feature = "train"))]
mod training;
