//! A frame that keeps its samples, for work that outlives its caller's borrow.

use super::Frame;
use crate::backends::{DeviceError, Samples, zeroed};
use crate::{GpuImage, wgpu};

enum Kept {
    /// Words, so that samples of any type are aligned.
    Host(Vec<u32>),
    Buffer(wgpu::Buffer),
    Texture(wgpu::Texture),
}

pub(crate) struct OwnedFrame {
    kept: Kept,
    shape: Frame<'static>,
}

impl OwnedFrame {
    /// Copies samples that are in host memory, and holds on to those on a GPU.
    pub fn new(frame: &Frame) -> Result<Self, DeviceError> {
        let kept = match frame.source.samples {
            Samples::Host(bytes) => {
                let mut words = zeroed(bytes.len().div_ceil(4))?;
                bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
                Kept::Host(words)
            }
            Samples::Gpu(GpuImage::Buffer(buffer)) => Kept::Buffer(buffer.clone()),
            Samples::Gpu(GpuImage::Texture(texture)) => Kept::Texture(texture.clone()),
        };
        Ok(Self { kept, shape: frame.moved_to(Samples::Host(&[])) })
    }

    pub fn view(&self) -> Frame<'_> {
        self.shape.moved_to(match &self.kept {
            Kept::Host(words) => Samples::Host(bytemuck::cast_slice(words)),
            Kept::Buffer(buffer) => Samples::Gpu(buffer.into()),
            Kept::Texture(texture) => Samples::Gpu(texture.into()),
        })
    }
}
