//! Reshapes and transposes of a map. They move no data: a view only remembers where each axis came from, until a node
//! reads it. By then it must amount to a shuffle of channels, depth-to-space or space-to-depth.

use super::constant::count;
use crate::graph::{NodeId, Op};

pub(super) const BATCH: usize = 0;
pub(super) const CHANNELS: usize = 1;
pub(super) const ROWS: usize = 2;
pub(super) const COLUMNS: usize = 3;

/// Which of the map's axes each of a view's is.
pub(super) type Order = [usize; 4];
pub(super) const NCHW: Order = [BATCH, CHANNELS, ROWS, COLUMNS];
pub(super) const NHWC: Order = [BATCH, ROWS, COLUMNS, CHANNELS];

/// A digit of an index along one of the map's axes.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Digit {
    axis: usize,
    stride: usize,
    size: usize,
}

#[derive(Clone, Debug)]
pub(super) struct View {
    pub node: NodeId,
    /// The map's own, at the size for which the graph is being read.
    sides: [usize; 4],
    /// Each axis as its digits, the slowest first. One of size 1 has none.
    axes: Vec<Vec<Digit>>,
}

fn size(digits: &[Digit]) -> usize {
    digits.iter().fold(1, |size, digit| size.saturating_mul(digit.size))
}

/// Joins the neighbours that count on from each other.
fn joined(digits: impl IntoIterator<Item = Digit>) -> Vec<Digit> {
    let mut joined: Vec<Digit> = Vec::new();
    for digit in digits {
        match joined.last_mut() {
            Some(last) if last.axis == digit.axis && last.stride == digit.stride * digit.size => {
                *last = Digit { size: last.size * digit.size, ..digit };
            }
            _ => joined.push(digit),
        }
    }
    joined
}

impl View {
    pub fn new(node: NodeId, sides: [usize; 4], order: Order) -> Self {
        let whole =
            |axis: usize| Vec::from_iter((sides[axis] > 1).then_some(Digit { axis, stride: 1, size: sides[axis] }));
        Self { node, sides, axes: order.map(whole).into() }
    }

    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|digits| size(digits)).collect()
    }

    pub fn transposed(&self, permutation: &[usize]) -> Self {
        Self { axes: permutation.iter().map(|&axis| self.axes[axis].clone()).collect(), ..*self }
    }

    /// `None` if the new axes cut across the map's.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let (mut left, mut axes) = (joined(self.axes.concat()), Vec::new());
        for &side in shape.iter().rev() {
            let mut digits = Vec::new();
            while size(&digits) < side {
                let (digit, lacking) = (left.pop()?, side / size(&digits));
                let taken = digit.size.min(lacking);
                if taken == 1 || !digit.size.is_multiple_of(taken) {
                    return None;
                }
                left.extend((taken < digit.size).then_some(Digit {
                    stride: digit.stride * taken,
                    size: digit.size / taken,
                    ..digit
                }));
                digits.insert(0, Digit { size: taken, ..digit });
            }
            axes.insert(0, digits);
        }
        (left.is_empty() && count(shape) == count(&self.sides)).then_some(Self { axes, ..*self })
    }

    /// The map with its channels last, if the view only reshapes that.
    pub fn unflattened(&self) -> Option<Self> {
        let whole = Self::new(self.node, self.sides, NHWC);
        (joined(self.axes.concat()) == whole.axes.concat()).then_some(whole)
    }

    /// The order of the map's axes, if the view has them all whole.
    pub fn order(&self) -> Option<Order> {
        let mut unplaced = NCHW.into_iter().filter(|&axis| self.sides[axis] == 1);
        let place = |digits: &Vec<Digit>| match joined(digits.clone())[..] {
            [] => unplaced.next(),
            [digit] if digit.size == self.sides[digit.axis] => Some(digit.axis),
            _ => None,
        };
        self.axes.iter().map(place).collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    /// The operators that turn the map into the view.
    pub fn shuffles(&self) -> Option<[Op; 3]> {
        let [batch, channels, rows, columns] = &self.axes.iter().map(|it| joined(it.clone())).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        // The slowest digit of a side is the map's own, as far as space-to-depth leaves it. The others are channels.
        let split = |digits: &[Digit], axis: usize| match *digits {
            [first, ref rest @ ..] if first.axis == axis => {
                (first.stride * first.size == self.sides[axis]).then(|| (first.stride, rest.to_vec()))
            }
            _ => Some((self.sides[axis], digits.to_vec())),
        };
        let ((gathered, dy), (across, dx)) = (split(rows, ROWS)?, split(columns, COLUMNS)?);
        let digits = [&channels[..], &dy, &dx].concat();
        let batch_is_whole = batch.iter().all(|digit| digit.axis == BATCH) && size(batch) == self.sides[BATCH];
        if gathered != across || size(&dy) != size(&dx) || !batch_is_whole || size(&digits) > 1 << 20 {
            return None;
        }
        let list = digits.iter().fold(vec![0], |list, digit| {
            let stride = digit.stride * gathered.pow((COLUMNS - digit.axis) as u32);
            list.into_iter().flat_map(|first| (0..digit.size).map(move |at| first + at * stride)).collect()
        });
        Some([Op::SpaceToDepth(gathered), Op::Gather(list), Op::DepthToSpace(size(&dy))])
    }
}
