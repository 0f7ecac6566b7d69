//! Corrects what rawler 0.8 says of a picture, where LibRaw or exiftool know better.

use rawler::{
    CFA, RawImage,
    imgop::{Dim2, Point, Rect},
    rawimage::{RawPhotometricInterpretation, WhiteLevel},
};

use super::note;
use crate::raw::{
    source::Source,
    tags::Tags,
    tiff::{Value, kind, tag},
};

/// The makers whose files list black for red, the two greens and blue, which rawler takes for the sites in their order.
const BLACK_BY_COLOUR: [&str; 8] =
    ["Canon", "Leica", "Nikon", "Olympus", "OM Digital Solutions", "Panasonic", "Pentax", "Sony"];

/// Sony's M and S sizes state the white of the mosaic that they were made from.
const SONY_SMALL_WHITE: u32 = 17536;

/// The DC120's JPEG mode doubles the range, and rawler then gives the white of its other mode.
const DC120_JPEG_WHITE: u32 = 510;

/// A white or a default crop that `tags` has from the file outranks rawler's. The crop counts from the sensor's corner.
pub fn correct(image: &mut RawImage, source: &Source, tags: &mut Tags) {
    let is_small_sony = image.clean_make == "Sony" && image.cpp == 3;
    let is_dc120_jpeg = image.clean_model == "DC120" && tags.raw.whole(tag::COMPRESSION) == Some(tag::JPEG.into());
    let highest_black = image.blacklevel.as_vec().into_iter().fold(0.0, f32::max);
    let stated =
        tags.raw.whole(tag::WHITE).map(|white| white as u32).filter(|&white| white as f32 > 2.0 * highest_black);
    if let Some(white) =
        stated.or(is_small_sony.then_some(SONY_SMALL_WHITE)).or(is_dc120_jpeg.then_some(DC120_JPEG_WHITE))
    {
        image.whitelevel = WhiteLevel(vec![white; image.cpp]);
    }
    if let Some(([x, y], [w, h])) = tags.raw.array(tag::DEFAULT_CROP_ORIGIN).zip(tags.raw.array(tag::DEFAULT_CROP_SIZE))
    {
        image.crop_area = Some(Rect::new(Point::new(x as usize, y as usize), Dim2::new(w as usize, h as usize)));
    }
    tags.raw.remove(&[tag::DEFAULT_CROP_ORIGIN, tag::DEFAULT_CROP_SIZE]);

    if ["Olympus", "OM Digital Solutions"].contains(&image.clean_make.as_str()) {
        correct_olympus_pattern(image, tags);
    }
    if BLACK_BY_COLOUR.contains(&image.clean_make.as_str()) {
        sort_blacks(image);
    }

    let [red, green, blue, _] = image.wb_coeffs;
    if is_small_sony {
        mark_balanced(image, note::sony_gains(source).unwrap_or([1.0; 3]), tags);
    } else if image.model == "NIKON D1"
        // rawler takes the balance out of three-colour pictures.
        || image.cpp == 1 && note::is_multiple_exposure(&image.clean_make, tags) == Some(true)
    {
        mark_balanced(image, [red, green, blue], tags);
    }
}

/// High-resolution shots have another pattern than the camera's others, and rawler gives them the usual one.
fn correct_olympus_pattern(image: &mut RawImage, tags: &Tags) {
    let RawPhotometricInterpretation::Cfa(mosaic) = &mut image.photometric else { return };
    let stated = tags.exif.get(tag::EXIF_CFA_PATTERN).and_then(|value| value.bytes.get(4..));
    let letters = |codes: &[u8]| codes.iter().map(|&code| "RGB".chars().nth(code.into())).collect::<Option<String>>();
    let stated = stated.and_then(letters).filter(|name| ["RGGB", "GRBG", "GBRG", "BGGR"].contains(&name.as_str()));
    mosaic.cfa = stated.map_or_else(|| image.camera.cfa.clone(), |name| CFA::new(&name));
}

fn sort_blacks(image: &mut RawImage) {
    let RawPhotometricInterpretation::Cfa(mosaic) = &image.photometric else { return };
    let Some(red) = (0..4).find(|site| mosaic.cfa.color_at(site / 2, site % 2) == 0) else { return };
    if red == 0 || image.blacklevel.levels.len() != 4 || mosaic.cfa.width != 2 {
        return;
    }
    // Where the file gave none, rawler has measured them by site.
    let counts = image.pixels_u16();
    let measured = RawImage::calc_black_levels(&mosaic.cfa, &image.blackareas, image.width, image.height, counts);
    if measured.as_ref() != Some(&image.blacklevel) {
        image.blacklevel.levels = (0..4).map(|site| image.blacklevel.levels[site ^ red]).collect();
    }
}

/// For data that the camera has multiplied by these gains. DNG calls them the analog balance, and needs them to read
/// the camera's matrices.
fn mark_balanced(image: &mut RawImage, gains: [f32; 3], tags: &mut Tags) {
    let gains = gains.map(|gain| f64::from(gain / gains[1]));
    if gains.iter().all(|gain| (0.01..100.0).contains(gain)) {
        tags.root.set(tag::ANALOG_BALANCE, Value::fractions(kind::RATIONAL, gains));
    }
    image.wb_coeffs = [1.0; 4];
}
