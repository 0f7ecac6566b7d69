//! `--watch`.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    os::unix::fs::FileExt,
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;

use super::{Scratch, photo, programs, rated};
use crate::photos::fixtures::cameras;

/// The command, which is killed if a test fails, and the files that it reports.
struct Watch(Child, Receiver<Value>);

impl Watch {
    fn start(scratch: &Scratch, arguments: &str) -> Self {
        fs::create_dir_all(scratch.path().join("in")).unwrap();
        let arguments = ["--watch", "--json"].into_iter().chain(arguments.split(' '));
        let mut command = programs::denoise_in(scratch.path(), arguments);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (lines, (send, files)) = (BufReader::new(child.stdout.take().unwrap()).lines(), mpsc::channel());
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|it| send.send(it.parse().unwrap())));
        Self(child, files)
    }

    /// The next files, in order of name.
    fn next(&self, count: usize) -> Vec<String> {
        let line = |file: Value| format!("{} {} {}", file["input"], file["status"], file["output"]).replace('"', "");
        let mut lines: Vec<_> =
            (0..count).map(|_| line(self.1.recv_timeout(Duration::from_secs(120)).unwrap())).collect();
        lines.sort();
        lines
    }

    /// Its exit status. It must have nothing more to report.
    fn end(mut self) -> Option<i32> {
        crate::support::signal(&self.0, "INT");
        assert_eq!(self.1.iter().collect::<Vec<_>>(), [] as [Value; 0]);
        self.0.wait().unwrap().code()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).map(drop).unwrap_or_default();
    }
}

#[test]
fn files_that_are_copied_slowly_renamed_removed_or_damaged_get_one_right_result_each() {
    let scratch = Scratch::new();
    let path = |name: &str| scratch.path().join(name);
    let (slow, sized) = (photo(1), photo(2));
    // One copy has stalled half way. Another has its length and its tags, and zeros for the end of its picture.
    scratch.write("in/slow.dng", &slow[..slow.len() / 2]);
    let end = sized.iter().zip(&slow).rposition(|(one, other)| one != other).unwrap() + 2;
    scratch.write("in/sized.dng", &[&sized[..end - 6000], &[0; 6000], &sized[end..]].concat());
    scratch.write("in/damaged.dng", &photo(3)[..500]);
    scratch.write("in/removed.dng", &photo(4)[..500]);
    scratch.write("in/arriving.dng.tmp", &photo(5));
    scratch.write("in/first.dng", &photo(6));
    let watch = Watch::start(&scratch, "in -r -o out");
    assert_eq!(watch.next(1), ["in/first.dng written out/first-denoised.dng"]);

    File::options().append(true).open(path("in/slow.dng")).unwrap().write_all(&slow[slow.len() / 2..]).unwrap();
    File::options().write(true).open(path("in/sized.dng")).unwrap().write_all_at(&sized, 0).unwrap();
    fs::remove_file(path("in/removed.dng")).unwrap();
    fs::rename(path("in/first.dng"), path("in/renamed.dng")).unwrap();
    fs::create_dir(path("in/card")).unwrap();
    fs::rename(path("in/arriving.dng.tmp"), path("in/card/arriving.dng")).unwrap();
    let expected = [
        "in/card/arriving.dng written out/card/arriving-denoised.dng",
        "in/damaged.dng failed out/damaged-denoised.dng",
        "in/renamed.dng kept out/first-denoised.dng",
        "in/sized.dng written out/sized-denoised.dng",
        "in/slow.dng written out/slow-denoised.dng",
    ];
    assert_eq!(watch.next(5), expected);

    // The card is taken out, and another is put in that has a sound copy and a new photo under an old name.
    fs::rename(path("in"), path("old")).unwrap();
    scratch.write("in/damaged.dng", &photo(3));
    scratch.write("in/slow.dng", &photo(7));
    assert_eq!(
        watch.next(2),
        ["in/damaged.dng written out/damaged-denoised.dng", "in/slow.dng written out/slow-2-denoised.dng"]
    );
    assert_eq!((watch.end(), scratch.files("out").len()), (Some(0), 6));
    assert_eq!(scratch.denoise("old/slow.dng old/sized.dng -o plain").0, Some(0));
    for name in scratch.files("plain") {
        assert!(scratch.read(format!("plain/{name}")) == scratch.read(format!("out/{name}")), "{name}");
    }
}

#[test]
fn a_photo_is_taken_once_it_is_rated_and_results_beside_it_are_not() {
    let scratch = Scratch::new();
    for (seed, stars) in [(1, 1), (2, 4)] {
        scratch.write(format!("in/{seed}.dng"), &photo(seed));
        scratch.write(format!("in/{seed}.xmp"), &rated(stars));
    }
    let watch = Watch::start(&scratch, "in --min-rating 3");
    assert_eq!(watch.next(1), ["in/2.dng written in/2-denoised.dng"]);
    scratch.write("in/1.xmp", &rated(5));
    assert_eq!(watch.next(1), ["in/1.dng written in/1-denoised.dng"]);
    assert_eq!(watch.end(), Some(0));
    let (status, said) = scratch.denoise("misspelt --watch");
    assert!(status == Some(1) && said.contains("cannot watch misspelt"), "{said}");
}

#[test]
fn the_results_of_a_part_give_way_to_those_of_the_whole_and_never_to_another_photos() {
    let scratch = Scratch::new();
    // The front of this packed picture passes for a compressed one.
    let file = |seed: u64| {
        let mut rng = StdRng::seed_from_u64(seed);
        cameras::open_ended_rw2(280, 210, [4, 12], 273, &(0..448 * 210).map(|_| rng.random()).collect::<Vec<u8>>())
    };
    let part = 1024 + 5 * 0x4000;
    scratch.write("in/a.rw2", &file(1)[..part]);
    let watch = Watch::start(&scratch, "in -o out --strength 0 --compare");
    assert_eq!(watch.next(1), ["in/a.rw2 written out/a-denoised.dng"]);
    File::options().append(true).open(scratch.path().join("in/a.rw2")).unwrap().write_all(&file(1)[part..]).unwrap();
    assert_eq!(watch.next(1), ["in/a.rw2 written out/a-denoised.dng"]);
    assert_eq!(scratch.files("out"), ["a-denoised-compare.png", "a-denoised.dng"]);

    scratch.write("in/a.rw2", &[file(2), vec![1; 100]].concat());
    assert_eq!(watch.next(1), ["in/a.rw2 written out/a-2-denoised.dng"]);
    assert_eq!(watch.end(), Some(0));
    scratch.write("a.rw2", &file(1));
    assert_eq!(scratch.denoise("a.rw2 --strength 0").0, Some(0));
    assert!(scratch.read("a-denoised.dng") == scratch.read("out/a-denoised.dng"));
}

#[test]
fn a_result_that_a_pattern_matched_is_not_denoised_when_it_changes() {
    let scratch = Scratch::new();
    scratch.write("a.dng", &photo(1));
    assert_eq!(scratch.denoise("a.dng --strength 0").0, Some(0));
    let watch = Watch::start(&scratch, "a-denoised.dng a.dng in --strength 0 --overwrite");
    assert_eq!(watch.next(1), ["a.dng written a-denoised.dng"]);
    // This arrives after the new result, which has had its turn by the time that this has.
    scratch.write("in/b.dng", &photo(2));
    assert_eq!(watch.next(1), ["in/b.dng written in/b-denoised.dng"]);
    assert_eq!(watch.end(), Some(0));
    assert_eq!(scratch.files(""), ["a-denoised.dng", "a.dng", "in/b-denoised.dng", "in/b.dng"]);
}
