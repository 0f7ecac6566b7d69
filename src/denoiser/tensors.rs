//! The bare network on Burn's tensors.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use burn::tensor::ops::PadMode;
use burn::tensor::{DType, Device, Tensor, TensorData};

use super::Denoiser;
use super::tier::Tier;
use crate::backends::contain;
use crate::backends::gpu::Fused;
use crate::backends::reference::{Reference, is_in_host_memory, to_planes};
use crate::tiles::Geometry;
use crate::{Backend, BackendKind, DeviceError, Error, Net};

/// What runs the network for the tensors of one device.
enum Runner {
    Fused(Fused),
    /// The denoiser's own engine, for tensors in host memory.
    Engine,
    Reference(Reference),
}

/// The devices that tensors have come from, with the tier that each runner was made for.
#[derive(Default)]
pub(super) struct Runners(Mutex<Vec<(Device, Arc<Runner>, Tier)>>);

impl Runners {
    fn runner(&self, net: &Net, tier: &Tier, device: &Device) -> Result<Arc<Runner>, DeviceError> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut known = lock();
        known.retain(|(.., made_for)| made_for.has_engine_of(tier));
        // Devices compare equal with and without autodiff.
        let same = |other: &Device| other == device && other.is_autodiff() == device.is_autodiff();
        if let Some((_, runner, _)) = known.iter().find(|(other, ..)| same(other)) {
            return Ok(runner.clone());
        }
        // Packing weights uses rayon, and a worker could pick up a task that wants this lock.
        drop(known);
        let fused = match (tier.engine.on_gpu(), &tier.probe) {
            _ if device.is_autodiff() => None,
            (Some(gpu), Some(probe)) => Fused::on(device, gpu, net, probe, tier.budget.side_cells)?.map(Runner::Fused),
            _ => {
                (tier.engine.info().backend == BackendKind::Cpu && is_in_host_memory(device)).then_some(Runner::Engine)
            }
        };
        let runner = Arc::new(fused.unwrap_or_else(|| Runner::Reference(Reference::on(net, device))));
        lock().push((device.clone(), runner.clone(), tier.clone()));
        Ok(runner)
    }
}

