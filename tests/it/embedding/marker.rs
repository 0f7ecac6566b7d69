//! The marker file, with processes that are really stopped inside a driver's start.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::support::{shared_gpu, signal};

fn rawburn(cache: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rawburn"));
    command.args(arguments).env("XDG_CACHE_HOME", cache).env("HOME", cache).env_remove("RAWBURN_DEVICE");
    command
}

fn markers(cache: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(cache.join("rawburn")).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "marker")).collect()
}

/// A process that is frozen while it starts a GPU.
fn starting(cache: &Path, subcommand: &str) -> Child {
    let mut child =
        rawburn(cache, &[subcommand, "--backend", "wgpu"]).current_dir(cache).stdout(Stdio::null()).spawn().unwrap();
    while markers(cache).is_empty() {
        assert!(child.try_wait().unwrap().is_none(), "it ended with no marker");
        std::thread::sleep(Duration::from_millis(1));
    }
    signal(&child, "STOP");
    assert_eq!(markers(cache).len(), 1);
    child
}

/// Whether a command succeeds, and what it says on stderr.
fn outcome(cache: &Path, arguments: &[&str]) -> (bool, String) {
    let output = rawburn(cache, arguments).output().unwrap();
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_start_that_was_killed_keeps_the_next_off_the_gpu_until_its_marker_is_deleted() {
    let (Some(_), cache) = (shared_gpu(), tempfile::tempdir().unwrap()) else { return };
    let (cache, mut child) = (cache.path(), starting(cache.path(), "bench"));
    assert!(outcome(cache, &["devices"]).0, "a start that is under way blocks nobody");
    child.kill().unwrap();
    child.wait().unwrap();
    let advice = format!("to try it again, delete {}", markers(cache)[0].display());
    let (auto, named) = (outcome(cache, &["check"]), outcome(cache, &["check", "--backend", "wgpu"]));
    assert!(auto.0 && auto.1.contains(&advice) && auto.1.contains("using CPU"), "{auto:?}");
    assert!(!named.0 && named.1.contains(&advice), "{named:?}");
    std::fs::remove_file(&markers(cache)[0]).unwrap();
    assert!(outcome(cache, &["devices"]).0 && markers(cache).is_empty());
}

#[test]
fn ctrl_c_leaves_no_marker() {
    let (Some(_), cache) = (shared_gpu(), tempfile::tempdir().unwrap()) else { return };
    for subcommand in ["bench", "check", "demo"] {
        let mut child = starting(cache.path(), subcommand);
        signal(&child, "INT");
        signal(&child, "CONT");
        assert_eq!((child.wait().unwrap().code(), markers(cache.path())), (Some(130), vec![]), "{subcommand}");
    }
}

#[test]
fn the_environment_chooses_the_device_and_the_api() {
    let cache = tempfile::tempdir().unwrap();
    for (name, value, cause) in
        [("RAWBURN_DEVICE", " Off ", "switched off"), ("RAWBURN_API", "glide", "not auto, vulkan")]
    {
        let output = rawburn(cache.path(), &["check", "--backend", "wgpu"]).env(name, value).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
    let output = rawburn(cache.path(), &["bench", "--side", "16"]).env("RAWBURN_DEVICE", "all").output().unwrap();
    assert!(output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("matches"), "{output:?}");
}
