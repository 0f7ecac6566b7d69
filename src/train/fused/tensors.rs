//! The loss on Burn's own wgpu tensors: two launches, where Burn's operations and their gradients are over a hundred.

use burn::backend::DispatchDevice;
use burn::tensor::{DType, Tensor};

use super::loss::{self, Answers, Buffers};
use crate::backends::extension::with_gradient;
use crate::backends::gpu::autodiff::{MOST_CUBES, contiguous, unwritten};

/// `None` where the kernels cannot stand in for Burn's operations.
pub fn loss_of_tensors(answer: &Tensor<4>, clean: &Tensor<4>, to_display: &Tensor<3>) -> Option<Tensor<1>> {
    let (shape @ [batch, _, height, width], device) = (answer.dims(), answer.device().without_autodiff());
    let pixels = height * width;
    let suits = matches!(device.as_dispatch(), DispatchDevice::Cube(it) if it.client().name().starts_with("wgpu"))
        && [clean.device(), to_display.device()].into_iter().all(|other| other.without_autodiff() == device)
        && [answer.dtype(), clean.dtype(), to_display.dtype()] == [DType::F32; 3]
        && !(clean.is_tracked() || to_display.is_tracked())
        && ([shape, clean.dims()], to_display.dims()) == ([[batch, 3, height, width]; 2], [batch, 3, 3])
        && [batch, loss::cubes_a_member(pixels)].iter().all(|cubes| (1..=MOST_CUBES).contains(cubes));
    if !suits {
        return None;
    }
    let flat = answer.clone().flatten::<1>(0, 3);
    let scale = Tensor::full([1], 2.0 / (3 * batch * pixels) as f32, (&device, DType::F32));
    let [heads, clean, matrices, scale] =
        [flat.clone(), clean.clone().flatten(0, 3), to_display.clone().flatten(0, 2), scale]
            .map(|tensor| contiguous(tensor.without_autodiff()));
    let [(gradient, slopes), (losses, each)] = [3 * batch * pixels, batch].map(|values| unwritten(values, &device));
    let answers = Answers {
        pixels,
        width,
        clean_pixels: pixels,
        clean_width: width,
        corner: 0,
        first_matrix: 0,
        matrix_stride: 9,
        factor: 1.0,
        squares: 0,
    };
    let buffers = Buffers {
        heads: &heads.handle,
        clean: &clean.handle,
        matrices: &matrices.handle,
        scale: &scale.handle,
        sums: &heads.client.empty(loss::sums_bytes(batch, pixels)),
        gradient: &slopes.handle,
        errors: &heads.client.empty(4 * batch),
        losses: &each.handle,
    };
    // SAFETY: the shapes were checked, and the other buffers were made for them.
    unsafe { loss::score(&heads.client, batch, answers, &buffers) };
    Some(with_gradient(flat, losses.mean(), gradient))
}
