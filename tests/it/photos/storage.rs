//! The ways that a DNG may store the same picture.

use rawburn::raw::Settings;

use super::fixtures::{
    Picture, Scratch, assert_chart_comes_back, assert_near, chart, denoised,
    dng::{Compression, Dng, LINEAR},
    programs,
    tiff::{Field, doubles, opcodes, short, words},
};

#[test]
fn every_layout_gives_the_very_same_result() {
    let textured = |x: usize, y: usize| chart(x, y).map(|value| value + ((x * 7 + y * 13) % 11) as f32 / 64.0);
    for pattern in ["GBRG", LINEAR] {
        let base = || Dng {
            width: 70,
            height: 37,
            light: &textured,
            pattern,
            white: 4095.0,
            black: (1, &[256.0]),
            ..Dng::default()
        };
        let result = |dng: Dng| denoised(&dng.bytes(), Settings::new().strength(0.0)).samples().to_vec();
        let expected = result(base());
        let compressions =
            [Compression::None, Compression::Lossless].into_iter().chain([1, 2, 34892].map(Compression::Deflate));
        for (compression, block) in
            compressions.flat_map(|kind| [(0, 99), (0, 5), (32, 16), (128, 48)].map(|block| (kind, block)))
        {
            let depths: &[usize] =
                if matches!(compression, Compression::Deflate(_)) { &[16] } else { &[12, 13, 14, 16] };
            for (&bits, variant) in depths.iter().flat_map(|bits| (0..4).map(move |variant| (bits, variant))) {
                let (big_endian, planar, pointer) =
                    (variant % 2 == 1, variant > 1, [None, Some(4), Some(13), None][variant]);
                let dng = Dng { compression, block, bits, big_endian, planar, pointer, ..base() };
                assert!(result(dng) == expected, "{pattern} {compression:?} {block:?} {bits} bits, variant {variant}");
            }
        }
    }
}

#[test]
fn strips_tiles_and_packed_bits_keep_their_colours() {
    let ten_bits = Dng { bits: 10, white: 1023.0, black: (1, &[64.0]), block: (0, 7), ..Dng::default() };
    assert_chart_comes_back(&ten_bits.bytes(), "ten bits in strips");
    let tiles = Dng { block: (32, 48), compression: Compression::Lossless, big_endian: true, ..Dng::default() };
    assert_chart_comes_back(&tiles.bytes(), "big-endian lossless tiles");
    assert_chart_comes_back(&Dng { pointer: Some(13), ..Dng::default() }.bytes(), "a pointer of type IFD");
    assert_chart_comes_back(&Dng { bits: 32, white: 4e9, ..Dng::default() }.bytes(), "32-bit whole numbers");
}

#[test]
fn floats_of_every_width_keep_their_colours() {
    let compressions =
        [Compression::None, Compression::Deflate(1), Compression::Deflate(3), Compression::Deflate(34894)];
    for (index, (bits, compression)) in
        [16, 24, 32].into_iter().flat_map(|bits| compressions.map(|kind| (bits, kind))).enumerate()
    {
        let dng =
            Dng { float: true, bits, compression, white: 1.0, black: (1, &[0.0]), without: &[50717], ..Dng::default() };
        let dng =
            Dng { big_endian: index % 2 == 1, pattern: ["RGGB", "BGGR", LINEAR][index % 3], block: (64, 32), ..dng };
        assert_chart_comes_back(&dng.bytes(), &format!("{bits}-bit floats, {compression:?}"));
    }
}

#[test]
fn floats_that_are_not_numbers_spoil_nothing_else() {
    let store = |count, x, y| {
        if y == 0 { [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, count][usize::min(x, 3)] } else { count }
    };
    assert_chart_comes_back(&Dng { float: true, bits: 32, store: &store, ..Dng::default() }.bytes(), "NaN");
}

#[test]
fn a_linearization_table_is_applied() {
    let table = Field::Shorts((0..1024_u32).map(|code| (code * code / 64) as u16).collect());
    let dng =
        Dng { bits: 10, store: &|count, _, _| (count * 64.0).sqrt(), raw_tags: vec![(50712, table)], ..Dng::default() };
    assert_chart_comes_back(&dng.bytes(), "a square-root curve");
}

