//! Levels and flaws of the sensor that a file misstates or never mentions, and that only its picture shows.

use rawburn::{
    Region,
    raw::{Format, Photo, Settings},
};

use super::fixtures::{
    NEUTRAL, Picture, Rgb, Scratch, assert_near, cameras, denoised,
    dng::{Dng, LINEAR, MONOCHROME, X_TRANS},
    grey, nets, noisy, plain, programs, real_raws,
    tiff::{Field, doubles, longs, opcodes, words},
};

/// A lamp of this brightness on the left of a grey wall.
fn lamp(level: f32, x: usize, y: usize) -> Rgb {
    noisy(grey(if (8..44).contains(&x) && (8..56).contains(&y) { level } else { 0.2 }), 3000.0, x, y)
}

fn cut(light: Rgb, tops: Rgb) -> Rgb {
    [0, 1, 2].map(|colour| light[colour].min(tops[colour]))
}

#[track_caller]
fn assert_lamp_is_white(picture: &Picture, case: &str) {
    for (x, y) in (16..36).flat_map(|x| (16..48).map(move |y| (x, y))) {
        assert_eq!(picture.at(x, y), [1.0; 3], "{case}, at {x},{y}");
    }
}

#[test]
fn a_lamp_is_white_wherever_each_colour_clips() {
    let tops = [[0.83; 3], [1.0, 0.9, 1.0], [0.5; 3], [0.26; 3], [0.7, 0.95, 0.8], [1.0, 0.6, 1.0]];
    for (pattern, tops) in
        ["RGGB", "GBRG", X_TRANS, LINEAR, MONOCHROME].into_iter().flat_map(|name| tops.map(|tops| (name, tops)))
    {
        // Hot pixels lie above the level at which the rest clips.
        let light = |x, y| if x % 31 == 19 && y == 60 { [1.0; 3] } else { cut(lamp(4.0, x, y), tops) };
        let (picture, case) =
            (plain(&Dng { pattern, light: &light, ..Dng::default() }.bytes()), format!("{pattern} {tops:?}"));
        assert_lamp_is_white(&picture, &case);
        assert!((picture.mean(56..96, 0..56)[1] - 0.2).abs() < 0.003, "{case}");
    }
    let file = Dng { light: &|x, y| cut(lamp(4.0, x, y), [0.83; 3]), ..Dng::default() }.bytes();
    assert_lamp_is_white(&Picture::of(&denoised(&file, Settings::new())), "at full strength");
}

#[test]
fn a_lamp_is_white_where_each_site_fills_up_at_its_own_level() {
    let light = |x, y| cut(lamp(4.0, x, y), noisy([0.8; 3], 200_000.0, y, x));
    assert_lamp_is_white(&plain(&Dng { light: &light, ..Dng::default() }.bytes()), "0.2% apart");
}

#[test]
fn a_lamp_is_white_when_it_clips_early_under_a_gain_map() {
    let gains = words(&[1.0_f32, 1.2, 1.0, 1.3].map(f32::to_bits));
    let map = [words(&[0, 0, 64, 96, 0, 1, 1, 1, 2, 2]), doubles(&[1.0, 1.0, 0.0, 0.0]), words(&[1]), gains].concat();
    let raw_tags = vec![(51009, opcodes(&[(9, map)]))];
    let file = Dng { light: &|x, y| cut(lamp(4.0, x, y), [0.7; 3]), raw_tags, ..Dng::default() }.bytes();
    assert_lamp_is_white(&plain(&file), "gain map");
}

#[test]
fn a_grey_ramp_stays_grey_as_one_colour_after_another_clips_early() {
    let light = |x, y| cut(noisy(grey(0.2 + x as f32 / 150.0), 5000.0, x, y), [0.55; 3]);
    let picture = plain(&Dng { width: 200, height: 32, light: &light, ..Dng::default() }.bytes());
    for x in (4..196).step_by(2) {
        let mean = picture.mean(x..x + 2, 4..28);
        let shown = [0, 1, 2].map(|colour| (mean[colour] / NEUTRAL[colour]).min(1.0));
        assert_near(shown, [(0.2 + (x as f32 + 0.5) / 150.0).min(1.0); 3], 0.06, &format!("column {x}"));
    }
}

