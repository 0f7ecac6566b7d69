//! Any convolutional graph, on every backend, against ONNX Runtime. tools/make_graphs.py draws the cases.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use burn::tensor::{Tensor, TensorData};
use rawburn::{Auto, BackendKind, Cpu, Denoiser, Frame, ModelError, Net, NetKind, Options, Precision, XTrans};
use tempfile::TempDir;

use crate::support::{array, error_share, families, fused_backends, gpu, noise, python, tolerance, unit_gain};
use crate::tiling::assert_tiled_equals_one_pass;

/// The random graphs that are run, unless RAWBURN_GRAPHS gives another number.
const QUICK_SHARE: &str = "24";

/// Runs each model in the folder `sys.argv[1]` on its input, and saves the answer.
const RUN_WRITTEN: &str = "
import sys, pathlib, numpy, onnx, onnxruntime
for path in pathlib.Path(sys.argv[1]).glob('*.onnx'):
    onnx.checker.check_model(path, full_check=True)
    answer = onnxruntime.InferenceSession(path).run(None, {'input': numpy.load(path.with_suffix('.in.npy'))})[0]
    numpy.save(path.with_suffix('.out.npy'), answer)
";

/// Puts 1x1 convolutions from RGB and back to it round each model in the folder `sys.argv[1]`.
const WRAP_IN_RGB: &str = "
import sys, pathlib, numpy, onnx
for path in pathlib.Path(sys.argv[1]).glob('*.onnx'):
    model = onnx.load(path)
    graph, draw = model.graph, numpy.random.default_rng(0).uniform
    planes, channels = (value.type.tensor_type.shape.dim[1] for value in (graph.input[0], graph.output[0]))
    for name, shape in ('widen', (planes.dim_value, 3)), ('narrow', (3, channels.dim_value)):
        graph.initializer.append(onnx.numpy_helper.from_array(draw(0, 0.5, (*shape, 1, 1)).astype('f4'), name))
    graph.node.append(onnx.helper.make_node('Conv', ['input', 'widen'], ['widened']))
    graph.node.append(onnx.helper.make_node('Conv', ['output', 'narrow'], ['rgb']))
    for node in graph.node[:-2]:
        node.input[:] = ['widened' if name == 'input' else name for name in node.input]
    graph.output[0].name, planes.dim_value, channels.dim_value = 'rgb', 3, 3
    onnx.save(model, path)
";

const FROM_TEXT: &str = "
import sys, onnx.parser
header = '<ir_version: 9, opset_import: [\"\": 20]> g (float[n, 3, h, w] x) => (float[n, 3, h, w] y)'
onnx.save(onnx.parser.parse_model(header + sys.argv[2]), sys.argv[1])
";

fn models_in(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut models: Vec<_> = paths.filter(|path| path.extension().unwrap() == "onnx").collect();
    models.sort();
    models
}

pub fn open(model: &Path) -> Net {
    Net::open_all(model).unwrap_or_else(|error| panic!("{}: {error}", model.display())).remove(0)
}

/// Well-known architectures and random graphs; or none after saying that the test skipped.
pub fn drawn() -> &'static [PathBuf] {
    static CASES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let (root, folder) =
            (Path::new(env!("CARGO_MANIFEST_DIR")), Path::new(env!("CARGO_TARGET_TMPDIR")).join("graphs"));
        std::fs::remove_dir_all(&folder).ok();
        let count = std::env::var("RAWBURN_GRAPHS").unwrap_or(QUICK_SHARE.into());
        let script = root.join("tools/make_graphs.py");
        let ran = python(&[script.as_os_str(), folder.as_os_str(), "--random".as_ref(), count.as_ref()]);
        if ran { models_in(&folder) } else { Vec::new() }
    });
    &CASES
}

pub fn exported() -> Vec<PathBuf> {
    models_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/goldens/exported"))
}

fn architecture(name: &str) -> Option<Net> {
    (!drawn().is_empty()).then(|| open(drawn().iter().find(|path| path.file_stem().unwrap() == name).unwrap()))
}

/// An RGB network from `x` to `y` in ONNX's text form.
pub fn from_text(text: &str) -> Option<Net> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("text.onnx");
    python(&["-c".as_ref(), FROM_TEXT.as_ref(), path.as_os_str(), text.as_ref()]).then(|| open(&path))
}

