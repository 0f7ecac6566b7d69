//! The tags that go in against the tags that come out, as exiftool reads both.

use rawburn::{
    Region,
    raw::{Format, Settings},
};
use serde_json::Value;

use super::fixtures::{
    Scratch, XYZ_TO_CAMERA, denoised,
    dng::{Dng, X_TRANS},
    makers, programs, python, real_raws,
    tiff::{Field, Tags, doubles, longs, opcodes, short, words},
};

const XMP: &str = r#"<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about=""
 xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
 xmlns:tiff="http://ns.adobe.com/tiff/1.0/" xmp:Rating="4" tiff:Orientation="6">
<dc:subject><rdf:Bag><rdf:li>fjörd &amp; sky</rdf:li></rdf:Bag></dc:subject>
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>"#;

const IPTC: &[u8] = b"\x1c\x02\x00\0\x02\0\x04\x1c\x02\x19\0\x04dusk";

/// What every format but EXR keeps.
const DESCRIPTIVE: &str = "Make Model Artist Copyright ExposureTime FNumber ISO DateTimeOriginal FocalLength LensModel \
    ExposureCompensation DigitalZoomRatio GPSLatitude GPSLatitudeRef GPSAltitude Subject Rating";

const SONY_LENS: &str = "VignettingCorrParams ChromaticAberrationCorrParams DistortionCorrParams";

fn exif() -> Tags {
    Tags::from([
        (33434, Field::Ratios(vec![0.004])),
        (33437, Field::Ratios(vec![2.8])),
        (34855, short(12800)),
        (36864, Field::Undefined(b"0231".into())),
        (36867, Field::Text("2024:02:29 23:59:58")),
        (37380, Field::SignedRatios(vec![-0.7])),
        (37386, Field::Ratios(vec![35.0])),
        (41988, Field::Ratios(vec![1.5])),
        (42036, Field::Text("35mm <f/1.4> \"A\"")),
    ])
}

fn descriptive() -> Tags {
    let gps = Tags::from([
        (0, Field::Bytes(vec![2, 3, 0, 0])),
        (1, Field::Text("S")),
        (2, Field::Ratios(vec![41.0, 17.0, 20.5])),
        (6, Field::Ratios(vec![123.4])),
        (27, Field::Undefined(b"ASCII\0\0\0GPS".into())),
    ]);
    Tags::from([
        (274, short(6)),
        (315, Field::Text("Zoë's studio")),
        (700, Field::Bytes(XMP.into())),
        (33432, Field::Text("© 100% ours")),
        (33723, Field::Undefined(IPTC.into())),
        (34853, Field::Directory(4, gps)),
    ])
}

fn sony_lens() -> [(u16, Field); 3] {
    [(0x7032, 17), (0x7035, 33), (0x7037, 17)]
        .map(|(tag, count)| (tag, Field::SignedShorts((0..count).map(|at| 16 - at * 3).collect())))
}

fn rich_dng(big_endian: bool) -> Vec<u8> {
    let matrix = |scale: f64| Field::SignedRatios(XYZ_TO_CAMERA.map(|value| value * scale).into());
    let mut root_tags = descriptive();
    if big_endian {
        root_tags.insert(33723, Field::Longs(IPTC.as_chunks().0.iter().copied().map(u32::from_be_bytes).collect()));
    }
    root_tags.extend([
        (34665, Field::Directory(4, exif())),
        (50722, matrix(0.9)),
        (50730, Field::SignedRatios(vec![0.35])),
        (50779, short(17)),
        (50936, Field::Text("Studio profile")),
        (50964, Field::SignedRatios(vec![0.6, 0.2, 0.1642, 0.25, 0.7, 0.05, 0.0, 0.1, 0.7249])),
    ]);
    let warp = opcodes(&[(1, [words(&[1]), doubles(&[1.0, 0.01, 0.0, 0.0, 0.0, 0.0, 0.5, 0.5])].concat())]);
    let mut raw_tags = vec![
        (50719, longs([4, 2])),
        (50720, longs([88, 60])),
        (51022, warp),
        (51041, Field::Ratios(vec![0.01, 0.001])),
    ];
    raw_tags.extend(sony_lens());
    Dng {
        big_endian,
        pointer: big_endian.then_some(4),
        root_tags: root_tags.into_iter().collect(),
        raw_tags,
        ..Dng::default()
    }
    .bytes()
}

#[track_caller]
fn assert_carried(source: &Value, result: &Value, names: &str) {
    let file = &result["SourceFile"];
    for name in names.split_whitespace() {
        assert!(!source[name].is_null(), "the source lacks {name}");
        assert_eq!(result[name], source[name], "{name} in {file}");
    }
    // Sony's tags belong to no standard, which is all that may be remarked on.
    let warning =
        result["Warning"].as_str().filter(|warning| !warning.starts_with("[minor] Non-standard SubIFD tag 0x703"));
    assert_eq!((&result["Error"], warning), (&Value::Null, None), "{file}");
}

