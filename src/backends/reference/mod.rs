//! The reference: each step as its nodes, one by one, in Burn's own operations. It runs on any Burn device.

mod operators;

use std::collections::HashMap;

use burn::tensor::{DType, Device, Tensor, TensorData};

use super::{DeviceError, Planes, Watcher};
use crate::graph::{Conv, Graph, Net, NodeId, Slots};
pub(crate) use operators::Parameters;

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

/// A network as Burn tensors.
pub(crate) struct Reference {
    net: Net,
    parameters: HashMap<NodeId, Parameters>,
    slots: Slots,
    device: Device,
}

impl Reference {
    pub fn on(net: &Net, device: &Device) -> Self {
        let load = |conv: &Conv| Parameters {
            weights: Tensor::from_data(TensorData::new(conv.weights.clone(), conv.shape()), (device, DType::F32)),
            bias: Some(Tensor::from_data(TensorData::new(conv.bias.clone(), [conv.outputs]), (device, DType::F32))),
        };
        Self::with_parameters(net, device, net.graph().convs().map(|(_, conv)| load(conv)))
    }

    /// The network's graph with other weights, one for each of its convolutions.
    pub fn with_parameters(net: &Net, device: &Device, parameters: impl Iterator<Item = Parameters>) -> Self {
        let (parameters, slots) =
            (net.graph().convs().map(|(id, _)| id).zip(parameters), Slots::plan(net.graph(), net.program(), 1));
        Self { net: net.clone(), parameters: parameters.collect(), slots, device: device.clone() }
    }

    /// An estimate: the stored maps, and four copies of the largest for the unfused operations.
    pub fn bytes_per_tile(&self, height: usize, width: usize) -> u64 {
        let graph = self.net.graph();
        let values = |id: NodeId| graph.channels(id) * graph.sides(id, [height, width]).iter().product::<usize>();
        let largest = (0..=graph.output()).map(values).max().unwrap_or(0);
        ((self.slots.sizes(values).iter().sum::<usize>() + 4 * largest) * size_of::<f32>()) as u64
    }

    /// Runs the whole graph on a batch. A watcher is shown every node.
    pub fn forward(&self, input: Tensor<4>, mut watcher: Option<Watcher>) -> Result<Tensor<4>, DeviceError> {
        let (graph, [.., height, width]) = (self.net.graph(), input.dims());
        let (mut stored, mut maps) = (HashMap::new(), HashMap::from([(Graph::INPUT, input)]));
        for step in &self.net.program().steps {
            maps.extend(step.reads().map(|id| (id, Tensor::clone(&stored[&self.slots.of(id)]))));
            for &id in &step.nodes {
                if let (Some(first), Some(last)) = (graph[id].inputs.first(), graph[id].inputs.last()) {
                    let (x, sides) = (maps[first].clone(), graph.sides(id, [height, width]));
                    let result = match graph.conv(id) {
                        Some(conv) => operators::convolve(x, conv, &self.parameters[&id]),
                        None => operators::apply(&graph[id].op, x, maps[last].clone(), sides),
                    };
                    maps.insert(id, result);
                }
                if let Some(Watcher::Maps(show)) = &mut watcher {
                    show(id, to_planes(maps[&id].clone())?);
                }
            }
            if let Some(Watcher::Ticks(tick)) = &mut watcher {
                tick();
            }
            stored.extend(step.writes().map(|id| (self.slots.of(id), maps[&id].clone())));
            maps.retain(|&id, _| id == graph.output());
        }
        Ok(maps.remove(&graph.output()).expect("the last step gives the output"))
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
