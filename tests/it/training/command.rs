//! `rawburn train` and `rawburn eval`.

use std::process::{Command, Stdio};
use std::time::Duration;

use rawburn::train::Checkpoint;
use rawburn::{Net, NetKind};
use serde_json::Value;

use super::{small_net, tensors};
use crate::photos::fixtures::Scratch;
use crate::photos::fixtures::programs::{RAWBURN, outcome};

/// A folder with three pictures, a small model and settings to match.
fn workplace() -> Scratch {
    let folder = Scratch::new();
    folder.write("my pictures/notes.txt", b"not a picture");
    for (index, name) in (0_u32..).zip(["a.png", "b.PNG", "c.jpeg"]) {
        let pixel = |x: u32, y: u32| {
            image::Rgb([2 * x + 20 * index, 3 * y, if (x + y) % 32 < 16 { 40 } else { 200 }].map(|value| value as u8))
        };
        image::RgbImage::from_fn(81, 64, pixel).save(folder.path().join("my pictures").join(name)).unwrap();
    }
    folder.write("small.onnx", &small_net(NetKind::Bayer).to_onnx());
    folder
        .write("small.toml", b"batch = 2\ncrop = 8\nrate = 0.02\nreport_every = 4\ncheckpoint_every = 3\ndrawings = 0");
    folder
}

fn rawburn(folder: &Scratch, subcommand: &str, arguments: &str) -> Command {
    let mut command = Command::new(RAWBURN);
    command.current_dir(folder.path()).args([subcommand, "my pictures", "--backend", "cpu"]).args(arguments.split(' '));
    command
}

fn train(folder: &Scratch, arguments: &str) -> Command {
    rawburn(folder, "train", &format!("--from small.onnx --config small.toml {arguments}"))
}

/// The log without its column of times.
fn log(folder: &Scratch, name: &str) -> Vec<String> {
    let without_time = |line: &str| {
        line.split(',').enumerate().filter(|(at, _)| *at != 1).map(|(_, cell)| cell).collect::<Vec<_>>().join(",")
    };
    String::from_utf8(folder.read(name)).unwrap().lines().map(without_time).collect()
}

/// Ends a run of 60 steps with a signal, after its first checkpoint. Gives its exit status.
#[cfg(unix)]
fn cut_short(folder: &Scratch, output: &str, name: &str) -> Option<i32> {
    let (model, checkpoint) = (folder.path().join(output), folder.path().join(format!("{output}.checkpoint")));
    // On a busy machine a run may finish before the signal comes.
    for _ in 0..20 {
        let mut child = train(folder, &format!("--steps 60 -o {output}")).stderr(Stdio::null()).spawn().unwrap();
        while !checkpoint.exists() {
            assert!(child.try_wait().unwrap().is_none() || checkpoint.exists(), "the run ended with no checkpoint");
            std::thread::sleep(Duration::from_millis(1));
        }
        if child.try_wait().unwrap().is_none() {
            crate::support::signal(&child, name);
        }
        let status = child.wait().unwrap();
        if Checkpoint::open(&checkpoint).unwrap().step() < 60 {
            assert!(!model.exists());
            return status.code();
        }
        std::fs::remove_dir_all(model.parent().unwrap()).unwrap();
    }
    panic!("no run was cut short");
}

#[cfg(unix)]
#[test]
fn a_run_that_ctrl_c_stopped_resumes_with_no_other_flag() {
    let folder = workplace();
    assert_eq!(outcome(&mut train(&folder, "--steps 60 -o whole/m.onnx")).0, Some(0));
    assert_eq!(cut_short(&folder, "stopped/m.onnx", "INT"), Some(130));
    std::fs::remove_file(folder.path().join("small.onnx")).unwrap();
    let (status, text) = outcome(&mut rawburn(&folder, "train", "-o stopped/m.onnx --resume"));
    assert!(status == Some(0) && text.contains("Resuming at step") && text.contains("of 60"), "{text}");
    assert!(folder.read("stopped/m.onnx") == folder.read("whole/m.onnx"));
}

#[cfg(unix)]
#[test]
fn a_killed_run_resumes_to_the_same_model_and_log() {
    let folder = workplace();
    assert_eq!(outcome(&mut train(&folder, "--steps 60 -o whole/m.onnx")).0, Some(0));
    assert_eq!(cut_short(&folder, "killed/m.onnx", "KILL"), None);

    let (status, text) = outcome(&mut train(&folder, "--steps 60 -o killed/m.onnx"));
    assert!(status == Some(1) && text.contains("holds an unfinished run"), "{text}");
    let (status, text) = outcome(&mut train(&folder, "-o killed/m.onnx --resume --threads 1"));
    assert!(status == Some(0) && text.contains("Resuming at step"), "{text}");
    assert!(folder.read("killed/m.onnx") == folder.read("whole/m.onnx"));
    let lines = log(&folder, "killed/m.onnx.csv");
    assert_eq!((lines[0].as_str(), lines.len()), ("step,loss,psnr,skipped", 17));
    assert_eq!(lines, log(&folder, "whole/m.onnx.csv"));
}

