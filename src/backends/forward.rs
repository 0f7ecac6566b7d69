//! The forward pass, written once for every backend.

use super::{DeviceError, Planes};
use crate::net::Net;

/// The fused operations that a backend supplies. `layer` indexes [`Net::layers`].
///
/// Maps are taken by value at their last use, so that their memory can serve again at once.
pub(crate) trait Ops {
    /// A feature map in the backend's own layout.
    type Map;
    /// What the last layer gives.
    type Output;

    fn convolve(&mut self, layer: usize, x: Self::Map) -> Result<Self::Map, DeviceError>;

    /// Gives the convolved map, then the pooled one.
    fn convolve_and_pool(&mut self, layer: usize, x: Self::Map) -> Result<(Self::Map, Self::Map), DeviceError>;

    /// Upsamples `low`, and convolves it and `skip` as two sources.
    fn merge(&mut self, layer: usize, low: Self::Map, skip: Self::Map) -> Result<Self::Map, DeviceError>;

    /// The last 3x3 convolution, the head, depth-to-space and the squaring, as far as the network has them.
    fn finish(&mut self, layer: usize, x: Self::Map) -> Result<Self::Output, DeviceError>;

    /// Copies a layer's output to the host, with the values and channels that the network's description gives it.
    fn read(&mut self, layer: usize, map: &Self::Map) -> Result<Planes, DeviceError>;
}

/// Follows a pass through every layer but the last.
pub(crate) enum Watcher<'a> {
    /// Is given each layer's index and its output, unpooled.
    Maps(&'a mut dyn FnMut(usize, Planes)),
    /// Is called as each layer returns.
    Ticks(&'a mut dyn FnMut()),
}

/// Runs the network on `input`, whose signed root is already taken if the network has one.
pub(crate) fn forward<O: Ops>(
    ops: &mut O,
    net: &Net,
    input: O::Map,
    mut watcher: Option<Watcher>,
) -> Result<O::Output, DeviceError> {
    let last = net.layers().len() - 1;
    let mut skips = Vec::new();
    let mut x = input;
    for (index, layer) in net.layers()[..last].iter().enumerate() {
        x = if layer.pool {
            let (skip, pooled) = ops.convolve_and_pool(index, x)?;
            skips.push(skip);
            pooled
        } else if let Some(skip) = skips.pop_if(|_| layer.up.is_some()) {
            ops.merge(index, x, skip)?
        } else {
            ops.convolve(index, x)?
        };
        match &mut watcher {
            Some(Watcher::Maps(show)) => {
                show(index, ops.read(index, skips.last().filter(|_| layer.pool).unwrap_or(&x))?)
            }
            Some(Watcher::Ticks(tick)) => tick(),
            None => {}
        }
    }
    ops.finish(last, x)
}
