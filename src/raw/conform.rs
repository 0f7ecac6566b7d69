//! Drops the tags for which Adobe's reader would refuse a whole file. Phones and converters write them, and other
//! readers pass over them, as rawburn does. Each has a default that then holds.

use super::{
    colour::{Matrix, positive},
    raster::Dimensions,
    tags::Tags,
    tiff::{Directory, Order, tag},
};

const CALIBRATIONS: [u16; 3] = [tag::CAMERA_CALIBRATION_1, tag::CAMERA_CALIBRATION_2, 52530];
const FORWARD_MATRICES: [u16; 3] = [50964, 50965, 52532];

/// A forward matrix must take white to D50, within this much.
const D50: [f32; 3] = [0.9642, 1.0, 0.8249];
const D50_TOLERANCE: f32 = 0.01;

/// Whether a tag belongs to the third calibration: its illuminant, its matrices and its table of hues.
fn is_third(tag: u16) -> bool {
    matches!(tag, tag::ILLUMINANT_3..=52532 | tag::ILLUMINANT_DATA_3 | 52537 | 52538)
}

/// Whether a tag counts the camera's colours: matrices, balances, illuminants and tables of hues.
fn is_about_colours(tag: u16) -> bool {
    matches!(tag, tag::COLOUR_MATRIX_1..=tag::AS_SHOT_WHITE_XY | tag::ILLUMINANT_1 | tag::ILLUMINANT_2 | 50937..=50939)
        || FORWARD_MATRICES.contains(&tag)
        || is_third(tag)
}

/// For a result of this size, once the tags are sorted into their directories.
pub(super) fn drop_invalid(tags: &mut Tags, shape: Dimensions) {
    let before = tags.root.values.len();
    drop_invalid_colours(&mut tags.root, shape.channels);
    if shape.channels == 3 && tags.root.values.len() < before {
        tags.lost.push("a part of its colour calibration is not valid, and is left out".into());
    }
    drop_invalid_sizes(&mut tags.raw, shape);
    for (directory, tag) in [(&mut tags.raw, tag::GAIN_TABLE_MAP), (&mut tags.root, tag::GAIN_TABLE_MAP_2)] {
        if directory.get(tag).is_some_and(|map| is_whole_gain_table(tag, &map.bytes) != Some(true)) {
            directory.remove(&[tag]);
            tags.lost.push("its profile's gain table is cut short".into());
        }
    }
}

fn drop_invalid_colours(root: &mut Directory, channels: usize) {
    let has_three = Matrix::read(root, tag::COLOUR_MATRIX_2).and(Matrix::read(root, tag::COLOUR_MATRIX_3)).is_some();
    root.values.retain(|&tag, _| if channels == 1 { !is_about_colours(tag) } else { has_three || !is_third(tag) });
    let singular: Vec<u16> = CALIBRATIONS.into_iter().filter(|&tag| Matrix::read(root, tag).is_none()).collect();
    root.remove(&singular);
    if positive(root.array(tag::ANALOG_BALANCE)).is_none() {
        root.remove(&[tag::ANALOG_BALANCE]);
    }
    let keeps_white = |matrix: Matrix| {
        matrix.apply([1.0; 3]).into_iter().zip(D50).all(|(value, white)| (value - white).abs() < D50_TOLERANCE)
    };
    if FORWARD_MATRICES.into_iter().any(|tag| root.has(tag) && !Matrix::read(root, tag).is_some_and(keeps_white)) {
        root.remove(&FORWARD_MATRICES);
    }
}

fn drop_invalid_sizes(raw: &mut Directory, shape: Dimensions) {
    let origin = raw.array(tag::DEFAULT_CROP_ORIGIN).or((!raw.has(tag::DEFAULT_CROP_ORIGIN)).then_some([0.0; 2]));
    let fits = |(origin, size): ([f64; 2], [f64; 2])| {
        let sides = [shape.width, shape.height].map(|side| side as f64);
        (0..2).all(|axis| origin[axis] >= 0.0 && size[axis] >= 1.0 && origin[axis] + size[axis] <= sides[axis])
    };
    let is_user_crop = |[top, left, bottom, right]: [f64; 4]| {
        [(top, bottom), (left, right)].into_iter().all(|(from, to)| 0.0 <= from && from < to && to <= 1.0)
    };
    let checks: [(&[u16], bool); 4] = [
        (
            &[tag::DEFAULT_CROP_ORIGIN, tag::DEFAULT_CROP_SIZE],
            origin.zip(raw.array(tag::DEFAULT_CROP_SIZE)).is_some_and(fits),
        ),
        (&[tag::DEFAULT_USER_CROP], raw.array(tag::DEFAULT_USER_CROP).is_some_and(is_user_crop)),
        (&[tag::DEFAULT_SCALE], raw.array(tag::DEFAULT_SCALE).is_some_and(|[across, down]| across.min(down) > 0.0)),
        (&[tag::BEST_QUALITY_SCALE], raw.array(tag::BEST_QUALITY_SCALE).is_some_and(|[scale]| scale >= 1.0)),
    ];
    checks.into_iter().filter(|(_, is_valid)| !is_valid).for_each(|(tags, _)| raw.remove(tags));
}

/// Whether it holds as many gains as its header says.
fn is_whole_gain_table(tag: u16, bytes: &[u8]) -> Option<bool> {
    let word = |at: usize| Some(Order::Little.number(bytes.get(at..at + 4)?) as usize);
    let (header, size) = if tag == tag::GAIN_TABLE_MAP { (64, 4) } else { (80, *[1, 2, 2, 4].get(word(64)?)?) };
    let gains = word(0)?.checked_mul(word(4)?)?.checked_mul(word(40)?)?;
    Some(gains > 0 && gains.checked_mul(size)? <= bytes.len().checked_sub(header)?)
}
