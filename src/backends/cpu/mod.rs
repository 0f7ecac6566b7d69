//! The CPU backend: Burn's own operations.

use super::reference::Reference;
use super::{DeviceError, Planes, Watcher};
use crate::net::Net;

pub(crate) struct CpuNet(Reference);

impl CpuNet {
    pub fn new(net: &Net) -> Result<Self, DeviceError> {
        Reference::new(net).map(Self)
    }

    pub fn kernels(&self) -> &'static str {
        "reference"
    }

    pub fn bytes_per_tile(&self, height: usize, width: usize) -> u64 {
        self.0.bytes_per_tile(height, width)
    }

    pub fn run(&self, input: &Planes, watcher: Option<Watcher>) -> Result<Planes, DeviceError> {
        self.0.run(input, watcher)
    }
}
