//! TIFF and OpenEXR, for further editing. Both are rendered as they are written, with no second picture in memory.

use std::io::{self, Seek, Write};

use exr::{meta::attribute::Chromaticities, prelude::*};

use super::{
    develop::{View, to_16_bits},
    icc::srgb_profile,
};
use crate::raw::{
    raster::Dimensions,
    tiff::{Directory, Value, tag},
};

const STRIP_ROWS: usize = 16;

pub fn tiff<W: Write + Seek>(view: &View, sink: W) -> io::Result<()> {
    let mut writer = view.tags().begin(sink)?;
    // Uncompressed: deflate is not in TIFF 6, so validators object to it.
    let strips = writer.blocks(view.height.div_ceil(STRIP_ROWS), |strip, (): &mut (), out| {
        out.clear();
        for y in (strip * STRIP_ROWS..view.height).take(STRIP_ROWS) {
            out.extend((0..view.width).flat_map(|x| view.pixel(x, y).map(to_16_bits)).flat_map(u16::to_le_bytes));
        }
    })?;
    let shape = Dimensions { width: view.width, height: view.height, channels: 3 };
    let mut image = Directory::image(shape, 16, tag::RGB, tag::UNCOMPRESSED);
    image.set_strips(STRIP_ROWS, &strips);
    image.set(tag::ICC_PROFILE, Value::undefined(srgb_profile()?));
    let mut tags = view.tags();
    tags.exif.remove(&[tag::PIXEL_WIDTH, tag::PIXEL_HEIGHT]);
    tags.finish(writer, image).map(drop)
}

pub fn exr<W: Write + Seek>(view: &View, sink: W) -> io::Result<()> {
    let tags = view.tags();
    let text = |directory: &Directory, tag| Text::new_or_none(directory.text(tag).filter(|text| !text.is_empty())?);
    let number = |tag| tags.exif.array(tag).map(|[value]| value as f32);
    let mut attributes = LayerAttributes {
        owner: text(&tags.root, tag::COPYRIGHT).or(text(&tags.root, tag::ARTIST)),
        comments: text(&tags.root, tag::DESCRIPTION),
        capture_date: text(&tags.exif, tag::DATE_TIME_ORIGINAL),
        software_name: text(&tags.root, tag::SOFTWARE),
        exposure: number(tag::EXPOSURE_TIME),
        aperture: number(tag::F_NUMBER),
        iso_speed: number(tag::ISO),
        ..LayerAttributes::default()
    };
    // The layer's and the image's go into the same header. Two in one hash map would be written in a random order.
    let named = |name: &str, tag| text(&tags.root, tag).map(|text| (name.into(), AttributeValue::Text(text)));
    attributes.other.extend(named("cameraMake", tag::MAKE));
    let channels = SpecificChannels::rgb(|Vec2(x, y)| <(f32, f32, f32)>::from(view.pixel(x, y)));
    let layer = Layer::new((view.width, view.height), attributes, Encoding::SMALL_LOSSLESS, channels);
    let mut image = Image::from_layer(layer);
    image.attributes.other.extend(named("cameraModel", tag::MODEL));
    let (red, green, blue, white) = (Vec2(0.64, 0.33), Vec2(0.3, 0.6), Vec2(0.15, 0.06), Vec2(0.3127, 0.329));
    image.attributes.chromaticities = Some(Chromaticities { red, green, blue, white });
    image.write().to_buffered(sink).map_err(|error| match error {
        Error::Io(error) => error,
        other => io::Error::other(other),
    })
}
