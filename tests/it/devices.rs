//! GPUs of unknown speed: short submissions, reports, and the choice of an engine.

use std::time::Duration;

use rawburn::{Bayer, Denoiser, Frame, NetKind, Options, Precision};

use crate::support::{gpu, noise, small_net, unit_gain};

#[test]
fn short_submissions_split_a_pass_and_shrink_the_tile_and_change_no_pixel() {
    let net = small_net(NetKind::Bayer);
    let options = Options::new().precision(Precision::F32);
    let limited = |limit| options.clone().submission_time(limit);
    let Some(hurried) = gpu(&net, &limited(Duration::from_nanos(1))) else { return };
    let patient = gpu(&net, &limited(Duration::from_secs(3600)).memory(8 << 20)).unwrap();
    let named = gpu(&net, &limited(Duration::from_nanos(1)).tile(256)).unwrap();

    let steps = hurried.time(16).unwrap().layers.len();
    let shape = |denoiser: &Denoiser| (denoiser.info().tile_cells, denoiser.info().submissions_per_tile);
    assert_eq!(shape(&hurried), (2 * net.smallest_tile_cells(), steps));
    assert!(shape(&patient).0 > shape(&hurried).0 && shape(&patient).1 == 1, "{:?}", shape(&patient));
    assert_eq!(shape(&named), (256, steps));

    let (samples, planes) = (noise(200 * 120, 1), noise(4 * 20 * 28, 2));
    let frame = Frame::bayer(&samples, 200, 120, Bayer::Rggb).unwrap();
    let results = |denoiser: &Denoiser| -> [Vec<f32>; 2] {
        [denoiser.denoise(&frame, &unit_gain()).unwrap(), denoiser.infer(&planes, 20, 28).unwrap()]
    };
    assert!(results(&hurried) == results(&patient) && results(&named) == results(&patient));
}

#[cfg(all(feature = "cli", target_os = "linux"))]
mod command {
    use std::path::{Path, PathBuf};
    use std::process::Command;
    use std::time::UNIX_EPOCH;

    use rawburn::{NetKind, RandomNet};
    use serde_json::{Value, json};

    use crate::support::{shared_gpu, skip_gpu};

    /// A working folder that is also the cache, and holds a network of two steps.
    fn home() -> tempfile::TempDir {
        let home = tempfile::tempdir().unwrap();
        let net = RandomNet::new(NetKind::Bayer).widths(&[4]).build().unwrap();
        std::fs::write(home.path().join("net.onnx"), net.to_onnx()).unwrap();
        home
    }

