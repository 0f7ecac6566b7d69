//! The camera's colours, from the tags that describe them.

use super::tiff::{Directory, Value, kind, tag};
pub(super) use crate::colour::{Matrix, srgb_curve};

/// The code of CIE illuminant D65 in EXIF and DNG.
pub(super) const D65: u16 = 21;

/// Illuminant codes from the nearest to D65 to the farthest: D65, D55, D75, daylight, fine, flash, cloudy, D50.
const DAYLIGHTS: [usize; 8] = [21, 20, 22, 1, 9, 4, 10, 23];

const MATRICES: [(u16, u16, u16); 2] = [
    (tag::COLOUR_MATRIX_1, tag::ILLUMINANT_1, tag::CAMERA_CALIBRATION_1),
    (tag::COLOUR_MATRIX_2, tag::ILLUMINANT_2, tag::CAMERA_CALIBRATION_2),
];

impl Matrix {
    pub fn xyz_to_srgb() -> Self {
        Self::SRGB_TO_XYZ.inverse().expect("sRGB's primaries differ")
    }

    /// `None` where the tag is missing or its matrix cannot be undone.
    pub(super) fn read(root: &Directory, tag: u16) -> Option<Self> {
        let values = root.array::<9>(tag)?;
        let matrix = Self(std::array::from_fn(|row| std::array::from_fn(|column| values[row * 3 + column] as f32)));
        matrix.inverse().map(|_| matrix)
    }

    pub(super) fn to_value(self) -> Value {
        Value::fractions(kind::SRATIONAL, self.0.into_iter().flatten().map(f64::from))
    }
}

/// Leaves `root` with a first matrix that can be used and an illuminant for each, as readers ignore any other.
/// A file with no matrix gets `known`'s, and failing that sRGB's.
pub(super) fn complete(root: &mut Directory, known: impl FnOnce(&Directory) -> Directory) {
    for (matrix, illuminant, _) in MATRICES {
        if Matrix::read(root, matrix).is_none() {
            root.remove(&[matrix, illuminant]);
        } else if root.whole(illuminant).unwrap_or(0) == 0 {
            root.set_short(illuminant, D65);
        }
    }
    if !root.has(tag::COLOUR_MATRIX_1) {
        for (from, to) in [(tag::COLOUR_MATRIX_2, tag::COLOUR_MATRIX_1), (tag::ILLUMINANT_2, tag::ILLUMINANT_1)] {
            root.values.remove(&from).into_iter().for_each(|value| root.set(to, value));
        }
    }
    if !root.has(tag::COLOUR_MATRIX_1) {
        root.values.extend(known(root).values);
        root.offer(tag::COLOUR_MATRIX_1, Matrix::xyz_to_srgb().to_value());
        root.offer(tag::ILLUMINANT_1, Value::shorts([D65]));
    }
    if positive(root.array(tag::AS_SHOT_NEUTRAL)).is_none() {
        root.remove(&[tag::AS_SHOT_NEUTRAL]);
    }
}

pub(super) fn positive(values: Option<[f64; 3]>) -> Option<[f32; 3]> {
    let values = values?.map(|value| value as f32);
    values.iter().all(|value| (1e-6..1e6).contains(value)).then_some(values)
}

/// How to read a camera's RGB.
#[derive(Clone, Copy, Debug)]
pub(super) struct Colour {
    /// Under the calibration illuminant nearest to daylight.
    from_xyz: Matrix,
    /// What the camera records for white in this photo, with 1 in its strongest channel.
    pub neutral: [f32; 3],
}

impl Colour {
    /// A photo with no matrix counts as sRGB, and one with no white balance as taken in daylight.
    pub fn read(root: &Directory) -> Self {
        let distance = |illuminant| DAYLIGHTS.iter().position(|&code| root.whole(illuminant) == Some(code));
        let calibrated = MATRICES.into_iter().filter_map(|(matrix, illuminant, calibration)| {
            let balance = Matrix::diagonal(positive(root.array(tag::ANALOG_BALANCE)).unwrap_or([1.0; 3]));
            let calibration = Matrix::read(root, calibration).map_or(balance, |matrix| balance.after(matrix));
            Some((distance(illuminant).unwrap_or(usize::MAX), calibration.after(Matrix::read(root, matrix)?)))
        });
        let from_xyz = calibrated.min_by_key(|(distance, _)| *distance).map(|(_, matrix)| matrix);
        let from_xyz = from_xyz.unwrap_or_else(Matrix::xyz_to_srgb);
        let [x, y] = root.array(tag::AS_SHOT_WHITE_XY).unwrap_or([0.3127, 0.3290]).map(|value| value as f32);
        let seen = from_xyz.apply([x / y, 1.0, (1.0 - x - y) / y]).map(f64::from);
        let neutral = positive(root.array(tag::AS_SHOT_NEUTRAL)).or(positive(Some(seen))).unwrap_or([1.0; 3]);
        let strongest = neutral.into_iter().fold(0.0, f32::max);
        Self { from_xyz, neutral: neutral.map(|value| value / strongest) }
    }

    /// From white-balanced camera RGB to linear sRGB, keeping white.
    pub fn balanced_to_srgb(&self) -> Matrix {
        let from_srgb = self.from_xyz.after(Matrix::SRGB_TO_XYZ);
        let balanced = Matrix::diagonal(from_srgb.apply([1.0; 3]).map(f32::recip)).after(from_srgb);
        balanced.inverse().unwrap_or(Matrix::diagonal([1.0; 3]))
    }

    /// From camera RGB to linear Rec. 2020 with no white balance, and back. Daylight white keeps its level.
    pub fn rec2020(&self) -> (Matrix, Matrix) {
        let back = self.from_xyz.after(Matrix::REC2020_TO_XYZ);
        let level = back.apply([1.0; 3]).into_iter().fold(0.0, f32::max);
        let back = Matrix::diagonal([level.recip(); 3]).after(back);
        back.inverse().map_or((Matrix::diagonal([1.0; 3]), Matrix::diagonal([1.0; 3])), |there| (there, back))
    }
}
