//! What each operator does to a map's shape, which cells it reads, and how it answers a change of scale.

use std::ops::Range;

use super::conv::{Conv, Window};
use super::op::{Alignment, Binary, Fill, Op, Resize, Unary};
use super::peak::peak;

/// The most for a window's span, stride or padding, a pad, and a resize's factor.
const LONGEST_REACH: usize = 1024;
/// A map's side is at most this many times the input's, and its terms stay far from overflow.
const LARGEST_SCALE: usize = 64;
const LARGEST_TERM: usize = 1 << 20;

/// A map's side, for an input whose side `n` is on the grid: `n * up / down + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub up: usize,
    pub down: usize,
    pub offset: isize,
}

impl Extent {
    /// That of a map that was pooled globally.
    const ONE_CELL: Self = Self { up: 0, down: 1, offset: 1 };

    pub fn side(self, input: usize) -> isize {
        (input * self.up / self.down) as isize + self.offset
    }

    pub fn is_global(self) -> bool {
        self.up == 0
    }

    fn plus(self, cells: isize) -> Self {
        Self { offset: self.offset + cells, ..self }
    }

    /// Rounds down.
    fn times(self, up: usize, down: usize) -> Self {
        let (offset, up, down) =
            ((self.offset * up as isize).div_euclid(down as isize), self.up * up, self.down * down);
        Self { up: up / gcd(up, down), down: down / gcd(up, down), offset }
    }

    fn under(self, window: Window) -> Self {
        self.plus(window.before as isize + window.after - window.span() as isize).times(1, window.stride).plus(1)
    }

    fn spread(self, window: Window) -> Self {
        self.plus(-1).times(window.stride, 1).plus(window.span() as isize - window.before as isize - window.after)
    }
}

pub(super) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MapShape {
    pub channels: usize,
    /// Down, then across.
    pub extents: [Extent; 2],
}

impl MapShape {
    pub fn is_global(&self) -> bool {
        self.extents.iter().all(|extent| extent.is_global())
    }

    /// Cells for each cell of a large input.
    pub fn density(&self) -> f64 {
        self.extents.iter().map(|extent| extent.up as f64 / extent.down as f64).product()
    }
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}

fn finite<'a>(values: impl IntoIterator<Item = &'a f32>) -> Result<(), String> {
    require(peak(values.into_iter().copied()).is_finite(), || "has a weight or bias that is not finite".into())
}

fn within_reach(sizes: impl IntoIterator<Item = usize>) -> Result<(), String> {
    let fault = || format!("has a window, stride, pad or factor of more than {LONGEST_REACH}");
    require(sizes.into_iter().all(|size| size <= LONGEST_REACH), fault)
}

pub(super) fn check_windows(windows: &[Window; 2]) -> Result<(), String> {
    windows.iter().try_for_each(|&window @ Window { kernel, stride, dilation, before, after }| {
        require(kernel.min(stride).min(dilation) > 0, || "has a kernel, stride or dilation of 0".into())?;
        within_reach([kernel, stride, dilation, before, after.unsigned_abs()])?;
        within_reach([window.span()])
    })
}

fn check_conv(conv: &Conv, channels: usize) -> Result<(), String> {
    check_windows(&conv.window)?;
    require(conv.inputs == channels, || format!("reads {} channels but is given {channels}", conv.inputs))?;
    require(conv.outputs > 0, || "has no outputs".into())?;
    let divides =
        conv.groups > 0 && conv.inputs.is_multiple_of(conv.groups) && conv.outputs.is_multiple_of(conv.groups);
    require(divides, || format!("has {} groups, which do not divide its channels", conv.groups))?;
    let sizes = (conv.outputs * conv.fan_in(), conv.outputs);
    require((conv.weights.len(), conv.bias.len()) == sizes, || "has weights or biases of the wrong shape".into())?;
    finite(conv.weights.iter().chain(&conv.bias))
}

