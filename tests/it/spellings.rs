//! Exporters' habits and odd graphs, in ONNX's text form: each agrees with ONNX Runtime, or is refused by its cause.

use std::path::PathBuf;

use rawburn::{Cpu, Denoiser, Net};
use tempfile::TempDir;

use crate::support::{all_backends, array, error_share, python, tolerance};

/// Saves each text after the folder and "run" or "save" as NUMBER.onnx. Inputs after the first become random weights.
/// The arrays have their channels first, whatever the model has.
const SAVE: &str = "
import sys, numpy, onnx, onnxruntime
draw = numpy.random.default_rng(0).uniform
for number, text in enumerate(sys.argv[3:]):
    model, path = onnx.parser.parse_model('<ir_version: 9, opset_import: [\"\": 20]>' + text), f'{sys.argv[1]}/{number}'
    graph = model.graph
    sides = lambda value: [{'h': 12, 'w': 16}.get(it.dim_param, it.dim_value) for it in value.type.tensor_type.shape.dim]
    graph.initializer.extend(onnx.numpy_helper.from_array(draw(-1, 1, sides(it)).astype('f4'), it.name) for it in graph.input[1:])
    del graph.input[1:]
    onnx.save(model, path + '.onnx')
    if sys.argv[2] == 'run':
        x = draw(-0.2, 1, sides(graph.input[0])).astype('f4')
        y = onnxruntime.InferenceSession(path + '.onnx').run(None, {'x': x})[0]
        for name, values in ('in', x), ('out', y):
            numpy.save(f'{path}.{name}.npy', (values.transpose(0, 3, 1, 2) if graph.name == 'last' else values).copy())
";

/// A graph from RGB `x` to `y`, with further inputs for weights, and constants.
fn rgb(weights: &str, constants: &str, nodes: &str) -> String {
    format!(
        "g (float[1, 3, h, w] x {weights}) => (float[a, b, c, d] y) <int64[1] one = {{1}} {constants}> {{ {nodes} }}"
    )
}

fn saved(folder: &TempDir, mode: &str, texts: &[String]) -> Vec<PathBuf> {
    let mut arguments = vec!["-c".as_ref(), SAVE.as_ref(), folder.path().as_os_str(), mode.as_ref()];
    arguments.extend(texts.iter().map(std::ffi::OsStr::new));
    let count = if python(&arguments) { texts.len() } else { 0 };
    (0..count).map(|number| folder.path().join(format!("{number}.onnx"))).collect()
}

/// On every backend, and once more as rawburn writes it.
fn assert_agree(texts: &[String]) {
    let folder = TempDir::new().unwrap();
    for (model, text) in saved(&folder, "run", texts).iter().zip(texts) {
        let net = Net::open_all(model).unwrap_or_else(|error| panic!("{text}: {error}")).remove(0);
        let ((input, height, width), expected) =
            (array(&model.with_extension("in.npy")), array(&model.with_extension("out.npy")).0);
        for denoiser in all_backends(&net) {
            let error = error_share(&denoiser.infer(&input, height, width).unwrap(), &expected);
            assert!(error <= tolerance(&denoiser), "{text} is off by {error:e} on {denoiser:?}");
        }
        let copy = Denoiser::<Cpu>::new(&Net::from_onnx(&net.to_onnx()).unwrap()).unwrap();
        assert!(error_share(&copy.infer(&input, height, width).unwrap(), &expected) < 1e-4, "{text}");
    }
}

fn assert_refused(cases: &[(String, &str)]) {
    let (folder, texts) = (TempDir::new().unwrap(), cases.iter().map(|case| case.0.clone()).collect::<Vec<_>>());
    for (model, (_, cause)) in saved(&folder, "save", &texts).iter().zip(cases) {
        let error = Net::open_all(model).expect_err(cause).to_string();
        assert!(error.contains(cause) && error.len() < 1000, "{cause}: {error}");
    }
}

