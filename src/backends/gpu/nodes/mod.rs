//! The steps that need no matrix product, for every family: nodes that run alone, depthwise convolutions, and the
//! network's planar ends. They compute in f32, on four channels at a time, whatever the maps hold.

pub(super) mod function;
pub(super) mod kernels;

use cubecl::prelude::*;
use half::f16;

use super::family::Family;
use super::launch::{Along, Arguments, Sizes, whole};
use crate::graph::{Fill, Graph, Op, Role, Scales, Step, Unary, Window};
pub(super) use function::Blueprint;
use function::{Function, GLOBAL_UNITS, UnaryKey};

const UNITS: [usize; 2] = [64, 4];

/// A step's kernel and window, then its values for each quad of channels and the factors of its maps: what the two
/// inputs are multiplied by, and the output. For these kernels `sizes.inputs` is the first input's true channels.
pub(super) fn prepare(
    graph: &Graph,
    step: &Step,
    scales: &Scales,
    family: Family,
    sizes: &mut Sizes,
) -> (Blueprint, [Window; 2], [Vec<u8>; 2]) {
    let (mut window, mut columns) = ([Window::same(1); 2], Vec::<Vec<f32>>::new());
    sizes.inputs = graph.channels(*step.sources.first().unwrap_or(&Graph::INPUT));
    let function = match (step.role, &graph[step.node].op) {
        (Role::Store, _) => Function::Store,
        (_, Op::Input(_)) => Function::Load,
        (_, Op::Conv(_)) => {
            let conv = scales.conv(graph, step, step.node);
            let tap = |tap: usize| conv.weights.iter().skip(tap).step_by(conv.taps()).copied().collect();
            (window, columns) =
                (conv.window, [conv.bias.clone()].into_iter().chain((0..conv.taps()).map(tap)).collect());
            Function::Depthwise
        }
        (_, &Op::Pool(reduction, windows)) => {
            window = windows;
            Function::Pool(reduction)
        }
        (_, Op::Resize(resize)) => Function::Resize { linear: resize.nearest.is_none() },
        (_, &Op::DepthToSpace(block)) => Function::DepthToSpace(block),
        (_, &Op::SpaceToDepth(block)) => Function::SpaceToDepth(block),
        (_, Op::Concat) => Function::Concat,
        (_, Op::Gather(list)) => {
            columns.push(list.iter().map(|&channel| channel as f32).collect());
            Function::Gather
        }
        (_, &Op::Pad(_, Fill::Constant(value))) => {
            sizes.slope = value;
            Function::PadConstant
        }
        (_, Op::Pad(_, fill)) => Function::PadWithCells { reflects: *fill == Fill::Reflect },
        (_, &Op::Unary(function)) => {
            match function {
                Unary::LeakyRelu(slope) => sizes.slope = slope,
                Unary::Clip(low, high) => (sizes.slope, sizes.late_slope) = (low, high),
                _ => {}
            }
            Function::Unary(UnaryKey(function))
        }
        (_, &Op::Binary(function)) => {
            let shape = graph[step.node].shape;
            let repeats = |at: usize| graph[step.sources[at]].shape;
            Function::Binary(
                function,
                [0, 1].map(|at| [repeats(at).extents != shape.extents, repeats(at).channels != shape.channels]),
            )
        }
        (_, Op::Affine { scale, shift }) => {
            columns = vec![scale.clone(), shift.clone()];
            Function::Affine
        }
        (_, Op::PRelu(slopes)) => {
            columns.push(slopes.clone());
            Function::PRelu
        }
        (_, &Op::Reduce(reduction)) => Function::Reduce(reduction),
        (_, &Op::GlobalPool(reduction)) => Function::GlobalPool(reduction),
        (_, &Op::Normalise { epsilon, centred }) => {
            sizes.epsilon = epsilon;
            Function::Normalise { centred }
        }
        (_, &Op::Gate { epsilon }) => {
            sizes.epsilon = epsilon;
            Function::Gate
        }
    };
    let mut values = Vec::new();
    for (first, column) in
        (0..sizes.outputs).step_by(4).flat_map(|first| columns.iter().map(move |column| (first, column)))
    {
        values.extend((first..first + 4).map(|channel| column.get(channel).copied().unwrap_or(0.0)));
    }
    let undo = |at: usize| step.sources.get(at).map_or(1.0, |&id| scales.of(id).recip());
    let factors = if step.role == Role::Node {
        [undo(0), undo(1), scales.of(step.output), 0.0]
    } else {
        [1.0, sizes.residual, 1.0, 0.0]
    };
    let (value_bytes, together, _) = family.layout();
    let plan = Blueprint { function, half: value_bytes == 2, together };
    (plan, window, [&values[..], &factors].map(|floats| bytemuck::cast_slice(floats).to_vec()))
}