fn assert_agrees(model: &Path, on_gpu: &[Options]) {
    let (input, height, width) = array(&model.with_extension("in.npy"));
    let (expected, rows, columns) = array(&model.with_extension("out.npy"));
    let net = open(model);
    assert_eq!(net.output_shape(height, width), [expected.len() / (rows * columns), rows, columns]);
    let hosts = [BackendKind::NdArray, BackendKind::Cpu]
        .map(|backend| Denoiser::with_options(&net, &Options::new().backend(backend)).unwrap());
    let gpus = on_gpu.iter().filter_map(|options| gpu(&net, options));
    for denoiser in hosts.into_iter().chain(gpus) {
        let error = error_share(&denoiser.infer(&input, height, width).unwrap(), &expected);
        assert!(error <= tolerance(&denoiser), "{} is off by {error:e} on {denoiser:?}", model.display());
    }
}

#[test]
fn architectures_and_random_graphs_agree_with_onnx_runtime() {
    // Each graph brings kernels of its own, which a software device is slow to compile.
    let all = families(&Options::new());
    let shares = if std::env::var_os("RAWBURN_GRAPHS").is_some() { vec![&all[..]] } else { all.chunks(1).collect() };
    drawn().iter().zip(shares.iter().cycle()).for_each(|(model, on_gpu)| assert_agrees(model, on_gpu));
}

#[test]
fn what_pytorch_s_exporters_write_agrees_with_onnx_runtime() {
    assert_eq!(exported().len(), 12);
    exported().iter().for_each(|model| assert_agrees(model, &families(&Options::new())));
}

#[test]
fn a_gated_block_from_any_exporter_is_one_step_and_keeps_black_black() {
    for model in exported().iter().filter(|model| model.file_name().unwrap().to_str().unwrap().starts_with("gated")) {
        let denoiser = Denoiser::<Cpu>::new(&open(model)).unwrap();
        assert!(denoiser.time(8).unwrap().layers.iter().all(|layer| layer.alone.is_none()), "{}", model.display());
        assert_eq!(denoiser.infer(&[0.0; 4 * 8 * 8], 8, 8).unwrap(), [0.0; 3 * 16 * 16]);
    }
}

#[test]
fn any_network_comes_back_from_both_formats_and_runs_in_onnx_runtime() {
    let (folder, models) = (TempDir::new().unwrap(), [drawn(), &exported()].concat());
    let written = |model: &Path, extension| folder.path().join(model.file_name().unwrap()).with_extension(extension);
    for model in &models {
        let (net, other) = (open(model), written(model, "safetensors"));
        let onnx = net.to_onnx();
        std::fs::write(written(model, "onnx"), &onnx).unwrap();
        std::fs::copy(model.with_extension("in.npy"), written(model, "in.npy")).unwrap();
        std::fs::write(&other, net.to_safetensors()).unwrap();
        let (input, height, width) = array(&model.with_extension("in.npy"));
        let answer = |net: &Net| Denoiser::<Cpu>::new(net).unwrap().infer(&input, height, width).unwrap();
        for copy in [Net::from_onnx(&onnx).unwrap(), open(&other)] {
            assert_eq!((copy.kind(), copy.manifest()), (net.kind(), net.manifest()));
            assert!(error_share(&answer(&copy), &answer(&net)) < 1e-5, "{}", model.display());
        }
    }
    let ran = python(&["-c".as_ref(), RUN_WRITTEN.as_ref(), folder.path().as_os_str()]);
    for model in models.iter().filter(|_| ran) {
        let error = error_share(&array(&written(model, "out.npy")).0, &array(&model.with_extension("out.npy")).0);
        assert!(error < 1e-4, "{} is off by {error:e}", model.display());
    }
}

