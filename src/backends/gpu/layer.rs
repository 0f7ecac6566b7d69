//! What the two kernel families have in common: a layer's sizes, its buffers and its launch.

use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::net::Layer;

/// Which of the four kernels runs a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    /// Reads the network's input.
    First,
    /// Reads one map, and may pool.
    Plain,
    /// Reads a small map and a skip.
    Merge,
    /// Ends in the head.
    Last,
}

impl Role {
    pub fn of(index: usize, layer: &Layer) -> Self {
        match (index, &layer.up, &layer.head) {
            (0, ..) => Self::First,
            (_, Some(_), _) => Self::Merge,
            (_, _, Some(_)) => Self::Last,
            _ => Self::Plain,
        }
    }
}

/// The sizes and factors of one launch. Channel counts include their padding, and flags are 0 or 1.
#[derive(CubeLaunch, CubeType, Clone, Copy, Default)]
pub(super) struct Sizes {
    pub height: usize,
    pub width: usize,
    /// Channels under the 3x3 taps.
    pub inputs: usize,
    /// Channels of a merge's small map.
    pub low_inputs: usize,
    pub outputs: usize,
    pub slope: f32,
    pub pool: u32,
    /// Whether a merge's transposed convolution has a bias.
    pub up_bias: u32,
    /// Whether the first layer takes the signed root, and the last one squares.
    pub root: u32,
    /// What the first layer multiplies its input by, or the last one its output.
    pub factor: f32,
    /// Of the network's input, in values.
    pub plane_stride: usize,
    pub row_stride: usize,
    pub column_stride: usize,
    /// Where this member of a batch begins in the network's input or output, in values.
    pub offset: usize,
    /// How many places along a row one cube of the tensor kernels takes.
    pub run: usize,
}

impl Sizes {
    pub fn arg(&self) -> SizesLaunch {
        SizesLaunch::new(
            self.height,
            self.width,
            self.inputs,
            self.low_inputs,
            self.outputs,
            self.slope,
            self.pool,
            self.up_bias,
            self.root,
            self.factor,
            self.plane_stride,
            self.row_stride,
            self.column_stride,
            self.offset,
            self.run,
        )
    }
}

/// The buffers of one launch.
pub(super) struct Buffers<'a> {
    pub input: &'a Handle,
    /// A merge's small map, or a pooled output. Other layers get a placeholder.
    pub small: &'a Handle,
    pub output: &'a Handle,
    pub weights: &'a Handle,
    pub biases: &'a Handle,
}

/// All of a buffer, as elements of `bytes` each.
pub(crate) fn whole(handle: &Handle, bytes: u64) -> BufferArg {
    // SAFETY: the length is the buffer's own.
    unsafe { BufferArg::from_raw_parts(handle.clone(), (handle.size_in_used() / bytes) as usize) }
}

/// The network's input at `(y - 1, x - 1)`, rooted and scaled, with zeros outside it and past its planes.
#[cube]
pub(super) fn input_pixel(input: &[f32], sizes: &Sizes, y: usize, x: usize) -> Vector<f32, Const<4>> {
    let mut pixel = Vector::<f32, Const<4>>::new(0.0f32);
    if y - 1 < sizes.height && x - 1 < sizes.width {
        let at = sizes.offset + (y - 1) * sizes.row_stride + (x - 1) * sizes.column_stride;
        #[unroll]
        for plane in 0..4usize {
            let value = input[at + min(plane, sizes.inputs - 1) * sizes.plane_stride];
            let root = value.abs().sqrt();
            let value = select(sizes.root != 0, select(value < 0.0f32, -root, root), value);
            pixel.insert(plane, select(plane < sizes.inputs, value * sizes.factor, 0.0f32));
        }
    }
    pixel
}

/// Scales the head's answer, squares it if the network does, and writes it at a pixel of the planar output.
#[cube]
pub(super) fn write_answer(
    output: &mut [f32],
    sizes: &Sizes,
    value: f32,
    colour: usize,
    y: usize,
    x: usize,
    #[comptime] cell: usize,
) {
    let value = value * sizes.factor;
    let at = sizes.offset + (colour * sizes.height * cell + y) * sizes.width * cell + x;
    output[at] = select(sizes.root != 0, value * value.abs(), value);
}
