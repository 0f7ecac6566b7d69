//! A network's two passes as one operation of Burn's, on tensors that stay where they are.

mod operation;
mod passes;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use burn::backend::DispatchDevice;
use burn::tensor::{DType, Tensor};

use super::autodiff::Body;
use super::reference::{Parameters, Reference};
use passes::Passes;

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
    has_warned: AtomicBool,
}

impl Runner {
    pub fn new(body: Body) -> Self {
        Self { body, passes: Mutex::default(), has_warned: AtomicBool::new(false) }
    }

    /// The whole network, with one set of `parameters` for each convolution. The body's result is multiplied by `factor`.
    ///
    /// # Panics
    /// If the input's shape does not suit.
    pub fn forward(
        &self,
        mut input: Tensor<4>,
        parameters: Vec<Parameters>,
        factor: f32,
        kernels: Kernels,
    ) -> Tensor<4> {
        let (net, shape @ [batch, planes, height, width]) = (&self.body.net, input.dims());
        assert!(
            planes == net.planes() && net.takes_side(height) && net.takes_side(width) && batch > 0,
            "the input is {shape:?}, and this network takes {} planes with sides that are multiples of {}, from {} up",
            net.planes(),
            net.grid_cells(),
            net.analysis().smallest_side,
        );
        if self.body.roots {
            input = input.clone() / input.abs().clamp_min(SMALLEST_ROOTED).sqrt();
        }
        let mut answer = match self.passes(&input, &parameters, kernels) {
            Some(passes) => {
                let [channels, rows, columns] = net.output_shape(height, width);
                let flat = operation::run(input.flatten(0, 3), Tensor::cat(flattened(parameters).collect(), 0), passes);
                flat.reshape([batch, channels, rows, columns])
            }
            None => {
                let reference = Reference::with_parameters(net, &input.device(), parameters.into_iter());
                reference.forward(input, None).expect("a pass that reads nothing back has no way to fail")
            }
        };
        if factor != 1.0 {
            answer = answer * factor;
        }
        if self.body.squares { answer.clone() * answer.abs() } else { answer }
    }

    fn passes(&self, input: &Tensor<4>, parameters: &[Parameters], kernels: Kernels) -> Option<Arc<Passes>> {
        // With no convolution there is nothing to gain.
        let first = &parameters.first().filter(|_| kernels != Kernels::Burn)?.weights;
        if [input.dtype(), first.dtype()] != [DType::F32; 2] {
            return self.warn("the tensors are not f32");
        }
        let learns = input.is_autodiff() || parameters.iter().any(|own| own.weights.is_autodiff());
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

/// Each tensor of some convolutions, in the order of a body's parameters.
pub(crate) fn flattened(parameters: impl IntoIterator<Item = Parameters>) -> impl Iterator<Item = Tensor<1>> {
    parameters.into_iter().flat_map(|own| [Some(own.weights.flatten(0, 3)), own.bias]).flatten()
}

/// Their values.
pub(crate) fn read(parameters: impl IntoIterator<Item = Parameters>) -> Result<Vec<f32>, crate::ModelError> {
    let values = flattened(parameters).map(|tensor| tensor.try_into_vec_as::<f32>()).collect::<Result<Vec<_>, _>>();
    Ok(values.map_err(|error| crate::ModelError::Device { cause: error.to_string() })?.concat())
}