impl Op {
    /// The shape of the result, or what is wrong. Backends rely on all that this checks.
    pub(super) fn shape(&self, inputs: &[MapShape]) -> Result<MapShape, String> {
        let whole = MapShape { channels: 0, extents: [Extent { up: 1, down: 1, offset: 0 }; 2] };
        let (MapShape { channels, extents }, other) =
            (*inputs.first().unwrap_or(&whole), inputs.last().unwrap_or(&whole));
        let each = |rule: &dyn Fn(Extent, usize) -> Extent| [0, 1].map(|axis| rule(extents[axis], axis));
        let per_channel = |values: &[f32]| {
            require(values.len() == channels, || format!("has {} values for {channels} channels", values.len()))?;
            finite(values)
        };
        let same_sides = |holds: bool| require(holds, || "joins maps whose sides differ".into());
        let (channels, extents) = match self {
            Self::Input(planes) => (*planes, extents),
            Self::Conv(conv) => {
                check_conv(conv, channels)?;
                let rule = if conv.transposed { Extent::spread } else { Extent::under };
                (conv.outputs, each(&|extent, axis| rule(extent, conv.window[axis])))
            }
            Self::Pool(_, windows) => {
                check_windows(windows)?;
                let touches = |window: &Window| window.before.max(window.after.unsigned_abs()) < window.span();
                require(windows.iter().all(touches), || "has a window that holds only padding".into())?;
                (channels, each(&|extent, axis| extent.under(windows[axis])))
            }
            Self::Resize(Resize { factors, .. }) => {
                within_reach(factors.concat())?;
                (channels, each(&|extent, axis| extent.times(factors[axis][0], factors[axis][1])))
            }
            &Self::DepthToSpace(block) => {
                within_reach([block])?;
                let divides = block > 0 && channels.is_multiple_of(block * block);
                require(divides, || format!("has the block size {block}, which does not suit {channels} channels"))?;
                (channels / (block * block), each(&|extent, _| extent.times(block, 1)))
            }
            &Self::SpaceToDepth(block) => {
                within_reach([block])?;
                let divides = block > 0 && extents.iter().all(|extent| extent.offset % block as isize == 0);
                require(divides, || format!("has the block size {block}, which does not divide its map's sides"))?;
                (channels * block * block, each(&|extent, _| extent.times(1, block)))
            }
            Self::Concat => same_sides(extents == other.extents).map(|()| (channels + other.channels, extents))?,
            Self::Gather(list) => {
                require(list.iter().all(|&at| at < channels), || format!("reads past its {channels} channels"))?;
                (list.len(), extents)
            }
            Self::Pad(pads, fill) => {
                within_reach(pads.as_flattened().iter().map(|pad| pad.unsigned_abs()))?;
                if let Fill::Constant(value) = fill {
                    finite([value])?;
                }
                (channels, each(&|extent, axis| extent.plus(pads[axis][0] + pads[axis][1])))
            }
            Self::Unary(Unary::LeakyRelu(slope)) => finite([slope]).map(|()| (channels, extents))?,
            Self::Unary(Unary::Clip(low, high)) => finite([low, high]).map(|()| (channels, extents))?,
            Self::Unary(_) => (channels, extents),
            Self::Binary(_) => {
                let one_cell = [Extent::ONE_CELL; 2];
                same_sides(extents == other.extents || [extents, other.extents].contains(&one_cell))?;
                let fits = channels == other.channels || channels.min(other.channels) == 1;
                require(fits, || format!("joins maps of {channels} and {} channels", other.channels))?;
                (channels.max(other.channels), if extents == one_cell { other.extents } else { extents })
            }
            Self::Affine { scale, shift } => {
                per_channel(scale).and(per_channel(shift)).map(|()| (channels, extents))?
            }
            Self::PRelu(slopes) => per_channel(slopes).map(|()| (channels, extents))?,
            Self::Reduce(_) => (1, extents),
            Self::GlobalPool(_) => (channels, [Extent::ONE_CELL; 2]),
            Self::Normalise { epsilon, .. } => finite([epsilon]).map(|()| (channels, extents))?,
            Self::Gate { epsilon } => {
                require(channels.is_multiple_of(2), || format!("cannot halve {channels} channels"))?;
                finite([epsilon]).map(|()| (channels / 2, extents))?
            }
        };
        require(channels > 0, || "gives no channels".into())?;
        for Extent { up, down, offset } in extents {
            let bounded = up <= LARGEST_SCALE * down && up.max(down).max(offset.unsigned_abs()) <= LARGEST_TERM;
            require(bounded, || {
                format!("gives a map of more than {LARGEST_SCALE} times the input's side, or a tiny one")
            })?;
            require(up > 0 || offset == 1, || "changes the size of a globally pooled map".into())?;
        }
        Ok(MapShape { channels, extents })
    }

