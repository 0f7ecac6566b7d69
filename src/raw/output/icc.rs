//! The ICC profile of sRGB that TIFF and JPEG results carry.

use std::io;

use moxcms::{ColorProfile, Matrix3d, ProfileText, Xyz, Xyzd, adaption_matrix_d};

use crate::raw::colour::Matrix;

/// The white of the connection space, as ICC rounds it.
const D50: Xyz = Xyz { x: 0.964_202_9, y: 1.0, z: 0.824_905_4 };

/// moxcms's own has another D50, a white that is not adapted, no true adaptation matrix, and a tag of a later version.
pub fn srgb_profile() -> io::Result<Vec<u8>> {
    let [x, y, z] = Matrix::SRGB_TO_XYZ.apply([1.0; 3]);
    let (mut profile, adaptation) = (ColorProfile::new_srgb(), adaption_matrix_d(Xyz { x, y, z }, D50));
    (profile.white_point, profile.media_white_point) = (D50.to_xyzd(), Some(D50.to_xyzd()));
    (profile.chromatic_adaptation, profile.cicp) = (Some(adaptation), None);
    let primaries = adaptation.mat_mul(Matrix3d { v: Matrix::SRGB_TO_XYZ.0.map(|row| row.map(f64::from)) });
    [profile.red_colorant, profile.green_colorant, profile.blue_colorant] =
        primaries.transpose().v.map(|[x, y, z]| Xyzd { x, y, z });
    // Tags must begin at multiples of four bytes and moxcms pads none, so each text has an even length.
    [profile.description, profile.copyright] =
        ["sRGB IEC 61966-2.1", "Public domain."].map(|text| Some(ProfileText::PlainString(text.into())));
    let mut bytes = profile.encode().map_err(io::Error::other)?;
    // A fixed date of creation, so that the same photo always gives the same bytes.
    bytes[24..36].copy_from_slice(&[7, 208, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0]);
    Ok(bytes)
}