#[test]
fn tiled_equals_one_pass_for_every_local_graph() {
    let folder = TempDir::new().unwrap();
    for (index, model) in drawn().iter().enumerate() {
        std::fs::write(folder.path().join(format!("{index}.onnx")), open(model).to_onnx()).unwrap();
    }
    if !python(&["-c".as_ref(), WRAP_IN_RGB.as_ref(), folder.path().as_os_str()]) {
        return;
    }
    let (mut tensors, mut pictures) = (0, 0);
    for net in models_in(folder.path()).iter().map(|model| open(model)) {
        let tile = net.smallest_tile_cells() + 2 * net.grid_cells();
        let denoiser =
            Denoiser::<Auto>::with_options(&net, &Options::new().backend(BackendKind::Cpu).tile(tile)).unwrap();
        if !denoiser.info().warnings.is_empty() {
            continue;
        }
        let (height, width) = (tile + net.grid_cells(), tile + 5 * net.grid_cells());
        let input = noise(3 * height * width, 1);
        let tensor = Tensor::from_data(TensorData::new(input.clone(), [1, 3, height, width]), &denoiser.burn_device());
        let tiled = denoiser.forward(tensor).unwrap().try_into_vec_as::<f32>().unwrap();
        assert!(error_share(&tiled, &denoiser.infer(&input, height, width).unwrap()) < 2e-5, "{net:?}");
        tensors += 1;
        if net.kind() == NetKind::Linear {
            assert_tiled_equals_one_pass(&denoiser, 4 * net.grid_cells() + 9, 3 * net.grid_cells() + 2, 0);
            pictures += 1;
        }
    }
    assert!(tensors >= 12 && pictures >= 6, "only {tensors} graphs were local, and {pictures} took pictures");
}

#[test]
fn an_unpadded_network_denoises_every_pixel() {
    let Some(net) = architecture("demosaicnet") else { return };
    assert!(net.kind() == NetKind::Linear && net.output_shape(96, 96)[1] < 96);
    for denoiser in fused_backends(&net, &Options::new().tile(net.smallest_tile_cells() + 16)) {
        assert_tiled_equals_one_pass(&denoiser, 37, 22, 0);
    }
}

#[test]
fn check_compares_a_map_whole_though_the_output_needs_only_its_middle() {
    let cropping = "<int64[8] pads = {0, 0, -2, -2, 0, 0, -2, -2}> { bent = Tanh(x) y = Pad(bent, pads) }";
    let Some(net) = from_text(cropping) else { return };
    assert_eq!(Denoiser::<Cpu>::check(&net, &Options::new()).unwrap().first_wrong, None);
}

#[test]
fn a_gated_block_is_one_step_and_other_nodes_are_marked() {
    let Some((gated, nafnet)) = architecture("gated_bayer").zip(architecture("nafnet")) else { return };
    for denoiser in fused_backends(&gated, &Options::new()) {
        let options = Options::new().backend(denoiser.info().backend).precision(denoiser.info().precision);
        let check = Denoiser::<Auto>::check(&gated, &denoiser.gpu().iter().fold(options, Options::gpu)).unwrap();
        assert_eq!(check.first_wrong, None);
        // The 3x3, the gate, the 1x1 and the add; and on NVIDIA, perhaps the step after them.
        assert!(check.layers.iter().filter(|layer| layer.nodes.len() >= 4).count() >= 3, "{check:?}");
        assert!(check.layers.iter().all(|layer| layer.nodes.len() != 1 || layer.name.contains("Conv")), "{check:?}");
    }
    let timing = Denoiser::<Cpu>::new(&nafnet).unwrap().time(nafnet.grid_cells()).unwrap();
    let alone: Vec<_> = timing.layers.iter().filter_map(|layer| layer.alone.as_deref()).collect();
    assert!(alone.contains(&"Normalise") && alone.contains(&"GlobalPool") && !alone.contains(&"Add"), "{alone:?}");
}

