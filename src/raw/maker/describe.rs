//! What rawler knows of a picture, as DNG tags.

use std::{collections::HashMap, io::Cursor};

use rawler::{
    RawImage,
    decoders::{Camera, RawMetadata},
    formats::tiff::{DirectoryWriter, TiffError, TiffWriter},
    imgop::{Point, Rect, xyz::Illuminant},
    rawimage::RawPhotometricInterpretation,
};

use crate::raw::{
    colour::D65,
    error::{Result, damaged, unsupported},
    filter::{SUPER_CCD, describe_mosaic},
    tags::Tags,
    tiff::{Directory, Value, kind, tag},
};

/// The camera that `root` names, if rawler knows it.
pub fn known_camera(root: &Directory) -> Option<&'static Camera> {
    let key = (root.text(tag::MAKE)?, root.text(tag::MODEL)?, String::new());
    rawler::global_loader().get_cameras().get(&key)
}

/// rawler turns a Super CCD's picture by 45 degrees, after which it would pass for Bayer.
pub fn check_camera(camera: &Camera) -> Result<()> {
    if camera.hints.iter().any(|hint| hint.starts_with("fuji_rotation")) {
        return Err(unsupported(SUPER_CCD));
    }
    Ok(())
}

/// The sensor, its levels, its areas and its colours.
pub fn image(image: &RawImage, tags: &mut Tags) -> Result<()> {
    let camera = &image.camera;
    check_camera(camera)?;
    if ![1, 3].contains(&image.cpp) {
        return Err(unsupported(format!("pictures with {} samples a pixel", image.cpp)));
    }
    let raw = &mut tags.raw;
    let area = image.active_area.unwrap_or(Rect::new(Point::zero(), image.dim()));
    let Point { x, y } = area.p;
    raw.set(tag::ACTIVE_AREA, Value::longs([y, x, y.saturating_add(area.d.h), x.saturating_add(area.d.w)]));
    if let Some(crop) = image.crop_area.filter(|crop| crop.p.x >= x && crop.p.y >= y) {
        raw.set(tag::DEFAULT_CROP_ORIGIN, Value::longs([crop.p.x - x, crop.p.y - y]));
        raw.set(tag::DEFAULT_CROP_SIZE, Value::longs([crop.d.w, crop.d.h]));
    }
    let scale = camera.default_scale.0.map(|[over, under]| f64::from(over) / f64::from(under));
    raw.set(tag::DEFAULT_SCALE, Value::fractions(kind::RATIONAL, scale));

    // rawler counts patterns from the corner of the sensor, and DNG from that of the visible area.
    match &image.photometric {
        RawPhotometricInterpretation::Cfa(mosaic) if mosaic.cfa.is_valid() => {
            let (rows, columns) = (mosaic.cfa.height, mosaic.cfa.width);
            let colour = |site| mosaic.cfa.color_at(y % rows + site / columns, x % columns + site % columns) as u8;
            describe_mosaic(raw, rows, (0..rows * columns).map(colour).collect());
        }
        _ => raw.set_short(tag::PHOTOMETRIC, tag::LINEAR_RAW),
    }
    let black = &image.blacklevel;
    if black.levels.is_empty() || black.levels.len() != black.sample_count() || image.whitelevel.0.is_empty() {
        return Err(damaged("it gives no black or white level"));
    }
    let levels = black.shift(x % black.width, y % black.height).as_vec();
    raw.set(tag::BLACK_SIZE, Value::shorts([black.height as u16, black.width as u16]));
    raw.set(tag::BLACK, Value { kind: kind::FLOAT, bytes: levels.into_iter().flat_map(f32::to_le_bytes).collect() });
    raw.set(tag::WHITE, Value::longs(image.whitelevel.0.iter().map(|&white| white as usize)));

    tags.root.values.extend(matrices(&image.color_matrix).values);
    let neutral = image.wb_coeffs[..3].iter().map(|&gain| f64::from(image.wb_coeffs[1] / gain));
    if neutral.clone().all(f64::is_normal) {
        tags.root.set(tag::AS_SHOT_NEUTRAL, Value::fractions(kind::RATIONAL, neutral));
    }
    Ok(())
}

/// Up to two matrices with their illuminants, D65 last.
fn matrices(known: &HashMap<Illuminant, Vec<f32>>) -> Directory {
    let mut known: Vec<_> = known.iter().map(|(&light, matrix)| (u16::from(light), matrix)).collect();
    known.retain(|(_, matrix)| matrix.len() >= 9 && matrix[9..].iter().all(|&value| value == 0.0));
    known.sort_by_key(|&(light, _)| (light == D65, light));
    let slots = [(tag::COLOUR_MATRIX_1, tag::ILLUMINANT_1), (tag::COLOUR_MATRIX_2, tag::ILLUMINANT_2)];
    let mut root = Directory::default();
    for ((matrix_tag, light_tag), (light, matrix)) in slots.into_iter().zip(&known[known.len().saturating_sub(2)..]) {
        root.set(matrix_tag, Value::fractions(kind::SRATIONAL, matrix[..9].iter().map(|&value| value.into())));
        root.set_short(light_tag, *light);
    }
    root
}

/// The matrices of the camera that `root` names, if rawler has them.
pub fn known_matrices(root: &Directory) -> Directory {
    known_camera(root).map(|camera| matrices(&camera.color_matrix)).unwrap_or_default()
}

/// Adds the EXIF and GPS tags that the file's own directories lacked, such as a lens named from the maker's note.
pub fn metadata(metadata: &RawMetadata, tags: &mut Tags) -> Result<()> {
    let written = || -> Result<Vec<u8>, TiffError> {
        let mut bytes = Cursor::new(Vec::new());
        let mut tiff = TiffWriter::new(&mut bytes)?;
        let (mut root, mut exif) = (DirectoryWriter::new(), DirectoryWriter::new());
        exif.add_untyped_tag(tag::EXIF_VERSION, rawler::formats::tiff::Value::Undefined(b"0232".to_vec()));
        metadata.write_exif_tags(&mut tiff, &mut root, &mut exif)?;
        root.add_untyped_tag(tag::EXIF, exif.build(&mut tiff)?);
        tiff.build(root)?;
        Ok(bytes.into_inner())
    };
    let bytes = written().map_err(|error| damaged(error.to_string()))?;
    let mut found = Tags::from_bytes(&bytes)?;
    metadata.rating.into_iter().for_each(|stars| found.root.set_short(tag::RATING, stars as u16));
    tags.complete_from(found);
    Ok(())
}

pub fn xmp(packet: Vec<u8>, tags: &mut Tags) {
    if !packet.is_empty() {
        tags.root.offer(tag::XMP, Value::bytes(packet));
    }
}

/// The camera's names, where the file's own directories gave none.
pub fn names(image: &RawImage, tags: &mut Tags) {
    tags.root.offer(tag::MAKE, Value::text(&image.make));
    tags.root.offer(tag::MODEL, Value::text(&image.model));
    tags.root.set(tag::UNIQUE_MODEL, Value::text(format!("{} {}", image.clean_make, image.clean_model)));
}
