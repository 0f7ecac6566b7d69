//! Photos that share a name, and results from other settings.

use std::process::Stdio;

use rawburn::{
    Region,
    raw::{Batch, Format, Settings, Shard},
};
use serde_json::Value;

use super::{FORMATS, NETS, Scratch, batch, photo, rename, reports, run, snapshot, widths};
use crate::photos::fixtures::{nets, programs};

fn crop(side: usize) -> Settings {
    Settings::new().crop(Region { x: 2, y: 2, width: side, height: side })
}

#[test]
fn a_second_card_gets_names_of_its_own_in_every_format() {
    for format in FORMATS {
        let (scratch, extension) = (Scratch::new(), format.extension());
        scratch.write("card1/IMG_1.dng", &photo(20));
        scratch.write("card2/IMG_1.dng", &photo(22));
        let card = |inputs| batch(&scratch, inputs).format(format).compare(true);
        assert_eq!(run(card("card1")), [format!("wrote IMG_1-denoised.{extension}")]);
        let first = snapshot(&scratch, "out");
        for overwrite in [false, true] {
            assert_eq!(run(card("card2").overwrite(overwrite)), [format!("wrote IMG_1-2-denoised.{extension}")]);
        }
        let both = snapshot(&scratch, "out");
        assert!(both.len() == 4 && first.iter().all(|(name, bytes)| both[name] == *bytes), "{format:?}");
        let kept = [format!("kept IMG_1-2-denoised.{extension}"), format!("kept IMG_1-denoised.{extension}")];
        assert_eq!(run(card("card2 card1")), kept);
        assert!(snapshot(&scratch, "out") == both, "{format:?}");
    }
}

#[test]
fn adding_or_removing_a_photo_moves_no_others_result() {
    let scratch = Scratch::new();
    for (name, width) in [("a/100CANON/IMG_1.dng", 20), ("b/100CANON/IMG_1.dng", 22), ("c/IMG_1-2.dng", 24)] {
        scratch.write(name, &photo(width));
    }
    assert_eq!(run(batch(&scratch, "b/100CANON")), ["wrote IMG_1-denoised.dng"]);
    let all = ["wrote IMG_1-3-denoised.dng", "kept IMG_1-denoised.dng", "wrote IMG_1-2-denoised.dng"];
    assert_eq!(run(batch(&scratch, "a/100CANON b/100CANON c")), all);
    assert_eq!(run(batch(&scratch, "a/100CANON")), ["kept IMG_1-3-denoised.dng"]);
    assert_eq!(widths(&scratch), [24, 20, 22]);
}

#[test]
fn a_comparison_never_replaces_another_photos() {
    let scratch = Scratch::new();
    scratch.write("card1/a.dng", &photo(20));
    scratch.write("card2/a.dng", &photo(22));
    run(batch(&scratch, "card1").compare(true));
    let sheet = scratch.read("out/a-denoised-compare.png");
    for overwrite in [true, true, false] {
        run(batch(&scratch, "card2").format(Format::Jpeg).compare(true).overwrite(overwrite));
    }
    assert_eq!(scratch.files("out").len(), 4);
    assert!(scratch.read("out/a-denoised-compare.png") == sheet);
    assert!(scratch.read("out/a-denoised-compare-2.png") != sheet);
}

#[test]
fn a_comparison_that_shows_an_earlier_result_is_made_again() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &photo(20));
    run(batch(&scratch, "a.dng").compare(true));
    let expected = snapshot(&scratch, "out");
    run(batch(&scratch, "a.dng").compare(true).overwrite(true).settings(Settings::new().strength(0.5)));
    run(batch(&scratch, "a.dng").overwrite(true));
    assert_eq!(run(batch(&scratch, "a.dng").compare(true)), ["kept a-denoised.dng"]);
    assert!(snapshot(&scratch, "out") == expected);
}

#[test]
fn a_cameras_two_slots_give_one_result_and_a_copy_with_another_name_its_own() {
    let scratch = Scratch::new();
    for name in ["slot1/a.dng", "slot2/a.dng"] {
        scratch.write(name, &photo(20));
    }
    run(batch(&scratch, "slot1 slot2"));
    assert_eq!(run(batch(&scratch, "slot2")), ["kept a-slot1-denoised.dng"]);
    std::fs::remove_dir_all(scratch.path().join("out")).unwrap();
    for name in ["a-copy", "a", "b"] {
        scratch.write(format!("slot1/{name}.dng"), &photo(20));
        assert_eq!(run(batch(&scratch, &format!("slot1/{name}.dng"))), [format!("wrote {name}-denoised.dng")]);
    }
}

#[test]
fn renamed_photos_and_cards_keep_their_results_in_every_shard() {
    let scratch = Scratch::new();
    (1..5).for_each(|frame| drop(scratch.write(format!("in/card/IMG_{frame}.dng"), &photo(20 + frame))));
    let tree = batch(&scratch, "in").recursive(true);
    run(tree.clone());
    let before = snapshot(&scratch, "out");
    // Numbered anew, so that each has the name of another's result.
    (1..5).for_each(|frame| {
        rename(&scratch, &format!("in/card/IMG_{frame}.dng"), &format!("in/card/IMG_{}.dng", frame - 1))
    });
    let kept: Vec<String> = (1..5).map(|frame| format!("kept IMG_{frame}-denoised.dng")).collect();
    assert_eq!(run(tree.clone()), kept);
    rename(&scratch, "in/card", "in/day 1");
    let mut lines = [1, 2, 3].map(|part| run(tree.clone().shard(Shard::new(part, 3).unwrap()))).concat();
    lines.sort();
    assert!(lines == kept && snapshot(&scratch, "out") == before, "{lines:?}");
}

