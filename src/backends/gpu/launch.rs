//! What all kernels have in common: a launch's sizes and buffers, and the network's two planar ends.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::words::Quad;
use crate::backends::regions::Region;
use crate::graph::{Dense, Role, Window};

/// Declares a struct of scalars, with the method that makes it a kernel's argument.
macro_rules! scalars {
    ($(#[$doc:meta])* $name:ident, $launch:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(CubeLaunch, CubeType, Clone, Copy, Default)]
        pub(super) struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl $name {
            pub fn arg(&self) -> $launch {
                $launch::new($(self.$field),*)
            }
        }
    };
}

scalars! {
    /// The sizes and factors of one launch. Channel counts include their padding, and flags are 0 or 1.
    Sizes, SizesLaunch {
        /// Of the convolution's own result.
        height: usize,
        width: usize,
        /// Channels under the taps.
        inputs: usize,
        /// Channels of a merge's small map.
        low_inputs: usize,
        outputs: usize,
        /// Without padding: those of the step's output, or of each half of a gate.
        channels: usize,
        slope: f32,
        /// What the residual is multiplied by, or 0 if there is none; and the slope of the activation after it.
        residual: f32,
        late_slope: f32,
        epsilon: f32,
        pool: u32,
        /// Whether a merge's transposed convolution has a bias.
        up_bias: u32,
        /// Whether the first step takes the signed root, or the last one squares.
        root: u32,
        /// What the first step multiplies its input by, or the last one its output.
        factor: f32,
        /// Of the network's input, in values.
        plane_stride: usize,
        row_stride: usize,
        column_stride: usize,
        /// Where this member of a batch begins in the network's input or output, in values.
        offset: usize,
        /// The row and the column of cubes at which the launch begins.
        first_row: usize,
        first_column: usize,
        /// How many places along a row one cube of the tensor kernels takes.
        run: usize,
        /// Whether the direct kernels begin at the bottom of the map, which the step before has left in the cache.
        upwards: u32,
    }
}

scalars! {
    /// A launch's geometry along one axis.
    Along, AlongLaunch {
        /// The sides of the map that is read, and of the one that is written.
        input: usize,
        output: usize,
        kernel: usize,
        stride: usize,
        dilation: usize,
        before: i32,
        /// The output's cells for each of the convolution's, and how many of the first are cut off.
        block: usize,
        skip: usize,
    }
}

/// What a general convolution's kernel would otherwise spend more instructions on than on its few products.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fixed {
    /// Channels, with their padding.
    pub inputs: usize,
    pub outputs: usize,
    pub window: [Window; 2],
    pub block: [usize; 2],
    /// Whether there is an activation before the residual add, and after it.
    pub activates: [bool; 2],
}

impl Fixed {
    pub fn of(sizes: &Sizes, dense: &Dense) -> Self {
        let activates = [sizes.slope != 1.0, sizes.late_slope != 1.0];
        Self { inputs: sizes.inputs, outputs: sizes.outputs, window: dense.conv.window, block: dense.block, activates }
    }
}

#[cube]
fn settled_along(along: &Along, #[comptime] window: Window, #[comptime] block: usize) -> Along {
    Along {
        input: along.input,
        output: along.output,
        kernel: comptime![window.kernel].runtime(),
        stride: comptime![window.stride].runtime(),
        dilation: comptime![window.dilation].runtime(),
        before: comptime![window.before as i32].runtime(),
        block: block.runtime(),
        skip: along.skip,
    }
}

/// A launch's geometry, with the fixed part as constants.
#[cube]
pub(super) fn settled(down: &Along, across: &Along, #[comptime] fixed: Fixed) -> (Along, Along) {
    (
        settled_along(down, comptime![fixed.window[0]], comptime![fixed.block[0]]),
        settled_along(across, comptime![fixed.window[1]], comptime![fixed.block[1]]),
    )
}

/// All the run-time arguments of a launch.
pub(super) struct Arguments<'a> {
    pub sizes: Sizes,
    pub down: Along,
    pub across: Along,
    /// The cells of the convolution's own result that are wanted.
    pub cells: Region,
    pub input: &'a Handle,
    /// A second input, a merge's small map, a residual or a pooled output. Other steps get a placeholder.
    pub other: &'a Handle,
    pub output: &'a Handle,
    pub weights: &'a Handle,
    pub biases: &'a Handle,
    /// Those of the step's tail.
    pub tail: Option<&'a Arguments<'a>>,
}

