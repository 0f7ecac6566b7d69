//! Training on cooperative matrices: f16 maps and products, with f32 sums, weights and optimiser state.

mod autodiff;
mod convolve;
mod engine;
mod grid;
mod launch;
mod loss;
mod muon;
mod pass;
mod plan;
mod planes;
mod resample;
mod stage;
mod tables;
#[cfg(test)]
mod tests;
mod weight_gradient;

pub(super) use autodiff::Programs;
pub(super) use engine::FusedEngine;
