//! Colour matrices, and the sRGB curve.

/// Three rows that take one colour space to another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix(pub [[f32; 3]; 3]);

impl Matrix {
    pub const SRGB_TO_XYZ: Self =
        Self([[0.412_456, 0.357_576, 0.180_438], [0.212_673, 0.715_152, 0.072_175], [0.019_334, 0.119_192, 0.950_304]]);
    pub const REC2020_TO_XYZ: Self =
        Self([[0.636_958, 0.144_617, 0.168_881], [0.262_700, 0.677_998, 0.059_302], [0.0, 0.028_073, 1.060_985]]);

    #[cfg(feature = "train-pictures")]
    pub fn srgb_to_rec2020() -> Self {
        Self::REC2020_TO_XYZ.inverse().expect("Rec. 2020's primaries differ").after(Self::SRGB_TO_XYZ)
    }

    pub fn diagonal(values: [f32; 3]) -> Self {
        Self(std::array::from_fn(|row| std::array::from_fn(|column| if row == column { values[row] } else { 0.0 })))
    }

    #[inline]
    pub fn apply(&self, colour: [f32; 3]) -> [f32; 3] {
        self.0.map(|row| row[0] * colour[0] + row[1] * colour[1] + row[2] * colour[2])
    }

    /// Applies `first`, then `self`.
    pub fn after(self, first: Self) -> Self {
        Self(self.0.map(|row| std::array::from_fn(|column| (0..3).map(|k| row[k] * first.0[k][column]).sum())))
    }

    pub fn inverse(self) -> Option<Self> {
        let at = |row: usize, column: usize| f64::from(self.0[row % 3][column % 3]);
        let cofactor = |r: usize, c: usize| at(r + 1, c + 1) * at(r + 2, c + 2) - at(r + 1, c + 2) * at(r + 2, c + 1);
        let determinant: f64 = (0..3).map(|column| at(0, column) * cofactor(0, column)).sum();
        let inverse =
            std::array::from_fn(|row| std::array::from_fn(|column| (cofactor(column, row) / determinant) as f32));
        // No camera's matrix comes near this bound, in either direction.
        inverse.iter().chain(&self.0).flatten().all(|value: &f32| value.abs() < 1e4).then_some(Self(inverse))
    }
}

/// The sRGB transfer curve, from linear light.
pub(crate) fn srgb_curve(linear: f32) -> f32 {
    if linear <= 0.003_130_8 { linear * 12.92 } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}
