//! The marker file, with processes that are really stopped inside a driver's start.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use rawburn::NetKind;

use crate::support::{shared_gpu, signal, small_net};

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
    let before = markers(cache).len();
    let mut child =
        rawburn(cache, &[subcommand, "--backend", "wgpu"]).current_dir(cache).stdout(Stdio::null()).spawn().unwrap();
    while markers(cache).len() <= before {
        assert!(child.try_wait().unwrap().is_none(), "it ended with no marker");
        std::thread::sleep(Duration::from_millis(1));
    }
    signal(&child, "STOP");
    assert_eq!(markers(cache).len(), before + 1);
    child
}

/// Whether a command succeeds, and what it says on stderr.
fn outcome(cache: &Path, arguments: &[&str]) -> (bool, String) {
    let output = rawburn(cache, arguments).output().unwrap();
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

fn kill_a_start(cache: &Path) {
    let mut child = starting(cache, "bench");
    child.kill().unwrap();
    child.wait().unwrap();
}

/// A start that builds its kernels, for a small network.
fn start(cache: &Path, backend: &str) -> (bool, String) {
    let model = cache.join("small.onnx");
    std::fs::write(&model, small_net(NetKind::Bayer).to_onnx()).unwrap();
    outcome(cache, &["check", "--model", model.to_str().unwrap(), "--precision", "f32", "--backend", backend])
}

#[test]
fn one_start_that_died_is_forgotten_once_another_succeeds() {
    let (Some(_), cache) = (shared_gpu(), tempfile::tempdir().unwrap()) else { return };
    let (cache, mut child) = (cache.path(), starting(cache.path(), "bench"));
    assert!(outcome(cache, &["devices"]).0, "a start that is under way blocks nobody");
    child.kill().unwrap();
    child.wait().unwrap();
    // As release 0.1.0 left them, one for each device that it was opening.
    for name in ["gpu-start-7-0-123.marker", "gpu-start-7-1-456.marker"] {
        std::fs::write(cache.join("rawburn").join(name), "").unwrap();
    }
    assert!(outcome(cache, &["devices"]).0 && markers(cache).len() == 3, "listing adapters proves nothing");
    assert_eq!((start(cache, "wgpu"), markers(cache)), ((true, String::new()), vec![]));
}

#[test]
fn starts_that_keep_dying_keep_the_gpu_out_for_an_hour_then_a_day_then_until_their_markers_are_deleted() {
    let (Some(_), cache) = (shared_gpu(), tempfile::tempdir().unwrap()) else { return };
    let cache = cache.path();
    let age = |hours: u64| {
        let then = SystemTime::now() - Duration::from_secs(3600 * hours + 1);
        markers(cache).iter().for_each(|path| std::fs::File::open(path).unwrap().set_modified(then).unwrap());
    };
    kill_a_start(cache);
    for (hours, advice) in [(1, "minutes or delete"), (24, "again, wait 14"), (9000, "again, delete")] {
        kill_a_start(cache);
        let (auto, named) = (start(cache, "auto"), start(cache, "wgpu"));
        assert!(auto.0 && auto.1.contains("using CPU"), "{auto:?}");
        assert!(!named.0 && markers(cache).iter().all(|path| named.1.contains(path.to_str().unwrap())), "{named:?}");
        assert!(auto.1.contains(advice) && named.1.contains(advice), "{named:?}");
        age(hours);
    }
    assert!(!outcome(cache, &["devices"]).0);
    markers(cache).iter().for_each(|path| std::fs::remove_file(path).unwrap());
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