#[test]
fn the_output_folder_of_a_trial_is_not_taken_for_a_renamed_card() {
    let scratch = Scratch::new();
    scratch.write("in/card/a.dng", &photo(20));
    run(batch(&scratch, "in").recursive(true).output(scratch.path().join("out/trial/")));
    assert_eq!(run(batch(&scratch, "in").recursive(true)), ["wrote a-denoised.dng"]);
    assert_eq!(scratch.files("out"), ["card/a-denoised.dng", "trial/card/a-denoised.dng"]);
}

#[test]
fn a_pattern_passes_over_the_result_of_a_renamed_photo() {
    let scratch = Scratch::new();
    scratch.write("out/a.dng", &photo(20));
    run(batch(&scratch, "out/a.dng"));
    rename(&scratch, "out/a.dng", "out/b.dng");
    assert_eq!(run(batch(&scratch, "out/a-denoised.dng out/b.dng")), ["kept a-denoised.dng"]);
}

#[test]
fn a_trial_crop_is_replaced_but_never_replaces_a_whole_result() {
    for format in FORMATS {
        let (scratch, name) = (Scratch::new(), format!("a-denoised.{}", format.extension()));
        scratch.write("a.dng", &photo(20));
        let with = |settings| run(batch(&scratch, "a.dng").format(format).compare(true).settings(settings)).concat();
        let all = Settings::new().crop(Region { x: 0, y: 0, width: 20, height: 40 });
        let lines = [crop(8), crop(8), crop(12), Settings::new(), all, crop(8)].map(with);
        let expected = ["wrote _", "kept _", "wrote _", "wrote _", "kept _", "kept _ !"];
        assert_eq!(lines, expected.map(|line| line.replace('_', &name)));
        let sheet = image::open(scratch.path().join("out/a-denoised-compare.png")).unwrap();
        assert_eq!((sheet.height(), scratch.files("out").len()), (40, 2));
    }
}

#[test]
fn a_result_from_other_settings_is_kept_with_a_warning_until_it_is_overwritten() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &photo(20));
    run(batch(&scratch, "a.dng").settings(Settings::new().strength(0.8)));
    let before = snapshot(&scratch, "out");
    let warning = |batch: Batch, net| reports(&batch, net)[0].warnings.concat();
    let same = batch(&scratch, "a.dng").settings(Settings::new().strength(0.8));
    assert_eq!(warning(same.clone(), &NETS[0]), "");
    assert!(warning(same.clone(), &NETS[1]).contains("(the model \"random\""));
    assert!(warning(same.format(Format::CfaDng), &NETS[0]).contains("(another format)"));

    let output = programs::denoise_in(scratch.path(), ["a.dng", "-o", "out", "--json"]).output().unwrap();
    let file = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["files"][0];
    assert!(output.status.success() && file["status"] == "kept", "{file}");
    assert!(file["warnings"][0].as_str().unwrap().contains("strength 0.8"), "{file}");
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("warning: a.dng: ") && snapshot(&scratch, "out") == before
    );

    assert_eq!(run(batch(&scratch, "a.dng").overwrite(true)), ["wrote a-denoised.dng"]);
    assert_eq!(run(batch(&scratch, "a.dng")), ["kept a-denoised.dng"]);
}

#[test]
fn a_batch_knows_what_the_library_saved() {
    let scratch = Scratch::new();
    let source = rawburn::raw::Photo::open(scratch.write("a.dng", &photo(20))).unwrap();
    let result = source.denoise(&nets::on_cpu(&NETS[0]), &Settings::new()).unwrap();
    scratch.save(&result, "out/a-denoised.dng", Format::Dng);
    assert_eq!(run(batch(&scratch, "a.dng")), ["kept a-denoised.dng"]);
}

#[test]
fn runs_into_one_folder_at_once_all_succeed_and_give_each_photo_one_result() {
    let scratch = Scratch::new();
    for (card, frame) in (0..2).flat_map(|card| (0..12).map(move |frame| (card, frame))) {
        scratch.write(format!("card{card}/IMG_{frame}.dng"), &photo(20 + 12 * card + frame));
    }
    // Any of them may take the place of these.
    (0..6).for_each(|frame| drop(scratch.write(format!("out/IMG_{frame}-denoised.dng"), b"")));
    scratch.write("net.onnx", &NETS[0].to_onnx());
    let runs = ["card0", "card1", "card0", "card1"].map(|card| {
        let mut command = programs::denoise_in(scratch.path(), [card, "-o", "out", "--model", "net.onnx"]);
        command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    });
    for output in runs.map(|run| run.wait_with_output().unwrap()) {
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    let mut widths = widths(&scratch);
    widths.sort();
    assert_eq!(widths, Vec::from_iter(20..44));
}