#[test]
fn a_flat_bright_wall_is_not_taken_for_clipping() {
    let walls = [grey(0.93), grey(0.6), [0.8; 3], [0.3, 0.7, 0.75]];
    for (wall, electrons) in walls.into_iter().flat_map(|wall| [400.0, 50_000.0, 2e6].map(|full| (wall, full))) {
        for (pattern, width) in [("RGGB", 64), ("RGGB", 96), (LINEAR, 64)] {
            let light = |x, y| cut(noisy(if x < width { wall } else { grey(0.1) }, electrons, x, y), [1.0; 3]);
            let picture = plain(&Dng { pattern, light: &light, ..Dng::default() }.bytes());
            assert_near(picture.mean(4..56, 4..60), wall, 0.01, &format!("{pattern}, {electrons} electrons"));
        }
    }
}

#[test]
fn a_smooth_sky_over_busy_ground_is_not_taken_for_clipping() {
    // As a phone's own denoising leaves it, in 16 bits and in 8.
    let light = |x, y: usize| match y {
        0..40 => [0.3, 0.7, 0.75].map(|value| value * (1.0 - y as f32 / 2000.0)),
        _ => noisy(grey(0.2), 400.0, x, y),
    };
    let sky = || Dng { pattern: LINEAR, light: &light, black: (1, &[0.0]), ..Dng::default() };
    for dng in [sky(), Dng { bits: 8, white: 255.0, ..sky() }] {
        assert_near(plain(&dng.bytes()).mean(0..96, 0..4), light(0, 2), 0.01, &format!("{} bits", dng.bits));
    }
}

#[test]
fn detail_above_the_stated_white_is_kept_and_the_photo_is_as_bright_as_before() {
    // The sensor clips at 17536, and the files state 15360.
    const REACH: f32 = (17536.0 - 512.0) / (15360.0 - 512.0);
    let level = |x: usize, y: usize| if x < 48 || y < 32 { 0.2 } else { 0.96 * REACH };
    for has_lamp in [true, false] {
        let light = |x, y| {
            let wall = noisy(grey(level(x, y)), 50_000.0, x, y);
            if has_lamp && x < 48 && lamp(4.0, x, y)[1] > 1.0 { [REACH; 3] } else { wall }
        };
        let sensor = || Dng { light: &light, black: (1, &[512.0]), white: 15360.0, ..Dng::default() };
        for file in [cameras::arw(&sensor()), sensor().bytes(), Dng { float: true, bits: 32, ..sensor() }.bytes()] {
            let (result, scratch) = (denoised(&file, Settings::new().strength(0.0)), Scratch::new());
            let picture = Picture::of(&result);
            let (bright, dim) = (picture.mean(56..92, 40..60), picture.mean(56..92, 4..24));
            assert_near(bright, dim.map(|value| value * 0.96 * REACH / 0.2), 0.01, "the highlight");
            if has_lamp {
                assert_lamp_is_white(&picture, "above the stated white");
            }
            let Some(tags) = programs::exiftool(&[&scratch.save(&result, "a.dng", Format::Dng)]) else { continue };
            let exposure = tags[0]["BaselineExposure"].as_f64().unwrap().exp2() as f32;
            assert_near(dim.map(|value| value * exposure), grey(0.2), 0.01, "the wall");
        }
    }
}

#[test]
fn hot_pixels_and_clipped_areas_above_the_stated_white_leave_the_range_alone() {
    let light = |x, y| if (x * 7 + y * 3) % 97 == 0 { [1.4; 3] } else { cut(lamp(4.0, x, y), [1.2; 3]) };
    let picture = plain(&Dng { light: &light, ..Dng::default() }.bytes());
    assert_lamp_is_white(&picture, "only clipped");
    let sites = (48..96).flat_map(|x| (0..64).map(move |y| (x, y))).filter(|(x, y)| (x + y) % 2 == 1);
    let greens: Vec<f32> = sites.map(|(x, y)| picture.at(x, y)[1]).filter(|&green| green < 0.5).collect();
    assert!((greens.iter().sum::<f32>() / greens.len() as f32 - 0.2).abs() < 0.002);
}

