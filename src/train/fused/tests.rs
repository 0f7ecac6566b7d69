//! The kernels in forms that short runs on the test machine's device would not take, held to Burn's own operations.

use std::sync::Arc;

use burn::tensor::{Device, Tensor};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{FusedEngine, loss_of_tensors};
use crate::backends::gpu::tests::awkward_matrices;
use crate::backends::reference::ndarray_device;
use crate::train::engine::{Engine, Step};
use crate::train::host::{BurnOperations, CpuKernels, HostEngine, norm};
use crate::train::layout::Layout;
use crate::train::whitening::Covariances;
use crate::train::{Config, Dataset, Sampler};
use crate::{Net, NetKind, RandomNet};

/// The norm of the difference, as a share of the expected norm.
fn distance(actual: &[f32], expected: &[f32]) -> f32 {
    norm(&actual.iter().zip(expected).map(|(a, b)| a - b).collect::<Vec<_>>()) / norm(expected)
}

fn direction(gradient: Vec<f32>) -> Vec<f32> {
    let size = norm(&gradient);
    gradient.iter().map(|value| value / size).collect()
}

#[test]
fn the_loss_of_tensors_has_the_value_and_the_gradient_of_burns_operations() {
    let Some((gpu, _, _turn)) = awkward_matrices() else { return };
    let (net, config) = (
        RandomNet::new(NetKind::Bayer).widths(&[8]).build().unwrap(),
        Config { batch: 3, crop: 24, ..Config::default() },
    );
    let mut sampler = Sampler::new(&Dataset::drawn(4), &net, &config).unwrap();
    let mut outcome = |device: Device| {
        let batch = sampler.training(0, &device.clone().autodiff());
        let answer = (batch.clean.clone() * 0.9 - 0.002).require_grad();
        let is_fused = |clean: &Tensor<4>| loss_of_tensors(&answer, clean, &batch.to_display).is_some();
        assert_eq!(is_fused(&batch.clean), device != ndarray_device());
        assert!(!is_fused(&answer), "a target that learns needs a gradient too");
        // Not square, not the whole crop, and not a whole number of cubes.
        let loss = batch.loss(answer.clone().narrow(2, 1, 46).narrow(3, 4, 40)) * 3.0;
        let gradient = answer.grad(&loss.backward()).unwrap().try_into_vec_as::<f32>().unwrap();
        (loss.into_scalar::<f32>(), gradient)
    };
    let [(loss, gradient), (expected_loss, expected)] = [outcome(gpu.burn_device()), outcome(ndarray_device())];
    assert!((loss - expected_loss).abs() < 1e-3, "{loss} against {expected_loss}");
    assert!(distance(&gradient, &expected) < 1e-3, "{}", distance(&gradient, &expected));
}

#[test]
fn gradients_are_right_through_the_direct_kernel() {
    let Some((gpu, mut matrices, _turn)) = awkward_matrices() else { return };
    (matrices.emulates_direct, matrices.loop_length) = (true, 0);
    let gated =
        Net::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/goldens/exported/gated-default.onnx"), NetKind::Bayer);
    for net in [RandomNet::new(NetKind::Bayer).widths(&[32, 64]).build().unwrap(), gated.unwrap()] {
        let config = Config { batch: 2, crop: 12, ..Config::default() };
        let (data, layout) = (Dataset::drawn(4), Arc::new(Layout::new(&net).unwrap()));
        let recipes = Sampler::new(&data, &net, &config).unwrap().recipes(&data.set, 0);
        let frozen = vec![false; layout.convs().count()];
        let mut fused = FusedEngine::new(&gpu, matrices, &layout, &frozen, [2, 12, 12]).unwrap();
        let mut cpu = HostEngine::new(CpuKernels::new(&layout, &frozen, 12), &layout, &frozen, 12);
        let [actual, expected] =
            [&mut fused as &mut dyn Engine, &mut cpu].map(|it| direction(it.gradient(&data.set, &recipes).unwrap()));
        assert!(distance(&actual, &expected) < 0.03, "{}", distance(&actual, &expected));
    }
}

#[test]
fn whitened_steps_are_right_with_spare_planes_long_loops_and_split_matrices() {
    let Some((gpu, matrices, _turn)) = awkward_matrices() else { return };
    // The merge has 648 columns.
    let net = RandomNet::new(NetKind::Bayer).widths(&[36, 8]).root(true).build().unwrap();
    let config = Config { batch: 3, crop: 12, ..Config::default() };
    let (data, layout) = (Dataset::drawn(4), Arc::new(Layout::new(&net).unwrap()));
    let (sampler, set) = (Sampler::new(&data, &net, &config).unwrap(), &data.set);
    let frozen = vec![false; layout.convs().count()];
    let mut fused = FusedEngine::new(&gpu, matrices, &layout, &frozen, [3, 12, 12]).unwrap();
    let mut portable = HostEngine::new(BurnOperations::new(ndarray_device(), &layout, &frozen), &layout, &frozen, 12);
    let mut cpu = HostEngine::new(CpuKernels::new(&layout, &frozen, 12), &layout, &frozen, 12);

    let direction = |engine: &mut dyn Engine| direction(engine.gradient(set, &sampler.recipes(set, 0)).unwrap());
    let error = distance(&direction(&mut fused), &direction(&mut portable));
    assert!(error < 0.03, "{error}");

    let mut covariances = Covariances::new(&layout.matrices(&frozen));
    // In these made-up gradients, every three neighbours are much alike.
    let mut rng = StdRng::seed_from_u64(0);
    for _ in 0..100 {
        let mut three = || [rng.random_range(-8.0..8.0); 3].map(|shared: f32| shared + rng.random_range(-1.0..1.0));
        covariances.add(&(0..layout.len().div_ceil(3)).flat_map(|_| three()).collect::<Vec<_>>());
    }
    let (whitening, start) = (covariances.into_whitening(), portable.state().unwrap());
    let steps = [Step { recipes: sampler.recipes(set, 1), rate: 0.01, kept: 1.0 }];
    let moves = |engine: &mut dyn Engine, whitening| -> Vec<f32> {
        engine.restore(start.clone()).and_then(|()| engine.whiten(whitening)).unwrap();
        assert!(engine.run(set, &steps).unwrap().iter().all(Option::is_some));
        engine.state().unwrap().parameters.iter().zip(&start.parameters).map(|(after, before)| after - before).collect()
    };
    let (actual, plain) = (moves(&mut fused, Some(whitening.clone())), moves(&mut portable, None));
    let [on_cpu, expected] = [moves(&mut cpu, Some(whitening.clone())), moves(&mut portable, Some(whitening))];
    assert!(distance(&on_cpu, &expected) < 2e-3, "{}", distance(&on_cpu, &expected));
    for (_, part) in layout.convs() {
        let [error, change] =
            [&actual, &plain].map(|all| distance(&all[part.weights.clone()], &expected[part.weights.clone()]));
        assert!(error < 0.15 && change > 0.3, "{part:?}: {error} against {change}");
    }
}
