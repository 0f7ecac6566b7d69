//! [`Map`]: a value that has not been computed yet.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::tensor::Tensor;

use super::tape::{Tape, Weights};
use crate::backends::extension::Kernels;
use crate::graph::{Alignment, Binary, Graph, ModelError, Net, NodeId, Op, Reduction, Resize, Rounding, Unary, Window};

/// A batch of feature maps, `[batch, channels, height, width]`, as the operators that lead to it from a tensor.
///
/// Each [`into_tensor`](Self::into_tensor) runs them all, so keep the tensor if it is needed twice. `+`, `-`, `*` and `/`
/// broadcast one channel or one cell. Maps that come from different tensors are computed when they meet, and joined by Burn.
#[derive(Clone)]
#[must_use]
pub struct Map {
    tape: Arc<Mutex<Tape>>,
    node: NodeId,
}

/// Builds a [`Net`] from a function of maps with this many planes, such as a module's `forward`, with the weights that
/// its modules now have. The convolutions are called `conv.0`, `conv.1` and so on.
///
/// # Errors
/// If the operators do not fit together, or the weights cannot be read or are not finite.
///
/// # Panics
/// If the function makes a tensor of a map. A `Net` cannot hold Burn's own layers.
pub fn trace(planes: usize, function: impl FnOnce(Map) -> Map) -> Result<Net, ModelError> {
    let output = function(Map::on(Tape::new(planes, None)));
    let expression = output.tape().expression(output.node);
    expression.into_net()
}

impl From<Tensor<4>> for Map {
    fn from(tensor: Tensor<4>) -> Self {
        Self::on(Tape::new(tensor.dims()[1], Some(tensor)))
    }
}

impl From<Map> for Tensor<4> {
    fn from(map: Map) -> Self {
        map.into_tensor()
    }
}

impl Map {
    fn on(tape: Tape) -> Self {
        Self { tape: Arc::new(Mutex::new(tape)), node: Graph::INPUT }
    }

    fn tape(&self) -> MutexGuard<'_, Tape> {
        self.tape.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The inputs are on this map's tape.
    pub(super) fn record(&self, op: Op, inputs: &[&Self], weights: Option<Weights>) -> Self {
        let node = self.tape().push(op, inputs.iter().map(|input| input.node).collect(), weights);
        Self { tape: self.tape.clone(), node }
    }

    fn then(self, op: Op) -> Self {
        self.record(op, &[&self], None)
    }

    fn join(self, other: Self, op: Op, eagerly: impl FnOnce(Tensor<4>, Tensor<4>) -> Tensor<4>) -> Self {
        if Arc::ptr_eq(&self.tape, &other.tape) {
            return self.record(op, &[&self, &other], None);
        }
        eagerly(self.into_tensor(), other.into_tensor()).into()
    }

    fn evaluate(self, kernels: Kernels) -> Tensor<4> {
        let expression = self.tape().expression(self.node);
        expression.evaluate(kernels)
    }

    /// Computes it, as one operation that Burn's autodiff can take back.
    ///
    /// # Panics
    /// As Burn's modules do, if shapes do not fit. The sides of the first tensor must be divisible by all that reduces them.
    pub fn into_tensor(self) -> Tensor<4> {
        self.evaluate(Kernels::Fused)
    }

    /// The same in Burn's own operations and precision, with none of rawburn's kernels.
    pub fn into_tensor_unfused(self) -> Tensor<4> {
        self.evaluate(Kernels::Burn)
    }

    /// `x`, or `slope x` below zero. A slope from 0 to 1 fuses to the convolution or the residual add before it.
    pub fn leaky_relu(self, slope: f32) -> Self {
        self.then(Op::Unary(Unary::LeakyRelu(slope)))
    }

    /// `x sigmoid(x)`.
    pub fn silu(self) -> Self {
        self.then(Op::Unary(Unary::Silu))
    }

    /// The exact GELU.
    pub fn gelu(self) -> Self {
        self.then(Op::Unary(Unary::Gelu))
    }

    /// `1 / (1 + exp(-x))`.
    pub fn sigmoid(self) -> Self {
        self.then(Op::Unary(Unary::Sigmoid))
    }

    /// `sign(x) sqrt|x|`, which evens out shot noise. As a network's first operator it is always done in f32.
    pub fn signed_root(self) -> Self {
        self.then(Op::Unary(Unary::SignedRoot))
    }

    /// `x |x|`. As a network's last operator it is always done in f32.
    pub fn signed_square(self) -> Self {
        self.then(Op::Unary(Unary::SignedSquare))
    }

    /// `x / sqrt(mean(x x) + epsilon)` over the channels of each cell.
    pub fn rms_norm(self, epsilon: f32) -> Self {
        self.then(Op::Normalise { epsilon, centred: false })
    }

    /// The first half of the channels, times SiLU of the second half's [`rms_norm`](Self::rms_norm).
    pub fn gate(self, epsilon: f32) -> Self {
        self.then(Op::Gate { epsilon })
    }

    /// The largest of each block of this side.
    pub fn max_pool(self, side: usize) -> Self {
        self.then(Op::Pool(Reduction::Max, [Window::blocks(side); 2]))
    }

    /// The mean of each block of this side.
    pub fn avg_pool(self, side: usize) -> Self {
        self.then(Op::Pool(Reduction::Mean, [Window::blocks(side); 2]))
    }

    /// Each channel's mean, as one cell.
    pub fn global_avg_pool(self) -> Self {
        self.then(Op::GlobalPool(Reduction::Mean))
    }

    /// Repeats each cell over a block of this side.
    pub fn upsample(self, side: usize) -> Self {
        let (alignment, nearest) = (Alignment::Asymmetric, Some(Rounding::Floor));
        self.then(Op::Resize(Resize { factors: [[side.max(1), 1]; 2], alignment, nearest }))
    }

    /// Spreads channels over blocks of this side, as PyTorch's function of this name does.
    pub fn pixel_shuffle(self, side: usize) -> Self {
        self.then(Op::DepthToSpace(side))
    }

    /// The reverse.
    pub fn pixel_unshuffle(self, side: usize) -> Self {
        self.then(Op::SpaceToDepth(side))
    }

    /// Some of the channels.
    pub fn channels(self, range: std::ops::Range<usize>) -> Self {
        self.then(Op::Gather(range.collect()))
    }

    /// These channels, and then the other's.
    pub fn concat(self, other: impl Into<Self>) -> Self {
        self.join(other.into(), Op::Concat, |a, b| Tensor::cat(vec![a, b], 1))
    }
}

macro_rules! arithmetic {
    ($($name:ident $method:ident),*) => {$(
        impl std::ops::$name for Map {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.join(other, Op::Binary(Binary::$name), std::ops::$name::$method)
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl std::fmt::Debug for Map {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Map").finish_non_exhaustive()
    }
}
