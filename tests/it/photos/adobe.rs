//! Every kind of DNG result opens in Adobe's reader and in LibRaw, and means what its source meant.

use std::path::PathBuf;

use rawburn::{
    Region,
    raw::{Denoised, Format, Settings},
};

use super::fixtures::{
    Picture, RENDERED, Scratch, XYZ_TO_CAMERA, assert_near, denoised,
    dng::{Dng, LINEAR, MONOCHROME, X_TRANS},
    grey, programs, python, real_raws,
    tiff::{self, Field, Tags, doubles, longs, number, opcodes, short, words},
};

fn undenoised(file: &[u8]) -> Denoised {
    denoised(file, Settings::new().strength(0.0))
}

/// The result of each file as a DNG, which both readers must open.
fn results(files: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let scratch = Scratch::new();
    let save = |(index, file): (usize, &Vec<u8>)| scratch.save(&undenoised(file), &format!("{index}.dng"), Format::Dng);
    let paths: Vec<PathBuf> = files.iter().enumerate().map(save).collect();
    python::adobe(&paths);
    paths.iter().inspect(|path| drop(programs::libraw(path))).map(|path| std::fs::read(path).unwrap()).collect()
}

fn with(root_tags: Vec<(u16, Field)>, raw_tags: Vec<(u16, Field)>) -> Vec<u8> {
    Dng { root_tags, raw_tags, pointer: Some(4), ..Dng::default() }.bytes()
}

#[test]
fn both_readers_find_the_samples_of_every_kind_of_result() {
    let (scratch, crop) = (Scratch::new(), Region { x: 3, y: 5, width: 41, height: 27 });
    let sensors =
        ["GRBG", X_TRANS, LINEAR, MONOCHROME].map(|pattern| Dng { pattern, width: 300, ..Dng::default() }.bytes());
    let real = real_raws().into_iter().map(|path| std::fs::read(path).unwrap());
    let (mut paths, mut expected) = (Vec::new(), Vec::new());
    for (index, file) in sensors.into_iter().chain(real).enumerate() {
        for settings in [Settings::new(), Settings::new().crop(crop)] {
            let result = denoised(&file, settings.strength(0.0));
            for format in [Format::Dng, Format::CfaDng].into_iter().take(if index == 2 { 1 } else { 2 }) {
                let path = scratch.save(&result, &format!("{}.dng", paths.len()), format);
                // rawler stands in for the order of a mosaic's colours, which other tests hold to the chart.
                let is_mosaic = format == Format::CfaDng;
                expected.push(if is_mosaic {
                    rawler::decode_file(&path).unwrap().pixels_u16().to_vec()
                } else {
                    result.samples().to_vec()
                });
                assert!(
                    programs::libraw(&path).is_none_or(|picture| picture.height >= result.height() - 1),
                    "file {index}"
                );
                paths.push(path);
            }
        }
    }
    for (index, (theirs, ours)) in python::adobe(&paths).into_iter().flatten().zip(expected).enumerate() {
        assert!(
            theirs.len() >= ours.len() && ours.into_iter().zip(theirs).all(|(a, b)| f32::from(a) == b),
            "result {index}"
        );
    }
}

/// Fields as their size and their bits.
type Fields = Vec<(usize, u64)>;

fn pack(fields: &Fields, big: bool) -> Vec<u8> {
    let field = |&(size, bits): &(usize, u64)| match (size, big) {
        (8, true) => bits.to_be_bytes().to_vec(),
        (8, false) => bits.to_le_bytes().to_vec(),
        _ => number(bits as u32, size, big),
    };
    fields.iter().flat_map(field).collect()
}

