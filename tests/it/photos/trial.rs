//! The contact sheet: its crops, its pictures and its name.

use std::process::Command;

use rawburn::{
    ColourSpace,
    raw::{Photo, Trial},
};

use super::fixtures::{
    Picture, Rgb, Scratch,
    dng::{Dng, LINEAR, MONOCHROME, X_TRANS},
    grey, nets, noisy,
    programs::{RAWBURN, outcome},
    tiff::short,
};

/// Five upright bands: clipped, textured, smooth, dark, and lightly textured.
fn bands(x: usize, y: usize) -> Rgb {
    let texture = ((x / 7 + y / 5) % 2) as f32;
    noisy(grey([3.0, 0.1 + 0.3 * texture, 0.3, 0.004, 0.2 + 0.05 * texture][x / 72]), 3000.0, x, y)
        .map(|light| light.min(1.0))
}

fn banded() -> Vec<u8> {
    Dng { width: 360, height: 96, light: &bands, ..Dng::default() }.bytes()
}

fn trial(scratch: &Scratch, arguments: &str) -> (Option<i32>, String) {
    let mut command = Command::new(RAWBURN);
    command.current_dir(scratch.path()).env("RAWBURN_MODELS", scratch.path());
    outcome(command.args(["trial", "--backend", "cpu"]).args(arguments.split(' ')))
}

#[test]
fn it_finds_the_detail_the_shadow_and_the_smooth_tone() {
    let photo = Photo::from_bytes(&banded()).unwrap();
    let found: Vec<_> =
        Trial::new(&photo).crops().iter().map(|(name, crop)| (*name, (crop.x + crop.width / 2) / 72)).collect();
    assert_eq!(found, [("detail", 1), ("shadow", 3), ("smooth tone", 2)]);
}

#[test]
fn the_shadow_is_brightened_and_its_noise_goes_by_the_grain() {
    let scratch = Scratch::new();
    let dim = |x, y| noisy(grey(0.01), 3000.0, x, y);
    scratch.write("a.dng", &Dng { width: 200, height: 96, light: &dim, ..Dng::default() }.bytes());
    let (status, text) = trial(&scratch, "a.dng");
    assert!(status == Some(0) && text.contains("shadow       --crop ") && text.contains("a-trial.png"), "{text}");
    let sheet = Picture::open(&scratch.path().join("a-trial.png"));
    // The middle of the second row's picture in each column.
    let noise = [0, 1, 2, 3].map(|column| {
        let (x, y) = (16 + 260 * column, 176);
        let mean = sheet.mean(x..x + 32, y..y + 32)[1];
        assert!((0.12..0.21).contains(&mean), "column {column}: {mean}");
        (0..1024).map(|at| (sheet.at(x + at % 32, y + at / 32)[1] - mean).abs()).sum::<f32>()
    });
    assert!(noise[1] < noise[2] && noise[2] < noise[3] && noise[3] < noise[0], "{noise:?}");
    let ink = |column: usize| {
        (0..252 * 14).map(|at| sheet.at(8 + 260 * column + at % 252, 8 + at / 252)[0] > 0.5).collect::<Vec<_>>()
    };
    assert!((0..4).all(|column| ink(column).contains(&true) && (0..column).all(|other| ink(other) != ink(column))));
}

#[test]
fn each_model_and_grain_gets_a_column_on_any_sensor_and_size() {
    let scratch = Scratch::new();
    scratch.write("one.onnx", &nets::identity(1.0, ColourSpace::Rec2020));
    let turned = || Dng { root_tags: vec![(274, short(6))], ..Dng::default() };
    for (pattern, width, height) in [(X_TRANS, 48, 42), (LINEAR, 7, 3), (MONOCHROME, 2, 2)] {
        scratch.write("a.dng", &Dng { pattern, width, height, ..turned() }.bytes());
        let (status, text) =
            trial(&scratch, &format!("a.dng --grain 0,1 --model one.onnx --model one.onnx -o {width}.PNG"));
        assert_eq!(status, Some(0), "{text}");
        assert_eq!(Picture::open(&scratch.path().join(format!("{width}.PNG"))).width / 260, 7);
    }
    scratch.write("a.dng", &Dng::default().bytes());
    for (flags, cause) in
        [("--model one.onnx", "no network for Bayer"), ("--grain 0,2", "grain is 2"), ("-o a.jpg", "is a PNG")]
    {
        let (status, text) = trial(&scratch, &format!("a.dng {flags}"));
        assert!(status == Some(1) && text.contains(cause), "{text}");
    }
}

#[test]
fn a_sheet_replaces_only_the_same_photos_sheet() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &Dng::default().bytes());
    scratch.write("b/a.dng", &Dng { width: 60, ..Dng::default() }.bytes());
    scratch.write("a-trial.png", b"somebody's work");
    assert_eq!(scratch.denoise("a.dng --strength 0 -o result.png").0, Some(0));
    for arguments in ["a.dng", "a.dng --grain 0", "b/a.dng -o ."] {
        assert_eq!(trial(&scratch, arguments).0, Some(0));
    }
    let names = ["a-2-trial.png", "a-3-trial.png", "a-trial.png", "a.dng", "b/a.dng", "result.png"];
    let before = names.map(|name| scratch.read(name));
    for name in ["a-trial.png", "a-3-trial.png", "result.png"] {
        let (status, text) = trial(&scratch, &format!("a.dng -o {name}"));
        assert!(status == Some(1) && text.contains("never overwritten"), "{text}");
    }
    assert!(scratch.files("") == names && names.map(|name| scratch.read(name)) == before);
    assert_eq!(before[2], b"somebody's work");
}

#[test]
fn an_installed_model_is_shown_where_it_suits_and_a_broken_one_is_left_out() {
    let scratch = Scratch::new();
    scratch.write("bayer.dng", &Dng::default().bytes());
    scratch.write("linear.dng", &Dng { pattern: LINEAR, ..Dng::default() }.bytes());
    scratch.write("one.onnx", &nets::identity(1.0, ColourSpace::Rec2020));
    let columns = |arguments: &str| {
        let (status, text) = trial(&scratch, &format!("{arguments} --grain 0 -o sheet.png"));
        assert_eq!(status, Some(0), "{text}");
        let sheet = scratch.path().join("sheet.png");
        let width = Picture::open(&sheet).width;
        std::fs::remove_file(sheet).unwrap();
        (width / 260, text.contains("rawnind is left out"))
    };
    assert_eq!(columns("linear.dng"), (2, false));
    scratch.write("rawnind/linear.onnx", &scratch.read("one.onnx"));
    let cases =
        ["linear.dng", "bayer.dng", "linear.dng --model one.onnx", "linear.dng --model one.onnx --model rawnind"];
    assert_eq!(cases.map(columns), [(3, false), (2, false), (3, false), (4, false)]);
    scratch.write("rawnind/linear.onnx", b"cut short");
    assert_eq!(columns("linear.dng"), (2, true));
    assert_eq!(trial(&scratch, "linear.dng --model rawnind").0, Some(1));
}
