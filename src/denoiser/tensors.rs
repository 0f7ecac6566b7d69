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
use crate::tiles::{Geometry, fade};
use crate::{Backend, BackendKind, DeviceError, Error, Net};

/// What runs the network for the tensors of one device.
enum Runner {
    Fused(Fused),
    /// The denoiser's own engine, for tensors in host memory.
    Engine,
    Reference(Box<Reference>),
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
        let fused = match (tier.engine.on_gpu(), &tier.self_test) {
            _ if device.is_autodiff() => None,
            (Some(gpu), Some(self_test)) => {
                Fused::on(device, gpu, net, self_test, tier.budget.side_cells)?.map(Runner::Fused)
            }
            _ => {
                (tier.engine.info().backend == BackendKind::Cpu && is_in_host_memory(device)).then_some(Runner::Engine)
            }
        };
        let runner = Arc::new(fused.unwrap_or_else(|| Runner::Reference(Box::new(Reference::on(net, device)))));
        lock().push((device.clone(), runner.clone(), tier.clone()));
        Ok(runner)
    }
}

impl<B: Backend> Denoiser<B> {
    /// Runs the bare network on `[batch, planes, height, width]`, on the tensor's own device, and gives a batch of what
    /// [`Net::output_shape`] says: for a picture's network, `[batch, 3, height * s, width * s]`, where `s` is
    /// [`NetKind::cell_side`](crate::NetKind::cell_side).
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
        let ([_, planes, height, width], wanted) = (dims, net.planes());
        if planes != wanted || dims.contains(&0) || matches!(dtype, DType::QFloat(_)) {
            return Err(Error::input(format!(
                "a {dtype:?} tensor of {dims:?} is not floats of [batch, {wanted}, height, width]"
            )));
        }
        let (geometry, [_, rows, columns]) = (Geometry::of(net), net.output_shape(height, width));
        if rows * columns == 0 {
            return Err(Error::input(format!("{height}x{width} cells are too few for this network to give any")));
        }
        let (_permit, mut tier) = self.core.acquire()?;
        loop {
            let attempt = || {
                let runner = self.core.runners.runner(net, &tier, &input.device())?;
                let pads = [height, width]
                    .map(|side| (0, side.next_multiple_of(geometry.grid).max(net.analysis().smallest_side) - side));
                let x = cast(input.clone(), DType::F32);
                let x = if pads == [(0, 0); 2] { x } else { x.pad(pads, PadMode::Edge) };
                let in_rows = |band| self.in_tiles(band, 3, &tier, &|tile| self.run(&runner, &tier, tile));
                let y = self.in_tiles(x, 2, &tier, &in_rows)?;
                Ok(cast(part(part(y, 2, 0..rows), 3, 0..columns), dtype))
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

    /// Applies `run` to pieces along one dimension that keep within the budget, each with its context. A network
    /// whose answer is no picture of its input runs whole.
    fn in_tiles(
        &self,
        x: Tensor<4>,
        dim: usize,
        tier: &Tier,
        run: &dyn Fn(Tensor<4>) -> Result<Tensor<4>, DeviceError>,
    ) -> Result<Tensor<4>, DeviceError> {
        let (length, side) = (x.dims()[dim], tier.budget.side_cells);
        let Some(footprint) = self.net().analysis().footprint.filter(|_| length > side) else { return run(x) };
        let (scale, trim) = (footprint.scale, footprint.trim[dim - 2]);
        // The answer's pieces, of which the last is what the next tile overlaps.
        let mut pieces: Vec<Tensor<4>> = Vec::new();
        for axis in Geometry::of(self.net()).split_bare(length, side) {
            let (start, [first, last]) = (axis.seen.start as usize, axis.overlaps.map(|cells| cells * scale));
            let answer = run(part(x.clone(), dim, start..axis.seen.end as usize))?;
            let place = |cell: usize| ((cell - start) * scale).saturating_sub(trim).min(answer.dims()[dim]);
            let Range { start, end } = place(axis.kept.start)..place(axis.kept.end);
            if let Some(before) = pieces.pop_if(|_| first > 0) {
                let (mut shape, shares) = ([1; 4], (0..first).map(|at| fade(at, first)).collect::<Vec<_>>());
                shape[dim] = first;
                let shares = Tensor::<4>::from_data(TensorData::new(shares, shape), (&x.device(), DType::F32));
                pieces.push(before.clone() + (part(answer.clone(), dim, start..start + first) - before) * shares);
            }
            let ranges = [start + first..end - last, end - last..end].into_iter().filter(|range| !range.is_empty());
            pieces.extend(ranges.map(|range| part(answer.clone(), dim, range)));
        }
        Ok(Tensor::cat(pieces, dim))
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
                        TensorData::new(y.values, [1, y.channels, y.height, y.width]),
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