impl<B: Backend> Denoiser<B> {
    /// Runs the bare network on `[batch, planes, height, width]`, on the tensor's own device, and gives
    /// `[batch, 3, height * s, width * s]`, where `s` is [`NetKind::cell_side`](crate::NetKind::cell_side).
    ///
    /// Sides that are off the network's grid are padded with their last cells, and cropped again. The fused kernels run
    /// where the backend suits the device: wgpu on any wgpu device, and the CPU on ndarray. Any other device runs Burn's
    /// own operations, as does one with autodiff, so gradients reach the input.
    ///
    /// As with any operation of Burn's, the work may still be queued on return, and its values are not inspected.
    ///
    /// ```
    /// # use rawburn::{Denoiser, Net};
    /// use burn::tensor::{Device, Tensor};
    ///
    /// let denoiser: Denoiser = Denoiser::new(&Net::shipped())?;
    /// let device = denoiser.burn_device();
    /// let clean = denoiser.forward(Tensor::full([2, 4, 20, 30], 0.18, &device))?;
    /// assert_eq!(clean.dims(), [2, 3, 40, 60]);
    /// # Ok::<(), rawburn::Error>(())
    /// ```
    pub fn forward(&self, input: Tensor<4>) -> Result<Tensor<4>, Error> {
        let (net, dims, dtype) = (self.net(), input.dims(), input.dtype());
        let ([_, planes, height, width], wanted) = (dims, net.kind().planes());
        if planes != wanted || dims.contains(&0) || matches!(dtype, DType::QFloat(_)) {
            return Err(Error::input(format!(
                "a {dtype:?} tensor of {dims:?} is not floats of [batch, {wanted}, height, width]"
            )));
        }
        let (geometry, cell) = (Geometry::of(net), net.kind().cell_side());
        let (_permit, mut tier) = self.core.acquire()?;
        loop {
            let attempt = || {
                let runner = self.core.runners.runner(net, &tier, &input.device())?;
                let pads = [height, width].map(|side| (0, side.next_multiple_of(geometry.grid) - side));
                let x = cast(input.clone(), DType::F32);
                let x = if pads == [(0, 0); 2] { x } else { x.pad(pads, PadMode::Edge) };
                let in_rows = |band| self.in_tiles(band, 3, &tier, &|tile| self.run(&runner, &tier, tile));
                let y = self.in_tiles(x, 2, &tier, &in_rows)?;
                Ok(cast(part(part(y, 2, 0..height * cell), 3, 0..width * cell), dtype))
            };
            let side_cells = height.max(width).min(tier.budget.side_cells);
            match contain(attempt) {
                // The tensor's device need not be the denoiser's, and its batch may be to blame, so only this call's
                // tiles shrink.
                Err(error @ DeviceError::OutOfMemory { .. }) if side_cells > geometry.smallest_side() => {
                    tier.budget.side_cells = geometry.halved(side_cells);
                    log::warn!("{error}; using tiles of {} cells for this tensor", tier.budget.side_cells);
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    /// A device for tensors that [`forward`](Self::forward) is fastest on: that of the GPU in use, or else ndarray's.
    ///
    /// Like any device of Burn's, a GPU then stays open until the process ends.
    pub fn burn_device(&self) -> Device {
        self.gpu().map_or_else(crate::backends::reference::ndarray_device, |gpu| gpu.burn_device())
    }

    /// Applies `run` to pieces along one dimension that keep within the budget, each with its context.
    fn in_tiles(
        &self,
        x: Tensor<4>,
        dim: usize,
        tier: &Tier,
        run: &dyn Fn(Tensor<4>) -> Result<Tensor<4>, DeviceError>,
    ) -> Result<Tensor<4>, DeviceError> {
        let (length, side) = (x.dims()[dim], tier.budget.side_cells);
        if length <= side {
            return run(x);
        }
        let (context, cell) = (self.net().context_cells(), self.net().kind().cell_side());
        let step = side - 2 * context;
        let pieces = (0..length).step_by(step).map(|start| {
            let end = (start + step).min(length);
            let seen = start.saturating_sub(context)..(end + context).min(length);
            let kept = (start - seen.start) * cell..(end - seen.start) * cell;
            Ok(part(run(part(x.clone(), dim, seen))?, dim, kept))
        });
        Ok(Tensor::cat(pieces.collect::<Result<_, _>>()?, dim))
    }

    fn run(&self, runner: &Runner, tier: &Tier, x: Tensor<4>) -> Result<Tensor<4>, DeviceError> {
        match runner {
            Runner::Fused(fused) => fused.forward(x),
            Runner::Reference(reference) => reference.forward(x, None),
            Runner::Engine => {
                let members = (0..x.dims()[0]).map(|member| {
                    let input = to_planes(part(x.clone(), 0, member..member + 1))?;
                    let y = self.core.in_pool(|| tier.engine.run(&input, None))?;
                    Ok(Tensor::from_data(
                        TensorData::new(y.values, [1, 3, y.height, y.width]),
                        (&x.device(), DType::F32),
                    ))
                });
                Ok(Tensor::cat(members.collect::<Result<_, _>>()?, 0))
            }
        }
    }
}

fn cast(x: Tensor<4>, dtype: DType) -> Tensor<4> {
    if x.dtype() == dtype { x } else { x.cast(dtype) }
}

/// A range of one dimension, with no copy where that is all of it.
fn part(x: Tensor<4>, dim: usize, range: Range<usize>) -> Tensor<4> {
    if range.len() == x.dims()[dim] { x } else { x.narrow(dim, range.start, range.len()) }
}
