//! `--watch`.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    os::unix::fs::FileExt,
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use serde_json::Value;

use super::{Scratch, photo, programs, rated};

/// The command, which is killed if a test fails, and the files that it reports.
struct Watch(Child, Receiver<Value>);

impl Watch {
    fn start(scratch: &Scratch, flags: &str) -> Self {
        fs::create_dir_all(scratch.path().join("in")).unwrap();
        let arguments = ["in", "--watch", "--json"].into_iter().chain(flags.split(' '));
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
    let watch = Watch::start(&scratch, "-r -o out");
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
    let watch = Watch::start(&scratch, "--min-rating 3");
    assert_eq!(watch.next(1), ["in/2.dng written in/2-denoised.dng"]);
    scratch.write("in/1.xmp", &rated(5));
    assert_eq!(watch.next(1), ["in/1.dng written in/1-denoised.dng"]);
    assert_eq!(watch.end(), Some(0));
    let (status, said) = scratch.denoise("misspelt --watch");
    assert!(status == Some(1) && said.contains("cannot watch misspelt"), "{said}");
}