#[test]
fn an_x_trans_network_sees_its_own_pattern_at_every_offset_up_to_the_edges() {
    let Some(net) = architecture("gated_xtrans") else { return };
    assert_eq!((net.kind(), net.planes()), (NetKind::XTrans, 36));
    let (standard, colour, black) = (XTrans::STANDARD.colours(), [0.7, 0.4, 0.1], [0.1, 0.2, 0.3, 0.0]);
    let (period, margin) = (6 * net.grid_cells(), net.context_cells());
    let side = 2 * margin + net.grid_cells();
    let planes: Vec<f32> =
        standard.concat().iter().flat_map(|&site| vec![colour[site as usize]; side * side]).collect();
    for denoiser in fused_backends(&net, &Options::new()) {
        // The answer to a flat colour repeats with the grid.
        let flat = denoiser.infer(&planes, side, side).unwrap();
        let offsets = (0..36).step_by(if denoiser.gpu().is_some() { 11 } else { 1 });
        for (row, column, width, height) in offsets.map(|at| (at / 6, at % 6, 6 + at % 7, 19 - at % 5)) {
            let colours = std::array::from_fn(|y| std::array::from_fn(|x| standard[(y + row) % 6][(x + column) % 6]));
            let site = |at: usize| colours[at / width % 6][at % width % 6] as usize;
            let mosaic: Vec<f32> = (0..width * height).map(|at| black[site(at)] + 2.0 * colour[site(at)]).collect();
            let frame = Frame::xtrans(&mosaic, width, height, XTrans::from_colours(colours).unwrap()).unwrap();
            let frame = frame.with_levels(black, black.map(|black| black + 2.0)).unwrap();
            // Three rows down and three columns on, the pattern is the same.
            let (row, column) = if row < 3 { (row, column) } else { (row - 3, (column + 3) % 6) };
            let place = |at: usize| 6 * margin + at % period;
            let expected = |at: usize| {
                flat[(at % 3 * 6 * side + place(row + at / 3 / width)) * 6 * side + place(column + at / 3 % width)]
            };
            let expected: Vec<f32> = (0..3 * width * height).map(expected).collect();
            let error = error_share(&denoiser.denoise::<f32>(&frame, &unit_gain()).unwrap(), &expected);
            assert!(error < 1e-5, "{denoiser:?} from {row}, {column}: {error:e}");
        }
    }
    assert_eq!(XTrans::from_colours([[1; 6]; 6]), None);
}

#[test]
fn an_x_trans_picture_s_inside_is_the_bare_network_s_answer_whatever_the_tiles() {
    let Some(net) = architecture("gated_xtrans") else { return };
    let (margin, cells) = (6 * net.context_cells(), 2 * net.context_cells() + 3 * net.grid_cells());
    let (side, mosaic) = (6 * cells, noise(36 * cells * cells, 5));
    let pixel = |at: usize| {
        (at / cells % cells * 6 + at / (cells * cells) / 6) * side + at % cells * 6 + at / (cells * cells) % 6
    };
    let denoiser = Denoiser::<Cpu>::with_options(&net, &Options::new().tile(net.smallest_tile_cells())).unwrap();
    let bare = denoiser.infer(&(0..side * side).map(|at| mosaic[pixel(at)]).collect::<Vec<_>>(), cells, cells).unwrap();
    let tiled = denoiser
        .denoise::<f32>(&Frame::xtrans(&mosaic, side, side, XTrans::STANDARD).unwrap(), &unit_gain().planar())
        .unwrap();
    let inside = |values: &[f32]| {
        let within = |at: &usize| [at / side % side, at % side].iter().all(|at| (margin..side - margin).contains(at));
        (0..values.len()).filter(within).map(|at| values[at]).collect::<Vec<_>>()
    };
    assert!(error_share(&inside(&tiled), &inside(&bare)) < 1e-5);
}

