//! What an editor takes from a photo: its frame, its metadata, and a result's bytes.

use std::time::Instant;

use rawburn::raw::{Format, Photo, RawError, Settings};
use rawburn::{Net, Region, Request};

use super::fixtures::dng::{Dng, LINEAR, MONOCHROME, X_TRANS};
use super::fixtures::tiff::{Field, Tags, longs, short};
use super::fixtures::{NEUTRAL, PATCHES, Picture, RENDERED, Rgb, Scratch, assert_near, denoised, nets};

fn applied(rows: [Rgb; 3], colour: Rgb) -> Rgb {
    rows.map(|row| row.iter().zip(colour).map(|(weight, value)| weight * value).sum())
}

#[test]
fn a_job_on_a_region_of_a_photos_frame_gives_the_pixels_of_the_whole_photo() {
    let x_trans = nets::x_trans_demosaic().map(|net| nets::on_cpu(&net));
    let (even, uneven): (&[f64], &[f64]) = (&[1024.0; 4], &[1000.0, 1100.0, 1200.0, 1300.0]);
    let mut cases =
        vec![("GBRG", uneven, &*nets::BAYER), (X_TRANS, even, &nets::IDENTITY), (LINEAR, even, &nets::IDENTITY)];
    cases.extend(x_trans.iter().flat_map(|denoiser| [even, uneven].map(|black| (X_TRANS, black, denoiser))));
    let region = Region { x: 21, y: 13, width: 50, height: 31 };
    for (pattern, black, denoiser) in cases {
        let photo = Photo::from_bytes(&Dng { pattern, black: (2, black), ..Dng::default() }.bytes()).unwrap();
        let result = photo.denoise(denoiser, &Settings::new()).unwrap();
        let whole = Picture::of(&result);
        let (input, mut rgb) = (photo.frame_for(denoiser.net()).unwrap(), vec![0.0_f32; 3 * 50 * 31]);
        assert_eq!(input.to_camera().is_some(), denoiser.net().manifest().name == "identity");
        let mut job = denoiser.job(&input.frame(), &Request::new().region(region), &mut rgb).unwrap();
        while !job.advance(Instant::now()).unwrap().is_done() {}
        drop(job);
        for (at, &pixel) in rgb.as_chunks::<3>().0.iter().enumerate() {
            let pixel = input.to_camera().map_or(pixel, |rows| applied(rows, pixel));
            // A result keeps only so much of what lies under black.
            let pixel =
                pixel.map(|value| value.max(-f32::from(result.black()) / f32::from(result.white() - result.black())));
            assert_near(pixel, whole.at(21 + at % 50, 13 + at / 50), 2e-3, pattern);
        }
    }
    let photo = Photo::from_bytes(&Dng { pattern: X_TRANS, ..Dng::default() }.bytes()).unwrap();
    assert!(matches!(photo.frame_for(&Net::shipped()), Err(RawError::NoNetwork { .. })));
}

#[test]
fn the_metadata_names_the_capture_and_develops_the_chart() {
    let exif = Tags::from([
        (33434, Field::Ratios(vec![0.004])),
        (33437, Field::Ratios(vec![2.8])),
        (34855, Field::Shorts(vec![6400, 6400])),
        (36867, Field::Text("2024:06:30 21:15:00")),
        (37386, Field::Ratios(vec![35.0])),
        (42036, Field::Text("Wide 35")),
    ]);
    let root_tags = vec![(274, short(6)), (34665, Field::Directory(4, exif)), (50730, Field::SignedRatios(vec![0.5]))];
    let raw_tags = vec![(50718, Field::Ratios(vec![2.0, 1.0])), (50719, longs([4, 2])), (50720, longs([80, 60]))];
    let file = Dng { root_tags, raw_tags, ..Dng::default() }.bytes();
    let found = Photo::from_bytes(&file).unwrap().metadata();
    let texts = [&found.make, &found.model, &found.lens, &found.taken].map(|text| text.as_deref().unwrap());
    assert_eq!(texts, ["Testing", "Simulated", "Wide 35", "2024:06:30 21:15:00"]);
    let numbers = [found.exposure_seconds, found.f_number, found.iso, found.focal_length_mm];
    assert_eq!(numbers.map(|number| number.unwrap() as f32), [0.004, 2.8, 6400.0, 35.0]);
    assert_eq!((found.orientation, found.crop), (6, Region { x: 4, y: 2, width: 80, height: 60 }));
    assert_eq!((found.pixel_aspect, found.baseline_exposure, found.neutral), (2.0, 0.5, NEUTRAL));
    let picture = Picture::of(&denoised(&file, Settings::new()));
    for (index, patch) in PATCHES.into_iter().enumerate() {
        let camera = picture.at(16 + index % 3 * 32, 16 + index / 3 * 32);
        let balanced = [0, 1, 2].map(|colour| camera[colour] / found.neutral[colour]);
        assert_near(applied(found.to_srgb, balanced), patch, RENDERED, "developed");
    }

    let bare = Dng { pattern: MONOCHROME, root_tags: vec![(274, short(9))], ..Dng::default() };
    let bare = Photo::from_bytes(&bare.bytes()).unwrap().metadata();
    assert_eq!((bare.lens, bare.iso, bare.orientation, bare.neutral), (None, None, 1, [1.0; 3]));
    assert_near(bare.clipping, [1.0; 3], 2e-3, "clipping");
    assert_eq!(bare.crop, Region { x: 0, y: 0, width: 96, height: 64 });
}

#[test]
fn a_stream_gets_the_bytes_of_the_file_or_an_error() {
    let (result, folder) = (denoised(&Dng::default().bytes(), Settings::new()), Scratch::new());
    for format in [Format::Dng, Format::CfaDng, Format::Tiff, Format::Exr, Format::Jpeg, Format::Png] {
        let mut stream = b"before".to_vec();
        result.write_to(&mut stream, format).unwrap();
        let path = folder.save(&result, "result", format);
        assert!(stream[6..] == std::fs::read(path).unwrap(), "{format:?}");
        assert!(matches!(result.write_to(&mut [0; 100][..], format), Err(RawError::Stream(_))));
    }
    let (linear, mut stream) =
        (denoised(&Dng { pattern: LINEAR, ..Dng::default() }.bytes(), Settings::new()), Vec::new());
    assert!(matches!(linear.write_to(&mut stream, Format::CfaDng), Err(RawError::Setting { .. })) && stream.is_empty());
}