    /// The exit status, and all that is printed.
    fn rawburn(home: &Path, arguments: &str) -> (i32, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rawburn"));
        command.args(arguments.split(' ')).current_dir(home).env("XDG_CACHE_HOME", home).env_remove("RAWBURN_DEVICE");
        let output = command.output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    fn json(home: &Path, arguments: &str) -> Value {
        let (status, text) = rawburn(home, &format!("{arguments} --json"));
        assert_eq!(status, 0, "{text}");
        serde_json::Deserializer::from_str(&text).into_iter().next().unwrap().unwrap()
    }

    fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
        let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|its| its == extension)).collect()
    }

    #[test]
    fn a_report_dumps_its_kernels_and_leaves_a_ranking_that_starts_follow_until_the_driver_changes() {
        let Some(gpu) = shared_gpu() else { return };
        if !gpu.has_tensor_kernels() || gpu.info().discrete {
            return skip_gpu(&"it needs matrices, on an adapter that is ranked against the CPU");
        }
        let home = home();
        let home = home.path();
        let report = json(home, "check --report --model net.onnx --dump-kernels dump");
        assert_eq!(report["gpu"]["adapter"]["driver"], gpu.info().driver);
        assert!(report["gpu"]["matrices"][0].is_array() && report["gpu"]["features"][0].is_string(), "{report}");
        let limits = [("tensor", 5e-3), ("packed", 5e-3), ("portable", 1e-4), ("cpu", 1e-4)];
        for (at, (name, limit)) in limits.into_iter().enumerate() {
            let engine = &report["ranking"]["engines"][at];
            assert!(engine["name"] == name && engine["error"].as_f64().unwrap() < limit, "{engine}");
            assert!(engine["ms_per_512_tile"].as_f64().unwrap() > 0.0, "{engine}");
        }
        // Two steps in each family, and the two kernels for pixels.
        let [spirv, wgsl] = ["spv", "wgsl"].map(|extension| files(&home.join("dump"), extension));
        assert_eq!((spirv.len(), wgsl.len()), (8, 6));
        assert!(spirv.iter().all(|path| std::fs::read(path).unwrap().starts_with(&0x0723_0203_u32.to_ne_bytes())));
        assert!(wgsl.iter().all(|path| std::fs::read_to_string(path).unwrap().contains("@compute")));

        let remembered = || json(home, "devices")["adapters"][0]["rankings"].clone();
        assert_eq!(remembered()[0]["winner"], report["ranking"]["winner"]);
        let [path] = &files(&home.join("rawburn"), "json")[..] else { panic!("one ranking") };
        let mut stored: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let start = |stored: &Value, flags: &str| {
            std::fs::write(path, stored.to_string()).unwrap();
            json(home, &format!("bench --model net.onnx --backend wgpu --side 16{flags}"))["engine"]["kernels"].clone()
        };
        for (times, kernels) in [([1, 10, 10], "tensor"), ([100, 10, 10], "packed"), ([100, 20, 10], "portable")] {
            for (at, ms) in times.into_iter().enumerate() {
                stored["ranking"]["engines"][at]["ms_per_512_tile"] = json!(ms);
            }
            stored["ranking"]["winner"] = json!(kernels);
            assert_eq!(start(&stored, ""), kernels);
        }
        assert!(
            rawburn(home, "devices").1.contains("uses portable: tensor 100.0 ms, packed 20.0 ms, portable 10.0 ms")
        );
        assert_eq!(start(&stored, " --precision f16"), "tensor");
        assert_eq!(start(&stored, " --precision f16 --no-matrices"), "packed");

        stored["driver"] = json!("an older one");
        start(&stored, "");
        let renewed = remembered()[0]["engines"][2]["ms_per_512_tile"].as_f64();
        assert!(renewed.is_some_and(|ms| ms != 10.0), "{renewed:?}");
    }

    #[test]
    fn cached_kernels_are_reused_and_a_damaged_or_unwritable_cache_changes_nothing() {
        let Some(_) = shared_gpu() else { return };
        let (home, flags) = (home(), "check --model net.onnx --backend wgpu --precision f32");
        let (home, folder) = (home.path(), home.path().join("rawburn/kernels"));
        let layers = || json(home, flags)["layers"].clone();
        let first = layers();
        // Two steps, and the two kernels for pixels.
        let kernels = files(&folder, "kernel");
        let stored: Vec<_> = kernels.iter().map(|path| std::fs::read(path).unwrap()).collect();
        assert_eq!(kernels.len(), 4);

        let mut flipped = stored[0].clone();
        flipped[stored[0].len() / 2] ^= 1;
        let damage = [&flipped[..], &stored[1][..100], &[]];
        kernels.iter().zip(damage).for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
        std::fs::File::options().write(true).open(&kernels[3]).unwrap().set_modified(UNIX_EPOCH).unwrap();
        assert_eq!(layers(), first);
        assert!(kernels.iter().zip(damage).all(|(path, bytes)| std::fs::read(path).unwrap() != bytes));
        assert_eq!(kernels[3].metadata().unwrap().modified().unwrap(), UNIX_EPOCH, "a sound one is not built again");

        std::fs::remove_dir_all(&folder).and_then(|()| std::fs::write(&folder, "in the way")).unwrap();
        assert_eq!(layers(), first);
    }

    #[test]
    fn a_report_is_printed_without_a_gpu_too_and_says_why() {
        let home = home();
        for (device, status, cause) in [("off", 0, "no GPU"), ("voodoo", 1, "no adapter matches")] {
            let (given, text) = rawburn(home.path(), &format!("check --report --model net.onnx --device {device}"));
            let cpu_wins = text.lines().any(|line| line.starts_with("cpu") && line.ends_with("the winner"));
            assert!(given == status && text.contains(cause) && cpu_wins, "{text}");
        }
    }

    #[test]
    fn a_dump_that_cannot_be_made_is_explained() {
        let home = home();
        let said =
            |folder| rawburn(home.path(), &format!("check --model net.onnx --backend cpu --dump-kernels {folder}"));
        assert!(matches!(said("net.onnx"), (1, text) if text.contains("cannot make the folder net.onnx")));
        assert!(matches!(said("dump"), (0, text) if text.contains("no GPU kernels to write")));
    }
}
