//! Batches into a folder that is not empty: no photo is skipped, and no file is lost.

mod cards;
mod containers;
mod damage;
mod disks;
mod identity;
mod released;
mod sequences;
#[cfg(target_os = "linux")]
mod shares;

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

use rawburn::{
    BackendKind, Net, NetKind, Options, RandomNet,
    raw::{Batch, Format, Outcome, Photo, Report},
};

use super::fixtures::{
    Scratch, chart,
    dng::Dng,
    noisy,
    tiff::{Field, Tags},
};

const FORMATS: [Format; 6] = [Format::Dng, Format::CfaDng, Format::Tiff, Format::Exr, Format::Jpeg, Format::Png];

/// Two networks that cost next to nothing, and have one name.
static NETS: LazyLock<[Net; 2]> =
    LazyLock::new(|| [4, 6].map(|width| RandomNet::new(NetKind::Bayer).widths(&[width]).build().unwrap()));

/// A noisy photo that its width tells from the others, with more tags in its first directory.
fn tagged(width: usize, root_tags: Vec<(u16, Field)>) -> Vec<u8> {
    let light = |x, y| noisy(chart(x, y), 300.0, x, y);
    // OpenEXR would write the camera's two names in either order.
    Dng { width, height: 40, light: &light, root_tags, without: &[271], ..Dng::default() }.bytes()
}

fn photo(width: usize) -> Vec<u8> {
    tagged(width, Vec::new())
}

fn taken_at(time: &'static str) -> (u16, Field) {
    (34665, Field::Directory(4, Tags::from([(36867, Field::Text(time))])))
}

/// The batch of these inputs into `out`.
fn batch(scratch: &Scratch, inputs: &str) -> Batch {
    Batch::new(inputs.split(' ').map(|input| scratch.path().join(input))).output(scratch.path().join("out/"))
}

fn reports(batch: &Batch, net: &Net) -> Vec<Report> {
    batch.run(std::slice::from_ref(net), &Options::new().backend(BackendKind::Cpu), |_| {}).unwrap().reports
}

/// A line for each photo: what became of it, the name of its result, and `!` if there was a warning.
fn run(batch: Batch) -> Vec<String> {
    let line = |report: &Report| {
        let name = report.result.file_name().unwrap().display();
        let warned = if report.warnings.is_empty() { "" } else { " !" };
        match &report.outcome {
            Outcome::Written(_) => format!("wrote {name}{warned}"),
            Outcome::Kept => format!("kept {name}{warned}"),
            other => format!("{other:?}"),
        }
    };
    reports(&batch, &NETS[0]).iter().map(line).collect()
}

fn snapshot(scratch: &Scratch, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let read = |name: String| (name.clone(), scratch.read(Path::new(folder).join(name)));
    scratch.files(folder).into_iter().map(read).collect()
}

/// The widths of the DNGs in `out`, in the order of their names.
fn widths(scratch: &Scratch) -> Vec<usize> {
    snapshot(scratch, "out").values().map(|bytes| Photo::from_bytes(bytes).unwrap().width()).collect()
}

fn rename(scratch: &Scratch, from: &str, to: &str) {
    std::fs::rename(scratch.path().join(from), scratch.path().join(to)).unwrap();
}
