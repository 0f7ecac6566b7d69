//! Both passes on Burn's own wgpu tensors, where they lie, with or without its fusion.

use burn::backend::wgpu::CubeTensor;
use burn::tensor::{DType, Device, Tensor};

use super::pass::{GpuPasses, Workspace};
use crate::backends::gpu::tensors::raw;

/// The answer's gradient is scaled to this peak, which leaves it room to grow a thousandfold in f16.
const GRADIENT_PEAK: f32 = 64.0;

fn contiguous(tensor: Tensor<1>) -> CubeTensor {
    let flat = raw(tensor).expect("the passes were made for its device");
    if flat.is_contiguous() { flat } else { flat.copy() }
}

/// A tensor for a kernel to fill, with its memory. It is flat, since Burn may pad the rows of anything else.
fn unwritten(values: usize, device: &Device) -> (Tensor<1>, CubeTensor) {
    let tensor = Tensor::<1>::empty([values], (device, DType::F32));
    (tensor.clone(), raw(tensor).expect("the passes were made for its device"))
}

impl GpuPasses {
    /// Gives the flat answer, and what the backward pass needs.
    pub fn forward_tensors(&self, input: Tensor<1>, parameters: Tensor<1>) -> (Tensor<1>, Workspace) {
        let (answer, written) =
            unwritten(self.batch * self.plan.answer_shape().iter().product::<usize>(), &input.device());
        let (input, parameters) = (contiguous(input), contiguous(parameters));
        let memory = self.workspace(&input.client).expect("the sizes were checked when the passes were made");
        self.forward(&input.client, &memory, &parameters.handle, (&input.handle, false), &written.handle);
        (answer, memory)
    }

    /// Gives the flat gradients of the input, which the plan has, and of the parameters.
    pub fn backward_tensors(&self, memory: &Workspace, given: Tensor<1>) -> [Tensor<1>; 2] {
        // The gradient of a globally pooled map is a sum over all cells, which needs room of its own.
        let [_, height, width] = self.plan.input_shape();
        let pools = self.plan.maps.iter().any(|map| map.sides == [1, 1]);
        let peak = if pools { GRADIENT_PEAK / ((height * width) as f32).sqrt() } else { GRADIENT_PEAK };
        let (device, unit) = (given.device(), given.clone().abs().max().clamp_min(1e-30) / peak);
        let scaled = contiguous(given / unit.clone());
        let (input, planes) = unwritten(self.batch * self.plan.input_shape().iter().product::<usize>(), &device);
        let (parameters, flat) = unwritten(self.plan.parameters, &device);
        self.backward(&scaled.client, memory, &scaled.handle, &flat.handle);
        self.input_gradient(&scaled.client, memory, &planes.handle);
        [input * unit.clone(), parameters * unit]
    }
}
