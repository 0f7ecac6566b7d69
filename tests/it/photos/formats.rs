//! Each format of result, as others read it.

use std::io::Read;

use rawburn::{
    Region,
    raw::{Format, Photo, Sensor, Settings},
};

use super::fixtures::{
    PATCHES, Picture, RENDERED, Scratch, assert_near, chart, denoised,
    dng::{Dng, LINEAR, MONOCHROME, X_TRANS},
    nets, noisy,
    programs::{self, RAWBURN},
    seen,
    tiff::{self, Field, longs, short},
};

#[test]
fn three_readers_render_both_kinds_of_dng_in_the_charts_colours() {
    let scratch = Scratch::new();
    let light = |x, y| chart(x / 4, y / 4);
    for (pattern, format) in [("GRBG", Format::Dng), ("GRBG", Format::CfaDng), (X_TRANS, Format::CfaDng)] {
        let file = Dng { pattern, width: 384, height: 256, light: &light, margin: (3, 1), ..Dng::default() }.bytes();
        let path = scratch.save(&denoised(&file, Settings::new()), "a.dng", format);
        let readers = [
            ("LibRaw", programs::libraw as fn(&_) -> _),
            ("darktable", programs::darktable),
            ("RawTherapee", programs::rawtherapee),
        ];
        for (name, reader) in readers {
            let Some(picture) = reader(&path) else { continue };
            picture.assert_chart(|srgb| srgb, RENDERED, &format!("{pattern} as {format:?} by {name}"));
        }
    }
}

#[test]
fn a_dng_holds_exactly_the_result_at_any_size() {
    let scratch = Scratch::new();
    for (pattern, width, height) in [("RGGB", 531, 255), (LINEAR, 257, 256), (MONOCHROME, 33, 270)] {
        let file =
            Dng { pattern, width, height, light: &|x, y| noisy(chart(x, y), 400.0, x, y), ..Dng::default() }.bytes();
        let result = denoised(&file, Settings::new().strength(0.0));
        let path = scratch.save(&result, "a.dng", Format::Dng);
        let theirs = rawler::decode_file(&path).unwrap();
        let area = theirs.active_area.map_or(theirs.dim(), |area| area.d);
        assert_eq!((area.w, area.h), (width, height));
        assert!(theirs.pixels_u16().starts_with(result.samples()), "{pattern}");
        assert_eq!(
            (theirs.blacklevel.as_vec()[0], theirs.whitelevel.0[0]),
            (result.black().into(), result.white().into())
        );
        assert!(scratch.read("a.dng") == std::fs::read(scratch.save(&result, "b.dng", Format::Dng)).unwrap());
    }
}

#[test]
fn libraw_reads_both_kinds_of_dng_whatever_their_width() {
    let (scratch, level) = (Scratch::new(), |x: usize, y: usize| 0.1 + x as f32 / 2000.0 + y as f32 / 100.0);
    for width in [22, 31, 32, 33, 48, 64, 65, 256, 511, 512, 513, 544, 768, 1024] {
        let file = Dng { width, height: 24, light: &|x, y| seen([level(x, y); 3]), ..Dng::default() }.bytes();
        let result = denoised(&file, Settings::new().strength(0.0));
        for format in [Format::Dng, Format::CfaDng] {
            let Some(picture) = programs::libraw(&scratch.save(&result, "a.dng", format)) else { return };
            // At this strength the black offset is 6% of the range, by which LibRaw darkens the demosaiced kind.
            for (x, y) in [(3, 3), (width - 4, 19)] {
                assert_near(picture.at(x, y), [level(x, y); 3], 0.08, &format!("{format:?}, {width} wide"));
            }
        }
    }
}

#[test]
fn a_cropped_mosaic_keeps_the_colour_of_every_site() {
    let scratch = Scratch::new();
    for (pattern, sensor) in [("GBRG", Sensor::Bayer), (X_TRANS, Sensor::XTrans)] {
        let file = Dng { pattern, width: 120, height: 80, ..Dng::default() }.bytes();
        for (x, y) in [(1, 0), (0, 1), (3, 5), (2, 4)] {
            let result = denoised(&file, Settings::new().crop(Region { x, y, width: 95, height: 63 }));
            let path = scratch.save(&result, "a.dng", Format::CfaDng);
            assert_eq!(Photo::open(&path).unwrap().sensor(), sensor);
            let Some(picture) = programs::libraw(&path) else { continue };
            picture.assert_chart(|srgb| srgb, RENDERED, &format!("{pattern} from {x},{y}"));
        }
    }
}

