//! The sheet of crops.

use image::{ImageFormat, Rgb, RgbImage};

use super::metrics::Shown;

/// The pictures that are shown at each level.
pub const PICTURES: usize = 3;
const SIDE: usize = 192;
const GAP: usize = 4;

/// The middle of a picture.
pub fn crop(picture: &Shown) -> Shown {
    let height = picture.pixels.len() / picture.width;
    let (columns, rows) = (SIDE.min(picture.width), SIDE.min(height));
    let lines = picture.pixels.chunks(picture.width).skip((height - rows) / 2).take(rows);
    Shown {
        pixels: lines.flat_map(|line| &line[(picture.width - columns) / 2..][..columns]).copied().collect(),
        width: columns,
    }
}

pub fn png(rows: &[Vec<Shown>]) -> Vec<u8> {
    let length = |crops: usize| (crops * (SIDE + GAP) + GAP) as u32;
    let mut sheet = RgbImage::from_pixel(length(rows[0].len()), length(rows.len()), Rgb([255; 3]));
    for (row, crops) in rows.iter().enumerate() {
        for (column, crop) in crops.iter().enumerate() {
            for (at, pixel) in crop.pixels.iter().enumerate() {
                let (x, y) = (length(column) + (at % crop.width) as u32, length(row) + (at / crop.width) as u32);
                sheet.put_pixel(x, y, Rgb(pixel.map(|value| (value * 255.0).round() as u8)));
            }
        }
    }
    let mut bytes = std::io::Cursor::new(Vec::new());
    sheet.write_to(&mut bytes, ImageFormat::Png).expect("memory takes any picture");
    bytes.into_inner()
}
