//! What particular cameras write, and rawler alone would misread.

use rawburn::raw::{Format, Photo, Settings};
use serde_json::Value;

use super::fixtures::{
    NEUTRAL, Picture, RENDERED, Scratch, assert_near, cameras, chart,
    cr3::{self, cr3},
    denoised,
    dng::Dng,
    grey, makers, noisy, plain, programs, python, real_raws, seen,
    tiff::{Field, Tags, longs, short},
};

/// The tags of a file's result, which Adobe's reader must open, and LibRaw's rendering of it.
fn as_others_read(file: &[u8]) -> Option<(Value, Picture)> {
    let scratch = Scratch::new();
    let path = scratch.save(&denoised(file, Settings::new().strength(0.0)), "a.dng", Format::Dng);
    python::adobe(&[&path])?;
    Some((programs::exiftool(&[&path])?.remove(0), programs::libraw(&path)?))
}

/// Data that is grey as it stands must be rendered grey, and say by which gains it became so.
#[track_caller]
fn assert_balanced(file: &[u8]) {
    let Some((tags, rendered)) = as_others_read(file) else { return };
    let middle = rendered.at(rendered.width / 2, rendered.height / 4);
    assert_near(middle, [middle[1]; 3], RENDERED, "by LibRaw");
    let gains: Vec<f32> =
        tags["AnalogBalance"].as_str().unwrap().split(' ').map(|gain| gain.parse().unwrap()).collect();
    assert_near(gains.try_into().unwrap(), NEUTRAL.map(f32::recip), 0.001, "the analog balance");
    assert_eq!(tags["AsShotNeutral"], "1 1 1");
}

fn canon<'a>() -> Dng<'a> {
    Dng { black: (1, &[cr3::BLACK]), white: cr3::WHITE, ..Dng::default() }
}

fn canon_settings(lens: u16) -> Tags {
    let mut settings = vec![0; 50];
    (settings[3], settings[22]) = (4, lens);
    Tags::from([(1, Field::Shorts(settings))])
}

#[test]
fn a_canon_r7_has_its_true_white_with_or_without_highlights() {
    let exif = Tags::from([(34855, short(100))]);
    for level in [0.96, 0.4] {
        let file =
            cr3(&Dng { light: &|x, _| grey(if x < 48 { level } else { 0.2 }), ..canon() }, &exif, &canon_settings(0));
        let picture = plain(&file);
        assert_near(picture.mean(8..40, 8..56), grey(level), 0.002, "the highlight");
        assert_near(picture.mean(56..88, 8..56), grey(0.2), 0.002, "the wall");
    }
}

#[test]
fn a_cr3_keeps_its_own_name_for_the_lens_and_its_makers_note() {
    const LENS: &str = "EF100mm f/2.8L Macro IS USM";
    let exif = Tags::from([(42036, Field::Text(LENS)), (41486, Field::Ratios(vec![7885.5]))]);
    let mut note = canon_settings(254);
    note.insert(7, Field::Text("Firmware Version 1.2.0"));
    let Some((tags, _)) = as_others_read(&cr3(&canon(), &exif, &note)) else { return };
    assert_eq!([&tags["LensModel"], &tags["CanonFirmwareVersion"]], [LENS, "Firmware Version 1.2.0"]);
    assert_eq!(tags["FocalPlaneXResolution"], 7885.5);
}

#[test]
fn a_crw_keeps_its_default_crop_and_its_lens() {
    for path in real_raws().into_iter().filter(|path| path.ends_with("canon_s40_colorchecker.crw")) {
        let Some((tags, _)) = as_others_read(&std::fs::read(path).unwrap()) else { return };
        assert_eq!([&tags["DefaultCropOrigin"], &tags["DefaultCropSize"]], ["20 8", "2272 1704"]);
        assert_eq!([&tags["LensInfo"], &tags["LensModel"]], ["7.09375 21.3125 undef undef", "7.1-21.3 mm"]);
        assert!((tags["MaxApertureValue"].as_f64().unwrap() - 2.9).abs() < 0.06);
    }
}

#[test]
fn sonys_small_sizes_have_their_true_white_and_are_balanced_already() {
    let share = |y: usize| if y < 256 { 0.2 } else { 0.96 };
    let file = cameras::small_arw(|_, y| (1024.0 + share(y) * (17536.0 - 1024.0)) as u16);
    let picture = plain(&file);
    [100, 400].into_iter().for_each(|y| assert_near(picture.at(100, y), [share(y); 3], 0.002, "the levels"));
    assert_balanced(&file);
}

fn nikon_gains() -> (u16, Field) {
    (0x0c, Field::Ratios(vec![2.0, 1.6, 1.0, 1.0]))
}

#[test]
fn a_nikon_d1_is_balanced_already() {
    let sensor = Dng {
        pattern: "BGGR",
        bits: 12,
        black: (1, &[0.0]),
        white: 4095.0,
        big_endian: true,
        light: &|_, _| [0.3; 3],
        ..Dng::default()
    };
    assert_balanced(&makers::nikon("NIKON D1", &sensor, Tags::from([nikon_gains()])));
}