#[test]
fn linear_layers_and_flattened_maps_are_read() {
    assert_agree(&[
        // Squeeze and excitation, down to a single value and back.
        rgb(
            ", float[1, 3] down, float[1] low, float[1, 3] up, float[3] high",
            ", int64[2] sides = {2, 3}",
            "pooled = GlobalAveragePool(x) flat = Flatten(pooled) small = Gemm<transB = 1>(flat, down, low)
             bent = Tanh(small) wide = Gemm<alpha = 0.5, beta = 2.0>(bent, up, high) gate = Sigmoid(wide)
             cell = Unsqueeze(gate, sides) shape = Shape(x) all = Expand(cell, shape) y = Mul(x, all)",
        ),
        rgb(
            ", float[3] gain, float[3, 5] matrix, float[5] bias",
            ", int64[3] line = {0, 0, -1}, int64[4] back = {1, 5, 12, 16}",
            "flat = Reshape(x, line) cells = Transpose<perm = [0, 2, 1]>(flat) even = LayerNormalization(cells, gain)
             product = MatMul(even, matrix) sum = Add(product, bias) rows = Transpose<perm = [0, 2, 1]>(sum)
             y = Reshape(rows, back)",
        )
        .replace("h, w]", "12, 16]"),
        // `torch.var`, on a map that has lost its axis of channels.
        rgb(
            "",
            "",
            "squares = ReduceSumSquare<keepdims = 0>(x, one) shape = Shape(x) sides = Gather(shape, one)
             count = ReduceProd<keepdims = 0>(sides) divisor = Cast<to = 1>(count) mean = Div(squares, divisor)
             root = Sqrt(mean) y = Unsqueeze(root, one)",
        ),
    ]);
}

#[test]
fn repeated_values_and_strided_slices_are_read() {
    assert_agree(&[
        // A plane that tells the noise level, for any sides and for fixed ones.
        rgb(
            ", float[1, 1, 1, 1] level",
            ", int64[4] twice = {1, 2, 1, 1}",
            "sides = Shape<start = 2>(x) shape = Concat<axis = 0>(one, one, sides) plane = Tile(level, shape)
             ones = ConstantOfShape<value = float[1] {1}>(shape) both = Tile(x, twice)
             y = Concat<axis = 1>(plane, both, ones)",
        ),
        rgb(
            ", float[2, 1, 1] levels",
            ", int64[4] shape = {1, 2, 12, 16}",
            "planes = Expand(levels, shape) y = Concat<axis = 1>(planes, x)",
        )
        .replace("h, w]", "12, 16]"),
        rgb(
            "",
            "",
            "pooled = GlobalMaxPool(x) shape = Shape(x) all = Resize(pooled, , , shape) y = Concat<axis = 1>(x, all)",
        ),
        // `pixel_unshuffle` by hand.
        rgb(
            "",
            ", int64[2] even = {0, 0}, int64[2] odd = {1, 1}, int64[2] steps = {2, 2}, int64[2] axes = {2, 3},
             int64[2] end = {9223372036854775807, 9223372036854775807}, int64[2] short = {-1, -1}",
            "a = Slice(x, even, end, axes, steps) b = Slice(x, odd, end, axes, steps)
             c = Slice(x, even, short, axes, steps) y = Concat<axis = 1>(a, b, c)",
        ),
    ]);
}

#[test]
fn a_window_over_a_whole_map_of_fixed_sides_pools_globally() {
    let nodes = "mean = AveragePool<kernel_shape = [12, 16], strides = [12, 16]>(x) y = Sub(x, mean)";
    assert_agree(&[rgb("", "", nodes).replace("h, w]", "12, 16]")]);
}

#[test]
fn a_cell_of_zeros_stays_zero_when_it_is_normalised() {
    let of_zeros = |nodes: &str| {
        let constants = ", float level = {0.6}, float least = {1e-12}";
        rgb("", constants, &format!("low = Sub(x, level) some = Relu(low) {nodes}"))
    };
    assert_agree(&[
        of_zeros("y = LpNormalization<axis = 1>(some)"),
        of_zeros("norm = ReduceL2(some, one) safe = Clip(norm, least) y = Div(some, safe)"),
    ]);
}

#[test]
fn tensorflow_s_habits_are_read() {
    let last = |sides: &str, shape: &str| {
        format!(
            "last (float[1, {sides}, 3] x, float[4, 3, 3, 3] down, float[4, 3, 3, 3] up) => (float[a, b, c, d] y)
             <int64[8] pads = {{0, 1, 1, 0, 0, 0, 0, 0}}> {{
             padded = Pad<mode = \"reflect\">(x, pads) planes = Transpose<perm = [0, 3, 1, 2]>(padded)
             small = Conv<strides = [2, 2]>(planes, down) large = ConvTranspose<strides = [2, 2], {shape}>(small, up)
             cells = Transpose<perm = [0, 2, 3, 1]>(large) y = Sub(x, cells) }}"
        )
    };
    assert_agree(&[last("h, w", "auto_pad = \"SAME_UPPER\""), last("12, 16", "output_shape = [12, 16]")]);
}

