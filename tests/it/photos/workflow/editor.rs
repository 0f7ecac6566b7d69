//! The script for darktable, in darktable, on a virtual screen.

use std::{os::unix::fs::symlink, process::Command};

use super::{Scratch, edited, photo, programs};

const SCRIPT: &[u8] = include_bytes!("../../../../editors/darktable/rawburn.lua");
const DRIVER: &[u8] = include_bytes!("editor.lua");

#[test]
fn darktable_denoises_its_selection_and_groups_each_result_with_its_original() {
    const ODD: &str = "it's \"$(touch run)\" `touch run`; & %s \\u00e9 é\n-> b";
    let scratch = Scratch::new();
    scratch.write("config/lua/rawburn.lua", SCRIPT);
    scratch.write("config/luarc", DRIVER);
    scratch.write("shoot/a.dng", &photo(1));
    scratch.write("shoot/a.dng.xmp", edited(4, "").as_bytes());
    scratch.write(format!("shoot/{ODD}.dng"), &photo(2));
    scratch.write("shoot/unselected.dng", &photo(3));
    image::RgbImage::new(32, 32).save(scratch.path().join("shoot/twin.jpg")).unwrap();
    let program = scratch.path().join("the '$(touch run)' program");
    symlink(programs::RAWBURN, &program).unwrap();

    let mut command = Command::new("xvfb-run");
    command.current_dir(scratch.path()).env("HOME", scratch.path()).env("PROGRAM", program);
    command.args(["-a", "timeout", "-k", "5", "150", "darktable", "--disable-opencl", "-d", "lua"]);
    command.arg("--configdir").arg(scratch.path().join("config"));
    command.arg("--cachedir").arg(scratch.path().join("the user's cache"));
    for setting in ["ui/show_welcome_screen=FALSE", "performance_configuration_version_completed=1000"] {
        command.args(["--conf", setting]);
    }
    let Some(log) = programs::run(command.env("DBUS_SESSION_BUS_ADDRESS", "disabled:")) else { return };
    let found = std::fs::read_to_string(scratch.path().join("found"));
    let expected = [
        format!("{ODD}-denoised.dng of {ODD}.dng, 2 stars, tags bride's <veil>"),
        "a-denoised.dng of a.dng, 4 stars, tags ".into(),
        "again: rawburn: 2 of 3 denoised".into(),
        "images: 6".into(),
        "cancelled: rawburn: 0 of 3 denoised; cancelled".into(),
        "progress: 1.0".into(),
    ];
    let found = found.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&log)));
    expected.iter().for_each(|line| assert!(found.contains(&format!("{line}\n")), "{line}: {found}"));
    assert!(found.contains("missing: rawburn: 0 of 3 denoised; ") && found.contains("not found"), "{found}");
    assert_eq!(scratch.files("the $HOME; results").iter().filter(|name| name.ends_with(".dng")).count(), 2);
    assert!(!scratch.files("").iter().any(|name| name == "run" || name.contains("/rawburn-")));
}
