//! What a sidecar says reaches the result, and no sidecar of the user's is lost.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{Field, Scratch, array, edited, photo, rated, report, short, tagged, tags_of, utf16, xmp};

fn text(scratch: &Scratch, name: &str) -> String {
    String::from_utf8(scratch.read(name)).unwrap()
}

#[test]
fn a_sidecar_gives_the_same_result_however_it_was_saved() {
    let plain = edited(3, &array("dc:description", "Alt", &["Zoë\nand \"Jo\""]));
    let forms: [(&str, Vec<u8>); 9] = [
        ("a.dng.xmp", plain.clone().into()),
        ("a.DNG.XMP", format!("\u{feff}{plain}").into()),
        ("a.Xmp", plain.replace('\n', "\r\n").into()),
        ("a.xmp", format!("\n\n <?xml version='1.0'?>\n\n{plain}\n\n\0\0").into()),
        ("a.xmp", plain.replace("xmp:Rating=\"3\"", "xmp:Rating = '3'").replace("\"Jo\"", "&quot;Jo&#34;").into()),
        ("a.xmp", plain.replace("xmp:Rating=\"3\"", "").replace("<dc:d", "<xmp:Rating>3</xmp:Rating><dc:d").into()),
        ("a.xmp", plain.replace("Zoë", "<![CDATA[Zo]]><!-- a remark -->ë").into()),
        ("a.xmp", utf16(&plain, u16::to_le_bytes)),
        ("a.xmp", utf16(&plain, u16::to_be_bytes)),
    ];
    let results = forms.map(|(name, bytes)| {
        let scratch = Scratch::new();
        scratch.write("a.dng", &photo(1));
        scratch.write(name, &bytes);
        let (status, said) = scratch.denoise("a.dng --min-rating 3 --strength 0");
        assert!(status == Some(0) && !said.contains("warning"), "{name}: {said}");
        (scratch.read("a-denoised.dng"), text(&scratch, "a-denoised.dng.xmp"))
    });
    assert!(results[0].1.contains("Zoë&#xA;and &quot;Jo&quot;"), "{}", results[0].1);
    results.iter().enumerate().for_each(|(form, result)| assert!(*result == results[0], "form {form}: {}", result.1));
}

#[test]
fn text_stays_text_in_every_format() {
    const CAPTION: &str = "</rdf:li><x>]]> &amp; \"a\" 'b'\t$(c) <!-- rawburn 1 --> 雪";
    let scratch = Scratch::new();
    let escaped = CAPTION.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\t', "&#9;");
    let label = format!("xmp:Label=\"{}\" crs:Exposure2012=\"1\"", escaped.replace('"', "&quot;"));
    scratch.write("a.dng", &photo(1));
    scratch.write("a.xmp", xmp(&label, &array("dc:description", "Alt", &[&escaped])).as_bytes());
    for (result, holder) in [("b.dng", ""), ("b.tif", ""), ("b.jpg", ""), ("b.png", ""), ("b.exr", ".xmp")] {
        assert_eq!(scratch.denoise(&format!("a.dng -o {result} --strength 0")).0, Some(0));
        let Some(tags) = tags_of(&scratch, &format!("{result}{holder}")) else { return };
        assert_eq!([&tags["Label"], &tags["Description"]], [CAPTION; 2], "{result}");
        assert_eq!(tags["Exposure2012"].is_null(), result != "b.dng", "{result}");
    }
}

#[test]
fn the_newest_sidecar_outranks_the_other_and_both_outrank_the_file() {
    let scratch = Scratch::new();
    let inside = xmp("xmp:Rating=\"1\" xmp:Label=\"Blue\"", &array("dc:creator", "Seq", &["The studio"]));
    scratch.write("a.dng", &tagged(1, 6400, vec![(700, Field::Bytes(inside.into())), (18246, short(1))]));
    let sidecars = [scratch.write("a.xmp", xmp("xmp:Rating=\"2\" xmp:Label=\"Red\"", "").as_bytes())];
    let sidecars = [&sidecars[0], &scratch.write("a.dng.xmp", &rated(3))];
    for (age, (path, stars)) in sidecars.into_iter().zip([3, 2]).enumerate() {
        let earlier = SystemTime::now() - Duration::from_secs(100 * (age as u64 + 1));
        std::fs::File::options().write(true).open(path).unwrap().set_modified(earlier).unwrap();
        assert_eq!(scratch.denoise("a.dng --overwrite --strength 0").0, Some(0));
        let Some(tags) = tags_of(&scratch, "a-denoised.dng") else { return };
        assert_eq!(json!([tags["Rating"], tags["Label"], tags["Creator"]]), json!([stars, "Red", "The studio"]));
    }
}