#[test]
fn what_would_be_misread_is_refused_by_its_cause() {
    let flattened = |node: &str| {
        let constants = ", int64[2] sides = {2, 3}, int64[1] two = {2}";
        rgb("", constants, &format!("flat = ReduceMean<keepdims = 0>(x, sides) z = {node} y = Unsqueeze(z, sides)"))
    };
    let symmetric = "odd = Pad(x, pads) y = Resize<mode = \"linear\",
                     coordinate_transformation_mode = \"half_pixel_symmetric\">(odd, , scales)";
    assert_refused(&[
        (flattened("Slice(flat, one, two, one)"), "(Slice) does not work on each value"),
        (flattened("ReduceMax(flat, one)"), "(ReduceMax) does not work on each value"),
        (
            rgb(
                ", float[3, 3, 3, 3] weights",
                ", int64[4] sizes = {1, 3, 26, 26}",
                "small = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, weights) y = Resize(small, , , sizes)",
            )
            .replace("h, w]", "25, 25]"),
            "\"small\" (Conv) does not divide an input of 25x25",
        ),
        (
            rgb(", float[3, 3, 1, 1] w", "", "y = Conv<strides = [4, 4], auto_pad = \"SAME_UPPER\">(x, w)"),
            "far exceeds its kernel",
        ),
        (rgb("", ", float[4] scales = {1, 1, 0.5, 2}", "y = Upsample(x, scales)"), "shrinks the other"),
        (rgb(", float[16, 16] matrix", "", "y = MatMul(x, matrix)"), "(MatMul) does not work along the channels"),
        (rgb("", ", int64[4] times = {1, 1, 2, 1}", "y = Tile(x, times)"), "repeats other than channels"),
        (
            rgb(", float[1, 1, 12, 16] mask", "", "y = Concat<axis = 1>(x, mask)").replace("h, w]", "12, 16]"),
            "varies within a plane",
        ),
        (
            rgb("", ", int64[8] pads = {0, 0, 1, 1, 0, 0, 0, 0}, float[4] scales = {1, 1, 0.5, 0.5}", symmetric),
            "half_pixel_symmetric",
        ),
        (
            rgb("", ", float a = {1}", "most = Max(a, a, a, a) y = Mul(x, most)"),
            "(Max) is not an operator that can be worked out",
        ),
    ]);
}

#[test]
fn a_small_file_cannot_ask_for_endless_work() {
    let ones = "ones = ConstantOfShape<value = int64[1] {1}>(length)";
    let reads: String = (0..300).map(|at| format!("at{} = Gather(ones, at{at}) ", at + 1)).collect();
    assert_refused(&[
        (rgb("", ", int64[1] length = {60000}", &format!("{ones} y = Unsqueeze(x, ones)")), "more than 16 numbers"),
        (rgb("", ", int64[1] length = {12}", &format!("{ones} y = Reshape(x, ones)")), "more than 8 axes"),
        (
            rgb("", ", int64[1] length = {1000000}, int64 at0 = {0}", &format!("{ones} {reads} y = Mul(x, at300)")),
            "more than 250000000 weights",
        ),
        (rgb("", "", &format!("{0} = Sin(x) y = Relu({0})", "long".repeat(1000))), "longlong\" (Sin)"),
    ]);
}

#[test]
fn a_long_chain_after_a_convolution_keeps_its_meaning() {
    let link = |at| format!("scaled{at} = Mul(at{at}, gains) at{} = Gather<axis = 1>(scaled{at}, turn) ", at + 1);
    assert_agree(&[rgb(
        ", float[3, 3, 1, 1] weights",
        ", int64[3] turn = {1, 2, 0}, float[3, 1, 1] gains = {0.5, 2, -1}",
        &format!("at0 = Conv(x, weights) {} y = Relu(at5)", (0..5).map(link).collect::<String>()),
    )]);
}
