//! JPEG and PNG, for looking at and sharing.

use std::io::{self, Write};

use image::{
    ExtendedColorType::Rgb8,
    ImageEncoder,
    codecs::{jpeg::JpegEncoder, png::PngEncoder},
};
use rayon::prelude::*;

use super::{develop::View, icc::srgb_profile};
use crate::raw::{
    memory,
    tags::Tags,
    tiff::{Value, tag},
};

const QUALITY: u8 = 95;

/// A segment, less its length and its name.
const MAX_JPEG_EXIF_BYTES: usize = u16::MAX as usize - 8;

/// The white line between pictures that stand side by side.
const GAP: usize = 8;

/// Views of one size, side by side, and the width of them all.
fn render(views: &[View]) -> io::Result<(Vec<u8>, usize)> {
    let (each, height) = (views[0].width + GAP, views[0].height);
    let width = each * views.len() - GAP;
    let mut bytes = memory::zeroed(width * height * 3).map_err(io::Error::other)?;
    bytes.par_chunks_mut(width * 3).enumerate().for_each(|(y, row)| {
        for (view, part) in views.iter().zip(row.chunks_mut(each * 3)) {
            let (pixels, gap) = part.split_at_mut(view.width * 3);
            view.row_of_bytes(y, pixels);
            gap.fill(u8::MAX);
        }
    });
    Ok((bytes, width))
}

/// The view's EXIF as a small TIFF file, and its XMP packet.
fn metadata(view: &View) -> io::Result<(Vec<u8>, Option<Vec<u8>>)> {
    let mut tags = view.tags();
    let xmp = tags.root.values.remove(&tag::XMP).map(|xmp| xmp.bytes);
    tags.root.remove(&[tag::IPTC]);
    // EXIF demands these of a compressed picture.
    tags.root.set_short(tag::YCBCR_POSITIONING, 1);
    tags.exif.set(tag::COMPONENTS, Value::undefined([1, 2, 3, 0]));
    Ok((tags.to_bytes()?, xmp))
}

/// EXIF that holds nothing but the record of where the picture came from.
fn software_alone(view: &View) -> io::Result<Vec<u8>> {
    Tags { root: view.tags().root.only(&[tag::SOFTWARE]), ..Tags::default() }.to_bytes()
}

pub fn plain_jpeg(pixels: &[u8], width: usize, height: usize, quality: u8) -> io::Result<Vec<u8>> {
    let mut jpeg = Vec::new();
    let encoder = JpegEncoder::new_with_quality(&mut jpeg, quality);
    encoder.write_image(pixels, width as u32, height as u32, Rgb8).map_err(io::Error::other)?;
    Ok(jpeg)
}

pub fn jpeg(view: &View, sink: &mut dyn Write) -> io::Result<()> {
    let (pixels, width) = render(std::slice::from_ref(view))?;
    let jpeg = plain_jpeg(&pixels, width, view.height, QUALITY)?;
    let (mut exif, xmp) = metadata(view)?;
    if exif.len() > MAX_JPEG_EXIF_BYTES {
        log::warn!("{} bytes of EXIF do not fit a JPEG segment", exif.len());
        exif = software_alone(view)?;
    }
    // IPTC travels as Photoshop's resource 0x404, which has an empty name and an even length.
    let iptc = view.tags().root.values.remove(&tag::IPTC).map(|iptc| {
        let len = iptc.bytes.len();
        [&(len as u32).to_be_bytes()[..], &iptc.bytes, &[0][..len % 2]].concat()
    });
    let segments: [(u8, &[u8], _); 4] = [
        (0xe1, b"Exif\0\0", Some(exif)),
        (0xe1, b"http://ns.adobe.com/xap/1.0/\0", xmp),
        (0xe2, b"ICC_PROFILE\0\x01\x01", Some(srgb_profile()?)),
        (0xed, b"Photoshop 3.0\08BIM\x04\x04\0\0", iptc),
    ];
    // They follow the start of the image and its JFIF segment.
    let (front, back) = jpeg.split_at(4 + usize::from(u16::from_be_bytes([jpeg[4], jpeg[5]])));
    sink.write_all(front)?;
    for (marker, name, body) in segments {
        let Some(body) = body else { continue };
        match u16::try_from(2 + name.len() + body.len()) {
            Ok(len) => sink.write_all(&[&[0xff, marker][..], &len.to_be_bytes(), name, &body].concat())?,
            Err(_) => log::warn!("{} bytes of metadata do not fit a JPEG segment", body.len()),
        }
    }
    sink.write_all(back)
}

pub fn png(views: &[View], sink: &mut dyn Write) -> io::Result<()> {
    let (pixels, width) = render(views)?;
    let (exif, xmp) = metadata(&views[0])?;
    let exif = if let [_, .., after] = views { software_alone(after)? } else { exif };
    tagged_png(&pixels, width, exif, xmp, sink)
}

/// 8-bit sRGB in rows of `width` pixels.
pub fn tagged_png(
    pixels: &[u8],
    width: usize,
    exif: Vec<u8>,
    xmp: Option<Vec<u8>>,
    sink: &mut dyn Write,
) -> io::Result<()> {
    /// The signature and the header chunk.
    const FRONT: usize = 33;
    let (mut png, height) = (Vec::new(), pixels.len() / 3 / width);
    PngEncoder::new(&mut png).write_image(pixels, width as u32, height as u32, Rgb8).map_err(io::Error::other)?;
    let xmp = xmp.map(|xmp| [&b"XML:com.adobe.xmp\0\0\0\0\0"[..], &xmp].concat());
    sink.write_all(&png[..FRONT])?;
    for (name, body) in [(b"sRGB", Some(vec![0])), (b"eXIf", Some(exif)), (b"iTXt", xmp)] {
        let Some(body) = body else { continue };
        let mut crc = flate2::Crc::new();
        crc.update(&[&name[..], &body].concat());
        sink.write_all(&[&(body.len() as u32).to_be_bytes()[..], name, &body, &crc.sum().to_be_bytes()].concat())?;
    }
    sink.write_all(&png[FRONT..])
}
