//! Writes a DNG: a thumbnail in the first directory, and under it the raw picture and a JPEG preview.

use std::io::{self, Seek, Write};

use super::{compact::Curve, develop::View, tiles::Tiles, viewing};
use crate::raw::{
    Denoised,
    dng::{big_tables, needed_version},
    filter::describe_mosaic,
    raster::Dimensions,
    tags::Tags,
    tiff::{Directory, Value, Writer, kind, tag},
};

const THUMBNAIL_SIDE: usize = 256;
const PREVIEW_SIDE: usize = 1024;
const PREVIEW_QUALITY: u8 = 85;

/// In a small photo the previews are much of the file, so a compact one has these shares of their sides.
const COMPACT_THUMBNAIL: f32 = 0.5;
const COMPACT_PREVIEW: f32 = 0.625;

/// About what the directories take that are written here.
const OWN_TAG_BYTES: usize = 1500;

/// The oldest version that has opcodes and floats, and so every tag that is written here by name.
const VERSION: [u8; 4] = [1, 4, 0, 0];
const NEWEST_VERSION: [u8; 4] = [1, 7, 1, 0];

/// The bytes, width and height of each.
struct Previews {
    jpeg: (Vec<u8>, usize, usize),
    thumbnail: (Vec<u8>, usize, usize),
}

impl Previews {
    fn new(view: &View, jpeg_side: usize, thumbnail_side: usize) -> io::Result<Self> {
        let (bytes, width, height) = view.reduced(jpeg_side)?;
        let jpeg = (viewing::plain_jpeg(&bytes, width, height, PREVIEW_QUALITY)?, width, height);
        Ok(Self { jpeg, thumbnail: view.reduced(thumbnail_side)? })
    }
}

pub fn write<W: Write + Seek>(picture: &Denoised, mosaic: bool, sink: W) -> io::Result<()> {
    let mut writer = picture.tags.begin(sink)?;
    let view = View::as_stored(picture);
    let (grid, longer) = (Tiles::new(picture, mosaic), view.width.max(view.height));
    let (raw, previews) = if picture.compact {
        let side = |usual: usize, share: f32| (usual.min(longer) as f32 * share).ceil() as usize;
        let previews =
            Previews::new(&view, side(PREVIEW_SIDE, COMPACT_PREVIEW), side(THUMBNAIL_SIDE, COMPACT_THUMBNAIL))?;
        let Tags { root, raw, exif, gps, .. } = &picture.tags;
        let tags = [root, raw, exif, gps].into_iter().flat_map(|directory| directory.values.values());
        let tags = OWN_TAG_BYTES + 8 * grid.count() + tags.map(|value| 12 + value.bytes.len()).sum::<usize>();
        let (jpeg, thumbnail) = (previews.jpeg.0.len(), previews.thumbnail.0.len());
        // A JPEG grows at least as fast as its side.
        let usual = (jpeg as f32 / COMPACT_PREVIEW + thumbnail as f32 / COMPACT_THUMBNAIL.powi(2)) as usize;
        let bytes = |curve: Option<&Curve>| tags + grid.likely_bytes(curve) + curve.map_or(usual, |_| jpeg + thumbnail);
        (write_raw(picture, &grid, Some(Curve::fit(picture.scale, bytes)), &mut writer), Ok(previews))
    } else {
        let mut previews = None;
        let raw = rayon::in_place_scope(|scope| {
            scope.spawn(|_| previews = Some(Previews::new(&view, PREVIEW_SIDE, THUMBNAIL_SIDE)));
            write_raw(picture, &grid, None, &mut writer)
        });
        (raw, previews.expect("a scope waits for its tasks"))
    };
    let (raw, Previews { jpeg: (jpeg, width, height), thumbnail }) = (raw?, previews?);

    let mut preview = write_preview(&mut writer, &jpeg, width, height, tag::JPEG)?;
    preview.set(tag::YCBCR_COEFFICIENTS, Value::fractions(kind::RATIONAL, [0.299, 0.587, 0.114]));
    preview.set(tag::YCBCR_SUBSAMPLING, Value::shorts([1, 1]));
    preview.set_short(tag::YCBCR_POSITIONING, 1);
    let range = [0.0, 255.0, 128.0, 255.0, 128.0, 255.0];
    preview.set(tag::REFERENCE_BLACK_WHITE, Value::fractions(kind::RATIONAL, range));
    let below = [writer.directory(&raw)?, writer.directory(&preview)?];

    let (bytes, width, height) = thumbnail;
    let mut root = write_preview(&mut writer, &bytes, width, height, tag::UNCOMPRESSED)?;
    root.set(tag::SUB_IFDS, Value::longs(below));
    let tags = &picture.tags;
    let stated = tags.root.array::<4>(tag::DNG_VERSION).map_or(VERSION, |version| version.map(|part| part as u8));
    let needed = backward_version(tags);
    root.set(tag::DNG_VERSION, Value::bytes(stated.clamp(VERSION, NEWEST_VERSION).max(needed)));
    root.set(tag::DNG_BACKWARD_VERSION, Value::bytes(needed));
    root.values.extend(big_tables::write(&tags.root, &mut writer)?.map(|offsets| (tag::BIG_TABLE_OFFSETS, offsets)));
    if !tags.root.has(tag::UNIQUE_MODEL) {
        root.set(tag::UNIQUE_MODEL, tags.root.get(tag::MODEL).cloned().unwrap_or(Value::text("Unknown camera")));
    }
    if !tags.root.whole(tag::ORIENTATION).is_some_and(|code| (1..=8).contains(&code)) {
        root.set_short(tag::ORIENTATION, 1);
    }
    tags.finish(writer, root).map(drop)
}