#[test]
fn black_patterns_and_deltas_are_subtracted() {
    let levels: Vec<f64> = (0..16).map(|site| 500.5 + 90.0 * f64::from(site)).collect();
    assert_chart_comes_back(&Dng { black: (4, &levels), margin: (3, 1), ..Dng::default() }.bytes(), "4 x 4 blacks");
    assert_chart_comes_back(
        &Dng { pattern: LINEAR, black: (1, &levels[5..8]), ..Dng::default() }.bytes(),
        "by channel",
    );

    let (column, row) = (|x: usize| (x % 5 * 60) as f64, |y: usize| y as f64 * -4.0);
    let store = |count: f64, x, y| count + (column(x) + row(y)) * (16383.0 - count) / 15359.0;
    let deltas = [(50715, (0..96).map(column).collect()), (50716, (0..64).map(row).collect())];
    let raw_tags = deltas.map(|(tag, values)| (tag, Field::SignedRatios(values))).into();
    assert_chart_comes_back(&Dng { store: &store, raw_tags, margin: (1, 2), ..Dng::default() }.bytes(), "deltas");
}

#[test]
fn every_phase_at_every_origin_keeps_its_colours() {
    for pattern in ["RGGB", "GRBG", "GBRG", "BGGR"] {
        for margin in [(4, 2), (5, 2), (4, 3), (5, 3)] {
            let dng = Dng {
                pattern,
                margin,
                width: 97,
                height: 65,
                black: (2, &[400.0, 900.0, 1500.0, 2100.0]),
                ..Dng::default()
            };
            assert_chart_comes_back(&dng.bytes(), &format!("{pattern} at {margin:?}"));
        }
    }
}

#[test]
fn a_phones_gain_maps_are_applied_once_and_its_lens_warp_is_kept() {
    // Gains grow from left to right, and faster for each later site.
    let top_gain = |site: usize| 1.5 + site as f32 * 0.4;
    let gain = |x: usize, y: usize| 1.0 + f64::from(top_gain(y % 2 * 2 + x % 2) - 1.0) * (x as f64 + 0.5) / 96.0;
    let map = |site: u32| {
        let area = words(&[site / 2, site % 2, 64, 96, 0, 1, 2, 2, 2, 2]);
        let gains = [1.0, top_gain(site as usize)].map(f32::to_bits).repeat(2);
        (9, [area, doubles(&[1.0, 1.0, 0.0, 0.0]), words(&[1]), words(&gains)].concat())
    };
    let warp = (1, [words(&[1]), doubles(&[1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.5, 0.5])].concat());
    let list: Vec<_> = (0..4).map(map).chain([warp]).collect();
    let store = |count: f64, x, y| 1024.0 + (count - 1024.0) / gain(x, y);
    let file = Dng { store: &store, raw_tags: vec![(51009, opcodes(&list))], margin: (1, 1), ..Dng::default() }.bytes();
    assert_chart_comes_back(&file, "gain maps");

    let scratch = Scratch::new();
    let saved = std::fs::read(scratch.save(&denoised(&file, Settings::new()), "a.dng", Default::default())).unwrap();
    let Field::Undefined(kept) = opcodes(&list[4..]) else { unreachable!() };
    assert!(saved.windows(kept.len()).any(|bytes| bytes == kept), "the list should hold the warp alone");
}

#[test]
fn a_lossy_dng_is_made_linear_by_its_polynomial() {
    let square = (8, [words(&[0, 0, 64, 96, 0, 3, 1, 1, 2]), doubles(&[0.0, 0.0, 1.0])].concat());
    let dng = Dng { pattern: LINEAR, bits: 8, white: 255.0, black: (1, &[0.0]), block: (64, 64), ..Dng::default() };
    let dng = Dng { compression: Compression::Lossy, store: &|count, _, _| (count * 255.0).sqrt(), ..dng };
    let result = denoised(&Dng { raw_tags: vec![(51009, opcodes(&[square]))], ..dng }.bytes(), Settings::new());
    // Eight bits hold the darkest patch only to 4%.
    Picture::of(&result).assert_chart(super::fixtures::seen, 0.04, "lossy");
}

