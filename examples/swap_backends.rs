//! One function, three backends: the type parameter is all that changes.

use std::time::Instant;

use rawburn::{Backend, Bayer, Cpu, Denoiser, DeviceError, Error, Frame, NdArray, Net, Request, Wgpu};

const SIDE: usize = 32;

fn denoise<B: Backend>(frame: &Frame) -> Result<Vec<f32>, Error> {
    let denoiser = Denoiser::<B>::new(&Net::shipped())?;
    let started = Instant::now();
    let rgb = denoiser.denoise(frame, &Request::new())?;
    println!("{}: {:.1?}", denoiser.info(), started.elapsed());
    Ok(rgb)
}

fn main() -> Result<(), Error> {
    let counts: Vec<u16> = (0..SIDE * SIDE).map(|at| (20_000 + at * at * 7919 % 4000) as u16).collect();
    let frame = Frame::bayer(&counts, SIDE, SIDE, Bayer::Rggb)?;

    let reference = denoise::<NdArray>(&frame)?;
    for result in [denoise::<Cpu>(&frame), denoise::<Wgpu>(&frame)] {
        match result {
            Err(Error::Device(error @ DeviceError::Unavailable { .. })) => println!("{error}"),
            result => assert!(result?.iter().zip(&reference).all(|(a, b)| (a - b).abs() < 5e-3)),
        }
    }
    Ok(())
}
