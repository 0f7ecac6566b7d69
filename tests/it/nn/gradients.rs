//! Every operator's gradients, alone and in drawn graphs.

use burn::tensor::{Device, Tensor, TensorData};
use rawburn::Net;
use rawburn::nn::{self, ConvConfig, Map, Network};

use super::{passes, random};
use crate::graphs::{drawn, exported, from_text, open};
use crate::support::{array, error_share, tensor_gpu};

fn cosine(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

/// The answer, the input's gradient, and that of all the parameters.
fn results(net: &Net, input: &TensorData, device: Device, evaluate: fn(Map) -> Tensor<4>) -> [Vec<f32>; 3] {
    let device = device.autodiff();
    let module = Network::new(net, &device);
    let all = passes(&module, |x| evaluate(module.forward(x)), Tensor::from_data(input.clone(), &device), 1.0, 0);
    [all[0].clone(), all[1].clone(), all[2..].concat()]
}

/// What is wrong with the kernels' gradients, on the CPU and perhaps the GPU.
fn faults(name: &str, net: &Net, input: &TensorData, on_gpu: bool) -> Vec<String> {
    let expected = results(net, input, nn::cpu_device(), Map::into_tensor_unfused);
    let cpu = results(net, input, nn::cpu_device(), Map::into_tensor);
    let gpu = on_gpu.then(tensor_gpu).flatten().map(|gpu| results(net, input, gpu.burn_device(), Map::into_tensor));
    let mut faults = Vec::new();
    for (at, what) in ["answer", "input's gradient", "parameters' gradient"].into_iter().enumerate() {
        if expected[at].iter().all(|&value| value == 0.0) {
            assert_eq!(cpu[at], expected[at], "{name}: the {what}");
            continue;
        }
        let error = error_share(&cpu[at], &expected[at]);
        faults.extend((error > 1e-4).then(|| format!("{name}: the {what} is off by {error:e} on the CPU")));
        let cosine = gpu.as_ref().map_or(1.0, |gpu| cosine(&gpu[at], &expected[at]));
        faults.extend(
            (cosine.is_nan() || cosine < 0.999).then(|| format!("{name}: the {what} has a cosine of {cosine} in f16")),
        );
    }
    faults
}

#[test]
fn gradients_of_architectures_and_random_graphs_agree_with_burns() {
    // Each graph brings kernels of its own, which a software device is slow to compile.
    let every = if std::env::var_os("RAWBURN_GRAPHS").is_some() { 1 } else { 4 };
    let traced = exported().into_iter().filter(|model| model.to_str().unwrap().ends_with("-traced.onnx"));
    let mut all = Vec::new();
    for (index, model) in drawn().iter().cloned().chain(traced).enumerate() {
        let (net, (input, height, width)) = (open(&model), array(&model.with_extension("in.npy")));
        let input = TensorData::new(input, [1, net.planes(), height, width]);
        all.extend(faults(model.file_stem().unwrap().to_str().unwrap(), &net, &input, index % every == 0));
    }
    assert!(all.is_empty(), "{all:#?}");
}

/// Each ends in the `y` of three channels.
const OPERATORS: [&str; 8] = [
    "{ a = Tanh(x) b = Erf(x) c = Gelu(x) d = Abs(x) e = Add(a, b) f = Sub(c, d) y = Mul(e, f) }",
    "{ p = Sigmoid(x) a = Sqrt(p) b = Log(p) c = Reciprocal(p) d = Exp(x) e = Add(a, b) f = Div(d, c) y = Add(e, f) }",
    "<float low = {-0.2}, float high = {0.3}> { a = Clip(x, low, high) s = Sigmoid(x) b = Mul(x, s) c = LeakyRelu<alpha = -0.5>(x)
     d = Max(a, c) e = Min(b, c) g = Sign(x) f = Mul(g, d) y = Add(f, e) }",
    "{ s = Sign(x) m = Abs(x) q = Mul(x, m) p = Exp(x) t = Sign(p) n = Abs(p) r = Sqrt(n) u = Mul(t, r) y = Add(q, u) }",
    "<float[3,1,1] slopes = {0.1, -0.4, 2}, float[3,1,1] scale = {2, 3, -1}, int64[1] axis = {1}> { a = PRelu(x, slopes)
     b = Mul(a, scale) c = Add(b, slopes) d = ReduceMax(x, axis) e = ReduceMean(c, axis) f = Mul(c, d) y = Sub(f, e) }",
    "{ a = GlobalAveragePool(x) b = GlobalMaxPool(x) c = Mul(x, a) y = Sub(c, b) }",
    "<float[4] twice = {1, 1, 2, 2}> { a = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(x)
     b = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(x) c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
     d = Add(a, b) e = Resize<mode = \"linear\">(d, , twice) f = Resize(c, , twice) y = Add(e, f) }",
    "<int64[8] pads = {0, 0, 2, 0, 0, 0, 0, 2}, int64[8] cuts = {0, 0, 0, -2, 0, 0, -2, 0}, float fill = {0.5}> {
     a = Pad<mode = \"reflect\">(x, pads) b = Pad<mode = \"edge\">(x, pads) c = Pad(x, pads, fill) d = Mul(a, b) e = Mul(d, c)
     f = Pad(e, cuts) g = SpaceToDepth<blocksize = 2>(f) h = DepthToSpace<blocksize = 2, mode = \"CRD\">(g) y = Add(h, x) }",
];

