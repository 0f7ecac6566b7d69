//! Folders, names, reruns and interruptions.

use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rawburn::{
    BackendKind, ColourSpace, Net, Options,
    raw::{Batch, Event, Outcome, Photo, RawError},
};
use serde_json::Value;

use super::fixtures::{
    Scratch,
    dng::{Dng, X_TRANS},
    makers, nets,
    programs::{self, RAWBURN},
    tiff::Tags,
};

/// A photo that its width tells from the others.
fn photo(width: usize) -> Vec<u8> {
    Dng { width, height: 16, ..Dng::default() }.bytes()
}

fn width_of(scratch: &Scratch, name: &str) -> usize {
    Photo::open(scratch.path().join(name)).unwrap().width()
}

#[test]
fn a_folder_gives_its_raws_in_any_case_and_passes_over_the_rest() {
    let scratch = Scratch::new();
    for name in [
        "a.dng",
        "B b.DnG",
        "day 1/c.d.NEF",
        "day 1/deep/é.dng",
        "._a.dng",
        ".trash/d.dng",
        "a.xmp",
        "a.JPG",
        "old-Denoised.DNG",
    ] {
        scratch.write(format!("in/{name}"), &photo(16));
    }
    assert_eq!(scratch.denoise("in/a.dng -o in/renamed.dng").0, Some(0));
    assert_eq!(scratch.denoise("in -o flat").0, Some(0));
    assert_eq!(scratch.files("flat"), ["B b-denoised.dng", "a-denoised.dng"]);
    for _ in 0..2 {
        assert_eq!(scratch.denoise("in --recursive -o in/out").0, Some(0));
        let tree = ["B b-denoised.dng", "a-denoised.dng", "day 1/c.d-denoised.dng", "day 1/deep/é-denoised.dng"];
        assert_eq!(scratch.files("in/out"), tree);
    }
}

#[test]
fn inputs_with_one_stem_never_collide() {
    let scratch = Scratch::new();
    let cases = [
        ("x/a.dng", "a-dng-x"),
        ("x/A.CR2", "A-cr2"),
        ("y/a.dng", "a-dng-y"),
        ("x/b.dng", "b"),
        ("y/x/b.dng", "b-2"),
        ("x/a-cr2.dng", "a-cr2"),
    ];
    for (index, (source, _)) in cases[..5].iter().enumerate() {
        scratch.write(source, &photo(16 + index));
    }
    assert_eq!(scratch.denoise("x y y/x x/b.dng ./x/../x -o out").0, Some(0));
    assert_eq!(scratch.files("out").len(), 5);
    for (index, (_, stem)) in cases[..5].iter().enumerate() {
        assert_eq!(width_of(&scratch, &format!("out/{stem}-denoised.dng")), 16 + index);
    }
    // A name that one source is given may be the very name of another.
    scratch.write(cases[5].0, &photo(30));
    assert_eq!(scratch.denoise("x -o again").0, Some(0));
    assert_eq!(scratch.files("again").len(), 4);
}

#[cfg(target_os = "linux")]
#[test]
fn names_that_are_not_text_work_and_print_safely() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let scratch = Scratch::new();
    let nef = makers::nef(Dng::default().raw_directory(), Tags::new(), Tags::new());
    scratch.write(OsStr::from_bytes(b"caf\xe9\n\x1b[2J.nef"), &nef);
    let (status, said) = scratch.denoise(".");
    assert!(status == Some(0) && !said.contains('\x1b'), "{said}");
    assert!(scratch.path().join(OsStr::from_bytes(b"caf\xe9\n\x1b[2J-denoised.dng")).is_file());
    let json: Value = serde_json::from_str(&scratch.denoise(". --json").1).unwrap();
    assert_eq!(json["files"][0]["status"], "kept");
}