#[test]
fn unreadable_pictures_are_reported_and_safetensors_go_in_and_out() {
    let folder = workplace();
    folder.write("my pictures/cut.png", &folder.read("my pictures/a.png")[..200]);
    folder.write("my pictures/text.dng", b"this is no raw");
    let (status, text) = outcome(&mut train(&folder, "--steps 2 --freeze down,up -o first.SafeTensors"));
    assert_eq!(status, Some(0), "{text}");
    assert!(["cut.png", "text.dng", "on 3 pictures", "step 2  loss"].iter().all(|part| text.contains(part)), "{text}");
    let again = "--from first.SafeTensors --config small.toml --steps 1 --freeze down -o second.onnx";
    assert_eq!(outcome(&mut rawburn(&folder, "train", again)).0, Some(0));
    let [start, second] =
        ["small.onnx", "second.onnx"].map(|name| Net::open(folder.path().join(name), NetKind::Bayer).unwrap());
    assert_eq!(second.manifest().name, "second");
    let (start, second) = (tensors(&start), tensors(&second));
    assert!(start["down.1.2.weight"] == second["down.1.2.weight"] && start["head.weight"] != second["head.weight"]);
}

#[test]
fn training_refuses_what_would_lose_a_file_or_cannot_work() {
    let folder = workplace();
    let before = folder.files("");
    let cases = [
        ("-o small.onnx", "replace the model that it starts from"),
        ("-o m.jpg", "not an .onnx or .safetensors file"),
        ("-o m.onnx --steps 0", "steps is 0"),
        ("-o m.onnx --linear", "no linear network"),
        ("-o m.onnx --precision f16", "no cooperative matrices"),
        ("-o m.onnx --fit small.toml", "cannot fit the noise of small.toml"),
        ("-o small.toml/m.onnx", "cannot write"),
    ];
    for (arguments, cause) in cases {
        let (status, text) = outcome(&mut train(&folder, arguments));
        assert!(status == Some(1) && text.contains(cause), "{arguments}: {text}");
    }
    assert_eq!(folder.files(""), before);
}

#[test]
fn eval_scores_each_model_at_each_level_and_draws_a_sheet() {
    let folder = workplace();
    let arguments = "default small.onnx --config small.toml --sheet crops.png --json";
    let output = rawburn(&folder, "eval", arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let json: Value = serde_json::from_slice(&output.stdout).unwrap();
    let scores = json["scores"].as_array().unwrap();
    let levels: Vec<_> = scores.iter().step_by(3).map(|score| score["level"].as_str().unwrap()).collect();
    assert_eq!(levels, ["base", "light", "heavy", "extreme", "custom"]);
    for measure in ["psnr", "ssim"] {
        let of = |level: usize, column: usize| scores[3 * level + column][measure].as_f64().unwrap();
        assert!((1..4).all(|level| of(level, 0) < of(level - 1, 0)), "{json}");
        assert!((2..4).all(|level| of(level, 1) > of(level, 0)), "{json}");
        assert!(of(0, 2) < of(0, 0), "an untrained network beats no demosaic: {json}");
    }
    let plain = rawburn(&folder, "eval", "default small.onnx --json").output().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&plain.stdout).unwrap()["scores"].as_array().unwrap()[..], scores[..12]);
    assert_eq!(image::image_dimensions(folder.path().join("crops.png")).unwrap(), (4 * 196 + 4, 15 * 196 + 4));
    let (status, text) = outcome(&mut rawburn(&folder, "eval", arguments));
    assert!(status == Some(1) && text.contains("--overwrite"), "{text}");
}

#[test]
fn random_weights_keep_only_the_graph_and_a_run_from_them_resumes() {
    let folder = workplace();
    let run = |arguments: &str| {
        let output = train(&folder, arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    run("--random-weights --seed 4 --steps 2 -o drawn.onnx");
    run("--random-weights --seed 4 --steps 4 -o drawn.onnx --resume");
    let checkpoint = Checkpoint::open(folder.path().join("drawn.onnx.checkpoint")).unwrap();
    assert_eq!(checkpoint.step(), 4);
    assert_eq!(tensors(checkpoint.start()), tensors(&small_net(NetKind::Bayer).with_random_weights(4)));
    assert_ne!(tensors(checkpoint.start()), tensors(&small_net(NetKind::Bayer)));
}
