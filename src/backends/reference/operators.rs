//! The meaning of each operator, in Burn's own operations.

use burn::tensor::activation::{leaky_relu, sigmoid, silu};
use burn::tensor::module::{conv_transpose2d, conv2d};
use burn::tensor::ops::{ConvOptions, ConvTransposeOptions};
use burn::tensor::{DType, Int, Tensor, TensorData};

use crate::graph::{Binary, Conv, Fill, Op, Reduction, Unary, Window};

const SPATIAL: [usize; 2] = [2, 3];

/// One convolution's weights, in the order of a [`Conv`].
#[derive(Clone)]
pub(crate) struct Parameters {
    pub weights: Tensor<4>,
    pub bias: Option<Tensor<1>>,
}

#[cfg(feature = "nn")]
impl Parameters {
    pub fn suit(&self, conv: &Conv) -> bool {
        self.weights.dims() == conv.shape() && self.bias.iter().all(|bias| bias.dims() == [conv.outputs])
    }
}

/// Values that lie along one axis, beside a tensor.
fn along(x: &Tensor<4>, dim: usize, values: Vec<f32>) -> Tensor<4> {
    let mut shape = [1; 4];
    shape[dim] = values.len();
    Tensor::from_data(TensorData::new(values, shape), (&x.device(), DType::F32))
}

fn select(x: Tensor<4>, dim: usize, places: impl IntoIterator<Item = usize>) -> Tensor<4> {
    let places: Vec<i32> = places.into_iter().map(|place| place as i32).collect();
    let shape = [places.len()];
    let places = Tensor::<1, Int>::from_data(TensorData::new(places, shape), &x.device());
    x.select(dim, places)
}

fn pad(x: Tensor<4>, pads: [[isize; 2]; 2], fill: Fill) -> Tensor<4> {
    SPATIAL.into_iter().zip(pads).filter(|(_, pads)| *pads != [0; 2]).fold(x, |x, (dim, [before, after])| {
        let (mut shape, side) = (x.dims(), x.dims()[dim]);
        let sources = (-before..side as isize + after).map(|at| fill.source(at, side).unwrap_or(side));
        let Fill::Constant(value) = fill else { return select(x, dim, sources) };
        shape[dim] = 1;
        let filler = Tensor::full(shape, value, (&x.device(), DType::F32));
        select(Tensor::cat(vec![x, filler], dim), dim, sources)
    })
}

pub(super) fn convolve(x: Tensor<4>, conv: &Conv, Parameters { weights, bias }: &Parameters) -> Tensor<4> {
    let (strides, dilations) = (conv.window.map(|it| it.stride), conv.window.map(|it| it.dilation));
    if !conv.transposed {
        let even = conv.window.map(|it| it.before.min(it.after as usize));
        let rest = [0, 1].map(|axis| {
            [conv.window[axis].before as isize, conv.window[axis].after].map(|pad| pad - even[axis] as isize)
        });
        let options = ConvOptions::new(strides, even, dilations, conv.groups);
        return conv2d(pad(x, rest, Fill::Constant(0.0)), weights.clone(), bias.clone(), options);
    }
    let shape = conv.stored_shape();
    let swapped =
        weights.clone().reshape([conv.groups, shape[1], conv.inputs / conv.groups, conv.taps()]).swap_dims(1, 2);
    let whole = conv_transpose2d(
        x,
        swapped.reshape(shape),
        None,
        ConvTransposeOptions::new(strides, [0; 2], [0; 2], dilations, conv.groups),
    );
    let cut = pad(whole, conv.window.map(|it| [-(it.before as isize), -it.after]), Fill::Constant(0.0));
    bias.iter().fold(cut, |cut, bias| cut + bias.clone().reshape([1, conv.outputs, 1, 1]))
}

/// Both reductions can take one axis after the other.
fn pool(x: Tensor<4>, reduction: Reduction, dim: usize, window: Window) -> Tensor<4> {
    let side = x.dims()[dim];
    let count = (side + window.before + window.after as usize - window.span()) / window.stride + 1;
    let inside: Vec<Vec<usize>> = (0..count)
        .map(|at| (0..window.kernel).map(|tap| window.source(at, tap)).filter(|&it| it < side).collect())
        .collect();
    // A window that has fewer cells repeats its first, which a mean gives no weight.
    let taps = (0..window.kernel).map(|tap| {
        let cells = select(x.clone(), dim, inside.iter().map(|cells| *cells.get(tap).unwrap_or(&cells[0])));
        let shares = inside.iter().map(|cells| f32::from(tap < cells.len()) / cells.len() as f32);
        if reduction == Reduction::Mean { cells * along(&x, dim, shares.collect()) } else { cells }
    });
    taps.reduce(|a, b| if reduction == Reduction::Mean { a + b } else { a.max_pair(b) }).expect("a kernel has a tap")
}