/// What a node's geometry owes to the sides of its maps. A resize reads at `(at * stride + before) / block - 1`, since
/// CubeCL turns a negative integer into a float as if it were unsigned.
pub(super) fn geometry(op: &Op, axis: usize, along: Along) -> Along {
    match op {
        Op::Resize(resize) => {
            let [a, b, d] = resize.line(axis, along.input, along.output);
            Along { stride: a as usize, before: (b + d) as i32, block: d as usize, ..along }
        }
        Op::Pad(pads, _) => Along { before: pads[axis][0] as i32, ..along },
        _ => along,
    }
}

/// # Safety
///
/// Each buffer holds what the sizes say, and the values were prepared for `plan`.
pub(super) unsafe fn launch(client: &Client, plan: Blueprint, arguments: &Arguments) {
    // SAFETY: the caller's promise.
    unsafe {
        if plan.half { launch_as::<f16>(client, plan, arguments) } else { launch_as::<f32>(client, plan, arguments) }
    }
}

unsafe fn launch_as<F: Float + CubeElement>(client: &Client, plan: Blueprint, arguments: &Arguments) {
    let Arguments { sizes, down, across, input, other, output, weights, biases, .. } = arguments;
    // A unit that first reduces over the channels goes on to write them all.
    let reduces = matches!(plan.function, Function::Reduce(_) | Function::Normalise { .. } | Function::Gate);
    let blocks = if reduces { 1 } else { sizes.outputs / (4 * plan.quads_together()) };
    let (columns, rows) = ((sizes.width * plan.quads_together()).div_ceil(UNITS[0]), sizes.height.div_ceil(UNITS[1]));
    let (count, dim) = (
        CubeCount::Static(columns as u32, rows as u32, blocks as u32),
        CubeDim::new_2d(UNITS[0] as u32, UNITS[1] as u32),
    );
    let map = |handle| whole(handle, 4 * size_of::<F>() as u64);
    // SAFETY: the caller vouches for the buffers, and the kernels keep within the sizes.
    unsafe {
        match plan.function {
            Function::Load => kernels::load::launch_unchecked::<F>(
                client,
                count,
                dim,
                whole(input, 4),
                map(output),
                sizes.arg(),
                plan,
            ),
            Function::Store => kernels::store::launch_unchecked::<F>(
                client,
                count,
                dim,
                map(input),
                whole(output, 4),
                sizes.arg(),
                plan,
            ),
            Function::GlobalPool(_) => {
                let (count, dim) =
                    (CubeCount::Static(sizes.outputs as u32 / 4, 1, 1), CubeDim::new_1d(GLOBAL_UNITS as u32));
                let (factors, cells) = (whole(biases, 4), down.input * across.input);
                kernels::global_pool::launch_unchecked::<F>(
                    client,
                    count,
                    dim,
                    map(input),
                    factors,
                    map(output),
                    cells,
                    plan,
                )
            }
            _ => kernels::node::launch_unchecked::<F>(
                client,
                count,
                dim,
                map(input),
                map(other),
                whole(weights, 16),
                whole(biases, 4),
                map(output),
                sizes.arg(),
                down.arg(),
                across.arg(),
                plan,
            ),
        }
    }
}
