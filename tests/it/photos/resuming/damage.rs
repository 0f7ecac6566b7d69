//! Files under a result's name that are no whole result.

use rawburn::raw::{Format, Outcome};

use super::{FORMATS, NETS, Scratch, batch, photo, reports, run, snapshot, tagged};
use crate::photos::fixtures::tiff::{Field, Tags};

#[test]
fn an_empty_or_cut_result_or_comparison_is_made_again() {
    for format in FORMATS {
        let scratch = Scratch::new();
        scratch.write("a.dng", &photo(20));
        let batch = batch(&scratch, "a.dng").format(format).compare(format == Format::Dng);
        run(batch.clone());
        let whole = snapshot(&scratch, "out");
        for (name, bytes) in &whole {
            let len = bytes.len();
            let cuts = [0, 3, 8, 12, 100, 300, len / 2, len - 20, len - 1].map(|len| bytes[..len].to_vec());
            // A copy that was given its length first, and then broke off.
            let padded = [0, len / 2].map(|kept| [&bytes[..kept], &vec![0; len - kept]].concat());
            for (case, damaged) in cuts.iter().chain(&padded).enumerate() {
                scratch.write(format!("out/{name}"), damaged);
                let lines = run(batch.clone());
                assert!(snapshot(&scratch, "out") == whole, "{format:?}, {name}, case {case}: {lines:?}");
            }
        }
    }
}

#[test]
fn another_photos_cut_result_is_left_for_that_photo() {
    for format in FORMATS {
        let (scratch, name) = (Scratch::new(), format!("out/a-denoised.{}", format.extension()));
        scratch.write("card1/a.dng", &photo(20));
        scratch.write("card2/a.dng", &photo(22));
        run(batch(&scratch, "card1").format(format));
        let whole = scratch.read(&name);
        scratch.write(&name, &whole[..whole.len() - 50]);
        run(batch(&scratch, "card2").format(format).overwrite(true));
        assert!(scratch.read(&name) == whole[..whole.len() - 50], "{format:?}");
        run(batch(&scratch, "card1").format(format));
        assert!(scratch.read(&name) == whole && scratch.files("out").len() == 2, "{format:?}");
    }
}

#[test]
fn overwriting_spares_every_file_that_is_not_the_photos_own_result() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &photo(20));
    run(batch(&scratch, "a.dng"));
    let own = scratch.read("out/a-denoised.dng");
    let replaced = |from: &[u8], to: &[u8]| {
        let mut bytes = own.clone();
        let places: Vec<usize> = (0..own.len()).filter(|&at| own[at..].starts_with(from)).collect();
        places.into_iter().for_each(|at| bytes[at..][..to.len()].copy_from_slice(to));
        bytes
    };
    let theirs = tagged(20, vec![(305, Field::Text("Another denoiser"))]);
    for (case, bytes) in [
        ("another program's raw", theirs.clone()),
        ("the same, cut", theirs[..500].to_vec()),
        ("a copy of the source", photo(20)),
        ("a result that an editor has saved", replaced(b"rawburn ", b"Editor\0\0")),
        ("the result of a later release", replaced(b"\"version\":1", b"\"version\":2")),
        ("a note", b"Lent to the lab".to_vec()),
    ] {
        std::fs::remove_dir_all(scratch.path().join("out")).unwrap();
        let path = scratch.write("out/a-denoised.dng", &bytes);
        assert_eq!(run(batch(&scratch, "a.dng").overwrite(true)), ["wrote a-2-denoised.dng !"], "{case}");
        assert_eq!(run(batch(&scratch, "a.dng")), ["kept a-2-denoised.dng"], "{case}");
        let named = run(batch(&scratch, "a.dng").output(path).overwrite(true)).concat();
        assert!(named.contains("never overwritten") && scratch.read("out/a-denoised.dng") == bytes, "{case}: {named}");
    }
}

#[test]
fn a_chosen_name_that_another_photos_result_has_is_an_error() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &photo(20));
    scratch.write("b.dng", &photo(22));
    let named = |source| batch(&scratch, source).output(scratch.path().join("out/share.jpg"));
    assert_eq!([run(named("a.dng")), run(named("a.dng"))], [["wrote share.jpg"], ["kept share.jpg"]]);
    let before = snapshot(&scratch, "out");
    for overwrite in [false, true] {
        let outcome = &reports(&named("b.dng").overwrite(overwrite), &NETS[0])[0].outcome;
        assert!(matches!(outcome, Outcome::Failed(error) if error.to_string().contains("another photo's result")));
    }
    assert!(snapshot(&scratch, "out") == before);
}

#[test]
fn a_jpeg_whose_exif_does_not_fit_still_knows_its_source() {
    let scratch = Scratch::new();
    let comment = Tags::from([(37510, Field::Undefined(vec![b'x'; 70_000]))]);
    scratch.write("a.dng", &tagged(20, vec![(34665, Field::Directory(4, comment))]));
    let lines = [(); 2].map(|()| run(batch(&scratch, "a.dng").format(Format::Jpeg)));
    assert_eq!(lines, [["wrote a-denoised.jpg"], ["kept a-denoised.jpg"]]);
}
