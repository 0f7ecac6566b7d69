//! The nodes that run alone. A task is some cells of a row, or for a global pooling one vector of channels.

use std::ops::Range;

use pulp::Simd;

use super::functions::{apply_binary, apply_unary, larger, leaky, silu};
use super::isa::{LINE, flush};
use super::map::{Map, overlap};
use super::pool::{Job, Shared};
use crate::graph::{Fill, Op, Reduction};

/// Few enough that a normalisation's passes over them stay in the cache.
const TASK_CELLS: usize = 128;
/// Two lines of a task.
pub(super) const SCRATCH_FLOATS: usize = 2 * TASK_CELLS * LINE;

/// A map with the channels and the sides that it has in the graph.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub map: Map,
    pub channels: usize,
    pub sides: [usize; 2],
}

pub(super) struct Node<'a> {
    pub workspace: Shared<'a>,
    pub op: &'a Op,
    pub inputs: &'a [Operand],
    pub output: Operand,
}

/// The cells of a task.
struct Run {
    y: usize,
    columns: Range<usize>,
}

impl Job for Node<'_> {
    fn tasks(&self) -> usize {
        let Map { region, vectors, .. } = self.output.map;
        if matches!(self.op, Op::GlobalPool(_)) { vectors } else { region.height * region.width.div_ceil(TASK_CELLS) }
    }

    #[inline(always)]
    fn work<S: Simd>(&self, _: S, tasks: Range<usize>, scratch: &mut [f32]) {
        // Plain loops over whole vectors, which the compiler turns into the instruction set's own.
        match S::F32_LANES {
            4 => self.run::<4>(tasks, scratch),
            8 => self.run::<8>(tasks, scratch),
            _ => self.run::<LINE>(tasks, scratch),
        }
    }
}

#[inline(always)]
fn combine<const N: usize>(reduction: Reduction, sums: &mut [f32; N], values: &[f32; N]) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum = if reduction == Reduction::Mean { *sum + value } else { larger(*sum, value) };
    }
}

fn neutral(reduction: Reduction) -> f32 {
    if reduction == Reduction::Mean { 0.0 } else { f32::NEG_INFINITY }
}

/// One vector of a list that has a value for each channel.
#[inline(always)]
fn lanes_of<const N: usize>(values: &[f32], vector: usize) -> [f32; N] {
    std::array::from_fn(|lane| values.get(vector * N + lane).copied().unwrap_or(0.0))
}

