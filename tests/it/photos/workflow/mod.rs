//! From the card to the editor: choosing photos, their sidecars, dry runs, watching, and darktable's script.

mod choosing;
mod dry_run;
#[cfg(target_os = "linux")]
mod editor;
mod lists;
mod patterns;
mod shoot;
mod sidecars;
#[cfg(unix)]
mod watching;

use serde_json::Value;

use super::fixtures::{
    Scratch, chart,
    dng::Dng,
    noisy, programs,
    tiff::{Field, Tags, short},
};

const NAMESPACES: &str = r#"xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:darktable="http://darktable.sf.net/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/"
    xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" xmlns:xmpDM="http://ns.adobe.com/xmp/1.0/DynamicMedia/"
    xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/""#;

/// A noisy photo that its seed tells from the others, with more tags in its first directory.
fn tagged(seed: usize, iso: usize, mut root_tags: Vec<(u16, Field)>) -> Vec<u8> {
    root_tags.push((34665, Field::Directory(4, Tags::from([(34855, short(iso))]))));
    let light = |x, y| noisy(chart(x, y).map(|value| value / 4.0), 3000.0, x, y + 100 * seed);
    Dng { light: &light, root_tags, ..Dng::default() }.bytes()
}

fn photo(seed: usize) -> Vec<u8> {
    tagged(seed, 6400, Vec::new())
}

fn xmp(attributes: &str, elements: &str) -> String {
    format!(
        "<x:xmpmeta xmlns:x=\"adobe:ns:meta/\">\n<rdf:RDF xmlns:rdf=\"http://www.w3.org/1999/02/22-rdf-syntax-ns#\">\n\
         <rdf:Description rdf:about=\"\" {NAMESPACES}\n{attributes}>\n{elements}\n</rdf:Description>\n</rdf:RDF>\n</x:xmpmeta>\n"
    )
}

fn rated(stars: i32) -> Vec<u8> {
    xmp(&format!("xmp:Rating=\"{stars}\""), "").into()
}

/// A sidecar of darktable's whose history sets the levels of the raw, demosaics it, and brightens it by two stops. A
/// last step, which has been undone, would darken it.
fn edited(stars: i32, elements: &str) -> String {
    let floats = |values: &[f32]| -> String {
        values.iter().flat_map(|value| value.to_le_bytes()).map(|byte| format!("{byte:02x}")).collect()
    };
    let steps = [
        ("rawprepare", 2, "000000000000000000000000000000000004000400040004ff3f000000000000".into()),
        ("demosaic", 4, "0000000000000000000000000500000001000000cdcc4c3e".into()),
        ("exposure", 6, floats(&[0.0, 0.0, 2.0, 50.0, -4.0, 0.0])),
        ("exposure", 6, floats(&[0.0, 0.0, -3.0, 50.0, -4.0, 0.0])),
    ];
    let step = |(number, (name, version, parameters)): (usize, &(&str, i32, String))| {
        format!(
            "<rdf:li darktable:num=\"{number}\" darktable:operation=\"{name}\" darktable:enabled=\"1\" \
             darktable:modversion=\"{version}\" darktable:params=\"{parameters}\" darktable:multi_name=\"\" \
             darktable:multi_priority=\"0\"/>\n"
        )
    };
    let history: String = steps.iter().enumerate().map(step).collect();
    let attributes = format!(
        "xmp:Rating=\"{stars}\" darktable:xmp_version=\"5\" darktable:auto_presets_applied=\"1\" \
         darktable:history_end=\"3\" darktable:iop_order_version=\"2\""
    );
    xmp(&attributes, &format!("<darktable:history><rdf:Seq>\n{history}</rdf:Seq></darktable:history>{elements}"))
}

fn array(name: &str, kind: &str, items: &[&str]) -> String {
    let language = if kind == "Alt" { " xml:lang=\"x-default\"" } else { "" };
    let items: String = items.iter().map(|item| format!("<rdf:li{language}>{item}</rdf:li>")).collect();
    format!("<{name}><rdf:{kind}>{items}</rdf:{kind}></{name}>")
}

/// The exit status of `rawburn denoise --json`, and its report.
fn report(scratch: &Scratch, arguments: &str) -> (Option<i32>, Value) {
    let output = programs::denoise_in(scratch.path(), arguments.split(' ').chain(["--json"])).output().unwrap();
    let json = serde_json::from_slice(&output.stdout);
    (output.status.code(), json.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr))))
}

/// One field of each entry of a list in a report.
fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap()).collect()
}

fn tags_of(scratch: &Scratch, name: &str) -> Option<Value> {
    Some(programs::exiftool(&[&scratch.path().join(name)])?.remove(0))
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}
