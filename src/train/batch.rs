//! [`Batch`]: crops as Burn tensors, and the loss that training lowers.

use burn::tensor::{Device, Tensor, TensorData};

use super::data::HostBatch;
use super::fused::loss_of_tensors;

/// Added to a crop's mean squared error, so that a crop past 50 dB stops pulling.
pub(super) const ERROR_FLOOR: f32 = 1e-5;
/// How much more a shift of a whole crop counts. Squared error alone pulls noisy shadows toward the usual colours.
pub(super) const SHIFT_WEIGHT: f32 = 3.0;

/// The sRGB curve.
pub(super) const TOE: f32 = 0.003_130_8;
pub(super) const TOE_SLOPE: f32 = 12.92;
pub(super) const UPPER_GAIN: f32 = 1.055;
pub(super) const GAMMA: f32 = 2.4;

/// Noisy crops with what they should become.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batch {
    /// The network's input: `[batch, planes, side, side]`.
    pub noisy: Tensor<4>,
    /// What its answer should be: `[batch, 3, pixels, pixels]`. A smaller answer, of a network that does not pad, is
    /// held to its middle.
    pub clean: Tensor<4>,
    /// For each crop, the matrix from the network's colours to linear sRGB: `[batch, 3, 3]`.
    pub to_display: Tensor<3>,
}

impl Batch {
    pub(super) fn new(host: &HostBatch, device: &Device) -> Self {
        let (count, cells, pixels) = (host.recipes.len(), host.side / host.kind.cell_side(), host.side);
        let matrices: Vec<f32> = bytemuck::cast_vec(host.recipes.iter().map(|recipe| recipe.to_display).collect());
        let planes = |values: &[f32], shape| Tensor::from_data(TensorData::new(values.to_vec(), shape), device);
        Self {
            noisy: planes(&host.noisy, [count, host.kind.planes(), cells, cells]),
            clean: planes(&host.clean, [count, 3, pixels, pixels]),
            to_display: Tensor::from_data(TensorData::new(matrices, [count, 3, 3]), device),
        }
    }

    /// Each crop's mean squared error in sRGB, with the curve's straight toe carried on below zero and no clipping.
    pub(super) fn errors(&self, answer: Tensor<4>) -> Tensor<1> {
        mean_square(self.differences(answer))
    }

    /// The mean logarithm of each crop's squared error in sRGB, so that a decibel counts the same at every noise level.
    /// The error of each colour's mean counts fourfold, which keeps levels true.
    pub fn loss(&self, answer: Tensor<4>) -> Tensor<1> {
        let fused = loss_of_tensors(&answer, &self.clean_under(&answer), &self.to_display);
        fused.unwrap_or_else(|| self.loss_unfused(answer))
    }

    /// The same in Burn's own operations, on any device.
    pub(super) fn loss_unfused(&self, answer: Tensor<4>) -> Tensor<1> {
        let differences = self.differences(answer);
        let shifts = mean_square(differences.clone().mean_dim(2));
        (mean_square(differences) + shifts * SHIFT_WEIGHT + ERROR_FLOOR).log().mean()
    }

    /// In sRGB: `[batch, 3, pixels]`.
    fn differences(&self, answer: Tensor<4>) -> Tensor<3> {
        let shown = |pixels: Tensor<4>| {
            let linear = self.to_display.clone().matmul(pixels.flatten::<3>(2, 3));
            let upper = (linear.clone().clamp_min(TOE).powf_scalar(1.0 / GAMMA) - 1.0) * UPPER_GAIN + 1.0;
            (linear.clone() * TOE_SLOPE).mask_where(linear.greater_equal_elem(TOE), upper)
        };
        shown(answer.clone()) - shown(self.clean_under(&answer))
    }

    fn clean_under(&self, answer: &Tensor<4>) -> Tensor<4> {
        let (sides, mut clean) = (answer.dims(), self.clean.clone());
        for axis in [2, 3].into_iter().filter(|&axis| sides[axis] < self.clean.dims()[axis]) {
            clean = clean.narrow(axis, (self.clean.dims()[axis] - sides[axis]) / 2, sides[axis]);
        }
        clean
    }
}

/// For each crop.
fn mean_square(values: Tensor<3>) -> Tensor<1> {
    values.flatten::<2>(1, 2).square().mean_dim(1).flatten(0, 1)
}