#[test]
fn opcodes_by_row_and_column_and_by_table_are_applied() {
    let area = |count: u32| words(&[0, 0, 64, 96, 0, 1, 1, 1, count]);
    let halving: Vec<u8> = (0..=u16::MAX).flat_map(|count| (count / 2).to_be_bytes()).collect();
    let scales = (0..96).map(|x| (1.0 + (x % 3) as f32).to_bits()).collect::<Vec<_>>();
    let deltas = (0..64).map(|y| (y as f32 / -640.0).to_bits()).collect::<Vec<_>>();
    let second = [(10, [area(64), words(&deltas)].concat()), (13, [area(96), words(&scales)].concat())];
    let raw_tags = vec![(51008, opcodes(&[(7, [area(1 << 16), halving].concat())])), (51009, opcodes(&second))];
    let store = |count: f64, x: usize, y: usize| {
        2.0 * (1024.0 + (count - 1024.0) / (1 + x % 3) as f64 + 15359.0 * y as f64 / 640.0)
    };
    assert_chart_comes_back(&Dng { store: &store, raw_tags, ..Dng::default() }.bytes(), "opcodes");
}

#[test]
fn dead_pixels_that_the_file_names_are_mended() {
    let store = |count, x, y| {
        if (x, y) == (16, 16) {
            0.0
        } else if (x, y) == (47, 15) || x == 81 {
            16383.0
        } else {
            count
        }
    };
    let list = [(4, words(&[0, 0])), (5, words(&[0, 1, 1, 15, 47, 0, 81, 64, 82]))];
    let result = |dng: Dng| denoised(&dng.bytes(), Settings::new().strength(0.0)).samples().to_vec();
    let mended = result(Dng { store: &store, raw_tags: vec![(51008, opcodes(&list))], ..Dng::default() });
    let (clean, row) = (result(Dng::default()), 96 * 3);
    assert!(mended[..28 * row] == clean[..28 * row]);
}

#[test]
fn interleaved_rows_and_columns_are_put_back() {
    let light = |x: usize, y: usize| [chart(x % 48 * 2, y % 32 * 2)[x / 48 + y / 32]; 3];
    let dng = Dng { light: &light, raw_tags: vec![(50975, short(2)), (52547, short(2))], ..Dng::default() };
    assert_chart_comes_back(&dng.bytes(), "2 x 2 fields");
}

#[test]
fn with_no_white_balance_daylight_is_assumed() {
    for root_tags in
        [vec![], vec![(50728, Field::Ratios(vec![0.0; 3]))], vec![(50729, Field::Ratios(vec![0.3127, 0.329]))]]
    {
        let without: &[u16] = if matches!(root_tags[..], [(50728, _)]) { &[] } else { &[50728] };
        let result = denoised(&Dng { root_tags, without, ..Dng::default() }.bytes(), Settings::new());
        let path = Scratch::new();
        Picture::open(&path.save(&result, "a.png", rawburn::raw::Format::Png)).assert_chart(
            |srgb| srgb,
            0.04,
            "no balance",
        );
        assert!(
            programs::libraw(&path.save(&result, "a.dng", Default::default()))
                .is_none_or(|picture| picture.width == 96)
        );
    }
}

#[test]
fn a_missing_or_empty_matrix_means_srgb_and_a_missing_illuminant_d65() {
    assert_chart_comes_back(&Dng { without: &[50778], ..Dng::default() }.bytes(), "no illuminant");
    let zeros = vec![(50721, Field::SignedRatios(vec![0.0; 9]))];
    for dng in [Dng { without: &[50721, 50778], ..Dng::default() }, Dng { root_tags: zeros, ..Dng::default() }] {
        let scratch = Scratch::new();
        let path = scratch.save(&denoised(&dng.bytes(), Settings::new()), "a.dng", Default::default());
        let (Some(picture), Some(tags)) = (programs::libraw(&path), programs::exiftool(&[&path])) else { return };
        assert_near(picture.mean(10..22, 10..22), [0.3628, 0.1326, 0.098], 0.04, "camera RGB taken as sRGB");
        assert!(
            tags[0]["ColorMatrix1"].as_str().unwrap().starts_with("3.240") && tags[0]["CalibrationIlluminant1"] == 21
        );
    }
}
