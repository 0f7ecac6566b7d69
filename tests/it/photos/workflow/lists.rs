//! `--files-from`.

use std::fs::File;

use super::{Scratch, column, photo, programs, report, utf16};

const NAMES: [&str; 3] = ["in/a.DNG", "in/it's Zoë.dng", "in/#1, 50%.dng"];

fn folder() -> Scratch {
    let scratch = Scratch::new();
    NAMES.iter().enumerate().for_each(|(seed, name)| drop(scratch.write(name, &photo(seed))));
    scratch
}

#[test]
fn a_list_gives_the_same_photos_however_it_was_saved() {
    let scratch = folder();
    let each = |line: &dyn Fn(&str) -> String| NAMES.map(line).concat();
    let windows = each(&|name| format!("\"{name}\"\r\n"));
    let address = |name: &str| name.replace('%', "%25").replace(' ', "%20").replace('ë', "%C3%AB");
    let forms: [Vec<u8>; 12] = [
        NAMES.join("\n").into(),
        format!("\u{feff}{windows}").into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        each(&|name| format!("{name}\r")).into(),
        each(&|name| format!("{name}\0")).into(),
        each(&|name| format!("\"{name}\",,\n;;\n")).into(),
        each(&|name| format!("\n \t\n  {name}\t \n\"\"\n# a remark\n{name}\n")).into(),
        each(&|name| format!("'{}'\n", name.replace('\'', r"'\''"))).into(),
        each(&|name| format!("{}\n", name.replace(".dng", ".Dng").replace(".DNG", ".dng"))).into(),
        each(&|name| format!("file://{}/{}\r\n", scratch.path().display(), address(name))).into(),
        each(&|name| format!("{}\n", &name[3..])).into(),
    ];
    for (form, bytes) in forms.iter().enumerate() {
        scratch.write("in/list.txt", bytes);
        let (status, json) = report(&scratch, "--files-from in/list.txt --dry-run");
        let inputs = column(&json["files"], "input");
        let is_same = inputs.iter().zip(NAMES).all(|(input, name)| input.ends_with(name));
        assert!(status == Some(0) && inputs.len() == 3 && is_same, "form {form}: {json}");
    }
}

#[test]
fn standard_input_adds_to_the_other_inputs_and_a_missing_file_fails_alone() {
    let scratch = folder();
    let list = scratch.write("list", format!("{}\ngone.dng\n", NAMES[1]).as_bytes());
    let mut command = programs::denoise_in(scratch.path(), [NAMES[0], "--files-from", "-", "-o", "out"]);
    let (status, said) = programs::outcome(command.stdin(File::open(list).unwrap()));
    assert!(status == Some(1) && said.contains("gone.dng: cannot read"), "{said}");
    assert_eq!(scratch.files("out"), ["a-denoised.dng", "it's Zoë-denoised.dng"]);
}

#[test]
fn what_is_no_list_is_refused_by_name() {
    let scratch = folder();
    scratch.write("empty", b"\r\n");
    for (list, cause) in
        [("in/a.DNG", "a.DNG: it is not text"), ("gone", "the list gone"), ("empty", "list of inputs is empty")]
    {
        let (status, said) = scratch.denoise(&format!("--files-from {list}"));
        assert!(status == Some(1) && said.contains(cause), "{said}");
    }
}