#[test]
fn gradients_of_every_operator_agree_with_burns() {
    let device = nn::cpu_device();
    let mut first = ConvConfig::new([3, 3]).init(&device);
    first.weight = first.weight.map(|weight| random(weight.dims(), 1, &device) - 0.47);
    let (input, mut all) = (random([2, 3, 10, 6], 2, &device).into_data(), Vec::new());
    for text in OPERATORS {
        let Some(net) = from_text(text) else { return };
        let net = nn::trace(3, |x| Network::new(&net, &device).forward(first.forward(x))).unwrap();
        all.extend(faults(text, &net, &input, true));
    }
    assert!(all.is_empty(), "{all:#?}");
}

#[test]
fn gradients_of_every_kind_of_convolution_and_of_the_gate_agree_with_burns() {
    let device = nn::cpu_device();
    let conv = |config: ConvConfig, x: Map| {
        let mut conv = config.init(&device);
        let size = 3.0 / (conv.weight.dims()[1..].iter().product::<usize>() as f32).sqrt();
        conv.weight = conv.weight.map(|weight| (random(weight.dims(), 3, &device) - 0.47) * size);
        conv.bias = conv.bias.map(|bias| bias.map(|bias| random(bias.dims(), 4, &device) * 0.1));
        conv.forward(x)
    };
    let net = nn::trace(5, |x| {
        let a = conv(ConvConfig::new([5, 36]).with_kernel(5).with_stride(2), x.clone());
        let b =
            conv(ConvConfig::new([18, 36]).with_kernel(1), conv(ConvConfig::new([36, 36]), a.clone()).gate(1e-6)) + a;
        let c = conv(ConvConfig::new([36, 36]).with_groups(36).with_dilation(2), b.clone()).gate(1e-6).rms_norm(1e-3);
        let d = conv(ConvConfig::new([18, 6]).with_kernel(4).with_stride(2).with_groups(3).with_transposed(true), c);
        let e = conv(ConvConfig::new([36, 12]), b).pixel_shuffle(2);
        conv(ConvConfig::new([15, 18]), d.concat(e.clone()).concat(e).concat(x.channels(1..4))).pixel_shuffle(3)
    });
    let faults = faults("the graph", &net.unwrap(), &random([3, 5, 6, 10], 5, &device).into_data(), true);
    assert!(faults.is_empty(), "{faults:#?}");
}
