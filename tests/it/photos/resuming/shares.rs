//! Folders as on a Windows share: no locks, and no replacing of a file that a program has open.

use std::{
    fs::File,
    process::Command,
    time::{Duration, SystemTime},
};

use serde_json::Value;

use super::{Scratch, photo};
use crate::photos::fixtures::programs;

/// Makes every lock fail, and so many renames to `held-denoised.dng` as `REFUSALS` says.
const SHARE: &str = r#"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int flock(int file, int operation) {
    errno = ENOLCK;
    return -1;
}

int rename(const char *from, const char *to) {
    static int refused;
    if (!strstr(to, "held-denoised.dng") || refused++ >= atoi(getenv("REFUSALS")))
        return renameat(AT_FDCWD, from, AT_FDCWD, to);
    errno = EBUSY;
    return -1;
}
"#;

/// The report on each file of `in`.
fn denoise_on_a_share(scratch: &Scratch, refusals: usize) -> Vec<Value> {
    scratch.write("share.c", SHARE.as_bytes());
    let compiler =
        Command::new("cc").args(["-shared", "-fPIC", "-oshare.so", "share.c"]).current_dir(scratch.path()).status();
    assert!(compiler.unwrap().success());
    let mut command = programs::denoise_in(scratch.path(), ["in", "-o", "out", "--overwrite", "--json"]);
    command.env("LD_PRELOAD", scratch.path().join("share.so")).env("REFUSALS", refusals.to_string());
    let report: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    report["files"].as_array().unwrap().clone()
}

#[test]
fn without_locks_results_are_written_and_only_parts_of_over_an_hour_are_removed() {
    let scratch = Scratch::new();
    scratch.write("in/a.dng", &photo(20));
    for (name, minutes) in [("out/.rawburn-live.part", 50), ("out/.rawburn-dead.part", 70)] {
        scratch.write(name, b"half a result");
        let then = SystemTime::now() - Duration::from_secs(60 * minutes);
        File::open(scratch.path().join(name)).unwrap().set_modified(then).unwrap();
    }
    assert_eq!(denoise_on_a_share(&scratch, 0)[0]["status"], "written");
    assert_eq!(scratch.files("out"), [".rawburn-live.part", "a-denoised.dng"]);
}

#[test]
fn a_result_that_is_held_open_is_waited_for_and_then_fails_alone() {
    let scratch = Scratch::new();
    scratch.write("in/held.dng", &photo(20));
    scratch.write("in/other.dng", &photo(22));
    denoise_on_a_share(&scratch, 0);
    assert!(denoise_on_a_share(&scratch, 3).iter().all(|file| file["status"] == "written"));

    let before = scratch.read("out/held-denoised.dng");
    let files = denoise_on_a_share(&scratch, 1000);
    assert!(files[0]["status"] == "failed" && files[0].to_string().contains("open in another program"), "{files:?}");
    assert_eq!(files[1]["status"], "written");
    assert_eq!(scratch.files("out"), ["held-denoised.dng", "other-denoised.dng"]);
    assert!(scratch.read("out/held-denoised.dng") == before);
}
