//! Folders that take nothing, and what a finished one costs.

use std::process::Command;

use serde_json::Value;

use super::{Scratch, batch, photo, run};
use crate::photos::fixtures::{
    dng::Dng,
    makers,
    programs::{self, RAWBURN},
    tiff::Tags,
};

/// The report of a batch of twenty that must stop at its first failure.
#[track_caller]
fn stopped(scratch: &Scratch, command: &mut Command) -> Value {
    (0..20).for_each(|frame| drop(scratch.write(format!("in/{frame}.dng"), &photo(60 + frame))));
    let output = command.output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let count = |status| report["files"].as_array().unwrap().iter().filter(|file| file["status"] == status).count();
    assert_eq!((output.status.code(), count("failed"), count("interrupted")), (Some(1), 1, 19), "{report}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write"));
    report
}

#[test]
fn an_unwritable_folder_stops_the_batch_before_a_device_is_opened() {
    let scratch = Scratch::new();
    scratch.write("file", b"No user can make a folder in this");
    let report = stopped(&scratch, &mut programs::denoise_in(scratch.path(), ["in", "-o", "file/out/", "--json"]));
    assert_eq!(report["devices"], serde_json::json!([]));
}

#[cfg(unix)]
#[test]
fn a_full_folder_stops_the_batch_at_its_first_result() {
    let scratch = Scratch::new();
    let script = "trap '' XFSZ; ulimit -f 8; exec \"$0\" denoise --backend cpu in -o out --json";
    stopped(&scratch, Command::new("sh").args(["-c", script, RAWBURN]).current_dir(scratch.path()));
    assert!(scratch.files("out").is_empty());
}

#[test]
fn a_name_that_is_too_long_fails_alone() {
    let scratch = Scratch::new();
    scratch.write(format!("in/{}.dng", "a".repeat(250)), &photo(20));
    (0..8).for_each(|frame| drop(scratch.write(format!("in/b{frame}.dng"), &photo(22 + frame))));
    let lines = run(batch(&scratch, "in"));
    assert!(lines[0].starts_with("Failed(Write") && scratch.files("out").len() == 8, "{lines:?}");
}

#[cfg(unix)]
#[test]
fn resuming_a_finished_folder_starts_no_decoder() {
    let scratch = Scratch::new();
    scratch.write("a.nef", &makers::nef(Dng::default().raw_directory(), Tags::new(), Tags::new()));
    run(batch(&scratch, "a.nef").compare(true));
    let broken = batch(&scratch, "a.nef").compare(true).isolate(["false"]);
    assert_eq!(run(broken.clone()), ["kept a-denoised.dng"]);
    assert!(run(broken.overwrite(true))[0].contains("crashed"));
}