impl Arguments<'_> {
    /// The sizes for cubes of so many cells down and across, and the rows and columns of them that are launched.
    pub fn grid(&self, height: usize, width: usize) -> (Sizes, usize, usize) {
        let cubes = |cells: Range<usize>, side: usize| cells.start / side..cells.end.div_ceil(side);
        let (rows, columns) = (cubes(self.cells.rows(), height), cubes(self.cells.columns(), width));
        (Sizes { first_row: rows.start, first_column: columns.start, ..self.sizes }, rows.len(), columns.len())
    }

    /// The input, the weights, the biases, the output and the other map, where elements of maps and weights have `bytes`.
    pub fn buffers(&self, role: Role, bytes: u64, bias_bytes: u64) -> [BufferArg; 5] {
        let input = whole(self.input, if role.reads_input() { 4 } else { bytes });
        let output = whole(self.output, if role.writes_output() { 4 } else { bytes });
        [input, whole(self.weights, bytes), whole(self.biases, bias_bytes), output, whole(self.other, bytes)]
    }
}

/// All of a buffer, as elements of `bytes` each.
pub(crate) fn whole(handle: &Handle, bytes: u64) -> BufferArg {
    // SAFETY: the length is the buffer's own.
    unsafe { BufferArg::from_raw_parts(handle.clone(), (handle.size_in_used() / bytes) as usize) }
}

/// This unit's plane in its cube. `width` is that of every plane, where the device has only one.
///
/// CubeCL's own `PLANE_POS` and `PLANE_DIM` are not valid SPIR-V. So a plane counts its units, and all of them must call
/// this together.
#[cube]
pub(crate) fn own_plane(#[comptime] width: Option<usize>) -> usize {
    if comptime![width.is_some()] {
        UNIT_POS as usize / comptime![width.unwrap_or(1)]
    } else {
        // A plain 1 would have the sum marked as uniform beyond its plane, which is not valid either.
        (UNIT_POS / plane_sum(min(UNIT_POS + 1, 1u32))) as usize
    }
}

/// This cube's row among all those of the map.
#[cube]
pub(super) fn cube_row(sizes: &Sizes) -> usize {
    sizes.first_row + CUBE_POS_Z as usize
}

/// Where a tap of the output at `at` reads. Before the map this wraps round, and so compares as outside too.
#[cube]
pub(super) fn source(along: &Along, at: usize, tap: usize) -> usize {
    at * along.stride + tap * along.dilation - along.before as usize
}

/// Where a phase of the convolution's cell `at` is written. What is cut off wraps round.
#[cube]
pub(super) fn target(along: &Along, at: usize, phase: usize) -> usize {
    at * along.block + phase - along.skip
}

/// A plane of the network's input at a cell, rooted and scaled; or zero past its planes.
#[cube]
pub(super) fn input_value(input: &[f32], sizes: &Sizes, at: usize, plane: usize) -> f32 {
    let value = input[at + min(plane, sizes.inputs - 1) * sizes.plane_stride];
    let value = select(sizes.root != 0, value * max(value.abs(), f32::MIN_POSITIVE).inverse_sqrt(), value);
    select(plane < sizes.inputs, value * sizes.factor, 0.0f32)
}

/// Four of them from `first` on, with zeros outside the input.
#[cube]
pub(super) fn input_pixel(input: &[f32], sizes: &Sizes, y: usize, x: usize, first: usize) -> Quad {
    let mut pixel = Quad::new(0.0f32);
    if y < sizes.height && x < sizes.width {
        let at = sizes.offset + y * sizes.row_stride + x * sizes.column_stride;
        #[unroll]
        for plane in 0..4usize {
            pixel.insert(plane, input_value(input, sizes, at, first + plane));
        }
    }
    pixel
}

/// Scales a value of the network's answer, squares it if the network does, and writes it at a pixel of the planar output.
#[cube]
pub(super) fn write_answer(
    output: &mut [f32],
    sizes: &Sizes,
    value: f32,
    colour: usize,
    y: usize,
    x: usize,
    cell: usize,
) {
    let value = value * sizes.factor;
    let at = sizes.offset + (colour * sizes.height * cell + y) * sizes.width * cell + x;
    output[at] = select(sizes.root != 0, value * value.abs(), value);
}

/// The same for a channel of a cell, which depth-to-space spreads over `block` pixels a side. Padding is passed over.
#[cube]
pub(super) fn spread_answer(
    output: &mut [f32],
    sizes: &Sizes,
    value: f32,
    channel: usize,
    y: usize,
    x: usize,
    #[comptime] block: usize,
) {
    let colour = channel / comptime![block * block];
    if colour < sizes.channels && y < sizes.height && x < sizes.width {
        write_answer(
            output,
            sizes,
            value,
            colour,
            y * block + channel / block % block,
            x * block + channel % block,
            block,
        );
    }
}
