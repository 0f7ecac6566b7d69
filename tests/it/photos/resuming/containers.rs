//! The makers' containers that no test can fill well enough to be decoded. One that holds the raw data and the time of
//! a DNG is the same photo, so it is done once that is.

use super::{Scratch, batch, run, taken_at};
use crate::photos::fixtures::{
    dng::Dng,
    tiff::{self, Field, Tags, longs},
};

const TIME: &str = "2024:02:29 23:59:58";

/// A first directory with the time below it, and `padding` bytes of other metadata.
fn root(time: &'static str, padding: usize) -> Tags {
    Tags::from([taken_at(time), (700, Field::Bytes(vec![b' '; padding]))])
}

fn cr3(data: &[u8], time: &'static str, padding: usize) -> Vec<u8> {
    let boxed = |name: &[u8], body: &[u8]| [&(8 + body.len() as u32).to_be_bytes(), name, body].concat();
    let exif = boxed(b"CMT2", &tiff::file(&Tags::from([(36867, Field::Text(time))]), false));
    let canon = boxed(b"uuid", &[&[7; 16][..], &boxed(b"free", &vec![0; padding]), &exif].concat());
    let long = [&b"\0\0\0\x01mdat"[..], &(16 + data.len() as u64).to_be_bytes(), data].concat();
    [boxed(b"ftyp", b"crx \0\0\0\x01"), boxed(b"moov", &canon), long, boxed(b"uuid", b"an editor's recipe")].concat()
}

fn mrw(data: &[u8], time: &'static str, padding: usize) -> Vec<u8> {
    let block = |name: &[u8], body: &[u8]| [name, &(body.len() as u32).to_be_bytes(), body].concat();
    let blocks = [block(b"\0PRD", &[0; 24]), block(b"\0TTW", &tiff::file(&root(time, padding), true))];
    [&block(b"\0MRM", &blocks.concat()), data].concat()
}

/// The maker's own part has the lowest tag, so it follows the header.
fn iiq(data: &[u8], time: &'static str, padding: usize) -> Vec<u8> {
    let (start, len) = (12 + padding as u32, data.len() as u32);
    let table = [2, 0, 0x108, 4, 4, 8, 0x10f, 4, len, start].map(u32::to_le_bytes).concat();
    let own = [&b"IIIICwaR"[..], &(start + len).to_le_bytes(), &vec![0; padding], data, &table].concat();
    tiff::file(&root(time, 1).into_iter().chain([(1, Field::Undefined(own))]).collect(), false)
}

fn rw2(data: &[u8], time: &'static str, padding: usize) -> Vec<u8> {
    let front = |start| tiff::file(&root(time, padding).into_iter().chain([(0x118, longs([start]))]).collect(), false);
    [b"IIU", &front(front(0).len())[3..], data].concat()
}

/// Its raw strip does not say that it is one, and has a preview's beside it.
fn cr2(data: &[u8], time: &'static str, padding: usize) -> Vec<u8> {
    let strip = |data: &[u8]| Tags::from([(273, Field::Blocks(vec![data.into()])), (279, longs([data.len()]))]);
    let tags = root(time, padding).into_iter().chain(strip(&vec![1; padding]));
    tiff::file(&tags.chain([(330, Field::Directory(4, strip(data)))]).collect(), false)
}

type Container = fn(&[u8], &'static str, usize) -> Vec<u8>;
const CONTAINERS: [(&str, Container); 5] = [("cr3", cr3), ("mrw", mrw), ("iiq", iiq), ("rw2", rw2), ("cr2", cr2)];

#[test]
fn each_gives_its_raw_data_and_its_time_however_much_metadata_it_has() {
    let (scratch, dng) =
        (Scratch::new(), Dng { width: 20, height: 16, root_tags: vec![taken_at(TIME)], ..Dng::default() });
    let Field::Blocks(strips) = &dng.raw_directory()[&273] else { unreachable!() };
    let (data, other) = (&strips[0], [&strips[0][1..], &[9]].concat());
    scratch.write("a.dng", &dng.bytes());
    run(batch(&scratch, "a.dng"));
    for (extension, container) in CONTAINERS {
        let files = [(data, TIME, 5), (data, TIME, 300), (data, "2024:02:29 23:59:59", 5), (&other, TIME, 5)];
        let is_kept = files.map(|(data, time, padding)| {
            scratch.write(format!("a.{extension}"), &container(data, time, padding));
            run(batch(&scratch, &format!("a.{extension}"))) == ["kept a-denoised.dng"]
        });
        assert_eq!(is_kept, [true, true, false, false], "{extension}");
    }
}

#[cfg(unix)]
#[test]
fn a_damaged_one_fails_alone() {
    let scratch = Scratch::new();
    for (extension, container) in CONTAINERS {
        let file = container(&[5; 8], TIME, 1);
        for at in (0..file.len()).step_by(3) {
            let mut damaged = file.clone();
            damaged[at] = [0, 1, 0xff, 0xff][at % 4];
            scratch.write(format!("in/{at}.{extension}"), &damaged[..if at % 5 == 0 { at } else { file.len() }]);
        }
    }
    let lines = run(batch(&scratch, "in").isolate(["false"]));
    assert!(lines.len() == scratch.files("in").len() && lines.iter().all(|line| line.starts_with("Failed")));
}
