//! A scalar whose gradient a kernel has already worked out, as an operation of Burn's.

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::CheckpointStrategy};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, Backend, Cube, Dispatch, backend_extension};
use burn::tensor::Tensor;

use super::operation::Served;

/// Neither has autodiff.
struct Known {
    value: Tensor<1>,
    gradient: Tensor<1>,
}

#[backend_extension(Cube, Autodiff)]
trait KnownScalar: Backend {
    fn known(input: FloatTensor<Self>, known: Known) -> FloatTensor<Self>;
}

/// `value`, as a function of `input` with this gradient. All are on one wgpu device, and only `input` may have autodiff.
pub(crate) fn with_gradient(input: Tensor<1>, value: Tensor<1>, gradient: Tensor<1>) -> Tensor<1> {
    Tensor::from_dispatch(Dispatch::known(input.into_dispatch(), Known { value, gradient }))
}

impl KnownScalar for Cube {
    fn known(_: FloatTensor<Self>, known: Known) -> FloatTensor<Self> {
        Self::unwrap(known.value)
    }
}

#[derive(Debug)]
struct KnownBackward;

impl<B: Served> Backward<B, 1> for KnownBackward {
    type State = Tensor<1>;

    fn backward(self, ops: Ops<Self::State, 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        let gradient = B::unwrap(ops.state * B::wrap(grads.consume::<B>(&ops.node)));
        if let [Some(input)] = ops.parents {
            grads.register::<B>(input.id, gradient);
        }
    }
}

impl<B: Served, C: CheckpointStrategy> KnownScalar for Autodiff<B, C> {
    fn known(input: FloatTensor<Self>, Known { value, gradient }: Known) -> FloatTensor<Self> {
        match Backward::<B, 1>::prepare::<C>(KnownBackward, [input.into_parts().1]).compute_bound().stateful() {
            OpsKind::Tracked(prepared) => prepared.finish(gradient, B::unwrap(value)),
            OpsKind::UnTracked(prepared) => prepared.finish(B::unwrap(value)),
        }
    }
}