#[test]
fn one_bad_file_fails_alone_and_the_report_says_so() {
    let scratch = Scratch::new();
    for (name, bytes) in [("a.dng", photo(20)), ("b.dng", photo(20)[..300].into()), ("c.dng", photo(24))] {
        scratch.write(name, &bytes);
    }
    let output = programs::denoise_in(scratch.path(), [".", "-o", "out", "--json"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("b.dng: the file is damaged"));
    assert_eq!(scratch.files("out"), ["a-denoised.dng", "c-denoised.dng"]);
    let json: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!([0, 1, 2].map(|file| json["files"][file]["status"].clone()), ["written", "failed", "written"]);
    assert_eq!([&json["version"], &json["files"][2]["width"]], [1, 24]);
    assert_eq!([&json["devices"][0]["backend"], &json["files"][0]["sensor"]], ["cpu", "bayer"]);
    for stage in ["decode", "denoise", "encode"] {
        assert!(
            json["files"][0]["seconds"][stage].as_f64().unwrap() < json["seconds"][stage].as_f64().unwrap(),
            "{stage}"
        );
    }
}

#[test]
fn a_rerun_keeps_what_exists_unless_told_to_overwrite() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &photo(20));
    scratch.write("b.dng", &photo(22));
    assert_eq!(scratch.denoise("a.dng").0, Some(0));
    let result = scratch.read("a-denoised.dng");
    let edited = [&result[..], b"edited since"].concat();
    scratch.write("a-denoised.dng", &edited);
    let (status, said) = scratch.denoise(". --compare");
    assert!(status == Some(0) && scratch.read("a-denoised.dng") == edited, "{said}");
    assert!(said.contains("1 denoised") && said.contains("1 kept"), "{said}");
    assert_eq!((width_of(&scratch, "b-denoised.dng"), scratch.files("").len()), (22, 6));
    assert!(scratch.denoise(".").1.contains("2 kept"));
    assert_eq!(scratch.denoise(". --overwrite").0, Some(0));
    assert!(scratch.read("a-denoised.dng") == result);
}

#[test]
fn a_pattern_that_matches_results_and_sidecars_resumes_as_a_folder_does() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &photo(20));
    scratch.write("a.JPG", b"the camera's own picture");
    assert_eq!(scratch.denoise("a.JPG a.dng").0, Some(0));
    for (flag, summary) in [("--threads=1", "1 kept"), ("--overwrite", "1 denoised")] {
        let (status, said) = scratch.denoise(&format!("a-denoised.dng a.dng {flag}"));
        assert!(status == Some(0) && said.contains(summary), "{said}");
        assert_eq!(scratch.files(""), ["a-denoised.dng", "a.JPG", "a.dng"]);
    }
}

#[test]
fn a_source_is_never_overwritten_however_it_is_named() {
    let (scratch, source) = (Scratch::new(), photo(20));
    let path = scratch.write("a.dng", &source);
    scratch.write("a-denoised.dng", &source);
    let mut runs = vec!["a.dng -o a.dng", "a.dng -o ./new/../a.dng", "a.dng a-denoised.dng", "a-denoised.dng -o a.dng"];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&path, scratch.path().join("link.dng")).unwrap();
        runs.extend(["link.dng -o a.dng", "a.dng -o link.dng"]);
    }
    for arguments in runs {
        let (status, said) = scratch.denoise(&format!("{arguments} --overwrite"));
        assert!(status == Some(1) && said.contains("never overwritten"), "{arguments}: {said}");
        assert!(std::fs::read(&path).unwrap() == source && scratch.read("a-denoised.dng") == source);
    }
}

#[test]
fn a_package_gives_each_sensor_its_own_network() {
    let scratch = Scratch::new();
    scratch.write("model.dtmodel", &super::install::package());
    scratch.write("a.dng", &photo(20));
    scratch.write("b.dng", &Dng { pattern: X_TRANS, ..Dng::default() }.bytes());
    let json: Value = serde_json::from_str(&scratch.denoise(". --model model.dtmodel --json").1).unwrap();
    assert_eq!([0, 1].map(|file| json["files"][file]["model"].clone()), ["random", "identity"]);
}

#[test]
fn a_stopped_batch_leaves_whole_results_and_progress_only_grows() {
    let scratch = Scratch::new();
    (0..40).for_each(|index| drop(scratch.write(format!("in/{index}.dng"), &photo(20))));
    let (stop, shares) = (Arc::new(AtomicBool::new(false)), std::sync::Mutex::new(Vec::new()));
    let batch = Batch::new([scratch.path().join("in")]).output(scratch.path().join("out"));
    let (nets, options) = (
        [nets::load(&nets::identity(1.0, ColourSpace::Camera)), Net::shipped()],
        Options::new().backend(BackendKind::Cpu),
    );
    let first = batch
        .clone()
        .stop_on(stop.clone())
        .run(&nets, &options, |event| _ = stop.fetch_or(matches!(event, Event::File(_)), Relaxed))
        .unwrap();
    let left =
        first.reports.iter().filter(|report| matches!(report.outcome, Outcome::Failed(RawError::Interrupted))).count();
    assert!((1..40).contains(&left) && scratch.files("out").len() == 40 - left);

    let tell = |event: Event| {
        shares.lock().unwrap().extend(if let Event::Progress(share) = event { Some(share) } else { None })
    };
    let second = batch.run(&nets, &options, tell).unwrap();
    assert_eq!(second.reports.iter().filter(|report| matches!(report.outcome, Outcome::Written(_))).count(), left);
    let shares = shares.into_inner().unwrap();
    assert!(shares.is_sorted() && shares.last() == Some(&1.0));
    assert!(scratch.files("out").iter().all(|name| width_of(&scratch, &format!("out/{name}")) == 20));
}