#[test]
fn values_that_follow_a_big_endian_sources_order_are_turned() {
    let wholes = |size: usize, values: &[u64]| -> Fields { values.iter().map(|&value| (size, value)).collect() };
    let floats = |values: &[f32]| -> Fields { values.iter().map(|value| (4, value.to_bits().into())).collect() };
    let text = |text: &str| -> Fields { text.bytes().map(|byte| (1, byte.into())).collect() };
    let grid = [
        wholes(4, &[1, 2]),
        wholes(8, &[1.0, 1.0, 0.0, 0.0].map(f64::to_bits)),
        wholes(4, &[2]),
        floats(&[0.25, 0.5, 0.25, 0.0, 0.0]),
    ]
    .concat();
    let second = |kind, gains| [grid.clone(), wholes(4, &[kind]), floats(&[1.0, 0.5, 2.0]), gains].concat();
    let table = [wholes(4, &[1, 1]), wholes(2, &[3]), text("sky"), wholes(1, &[2, 0, 1, 0, 0]), wholes(1, &[200; 24])];
    let values = [
        (52525, [grid.clone(), floats(&[1.5, 1.0, 1.25, 1.0])].concat()),
        (52544, second(0, wholes(1, &[1, 2, 3, 4]))),
        (52544, second(1, wholes(2, &[100, 200, 300, 400]))),
        (52544, second(3, floats(&[1.5, 1.0, 1.25, 1.0]))),
        (52533, [wholes(2, &[0]), wholes(4, &[3127, 10_000, 3290, 10_000])].concat()),
        (52533, [wholes(2, &[1]), wholes(4, &[3, 400, 1, 150, 1, 9, 10, 1, 1, 8, 10])].concat()),
        (52551, [wholes(2, &[1, 1]), floats(&[8.0])].concat()),
        (52543, table.concat()),
        (37510, [text("UNICODE\0"), wholes(2, &[0x66, 0xf6, 0x68, 0x6e])].concat()),
        (41730, [wholes(2, &[2, 2]), wholes(1, &[0, 1, 1, 2])].concat()),
    ];
    let source = |(tag, fields): &(u16, Fields)| {
        let value = (*tag, Field::Undefined(pack(fields, true)));
        let mut dng = Dng { big_endian: true, pointer: Some(4), ..Dng::default() };
        dng.root_tags.push((50706, Field::Bytes(vec![1, 7, 0, 0])));
        match tag {
            52525 => dng.raw_tags.push(value),
            52533 => dng.root_tags.extend([value, (50778, short(255))]),
            ..50_000 => dng.root_tags.push((34665, Field::Directory(4, Tags::from([value])))),
            _ => dng.root_tags.push(value),
        }
        dng.bytes()
    };
    for (result, (tag, fields)) in results(&values.each_ref().map(source)).iter().zip(&values) {
        assert_eq!(tiff::find(result, *tag), Some(pack(fields, false)), "tag {tag}");
    }
}

#[test]
fn the_first_opcode_list_is_applied_and_leaves_every_directory() {
    let half_again = opcodes(&[(8, [words(&[0, 0, 64, 96, 0, 1, 1, 1, 1]), doubles(&[0.0, 1.5])].concat())]);
    for pointer in [None, Some(4)] {
        let raw_tags = vec![(51008, half_again.clone())];
        let file =
            Dng { light: &|_, _| grey(0.2), store: &|count, _, _| count / 1.5, raw_tags, pointer, ..Dng::default() };
        assert_near(Picture::of(&undenoised(&file.bytes())).whole_mean(), grey(0.2), 0.002, "applied");
        assert_eq!(tiff::find(&results(&[file.bytes()])[0], 51008), None);
    }
}

#[test]
fn dead_pixels_in_the_second_list_are_mended_and_not_passed_on() {
    let raw_tags = vec![(51009, opcodes(&[(5, words(&[0, 1, 0, 20, 30]))]))];
    let file =
        Dng { light: &|x, y| grey(if (x, y) == (30, 20) { 0.9 } else { 0.2 }), raw_tags, ..Dng::default() }.bytes();
    assert_near(Picture::of(&undenoised(&file)).at(30, 20), grey(0.2), 0.002, "mended");
    assert_eq!(tiff::find(&results(&[file])[0], 51009), None);
}

#[test]
fn the_backward_version_is_what_the_result_needs() {
    let warp = |version: u32, optional: u32| {
        let terms = [&[1.0, 0.0, -0.02][..], &[0.0; 15], &[1.0, 0.5, 0.5]].concat();
        let fields = [words(&[1]), doubles(&terms), words(&[0])].concat();
        let list = [words(&[1, 14, version, optional, fields.len() as u32]), fields].concat();
        with(vec![], vec![(51022, Field::Undefined(list))])
    };
    let cases = [
        (with(vec![], vec![]), 1),
        (warp(0x0106_0000, 0), 6),
        (warp(0x0103_0000, 0), 6),
        (warp(0x0106_0000, 1), 3),
        (with(vec![(50879, short(2))], vec![]), 7),
    ];
    let (files, needed): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for (result, needed) in results(&files).iter().zip(needed) {
        assert_eq!(tiff::find(result, 50707), Some(vec![1, needed, 0, 0]));
        assert!(tiff::find(result, 50706).unwrap()[1] >= needed);
    }
}