/// A grey of 0.1 whose true black is 1024, beside 32 columns that hold `margin`. The file states `stated`.
fn with_margin(margin: &dyn Fn(usize, usize) -> Rgb, stated: f64, is_declared: bool) -> Picture {
    let light = |x, y| if x < 32 { margin(x, y) } else { noisy(grey(if y < 16 { 0.01 } else { 0.1 }), 3000.0, x, y) };
    let mut raw_tags = vec![(50829, longs([0, 32, 64, 128])), (50714, Field::Ratios(vec![stated]))];
    raw_tags.extend(is_declared.then(|| (50830, longs([0, 0, 64, 32]))));
    plain(&Dng { width: 128, light: &light, raw_tags, ..Dng::default() }.bytes())
}

#[test]
fn masked_margins_replace_a_black_that_is_a_placeholder() {
    for (stated, is_declared) in [(1.0, true), (0.0, true), (512.0, true), (2048.0, true), (0.0, false)] {
        let picture = with_margin(&|x, y| noisy([0.0; 3], 3000.0, x, y), stated, is_declared);
        assert_near(picture.mean(0..96, 20..64), grey(0.1), 0.01, &format!("{stated}, declared: {is_declared}"));
    }
}

#[test]
fn margins_that_are_lit_or_filled_in_leave_the_stated_black_alone() {
    let margins: [&dyn Fn(usize, usize) -> Rgb; 5] = [
        &|x, y| noisy([0.0004; 3], 3000.0, x, y),
        &|x, y| noisy([0.03; 3], 3000.0, x, y),
        &|x, y| noisy([x as f32 * -0.002; 3], 3000.0, x, y),
        &|_, _| [-1024.0 / 15359.0; 3],
        &|_, _| [1.0; 3],
    ];
    for (index, margin) in margins.into_iter().enumerate() {
        assert_near(
            with_margin(margin, 1024.0, true).mean(0..96, 20..64),
            grey(0.1),
            0.003,
            &format!("margin {index}"),
        );
    }
    // A true black of 0, and a margin that is only more of the picture.
    for colour in [grey(0.1), [0.1; 3]] {
        let (light, raw_tags) = (|x, y| noisy(colour, 3000.0, x, y), vec![(50829, longs([0, 16, 64, 96]))]);
        let file = Dng { light: &light, black: (1, &[0.0]), raw_tags, ..Dng::default() }.bytes();
        assert_near(plain(&file).whole_mean(), colour, 0.01, "a lit margin");
    }
}

/// The greens of even rows over those of odd rows, less 1.
fn split(picture: &Picture, pattern: &str, columns: std::ops::Range<usize>) -> f32 {
    let sum = |row: usize| -> f32 {
        let greens = columns.clone().filter(|x| pattern.as_bytes()[row * 2 + x % 2] == b'G');
        greens.flat_map(|x| (row..picture.height).step_by(2).map(move |y| picture.at(x, y)[1])).sum()
    };
    sum(0) / sum(1) - 1.0
}

fn split_wall(split: f32, x: usize, y: usize) -> Rgb {
    let [red, green, blue] = grey(0.2);
    noisy([red, green * (1.0 + if y.is_multiple_of(2) { split } else { -split } / 2.0), blue], 50_000.0, x, y)
}

#[test]
fn unequal_greens_leave_no_maze() {
    for (pattern, split) in [("RGGB", 0.04), ("GBRG", -0.1)] {
        let file = Dng { pattern, light: &|x, y| split_wall(split, x, y), ..Dng::default() }.bytes();
        let picture = Picture::of(&denoised(&file, Settings::new()));
        assert_near(picture.whole_mean(), grey(0.2), 0.01, pattern);
        let steps = (16..80).flat_map(|x| (16..48).map(move |y| (x, y)));
        let ripple =
            steps.map(|(x, y)| (picture.at(x, y)[1] - picture.at(x + 1, y + 1)[1]).abs()).sum::<f32>() / 2048.0;
        assert!(ripple < 0.2 * 0.004, "{pattern}: {ripple}");
    }
}

