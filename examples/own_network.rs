//! Builds a denoiser from rawburn's modules and one of Burn's, trains it with Burn's Adam, and saves and loads it.
//!
//!     cargo run --release --example own_network
//!
//! It fails unless it beats its input by 3 dB on pictures that it has not seen.

use burn::module::Module;
use burn::nn::{PRelu, PReluConfig};
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{Device, Distribution, Tensor};
use rawburn::nn::{self, Conv, ConvConfig, GatedBlock, GatedBlockConfig};
use rawburn::{Gpu, Options};

const WIDTH: usize = 16;
const NOISE: f64 = 0.1;
const STEPS: usize = 300;

/// A flat stack of gated blocks.
#[derive(Module, Debug)]
struct Model {
    first: Conv,
    activation: PRelu,
    blocks: Vec<GatedBlock>,
    last: Conv,
}

impl Model {
    fn new(device: &Device) -> Self {
        Self {
            first: ConvConfig::new([3, WIDTH]).init(device),
            activation: PReluConfig::new().with_num_parameters(WIDTH).with_alpha(0.8).init(device),
            blocks: (0..2).map(|_| GatedBlockConfig::new(WIDTH).init(device)).collect(),
            last: ConvConfig::new([WIDTH, 3]).init(device),
        }
    }

    fn forward(&self, noisy: Tensor<4>) -> Tensor<4> {
        let features = self.activation.forward(self.first.forward(noisy).into_tensor());
        // From here to the tensor is one operation, with one backward pass.
        let features = self.blocks.iter().fold(features.into(), |map: nn::Map, block| block.forward(map));
        self.last.forward(features).into_tensor()
    }
}

/// Noisy and clean pictures of random tiles.
fn pictures(count: usize, device: &Device) -> (Tensor<4>, Tensor<4>) {
    let tiles = Tensor::<6>::random([count, 3, 2, 1, 2, 1], Distribution::Uniform(-0.5, 0.5), device);
    let clean = tiles.expand([count, 3, 2, 8, 2, 8]).reshape([count, 3, 16, 16]);
    (clean.clone() + clean.random_like(Distribution::Normal(0.0, NOISE)), clean)
}

fn psnr(picture: Tensor<4>, clean: Tensor<4>) -> f32 {
    -10.0 * (picture - clean).square().mean().into_scalar::<f32>().log10()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let gpu = Gpu::open(&Options::new()).ok().filter(Gpu::has_tensor_kernels);
    let device = gpu.as_ref().map_or_else(nn::cpu_device, Gpu::burn_device);
    device.seed(1);

    let training = device.clone().autodiff();
    let (mut model, mut optimiser) = (Model::new(&training), AdamConfig::new().init());
    for step in 0..STEPS {
        let (noisy, clean) = pictures(4, &training);
        let loss = (model.forward(noisy) - clean).square().mean();
        let gradients = GradientsParams::from_grads(loss.backward(), &model);
        model = optimiser.step(0.01 * (1.0 - step as f64 / STEPS as f64), model, gradients);
    }

    let folder = tempfile::tempdir()?;
    model.save_file(folder.path().join("own.bpk"))?;
    let loaded = Model::new(&device).try_load_file(folder.path().join("own.bpk"))?;

    let (noisy, clean) = pictures(32, &device);
    let (before, after) = (psnr(noisy.clone(), clean.clone()), psnr(loaded.forward(noisy), clean));
    let name = gpu.as_ref().map_or("the CPU", |gpu| &gpu.info().name);
    println!("from {before:.1} to {after:.1} dB after {STEPS} steps on {name}");
    if after > before + 3.0 { Ok(()) } else { Err("it gained less than 3 dB".into()) }
}
