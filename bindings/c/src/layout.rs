//! [`Layout`]: where the pixels of a caller's buffer lie.

use std::ops::Range;

use rawburn_bindings::{Error, Result};

/// Strides are in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub width: usize,
    pub height: usize,
    pub pixel_bytes: usize,
    pub pixel_stride: usize,
    pub row_stride: usize,
}

impl Layout {
    /// Fills in strides of 0, and checks that the pixels lie apart and within the buffer. Also gives their addresses.
    pub fn placed(mut self, name: &str, data: *const u8, size: usize) -> Result<(Self, Range<usize>)> {
        let Self { width, height, pixel_bytes, .. } = self;
        let refuse = |cause: String| Err(Error::input(format!("`{name}` {cause}")));
        if data.is_null() {
            return refuse("has NULL for its `data`".into());
        }
        if width == 0 || height == 0 {
            return refuse(format!("has no pixels: it is {width}x{height}"));
        }
        if self.pixel_stride == 0 {
            self.pixel_stride = pixel_bytes;
        }
        if self.row_stride == 0 {
            self.row_stride = self.pixel_stride.saturating_mul(width);
        }
        let Self { pixel_stride, row_stride, .. } = self;
        let row_bytes = pixel_stride.saturating_mul(width - 1).saturating_add(pixel_bytes);
        let bytes = row_stride.saturating_mul(height - 1).saturating_add(row_bytes);
        if pixel_stride < pixel_bytes {
            refuse(format!("has a `pixel_stride` of {pixel_stride} bytes, and a pixel takes {pixel_bytes}"))
        } else if row_stride < row_bytes {
            refuse(format!("has a `row_stride` of {row_stride} bytes, and a row takes {row_bytes}"))
        } else if bytes > size.min(isize::MAX as usize) {
            refuse(format!("has a `size` of {size} bytes, and its {width}x{height} pixels and strides take {bytes}"))
        } else {
            Ok((self, data.addr()..data.addr().saturating_add(bytes)))
        }
    }

    pub fn has_packed_pixels(&self) -> bool {
        self.pixel_stride == self.pixel_bytes
    }

    pub fn is_packed(&self) -> bool {
        self.has_packed_pixels() && self.row_stride == self.width * self.pixel_bytes
    }

    /// The offset in bytes of each pixel, in reading order.
    pub fn offsets(self) -> impl Iterator<Item = usize> {
        (0..self.height).flat_map(move |y| (0..self.width).map(move |x| y * self.row_stride + x * self.pixel_stride))
    }
}
