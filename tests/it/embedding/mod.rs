//! The library inside other programs.

mod failures;
mod halves;
mod images;
mod interactive;
#[cfg(all(feature = "cli", unix))]
mod marker;
mod tensors;
