//! Results from before there were records, which tests/released holds with their sources.

use std::path::Path;

use rawburn::raw::{Format, Settings};

use super::{Scratch, batch, run, snapshot, tagged, taken_at};
use crate::photos::fixtures::{
    makers,
    tiff::{Field, Tags},
};

const FORMATS: [Format; 5] = [Format::Dng, Format::Tiff, Format::Exr, Format::Jpeg, Format::Png];

/// The time of `dated.dng`.
const TIME: &str = "2024:02:29 23:59:58";

fn stored(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)).unwrap()
}

/// A folder with a stored source in `card` and stored results in `out`.
fn folder(source: &str, results: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(format!("card/{source}"), &stored(source));
    results.iter().for_each(|name| drop(scratch.write(format!("out/{name}"), &stored(name))));
    scratch
}

#[test]
fn they_are_known_by_their_exif_in_every_format() {
    let cases = FORMATS.map(|format| ("dated.dng", format)).into_iter().chain([("maker.arw", Format::Dng)]);
    for (source, format) in cases {
        let name = format!("{}-denoised.{}", &source[..5], format.extension());
        let scratch = folder(source, &[&name]);
        let card = |inputs| batch(&scratch, inputs).format(format);
        assert_eq!(run(card("card")), [format!("kept {name}")]);
        scratch.write(format!("card2/{}.dng", &source[..5]), &tagged(48, vec![taken_at("2024:03:01 08:00:00")]));
        assert_eq!(run(card("card2").overwrite(true)), [format!("wrote {}", name.replace('-', "-2-"))]);
        assert!(scratch.read(format!("out/{name}")) == stored(&name), "{name}");
        assert_eq!(run(card("card card2").overwrite(true))[0], format!("wrote {name}"));
    }
}

#[test]
fn another_strength_is_warned_of_and_a_comparison_follows_its_result() {
    let scratch = folder("dated.dng", &["dated-denoised.dng", "dated-denoised-compare.png"]);
    let (card, before) = (batch(&scratch, "card").compare(true), snapshot(&scratch, "out"));
    assert_eq!(run(card.clone().settings(Settings::new().strength(0.5))), ["kept dated-denoised.dng !"]);
    assert!(snapshot(&scratch, "out") == before);
    run(card.overwrite(true));
    let after = snapshot(&scratch, "out");
    assert!(after.len() == 2 && before.iter().all(|(name, bytes)| after[name] != *bytes));
}

#[test]
fn a_crop_is_replaced() {
    for (source, crop, format) in [
        ("dated.dng", "dated-crop.dng", Format::Dng),
        ("dated.dng", "dated-crop.jpg", Format::Jpeg),
        ("maker.arw", "maker-crop.dng", Format::Dng),
    ] {
        let (scratch, name) = (folder(source, &[]), crop.replace("crop", "denoised"));
        scratch.write(format!("out/{name}"), &stored(crop));
        assert_eq!(run(batch(&scratch, "card").format(format)), [format!("wrote {name}")]);
    }
}

#[test]
fn one_that_cannot_tell_its_source_is_replaced_only_when_it_is_named() {
    let scratch = folder("undated.dng", &["undated-denoised.dng"]);
    assert_eq!(run(batch(&scratch, "card").overwrite(true)), ["wrote undated-2-denoised.dng !"]);
    assert_eq!(run(batch(&scratch, "card")), ["kept undated-2-denoised.dng"]);
    let named = batch(&scratch, "card/undated.dng").output(scratch.path().join("out/undated-denoised.dng"));
    assert!(run(named.clone())[0].contains("--overwrite replaces it"));
    assert!(scratch.read("out/undated-denoised.dng") == stored("undated-denoised.dng"));
    assert_eq!(run(named.overwrite(true)), ["wrote undated-denoised.dng"]);
}

#[test]
fn other_photos_of_the_same_second_do_not_get_it() {
    let with = |mut exif: Tags| {
        exif.insert(36867, Field::Text(TIME));
        tagged(48, vec![(272, Field::Text("Case")), (34665, Field::Directory(4, exif))])
    };
    for (other, exif, inputs) in [
        ("card2/dated.dng", Tags::from([(37521, Field::Text("75"))]), "card2"),
        ("card2/dated.dng", Tags::from([(42033, Field::Text("2002"))]), "card2"),
        ("card2/burst.dng", Tags::new(), "card2"),
        // Nothing tells which of the two it came from.
        ("card2/dated.dng", Tags::new(), "card card2"),
    ] {
        let scratch = folder("dated.dng", &["dated-denoised.dng"]);
        scratch.write(other, &with(exif));
        let lines = run(batch(&scratch, inputs).overwrite(true));
        assert!(scratch.read("out/dated-denoised.dng") == stored("dated-denoised.dng"), "{lines:?}");
        assert_eq!(scratch.files("out").len(), 1 + lines.len());
    }
}

#[test]
fn a_numbered_name_counts_only_beside_a_photo_of_the_same_name() {
    for (inputs, expected) in [("card", "wrote dated-denoised.dng"), ("card old/card", "kept dated-2-denoised.dng")] {
        let scratch = folder("dated.dng", &[]);
        scratch.write("old/card/dated.dng", &tagged(48, Vec::new()));
        scratch.write("out/dated-2-denoised.dng", &stored("dated-denoised.dng"));
        assert_eq!(run(batch(&scratch, inputs))[0], expected);
    }
}

#[test]
fn a_makers_time_counts_in_the_first_directory_too() {
    let scratch = folder("undated.dng", &["maker-denoised.dng"]);
    let raw = super::Dng { width: 64, height: 24, ..super::Dng::default() }.raw_directory();
    let root = [(271, "SONY"), (272, "ILCE-7M3"), (36867, TIME)].map(|(tag, text)| (tag, Field::Text(text)));
    scratch.write("maker.kdc", &makers::nef(raw, Tags::new(), root.into()));
    assert_eq!(run(batch(&scratch, "maker.kdc")), ["kept maker-denoised.dng"]);
}

/// Every stored record rests on these. They are from Python's hashlib.
#[test]
fn a_source_keeps_its_fingerprint_for_good() {
    let scratch = folder("dated.dng", &[]);
    let counts = |_, x: usize, y: usize| ((x * 31 + y * y) % 16_000) as f64;
    let large = super::Dng { width: 400, height: 300, store: &counts, ..super::Dng::default() };
    scratch.write("card/large.dng", &large.bytes());
    run(batch(&scratch, "card"));
    for (name, expected) in [
        ("dated", r#""source":"9c67aaf355e6a914d34be5b0c535af78","capture":"464b1de2d2a02b5f""#),
        ("large", r#""source":"d1e41773327c71b488a4443023225d56","capture":"dcb95dfd1221099d""#),
    ] {
        assert!(
            String::from_utf8_lossy(&scratch.read(format!("out/{name}-denoised.dng"))).contains(expected),
            "{name}"
        );
    }
}
