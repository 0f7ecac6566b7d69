//! Which of the inputs are denoised.

use std::process::Command;

use super::{Field, Scratch, Tags, column, photo, programs, rated, report, short, tagged, xmp};
use crate::photos::fixtures::{cr3, dng::Dng, makers, programs::RAWBURN};

fn chosen(scratch: &Scratch, flags: &str) -> Vec<String> {
    let (status, json) = report(scratch, &format!(". --dry-run {flags}"));
    assert_eq!(status, Some(0), "{json}");
    column(&json["files"], "input").iter().map(|name| name[2..].to_owned()).collect()
}

#[test]
fn a_rating_is_found_wherever_a_camera_or_an_editor_puts_it() {
    let (scratch, sensor) = (Scratch::new(), Dng { bits: 16, ..Dng::default() });
    let canon = cr3::cr3(&sensor, &Tags::new(), &Tags::new());
    let id = 0xbe7a_cfcb_97a9_42e8_9c71_9994_91e3_afac_u128.to_be_bytes();
    let rating = rated(3);
    scratch
        .write("canon.cr3", &[&canon[..], &(rating.len() as u32 + 24).to_be_bytes(), b"uuid", &id, &rating].concat());
    // A preview with the XMP after its EXIF takes the place of the first.
    let mut fujifilm = makers::raf("X-T2", &sensor);
    let word = |at: usize| u32::from_be_bytes(fujifilm[at..at + 4].try_into().unwrap()) as usize;
    let segment = |body: &[u8]| [&b"\xff\xe1"[..], &(body.len() as u16 + 2).to_be_bytes(), body].concat();
    let packet = [&b"http://ns.adobe.com/xap/1.0/\0"[..], &rating].concat();
    let preview = [&b"\xff\xd8"[..], &segment(&fujifilm[word(84)..][6..word(88)]), &segment(&packet)].concat();
    let place = [fujifilm.len(), preview.len()].map(|number| (number as u32).to_be_bytes());
    fujifilm[84..92].copy_from_slice(place.as_flattened());
    scratch.write("fujifilm.raf", &[fujifilm, preview].concat());
    let inside = Tags::from([(700, Field::Bytes(rating))]);
    scratch.write("nikon.nef", &makers::nef(sensor.raw_directory(), Tags::new(), inside));
    scratch.write("windows.dng", &tagged(1, 100, vec![(18246, short(3))]));
    scratch.write("rejected.dng", &tagged(2, 100, vec![(18246, short(65535))]));
    for (seed, (stem, attributes)) in [
        ("flagged", "xmp:Rating=\"5\" xmpDM:pick=\"-1\""),
        ("real", "xmp:Rating=\" 3.0 \" xmpDM:pick=\"0\""),
        ("twin", "xmp:Rating=\"5\" photoshop:SidecarForExtension=\"JPG\""),
    ]
    .into_iter()
    .enumerate()
    {
        scratch.write(format!("{stem}.dng"), &photo(3 + seed));
        scratch.write(format!("{stem}.xmp"), xmp(attributes, "").as_bytes());
    }
    let three = ["canon.cr3", "fujifilm.raf", "nikon.nef", "real.dng", "windows.dng"];
    assert_eq!(chosen(&scratch, "--min-rating 3"), three);
    assert_eq!(chosen(&scratch, "--min-rating 0"), [&three[..4], &["twin.dng", "windows.dng"]].concat());
    assert!(chosen(&scratch, "--min-rating 4").is_empty());
    assert_eq!(chosen(&scratch, "--strength 1").len(), 8);
    assert_eq!(scratch.denoise(". --min-rating 6").0, Some(2));
}

#[test]
fn a_rating_that_cannot_be_told_fails_its_photo_and_never_passes_it_over() {
    let scratch = Scratch::new();
    let padded = [&rated(3)[..], b"<?xpacket end='w'?>\0\xff left over"].concat();
    scratch.write("a.dng", &tagged(1, 100, vec![(700, Field::Bytes(padded))]));
    scratch.write("b.dng", &tagged(2, 100, vec![(700, Field::Bytes(rated(3)[..99].into()))]));
    scratch.write("c.dng", &photo(3));
    scratch.write("c.xmp", xmp("xmp:Rating=\"three\"", "").as_bytes());
    let (_, json) = report(&scratch, ". --min-rating 3 --dry-run");
    assert_eq!(column(&json["files"], "status"), ["would_write", "failed", "failed"]);
    scratch.write("b.xmp", &rated(4));
    let (status, said) = scratch.denoise("b.dng --min-rating 3 --strength 0");
    assert!(status == Some(0) && said.contains("its own XMP cannot be read"), "{said}");
}