/// The oldest version whose readers render the picture rightly. They pass over every other tag that is newer than them.
fn backward_version(tags: &Tags) -> [u8; 4] {
    const CUSTOM_LIGHT: usize = 255;
    const HDR_OUTPUT: usize = 2;
    let lists = [tag::OPCODES_2, tag::OPCODES_3].map(|tag| tags.raw.get(tag).map(needed_version));
    let lights = [tag::ILLUMINANT_1, tag::ILLUMINANT_2, tag::ILLUMINANT_3].map(|tag| tags.root.whole(tag));
    let is_hdr = tags.root.whole(tag::COLORIMETRIC_REFERENCE) == Some(HDR_OUTPUT);
    let colours = [lights.contains(&Some(CUSTOM_LIGHT)).then_some([1, 6, 0, 0]), is_hdr.then_some([1, 7, 0, 0])];
    lists.into_iter().chain(colours).flatten().fold([1, 1, 0, 0], Ord::max)
}

fn write_preview<W: Write + Seek>(
    writer: &mut Writer<W>,
    bytes: &[u8],
    width: usize,
    height: usize,
    compression: u16,
) -> io::Result<Directory> {
    const SRGB: usize = 2;
    let photometric = if compression == tag::JPEG { tag::YCBCR } else { tag::RGB };
    let mut image = Directory::image(Dimensions { width, height, channels: 3 }, 8, photometric, compression);
    image.set_long(tag::NEW_SUBFILE_TYPE, 1);
    image.set_long(tag::PREVIEW_COLOUR_SPACE, SRGB);
    image.set_strips(height, &[(writer.data(bytes)?, bytes.len())]);
    Ok(image)
}

fn write_raw<W: Write + Seek>(
    picture: &Denoised,
    grid: &Tiles,
    curve: Option<Curve>,
    writer: &mut Writer<W>,
) -> io::Result<Directory> {
    let (&Tiles { mosaic, shape, width, height, .. }, visible) = (grid, picture.height());
    let tiles =
        writer.blocks(grid.count(), |index, scratch, out| grid.encode(index, 1, curve.as_ref(), scratch, out))?;

    let mut raw = Directory::image(shape, 16, tag::LINEAR_RAW, tag::JPEG);
    raw.values.extend(picture.tags.raw.values.clone());
    if mosaic {
        describe_mosaic(&mut raw, picture.filter.period(), picture.filter.pattern());
    }
    if shape.height > visible {
        raw.set(tag::ACTIVE_AREA, Value::longs([0, 0, visible, shape.width]));
        raw.set(tag::MASKED_AREAS, Value::longs([visible, 0, shape.height, shape.width]));
    }
    raw.set_long(tag::TILE_WIDTH, width);
    raw.set_long(tag::TILE_HEIGHT, height);
    raw.set(tag::TILE_OFFSETS, Value::longs(tiles.iter().map(|tile| tile.0)));
    raw.set(tag::TILE_BYTES, Value::longs(tiles.iter().map(|tile| tile.1)));
    // 1 x 1 is the default, but RawTherapee misreads three levels if it is stated, and an X-Trans level if it is not.
    if shape.channels == 1 {
        raw.set(tag::BLACK_SIZE, Value::shorts([1, 1]));
    }
    raw.values.extend(curve.map(|curve| (tag::LINEARIZATION, Value::shorts(curve.table))));
    raw.set(tag::BLACK, Value::shorts(vec![picture.black(); shape.channels]));
    raw.set(tag::WHITE, Value::shorts(vec![picture.white(); shape.channels]));
    Ok(raw)
}
