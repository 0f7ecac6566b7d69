//! Both passes on Burn's own wgpu tensors, where they lie, with or without its fusion.

use std::sync::{Arc, PoisonError};

use burn::backend::wgpu::CubeTensor;
use burn::tensor::{DType, Device, StreamId, Tensor};
use cubecl::prelude::Client;

use super::{GpuPasses, Workspace};
use crate::DeviceError;
use crate::backends::gpu::tensors::raw;

/// The answer's gradient is scaled to this peak, which leaves it room to grow a thousandfold in f16.
const GRADIENT_PEAK: f32 = 64.0;

/// The memory of a tensor on a wgpu device, without autodiff.
pub fn contiguous(tensor: Tensor<1>) -> CubeTensor {
    let flat = raw(tensor).expect("it is on a wgpu device");
    if flat.is_contiguous() { flat } else { flat.copy() }
}

/// A tensor for a kernel to fill, with its memory. It is flat, since Burn may pad the rows of anything else.
pub fn unwritten(values: usize, device: &Device) -> (Tensor<1>, CubeTensor) {
    let tensor = Tensor::<1>::empty([values], (device, DType::F32));
    (tensor.clone(), raw(tensor).expect("it is on a wgpu device"))
}

/// Burn's operations have no way to fail, and its own panic here.
fn or_panic<T>(outcome: Result<T, DeviceError>) -> T {
    outcome.unwrap_or_else(|error| panic!("{error}"))
}

impl GpuPasses {
    /// One of this stream's that no pass holds. Those of other streams are let go.
    pub fn free_workspace(&self, client: &Client) -> Result<Arc<Workspace>, DeviceError> {
        let mut all = self.workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|memory| memory.stream == StreamId::current());
        match all.iter().find(|memory| Arc::strong_count(memory) == 1) {
            Some(free) => Ok(free.clone()),
            None => Ok(all.push_mut(Arc::new(self.workspace(client)?)).clone()),
        }
    }

    /// Gives the flat answer, and what the backward pass needs.
    pub fn forward_tensors(&self, input: Tensor<1>, parameters: Tensor<1>) -> (Tensor<1>, Arc<Workspace>) {
        let (answer, written) =
            unwritten(self.batch * self.plan.answer_shape().iter().product::<usize>(), &input.device());
        let (input, parameters) = (contiguous(input), contiguous(parameters));
        let memory = or_panic(self.free_workspace(&input.client));
        or_panic(self.forward(&input.client, &memory, &parameters.handle, (&input.handle, false), &written.handle));
        (answer, memory)
    }

    /// Gives the flat gradients of the input, which the plan has, and of the parameters.
    pub fn backward_tensors(&self, memory: &Workspace, given: Tensor<1>) -> [Tensor<1>; 2] {
        // The gradient of a globally pooled map is a sum over all cells, which needs room of its own.
        let [_, height, width] = self.plan.input_shape();
        let pools = self.plan.maps.iter().any(|map| map.sides == [1, 1]);
        let peak = if pools { GRADIENT_PEAK / ((height * width) as f32).sqrt() } else { GRADIENT_PEAK };
        // Row by row first, since Burn gives one result's whole reduction to a single cube.
        let rows = given.clone().reshape([-1, self.plan.answer_shape()[2] as i64]).abs().max_dim(1);
        let (device, unit) = (given.device(), rows.max().clamp_min(1e-30) / peak);
        let scaled = contiguous(given / unit.clone());
        let (input, planes) = unwritten(self.batch * self.plan.input_shape().iter().product::<usize>(), &device);
        let (parameters, flat) = unwritten(self.plan.parameters, &device);
        or_panic(self.backward(&scaled.client, memory, &scaled.handle, &flat.handle));
        self.input_gradient(&scaled.client, memory, &planes.handle);
        [input * unit.clone(), parameters * unit]
    }
}
