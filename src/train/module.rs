//! [`Trainable`]: a plain U-Net as a Burn module.

use std::ops::Range;
use std::sync::Arc;

use burn::module::{Module, Param};
use burn::tensor::{Device, Tensor, TensorData};

use super::error::Result;
use super::fused::Programs;
use super::layout::Layout;
use crate::backends::reference::{Parameters, Reference, ndarray_device};
use crate::{ModelError, Net};

/// Keeps the signed root's gradient finite at zero.
const SMALLEST_ROOTED: f32 = 1e-20;

#[derive(Module, Debug)]
struct Convolution {
    /// `[outputs, inputs, side, side]`, for a transposed convolution too.
    weight: Param<Tensor<4>>,
    bias: Option<Param<Tensor<1>>>,
}

/// A [`Net`] as a Burn module, for any of Burn's optimisers on any autodiff device.
///
/// On a wgpu device with cooperative matrices both passes run on fused f16 kernels, and elsewhere on Burn's own
/// operations. A network whose maps differ greatly in size, as RawNIND's do, is held rescaled by powers of two, so that
/// one rate suits all its layers; [`to_net`](Self::to_net) undoes that.
#[derive(Module, Debug)]
pub struct Trainable {
    convolutions: Vec<Convolution>,
    #[module(skip)]
    layout: Arc<Layout>,
    #[module(skip)]
    programs: Arc<Programs>,
}

impl Trainable {
    /// Puts a network's weights on a device, which needs autodiff if they are to learn.
    pub fn new(net: &Net, device: &Device) -> Result<Self> {
        let layout = Arc::new(Layout::new(net)?);
        Ok(Self::with_parameters(&layout, &layout.parameters(), device))
    }

    /// Burn's CPU device, with autodiff. It is the slow reference, and gives the same result on every run.
    pub fn cpu_device() -> Device {
        ndarray_device().autodiff()
    }

    pub(super) fn with_parameters(layout: &Arc<Layout>, parameters: &[f32], device: &Device) -> Self {
        let data = |range: &Range<usize>, shape: &[usize]| TensorData::new(parameters[range.clone()].to_vec(), shape);
        let convolutions = layout.parts.iter().map(|part| Convolution {
            weight: Param::from_data(data(&part.weights, &[part.outputs, part.inputs, part.side, part.side]), device),
            bias: (!part.biases.is_empty()).then(|| Param::from_data(data(&part.biases, &[part.outputs]), device)),
        });
        Self { convolutions: convolutions.collect(), layout: layout.clone(), programs: Arc::default() }
    }

    /// Stops convolutions from learning. They are named as in [`Config::freeze`](super::Config::freeze).
    pub fn frozen(mut self, names: &[impl AsRef<str>]) -> Result<Self> {
        let named = self.layout.matching(names)?;
        let all = self.convolutions.into_iter().zip(named);
        self.convolutions = all.map(|(part, named)| if named { part.no_grad() } else { part }).collect();
        Ok(self)
    }

    /// Takes `[batch, planes, height, width]` to `[batch, 3, height * s, width * s]`, where `s` is a cell's side.
    ///
    /// The answer is on the input's scale: the graph's own output is divided by the network's scale.
    ///
    /// # Panics
    /// As Burn's modules do, if the shape does not suit. The sides must be multiples of [`Net::grid_cells`].
    pub fn forward(&self, input: Tensor<4>) -> Tensor<4> {
        self.wrapped(input, |x| {
            let parameters = || Tensor::cat(self.tensors().collect(), 0);
            self.programs.run(&self.layout, &x, parameters).unwrap_or_else(|| self.plain_body(x))
        })
    }

    /// As [`forward`](Self::forward), but always in Burn's own operations and precision.
    pub(super) fn forward_unfused(&self, input: Tensor<4>) -> Tensor<4> {
        self.wrapped(input, |x| self.plain_body(x))
    }

    fn wrapped(&self, input: Tensor<4>, body: impl FnOnce(Tensor<4>) -> Tensor<4>) -> Tensor<4> {
        let (net, shape @ [batch, planes, height, width]) = (&self.layout.body, input.dims());
        let on_grid = [height, width].iter().all(|side| side % net.grid_cells() == 0);
        assert!(
            planes == net.kind().planes() && on_grid && batch * height * width > 0,
            "the input is {shape:?}, and this network takes {} planes with sides that are multiples of {}",
            net.kind().planes(),
            net.grid_cells()
        );
        if !self.layout.root() {
            return body(input) * self.layout.head_factor;
        }
        let head = body(input.clone() / input.abs().clamp_min(SMALLEST_ROOTED).sqrt()) * self.layout.head_factor;
        head.clone() * head.abs()
    }

    fn plain_body(&self, input: Tensor<4>) -> Tensor<4> {
        let parameters = self.convolutions.iter().map(|convolution| Parameters {
            weights: convolution.weight.val(),
            bias: convolution.bias.as_ref().map(Param::val),
        });
        let reference = Reference::with_parameters(&self.layout.body, &input.device(), parameters);
        reference.forward(input, None).expect("a pass that reads nothing back has no way to fail")
    }

    /// Each parameter, flat and in the layout's order.
    fn tensors(&self) -> impl Iterator<Item = Tensor<1>> {
        let of = |part: &Convolution| [Some(part.weight.val().flatten(0, 3)), part.bias.as_ref().map(Param::val)];
        self.convolutions.iter().flat_map(of).flatten()
    }

    /// The gradient of each parameter that learns, flat and in the layout's order.
    pub(super) fn gradients(&self, loss: &Tensor<1>) -> Vec<Tensor<1>> {
        let all = loss.backward();
        let of = |part: &Convolution| {
            let weight = part.weight.val().grad(&all).map(|gradient| gradient.flatten(0, 3));
            [weight, part.bias.as_ref().and_then(|bias| bias.val().grad(&all))]
        };
        self.convolutions.iter().flat_map(of).flatten().collect()
    }

    /// Copies the present weights into a [`Net`], for the fused backends or a file. Its manifest states its scale.
    ///
    /// # Errors
    /// If the device cannot be read, or the weights are not finite or no longer have their shapes.
    pub fn to_net(&self) -> Result<Net, ModelError> {
        let values = self.tensors().map(|tensor| tensor.try_into_vec_as::<f32>()).collect::<Result<Vec<_>, _>>();
        self.layout.net(&values.map_err(|error| ModelError::Device { cause: error.to_string() })?.concat())
    }
}
