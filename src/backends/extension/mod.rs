//! A network's two passes as one operation of Burn's, on tensors that stay where they are.

#[cfg(feature = "train-pictures")]
mod known;
mod operation;
mod passes;
mod settled;
mod weights;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use burn::backend::DispatchDevice;
use burn::tensor::{DType, Tensor};

use super::autodiff::Body;
use super::reference::Reference;
#[cfg(feature = "train-pictures")]
pub(crate) use known::with_gradient;
use passes::Passes;
use settled::Settled;
pub(crate) use weights::Weights;

/// Keeps the signed root's gradient finite at zero.
const SMALLEST_ROOTED: f32 = 1e-20;
/// Enough for a loop's training and validation shapes.
const PASSES_KEPT: usize = 4;

/// A device, whether gradients are wanted, and the input's shape.
type Key = (DispatchDevice, bool, [usize; 4]);

/// Which kernels a pass may run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kernels {
    /// Ours, where the device has them.
    Fused,
    /// The same, but none in f16.
    #[cfg_attr(
        not(feature = "train-pictures"),
        allow(dead_code, reason = "only the trainer measures a network's range")
    )]
    FusedF32,
    Burn,
}

/// A [`Body`] for any weights, device and shape.
#[derive(Debug)]
pub(crate) struct Runner {
    pub body: Body,
    /// The newest last. `None` stands for passes that cannot be had.
    passes: Mutex<Vec<(Key, Option<Arc<Passes>>)>>,
    settled: Settled,
    has_warned: AtomicBool,
}

impl Runner {
    pub fn new(body: Body) -> Self {
        Self { body, passes: Mutex::default(), settled: Settled::default(), has_warned: AtomicBool::new(false) }
    }

    /// The whole network. The body's result is multiplied by `factor`.
    ///
    /// # Panics
    /// If the input's shape does not suit.
    pub fn forward(&self, mut input: Tensor<4>, weights: Weights, factor: f32, kernels: Kernels) -> Tensor<4> {
        let (net, shape @ [batch, planes, height, width]) = (&self.body.net, input.dims());
        assert!(
            planes == net.planes() && net.takes_side(height) && net.takes_side(width) && batch > 0,
            "the input is {shape:?}, and this network takes {} planes with sides that are multiples of {}, from {} up",
            net.planes(),
            net.grid_cells(),
            net.analysis().smallest_side,
        );
        let passes = self.passes(&input, &weights, kernels);
        if passes.as_ref().is_some_and(|passes| passes.only_infer_on_gpu())
            && factor == 1.0
            && let Weights::Apart(parameters) = &weights
            && let Some(answer) = self.settled.forward(&self.body, &input, parameters)
        {
            return answer;
        }
        if self.body.roots {
            input = input.clone() / input.abs().clamp_min(SMALLEST_ROOTED).sqrt();
        }
        let mut answer = match passes {
            Some(passes) => {
                let [channels, rows, columns] = net.output_shape(height, width);
                let flat = operation::run(input.flatten(0, 3), weights.into_flat(), passes);
                flat.reshape([batch, channels, rows, columns])
            }
            None => {
                let reference =
                    Reference::with_parameters(net, &input.device(), weights.into_apart(&self.body).into_iter());
                reference.forward(input, None).expect("a pass that reads nothing back has no way to fail")
            }
        };
        if factor != 1.0 {
            answer = answer * factor;
        }
        if self.body.squares { answer.clone() * answer.abs() } else { answer }
    }

    fn passes(&self, input: &Tensor<4>, weights: &Weights, kernels: Kernels) -> Option<Arc<Passes>> {
        // With no convolution there is nothing to gain.
        let (dtype, has_autodiff) = weights.describe().filter(|_| kernels != Kernels::Burn)?;
        if [input.dtype(), dtype] != [DType::F32; 2] {
            return self.warn("the tensors are not f32");
        }
        let learns = input.is_autodiff() || has_autodiff;
        let device = input.device().without_autodiff();
        let key = (device.as_dispatch().clone(), learns, input.dims());
        let mut known = self.passes.lock().unwrap_or_else(PoisonError::into_inner);
        let passes = match known.iter().position(|(other, _)| *other == key) {
            Some(index) => known.remove(index).1,
            None => match Passes::new(&self.body, &device, input.dims(), learns, kernels == Kernels::Fused) {
                Ok(passes) => Some(Arc::new(passes)),
                Err(cause) => self.warn(&cause.to_string()),
            },
        };
        known.push((key, passes.clone()));
        if known.len() > PASSES_KEPT {
            known.remove(0);
        }
        passes
    }

    fn warn<T>(&self, cause: &str) -> Option<T> {
        if !self.has_warned.swap(true, Relaxed) {
            log::warn!("a network runs on Burn's own operations, which are far slower than the fused kernels: {cause}");
        }
        None
    }
}