fn reduce(x: Tensor<4>, reduction: Reduction, dim: usize) -> Tensor<4> {
    if reduction == Reduction::Mean { x.mean_dim(dim) } else { x.max_dim(dim) }
}

fn normalise(x: Tensor<4>, epsilon: f32) -> Tensor<4> {
    x.clone() / ((x.clone() * x).mean_dim(1) + epsilon).sqrt()
}

fn unary(x: Tensor<4>, function: Unary) -> Tensor<4> {
    match function {
        Unary::LeakyRelu(slope) => leaky_relu(x, slope.into()),
        Unary::Clip(low, high) => x.clamp_min(low).clamp_max(high),
        Unary::Sigmoid => sigmoid(x),
        Unary::Silu => silu(x),
        // Burn's own `gelu` has the gradient of the tanh approximation.
        Unary::Gelu => x.clone() * ((x * std::f32::consts::FRAC_1_SQRT_2).erf() + 1.0) * 0.5,
        Unary::Tanh => x.tanh(),
        Unary::Erf => x.erf(),
        Unary::Abs => x.abs(),
        Unary::Sign => x.sign(),
        Unary::Sqrt => x.sqrt(),
        Unary::Exp => x.exp(),
        Unary::Log => x.log(),
        Unary::Reciprocal => x.recip(),
        // The root's slope is infinite at zero, which would make the gradient of a black sample NaN.
        Unary::SignedRoot => x.clone().sign() * x.abs().clamp_min(f32::MIN_POSITIVE).sqrt(),
        Unary::SignedSquare => x.clone() * x.abs(),
    }
}

/// Any operator but a convolution. `y` is the second input, or the first again; `sides` are the result's.
pub(super) fn apply(op: &Op, x: Tensor<4>, y: Tensor<4>, sides: [usize; 2]) -> Tensor<4> {
    let [batch, channels, height, width] = x.dims();
    match *op {
        Op::Input(_) | Op::Conv(_) => unreachable!("these have values of their own"),
        Op::Pool(reduction, [down, across]) => pool(pool(x, reduction, 2, down), reduction, 3, across),
        Op::Resize(resize) => SPATIAL.into_iter().enumerate().fold(x, |x, (axis, dim)| {
            let sources: Vec<_> =
                (0..sides[axis]).map(|at| resize.sources(axis, x.dims()[dim], sides[axis], at)).collect();
            let [first, second] = [0, 1].map(|which| select(x.clone(), dim, sources.iter().map(|it| it.0[which])));
            first.clone() + (second - first) * along(&x, dim, sources.iter().map(|it| it.1).collect())
        }),
        Op::DepthToSpace(block) => {
            let blocks = x.reshape([batch * channels / (block * block), block, block, height, width]);
            blocks.permute([0, 3, 1, 4, 2]).reshape([batch, channels / (block * block), sides[0], sides[1]])
        }
        Op::SpaceToDepth(block) => {
            let blocks = x.reshape([batch * channels, sides[0], block, sides[1], block]);
            blocks.permute([0, 2, 4, 1, 3]).reshape([batch, channels * block * block, sides[0], sides[1]])
        }
        Op::Concat => Tensor::cat(vec![x, y], 1),
        Op::Gather(ref list) => select(x, 1, list.iter().copied()),
        Op::Pad(pads, fill) => pad(x, pads, fill),
        Op::Unary(function) => unary(x, function),
        Op::Binary(function) => {
            let shape = [batch, channels.max(y.dims()[1]), sides[0], sides[1]];
            match function {
                Binary::Add => x + y,
                Binary::Sub => x - y,
                Binary::Mul => x * y,
                Binary::Div => x / y,
                Binary::Max => x.expand(shape).max_pair(y.expand(shape)),
                Binary::Min => x.expand(shape).min_pair(y.expand(shape)),
            }
        }
        Op::Affine { ref scale, ref shift } => x * along(&y, 1, scale.clone()) + along(&y, 1, shift.clone()),
        Op::PRelu(ref slopes) => x.clone().clamp_min(0.0) + x.clamp_max(0.0) * along(&y, 1, slopes.clone()),
        Op::Reduce(reduction) => reduce(x, reduction, 1),
        Op::GlobalPool(reduction) => reduce(reduce(x, reduction, 3), reduction, 2),
        Op::Normalise { epsilon, centred } => normalise(if centred { x - y.mean_dim(1) } else { x }, epsilon),
        Op::Gate { epsilon } => {
            x.narrow(1, 0, channels / 2) * silu(normalise(y.narrow(1, channels / 2, channels / 2), epsilon))
        }
    }
}
