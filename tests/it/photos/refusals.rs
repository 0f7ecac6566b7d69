//! What cannot be denoised gets an error that says why.

use rawburn::raw::{Photo, RawError};

use super::fixtures::{
    Scratch,
    dng::{Compression, Dng, LINEAR, X_TRANS},
    makers,
    tiff::{Field, Tags, longs, opcodes, short},
};

#[track_caller]
fn assert_refused(file: &[u8], words: &str) {
    let error = Photo::from_bytes(file).unwrap_err().to_string();
    assert!(error.contains(words), "{error:?} does not say {words:?}");
}

fn with(raw_tags: Vec<(u16, Field)>) -> Vec<u8> {
    Dng { raw_tags, ..Dng::default() }.bytes()
}

#[test]
fn other_sensors_are_named_and_never_taken_for_bayer() {
    assert_refused(&Dng { pattern: "GMYC", ..Dng::default() }.bytes(), "four-colour");
    assert_refused(&with(vec![(50710, Field::Bytes(vec![0, 1, 2, 3]))]), "four-colour");
    assert_refused(&Dng { pattern: LINEAR, raw_tags: vec![(277, short(4))], ..Dng::default() }.bytes(), "four-colour");
    assert_refused(&with(vec![(50711, short(2))]), "Super CCD");
    assert_refused(&makers::raf("FinePix S6000fd", &Dng::default()), "Super CCD");
    assert_refused(&Dng { pattern: "RRGGRRGGGGBBGGBB", ..Dng::default() }.bytes(), "4 x 4 colour pattern");
    assert_refused(&Dng { pattern: "RGBG", ..Dng::default() }.bytes(), "neither Bayer nor X-Trans");
    assert_refused(
        &Dng { pattern: LINEAR, raw_tags: vec![(262, short(32803))], ..Dng::default() }.bytes(),
        "3 samples",
    );
}

#[test]
fn twelve_bit_lossy_jpeg_and_other_compressions_are_named() {
    let frame = [&b"\xff\xd8\xff\xdb\0\x03\0\xff\xc1\0\x0b\x0c\0\x40\0\x60\x01\x01\x11\0"[..], &[0; 64]].concat();
    let strip = || vec![(258, short(12)), (279, longs([frame.len()])), (273, Field::Blocks(vec![frame.clone()]))];
    for compression in [7, 34892] {
        assert_refused(&with([strip(), vec![(259, short(compression))]].concat()), "12-bit lossy JPEG");
    }
    assert_refused(&with(vec![(259, short(5))]), "compression 5");
    assert_refused(&with(vec![(51008, opcodes(&[(99, vec![])]))]), "opcode 99");
}

#[test]
fn a_header_that_claims_too_much_is_refused_before_any_allocation() {
    let claim = |compression, side| {
        let raw_tags = vec![(256, longs([side])), (257, longs([side])), (278, longs([side]))];
        Dng { compression, raw_tags, without: &[50829], ..Dng::default() }.bytes()
    };
    assert!(matches!(Photo::from_bytes(&claim(Compression::None, 23_000)), Err(RawError::TooLarge { .. })));
    assert_refused(&claim(Compression::None, u32::MAX as usize), "500 MP");
    assert_refused(&claim(Compression::None, 20_000), "cut short");
    assert_refused(&claim(Compression::Lossless, 20_000), "more than its data can hold");
    assert_refused(&claim(Compression::Deflate(1), 20_000), "more than its data can hold");
    let mut raw = Dng::default().raw_directory();
    raw.extend([(256, longs([60_000])), (257, longs([60_000]))]);
    assert_refused(&makers::nef(raw, Tags::new(), Tags::new()), "500 MP");
}

#[test]
fn levels_and_areas_that_make_no_sense_are_damage() {
    assert_refused(&with(vec![(50717, longs([1024]))]), "black level is not below");
    assert_refused(&with(vec![(50829, longs([0, 0, 65, 96]))]), "active area");
    assert_refused(&with(vec![(50714, Field::Ratios(vec![1.0, 2.0, 3.0]))]), "black levels");
    assert_refused(&with(vec![(256, longs([0]))]), "0 x 64");
}

#[test]
fn wrong_files_and_loops_are_refused() {
    for file in [&b""[..], b"II", b"not a photograph, but some words", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"] {
        assert!(matches!(Photo::from_bytes(file), Err(RawError::NotRaw)), "{file:?}");
    }
    let film = Scratch::new();
    let path = film.write("film.cr3", b"\0\0\0\x18ftypmp42");
    std::fs::File::options().write(true).open(&path).unwrap().set_len(100_000_000).unwrap();
    assert!(matches!(Photo::open(path), Err(RawError::NotRaw)));
    let mut nef = makers::nef(Dng::default().raw_directory(), Tags::new(), Tags::new());
    let (first, end) = (nef[4..8].to_vec(), nef.len() - 4);
    nef[end..].copy_from_slice(&first);
    assert_refused(&nef, "loop");
}

#[test]
fn the_command_explains_what_it_cannot_do_and_writes_nothing() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &Dng::default().bytes());
    scratch.write("b.dng", &Dng { pattern: X_TRANS, ..Dng::default() }.bytes());
    scratch.write("c.dng", &Dng { pattern: LINEAR, ..Dng::default() }.bytes());
    scratch.write("empty/net.onnx", &super::fixtures::nets::identity(1.0, rawburn::ColourSpace::Camera));
    let bayer = rawburn::RandomNet::new(rawburn::NetKind::Bayer).widths(&[4]).build().unwrap();
    scratch.write("empty/bayer.onnx", &bayer.to_onnx());
    let before = scratch.files("");
    for (arguments, words) in [
        (
            "b.dng --model empty/bayer.onnx",
            "X-Trans files need a linear or X-Trans network and the model has none: pass one with --model",
        ),
        ("c.dng --model empty/bayer.onnx", "need a linear network"),
        ("a.dng --model empty/net.onnx", "need a Bayer network"),
        ("c.dng --model empty/net.onnx --format cfa-dng", "no mosaic"),
        ("a.dng --model b.dng", "model"),
        ("missing.dng", "missing.dng: cannot read"),
        ("empty", "no raw files"),
        ("a.dng --strength 1.5", "from 0 to 1"),
        ("a.dng --strength NaN", "from 0 to 1"),
        ("a.dng --crop 90,0,7,8", "outside the photo, which is 96 x 64"),
        ("a.dng --crop 18446744073709551615,0,2,2", "outside the photo"),
        ("a.dng --crop 1,2,3", "four whole numbers"),
        ("a.dng --crop 0,0,0,9", "at least 2 x 2"),
        ("a.dng --tile 1", "a tile of 1 cells"),
        ("a.dng -o out.bmp", "names no format"),
        ("a.dng b.dng -o out.dng", "need a folder"),
        ("a.dng -o b.dng/out.dng", "cannot write"),
    ] {
        let (status, said) = scratch.denoise(arguments);
        assert!(matches!(status, Some(1 | 2)) && said.contains(words), "{arguments}: {status:?} {said}");
    }
    assert_eq!(scratch.files(""), before);
}