#[test]
fn multiple_exposures_are_balanced_already() {
    let flat = || Dng { light: &|_, _| [0.3; 3], ..canon() };
    let mut note = canon_settings(0);
    note.insert(0x4021, longs([16, 1, 0, 2]));
    assert_balanced(&cr3(&flat(), &Tags::from([(34855, short(100))]), &note));

    let twelve_bits = || Dng { pattern: "BGGR", bits: 12, black: (1, &[0.0]), white: 4095.0, ..flat() };
    let merged = Field::Undefined([&b"0100"[..], &[0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 1]].concat());
    assert_balanced(&makers::nikon(
        "NIKON D70",
        &Dng { big_endian: true, ..twelve_bits() },
        Tags::from([nikon_gains(), (0xb0, merged)]),
    ));

    let mut settings = vec![0; 23];
    settings[10] = 1;
    assert_balanced(&cameras::pef(
        &Dng { width: 192, height: 128, ..twelve_bits() },
        Tags::from([(0x205, Field::Undefined(settings))]),
    ));
}

fn panasonic<'a>() -> Dng<'a> {
    Dng { width: 96, height: 72, black: (1, &[143.0]), white: 4095.0, ..Dng::default() }
}

#[test]
fn a_panasonic_at_extended_low_iso_has_white_highlights_whether_or_not_it_states_its_limit() {
    let top = (2111.0 - 143.0) / (4095.0 - 143.0);
    let light = |x, y| noisy(grey(if x < 48 { 4.0 } else { 0.1 }), 3000.0, x, y).map(|value| value.min(top));
    let limits = (0x0e..=0x10).map(|tag| (tag, short(2111))).collect();
    for (more, wall) in [(limits, 0.1 / top), (Tags::new(), 0.1)] {
        let picture = plain(&cameras::rw2(&Dng { light: &light, ..panasonic() }, [143; 3], more));
        assert_eq!(picture.mean(4..44, 4..68), [1.0; 3]);
        assert_near(picture.mean(56..92, 4..68), grey(wall), 0.01, "the wall");
    }
}

/// The black of each site of a pattern, from those of red, green and blue.
fn by_site(pattern: &str, blacks: [usize; 3]) -> Vec<f64> {
    pattern.chars().map(|letter| blacks["RGB".find(letter).unwrap()] as f64).collect()
}

#[test]
fn blacks_that_are_listed_by_colour_go_to_their_colours() {
    const BLACKS: [usize; 3] = [130, 150, 170];
    let dark = |_, _| grey(0.05);
    for pattern in ["GRBG", "GBRG", "BGGR"] {
        let sensor = Dng { pattern, black: (2, &by_site(pattern, BLACKS)), light: &dark, ..panasonic() };
        assert_near(plain(&cameras::rw2(&sensor, BLACKS, Tags::new())).whole_mean(), grey(0.05), 0.01, pattern);
    }
    let black = (2, &by_site("BGGR", BLACKS)[..]);
    let sensor = Dng { pattern: "BGGR", width: 192, height: 128, black, light: &dark, ..panasonic() };
    let note = Tags::from([(0x200, Field::Shorts(vec![130, 150, 150, 170]))]);
    assert_near(plain(&cameras::pef(&sensor, note)).whole_mean(), grey(0.05), 0.02, "Pentax");
}

#[test]
fn two_of_panasonics_own_tags_are_not_taken_for_resolutions() {
    let file =
        cameras::rw2(&panasonic(), [143; 3], Tags::from([(0x11a, short(2)), (0x11b, Field::Undefined(vec![1; 64]))]));
    let Some((tags, _)) = as_others_read(&file) else { return };
    assert!(tags["XResolution"].is_null() && tags["YResolution"].is_null(), "{tags}");
}

#[test]
fn a_3fr_that_overstates_its_length_is_read_unless_it_is_really_cut() {
    let light = |x: usize, y: usize| chart(x.saturating_sub(46), y.saturating_sub(96));
    let file = cameras::hasselblad(&Dng { width: 200, height: 160, light: &light, ..Dng::default() });
    plain(&file).assert_chart(seen, 0.01, "3FR");
    assert!(Photo::from_bytes(&file[..file.len() - 1000]).is_err());
}

#[test]
fn a_high_resolution_shot_of_olympus_has_its_own_pattern() {
    let sensor = |pattern, width| Dng {
        pattern,
        width,
        height: 16,
        black: (1, &[0.0]),
        white: 4000.0,
        light: &|_, _| grey(0.4),
        ..Dng::default()
    };
    let stated = Tags::from([(41730, Field::Undefined(vec![2, 0, 2, 0, 1, 2, 0, 1]))]);
    for (pattern, width, exif) in [("GRBG", 5280, Tags::new()), ("RGGB", 96, Tags::new()), ("GBRG", 96, stated)] {
        assert_near(plain(&cameras::orf(&sensor(pattern, width), exif)).whole_mean(), grey(0.4), 0.01, pattern);
    }
}