#[test]
fn a_dngs_tags_reach_every_format() {
    const RAW: &str = "\
        Orientation ColorMatrix1 ColorMatrix2 CalibrationIlluminant1 CalibrationIlluminant2 ForwardMatrix1 \
        AsShotNeutral BaselineExposure ProfileName UniqueCameraModel DefaultCropOrigin DefaultCropSize \
        OpcodeList3 Keywords";
    for big_endian in [false, true] {
        let (file, scratch) = (rich_dng(big_endian), Scratch::new());
        let result = denoised(&file, Settings::new());
        let formats = [Format::Dng, Format::CfaDng, Format::Tiff, Format::Jpeg, Format::Png, Format::Exr];
        let paths = formats.map(|format| scratch.save(&result, &format!("{format:?}.{}", format.extension()), format));
        let source = scratch.write("source.dng", &file);
        let Some(tags) = programs::exiftool(&paths.iter().chain([&source]).map(AsRef::as_ref).collect::<Vec<_>>())
        else {
            return;
        };
        python::adobe(&paths[..2]);
        for dng in &tags[..2] {
            assert_carried(&tags[6], dng, &format!("{DESCRIPTIVE} {RAW} {SONY_LENS}"));
            assert!(dng["NoiseProfile"].is_null() && dng["Software"].as_str().unwrap().starts_with("rawburn"));
        }
        for picture in &tags[2..5] {
            assert_carried(&tags[6], picture, DESCRIPTIVE);
            assert_eq!([&picture["Orientation"], &picture["ImageWidth"], &picture["ImageHeight"]], [1, 60, 88]);
        }
        tags[2..4].iter().for_each(|picture| assert_carried(&tags[6], picture, "Keywords"));
        assert_eq!((&tags[5]["ISO"], &tags[5]["CameraModel"]), (&tags[6]["ISO"], &tags[6]["Model"]));
    }
}

#[test]
fn a_makers_tags_and_note_reach_the_dng() {
    let mut raw = Dng::default().raw_directory();
    raw.extend(sony_lens());
    let nef = makers::nef(raw, exif(), descriptive());
    let raf = makers::raf("X-T2", &Dng { pattern: X_TRANS, width: 480, height: 240, ..Dng::default() });
    let scratch = Scratch::new();
    scratch.write("net.onnx", &super::fixtures::nets::identity(1.0, rawburn::ColourSpace::Camera));
    let sources = [scratch.write("a.nef", &nef), scratch.write("b.raf", &raf)];
    assert_eq!([scratch.denoise("a.nef").0, scratch.denoise("b.raf --model net.onnx").0], [Some(0); 2]);
    let results = ["a-denoised.dng", "b-denoised.dng"].map(|name| scratch.path().join(name));
    let Some(tags) = programs::exiftool(&[&sources[0], &results[0], &results[1]]) else { return };
    assert_carried(
        &tags[0],
        &tags[1],
        &format!("{DESCRIPTIVE} {SONY_LENS} Orientation Keywords MakerNoteVersion WB_RBLevels"),
    );
    assert_eq!([&tags[1]["CalibrationIlluminant1"], &tags[1]["CalibrationIlluminant2"]], [17, 21]);
    assert_eq!((&tags[2]["Model"], &tags[2]["FocalLengthIn35mmFormat"]), (&"X-T2".into(), &53.into()));
}

#[test]
fn shooting_data_in_the_first_directory_reaches_a_picture() {
    let root_tags = exif().into_iter().filter(|(tag, _)| [33434, 33437, 34855, 36867, 37386].contains(tag)).collect();
    let (file, scratch) = (Dng { root_tags, ..Dng::default() }.bytes(), Scratch::new());
    let result = scratch.save(&denoised(&file, Settings::new()), "a.jpg", Format::Jpeg);
    let Some(tags) = programs::exiftool(&[&scratch.write("a.dng", &file), &result]) else { return };
    assert_carried(&tags[0], &tags[1], "ExposureTime FNumber ISO DateTimeOriginal FocalLength");
}

#[test]
fn a_bad_pointer_loses_its_own_tags_alone_and_is_reported() {
    let (scratch, nowhere) = (Scratch::new(), (34853, longs([1 << 30])));
    let root_tags = vec![(34665, Field::Directory(4, exif())), nowhere];
    scratch.write("a.dng", &Dng { root_tags, ..Dng::default() }.bytes());
    let (status, said) = scratch.denoise("a.dng");
    assert!(status == Some(0) && said.contains("warning: a.dng: its GPS tags cannot be read"), "{said}");
    let Some(tags) = programs::exiftool(&[&scratch.path().join("a-denoised.dng")]) else { return };
    assert_eq!(tags[0]["ISO"], 12800);
}

#[test]
fn a_crop_drops_what_is_placed_on_the_whole_picture() {
    let result = denoised(&rich_dng(false), Settings::new().crop(Region { x: 8, y: 8, width: 40, height: 30 }));
    let Some(tags) = programs::exiftool(&[&Scratch::new().save(&result, "a.dng", Format::Dng)]) else { return };
    assert!(["OpcodeList3", "DefaultCropSize", "DistortionCorrParams"].iter().all(|name| tags[0][name].is_null()));
    assert_eq!(tags[0]["ISO"], 12800);
}

#[test]
fn real_files_give_valid_dngs_with_their_camera_and_time() {
    for path in real_raws() {
        let (result, scratch) =
            (denoised(&std::fs::read(&path).unwrap(), Settings::new().strength(0.0)), Scratch::new());
        let Some(tags) = programs::exiftool(&[&path, &scratch.save(&result, "a.dng", Format::Dng)]) else { return };
        assert!(tags[1]["Error"].is_null(), "{}", tags[1]["Error"]);
        for name in ["Make", "Model", "DateTimeOriginal", "ISO", "AsShotNeutral"]
            .into_iter()
            .filter(|name| !tags[0][name].is_null())
        {
            assert_eq!(tags[1][name], tags[0][name], "{name} of {}", path.display());
        }
    }
}
