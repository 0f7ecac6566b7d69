//! The implicit matrix product. All units of a cube stage a patch; then each plane multiplies its rows of it.

use cubecl::cmma::{Matrix, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;
use half::f16;

use super::blueprint::{Blueprint, Patch};

/// Eight f16 values, as the widest load that every Vulkan device has.
pub(super) type Word = Vector<u32, Const<4>>;

/// A word whose first f16 is 1 has this as its first u32.
const F16_ONE: u32 = 0x3c00;

/// A map, and where a patch of it begins, one pixel up and left of `(y, x)`.
#[derive(CubeType)]
pub(super) struct Window {
    pub height: usize,
    pub width: usize,
    pub y: usize,
    pub x: usize,
    /// How many patches deep the map is. A patch past these is 1 in its first channel outside the map, and 0 elsewhere.
    pub patches: usize,
}

/// What a plane reads: the patch from this row and column on, and the weights from this word on.
#[derive(CubeType)]
pub(super) struct Share {
    /// False for the spare planes of a device whose planes came out narrower than its widest.
    pub active: bool,
    pub row: usize,
    pub column: usize,
    pub weights: usize,
}

/// `rows` x `columns` accumulators that begin as the biases from `at` on.
#[cube]
pub(super) fn biased(
    biases: &[f32],
    at: usize,
    #[comptime] columns: usize,
    #[comptime] plan: Blueprint,
) -> Sequence<Matrix<f32>> {
    let f = comptime![plan.fragment];
    let mut sums = Sequence::new();
    #[unroll]
    for index in 0..comptime![plan.rows * columns] {
        let start = at + comptime![index % columns * f];
        // SAFETY: the load on the next line fills it.
        let mut sum =
            unsafe { Matrix::<f32>::uninitialized(MatrixIdent::Accumulator, f, f, f, MatrixLayout::Undefined) };
        // With no stride, every pixel gets the same row.
        cmma::load_with_layout(&mut sum, &biases[start..start + f], 0, MatrixLayout::RowMajor);
        sums.push(sum);
    }
    sums
}

/// A fragment whose rows begin at word `at`, `pitch` words apart.
#[cube]
fn fragment(
    words: &[Word],
    at: usize,
    #[comptime] pitch: usize,
    #[comptime] ident: MatrixIdent,
    #[comptime] f: usize,
) -> Matrix<f16> {
    let layout = comptime![if ident == MatrixIdent::A { MatrixLayout::RowMajor } else { MatrixLayout::ColMajor }];
    // SAFETY: the load on the next line fills it.
    let mut matrix = unsafe { Matrix::<f16>::uninitialized(ident, f, f, f, layout) };
    cmma::load(&mut matrix, &words[at..at + 1], comptime![4 * pitch as u32]);
    matrix
}

/// Adds the staged patch times its weights to a plane's sums. Each row is loaded once for all its vertical taps.
#[cube]
pub(super) fn multiply(
    stage: &[Word],
    weights: &[Word],
    share: &Share,
    weights_at: usize,
    sums: &Sequence<Matrix<f32>>,
    #[comptime] patch: Patch,
    #[comptime] plan: Blueprint,
) {
    let f = comptime![plan.fragment];
    let count = sums.len();
    let columns = comptime![count / plan.rows];
    let pitch = comptime![patch.pixel_words()];
    #[unroll]
    for pass in 0..comptime![patch.depth * patch.taps_x * plan.split()] {
        let dx = comptime![pass / plan.split() % patch.taps_x];
        let word = comptime![pass / (plan.split() * patch.taps_x) * 2 + pass % plan.split()];
        let mut taps = Sequence::<Matrix<f16>>::new();
        #[unroll]
        for tap in 0..comptime![patch.taps_y * columns] {
            let at = weights_at + comptime![(pass * patch.taps_y * columns + tap) * f * f / 8];
            taps.push(fragment(weights, at, comptime![f / 8], MatrixIdent::B, f));
        }
        let first = (share.row * comptime![patch.width] + staged_column(share.column + dx, patch)) * pitch;
        #[unroll]
        for row in 0..comptime![(plan.rows - 1) * patch.step + patch.taps_y] {
            let pixels = fragment(stage, first + comptime![row * patch.width * pitch + word], pitch, MatrixIdent::A, f);
            #[unroll]
            for tap in 0..comptime![patch.taps_y * columns] {
                let dy = comptime![tap / columns];
                if comptime![row >= dy && (row - dy) % patch.step == 0 && (row - dy) / patch.step < plan.rows] {
                    let sum = sums.index(comptime![(row - dy) / patch.step * columns + tap % columns]);
                    cmma::execute(&pixels, taps.index(tap), sum, sum);
                }
            }
        }
    }
}

#[cube]
fn staged_column(x: usize, #[comptime] patch: Patch) -> usize {
    if comptime![patch.step == 2] { x % 2 * comptime![patch.width / 2] + x / 2 } else { x }
}

/// Which word of a patch an item is: its block, row, column and half of the block.
#[cube]
fn locate(item: usize, #[comptime] patch: Patch) -> (usize, usize, usize, usize) {
    let line = item / comptime![2 * patch.width];
    (line / comptime![patch.height], line % comptime![patch.height], item / 2 % comptime![patch.width], item % 2)
}

/// Loads this unit's words of the patch at depth `index`.
#[cube]
fn fetch(
    map: &[Word],
    window: &Window,
    index: usize,
    held: &mut Array<Word>,
    #[comptime] patch: Patch,
    #[comptime] units: usize,
) {
    let block_words = window.height * window.width * 2;
    #[unroll]
    for turn in 0..comptime![patch.items().div_ceil(units)] {
        let item = min(comptime![turn * units] + UNIT_POS as usize, comptime![patch.items() - 1]);
        let (block, row, column, half) = locate(item, patch);
        // Above and left of the map these wrap round, and so compare as outside too.
        let (y, x) = (window.y + row - 1, window.x + column - 1);
        let mut word = Word::new(0u32);
        let mut wanted = y < window.height && x < window.width;
        if comptime![patch.taps_y == 2] {
            word.insert(0usize, select(index == window.patches && !wanted && block + half == 0, F16_ONE, 0u32));
            wanted = wanted && index < window.patches;
        }
        if wanted {
            word = map[index * comptime![patch.depth] * block_words
                + (block * block_words + (y * window.width + x) * 2 + half)];
        }
        held[turn] = word;
    }
}

#[cube]
fn put(stage: &mut [Word], held: &Array<Word>, #[comptime] patch: Patch, #[comptime] units: usize) {
    #[unroll]
    for turn in 0..comptime![patch.items().div_ceil(units)] {
        let item = comptime![turn * units] + UNIT_POS as usize;
        let (block, row, column, half) = locate(item, patch);
        if item < comptime![patch.items()] {
            let pixel = row * comptime![patch.width] + staged_column(column, patch);
            stage[pixel * comptime![patch.pixel_words()] + block * 2 + half] = held[turn];
        }
    }
}

/// Adds `count` patches of a map, one behind the other, to the sums.
#[cube]
#[allow(clippy::too_many_arguments, clippy::collapsible_if)]
pub(super) fn accumulate(
    stage: &mut [Word],
    map: &[Word],
    window: &Window,
    count: usize,
    weights: &[Word],
    share: &Share,
    sums: &Sequence<Matrix<f32>>,
    #[comptime] patch: Patch,
    #[comptime] plan: Blueprint,
) {
    let units = comptime![plan.units()];
    let mut held = Array::<Word>::new(comptime![patch.items().div_ceil(units)]);
    if comptime![plan.prefetch] {
        fetch(map, window, 0, &mut held, patch, units);
    }
    for index in 0..count {
        if comptime![!plan.prefetch] {
            fetch(map, window, index, &mut held, patch, units);
        }
        sync_cube();
        put(stage, &held, patch, units);
        sync_cube();
        if comptime![plan.prefetch] {
            if index + 1 < count {
                fetch(map, window, index + 1, &mut held, patch, units);
            }
        }
        if share.active {
            let at = share.weights + index * comptime![patch.depth * patch.weight_words(&plan)];
            multiply(&*stage, weights, share, at, sums, patch, plan);
        }
    }
}
