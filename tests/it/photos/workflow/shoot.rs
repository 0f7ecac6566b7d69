//! A shoot on two cards, from the copied folders to the keepers' DNGs.

use std::process::Command;

use serde_json::json;

use super::{Field, Scratch, array, edited, photo, programs, rated, tagged, tags_of, xmp};
use crate::photos::fixtures::{Picture, assert_near};

/// What darktable exports of a photo with its sidecar.
fn export(scratch: &Scratch, name: &str, to: &str) -> Option<Picture> {
    let mut command = Command::new("darktable-cli");
    command.current_dir(scratch.path()).args([name, to, "--core", "--library", ":memory:", "--disable-opencl"]);
    command.args(["--configdir", "config", "--cachedir", "config", "--conf", "plugins/darkroom/workflow=none"]);
    programs::run(command.args(["--conf", "write_sidecar_files=never"]))?;
    Some(Picture::open(&scratch.path().join(to)))
}

#[test]
fn one_command_takes_two_cards_to_their_keepers_with_ratings_keywords_and_edits() {
    let scratch = Scratch::new();
    let keywords = array("dc:subject", "Bag", &["bride &amp; groom", "Zoë"]);
    let caption = array("dc:description", "Alt", &["The &quot;first&quot; dance"]);
    let green = array("darktable:colorlabels", "Seq", &["2"]);
    let lightroom =
        xmp("xmp:Rating=\"5\" xmp:Label=\"Red\" crs:Exposure2012=\"+0.50\"", &(keywords.clone() + &caption));
    let in_camera = || vec![(700, Field::Bytes(rated(4)))];
    for (name, bytes) in [
        ("a/DCIM/IMG_1.DNG", photo(1)),
        ("a/DCIM/IMG_1.DNG.xmp", edited(4, &(keywords + &caption + &green)).into()),
        ("a/DCIM/IMG_1.JPG", b"\xff\xd8\xff twin".into()),
        ("a/DCIM/IMG_2.DNG", tagged(2, 6400, in_camera())),
        ("a/DCIM/IMG_2.xmp", rated(-1)),
        ("a/DCIM/IMG_3.DNG", tagged(3, 100, in_camera())),
        ("a/DCIM/IMG_4.DNG", photo(4)),
        ("a/DCIM/MVI_5.MP4", b"\0\0\0\x18ftypmp42".into()),
        ("b/DCIM/IMG_1.DNG", photo(5)),
        ("b/DCIM/IMG_1.XMP", lightroom.into()),
        ("b/DCIM/IMG_6.DNG", tagged(6, 1600, in_camera())),
        ("b/DCIM/IMG_7.DNG", photo(7)),
        ("b/DCIM/IMG_7.DNG.xmp", rated(2)),
    ] {
        scratch.write(name, &bytes);
    }
    let (status, said) = scratch.denoise("a b -r --min-rating 3 --min-iso 1600 -o out");
    assert!(status == Some(0) && said.contains("\n2 of 3\n") && said.contains("10 passed over"), "{said}");
    let [first, second, third] = ["IMG_1", "IMG_1-2", "IMG_6"].map(|stem| format!("DCIM/{stem}-denoised.dng"));
    assert_eq!(scratch.files("out"), [&*second, &format!("{second}.xmp"), &first, &format!("{first}.xmp"), &third]);

    for (name, stars, label) in [(&first, 4, "Green"), (&second, 5, "Red")] {
        for name in [format!("out/{name}"), format!("out/{name}.xmp")] {
            let Some(tags) = tags_of(&scratch, &name) else { return };
            let expected = [json!(stars), json!(label), json!(["bride & groom", "Zoë"]), json!("The \"first\" dance")];
            assert_eq!(["Rating", "Label", "Subject", "Description"].map(|tag| tags[tag].clone()), expected, "{name}");
            assert_eq!(tags["Validate"], "0 0 0", "{name}: {tags}");
        }
    }
    assert_eq!(tags_of(&scratch, &format!("out/{second}")).unwrap()["Exposure2012"], "+0.50");
    assert_eq!(tags_of(&scratch, &format!("out/{third}")).unwrap()["Rating"], 4);

    let Some(original) = export(&scratch, "a/DCIM/IMG_1.DNG", "original.png") else { return };
    let result = export(&scratch, &format!("out/{first}"), "result.jpg").unwrap();
    let unedited = export(&scratch, &format!("out/{second}"), "unedited.jpg").unwrap();
    assert_near(result.whole_mean(), original.whole_mean(), 0.03, "the edits");
    assert_near(result.whole_mean(), unedited.whole_mean().map(|value| 4.0 * value), 0.05, "two stops");
    for (name, stars) in [("result.jpg", 4), ("unedited.jpg", 5)] {
        let tags = tags_of(&scratch, name).unwrap();
        assert!(tags["Rating"] == stars && tags["Subject"].to_string().contains("bride & groom"), "{name}: {tags}");
    }
}
