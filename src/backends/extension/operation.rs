//! The backend extension. `Cube` is Burn's fused backend where a host has switched `fusion` on, and this serves both.

#![allow(deprecated, reason = "Burn has deprecated ndarray")]

use std::sync::Arc;

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::CheckpointStrategy};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, Backend, Cube, Dispatch, NdArray, backend_extension};
use burn::tensor::Tensor;

use super::passes::{Kept, Passes};

#[backend_extension(Cube, NdArray, Autodiff)]
trait FusedNetwork: Backend {
    /// From a flat input, and all the parameters in one vector, to the flat answer.
    fn network(input: FloatTensor<Self>, parameters: FloatTensor<Self>, passes: Arc<Passes>) -> FloatTensor<Self>;
}

/// The tensors lie on the device that the passes were made for.
pub(super) fn run(input: Tensor<1>, parameters: Tensor<1>, passes: Arc<Passes>) -> Tensor<1> {
    Tensor::from_dispatch(Dispatch::network(input.into_dispatch(), parameters.into_dispatch(), passes))
}

/// A backend that has the kernels.
pub(super) trait Served: Backend {
    fn wrap(primitive: FloatTensor<Self>) -> Tensor<1>;
    fn unwrap(tensor: Tensor<1>) -> FloatTensor<Self>;
}

macro_rules! serve {
    ($backend:ty) => {
        impl Served for $backend {
            fn wrap(primitive: FloatTensor<Self>) -> Tensor<1> {
                Tensor::from_primitive::<Self>(primitive)
            }

            fn unwrap(tensor: Tensor<1>) -> FloatTensor<Self> {
                tensor.try_into_primitive::<Self>().expect("it has not left its backend")
            }
        }

        impl FusedNetwork for $backend {
            fn network(
                input: FloatTensor<Self>,
                parameters: FloatTensor<Self>,
                passes: Arc<Passes>,
            ) -> FloatTensor<Self> {
                Self::unwrap(passes.forward(Self::wrap(input), Self::wrap(parameters)).0)
            }
        }
    };
}

serve!(Cube);
serve!(NdArray);

#[derive(Debug)]
struct NetworkBackward;

impl<B: Served> Backward<B, 2> for NetworkBackward {
    type State = (Arc<Passes>, Kept);

    fn backward(self, ops: Ops<Self::State, 2>, grads: &mut Gradients, _: &mut Checkpointer) {
        let (passes, kept) = ops.state;
        let gradients = passes.backward(&kept, B::wrap(grads.consume::<B>(&ops.node)));
        for (parent, gradient) in ops.parents.into_iter().zip(gradients) {
            parent.into_iter().for_each(|node| grads.register::<B>(node.id, B::unwrap(gradient.clone())));
        }
    }
}

impl<B: Served, C: CheckpointStrategy> FusedNetwork for Autodiff<B, C> {
    fn network(input: FloatTensor<Self>, parameters: FloatTensor<Self>, passes: Arc<Passes>) -> FloatTensor<Self> {
        let ((input, input_node), (parameters, parameters_node)) = (input.into_parts(), parameters.into_parts());
        let (answer, kept) = passes.forward(B::wrap(input), B::wrap(parameters));
        match Backward::<B, 2>::prepare::<C>(NetworkBackward, [input_node, parameters_node]).compute_bound().stateful()
        {
            OpsKind::Tracked(prepared) => prepared.finish((passes, kept), B::unwrap(answer)),
            OpsKind::UnTracked(prepared) => prepared.finish(B::unwrap(answer)),
        }
    }
}