#[test]
fn greens_are_evened_out_where_their_difference_changes_across_the_frame() {
    let light = |x, y| split_wall((x as f32 - 192.0) / 3200.0, x, y);
    let picture = plain(&Dng { pattern: "GRBG", width: 384, height: 96, light: &light, ..Dng::default() }.bytes());
    for x in (0..384).step_by(32) {
        let left = split(&picture, "GRBG", x..x + 32);
        assert!(left.abs() < 0.007, "from column {x}: {left}");
    }
}

#[test]
fn fine_stripes_in_a_part_of_the_scene_are_not_taken_for_unequal_greens() {
    let light = |x, y| split_wall(if (64..96).contains(&x) { 0.1 } else { 0.0 }, x, y);
    let picture = plain(&Dng { width: 192, height: 96, light: &light, ..Dng::default() }.bytes());
    assert!((split(&picture, "RGGB", 64..96) - 0.105).abs() < 0.003 && split(&picture, "RGGB", 0..60).abs() < 0.002);
}

#[test]
fn a_lower_strength_brings_back_grain_but_no_hot_pixels() {
    let is_hot = |x: usize, y: usize| x % 25 == 10 && y % 21 == 10;
    let deviation = (0.03_f32 * 400.0 + 4.0).sqrt() / 400.0;
    for (pattern, hot, strength) in [("RGGB", 1.0, 0.8), ("GBRG", 0.5, 0.3)] {
        let light = |x, y| if is_hot(x, y) { [hot; 3] } else { noisy(grey(0.03), 400.0, x, y) };
        let photo = Photo::from_bytes(&Dng { pattern, light: &light, ..Dng::default() }.bytes()).unwrap();
        let settings = Settings::new().strength(strength);
        let picture = Picture::of(&photo.denoise(&nets::BAYER, &settings).unwrap());
        let excess = |x, y| (0..3).map(|colour| picture.at(x, y)[colour] - grey(0.03)[colour]).fold(f32::MIN, f32::max);
        for (x, y) in (0..96 * 64).map(|at| (at % 96, at / 96)).filter(|&(x, y)| is_hot(x, y)) {
            assert!(excess(x, y).max(excess(x + 1, y)) < 4.0 * deviation, "{pattern} at {x},{y}: {}", excess(x, y));
        }
        let grain = (0..96).map(|x| (picture.at(x, 20)[1] - 0.03).abs()).sum::<f32>() / 96.0;
        assert!(grain > 0.4 * (1.0 - strength) * deviation, "{pattern}: {grain}");
        // A hot pixel lies just outside this crop.
        let part = photo.denoise(&nets::BAYER, &settings.crop(Region { x: 36, y: 26, width: 10, height: 10 })).unwrap();
        assert_near(Picture::of(&part).at(0, 5), picture.at(36, 31), 0.005, "a crop");
    }
}

#[test]
fn real_files_keep_the_levels_that_rawler_states() {
    for path in real_raws() {
        // rawler cannot follow this file's pointer to its picture.
        let Ok(theirs) = rawler::decode_file(&path) else { continue };
        let (picture, name) = (plain(&std::fs::read(&path).unwrap()), path.display().to_string());
        let (corner, blacks) =
            (theirs.active_area.map_or(rawler::imgop::Point::zero(), |area| area.p), theirs.blacklevel.as_vec());
        let black = f64::from(blacks.iter().sum::<f32>()) / blacks.len() as f64;
        let white = if name.contains("dc120") { 510.0 } else { f64::from(theirs.whitelevel.0[0]) };
        let (mut ours, mut stated) = (0.0, 0.0);
        for (x, y) in (0..picture.height).flat_map(|y| (0..picture.width).map(move |x| (x, y))) {
            let rawler::rawimage::RawPhotometricInterpretation::Cfa(mosaic) = &theirs.photometric else {
                unreachable!()
            };
            ours += f64::from(picture.at(x, y)[mosaic.cfa.color_at(corner.y + y, corner.x + x)]);
            stated += (f64::from(theirs.pixels_u16()[(corner.y + y) * theirs.width + corner.x + x]) - black)
                / (white - black);
        }
        assert!((ours / stated - 1.0).abs() < 0.002, "{name}: {ours} for {stated}");
    }
}
