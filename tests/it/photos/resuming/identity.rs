//! What makes two files the same photo.

use std::{path::Path, process::Command};

use rawburn::raw::Format;

use super::{FORMATS, Scratch, batch, photo, rename, run, tagged, taken_at};
use crate::photos::fixtures::{
    chart,
    dng::{Compression, Dng},
    makers, noisy, programs, real_raws,
    tiff::{Field, Tags},
};

/// Edits a file as a photographer might, and says whether exiftool was there to do it.
fn edit(path: &Path) -> bool {
    if programs::exiftool(&[path]).is_none() {
        return false;
    }
    let before = std::fs::metadata(path).unwrap().len();
    let edits = ["-XMP:Rating=5", "-XMP:Subject=dusk", "-OwnerName=A studio", "-DateTimeOriginal=2025:06:01 12:34:56"];
    let mut command = Command::new("exiftool");
    let (status, said) = programs::outcome(command.args(["-m", "-P", "-overwrite_original"]).args(edits).arg(path));
    assert!(status == Some(0) && std::fs::metadata(path).unwrap().len() != before, "{path:?}: {said}");
    true
}

/// What an edit does to a RAF. exiftool will not write the made-up one, whose preview has no picture.
fn with_longer_preview(mut raf: Vec<u8>) -> Vec<u8> {
    const MORE: usize = 1000;
    let word = |raf: &[u8], at: usize| u32::from_be_bytes(raf[at..at + 4].try_into().unwrap()) as usize;
    let end = word(&raf, 92);
    raf.splice(end..end, [0; MORE]);
    for at in [88, 92, 100] {
        let moved = (word(&raf, at) + MORE) as u32;
        raf[at..at + 4].copy_from_slice(&moved.to_be_bytes());
    }
    raf
}

/// Files with more raw data than is sampled. Two with different `shifts` differ in their lower halves alone.
fn sources(shift: usize) -> [(&'static str, Vec<u8>); 4] {
    let light = move |x, y| noisy(chart(x, y), 300.0, x + shift * usize::from(y > 130), y);
    let sensor = || Dng { width: 300, height: 260, light: &light, ..Dng::default() };
    [
        ("a.dng", Dng { pointer: Some(4), ..sensor() }.bytes()),
        ("b.dng", Dng { compression: Compression::Lossless, block: (64, 64), big_endian: true, ..sensor() }.bytes()),
        ("c.nef", makers::nef(sensor().raw_directory(), Tags::new(), Tags::new())),
        ("d.raf", makers::raf("X-A1", &sensor())),
    ]
}

#[test]
fn a_source_that_is_edited_and_moved_is_still_done_and_another_exposure_is_not() {
    let scratch = Scratch::new();
    let real = real_raws().into_iter().filter(|path| path.extension().is_some_and(|extension| extension == "crw"));
    let real = real.map(|path| ("e.crw", std::fs::read(path).unwrap()));
    let paths: Vec<_> =
        sources(0).into_iter().chain(real).map(|(name, bytes)| scratch.write(format!("card/{name}"), &bytes)).collect();
    let written = run(batch(&scratch, "card"));
    assert!(written.iter().all(|line| line.starts_with("wrote")), "{written:?}");
    for path in paths {
        if path.ends_with("d.raf") {
            scratch.write(&path, &with_longer_preview(scratch.read(&path)));
        } else {
            edit(&path);
        }
    }
    rename(&scratch, "card", "moved");
    assert_eq!(run(batch(&scratch, "moved")), Vec::from_iter(written.iter().map(|line| line.replace("wrote", "kept"))));

    sources(1).iter().for_each(|(name, bytes)| drop(scratch.write(format!("card/{name}"), bytes)));
    assert_eq!(run(batch(&scratch, "card")), ["a", "b", "c", "d"].map(|stem| format!("wrote {stem}-2-denoised.dng")));
}

#[test]
fn a_result_that_has_been_tagged_is_still_done_and_is_not_once_it_is_cut() {
    for format in FORMATS.into_iter().filter(|&format| format != Format::Exr) {
        let (scratch, name) = (Scratch::new(), format!("a-denoised.{}", format.extension()));
        scratch.write("a.dng", &photo(20));
        let (batch, path) = (batch(&scratch, "a.dng").format(format), scratch.path().join("out").join(&name));
        run(batch.clone());
        if !edit(&path) {
            return;
        }
        assert_eq!(run(batch.clone()), [format!("kept {name}")]);
        scratch.write(&path, scratch.read(&path).split_last_chunk::<10>().unwrap().0);
        assert_eq!(run(batch), [format!("wrote {name}")]);
    }
}

#[test]
fn frames_with_the_same_raw_data_are_told_apart_by_their_time() {
    let scratch = Scratch::new();
    let times = ["2024:02:29 23:59:58", "2024:02:29 23:59:59"];
    for (card, time) in times.into_iter().enumerate() {
        scratch.write(format!("noisy{card}/a.dng"), &tagged(40, vec![taken_at(time)]));
    }
    // Each black frame arrives after the other's result, as an edited copy would.
    let lines = [0, 1].map(|card| {
        let black = Dng { light: &|_, _| [0.0; 3], root_tags: vec![taken_at(times[card])], ..Dng::default() };
        scratch.write(format!("black{card}/b.dng"), &black.bytes());
        run(batch(&scratch, &format!("noisy{card} black{card}")).overwrite(true))
    });
    assert_eq!(lines[1], ["wrote a-2-denoised.dng", "wrote b-2-denoised.dng"]);
}

#[test]
fn a_record_holds_nothing_private_and_does_not_depend_on_where_the_source_lies() {
    let scratch = Scratch::new();
    let exif = Tags::from([(36867, Field::Text("2024:02:29 23:59:58")), (42033, Field::Text("SN0451"))]);
    let source = tagged(20, vec![(34665, Field::Directory(4, exif))]);
    let results = ["a client/wedding.dng", "b.dng"].map(|name| {
        let path = scratch.write(name, &source);
        run(rawburn::raw::Batch::new([&path]).output(path.with_extension("png")).compare(true));
        scratch.read(name.replace(".dng", "-compare.png"))
    });
    let sheet = String::from_utf8_lossy(&results[0]);
    assert!(results[0] == results[1] && sheet.contains("\"source\":"));
    assert!(!["SN0451", "2024:", "wedding", "client"].iter().any(|private| sheet.contains(private)));
}