#[test]
fn tiles_of_a_network_that_pools_globally_fade_into_each_other_and_it_says_so() {
    // Each pixel becomes the mean of its tile.
    let Some(net) = from_text("{ zero = Sub(x, x) mean = GlobalAveragePool(x) y = Add(zero, mean) }") else { return };
    let (side, tile) = (300, net.smallest_tile_cells() + 8);
    let ramp = |y: usize, x: usize| (y + 2 * x) as f32 / (3 * side) as f32;
    let assert_smooth = |at: &dyn Fn(usize, usize) -> f32| {
        let steps = (0..(side - 1) * (side - 1)).map(|i| (i / (side - 1), i % (side - 1)));
        let steepest = steps
            .map(|(y, x)| (at(y + 1, x) - at(y, x)).abs().max((at(y, x + 1) - at(y, x)).abs()))
            .fold(0.0, f32::max);
        // Neighbouring tiles differ by about 0.13.
        assert!(steepest < 0.006 && at(side - 1, side - 1) - at(0, 0) > 0.6, "{steepest}");
    };
    for denoiser in fused_backends(&net, &Options::new().tile(tile)) {
        assert!(
            denoiser.info().warnings[0]
                .contains("\"mean\" depends on its whole tile, so tiles overlap and are blended")
        );
        let rgb: Vec<f32> = (0..3 * side * side).map(|at| ramp(at / 3 / side, at / 3 % side)).collect();
        let frame = Frame::rgb(&rgb, side, side).unwrap();
        let floats = denoiser.denoise::<f32>(&frame, &unit_gain()).unwrap();
        assert_smooth(&|y, x| floats[3 * (y * side + x) + 1]);
        let counts = denoiser.denoise::<u16>(&frame, &unit_gain().planar()).unwrap();
        assert_smooth(&|y, x| f32::from(counts[(2 * side + y) * side + x]) / 65535.0);

        let planes: Vec<f32> = (0..3 * side * side).map(|at| ramp(at / side % side, at % side)).collect();
        let tensor = Tensor::from_data(TensorData::new(planes, [1, 3, side, side]), &denoiser.burn_device());
        let planes = denoiser.forward(tensor).unwrap().try_into_vec_as::<f32>().unwrap();
        assert_smooth(&|y, x| planes[y * side + x]);
    }
}

#[test]
fn a_network_that_f16_would_spoil_runs_in_f32_and_says_why() {
    let lifted = "<float by = {300}> { high = Add(x, by) size = Abs(high) y = Sub(size, by) }";
    let Some((safe, spoilt)) = from_text("{ y = Tanh(x) }").zip(from_text(lifted)) else { return };
    let Some(safe) = gpu(&safe, &Options::new().precision(Precision::F16)) else { return };
    assert_eq!((safe.info().precision, safe.info().warnings.len()), (Precision::F16, 0));
    for precision in [Precision::Auto, Precision::F16] {
        let (denoiser, input) = (gpu(&spoilt, &Options::new().precision(precision)).unwrap(), noise(3 * 8 * 8, 0));
        assert_eq!(denoiser.info().precision, Precision::F32);
        assert!(denoiser.info().warnings[0].contains("does not scale with its input"));
        assert!(error_share(&denoiser.infer(&input, 8, 8).unwrap(), &input) < 1e-4);
    }
}

#[test]
fn external_data_is_read_beside_the_model_and_nowhere_else() {
    let (folder, source) =
        (TempDir::new().unwrap(), exported().into_iter().find(|it| it.ends_with("gated-default.onnx")).unwrap());
    let (bytes, name, inner) = (std::fs::read(&source).unwrap(), "gated-default.onnx.data", folder.path().join("in"));
    std::fs::create_dir(&inner).unwrap();
    let open_with = |location: &str| {
        let mut changed = bytes.clone();
        for at in (0..bytes.len()).filter(|&at| bytes[at..].starts_with(name.as_bytes())) {
            changed[at..at + name.len()].copy_from_slice(location.as_bytes());
        }
        std::fs::write(inner.join("model.onnx"), changed).unwrap();
        Net::open(inner.join("model.onnx"), NetKind::Bayer)
    };
    let refusal = |location: &str| open_with(location).unwrap_err().to_string();
    let data = std::fs::read(source.with_file_name(name)).unwrap();
    std::fs::write(folder.path().join("weights-of-gated.bin"), &data).unwrap();
    assert!(refusal("../weights-of-gated.bin").contains("not a file beside the model"));
    assert!(refusal("/a/weights-of-gated.bin").contains("not a file beside the model"));
    assert!(matches!(open_with(name), Err(ModelError::Io { path, .. }) if path.ends_with(name)));
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../weights-of-gated.bin", inner.join("link-to-the-weights.bin")).unwrap();
        assert!(refusal("link-to-the-weights.bin").contains("not a file beside the model"));
    }
    std::fs::write(inner.join(name), &data[..data.len() - 1]).unwrap();
    assert!(refusal(name).contains("does not hold the"));
    std::fs::write(inner.join(name), &data).unwrap();
    assert!(open_with(name).unwrap().to_safetensors().len() > data.len());
    assert!(Net::from_onnx(&bytes).unwrap_err().to_string().contains("needs the model's own file"));
}
