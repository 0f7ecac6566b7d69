//! Patterns that no shell has expanded.

use super::{Scratch, column, photo, report};

fn sources(scratch: &Scratch, inputs: &str) -> (Option<i32>, String) {
    let (status, report) = report(scratch, &format!("{inputs} --dry-run"));
    (status, column(&report["files"], "input").join(" ").replace('\\', "/"))
}

#[test]
fn stars_and_question_marks_match_in_any_case_and_brackets_are_letters() {
    let scratch = Scratch::new();
    let names = ["b.DNG", "a.dng", "ab.dng", ".hidden.dng", "day[1]/c.dng", "day1/d.dng", "day2/d.dng", "day2/e.dng"];
    names.iter().enumerate().for_each(|(seed, name)| drop(scratch.write(name, &photo(seed))));
    for (inputs, expected) in [
        ("*.dng", "a.dng ab.dng b.DNG"),
        ("?.DNG a**.dng", "a.dng b.DNG ab.dng"),
        ("day[1]/*.dng", "day[1]/c.dng"),
        ("*[1]", "day[1]/c.dng"),
        ("day?/d.dng", "day1/d.dng day2/d.dng"),
    ] {
        assert_eq!(sources(&scratch, inputs), (Some(0), expected.into()), "{inputs}");
    }
    assert_eq!(sources(&scratch, "*.nef a.dng"), (Some(1), "*.nef a.dng".into()));
}

#[cfg(unix)]
#[test]
fn a_file_with_a_star_in_its_name_is_no_pattern() {
    let scratch = Scratch::new();
    scratch.write("a*.dng", &photo(0));
    scratch.write("ab.dng", &photo(1));
    assert_eq!(sources(&scratch, "a*.dng"), (Some(0), "a*.dng".into()));
}