#[test]
fn a_results_sidecar_follows_the_sources_until_someone_changes_it() {
    let scratch = Scratch::new();
    let (ours, run) = ("a-denoised.dng.xmp", |flags: &str| scratch.denoise(&format!("a.dng --strength 0{flags}")));
    scratch.write("a.dng", &photo(1));
    scratch.write("a.dng.xmp", &rated(2));
    run("");
    // As if the run had been killed between the result and its sidecar.
    std::fs::remove_file(scratch.path().join(ours)).unwrap();
    assert!(run("").1.contains("1 kept") && text(&scratch, ours).contains("Rating=\"2\""));
    scratch.write("a.dng.xmp", &rated(3));
    assert!(run("").1.contains("1 kept") && text(&scratch, ours).contains("Rating=\"3\""));

    let untouched = text(&scratch, ours);
    scratch.write("a.dng.xmp", &rated(4));
    for changed in [untouched.replace("Rating=\"3\"", "Rating=\"5\""), format!("{untouched} "), edited(1, "")] {
        scratch.write(ours, changed.as_bytes());
        let (kept, replaced) = (run(""), run(" --overwrite"));
        assert!(!kept.1.contains("warning") && replaced.1.contains("is left as it is"), "{kept:?} {replaced:?}");
        assert_eq!((replaced.0, text(&scratch, ours)), (Some(0), changed));
    }
    assert_eq!(scratch.read("a.dng.xmp"), rated(4));

    // Another photo that comes to have the name must not inherit it.
    scratch.write(ours, untouched.as_bytes());
    ["a.dng.xmp", "a-denoised.dng"].iter().for_each(|name| std::fs::remove_file(scratch.path().join(name)).unwrap());
    scratch.write("a.dng", &photo(2));
    run("");
    assert_eq!(scratch.files(""), ["a-denoised.dng", "a.dng"]);
}

#[test]
fn a_history_loses_the_steps_that_read_the_raw_and_its_masks_keep_their_step() {
    let scratch = Scratch::new();
    let mask = "<rdf:li rdf:parseType=\"Resource\"><darktable:mask_num>2</darktable:mask_num></rdf:li>";
    let masks = format!("<darktable:masks_history><rdf:Seq>{mask}</rdf:Seq></darktable:masks_history>");
    scratch.write("a.dng", &photo(1));
    scratch.write("a.dng.xmp", edited(3, &masks).as_bytes());
    for (format, gone) in [("dng", 2), ("cfa-dng", 1)] {
        scratch.denoise(&format!("a.dng --format {format} --strength 0 --overwrite"));
        let sidecar = text(&scratch, "a-denoised.dng.xmp");
        assert_eq!((sidecar.contains("rawprepare"), sidecar.contains("demosaic")), (false, gone == 1));
        for expected in [
            format!("history_end=\"{}\"", 3 - gone),
            format!("num=\"{}\" darktable:operation=\"exposure\"", 2 - gone),
            format!("<darktable:mask_num>{}<", 2 - gone),
        ] {
            assert!(sidecar.contains(&expected), "{expected}: {sidecar}");
        }
    }
    scratch.denoise("a.dng --crop 0,0,32,32 --strength 0 -o crop.dng");
    let sidecar = text(&scratch, "crop.dng.xmp");
    assert!(sidecar.contains("Rating=\"3\"") && !sidecar.contains("history"), "{sidecar}");
}

#[test]
fn copies_of_a_photo_share_the_sidecar_of_either() {
    for holder in ["one", "two"] {
        let scratch = Scratch::new();
        ["one", "two"].iter().for_each(|card| drop(scratch.write(format!("{card}/DCIM/a.dng"), &photo(1))));
        scratch.write(format!("{holder}/DCIM/a.xmp"), &rated(4));
        assert_eq!(scratch.denoise("one two -r -o out --strength 0").0, Some(0));
        assert_eq!(scratch.files("out"), ["DCIM/a-denoised.dng", "DCIM/a-denoised.dng.xmp"]);
        assert!(String::from_utf8_lossy(&scratch.read("out/DCIM/a-denoised.dng")).contains("Rating=\"4\""));
    }
}

#[test]
fn a_sidecar_that_cannot_be_read_is_named_and_costs_no_photo() {
    let whole = String::from_utf8(rated(4)).unwrap();
    let entities = format!("<!DOCTYPE x [<!ENTITY a SYSTEM \"a.dng\">]>{}", whole.replace("\"4\"", "\"&a;\""));
    let nested = xmp("", &["<dc:a>".repeat(50_000), "</dc:a>".repeat(50_000)].concat());
    for broken in [whole[..200].into(), b"\xff\x00\xfe".into(), b"<html/>".into(), entities.into(), Vec::from(nested)] {
        let scratch = Scratch::new();
        scratch.write("a.dng", &photo(1));
        scratch.write("a.xmp", &broken);
        let (status, json) = report(&scratch, "a.dng --min-rating 1");
        assert!(status == Some(1) && json["files"][0]["error"].to_string().contains("a.xmp cannot be read"), "{json}");
        for outcome in ["written", "kept"] {
            let (status, json) = report(&scratch, "a.dng --strength 0");
            let file = &json["files"][0];
            assert!(status == Some(0) && file["status"] == outcome && file["warnings"].to_string().contains("a.xmp"));
        }
    }
}

#[test]
fn a_damaged_sidecar_never_costs_the_result_its_copy_of_the_edits() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &photo(1));
    scratch.write("a.dng.xmp", edited(3, "").as_bytes());
    scratch.denoise("a.dng --strength 0");
    let copy = text(&scratch, "a-denoised.dng.xmp");
    scratch.write("a.dng.xmp", &edited(3, "").as_bytes()[..600]);
    for has_another in [false, true] {
        has_another.then(|| scratch.write("a.xmp", &rated(2)));
        let (status, said) = scratch.denoise("a.dng --strength 0 --overwrite");
        assert!(status == Some(0) && said.contains("a.dng.xmp cannot be read"), "{said}");
        assert_eq!(text(&scratch, "a-denoised.dng.xmp"), copy);
    }
}