#[test]
fn the_third_lists_gains_reach_pictures_and_crops_and_stay_in_a_dng() {
    let scratch = Scratch::new();
    let ramp = |x: usize, y: usize| 1.0 + (x as f32 + 0.5) / 96.0 + 0.5 * (y as f32 + 0.5) / 64.0;
    let radial = |x: usize, y: usize| {
        1.0 + ((x as f32 - 47.5).powi(2) + (y as f32 - 31.5).powi(2)) / (48.0 * 48.0 + 32.0 * 32.0)
    };
    let gains = words(&[1.0_f32, 2.0, 1.5, 2.5].map(f32::to_bits));
    let map = [words(&[0, 0, 64, 96, 0, 3, 1, 1, 2, 2]), doubles(&[1.0, 1.0, 0.0, 0.0]), words(&[1]), gains].concat();
    let vignette = doubles(&[1.0, 0.0, 0.0, 0.0, 0.0, 0.5, 0.5]);
    for (opcode, gain) in [((9, map), &ramp as &dyn Fn(usize, usize) -> f32), ((3, vignette), &radial)] {
        let list = opcodes(&[opcode]);
        let (raw_tags, root_tags) = (vec![(51022, list.clone())], vec![(274, short(6))]);
        let file = Dng { light: &|x, y| grey(0.3 / gain(x, y)), raw_tags, root_tags, ..Dng::default() }.bytes();
        for settings in [Settings::new(), Settings::new().crop(Region { x: 50, y: 4, width: 44, height: 30 })] {
            let result = denoised(&file, settings.strength(0.0));
            let dng = scratch.save(&result, "a.dng", Format::Dng);
            python::adobe(&[&dng]);
            // A DNG leaves the gains to its reader, which here is rawburn itself.
            let again = undenoised(&std::fs::read(dng).unwrap());
            let pictures = [(&result, "a.exr"), (&result, "a.png"), (&again, "b.exr")];
            for (result, name) in pictures {
                let picture = Picture::open(&scratch.save(result, name, Format::from_path(name).unwrap()));
                for (x, y) in [(3, 3), (picture.width - 4, 3), (picture.width / 2, picture.height - 4)] {
                    assert_near(picture.at(x, y), [0.3; 3], 0.02, &format!("{name} at {x},{y}"));
                }
            }
        }
        let Field::Undefined(list) = list else { unreachable!() };
        assert_eq!(tiff::find(&results(&[file])[0], 51022), Some(list));
    }
}

#[test]
fn big_tables_move_with_the_file_and_no_other_offset_stays() {
    let tables = [vec![7; 301], (0..=255).collect()];
    let tags = |offsets| vec![(52540, Field::Bytes(vec![1; 32])), (52541, offsets), (52542, longs([301, 256]))];
    let pointers = [400, 33424, 34954, 50933, 65024].map(|tag| (tag, Field::Directory(4, Tags::from([(1, short(1))]))));
    let files = [tags(Field::Blocks(tables.to_vec())), tags(longs([8, 1 << 30])), pointers.to_vec()];
    let results = results(&files.map(|root_tags| with(root_tags, vec![])));
    for (offset, table) in tiff::find(&results[0], 52541).unwrap().as_chunks().0.iter().zip(&tables) {
        assert!(results[0][u32::from_le_bytes(*offset) as usize..].starts_with(table));
    }
    assert!((52540..=52542).all(|tag| tiff::find(&results[1], tag).is_none()));
    assert!(pointers.iter().all(|(tag, _)| tiff::find(&results[2], *tag).is_none()));
}

#[test]
fn a_result_never_claims_less_noise_reduction_than_its_source() {
    let applied = || vec![(50935, Field::Ratios(vec![0.95]))];
    let small =
        |root_tags, raw_tags| Dng { width: 16, height: 16, pointer: Some(4), root_tags, raw_tags, ..Dng::default() };
    let cases = [
        (small(vec![], applied()), 0.5, 0.95),
        (small(applied(), vec![]), 0.0, 0.95),
        (small(vec![], applied()), 1.0, 1.0),
    ];
    for (dng, strength, expected) in cases {
        let scratch = Scratch::new();
        let path = scratch.save(&denoised(&dng.bytes(), Settings::new().strength(strength)), "a.dng", Format::Dng);
        let Some(tags) = programs::exiftool(&[&path]) else { return };
        assert_eq!(tags[0]["NoiseReductionApplied"], expected);
    }
}

#[test]
fn tags_for_which_adobe_refuses_a_source_do_not_reach_its_result() {
    let matrix = || Field::SignedRatios(XYZ_TO_CAMERA.into());
    let root = [
        vec![(50727, Field::Ratios(vec![0.0; 3]))],
        vec![(50723, Field::SignedRatios(vec![0.0; 9]))],
        vec![(50964, matrix())],
        vec![(52529, short(17)), (52531, matrix())],
    ];
    let raw = [
        vec![(50718, Field::Ratios(vec![0.0; 2]))],
        vec![(50780, Field::Ratios(vec![0.5]))],
        vec![(51125, Field::Ratios(vec![0.5, 0.5, 0.2, 2.0]))],
        vec![(50719, Field::Ratios(vec![1.5; 2])), (50720, Field::Ratios(vec![94.9, 62.5]))],
        vec![(52525, Field::Undefined(vec![0; 20]))],
        vec![(51022, Field::Undefined(vec![0, 0, 0, 1, 0, 0]))],
    ];
    let mut files: Vec<_> =
        root.map(|tags| with(tags, vec![])).into_iter().chain(raw.map(|tags| with(vec![], tags))).collect();
    files.push(Dng { pattern: MONOCHROME, root_tags: vec![(50721, matrix())], ..Dng::default() }.bytes());
    let scratch = Scratch::new();
    for (index, result) in results(&files)[..4].iter().enumerate() {
        let Some(picture) = programs::libraw(&scratch.write("a.dng", result)) else { return };
        picture.assert_chart(|srgb| srgb, 2.0 * RENDERED, &format!("file {index}"));
    }
}
