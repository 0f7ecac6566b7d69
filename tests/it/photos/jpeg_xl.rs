//! JPEG XL sources, against the samples that Adobe's reader finds in them.

use rawburn::raw::Photo;

use super::fixtures::{
    Scratch, chart,
    dng::{Dng, LINEAR},
    plain, python, seen,
    tiff::{Field, longs, short},
};

const WIDTH: usize = 96;
const HEIGHT: usize = 64;

/// With its levels on the scale of `white`, and black at 0.
fn source(pattern: &str, bits: usize, white: f64, stream: &[u8]) -> Vec<u8> {
    let raw_tags = vec![(259, short(52546)), (273, Field::Blocks(vec![stream.into()])), (279, longs([stream.len()]))];
    let root_tags = [50706, 50707].map(|tag| (tag, Field::Bytes(vec![1, 7, 0, 0]))).into();
    Dng { pattern, bits, white, float: white == 1.0, black: (1, &[0.0]), raw_tags, root_tags, ..Dng::default() }.bytes()
}

/// The chart's samples with white at `top`, in three channels or as RGGB.
fn chart_samples(pattern: &str, top: f32) -> Vec<f32> {
    let pixel = |at: usize| {
        let (x, y) = (at % WIDTH, at / WIDTH);
        let values = chart(x, y).map(|value| if top > 1.0 { (value * top).round() } else { value });
        if pattern == LINEAR { values.to_vec() } else { vec![values[x % 2 + y % 2]] }
    };
    (0..WIDTH * HEIGHT).flat_map(pixel).collect()
}

fn encode(pattern: &str, top: f32, kind: &str, options: &str) -> Option<Vec<u8>> {
    python::jpeg_xl(&chart_samples(pattern, top), WIDTH, if pattern == LINEAR { 3 } else { 1 }, kind, options)
}

/// Holds every recorded sample of each file to Adobe's, within a share of `white`.
#[track_caller]
fn assert_as_adobe_reads(files: &[Vec<u8>], white: f32, tolerance: f32) {
    let scratch = Scratch::new();
    let paths: Vec<_> =
        files.iter().enumerate().map(|(index, file)| scratch.write(format!("{index}.dng"), file)).collect();
    for (index, (file, theirs)) in files.iter().zip(python::adobe(&paths).into_iter().flatten()).enumerate() {
        let (picture, channels) = (plain(file), theirs.len() / (WIDTH * HEIGHT));
        for (at, theirs) in theirs.into_iter().enumerate() {
            let (x, y) = (at / channels % WIDTH, at / channels / WIDTH);
            let ours = picture.at(x, y)[if channels == 3 { at % 3 } else { x % 2 + y % 2 }];
            assert!(
                (ours - theirs / white).abs() <= tolerance,
                "file {index} at {x},{y}: {ours}, not {}",
                theirs / white
            );
        }
    }
}

#[test]
fn whole_numbers_of_any_depth_are_stretched_to_sixteen_bits() {
    let mut files = Vec::new();
    for (depth, pattern) in [(10, LINEAR), (12, "RGGB"), (14, "RGGB"), (16, LINEAR)] {
        let options = format!("lossless=True, bitspersample={depth}");
        let Some(stream) = encode(pattern, 2_f32.powi(depth as i32) - 1.0, "u2", &options) else { return };
        // Adobe's reader takes a white of 65535 only where the tag says 16 bits, and so only such files are put to it.
        files.push(source(pattern, 16, 65535.0, &stream));
        for white in [65535.0, 2_f64.powi(depth as i32) - 1.0] {
            plain(&source(pattern, depth, white, &stream)).assert_chart(
                seen,
                0.02,
                &format!("{depth} bits to {white}"),
            );
        }
    }
    assert_as_adobe_reads(&files, 65535.0, 1e-4);
}

