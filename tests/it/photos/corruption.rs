//! Seeded damage to raws, through the command under a cap on memory.

#![cfg(target_os = "linux")]

use std::process::Command;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rawburn::{NetKind, RandomNet, raw::Photo};
use serde_json::Value;

use super::fixtures::{
    Scratch, cameras,
    cr3::cr3,
    dng::{Compression, Dng, LINEAR, X_TRANS},
    grey, makers, noisy,
    programs::RAWBURN,
    real_raws,
    tiff::{Field, Tags, doubles, longs, opcodes, words},
};

/// Headers lie within this many bytes of one end of a file.
const HEADER_BYTES: usize = 600;

/// Every second case is aimed at the headers, and every fifth is a truncation.
fn damage(file: &[u8], case: usize, rng: &mut StdRng) -> Vec<u8> {
    let mut file = file.to_vec();
    let mut place = || match (case % 2, rng.random_range(0..HEADER_BYTES.min(file.len()))) {
        (0, near) if rng.random_bool(0.3) => near,
        (0, near) => file.len() - 1 - near,
        _ => rng.random_range(0..file.len()),
    };
    let places = [place(), place(), place()];
    if case.is_multiple_of(5) {
        file.truncate(places[0]);
        return file;
    }
    for &at in &places[..rng.random_range(1..=3)] {
        let extremes = [0, u32::MAX, 0x7fff_ffff, 0xffff, 1 << rng.random_range(0..32), rng.random()];
        let bytes = extremes[rng.random_range(0..extremes.len())].to_le_bytes();
        file[at..].iter_mut().zip(&bytes[..rng.random_range(1..=4)]).for_each(|(byte, new)| *byte = *new);
    }
    file
}

/// Each damaged file must give an error and no output, or else a result that reads back.
fn assert_survives(files: &[Vec<u8>], cases: usize, seed: u64) {
    let (scratch, mut rng) = (Scratch::new(), StdRng::seed_from_u64(seed));
    for case in 0..cases {
        scratch.write(format!("in/{case:04}.raw"), &damage(&files[case / 10 % files.len()], case, &mut rng));
    }
    let nets =
        [NetKind::Bayer, NetKind::Linear].map(|kind| RandomNet::new(kind).widths(&[4]).build().unwrap().to_onnx());
    scratch.write("nets.zip", &super::install::zip(&[("bayer.onnx", &nets[0]), ("linear.onnx", &nets[1])]));
    let script = "ulimit -c 0; ulimit -v 2000000; MALLOC_ARENA_MAX=2 exec \"$0\" denoise in -o out --backend cpu --threads 2 \
                  --model nets.zip --json";
    let output = Command::new("sh").args(["-c", script, RAWBURN]).current_dir(scratch.path()).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && !errors.contains("panicked") && !errors.contains("never finished"),
        "{errors}"
    );

    let json: Value = serde_json::from_slice(&output.stdout).unwrap();
    let reports = json["files"].as_array().unwrap();
    let written: Vec<_> = reports.iter().filter(|report| report["status"] == "written").collect();
    assert_eq!((reports.len(), written.len()), (cases, scratch.files("out").len()));
    assert!((cases / 10..cases * 9 / 10).contains(&written.len()), "{} of {cases} were readable", written.len());
    for report in written {
        let result = Photo::open(scratch.path().join(report["output"].as_str().unwrap()));
        assert_eq!(result.unwrap_or_else(|error| panic!("{report}: {error}")).width(), report["width"]);
    }
}

#[test]
fn two_thousand_damaged_raws_give_an_error_or_a_valid_result() {
    let small = || Dng { width: 48, height: 32, ..Dng::default() };
    let gains = [
        words(&[0, 0, 32, 48, 0, 1, 2, 2, 2, 2]),
        doubles(&[1.0, 1.0, 0.0, 0.0]),
        words(&[1]),
        words(&[1.5_f32.to_bits(); 4]),
    ];
    let raw_tags = vec![
        (50712, Field::Shorts((0..32).map(|code| code * 500).collect())),
        (50716, Field::SignedRatios(vec![1.0; 32])),
        (51008, opcodes(&[(5, words(&[0, 1, 1, 3, 3, 0, 8, 9, 9]))])),
        (51009, opcodes(&[(9, gains.concat())])),
        (51022, opcodes(&[(9, gains.concat()), (3, doubles(&[0.5; 7]))])),
    ];
    let files = [
        Dng { bits: 14, margin: (7, 1), raw_tags: vec![(50830, longs([0, 0, 32, 7]))], block: (0, 8), ..small() }
            .bytes(),
        Dng { compression: Compression::Lossless, block: (32, 16), pointer: Some(4), ..small() }.bytes(),
        Dng {
            compression: Compression::Deflate(3),
            float: true,
            bits: 32,
            pattern: LINEAR,
            big_endian: true,
            ..small()
        }
        .bytes(),
        Dng { compression: Compression::Lossy, bits: 8, white: 255.0, black: (1, &[0.0]), pattern: LINEAR, ..small() }
            .bytes(),
        Dng { pattern: X_TRANS, ..small() }.bytes(),
        Dng { raw_tags, ..small() }.bytes(),
        makers::nef(small().raw_directory(), Tags::new(), Tags::new()),
        cameras::rw2(&Dng { width: 44, white: 4095.0, ..small() }, [143; 3], Tags::new()),
        cr3(&small(), &Tags::from([(34855, longs([100]))]), &Tags::from([(1, Field::Shorts(vec![4; 50]))])),
    ];
    assert_survives(&files, 2000, 1);
}