#[test]
fn every_picture_format_shows_the_charts_colours() {
    let (result, scratch) = (denoised(&Dng::default().bytes(), Settings::new()), Scratch::new());
    let save = |format: Format| scratch.save(&result, &format!("a.{}", format.extension()), format);
    Picture::open(&save(Format::Png)).assert_chart(|srgb| srgb, 0.03, "PNG");
    Picture::open(&save(Format::Jpeg)).assert_chart(|srgb| srgb, 0.04, "JPEG");
    Picture::open(&save(Format::Exr)).assert_chart(|srgb| srgb, 0.02, "EXR");
    let tiff = save(Format::Tiff);
    programs::darktable(&tiff).inspect(|picture| picture.assert_chart(|srgb| srgb, 0.03, "TIFF"));
    if let Some(tags) = programs::exiftool(&[&tiff, &scratch.path().join("a.jpg")]) {
        assert_eq!(tags[0]["BitsPerSample"], "16 16 16");
        assert!(tags.iter().all(|tags| tags["ProfileDescription"].as_str().unwrap().contains("sRGB")));
    }
}

#[test]
fn pictures_are_turned_as_the_camera_says() {
    // For each orientation, the patches that end up at the top left and the top right.
    let corners = [(0, 2), (2, 0), (5, 3), (3, 5), (0, 3), (3, 0), (5, 2), (2, 5)];
    for (orientation, (left, right)) in (1..).zip(corners) {
        let file = Dng { pattern: LINEAR, root_tags: vec![(274, short(orientation))], ..Dng::default() }.bytes();
        let picture = Picture::open(&Scratch::new().save(&denoised(&file, Settings::new()), "a.exr", Format::Exr));
        assert_eq!((picture.width, picture.height), if orientation > 4 { (64, 96) } else { (96, 64) });
        assert_near(picture.at(0, 0), PATCHES[left], 0.01, &format!("orientation {orientation}"));
        assert_near(picture.at(picture.width - 1, 0), PATCHES[right], 0.01, &format!("orientation {orientation}"));
    }
}

#[test]
fn pictures_follow_the_cameras_crop_pixel_shape_and_exposure() {
    let raw_tags = vec![(50718, Field::Ratios(vec![2.0, 1.0])), (50719, longs([32, 0])), (50720, longs([64, 32]))];
    let file =
        Dng { pattern: LINEAR, raw_tags, root_tags: vec![(50730, Field::SignedRatios(vec![-1.0]))], ..Dng::default() };
    let picture = Picture::open(&Scratch::new().save(&denoised(&file.bytes(), Settings::new()), "a.exr", Format::Exr));
    assert_eq!((picture.width, picture.height), (128, 32));
    assert_near(picture.at(60, 9), PATCHES[1].map(|value| value / 2.0), 0.01, "left");
    assert_near(picture.at(68, 9), PATCHES[2].map(|value| value / 2.0), 0.01, "right");
}

/// The mean difference between neighbours along a row.
fn roughness(picture: &Picture, columns: std::ops::Range<usize>, y: usize) -> f32 {
    columns.clone().map(|x| (picture.at(x, y)[1] - picture.at(x + 1, y)[1]).abs()).sum::<f32>() / columns.len() as f32
}

#[test]
fn the_preview_and_the_comparison_show_the_result() {
    let photo =
        Photo::from_bytes(&Dng { light: &|x, y| noisy(chart(x, y), 400.0, x, y), ..Dng::default() }.bytes()).unwrap();
    let (result, scratch) = (photo.denoise(&nets::BAYER, &Settings::new()).unwrap(), Scratch::new());
    result.save_comparison(&photo, scratch.path().join("both.png")).unwrap();
    let both = Picture::open(&scratch.path().join("both.png"));
    assert_eq!((both.width, both.height), (2 * 96 + 8, 64));
    let before = roughness(&both, 36..60, 48);
    assert!(roughness(&both, 104 + 36..104 + 60, 48) < before / 5.0);

    let dng = std::fs::read(scratch.save(&result, "a.dng", Format::Dng)).unwrap();
    let preview = dng.windows(4).position(|marker| marker == b"\xff\xd8\xff\xe0").unwrap();
    let preview = Picture::open(&scratch.write("preview.jpg", &dng[preview..]));
    preview.assert_chart(|srgb| srgb, 0.08, "preview");
    assert!(roughness(&preview, 36..60, 48) < before / 3.0);
}