#[test]
fn eight_bits_and_floats_keep_their_scale() {
    let Some(bytes) = encode(LINEAR, 255.0, "u1", "lossless=True") else { return };
    assert_as_adobe_reads(&[source(LINEAR, 8, 255.0, &bytes)], 255.0, 1e-4);
    for (bits, kind) in [(16, "f2"), (32, "f4")] {
        let stream = encode(LINEAR, 1.0, kind, "lossless=True").unwrap();
        plain(&source(LINEAR, bits, 1.0, &stream)).assert_chart(seen, 0.002, kind);
    }
}

/// The signature and the header of a lossy 16-bit codestream of the chart's size. The encoder has no options for these.
/// `primaries` is `None` for grey, and like `curve` has JPEG XL's codes.
fn header(primaries: Option<u32>, curve: u32, nits: Option<f32>) -> Vec<u8> {
    let choice = |code: u32| if code < 2 { (code, 2) } else { (2 | (code - 2) << 2, 6) };
    // Each field is its value and its bits. First the size, in eighths and as a ratio of 3:2.
    let mut fields = vec![(0x0aff, 16), (1, 1), (HEIGHT as u32 / 8 - 1, 5), (4, 3), (0, 1)];
    // Whether there are extra fields; if so, upright with no intrinsic size, preview or animation.
    fields.push(if nits.is_some() { (1, 7) } else { (0, 1) });
    // Whole numbers of 16 bits, 16-bit buffers, no extra channels, XYB, and a stated encoding with no profile.
    fields.extend([(0, 1), (3, 2), (15, 6), (1, 1), (0, 2), (1, 1), (0, 2)]);
    // RGB or grey, D65, the primaries, no gamma, the curve, and relative intent.
    fields.extend([choice(primaries.is_none().into()), choice(1)].into_iter().chain(primaries.map(choice)));
    fields.extend([(0, 1), choice(curve), choice(1)]);
    fields.extend(
        nits.into_iter().flat_map(|nits| [(0, 1), (half::f16::from_f32(nits).to_bits().into(), 16), (0, 32), (0, 1)]),
    );
    // No extensions, and the default transform.
    fields.extend([(0, 2), (1, 1)]);
    let bits: Vec<u8> =
        fields.into_iter().flat_map(|(value, len)| (0..len).map(move |bit| (value >> bit & 1) as u8)).collect();
    bits.chunks(8).map(|byte| byte.iter().rfold(0, |byte, bit| byte << 1 | bit)).collect()
}

#[test]
fn lossy_samples_follow_the_intensity_target_the_primaries_and_the_curve() {
    const LINEAR_CURVE: u32 = 8;
    let mut files = Vec::new();
    for (pattern, written, others) in [("RGGB", None, &[None][..]), (LINEAR, Some(1), &[Some(1), Some(9), Some(11)])] {
        let Some(stream) = encode(pattern, 50_000.0, "u2", "lossless=False, distance=0.3") else { return };
        let frame = stream.strip_prefix(&header(written, LINEAR_CURVE, None)[..]).expect("the encoder's header");
        for &primaries in others {
            for (curve, nits) in
                [(LINEAR_CURVE, 1000.0), (LINEAR_CURVE, 255.0), (13, 4000.0), (1, 400.0), (16, 10_000.0)]
            {
                files.push(source(pattern, 16, 65535.0, &[&header(primaries, curve, Some(nits)), frame].concat()));
            }
        }
    }
    assert_as_adobe_reads(&files, 65535.0, 0.002);
}

#[test]
fn a_stream_that_is_cut_or_of_another_size_is_damage() {
    let Some(stream) = encode("RGGB", 65535.0, "u2", "lossless=True") else { return };
    let small = python::jpeg_xl(&[0.0; 64], 8, 1, "u2", "lossless=True").unwrap();
    for stream in [&stream[..stream.len() - 9], &stream[..4], &small] {
        let error = Photo::from_bytes(&source("RGGB", 16, 65535.0, stream)).unwrap_err().to_string();
        assert!(error.contains("damaged") && error.contains("JPEG XL"), "{error}");
    }
}
