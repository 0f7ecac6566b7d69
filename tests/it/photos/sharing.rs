//! One batch on several devices, or in shards.

use std::process::{Command, Stdio};

use serde_json::Value;

use super::fixtures::{
    Scratch, chart,
    dng::Dng,
    noisy,
    programs::{self, RAWBURN},
};

/// Fills `in` with noisy photos of different sizes and patterns, and `local` with what one CPU makes of them.
pub fn shoot(count: usize) -> Scratch {
    let scratch = Scratch::new();
    let light = |x, y| noisy(chart(x, y), 300.0, x, y);
    for index in 0..count {
        let pattern = ["RGGB", "GRBG", "GBRG", "BGGR"][index % 4];
        let photo = Dng { width: 20 + index, height: 18, pattern, light: &light, ..Dng::default() };
        scratch.write(format!("in/IMG_{index:04}.dng"), &photo.bytes());
    }
    assert_eq!(scratch.denoise("in -o local").0, Some(0));
    assert_eq!(scratch.files("local").len(), count);
    scratch
}

#[track_caller]
pub fn assert_same_as_local(scratch: &Scratch, folder: &str) {
    assert_eq!(scratch.files(folder), scratch.files("local"));
    for name in scratch.files(folder) {
        assert!(scratch.read(format!("{folder}/{name}")) == scratch.read(format!("local/{name}")), "{name} differs");
    }
}

/// The report of a run that must succeed.
#[track_caller]
pub fn report(command: &mut Command) -> Value {
    let output = command.arg("--json").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// How many files each of a report's devices did.
pub fn files_by_device(report: &Value) -> Vec<usize> {
    let count =
        |device: usize| report["files"].as_array().unwrap().iter().filter(|file| file["device"] == device).count();
    (0..report["devices"].as_array().unwrap().len()).map(count).collect()
}

#[test]
fn three_shards_at_once_cover_a_folder_exactly_once() {
    let scratch = shoot(9);
    // Names that collide only in the whole batch, and a subfolder.
    for name in ["IMG_0001.NEF", "IMG_0002.CR2", "dusk.dng", "day 2/IMG_0001.dng"] {
        scratch.write(format!("in/{name}"), &scratch.read("in/IMG_0005.dng"));
    }
    std::fs::remove_dir_all(scratch.path().join("local")).unwrap();
    assert_eq!(scratch.denoise("in -r -o local").0, Some(0));

    // Each machine reaches the folder its own way. With --overwrite, a file in two shards would be written twice.
    let whole_path = scratch.path().join("in");
    let shards =
        [("in", "1/3"), (whole_path.to_str().unwrap(), "2/3"), ("./in/../in/", "3/3")].map(|(input, shard)| {
            let arguments = [input, "-r", "-o", "out", "--overwrite", "--json", "--shard", shard];
            programs::denoise_in(scratch.path(), arguments).stdout(Stdio::piped()).spawn().unwrap()
        });
    let mut written = Vec::new();
    for shard in shards {
        let output = shard.wait_with_output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let files = report["files"].as_array().unwrap();
        assert!(output.status.success() && files.len() >= 3 && files.iter().all(|file| file["status"] == "written"));
        written.extend(files.iter().map(|file| file["output"].as_str().unwrap()[4..].replace('\\', "/")));
    }
    written.sort();
    assert_eq!((written.len(), written), (13, scratch.files("local")));
    assert_same_as_local(&scratch, "out");
}

#[test]
fn a_file_that_arrives_between_shards_moves_no_other() {
    let scratch = shoot(6);
    assert_eq!(scratch.denoise("in -o out --shard 1/2").0, Some(0));
    scratch.write("in/A first.dng", &scratch.read("in/IMG_0000.dng"));
    assert_eq!(scratch.denoise("in -o out --shard 2/2").0, Some(0));
    assert_eq!(scratch.files("out").iter().filter(|name| name.starts_with("IMG")).count(), 6);
}

#[test]
fn an_empty_shard_succeeds_but_a_wrong_one_or_a_missing_input_does_not() {
    let scratch = shoot(1);
    let said = ["1/2", "2/2"].map(|shard| scratch.denoise(&format!("in -o out --shard {shard}")));
    assert!(
        said.iter().all(|(status, _)| *status == Some(0)) && said.iter().any(|(_, said)| said.contains("0 denoised"))
    );
    for (shard, cause) in [("0/3", "from 1/N"), ("4/3", "from 1/N"), ("1/0", "from 1/N"), ("2", "such as 2/8")] {
        let (status, said) = scratch.denoise(&format!("in --shard {shard}"));
        assert!(status == Some(2) && said.contains(cause), "{shard}: {said}");
    }
    for shard in ["1/2", "2/2"] {
        assert_eq!(scratch.denoise(&format!("in missing -o out --shard {shard}")).0, Some(1));
    }
}

#[test]
fn a_shard_leaves_another_machines_unfinished_file_alone() {
    let scratch = shoot(1);
    let part = scratch.write("out/.rawburn-elsewhere.part", b"its lock does not show here");
    assert_eq!(scratch.denoise("in -o out --shard 1/1").0, Some(0));
    assert!(part.exists());
    let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(7200);
    std::fs::File::options().write(true).open(&part).unwrap().set_modified(long_ago).unwrap();
    assert_eq!(scratch.denoise("in -o out --shard 1/1").0, Some(0));
    assert!(!part.exists());
}

#[test]
fn devices_share_the_files_and_one_that_fails_is_left_out() {
    let scratch = shoot(6);
    let run = |arguments: &str| {
        let mut command = Command::new(RAWBURN);
        command.current_dir(scratch.path()).env("XDG_CACHE_HOME", scratch.path());
        report(command.args(["denoise", "in"]).args(arguments.split(' ')))
    };
    let report = run("-o shared --device off --device no-such-gpu --device off");
    assert!(matches!(files_by_device(&report)[..], [(1..), (1..)]), "{report}");
    let warnings = report["warnings"].as_array().unwrap();
    assert!(warnings.len() == 1 && warnings[0].as_str().unwrap().starts_with("device no-such-gpu: "), "{report}");
    assert_same_as_local(&scratch, "shared");

    let report = run("-o reserve --device no-such-gpu --device nor-this");
    assert_eq!((files_by_device(&report), report["warnings"].as_array().unwrap().len()), (vec![6], 2));
    assert_same_as_local(&scratch, "reserve");
}

#[test]
fn only_a_batch_takes_several_devices() {
    let (status, said) = programs::outcome(Command::new(RAWBURN).args(["demo", "--device", "0", "--device", "1"]));
    assert!(status == Some(2) && said.contains("multiple times"), "{said}");
}
