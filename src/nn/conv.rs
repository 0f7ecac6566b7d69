//! [`Conv`]: a convolution with its bias and its activation.

use std::sync::Arc;

use burn::config::Config;
use burn::module::{Initializer, Module, Param};
use burn::tensor::{Device, Tensor};

use super::map::Map;
use super::tape::Runners;
use crate::backends::reference::Parameters;
use crate::graph::{self, Op, Window};

/// Describes a [`Conv`]. It is padded with zeros so that a map's sides change by the stride alone.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct ConvConfig {
    /// Of the input and of the output.
    pub channels: [usize; 2],
    /// The kernel's side.
    #[config(default = 3)]
    pub kernel: usize,
    /// What the sides are divided by or, if it is transposed, multiplied by.
    #[config(default = 1)]
    pub stride: usize,
    /// The distance between taps.
    #[config(default = 1)]
    pub dilation: usize,
    /// Sets of channels that do not meet.
    #[config(default = 1)]
    pub groups: usize,
    /// Whether it is a transposed convolution.
    #[config(default = false)]
    pub transposed: bool,
    /// Whether it has a bias.
    #[config(default = true)]
    pub bias: bool,
    /// Of the LeakyReLU that follows it: 0 is a ReLU, and 1 is none.
    #[config(default = 1.0)]
    pub slope: f32,
    /// For the weights. Biases begin at zero.
    #[config(default = "Initializer::KaimingUniform { gain: 1.0, fan_out_only: false }")]
    pub initializer: Initializer,
}

/// A convolution. Its activation, and a residual add, a gate or a pixel shuffle after it, are lowered with it as one step.
#[derive(Module, Debug)]
pub struct Conv {
    /// `[outputs, inputs / groups, kernel, kernel]`, for a transposed convolution too.
    pub weight: Param<Tensor<4>>,
    /// `[outputs]`.
    pub bias: Option<Param<Tensor<1>>>,
    slope: f32,
    #[module(skip)]
    outline: Arc<graph::Conv>,
    #[module(skip)]
    runners: Arc<Runners>,
}

impl ConvConfig {
    /// Draws the weights on a device.
    ///
    /// # Panics
    /// If a size is zero, or the groups do not divide the channels.
    pub fn init(&self, device: &Device) -> Conv {
        let Self { channels: [inputs, outputs], kernel, stride, dilation, groups, transposed, slope, .. } = *self;
        assert!(![inputs, outputs, kernel, stride, dilation, groups].contains(&0), "a size is zero in {self:?}");
        assert!(inputs % groups + outputs % groups == 0, "the groups do not divide the channels in {self:?}");
        let spare = ((kernel - 1) * dilation + 1) as isize - stride as isize;
        let before = (spare.max(0) as usize).div_ceil(2);
        let after = if transposed { spare } else { spare.max(0) } - before as isize;
        let window = [Window { kernel, stride, dilation, before, after }; 2];
        let outline =
            graph::Conv { inputs, outputs, groups, transposed, window, weights: Vec::new(), bias: Vec::new() };
        let fan_in = outline.fan_in().div_ceil(if transposed { stride * stride } else { 1 });
        let (shape, fan_out) = ([outputs, inputs / groups, kernel, kernel], outputs / groups * outline.taps());
        Conv {
            weight: self.initializer.init_with(shape, Some(fan_in), Some(fan_out), device),
            bias: self.bias.then(|| Initializer::Zeros.init([outputs], device)),
            slope,
            outline: Arc::new(outline),
            runners: Arc::default(),
        }
    }
}

impl Conv {
    /// Convolves a tensor or a map.
    ///
    /// # Panics
    /// If the weights no longer have their shapes.
    pub fn forward(&self, input: impl Into<Map>) -> Map {
        let parameters = Parameters { weights: self.weight.val(), bias: self.bias.as_ref().map(Param::val) };
        let input = input.into();
        assert!(parameters.suit(&self.outline), "the weights are {:?}, and were made otherwise", self.weight.dims());
        let sums = input.record(Op::Conv(self.outline.clone()), &[&input], Some((parameters, self.runners.clone())));
        if self.slope == 1.0 { sums } else { sums.leaky_relu(self.slope) }
    }
}
