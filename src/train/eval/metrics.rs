//! PSNR and SSIM.

use crate::colour::{Matrix, srgb_curve};

/// Pixels along each edge that are left out, as far as the picture can spare them.
const BORDER: usize = 16;
/// SSIM's window and constants, as Wang, Bovik, Sheikh and Simoncelli define it.
const WINDOW: usize = 11;
const WINDOW_DEVIATION: f64 = 1.5;
const STABILISERS: [f64; 2] = [1e-4, 9e-4];

/// A picture in sRGB, from 0 to 1.
#[derive(Debug)]
pub struct Shown {
    pub pixels: Vec<[f32; 3]>,
    pub width: usize,
}

impl Shown {
    /// Develops a picture, without its border.
    pub fn new(pixels: &[[f32; 3]], width: usize, to_display: Matrix) -> Self {
        let height = pixels.len() / width;
        let border = BORDER.min(width.min(height) / 4);
        let inner =
            pixels.chunks(width).skip(border).take(height - 2 * border).flat_map(|row| &row[border..width - border]);
        let pixels = inner.map(|&pixel| to_display.apply(pixel).map(|value| srgb_curve(value.clamp(0.0, 1.0))));
        Self { pixels: pixels.collect(), width: width - 2 * border }
    }

    /// At most 100 dB.
    pub fn psnr(&self, clean: &Self) -> f64 {
        let pairs = self.pixels.as_flattened().iter().zip(clean.pixels.as_flattened());
        let error = pairs.map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>() / (3 * self.pixels.len()) as f64;
        -10.0 * error.max(1e-10).log10()
    }

    pub fn ssim(&self, clean: &Self) -> f64 {
        let luma = |pixel: &[f32; 3]| f64::from(0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2]);
        let pairs = self.pixels.iter().map(luma).zip(clean.pixels.iter().map(luma));
        let moments: Vec<[f64; 4]> = pairs.map(|(a, b)| [a, b, a * a + b * b, a * b]).collect();
        let weights: [f64; WINDOW] =
            std::array::from_fn(|at| (-((at as f64 - 5.0) / WINDOW_DEVIATION).powi(2) / 2.0).exp());
        let total: f64 = weights.iter().sum();
        let blur = |values: &[[f64; 4]], first: usize, step: usize| -> [f64; 4] {
            std::array::from_fn(|moment| {
                (0..WINDOW).map(|at| weights[at] * values[first + at * step][moment]).sum::<f64>() / total
            })
        };
        let columns = self.width + 1 - WINDOW;
        let rows: Vec<[f64; 4]> =
            moments.chunks(self.width).flat_map(|row| (0..columns).map(|x| blur(row, x, 1))).collect();
        let count = rows.len() - (WINDOW - 1) * columns;
        let similarity = |[a, b, squares, product]: [f64; 4]| {
            let ([level, contrast], means) = (STABILISERS, a * a + b * b);
            (2.0 * a * b + level) * (2.0 * (product - a * b) + contrast)
                / ((means + level) * (squares - means + contrast))
        };
        (0..count).map(|at| similarity(blur(&rows, at, columns))).sum::<f64>() / count as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picture(value: impl Fn(usize) -> f32) -> Shown {
        Shown { pixels: (0..32 * 24).map(|at| [value(at); 3]).collect(), width: 32 }
    }

    #[test]
    fn psnr_and_ssim_have_their_worked_values() {
        let (grey, lighter) = (picture(|_| 0.5), picture(|_| 0.6));
        assert!((lighter.psnr(&grey) - 20.0).abs() < 1e-4);
        assert!((grey.ssim(&grey) - 1.0).abs() < 1e-9);
        assert!((lighter.ssim(&grey) - 0.6001 / 0.6101).abs() < 1e-6);
        // A checker has the grey's mean in every window, and a variance of 0.01.
        let checker = picture(|at| if (at + at / 32) % 2 == 0 { 0.4 } else { 0.6 });
        assert!((checker.ssim(&grey) - 9e-4 / 0.0109).abs() < 1e-5);
    }
}
