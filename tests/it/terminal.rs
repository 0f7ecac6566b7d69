//! No control character from a name, a model or an argument reaches the terminal.

use std::process::Command;

use rawburn::{ColourSpace, Manifest, NetKind};
use serde_json::Value;

use crate::photos::fixtures::Scratch;
use crate::photos::fixtures::dng::Dng;
use crate::photos::fixtures::programs::RAWBURN;
use crate::support::small_net;

/// Clears the screen in both spellings, rings, goes back, turns the text round, and forges a line.
const NAME: &str = "odd\x1b[2J\u{9b}2J\x07\r\x7f\u{202e}\nforged";

/// A folder in which a model, its manifest, a photo and some pictures have that name.
fn folder() -> Scratch {
    let folder = Scratch::new();
    let net = small_net(NetKind::Bayer).with_manifest(Manifest::new(NAME, ColourSpace::Camera).with_scale(1.0));
    let mut onnx = net.unwrap().to_onnx();
    // Nodes' names keep their lengths.
    while let Some(at) = onnx.windows(4).position(|bytes| bytes == b"down") {
        onnx[at..at + 4].copy_from_slice(b"\x1b[2J");
    }
    folder.write(format!("{NAME}.onnx"), &onnx);
    let at = onnx.windows(6).position(|bytes| bytes == b"\x22\x04Conv").unwrap();
    onnx[at + 2..at + 6].copy_from_slice(b"\x1b[1J");
    folder.write("unknown.onnx", &onnx);
    folder.write(format!("{NAME}.dng"), &Dng::default().bytes());
    folder.write(format!("pictures/{NAME}.png"), b"not a picture");
    for name in ["a", "b"] {
        let picture = image::RgbImage::from_fn(64, 64, |x, y| image::Rgb([3 * x as u8, 3 * y as u8, 99]));
        picture.save(folder.path().join(format!("pictures/{name}.png"))).unwrap();
    }
    folder.write("small.toml", b"batch = 1\ncrop = 8\ndrawings = 0");
    folder.write("odd.toml", format!("crop = 8\n{NAME}").as_bytes());
    folder
}

/// Standard output and error of a command in which `@` stands for the name. They must hold nothing of it unescaped.
fn run(folder: &Scratch, arguments: &str) -> [String; 2] {
    let mut command = Command::new(RAWBURN);
    command.args(arguments.split(' ').map(|argument| argument.replace('@', NAME))).current_dir(folder.path());
    let output = command.env("RAWBURN_MODELS", NAME).env("RAWBURN_MODEL_URL", NAME).output().unwrap();
    [output.stdout, output.stderr].map(|bytes| {
        let text = String::from_utf8(bytes).unwrap();
        let is_raw = |letter| (letter != '\n' && char::is_control(letter)) || letter == '\u{202e}';
        assert!(!text.contains(is_raw) && !text.contains("\nforged"), "{arguments}: {text:?}");
        text
    })
}

#[test]
fn every_subcommand_spells_control_characters_out() {
    let folder = folder();
    folder.write(format!("{NAME}/rawnind/a.onnx"), b"");
    for arguments in [
        "denoise @.dng --model @.onnx --backend cpu",
        "denoise @.missing --model @.onnx --backend cpu",
        "denoise @.dng --model unknown.onnx",
        "denoise @.dng --@",
        "denoise @.dng --strength @",
        "demo -o @.dng/below --model @.onnx --backend cpu",
        "infer @ -o out.npy",
        "bench --model @.onnx --backend cpu --side 8",
        "check --model @.onnx --backend cpu",
        "check --model @.missing",
        "devices --api @",
        "models",
        "models install rawnind",
        "completions @",
        "eval pictures @.onnx --backend cpu",
        "train pictures -o @.safetensors --from @.onnx --config small.toml --steps 1 --backend cpu",
        "train pictures -o m.onnx --config odd.toml",
        "@",
    ] {
        let text = run(&folder, arguments).concat();
        assert!(text.contains("\\u{1b}["), "{arguments} never met the name: {text}");
    }
    assert!(run(&folder, "models install --help")[0].contains("RAWBURN_MODEL_URL"));
}

#[test]
fn json_escapes_them_and_keeps_the_name() {
    let folder = folder();
    for (arguments, place) in [
        ("denoise @.dng --model @.onnx --backend cpu --json", "/files/0/input"),
        ("eval pictures @.onnx --backend cpu --json", "/models/0"),
    ] {
        let json: Value = serde_json::from_str(&run(&folder, arguments)[0]).unwrap();
        assert!(json.pointer(place).unwrap().as_str().unwrap().starts_with(NAME), "{json}");
    }
}