/// The real files are large, so by default each is damaged ten times. RAWBURN_CORRUPTIONS gives another total.
#[test]
fn damaged_real_raws_give_an_error_or_a_valid_result() {
    let files: Vec<_> = real_raws().into_iter().map(|path| std::fs::read(path).unwrap()).collect();
    let cases = std::env::var("RAWBURN_CORRUPTIONS").map_or(files.len() * 10, |cases| cases.parse().unwrap());
    if !files.is_empty() {
        assert_survives(&files, cases, 2);
    }
}

#[test]
fn a_dng_cut_anywhere_is_an_error() {
    for compression in [Compression::None, Compression::Lossless] {
        let file = Dng { width: 16, height: 8, compression, ..Dng::default() }.bytes();
        // The last four bytes only say that no directory follows.
        assert!((0..file.len() - 4).all(|len| Photo::from_bytes(&file[..len]).is_err()));
    }
}

#[test]
fn a_file_that_states_no_length_is_an_error_wherever_it_is_cut() {
    let mut rng = StdRng::seed_from_u64(3);
    let mut noise = |len: usize| (0..len).map(|_| rng.random()).collect::<Vec<u8>>();
    let unpacked: Vec<u8> = noise(280 * 210).into_iter().flat_map(|byte| [byte << 4, byte]).collect();
    let rw2 = cameras::open_ended_rw2;
    let files = [
        ("format 4", rw2(112, 84, [4, 12], 0x118, &noise(0x4000))),
        ("format 5", rw2(120, 90, [5, 12], 0x118, &noise(0x4000 + 0x1ff8 + 896))),
        ("format 6", rw2(88, 66, [6, 14], 0x118, &noise(8 * 66 * 16))),
        ("format 7", rw2(72, 54, [7, 14], 0x118, &noise(8 * 54 * 16))),
        ("unpacked", rw2(280, 210, [4, 12], 273, &unpacked)),
        ("packed MRW", cameras::mrw(64, 48, 12, &noise(64 * 48 * 3 / 2))),
        ("unpacked MRW", cameras::mrw(64, 48, 16, &noise(64 * 48 * 2))),
    ];
    for (name, file) in files {
        // The decoder of format 5 asks for its last block whole.
        let padding = if name == "format 5" { 0x4000 - 0x1ff8 - 896 } else { 0 };
        Photo::from_bytes(&[&file[..], &vec![0; padding]].concat()).unwrap_or_else(|error| panic!("{name}: {error}"));
        for lost in (1..20).chain((20..file.len()).step_by(997)) {
            assert!(Photo::from_bytes(&file[..file.len() - lost]).is_err(), "{name} without {lost} bytes");
        }
    }
    // With control bytes, a cut one is longer than a compressed one would be.
    let packed = rw2(560, 420, [4, 12], 273, &noise(896 * 420));
    assert!(Photo::from_bytes(&packed).is_ok());
    assert!([1, 30_000, 80_000, 200_000].iter().all(|lost| Photo::from_bytes(&packed[..packed.len() - lost]).is_err()));
}

#[test]
fn a_copy_whose_end_never_came_gets_a_warning_and_a_black_picture_none() {
    let light = |x, y| noisy(grey(0.2), 3000.0, x, y);
    let unfilled = |rows: usize| move |count: f64, _, y: usize| if y < 64 - rows { count } else { 0.0 };
    let stores = [0, 3, 64].map(unfilled);
    let scratch = Scratch::new();
    for (name, store) in ["whole", "broken", "black"].into_iter().zip(&stores) {
        let sensor = Dng { light: &light, store, ..Dng::default() };
        scratch.write(format!("{name}.dng"), &sensor.bytes());
        scratch.write(format!("{name}_nikon.nef"), &makers::nef(sensor.raw_directory(), Tags::new(), Tags::new()));
    }
    let (status, said) = scratch.denoise(". --strength 0");
    let warned: Vec<&str> = said.lines().filter(|line| line.contains("ends in zeros")).collect();
    assert!(status == Some(0) && warned.len() == 2 && warned.iter().all(|line| line.contains("/broken")), "{said}");
}
