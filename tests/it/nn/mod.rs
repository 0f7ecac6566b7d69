//! `rawburn::nn`, held to Burn's own operations under its autodiff.

mod gradients;
mod modules;

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{Device, Gradients, Tensor, TensorData};

use crate::support::noise;

struct Collector<'a>(&'a Gradients, Vec<Vec<f32>>);

impl ModuleVisitor for Collector<'_> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.1.extend(param.val().grad(self.0).map(values));
    }
}

pub fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.try_into_vec_as().unwrap()
}

pub fn random<const D: usize>(shape: [usize; D], seed: u64, device: &Device) -> Tensor<D> {
    Tensor::from_data(TensorData::new(noise(shape.iter().product(), seed), shape), device)
}

/// The answer, the input's gradient and each parameter's, for a loss that weighs the answer's values by about `size`.
pub fn passes(
    module: &impl Module,
    forward: impl FnOnce(Tensor<4>) -> Tensor<4>,
    input: Tensor<4>,
    size: f32,
    seed: u64,
) -> Vec<Vec<f32>> {
    let input = input.detach().require_grad();
    let answer = forward(input.clone());
    let gradients = (answer.clone() * random(answer.dims(), !seed, &input.device()) * size).sum().backward();
    let mut all = Collector(&gradients, vec![values(answer), values(input.grad(&gradients).unwrap())]);
    module.visit(&mut all);
    all.1
}
