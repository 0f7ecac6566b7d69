//! `--dry-run`, and the check for space.

use serde_json::Value;

use super::{Scratch, column, photo, programs, rated, report, tagged};
use crate::photos::fixtures::real_raws;

#[test]
fn a_dry_run_foretells_the_real_one_and_changes_nothing() {
    let scratch = Scratch::new();
    for (name, bytes) in [
        ("in/cut.dng", photo(1)[..300].into()),
        ("in/day.dng", tagged(2, 100, Vec::new())),
        ("in/done.dng", photo(3)),
        ("in/done.JPG", b"a twin".into()),
        ("in/new.dng", photo(4)),
        ("in/new.xmp", rated(2)),
        ("in/text.nef", b"not a raw file, whatever else it is".into()),
        ("copy/new.dng", photo(4)),
    ] {
        scratch.write(name, &bytes);
    }
    scratch.denoise("in/done.dng -o out");
    scratch.write("out/.rawburn-left.part", b"by a killed run");
    let (before, arguments) = (scratch.files(""), "in copy -o out --min-iso 800");
    let (status, said) = scratch.denoise(&format!("{arguments} --dry-run"));
    for line in [
        "in/day.dng: passed over: ISO 100 is under 800",
        "in/done.JPG: passed over: it is a JPEG",
        "in/done.dng: would keep out/done-denoised.dng",
        "in/new.dng: would write out/new-in-denoised.dng",
        "1 would be written, 2 kept, 3 passed over, 2 failed",
        "kB of space is needed in out, which has",
    ] {
        assert!(status == Some(1) && said.contains(line), "{line}: {said}");
    }
    let (_, dry) = report(&scratch, &format!("{arguments} --dry-run"));
    assert_eq!((scratch.files(""), &dry["devices"]), (before, &Value::Array(Vec::new())));

    let (_, real) = report(&scratch, arguments);
    let statuses = |json| {
        let mut all: Vec<_> = column(json, "status").iter().map(|it| it.replace("would_write", "written")).collect();
        all.sort();
        all
    };
    assert_eq!(statuses(&dry["files"]), statuses(&real["files"]));
    assert_eq!(column(&dry["files"], "output"), column(&real["files"], "output"));
    assert_eq!(dry["passed_over"], real["passed_over"]);
}

/// Linux counts the bytes that a shell's finished children have read.
#[cfg(target_os = "linux")]
#[test]
fn a_dry_run_over_ten_thousand_files_reads_their_headers_alone() {
    const FILES: usize = 10_000;
    let (scratch, source) = (Scratch::new(), photo(1));
    let first = scratch.write("in/0.dng", &source);
    (1..FILES).for_each(|frame| std::fs::hard_link(&first, first.with_file_name(format!("{frame}.dng"))).unwrap());
    let script = "\"$0\" denoise in --dry-run --min-iso 800 --min-rating 0 | tail -n 2; cat /proc/$$/io";
    let mut command = std::process::Command::new("sh");
    let (_, said) = programs::outcome(command.current_dir(scratch.path()).args(["-c", script, programs::RAWBURN]));
    let read: usize = said.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap();
    assert!(said.contains("10000 would be written") && (FILES..FILES * source.len() / 4).contains(&read), "{said}");
}

#[test]
fn the_estimate_is_within_a_quarter_on_real_raws() {
    for raw in real_raws() {
        let scratch = Scratch::new();
        scratch.write("in/a.raw", &std::fs::read(&raw).unwrap());
        let estimate = report(&scratch, "in -o out --dry-run").1["space"][0]["needed_bytes"].as_f64().unwrap();
        assert_eq!(scratch.denoise("in -o out").0, Some(0));
        let ratio = estimate / scratch.read("out/a-denoised.dng").len() as f64;
        assert!((0.75..1.25).contains(&ratio), "{}: {ratio}", raw.display());
    }
}

/// Files that are mostly holes stand for a shoot that is larger than the disk.
#[cfg(target_os = "linux")]
#[test]
fn a_run_that_will_not_fit_says_so_before_it_starts() {
    use super::{Field, short};
    use crate::photos::fixtures::{dng::Dng, tiff};
    const SIDE: usize = 22_000;
    let scratch = Scratch::new();
    let mut root = Dng::default().raw_directory();
    root.extend([(256, short(SIDE)), (257, short(SIDE)), (278, short(SIDE)), (50706, Field::Bytes(vec![1, 4, 0, 0]))]);
    root.extend([(273, tiff::longs([4096])), (279, tiff::longs([2 * SIDE * SIDE]))]);
    root.remove(&50829);
    let first = scratch.write("in/0.dng", &tiff::file(&root, false));
    std::fs::File::options().write(true).open(&first).unwrap().set_len(4096 + 2 * (SIDE * SIDE) as u64).unwrap();
    let disk = report(&scratch, "in -o out --format exr --dry-run").1["space"][0].take();
    let files = 2 * disk["free_bytes"].as_u64().unwrap() / disk["needed_bytes"].as_u64().unwrap() + 1;
    for frame in 1..=files {
        std::fs::hard_link(&first, first.with_file_name(format!("{frame}.dng"))).unwrap();
    }
    for flag in ["--dry-run", "--threads=1"] {
        let (status, said) = scratch.denoise(&format!("in -o out --format exr {flag}"));
        assert!(status == Some(1) && said.contains("will not fit") && said.contains("GB of space"), "{said}");
    }
    assert!(!scratch.path().join("out").exists());
}
