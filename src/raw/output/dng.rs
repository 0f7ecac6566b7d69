//! Writes a DNG: a thumbnail in the first directory, and under it the raw picture and a JPEG preview.

use std::io::{self, Seek, Write};

use super::{develop::View, viewing};
use crate::{
    Region,
    raw::{
        Denoised,
        dng::{big_tables, needed_version},
        filter::describe_mosaic,
        ljpeg::Encoder,
        raster::Dimensions,
        tags::Tags,
        tiff::{Directory, Value, Writer, kind, tag},
    },
};

/// The side of a tile, whose differences then fit a core's second-level cache.
const TILE: usize = 256;

/// darktable ignores the black level of a picture with three channels, which turns its shadows magenta, but it does
/// measure black in masked margins. So this many rows of black lie below the visible area.
const MASKED_ROWS: usize = 2;

const THUMBNAIL_SIDE: usize = 256;
const PREVIEW_SIDE: usize = 1024;
const PREVIEW_QUALITY: u8 = 85;

/// The oldest version that has opcodes and floats, and so every tag that is written here by name.
const VERSION: [u8; 4] = [1, 4, 0, 0];
const NEWEST_VERSION: [u8; 4] = [1, 7, 1, 0];

pub fn write<W: Write + Seek + Send>(picture: &Denoised, mosaic: bool, sink: W) -> io::Result<()> {
    let mut writer = picture.tags.begin(sink)?;
    let view = View::as_stored(picture);
    let preview = || {
        let (bytes, width, height) = view.reduced(PREVIEW_SIDE)?;
        io::Result::Ok((viewing::plain_jpeg(&bytes, width, height, PREVIEW_QUALITY)?, width, height))
    };
    let (raw, preview) = rayon::join(|| write_raw(picture, mosaic, &mut writer), preview);
    let (raw, (jpeg, width, height)) = (raw?, preview?);

    let mut preview = write_preview(&mut writer, &jpeg, width, height, tag::JPEG)?;
    preview.set(tag::YCBCR_COEFFICIENTS, Value::fractions(kind::RATIONAL, [0.299, 0.587, 0.114]));
    preview.set(tag::YCBCR_SUBSAMPLING, Value::shorts([1, 1]));
    preview.set_short(tag::YCBCR_POSITIONING, 1);
    let range = [0.0, 255.0, 128.0, 255.0, 128.0, 255.0];
    preview.set(tag::REFERENCE_BLACK_WHITE, Value::fractions(kind::RATIONAL, range));
    let below = [writer.directory(&raw)?, writer.directory(&preview)?];

    let (bytes, width, height) = view.reduced(THUMBNAIL_SIDE)?;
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

fn write_raw<W: Write + Seek + Send>(
    picture: &Denoised,
    mosaic: bool,
    writer: &mut Writer<W>,
) -> io::Result<Directory> {
    let (channels, visible) = (if mosaic { 1 } else { picture.channels() }, picture.height());
    let masked = if channels == 3 { MASKED_ROWS } else { 0 };
    let shape = Dimensions { width: picture.width(), height: visible + masked, channels };
    let black_row = vec![picture.black(); shape.width * 3];
    let (width, height) = (tile_width(shape.width, mosaic), shape.height.next_multiple_of(16).min(TILE));
    let across = shape.width.div_ceil(width);
    let encode = |index: usize, (encoder, sites): &mut (Encoder, Vec<u16>), out: &mut Vec<u8>| {
        let (x, y) = (index % across * width, index / across * height);
        let tile = Region { x, y, width: width.min(shape.width - x), height: height.min(shape.height - y) };
        let rows = (0..tile.height)
            .map(|row| picture.samples.get(picture.shape.span(tile, row)).unwrap_or(&black_row[..tile.width * 3]));
        if !mosaic {
            return encoder.encode(rows, width, height, shape.channels, out);
        }
        sites.clear();
        for (y, row) in (y..).zip(rows) {
            let colours: [usize; 6] = std::array::from_fn(|column| picture.filter.colour(x + column, y));
            sites.extend(
                row.as_chunks::<3>().0.iter().zip(colours.iter().cycle()).map(|(pixel, &colour)| pixel[colour]),
            );
        }
        // As two components, each site is predicted from one of its own colour.
        encoder.encode(sites.chunks(tile.width), width / 2, height, 2, out);
    };
    let tiles = writer.blocks(across * shape.height.div_ceil(height), encode)?;

    let mut raw = Directory::image(shape, 16, tag::LINEAR_RAW, tag::JPEG);
    raw.values.extend(picture.tags.raw.values.clone());
    if mosaic {
        describe_mosaic(&mut raw, picture.filter.period(), picture.filter.pattern());
    }
    if masked > 0 {
        raw.set(tag::ACTIVE_AREA, Value::longs([0, 0, visible, shape.width]));
        raw.set(tag::MASKED_AREAS, Value::longs([visible, 0, shape.height, shape.width]));
    }
    raw.set_long(tag::TILE_WIDTH, width);
    raw.set_long(tag::TILE_HEIGHT, height);
    raw.set(tag::TILE_OFFSETS, Value::longs(tiles.iter().map(|tile| tile.0)));
    raw.set(tag::TILE_BYTES, Value::longs(tiles.iter().map(|tile| tile.1)));
    // 1 x 1 is the default, but RawTherapee misreads three levels if it is stated, and an X-Trans level if it is not.
    if channels == 1 {
        raw.set(tag::BLACK_SIZE, Value::shorts([1, 1]));
    }
    raw.set(tag::BLACK, Value::shorts(vec![picture.black(); shape.channels]));
    raw.set(tag::WHITE, Value::shorts(vec![picture.white(); shape.channels]));
    Ok(raw)
}

/// LibRaw misreads a picture of one tile that is wider than it, and a mosaic that is exactly two tiles wide.
fn tile_width(width: usize, mosaic: bool) -> usize {
    let tile = width.div_ceil(2).next_multiple_of(16).min(TILE);
    if mosaic && 2 * tile == width { tile + 16 } else { tile }
}
