//! Whole steps on a GPU with cooperative matrices: the batch, the loss and the optimiser, round the network's two passes.

mod engine;
mod loss;
mod muon;
mod sums;
mod teacher;
mod tensors;
#[cfg(test)]
mod tests;

pub(super) use engine::FusedEngine;
pub(super) use tensors::loss_of_tensors;
