//! [`GatedBlock`]: the residual block that inference runs as one kernel.

use burn::config::Config;
use burn::module::{Initializer, Module};
use burn::tensor::Device;

use super::conv::{Conv, ConvConfig};
use super::map::Map;

/// A block begins near the identity, so that many in a row neither grow nor fade.
const MIX_GAIN: f64 = 0.2;

/// Describes a [`GatedBlock`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GatedBlockConfig {
    /// Of its input and its output; an even number.
    pub channels: usize,
    /// Added to the gate's mean square.
    #[config(default = 1e-8)]
    pub epsilon: f32,
    /// Whether its convolutions have biases. Without them, scaling its input scales its output.
    #[config(default = false)]
    pub bias: bool,
}

/// `x + mix(gate(both(x)))`: half of a 3x3 convolution's channels [gate](Map::gate) the other half, and a 1x1 convolution
/// adds that to the input.
#[derive(Module, Debug)]
pub struct GatedBlock {
    /// The 3x3 convolution.
    pub both: Conv,
    /// The 1x1 convolution.
    pub mix: Conv,
    epsilon: f32,
}

impl GatedBlockConfig {
    /// Draws the weights on a device.
    ///
    /// # Panics
    /// If the channels are odd or zero.
    pub fn init(&self, device: &Device) -> GatedBlock {
        let Self { channels, epsilon, bias } = *self;
        assert!(channels.is_multiple_of(2), "a gated block cannot halve {channels} channels");
        let mix = ConvConfig::new([channels / 2, channels]).with_kernel(1).with_bias(bias);
        GatedBlock {
            both: ConvConfig::new([channels; 2]).with_bias(bias).init(device),
            mix: mix.with_initializer(Initializer::KaimingUniform { gain: MIX_GAIN, fan_out_only: false }).init(device),
            epsilon,
        }
    }
}

impl GatedBlock {
    /// Applies the block to a tensor or a map.
    pub fn forward(&self, input: impl Into<Map>) -> Map {
        let input = input.into();
        self.mix.forward(self.both.forward(input.clone()).gate(self.epsilon)) + input
    }
}
