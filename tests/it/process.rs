//! The command as a process: signals, and output that cannot be written.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::support::signal;

const RAWBURN: &str = env!("CARGO_BIN_EXE_rawburn");

/// `rawburn infer` in the middle of its input, with the hang-up signal set up by `env`.
fn reading(hang_up: &str) -> Child {
    let mut command = Command::new("env");
    command.args([hang_up, RAWBURN, "infer", "/dev/stdin", "-o", "unused.npy"]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    // More than a pipe holds, so this ends only once the command reads.
    child.stdin.as_mut().unwrap().write_all(&vec![0; 4 << 20]).unwrap();
    child
}

#[test]
fn a_request_to_end_is_obeyed() {
    for name in ["INT", "TERM", "HUP"] {
        let mut child = reading("--default-signal=HUP");
        let _open = child.stdin.take();
        signal(&child, name);
        assert_eq!(child.wait().unwrap().code(), Some(130), "{name}");
    }
}

#[test]
fn under_nohup_a_hang_up_is_ignored() {
    let mut child = reading("--ignore-signal=HUP");
    signal(&child, "HUP");
    std::thread::sleep(Duration::from_millis(200));
    // It lives to refuse its input.
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn output_that_cannot_be_written_is_no_panic() {
    let full = std::fs::File::create("/dev/full").unwrap();
    for arguments in ["models", "bench --backend cpu --side 16", "denoise no-such-file.dng"] {
        let mut command = Command::new(RAWBURN);
        command.args(arguments.split(' ')).stdout(full.try_clone().unwrap()).stderr(full.try_clone().unwrap());
        assert_eq!(command.status().unwrap().code(), Some(1), "{arguments}");
    }
}

#[test]
fn a_thousand_threads_are_as_many_as_the_cores() {
    let engine = |threads: usize| {
        let arguments = format!("bench --backend cpu --photo 0.001 --tile 256 --json --threads {threads}");
        let output = Command::new(RAWBURN).args(arguments.split(' ')).output().unwrap();
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["engine"]["bytes_per_tile"]
            .as_u64()
            .unwrap()
    };
    assert_eq!(engine(1000), engine(std::thread::available_parallelism().unwrap().get()));
}
