//! The denoiser between Burn's own operations. Nothing leaves the device until the last line.

use burn::tensor::{Distribution, Tensor};
use rawburn::{Denoiser, Error, Net};

fn main() -> Result<(), Error> {
    let denoiser: Denoiser = Denoiser::new(&Net::shipped())?;
    let device = denoiser.burn_device();
    device.seed(0);

    // Two grey frames of sensor counts, as a host might hold them: the four sites of a cell last, and odd sides.
    let counts = Tensor::<4>::random([2, 45, 70, 4], Distribution::Normal(4096.0, 300.0), &device);
    let noisy = ((counts - 1024.0) / 15360.0).permute([0, 3, 1, 2]);
    let clean = denoiser.forward(noisy.clone())?;
    assert_eq!(clean.dims(), [2, 3, 90, 140]);

    let error = |frames: Tensor<4>| (frames - 0.2).square().mean().sqrt().into_scalar::<f32>();
    let (before, after) = (error(noisy), error(clean));
    println!("{}: the error fell from {before:.4} to {after:.4}", denoiser.info());
    assert!(after < before / 3.0);
    Ok(())
}
