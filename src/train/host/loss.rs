//! [`Batch::loss`](crate::train::Batch::loss) of one crop and its gradient, on the host.

use crate::train::batch::{ERROR_FLOOR, GAMMA, SHIFT_WEIGHT, TOE, TOE_SLOPE, UPPER_GAIN};
use crate::train::data::HostBatch;
use crate::train::layout::Layout;

/// The sRGB curve, with its straight toe carried on below zero, and its slope.
fn curve(x: f32) -> (f32, f32) {
    if x < TOE {
        return (x * TOE_SLOPE, TOE_SLOPE);
    }
    let power = x.powf(1.0 / GAMMA);
    (UPPER_GAIN * (power - 1.0) + 1.0, UPPER_GAIN / GAMMA * power / x)
}

fn mix(matrix: &[[f32; 3]; 3], rgb: [f32; 3]) -> [f32; 3] {
    matrix.map(|row| row[0] * rgb[0] + row[1] * rgb[1] + row[2] * rgb[2])
}

/// A crop's answer beside what it should be.
pub struct Crop {
    /// The mean squared error in sRGB.
    pub error: f32,
    /// Each colour's mean error.
    shifts: [f32; 3],
    to_display: [[f32; 3]; 3],
    /// Planar: the slope of the answer by the body's output.
    slopes: Vec<f32>,
    /// For each pixel and colour, the error and the curve's slope.
    pixels: Vec<[(f32, f32); 3]>,
}

impl Crop {
    /// `heads` is the body's planar output, which lies in the middle of the crop.
    pub fn new(
        layout: &Layout,
        mut heads: Vec<f32>,
        [height, width]: [usize; 2],
        batch: &HostBatch,
        member: usize,
    ) -> Self {
        let (to_display, side) = (bytemuck::cast(batch.recipes[member].to_display), batch.side);
        let (clean, mut sums) = (&batch.clean[member * 3 * side * side..], [0.0_f64; 4]);
        let pixel = |index: usize| {
            let answer = [0, 1, 2].map(|colour| {
                let head = &mut heads[colour * height * width + index];
                let value = *head * layout.head_factor;
                let gain = if layout.body().squares { value.abs() } else { 1.0 };
                *head = layout.head_factor * if layout.body().squares { 2.0 * gain } else { 1.0 };
                value * gain
            });
            let at = (index / width + (side - height) / 2) * side + index % width + (side - width) / 2;
            let wanted = mix(&to_display, [0, 1, 2].map(|colour| clean[colour * side * side + at]));
            let shown = mix(&to_display, answer).map(curve);
            [0, 1, 2].map(|colour| {
                let difference = shown[colour].0 - curve(wanted[colour]).0;
                sums[colour] += f64::from(difference);
                sums[3] += f64::from(difference * difference);
                (difference, shown[colour].1)
            })
        };
        let pixels = (0..height * width).map(pixel).collect();
        let [red, green, blue, squares] = sums.map(|sum| (sum / (height * width) as f64) as f32);
        Self { error: squares / 3.0, shifts: [red, green, blue], to_display, slopes: heads, pixels }
    }

    /// The loss is its logarithm.
    pub fn cost(&self) -> f32 {
        self.error + SHIFT_WEIGHT * self.shifts.iter().map(|shift| shift * shift).sum::<f32>() / 3.0 + ERROR_FLOOR
    }

    /// Of the loss by the body's output, times a number that is the same for every crop.
    pub fn into_gradient(mut self) -> Vec<f32> {
        let weight = self.cost().recip();
        let transposed = [0, 1, 2].map(|column| self.to_display.map(|row| row[column]));
        for (index, pixel) in self.pixels.iter().enumerate() {
            let pulls = [0, 1, 2].map(|at| weight * (pixel[at].0 + SHIFT_WEIGHT * self.shifts[at]) * pixel[at].1);
            for (colour, pull) in mix(&transposed, pulls).into_iter().enumerate() {
                self.slopes[colour * self.pixels.len() + index] *= pull;
            }
        }
        self.slopes
    }
}