#[test]
fn the_format_comes_from_the_flag_or_else_the_extension() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &Dng::default().bytes());
    for (arguments, name, front) in [
        ("-o b.JPEG", "b.JPEG", &b"\xff\xd8"[..]),
        ("-o new/b.Tif", "new/b.Tif", b"II*"),
        ("-o b.exr", "b.exr", b"v/1"),
        ("--format PNG", "a-denoised.png", b"\x89PNG"),
        ("--format jpg -o out --compare", "out/a-denoised-compare.png", b"\x89PNG"),
        ("--format cfa-dng -o b.data", "b.data", b"II*"),
        ("-o v1.0/", "v1.0/a-denoised.dng", b"II*"),
    ] {
        assert_eq!(scratch.denoise(&format!("a.dng {arguments}")).0, Some(0), "{arguments}");
        let mut found = vec![0; front.len()];
        std::fs::File::open(scratch.path().join(name)).unwrap().read_exact(&mut found).unwrap();
        assert_eq!(found, front, "{arguments}");
    }
    assert_eq!(Photo::open(scratch.path().join("b.data")).unwrap().sensor(), Sensor::Bayer);
}

#[test]
fn the_demo_writes_its_three_files_and_gains_ten_decibels() {
    let scratch = Scratch::new();
    let (status, said) = programs::outcome(
        std::process::Command::new(RAWBURN).args(["demo", "--backend", "cpu", "-o"]).arg(scratch.path()),
    );
    assert_eq!(status, Some(0), "{said}");
    assert_eq!(scratch.files(""), ["demo-compare.png", "demo-denoised.dng", "demo.dng"]);
    let gain: f32 = said.split_once("(+").unwrap().1.split_once(' ').unwrap().0.parse().unwrap();
    assert!(gain > 10.0 && said.contains("CPU"), "{said}");
    let [Some(before), Some(after)] =
        ["demo.dng", "demo-denoised.dng"].map(|name| programs::libraw(&scratch.path().join(name)))
    else {
        return;
    };
    assert_near(after.whole_mean(), before.whole_mean(), 0.05, "demo");
}

#[test]
fn the_embedded_profile_is_valid_and_keeps_iccs_rules() {
    const D50: [u8; 12] = [0, 0, 0xf6, 0xd6, 0, 1, 0, 0, 0, 0, 0xd3, 0x2d];
    let (result, scratch) = (denoised(&Dng::default().bytes(), Settings::new().strength(0.0)), Scratch::new());
    let (tiff, jpeg) = (scratch.save(&result, "a.tiff", Format::Tiff), scratch.save(&result, "a.jpg", Format::Jpeg));
    let profile = tiff::find(&scratch.read("a.tiff"), 34675).unwrap();
    let word = |at: usize| i32::from_be_bytes(profile[at..at + 4].try_into().unwrap());
    let entries: Vec<_> = (0..word(128) as usize).map(|index| 132 + 12 * index).collect();
    assert!(entries.iter().all(|&entry| word(entry + 4) % 4 == 0) && profile.len().is_multiple_of(4));
    let values =
        |name: &[u8]| word(entries.iter().find(|&&at| profile[at..].starts_with(name)).unwrap() + 4) as usize + 8;
    assert_eq!([&profile[68..80], &profile[values(b"wtpt")..][..12]], [D50; 2]);
    // The primaries add up to D50, and the adaptation takes D65 there.
    for axis in 0..3 {
        let sum: i32 = [b"rXYZ", b"gXYZ", b"bXYZ"].map(|name| word(values(name) + 4 * axis)).iter().sum();
        let row = (0..3).map(|column| word(values(b"chad") + 12 * axis + 4 * column) as f32);
        let adapted: f32 = row.zip([0.9505, 1.0, 1.0889]).map(|(weight, d65)| weight * d65).sum();
        assert!((sum - word(68 + 4 * axis)).abs() <= 2 && (adapted - sum as f32).abs() < 20.0, "axis {axis}");
    }
    let Some(tags) = programs::exiftool(&[&tiff, &jpeg, &scratch.write("a.icc", &profile)]) else { return };
    assert!(tags.iter().all(|tags| tags["Warning"].is_null() && tags["Error"].is_null()), "{tags:?}");
}
