//! Which parts of a file are kept.

use crate::Region;

const SMALLEST_SIDE: usize = 32;
/// A picture with more pixels than twice this side squared, or than its share, gives square patches instead.
const PATCH_SIDE: usize = 768;
pub const SMALLEST_PATCH_SIDE: usize = 128;

/// The whole picture if it is small enough, or else patches spread over it. Corners and sides are even.
pub fn regions(width: usize, height: usize, share: usize) -> Result<Vec<Region>, String> {
    if width.min(height) < SMALLEST_SIDE {
        return Err(format!("it has {width} x {height} pixels, and needs {SMALLEST_SIDE} along each side"));
    }
    if width * height <= share.min(2 * PATCH_SIDE.pow(2)) {
        return Ok(vec![Region { x: 0, y: 0, width: width & !1, height: height & !1 }]);
    }
    let side = PATCH_SIDE.min(share.isqrt()).min(width).min(height) & !1;
    let (columns, rows) = (width / side, height / side);
    let count = (share / side.pow(2)).min(columns * rows);
    let corner = |place: usize, places: usize, length: usize| ((2 * place + 1) * length / (2 * places) - side / 2) & !1;
    let patch = |index: usize| {
        let cell = (2 * index + 1) * columns * rows / (2 * count);
        Region {
            x: corner(cell % columns, columns, width),
            y: corner(cell / columns, rows, height),
            width: side,
            height: side,
        }
    };
    Ok((0..count).map(patch).collect())
}