#[cfg(unix)]
#[test]
fn a_full_disk_or_a_kill_while_writing_leaves_no_result() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &Dng::default().bytes());
    // Past this limit on a file's size, a write fails; or, unless that signal is ignored, the process is killed.
    let limited = |prelude: &str| {
        let script = format!("{prelude} ulimit -c 0; ulimit -f 8; exec \"$0\" denoise --backend cpu a.dng -o out");
        programs::outcome(Command::new("sh").args(["-c", &script, RAWBURN]).current_dir(scratch.path()))
    };
    let (status, said) = limited("trap '' XFSZ;");
    assert!(status == Some(1) && said.contains("cannot write") && scratch.files("out").is_empty(), "{said}");
    assert_eq!(limited("").0, None);
    assert!(matches!(&scratch.files("out")[..], [hidden] if hidden.starts_with('.') && hidden.ends_with(".part")));
    assert_eq!(scratch.denoise("a.dng -o out").0, Some(0));
    assert_eq!(scratch.files("out"), ["a-denoised.dng"]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_the_command_and_leaves_only_whole_results() {
    use std::{io::BufRead, process::Stdio};
    let (scratch, source) = (Scratch::new(), Dng::default().bytes());
    (0..300).for_each(|index| drop(scratch.write(format!("{index}.dng"), &source)));
    let mut child = programs::denoise_in(scratch.path(), [".", "-o", "out"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    std::io::BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    crate::support::signal(&child, "INT");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    let results = scratch.files("out");
    assert!(
        (1..300).contains(&results.len())
            && results.iter().all(|name| width_of(&scratch, &format!("out/{name}")) == 96)
    );
}

#[cfg(unix)]
#[test]
fn a_decoder_that_dies_fails_its_own_file_alone() {
    let scratch = Scratch::new();
    scratch.write("a.nef", &makers::nef(Dng::default().raw_directory(), Tags::new(), Tags::new()));
    scratch.write("b.dng", &photo(20));
    let batch = Batch::new([scratch.path()]).isolate(["sh", "-c", "read request; exit 134"]);
    let summary = batch.run(&[Net::shipped()], &Options::new().backend(BackendKind::Cpu), |_| {}).unwrap();
    assert!(matches!(&summary.reports[0].outcome, Outcome::Failed(error) if error.to_string().contains("crashed")));
    assert!(matches!(summary.reports[1].outcome, Outcome::Written(_)));
}

#[cfg(unix)]
#[test]
fn a_decoder_that_hangs_does_not_keep_a_batch_from_stopping() {
    let (scratch, stop) = (Scratch::new(), Arc::new(AtomicBool::new(false)));
    let source = scratch.write("a.nef", &makers::nef(Dng::default().raw_directory(), Tags::new(), Tags::new()));
    let asked = scratch.path().join("asked");
    let hang = ["sh", "-c", "read request; touch \"$0\"; read more", asked.to_str().unwrap()];
    let batch = Batch::new([source]).isolate(hang).stop_on(stop.clone());
    let run =
        std::thread::spawn(move || batch.run(&[Net::shipped()], &Options::new().backend(BackendKind::Cpu), |_| {}));
    while !asked.exists() && !run.is_finished() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    stop.store(true, Relaxed);
    assert!(matches!(run.join().unwrap().unwrap().reports[0].outcome, Outcome::Failed(RawError::Interrupted)));
}

#[test]
fn help_has_examples_and_every_shell_has_completions() {
    assert!(programs::outcome(Command::new(RAWBURN).args(["denoise", "--help"])).1.contains("Examples:"));
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let (status, script) = programs::outcome(Command::new(RAWBURN).args(["completions", shell]));
        assert!(status == Some(0) && script.contains("strength"), "{shell}");
    }
}
