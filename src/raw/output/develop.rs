//! A plain rendering: the camera's white balance and matrix, its gain maps and baseline exposure, and no tone curve.

use std::{io, sync::LazyLock};

use rayon::prelude::*;

use crate::{
    Region,
    raw::{
        Denoised,
        colour::{Colour, Matrix, srgb_curve},
        dng::Shading,
        memory,
        raster::Count,
        tags::Tags,
        tiff::tag,
    },
};

/// The sRGB curve from and to 16 bits.
static CURVE: LazyLock<Vec<u16>> = LazyLock::new(|| {
    let top = f32::from(u16::MAX);
    (0..=u16::MAX).map(|linear| u16::nearest(srgb_curve(f32::from(linear) / top) * top)).collect()
});

pub fn to_16_bits(linear: f32) -> u16 {
    CURVE[usize::from(u16::nearest(linear * f32::from(u16::MAX)))]
}

pub fn to_8_bits(linear: f32) -> u8 {
    ((u32::from(to_16_bits(linear)) + 128) / 257) as u8
}

/// A part of a picture in linear sRGB, upright and with square pixels.
pub struct View<'a> {
    picture: &'a Denoised,
    part: Region,
    pub width: usize,
    pub height: usize,
    /// Stored pixels for each shown one, across and down the stored picture.
    steps: [f32; 2],
    /// Whether the stored picture is mirrored across, and down, and then transposed.
    turn: [bool; 3],
    shading: Shading,
    gains: [f32; 3],
    matrix: Matrix,
}

impl<'a> View<'a> {
    pub fn new(picture: &'a Denoised, part: Region) -> Self {
        Self::turned(picture, part, picture.tags.root.whole(tag::ORIENTATION).unwrap_or(1))
    }

    /// As DNG wants its previews: not turned.
    pub fn as_stored(picture: &'a Denoised) -> Self {
        Self::turned(picture, picture.shown, 1)
    }

    fn turned(picture: &'a Denoised, part: Region, orientation: usize) -> Self {
        let turn = [[2, 3, 7, 8], [3, 4, 6, 7], [5, 6, 7, 8]].map(|codes| codes.contains(&orientation));
        let aspect = picture.tags.pixel_aspect();
        let steps = [aspect.recip().min(1.0), aspect.min(1.0)];
        let (across, down) = ((part.width as f32 / steps[0]) as usize, (part.height as f32 / steps[1]) as usize);
        let (width, height) = if turn[2] { (down, across) } else { (across, down) };
        let exposure = Matrix::diagonal([picture.tags.baseline_exposure().exp2() as f32; 3]);
        let (gains, matrix) = if picture.channels() == 1 {
            ([1.0; 3], exposure)
        } else {
            let colour = Colour::read(&picture.tags.root);
            (colour.neutral.map(f32::recip), exposure.after(colour.balanced_to_srgb()))
        };
        // A photo has dropped the lists that cannot be read.
        let shading = Shading::read(&picture.tags.raw, picture.shape).unwrap_or_default();
        Self { picture, part, width, height, steps, turn, shading, gains, matrix }
    }

    pub fn tags(&self) -> Tags {
        self.picture.tags.for_picture(self.width, self.height)
    }

    /// Balanced, and cut at the level where the first channel clips, so that clipped light is white.
    #[inline(always)]
    fn stored(&self, x: usize, y: usize) -> [f32; 3] {
        let Denoised { shape, samples, scale, .. } = self.picture;
        let (x, y, last) = (self.part.x + x, self.part.y + y, shape.channels - 1);
        let pixel = &samples[(y * shape.width + x) * shape.channels..][..shape.channels];
        let mut shares = [0, 1, 2].map(|colour| scale.share(pixel[last.min(colour)]));
        if !self.shading.is_empty() {
            shares = self.shaded(x, y, shares);
        }
        [0, 1, 2].map(|colour| (shares[colour] * self.gains[colour]).min(1.0))
    }

    fn shaded(&self, x: usize, y: usize, mut shares: [f32; 3]) -> [f32; 3] {
        let channels = self.picture.shape.channels;
        self.shading.apply(x, y, &mut shares[..channels]);
        [0, 1, 2].map(|colour| shares[colour % channels])
    }

    #[inline]
    pub fn pixel(&self, x: usize, y: usize) -> [f32; 3] {
        self.matrix.apply(self.balanced(x, y))
    }

    /// A shown pixel, still in the camera's colours.
    #[inline(always)]
    fn balanced(&self, x: usize, y: usize) -> [f32; 3] {
        let shown =
            if self.turn[2] { [(y, self.height), (x, self.width)] } else { [(x, self.width), (y, self.height)] };
        let [x, y] = [0, 1].map(|axis| if self.turn[axis] { shown[axis].1 - 1 - shown[axis].0 } else { shown[axis].0 });
        if self.steps == [1.0; 2] { self.stored(x, y) } else { self.stretched(x, y) }
    }

    /// One axis alone is stretched, so two stored pixels are enough.
    fn stretched(&self, x: usize, y: usize) -> [f32; 3] {
        let place = |at: usize, step: f32, side: usize| ((at as f32 + 0.5) * step - 0.5).clamp(0.0, (side - 1) as f32);
        let (x, y) = (place(x, self.steps[0], self.part.width), place(y, self.steps[1], self.part.height));
        let (near, far) = (self.stored(x as usize, y as usize), self.stored(x.ceil() as usize, y.ceil() as usize));
        let weight = x.fract() + y.fract();
        std::array::from_fn(|colour| near[colour] + (far[colour] - near[colour]) * weight)
    }

    /// Fills a row with 8-bit sRGB.
    pub fn row_of_bytes(&self, y: usize, row: &mut [u8]) {
        row.as_chunks_mut().0.iter_mut().enumerate().for_each(|(x, pixel)| *pixel = self.pixel(x, y).map(to_8_bits));
    }

    /// 8-bit sRGB with neither side over `longest`, and its width and height. Each pixel is the mean of four.
    pub fn reduced(&self, longest: usize) -> io::Result<(Vec<u8>, usize, usize)> {
        let longer = self.width.max(self.height);
        let [width, height] = [self.width, self.height].map(|side| (side * longest.min(longer) / longer).max(1));
        let mut bytes: Vec<u8> = memory::zeroed(width * height * 3).map_err(io::Error::other)?;
        let taps = |at: usize, from: usize, to: usize| [1, 3].map(|quarter| (4 * at + quarter) * from / (4 * to));
        let columns: Vec<_> = (0..width).map(|x| taps(x, self.width, width)).collect();
        bytes.par_chunks_mut(width * 3).enumerate().for_each(|(y, row)| {
            let [above, below] = taps(y, self.height, height);
            for (pixel, &[left, right]) in row.as_chunks_mut::<3>().0.iter_mut().zip(&columns) {
                let mut mean = [0.0; 3];
                for (x, y) in [(left, above), (right, above), (left, below), (right, below)] {
                    mean.iter_mut().zip(self.balanced(x, y)).for_each(|(mean, tap)| *mean += tap / 4.0);
                }
                *pixel = self.matrix.apply(mean).map(to_8_bits);
            }
        });
        Ok((bytes, width, height))
    }
}