    /// Whether a cell's value depends on its neighbours alone, and not on the size of the map.
    pub fn is_local(&self) -> bool {
        !matches!(self, Self::GlobalPool(_) | Self::Resize(Resize { alignment: Alignment::Corners, .. }))
    }

    /// Along one axis, the cells of its input that these of its output lie over, padding included.
    pub fn reach(&self, axis: usize, Range { start, end }: Range<isize>) -> Range<isize> {
        let last = end - 1;
        let signed = |window: Window| [window.stride, window.before, window.span()].map(|size| size as isize);
        let under = |[stride, before, span]: [isize; 3]| start * stride - before..last * stride - before + span;
        match self {
            Self::Conv(conv) if conv.transposed => {
                let [stride, before, span] = signed(conv.window[axis]);
                let end = (last + before).div_euclid(stride) + 1;
                ((start + before - span).div_euclid(stride) + 1).min(end - 1)..end
            }
            Self::Conv(conv) => under(signed(conv.window[axis])),
            Self::Pool(_, windows) => under(signed(windows[axis])),
            Self::Resize(resize) => {
                let alignment = if self.is_local() { resize.alignment } else { Alignment::HalfPixel };
                let [a, b, d] = Resize { alignment, ..*resize }.line(axis, 0, 0);
                (a * start + b).div_euclid(d)..(a * last + b).div_euclid(d) + 1 + isize::from(resize.nearest.is_none())
            }
            &Self::DepthToSpace(block) => start.div_euclid(block as isize)..last.div_euclid(block as isize) + 1,
            &Self::SpaceToDepth(block) => under(signed(Window::blocks(block))),
            Self::Pad(pads, _) => start - pads[axis][0]..end - pads[axis][0],
            _ => start..end,
        }
    }

    /// The cells that it really reads from a map of this side; at least one.
    pub fn reads(&self, axis: usize, cells: Range<usize>, side: usize) -> Range<usize> {
        if !self.is_local() {
            return 0..side;
        }
        let (Range { mut start, mut end }, side) =
            (self.reach(axis, cells.start as isize..cells.end as isize), side as isize);
        if matches!(self, Self::Pad(_, Fill::Reflect)) {
            (start, end) = (start.min(2 * side - 1 - end), end.max(1 - start));
        }
        let start = start.clamp(0, side - 1);
        start as usize..end.clamp(start + 1, side) as usize
    }

    /// If each input is multiplied by `k` to the power of its degree, the power of `k` that the result is multiplied by.
    pub(super) fn degree(&self, inputs: &[f32]) -> Option<f32> {
        let (first, second) = (*inputs.first().unwrap_or(&1.0), *inputs.last().unwrap_or(&1.0));
        let homogeneous = |holds: bool| (holds || first == 0.0).then_some(first);
        match self {
            Self::Conv(conv) => homogeneous(!conv.has_bias()),
            Self::Pad(_, Fill::Constant(value)) => homogeneous(*value == 0.0),
            Self::Affine { shift, .. } => homogeneous(shift.iter().all(|&shift| shift == 0.0)),
            Self::Unary(Unary::LeakyRelu(_) | Unary::Abs) => Some(first),
            Self::Unary(Unary::Sqrt | Unary::SignedRoot) => Some(first / 2.0),
            Self::Unary(Unary::SignedSquare) => Some(first * 2.0),
            Self::Unary(Unary::Reciprocal) => Some(-first),
            Self::Unary(Unary::Sign) | Self::Normalise { .. } => Some(0.0),
            Self::Unary(_) => homogeneous(false),
            Self::Binary(Binary::Mul) => Some(first + second),
            Self::Binary(Binary::Div) => Some(first - second),
            _ => (first == second).then_some(first),
        }
    }

    /// Multiplications and additions for each value of the result, if it is done directly.
    pub fn flop_per_value(&self) -> f64 {
        match self {
            Self::Conv(conv) if conv.transposed => {
                (2 * conv.fan_in()) as f64 / (conv.window[0].stride * conv.window[1].stride) as f64
            }
            Self::Conv(conv) => (2 * conv.fan_in()) as f64,
            _ => 0.0,
        }
    }
}