#[test]
fn an_iso_beyond_the_usual_tag_counts_and_a_photo_without_one_is_taken() {
    let scratch = Scratch::new();
    let exif = Tags::from([(34855, short(65535)), (34866, Field::Longs(vec![102_400]))]);
    scratch.write("extreme.cr3", &cr3::cr3(&Dng::default(), &exif, &Tags::new()));
    scratch.write("phone.dng", &Dng { root_tags: vec![(34855, short(800))], ..Dng::default() }.bytes());
    scratch.write("unknown.dng", &tagged(1, 0, Vec::new()));
    assert_eq!(chosen(&scratch, "--min-iso 800"), ["extreme.cr3", "phone.dng", "unknown.dng"]);
    assert_eq!(chosen(&scratch, "--min-iso 102400"), ["extreme.cr3", "unknown.dng"]);
    let (status, json) = report(&scratch, ". --min-iso 102401 --strength 0");
    assert!(status == Some(0) && json["files"][0]["warnings"].to_string().contains("no ISO"), "{json}");
    assert_eq!(column(&json["passed_over"], "reason"), ["ISO 102400 is under 102401", "ISO 800 is under 102401"]);
}

#[test]
fn among_several_inputs_companions_and_results_are_passed_over_and_other_files_fail() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &photo(1));
    scratch.write("misnamed.jpg", &photo(2));
    for name in ["a.JPG", "a.dng.pp3", "clip.MOV"] {
        scratch.write(name, b"not a raw file, whatever else it is");
        assert_eq!(scratch.denoise(name).0, Some(1), "{name}");
    }
    scratch.write("a.xmp", &rated(1));
    for flags in ["--compare", "--format tiff", "--format exr", "--format jpeg", "-o chosen.dng"] {
        assert_eq!(scratch.denoise(&format!("a.dng --strength 0 {flags}")).0, Some(0));
    }
    let all = scratch.files("").join(" ");
    for flags in ["", " -o out", " --format jpeg --overwrite"] {
        let (status, json) = report(&scratch, &format!("{all} --strength 0{flags}"));
        assert_eq!((status, column(&json["files"], "input")), (Some(0), vec!["a.dng", "misnamed.jpg"]), "{json}");
        assert_eq!(column(&json["passed_over"], "input").len(), all.split(' ').count() - 2);
    }
    scratch.write("notes.txt", b"not a raw file, whatever else it is");
    let (status, json) = report(&scratch, "a.dng notes.txt gone.JPG --min-rating 1 --strength 0");
    assert_eq!((status, column(&json["files"], "status")), (Some(1), vec!["kept", "failed", "failed"]));
    let (status, said) = scratch.denoise("a.JPG clip.MOV");
    assert!(status == Some(1) && said.contains("no raw files"), "{said}");
}

#[test]
fn a_folder_with_raws_only_in_its_subfolders_suggests_recursion() {
    let scratch = Scratch::new();
    scratch.write("card/DCIM/100CANON/a.dng", &photo(1));
    scratch.write("none/below/a.txt", b"");
    for (inputs, status, is_suggested) in
        [("card", 1, true), ("none", 1, false), ("card card/DCIM/100CANON", 0, true), ("card -r", 0, false)]
    {
        let outcome = scratch.denoise(&format!("{inputs} --dry-run"));
        assert_eq!((outcome.0, outcome.1.contains("add -r")), (Some(status), is_suggested), "{inputs}: {outcome:?}");
    }
}

#[test]
fn files_that_are_dropped_on_the_program_are_denoised() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &photo(1));
    scratch.write("shoot/b.dng", &photo(2));
    let run = |arguments: &str| {
        let mut command = Command::new(RAWBURN);
        programs::outcome(command.current_dir(scratch.path()).env("RAWBURN_DEVICE", "off").args(arguments.split(' ')))
    };
    assert_eq!([run("a.dng").0, run("shoot").0, run("-o out shoot").0], [Some(0); 3]);
    assert_eq!(
        scratch.files(""),
        ["a-denoised.dng", "a.dng", "out/b-denoised.dng", "shoot/b-denoised.dng", "shoot/b.dng"]
    );
    assert!(matches!(run("denoize a.dng"), (Some(2), said) if said.contains("denoise")));
    assert!(matches!(run("gone.CR3"), (Some(1), said) if said.contains("gone.CR3: cannot read")));
    assert!(run("--help").1.contains("Commands:") && run("-V").1.starts_with("rawburn 0"));
}
