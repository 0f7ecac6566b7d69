//! The fused kernels on Burn's own wgpu tensors, where they lie.

use std::sync::Arc;

use burn::backend::wgpu::{CubeBackend, CubeTensor};
use burn::backend::{Cube, DispatchDevice};
use burn::tensor::{DType, Device, StreamId, Tensor};
use cubecl::prelude::*;

use super::family::Family;
use super::loaded::LoadedNet;
use super::network::{Packed, View};
use super::stream::Stream;
use super::{GpuEngine, workspace};
use crate::backends::{DeviceError, SelfTest};
use crate::graph::Net;

/// A host can switch Burn's `fusion` on, and then a tensor's client is a type with an inherent method of this name, which
/// runs the operations that are queued for the tensor. This stands in for it otherwise, so [`raw`] compiles either way.
#[allow(dead_code, reason = "unused with fusion")]
trait Unfused {
    fn resolve_tensor_float<B>(&self, tensor: CubeTensor) -> CubeTensor {
        tensor
    }
}

impl Unfused for Client {}

/// The memory behind a tensor.
pub(super) fn raw<const D: usize>(tensor: Tensor<D>) -> Result<CubeTensor, DeviceError> {
    let unsupported = |cause| DeviceError::Unsupported { cause };
    let primitive = tensor.try_into_primitive::<Cube>().map_err(|error| unsupported(format!("{error:?}")))?;
    Ok(primitive.client.clone().resolve_tensor_float::<CubeBackend>(primitive))
}

/// Likewise for a tensor, which with `fusion` gives its name in the stream through an inherent method of this name.
#[cfg(feature = "nn")]
#[allow(dead_code, reason = "unused with fusion")]
trait Unnamed {
    fn into_ir(self) -> impl PartialEq;
}

#[cfg(feature = "nn")]
impl Unnamed for CubeTensor {
    fn into_ir(self) -> impl PartialEq {
        (self.handle.memory.descriptor().id, self.handle.offset_start, self.meta.clone())
    }
}

/// Whether two tensors are one and the same on a wgpu device. Burn changes a tensor only while nothing else holds it.
#[cfg(feature = "nn")]
pub(crate) fn is_same<const D: usize>(first: &Tensor<D>, second: &Tensor<D>) -> bool {
    let [first, second] =
        [first, second].map(|tensor| Some(tensor.clone().try_into_primitive::<Cube>().ok()?.into_ir()));
    first.is_some() && first == second
}

/// A network on the wgpu device of some tensors.
pub(crate) struct Fused(Arc<LoadedNet>);

impl Fused {
    /// The engine's own network if `device` is its GPU, or else a checked copy there. `None` if that is not wgpu's.
    pub fn on(
        device: &Device,
        engine: &GpuEngine,
        net: &Net,
        self_test: &SelfTest,
        side_cells: usize,
    ) -> Result<Option<Self>, DeviceError> {
        let DispatchDevice::Cube(device) = device.as_dispatch() else { return Ok(None) };
        let client = device.client();
        if engine.gpu.with_client(|own| own.service_id() == client.service_id()) {
            return Ok(Some(Self(engine.loaded.clone())));
        }
        if !client.name().starts_with("wgpu") {
            return Ok(None);
        }
        let same = Family::offered(&client).into_iter().find(|it| it.name() == engine.loaded.packed.family.name());
        let packed = Packed::new(net, same.unwrap_or(Family::Portable), Some(&self_test.peaks), side_cells);
        Self::checked(client, packed, self_test).map(Some)
    }

    fn checked(client: Client, packed: Packed, self_test: &SelfTest) -> Result<Self, DeviceError> {
        let loaded = LoadedNet::new(Stream::new(client), packed)?;
        loaded.build()?;
        let answer = loaded
            .with_input(&self_test.input, |execution| execution.queue_pass().and_then(|()| execution.answer()))?;
        SelfTest::judge(loaded.precision(), answer.error_from(&self_test.expected))?;
        Ok(Self(Arc::new(loaded)))
    }

    /// In f16, with every map at its true scale, as the kernels that have gradients hold them.
    #[cfg(feature = "nn")]
    pub fn unscaled(device: &Device, net: &Net, side_cells: usize) -> Result<Self, DeviceError> {
        let unsupported = || DeviceError::Unsupported { cause: "the device has no cooperative matrices".into() };
        let DispatchDevice::Cube(device) = device.as_dispatch() else { return Err(unsupported()) };
        let family = Family::Tensor(super::Matrices::for_gradients(&device.client()).ok_or_else(unsupported)?);
        let (direct, packed) =
            (Family::Direct { emulated: false }, |family| Packed::new(net, family, None, side_cells));
        if Family::offered(&device.client()).contains(&direct) {
            match Self::checked(device.client(), packed(direct), &SelfTest::new(net)?) {
                Ok(fused) => return Ok(fused),
                Err(error) => log::warn!("the direct kernels are left out: {error}"),
            }
        }
        Ok(Self(Arc::new(LoadedNet::new(Stream::new(device.client()), packed(family))?)))
    }

    /// Queues the network on a batch of f32 whose sides are on its grid.
    pub fn forward(&self, input: Tensor<4>) -> Result<Tensor<4>, DeviceError> {
        let ([batch, _, height, width], device) = (input.dims(), input.device());
        let [channels, rows, columns] = self.0.packed.net.output_shape(height, width);
        let each = channels * rows * columns;
        let input = raw(input)?;
        let bytes = (4 * batch * each).max(input.handle.size_in_used() as usize);
        if bytes > self.0.stream.with(workspace::buffer_limit) {
            return Err(DeviceError::OutOfMemory { bytes: bytes as u64 });
        }
        if input.meta.is_tiled() {
            return Err(DeviceError::Unsupported { cause: "the tensor is stored in tiles".into() });
        }
        let (strides, caller) = (input.meta.strides(), StreamId::current());
        let view = |member: usize| View {
            buffer: &input.handle,
            offset: member * strides[0],
            strides: [strides[1], strides[2], strides[3]],
        };
        self.0.with_workspace([height, width], 0, 0, |execution| {
            execution.queue_body(view(0))?;
            // Made while the device is already at work, and flat, since Burn may pad the rows of anything else.
            let output = caller.executes(|| Tensor::<1>::empty([batch * each], (&device, DType::F32)));
            let written = caller.executes(|| raw(output.clone()))?;
            execution.queue_head((&written.handle, 0))?;
            for member in 1..batch {
                execution.queue_body(view(member))?;
                execution.queue_head((&written.handle, member * each))?;
            }
            Ok(caller.executes(|| output.reshape([batch, channels, rows, columns])))
        })
    }
}