impl Node<'_> {
    #[inline(always)]
    fn read<const N: usize>(&self, input: usize, y: usize, vector: usize, columns: Range<usize>) -> &[[f32; N]] {
        // SAFETY: no task writes an input.
        unsafe { &*self.inputs[input].map.line(self.workspace, y, vector, columns) }.as_chunks().0
    }

    /// All that is stored of a row of the first input, and the column where that begins.
    #[inline(always)]
    fn row<const N: usize>(&self, y: usize, vector: usize) -> (&[[f32; N]], usize) {
        let region = self.inputs[0].map.region;
        (self.read(0, y, vector, region.columns()), region.left)
    }

    #[inline(always)]
    fn run<const N: usize>(&self, tasks: Range<usize>, scratch: &mut [f32]) {
        let Map { region, vectors, .. } = self.output.map;
        let across = region.width.div_ceil(TASK_CELLS);
        for task in tasks {
            let (row, own) =
                if matches!(self.op, Op::GlobalPool(_)) { (0, task..task + 1) } else { (task, 0..vectors) };
            let x = region.left + row % across * TASK_CELLS;
            let run = Run { y: region.top + row / across, columns: overlap(x..x + TASK_CELLS, region.columns()) };
            let (first, second) = scratch.as_chunks_mut::<N>().0.split_at_mut(TASK_CELLS);
            let mut spare = [&mut first[..run.columns.len()], &mut second[..run.columns.len()]];
            self.statistics(&run, &mut spare);
            for vector in own {
                // SAFETY: `line` checks the bounds, and these cells of this vector belong to this task alone.
                let to = unsafe { &mut *self.output.map.line(self.workspace, run.y, vector, run.columns.clone()) };
                self.compute::<N>(&run, vector, &mut spare, to.as_chunks_mut().0);
                for value in to.iter_mut() {
                    *value = flush(*value);
                }
                // Whatever the lanes past the channels hold, a convolution may multiply it by zero.
                for lane in self.output.channels - vector * N..N {
                    to.iter_mut().skip(lane).step_by(N).for_each(|value| *value = 0.0);
                }
            }
        }
    }

    /// Leaves in every lane of each cell a reduction over these channels, of the values or of their squared distances
    /// from `centres`.
    #[inline(always)]
    fn reduce<const N: usize>(
        &self,
        run: &Run,
        reduction: Reduction,
        channels: Range<usize>,
        centres: Option<&[[f32; N]]>,
        to: &mut [[f32; N]],
    ) {
        to.fill([neutral(reduction); N]);
        for vector in channels.start / N..channels.end.div_ceil(N) {
            let counts: [bool; N] = std::array::from_fn(|lane| channels.contains(&(vector * N + lane)));
            for (cell, (sums, values)) in
                to.iter_mut().zip(self.read::<N>(0, run.y, vector, run.columns.clone())).enumerate()
            {
                let mut terms = *values;
                for (lane, term) in terms.iter_mut().enumerate() {
                    let value =
                        centres.map_or(*term, |centres| (*term - centres[cell][lane]) * (*term - centres[cell][lane]));
                    *term = if counts[lane] { value } else { neutral(reduction) };
                }
                combine(reduction, sums, &terms);
            }
        }
        let share = 1.0 / channels.len() as f32;
        for sums in to {
            let total = if reduction == Reduction::Mean {
                sums.iter().sum::<f32>() * share
            } else {
                sums.iter().copied().fold(sums[0], larger)
            };
            *sums = [total; N];
        }
    }

    /// For a normalisation: each cell's centre, and the factor that follows it.
    #[inline(always)]
    fn statistics<const N: usize>(&self, run: &Run, [centres, factors]: &mut [&mut [[f32; N]]; 2]) {
        let all = self.inputs[0].channels;
        let (epsilon, centred, channels) = match *self.op {
            Op::Normalise { epsilon, centred } => (epsilon, centred, 0..all),
            Op::Gate { epsilon } => (epsilon, false, all / 2..all),
            _ => return,
        };
        if centred {
            self.reduce(run, Reduction::Mean, channels.clone(), None, centres);
        } else {
            centres.fill([0.0; N]);
        }
        self.reduce(run, Reduction::Mean, channels, Some(centres), factors);
        for factor in factors.as_flattened_mut() {
            *factor = 1.0 / (*factor + epsilon).sqrt();
        }
    }

    /// Fills a vector with channels of the inputs. `source` names the input and the channel for each of the output's.
    #[inline(always)]
    fn gather<const N: usize>(
        &self,
        run: &Run,
        vector: usize,
        source: impl Fn(usize) -> (usize, usize),
        to: &mut [[f32; N]],
    ) {
        let (lanes, (input, first)) = (0..N.min(self.output.channels - vector * N), source(vector * N));
        if first % N == 0 && lanes.clone().all(|lane| source(vector * N + lane) == (input, first + lane)) {
            return to.copy_from_slice(self.read(input, run.y, first / N, run.columns.clone()));
        }
        to.fill([0.0; N]);
        for lane in lanes {
            let (input, channel) = source(vector * N + lane);
            for (to, from) in to.iter_mut().zip(self.read::<N>(input, run.y, channel / N, run.columns.clone())) {
                to[lane] = from[channel % N];
            }
        }
    }

    /// An operand of arithmetic, repeated in `spare` if it has one cell or one channel.
    #[inline(always)]
    fn broadcast<'s, const N: usize>(
        &'s self,
        input: usize,
        run: &Run,
        vector: usize,
        spare: &'s mut [[f32; N]],
    ) -> &'s [f32] {
        let Operand { channels, sides, .. } = self.inputs[input];
        let (y, columns) = if sides == self.output.sides { (run.y, run.columns.clone()) } else { (0, 0..1) };
        let cells = self.read::<N>(input, y, if channels == 1 { 0 } else { vector }, columns);
        if cells.len() == spare.len() && channels == self.output.channels {
            return cells.as_flattened();
        }
        for (at, to) in spare.iter_mut().enumerate() {
            let cell = cells[at.min(cells.len() - 1)];
            *to = if channels == 1 { [cell[0]; N] } else { cell };
        }
        spare.as_flattened()
    }

    #[inline(always)]
    fn compute<const N: usize>(
        &self,
        run: &Run,
        vector: usize,
        [first, second]: &mut [&mut [[f32; N]]; 2],
        to: &mut [[f32; N]],
    ) {
        let Operand { channels, sides: [height, width], .. } = self.inputs[0];
        let (own, lanes) =
            (|| self.read::<N>(0, run.y, vector, run.columns.clone()), 0..N.min(self.output.channels - vector * N));
        match *self.op {
            Op::Input(_) | Op::Conv(_) => unreachable!("these have steps of their own"),
            Op::Unary(function) => apply_unary(function, own().as_flattened(), to.as_flattened_mut()),
            Op::Binary(function) => {
                let (a, b) = (self.broadcast(0, run, vector, first), self.broadcast(1, run, vector, second));
                apply_binary(function, a, b, to.as_flattened_mut());
            }
            Op::Affine { ref scale, ref shift } => {
                let (scale, shift) = (lanes_of::<N>(scale, vector), lanes_of::<N>(shift, vector));
                for (to, from) in to.iter_mut().zip(own()) {
                    *to = std::array::from_fn(|lane| from[lane] * scale[lane] + shift[lane]);
                }
            }
            Op::PRelu(ref slopes) => {
                let slopes = lanes_of::<N>(slopes, vector);
                for (to, from) in to.iter_mut().zip(own()) {
                    *to = std::array::from_fn(|lane| leaky(from[lane], slopes[lane]));
                }
            }
            Op::Concat => self.gather(run, vector, |at| at.checked_sub(channels).map_or((0, at), |at| (1, at)), to),
            Op::Gather(ref list) => self.gather(run, vector, |at| (0, list[at]), to),
            Op::Reduce(reduction) => self.reduce(run, reduction, 0..channels, None, to),
            Op::Normalise { .. } => {
                let terms = own().as_flattened().iter().zip(first.as_flattened()).zip(second.as_flattened());
                for (to, ((value, centre), factor)) in to.as_flattened_mut().iter_mut().zip(terms) {
                    *to = (value - centre) * factor;
                }
            }
            Op::Gate { .. } => {
                self.gather(run, vector, |at| (0, channels / 2 + at), to);
                for (to, (value, factor)) in
                    to.as_flattened_mut().iter_mut().zip(own().as_flattened().iter().zip(second.as_flattened()))
                {
                    *to = value * silu(*to * factor);
                }
            }
            Op::DepthToSpace(block) => {
                to.fill([0.0; N]);
                for (lane, skipped) in lanes.flat_map(|lane| (0..block).map(move |skipped| (lane, skipped))) {
                    let x = run.columns.start + skipped;
                    let channel = ((vector * N + lane) * block + run.y % block) * block + x % block;
                    let (line, left) = self.row::<N>(run.y / block, channel / N);
                    for (to, from) in to.iter_mut().skip(skipped).step_by(block).zip(line.iter().skip(x / block - left))
                    {
                        to[lane] = from[channel % N];
                    }
                }
            }
            Op::SpaceToDepth(block) => {
                to.fill([0.0; N]);
                for lane in lanes {
                    let (channel, phase) =
                        ((vector * N + lane) / (block * block), (vector * N + lane) % (block * block));
                    let (line, left) = self.row::<N>(run.y * block + phase / block, channel / N);
                    for (to, from) in to
                        .iter_mut()
                        .zip(line[run.columns.start * block + phase % block - left..].iter().step_by(block))
                    {
                        to[lane] = from[channel % N];
                    }
                }
            }
            Op::Pad([[top, _], [before, _]], fill) => {
                to.fill([if let Fill::Constant(value) = fill { value } else { 0.0 }; N]);
                let Some(y) = fill.source(run.y as isize - top, height) else { return };
                let (line, left) = self.row::<N>(y, vector);
                for (to, x) in to.iter_mut().zip(run.columns.clone()) {
                    if let Some(x) = fill.source(x as isize - before, width) {
                        *to = line[x - left];
                    }
                }
            }
            Op::Resize(resize) => {
                let ([above, below], down) = resize.sources(0, height, self.output.sides[0], run.y);
                let ((above, left), (below, _)) = (self.row::<N>(above, vector), self.row::<N>(below, vector));
                if vector == 0 {
                    for (place, x) in first.iter_mut().zip(run.columns.clone()) {
                        let ([a, b], across) = resize.sources(1, width, self.output.sides[1], x);
                        place[..3].copy_from_slice(&[(a - left) as f32, (b - left) as f32, across]);
                    }
                }
                for (to, place) in to.iter_mut().zip(first.iter()) {
                    let (a, b, across) = (place[0] as usize, place[1] as usize, place[2]);
                    let mix = |a: [f32; N], b: [f32; N], share: f32| {
                        std::array::from_fn(|lane| a[lane] + share * (b[lane] - a[lane]))
                    };
                    *to = if resize.nearest.is_some() {
                        above[a]
                    } else {
                        mix(mix(above[a], above[b], across), mix(below[a], below[b], across), down)
                    };
                }
            }
            Op::Pool(reduction, [down, across]) => {
                to.fill([neutral(reduction); N]);
                first.fill([0.0; N]);
                for y in (0..down.kernel).map(|dy| down.source(run.y, dy)).filter(|&y| y < height) {
                    let (line, left) = self.row::<N>(y, vector);
                    for ((sums, count), x) in to.iter_mut().zip(first.iter_mut()).zip(run.columns.clone()) {
                        for x in (0..across.kernel).map(|dx| across.source(x, dx)).filter(|&x| x < width) {
                            combine(reduction, sums, &line[x - left]);
                            count[0] += 1.0;
                        }
                    }
                }
                for (sums, count) in to.iter_mut().zip(first.iter()).filter(|_| reduction == Reduction::Mean) {
                    *sums = sums.map(|sum| sum / count[0]);
                }
            }
            Op::GlobalPool(reduction) => {
                to[0] = [neutral(reduction); N];
                // Row by row, so that no sum grows far past its terms.
                for y in 0..height {
                    let mut sums = [neutral(reduction); N];
                    for values in self.row::<N>(y, vector).0 {
                        combine(reduction, &mut sums, values);
                    }
                    combine(reduction, &mut to[0], &sums);
                }
                to[0] = to[0].map(|sum| if reduction == Reduction::Mean { sum / (height * width) as f32 } else { sum });
            }
        }
    }
}
