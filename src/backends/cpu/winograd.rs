//! The transforms of Winograd's F(4x4, 3x3): 36 multiplications for a block of 16 outputs, instead of 144.
//!
//! The interpolation points are 0, ±A, ±B and infinity.

use pulp::Simd;

use super::isa::{load, mul_add, store};

/// The side of a block of outputs.
pub(super) const BLOCK: usize = 4;
/// The side of the patch of inputs that a block depends on.
pub(super) const PATCH: usize = BLOCK + 2;
/// The values of a transformed patch, each of which has a matrix product of its own.
pub(super) const POINTS: usize = PATCH * PATCH;

// Nearly reciprocal points round several times less than the textbook's 1 and 2, and all their powers are exact in f32.
const A: f32 = 0.625;
const B: f32 = 1.5;

/// The factors of a kernel's three taps, at each point of one axis.
pub(super) fn kernel_factors() -> [[f64; 3]; PATCH] {
    let finite = [0.0, A, -A, B, -B].map(f64::from);
    std::array::from_fn(|index| {
        let Some(&point) = finite.get(index) else { return [0.0, 0.0, 1.0] };
        let scale: f64 = finite.iter().filter(|&&other| other != point).map(|other| point - other).product();
        [1.0, point, point * point].map(|power| power / scale)
    })
}

/// `factor a + b`.
#[inline(always)]
fn scale_add<S: Simd>(simd: S, factor: f32, a: S::f32s, b: S::f32s) -> S::f32s {
    mul_add(simd, simd.splat_f32s(factor), a, b)
}

/// Three of a line's six points: 0, A and -A, or in the `UPPER` half B, -B and infinity. The halves share no sums.
#[inline(always)]
fn spread_half<S: Simd, const UPPER: bool>(simd: S, [d0, d1, d2, d3, d4, d5]: [S::f32s; PATCH]) -> [S::f32s; 3] {
    let (point, other, [e0, e2, e4]) = if UPPER { (B, A, [d1, d3, d5]) } else { (A, B, [d0, d2, d4]) };
    let end = scale_add(simd, A * A * B * B, e0, scale_add(simd, -A * A - B * B, e2, e4));
    let (even, odd) = (scale_add(simd, -other * other, d2, d4), scale_add(simd, -other * other, d1, d3));
    let (plus, minus) = (scale_add(simd, point, odd, even), scale_add(simd, -point, odd, even));
    if UPPER { [plus, minus, end] } else { [end, plus, minus] }
}

/// What the four middle points give to a line's outputs. The first and last point each add to the output at their end.
#[inline(always)]
fn gather_middle<S: Simd>(simd: S, [m1, m2, m3, m4]: [S::f32s; 4]) -> [S::f32s; BLOCK] {
    let (even_a, odd_a) = (simd.add_f32s(m1, m2), simd.sub_f32s(m1, m2));
    let (even_b, odd_b) = (simd.add_f32s(m3, m4), simd.sub_f32s(m3, m4));
    [
        simd.add_f32s(even_a, even_b),
        scale_add(simd, B, odd_b, simd.mul_f32s(simd.splat_f32s(A), odd_a)),
        scale_add(simd, B * B, even_b, simd.mul_f32s(simd.splat_f32s(A * A), even_a)),
        scale_add(simd, B * B * B, odd_b, simd.mul_f32s(simd.splat_f32s(A * A * A), odd_a)),
    ]
}

#[inline(always)]
unsafe fn load_line<S: Simd>(simd: S, from: *const f32, stride: usize) -> [S::f32s; PATCH] {
    let mut line = [simd.splat_f32s(0.0); PATCH];
    for (index, value) in line.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        *value = unsafe { load::<S>(from.add(index * stride)) };
    }
    line
}

/// Transforms one vector of channels of a patch into its points, `[column][row]`.
///
/// # Safety
/// `patch` must be readable for [`PATCH`] rows and columns, and `points` writable for [`POINTS`] vectors.
#[inline(always)]
pub(super) unsafe fn spread<S: Simd>(
    simd: S,
    patch: *const f32,
    strides: [usize; 2],
    points: *mut f32,
    point_stride: usize,
) {
    // Half the points at a time fit in the registers; reading the patch twice costs less than spilling.
    // SAFETY: the caller's promise.
    unsafe {
        spread_columns::<S, false>(simd, patch, strides, points, point_stride);
        spread_columns::<S, true>(simd, patch, strides, points.add(POINTS / 2 * point_stride), point_stride);
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant indices keep the values in registers")]
unsafe fn spread_columns<S: Simd, const UPPER: bool>(
    simd: S,
    patch: *const f32,
    [row_stride, cell_stride]: [usize; 2],
    mut points: *mut f32,
    point_stride: usize,
) {
    let mut rows = [[simd.splat_f32s(0.0); 3]; PATCH];
    // SAFETY: the promise of `spread`.
    unsafe {
        for y in 0..PATCH {
            rows[y] = spread_half::<S, UPPER>(simd, load_line(simd, patch.add(y * row_stride), cell_stride));
        }
        for x in 0..3 {
            let column = [rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]];
            let halves = [spread_half::<S, false>(simd, column), spread_half::<S, true>(simd, column)];
            for y in 0..PATCH {
                store::<S>(points, halves[y / 3][y % 3]);
                points = points.wrapping_add(point_stride);
            }
        }
    }
}

/// Transforms one vector of channels of the multiplied points into a block, `[row][column]`.
///
/// # Safety
/// `points` must be readable for [`POINTS`] vectors.
#[inline(always)]
pub(super) unsafe fn gather<S: Simd>(simd: S, points: *const f32, point_stride: usize) -> [[S::f32s; BLOCK]; BLOCK] {
    let mut block = [[simd.splat_f32s(0.0); BLOCK]; BLOCK];
    // The outer columns come last, so that the values fit in the registers.
    // SAFETY: the caller's promise.
    unsafe {
        let mut middle = block;
        for (x, column) in middle.iter_mut().enumerate() {
            *column = gather_column(simd, points, x + 1, point_stride);
        }
        for (y, row) in block.iter_mut().enumerate() {
            *row = gather_middle(simd, [middle[0][y], middle[1][y], middle[2][y], middle[3][y]]);
        }
        let first = gather_column(simd, points, 0, point_stride);
        let last = gather_column(simd, points, PATCH - 1, point_stride);
        for (y, row) in block.iter_mut().enumerate() {
            row[0] = simd.add_f32s(row[0], first[y]);
            row[BLOCK - 1] = simd.add_f32s(row[BLOCK - 1], last[y]);
        }
    }
    block
}

#[inline(always)]
unsafe fn gather_column<S: Simd>(simd: S, points: *const f32, x: usize, point_stride: usize) -> [S::f32s; BLOCK] {
    // SAFETY: the promise of `gather`.
    let [first, middle @ .., last] = unsafe { load_line(simd, points.add(x * PATCH * point_stride), point_stride) };
    let [y0, y1, y2, y3] = gather_middle(simd, middle);
    [simd.add_f32s(y0, first), y1, y2, simd.add_f32s(y3, last)]
}
