//! The meaning of each fused operation, in Burn's own operations. It runs on any Burn device.

use burn::tensor::module::{conv_transpose2d, conv2d, max_pool2d};
use burn::tensor::ops::{ConvOptions, ConvTransposeOptions, MaxPoolOptions};
use burn::tensor::{DType, Device, Tensor, TensorData};

use super::{DeviceError, Ops, Planes, Watcher, forward};
use crate::net::{Conv, Net};

/// This file alone names ndarray, which Burn has deprecated.
#[allow(deprecated)]
pub(crate) fn ndarray_device() -> Device {
    Device::ndarray()
}

/// A Burn backend whose tensors are plain host memory.
#[cfg(feature = "remote")]
#[allow(deprecated)]
pub(crate) type HostTensors = burn::backend::NdArray;

/// The bytes of such a tensor, if it is a plain run of them. Reading it through Burn would copy a shared one bytewise.
#[cfg(feature = "remote")]
#[allow(deprecated)]
pub(crate) fn host_bytes(tensor: &burn::backend::tensor::IntTensor<HostTensors>) -> Option<&[u8]> {
    let burn::backend::ndarray::NdArrayTensor::U8(bytes) = tensor else { return None };
    bytes.view().to_slice()
}

/// Whether a device's tensors are plain arrays, which the CPU kernels can be given.
pub(crate) fn is_in_host_memory(device: &Device) -> bool {
    *device == ndarray_device()
}

/// One convolution, with its weights in the order of a [`Conv`].
pub(crate) struct Parameters {
    pub weights: Tensor<4>,
    pub bias: Option<Tensor<1>>,
}

impl Parameters {
    fn new(conv: &Conv, device: &Device) -> Self {
        let shape = [conv.outputs, conv.inputs, conv.side, conv.side];
        Self {
            weights: Tensor::from_data(TensorData::new(conv.weights.clone(), shape), (device, DType::F32)),
            bias: Some(Tensor::from_data(TensorData::new(conv.bias.clone(), [conv.outputs]), (device, DType::F32))),
        }
    }

    fn convolve(&self, x: Tensor<4>) -> Tensor<4> {
        let padding = self.weights.dims()[2] / 2;
        conv2d(x, self.weights.clone(), self.bias.clone(), ConvOptions::new([1; 2], [padding; 2], [1; 2], 1))
    }

    fn upsample(&self, x: Tensor<4>) -> Tensor<4> {
        let options = ConvTransposeOptions::new([2; 2], [0; 2], [0; 2], [1; 2], 1);
        conv_transpose2d(x, self.weights.clone().swap_dims(0, 1), self.bias.clone(), options)
    }
}

struct LayerParameters {
    up: Option<Parameters>,
    conv: Parameters,
    head: Option<Parameters>,
}

/// A network as Burn tensors.
pub(crate) struct Reference {
    net: Net,
    layers: Vec<LayerParameters>,
    device: Device,
}

impl Reference {
    pub fn on(net: &Net, device: &Device) -> Self {
        Self::with_parameters(net, device, net.convs().map(|conv| Parameters::new(conv, device)))
    }

    /// The network's graph with other weights, one for each of its convolutions.
    pub fn with_parameters(net: &Net, device: &Device, mut parameters: impl Iterator<Item = Parameters>) -> Self {
        let mut load = |_| parameters.next().expect("parameters for each convolution");
        let layers = net.layers().iter().map(|layer| LayerParameters {
            up: layer.up.as_ref().map(&mut load),
            conv: load(&layer.conv),
            head: layer.head.as_ref().map(&mut load),
        });
        Self { net: net.clone(), layers: layers.collect(), device: device.clone() }
    }

    /// An estimate: every skip, and four copies of the widest map for the unfused operations.
    pub fn bytes_per_tile(&self, height: usize, width: usize) -> u64 {
        let layers = self.net.layers().iter().enumerate();
        let values = |index, channels: usize| (height * width * channels) >> (2 * self.net.level(index));
        let skips: usize = layers.clone().filter(|(_, l)| l.pool).map(|(i, l)| values(i, l.conv.outputs)).sum();
        let widest = layers.map(|(i, l)| values(i, l.conv.inputs.max(l.conv.outputs).max(12))).max().unwrap_or(0);
        ((skips + 4 * widest) * size_of::<f32>()) as u64
    }

    /// Runs the whole graph on a batch.
    pub fn forward(&self, input: Tensor<4>, watcher: Option<Watcher>) -> Result<Tensor<4>, DeviceError> {
        // The root's slope is infinite at zero, which would make the gradient of a black sample NaN.
        let root = |x: Tensor<4>| x.clone().sign() * x.abs().clamp_min(f32::MIN_POSITIVE).sqrt();
        let input = if self.net.root() { root(input) } else { input };
        forward(&mut &*self, &self.net, input, watcher)
    }

    pub fn run(&self, input: &Planes, watcher: Option<Watcher>) -> Result<Planes, DeviceError> {
        let data = TensorData::new(input.values.clone(), [1, input.channels, input.height, input.width]);
        to_planes(self.forward(Tensor::from_data(data, &self.device), watcher)?)
    }
}

pub(crate) fn to_planes(tensor: Tensor<4>) -> Result<Planes, DeviceError> {
    let [_, channels, height, width] = tensor.dims();
    let data = tensor.try_into_data().map_err(|error| DeviceError::Lost { cause: error.to_string() })?;
    Ok(Planes { channels, height, width, values: data.iter::<f32>().collect() })
}

impl Ops for &Reference {
    type Map = Tensor<4>;
    type Output = Tensor<4>;

    fn convolve(&mut self, layer: usize, x: Tensor<4>) -> Result<Tensor<4>, DeviceError> {
        let slope = self.net.layers()[layer].slope;
        Ok(burn::tensor::activation::leaky_relu(self.layers[layer].conv.convolve(x), slope.into()))
    }

    fn convolve_and_pool(&mut self, layer: usize, x: Tensor<4>) -> Result<(Tensor<4>, Tensor<4>), DeviceError> {
        let y = self.convolve(layer, x)?;
        Ok((y.clone(), max_pool2d(y, MaxPoolOptions::new([2; 2]))))
    }

    fn merge(&mut self, layer: usize, low: Tensor<4>, skip: Tensor<4>) -> Result<Tensor<4>, DeviceError> {
        let up = self.layers[layer].up.iter().fold(low, |x, up| up.upsample(x));
        self.convolve(layer, Tensor::cat(vec![up, skip], 1))
    }

    fn finish(&mut self, layer: usize, x: Tensor<4>) -> Result<Tensor<4>, DeviceError> {
        let y = self.convolve(layer, x)?;
        let y = self.layers[layer].head.iter().fold(y, |x, head| head.convolve(x));
        let ([batch, _, height, width], cell) = (y.dims(), self.net.kind().cell_side());
        let y = y.reshape([batch * 3, cell, cell, height, width]).permute([0, 3, 1, 4, 2]);
        let y = y.reshape([batch, 3, height * cell, width * cell]);
        Ok(if self.net.root() { y.clone() * y.abs() } else { y })
    }

    fn read(&mut self, _: usize, map: &Tensor<4>) -> Result<Planes, DeviceError> {
        to_planes(map.clone())
    }
}
