//! `rawburn models`, against a server of the test's own on the loopback interface.

use std::{
    io::{BufRead, BufReader, Cursor, Write},
    net::TcpListener,
    process::Command,
};

use rawburn::{ColourSpace, NetKind, RandomNet};
use sha2::{Digest, Sha256};

use super::fixtures::{
    Scratch,
    dng::{Dng, X_TRANS},
    nets,
    programs::{RAWBURN, outcome},
};

pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Laid out as darktable's package is.
pub fn package() -> Vec<u8> {
    let bayer = RandomNet::new(NetKind::Bayer).widths(&[4]).build().unwrap().to_onnx();
    let linear = nets::identity(-3e9, ColourSpace::Rec2020);
    zip(&[("nind/config.json", b"{}"), ("nind/model_bayer.onnx", &bayer), ("nind/model_linear.onnx", &linear)])
}

fn rawburn(scratch: &Scratch, arguments: &[&str]) -> (Option<i32>, String) {
    let mut command = Command::new(RAWBURN);
    for proxy in ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"] {
        command.env_remove(proxy).env_remove(proxy.to_lowercase());
    }
    outcome(command.args(arguments).current_dir(scratch.path()).env("RAWBURN_MODELS", scratch.path().join("store")))
}

/// Installs from a server that answers once, with this status, length and body.
fn install(scratch: &Scratch, status: u16, length: usize, body: &[u8], expected: &[u8]) -> (Option<i32>, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/model.dtmodel", listener.local_addr().unwrap());
    let response = [format!("HTTP/1.1 {status} Status\r\nContent-Length: {length}\r\n\r\n").as_bytes(), body].concat();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        stream.write_all(&response)
    });
    rawburn(
        scratch,
        &["models", "install", "rawnind", "--url", &url, "--sha256", &format!("{:X}", Sha256::digest(expected))],
    )
}

#[test]
fn an_installed_model_is_listed_and_used_by_name() {
    let (scratch, package) = (Scratch::new(), package());
    scratch.write("a.dng", &Dng { pattern: X_TRANS, ..Dng::default() }.bytes());
    let denoise = || rawburn(&scratch, &["denoise", "a.dng", "--backend", "cpu", "--model", "rawnind"]);
    let list = rawburn(&scratch, &["models"]).1;
    assert!(
        ["rawburn-bayer", "rawburn-linear", "MIT OR Apache-2.0", "rawnind", "GPL-3.0", "not installed"]
            .iter()
            .all(|word| list.contains(word)),
        "{list}"
    );
    assert!(denoise().1.contains("rawburn models install rawnind"));
    for _ in 0..2 {
        let (status, said) = install(&scratch, 200, package.len(), &package, &package);
        assert!(status == Some(0) && said.contains("GNU General Public License"), "{said}");
        assert_eq!(scratch.files("store"), ["rawnind/model_bayer.onnx", "rawnind/model_linear.onnx"]);
    }
    let list: serde_json::Value = serde_json::from_str(&rawburn(&scratch, &["models", "--json"]).1).unwrap();
    assert_eq!(list["models"][2]["status"], "installed");
    assert_eq!(denoise().0, Some(0));
}

#[test]
fn a_bad_download_installs_nothing_and_spares_what_was_there() {
    let (scratch, package) = (Scratch::new(), package());
    scratch.write("store/rawnind/old.onnx", b"earlier");
    let (damaged, empty) = (zip(&[("a.onnx", b"no network")]), zip(&[("a.txt", b"")]));
    for (status, length, body, expected, words) in [
        (200, package.len(), &package[..], &b"other"[..], "SHA-256"),
        (200, package.len(), &package[..100], &package, "cannot download"),
        (404, 0, b"", &package, "404"),
        (200, 2_000_000_000, b"", &package, "limit of 1 GB"),
        (200, 4, b"text", b"text", "cannot unpack"),
        (200, damaged.len(), &damaged, &damaged, "cannot unpack"),
        (200, empty.len(), &empty, &empty, "no ONNX file"),
    ] {
        let (status, said) = install(&scratch, status, length, body, expected);
        assert!(status == Some(1) && said.contains(words), "{words}: {said}");
        assert_eq!(scratch.files("store"), ["rawnind/old.onnx"]);
    }
}

#[test]
fn a_members_name_cannot_lead_out_of_the_store() {
    let (scratch, package) = (Scratch::new(), zip(&[("../../../out.onnx", &nets::identity(1.0, ColourSpace::Camera))]));
    assert_eq!(install(&scratch, 200, package.len(), &package, &package).0, Some(0));
    assert_eq!(scratch.files(""), ["store/rawnind/out.onnx"]);
}
