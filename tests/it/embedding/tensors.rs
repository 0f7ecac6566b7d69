use burn::tensor::{Device, Tensor, TensorData};
use cubecl::wgpu::{WgpuBackend, WgpuDevice};
use rawburn::{Api, Cpu, Denoiser, NdArray, Net, NetKind, Options, Precision};

use crate::support::{all_backends, error_share, fused_backends, gpu, noise, shared_gpu, small_net, tolerance};

fn values(tensor: Tensor<4>) -> Vec<f32> {
    tensor.into_data().iter::<f32>().collect()
}

/// The bare network on ndarray, over a batch that is padded here with its last cells.
fn expected(net: &Net, input: &[f32], [batch, planes, height, width]: [usize; 4]) -> Vec<f32> {
    let ([rows, columns], cell) =
        ([height, width].map(|side| side.next_multiple_of(net.grid_cells())), net.kind().cell_side());
    let padded: Vec<f32> = (0..batch * planes * rows * columns)
        .map(|at| {
            input[(at / (rows * columns) * height + (at / columns % rows).min(height - 1)) * width
                + (at % columns).min(width - 1)]
        })
        .collect();
    let output = Denoiser::<NdArray>::new(net).unwrap().infer(&padded, rows, columns).unwrap();
    let planes = output.chunks(rows * columns * cell * cell);
    planes
        .flat_map(|plane| plane.chunks(columns * cell).take(height * cell).flat_map(|row| &row[..width * cell]))
        .copied()
        .collect()
}

fn assert_right(denoiser: &Denoiser, input: Tensor<4>) {
    let (dims, device, cell) = (input.dims(), input.device(), denoiser.net().kind().cell_side());
    let output = denoiser.forward(input.clone()).unwrap();
    assert_eq!((output.dims(), output.device()), ([dims[0], 3, dims[2] * cell, dims[3] * cell], device));
    let error = error_share(&values(output), &expected(denoiser.net(), &values(input), dims));
    assert!(error < tolerance(denoiser), "{denoiser:?}, {dims:?}: {error:e}");
}

fn tensor(dims: [usize; 4], device: &Device) -> Tensor<4> {
    Tensor::from_data(TensorData::new(noise(dims.iter().product(), 1), dims), device)
}

#[test]
fn batches_of_any_sides_stay_on_their_device() {
    for kind in [NetKind::Bayer, NetKind::Linear] {
        for denoiser in all_backends(&small_net(kind)) {
            for [batch, height, width] in [[3, 6, 10], [2, 7, 1], [3, 6, 10]] {
                assert_right(&denoiser, tensor([batch, kind.planes(), height, width], &denoiser.burn_device()));
            }
        }
    }
}

#[test]
fn views_are_read_through_their_strides() {
    for denoiser in fused_backends(&small_net(NetKind::Bayer), &Options::new()) {
        let device = denoiser.burn_device();
        assert_right(&denoiser, tensor([2, 6, 10, 4], &device).permute([0, 3, 1, 2]));
        assert_right(&denoiser, tensor([3, 4, 16, 16], &device).slice([1..3, 0..4, 4..12, 0..10]));
        assert_right(&denoiser, tensor([1, 1, 6, 10], &device).expand([2, 4, 6, 10]));
    }
}

#[test]
fn a_tensor_past_the_tile_size_is_cut_exactly() {
    for denoiser in fused_backends(&small_net(NetKind::Bayer), &Options::new().tile(32)) {
        assert_right(&denoiser, tensor([2, 4, 37, 52], &denoiser.burn_device()));
    }
}

#[test]
fn tensors_of_other_devices_work() {
    let net = small_net(NetKind::Bayer);
    let Some(on_gpu) = gpu(&net, &Options::new().precision(Precision::F32)) else { return };
    let on_cpu: Denoiser = Denoiser::with_options(&net, &Options::new().device("off")).unwrap();
    // Left to choose, CubeCL would load OpenGL drivers beside a software adapter.
    let api = if on_gpu.gpu().unwrap().info().api == Api::Vulkan { WgpuBackend::Vulkan } else { WgpuBackend::Auto };
    assert_right(&on_gpu, tensor([2, 4, 6, 10], &Device::new(WgpuDevice::default().on(api))));
    assert_right(&on_gpu, tensor([2, 4, 6, 10], &on_cpu.burn_device()));
    assert_right(&on_cpu, tensor([1, 4, 6, 10], &shared_gpu().unwrap().burn_device()));
}

#[test]
#[cfg(feature = "train-pictures")]
fn gradients_reach_the_input_on_a_device_with_autodiff() {
    let denoiser = Denoiser::<Cpu>::new(&small_net(NetKind::Bayer)).unwrap();
    let input = tensor([1, 4, 6, 6], &denoiser.burn_device().autodiff()).require_grad();
    let gradients = denoiser.forward(input.clone()).unwrap().sum().backward();
    let slope: f32 = values(input.grad(&gradients).unwrap()).iter().sum();
    let total = |shift: f32| values(denoiser.forward(input.clone().inner() + shift).unwrap()).iter().sum::<f32>();
    let measured = (total(1e-3) - total(-1e-3)) / 2e-3;
    assert!((slope / measured - 1.0).abs() < 0.05, "{slope} against {measured}");
}

#[test]
#[cfg(feature = "train-pictures")]
fn a_black_sample_has_a_finite_gradient() {
    let net = rawburn::RandomNet::new(NetKind::Bayer).widths(&[4]).root(true).build().unwrap();
    let denoiser = Denoiser::<Cpu>::new(&net).unwrap();
    let input = tensor([1, 4, 6, 6], &denoiser.burn_device().autodiff()).clamp_min(0.0).detach().require_grad();
    assert!(values(input.clone()).contains(&0.0));
    let slopes = values(input.grad(&denoiser.forward(input.clone()).unwrap().sum().backward()).unwrap());
    assert!(slopes.iter().all(|slope| slope.is_finite()) && slopes.iter().any(|&slope| slope != 0.0));
}

#[test]
fn a_tensor_of_the_wrong_shape_is_refused() {
    let denoiser = Denoiser::<Cpu>::new(&small_net(NetKind::Bayer)).unwrap();
    for dims in [[1, 3, 4, 4], [0, 4, 4, 4]] {
        let error = denoiser.forward(Tensor::zeros(dims, &denoiser.burn_device())).unwrap_err();
        assert!(error.to_string().contains("[batch, 4, height, width]"), "{error}");
    }
}
