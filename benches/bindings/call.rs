//! The Rust side of bindings_peer.py: `call COUNTS HEIGHT WIDTH BLACK WHITE BACKEND SECONDS`.
//!
//! After one call to warm up, prints the seconds of each call over that long, and last a sum of samples of the result.

use std::time::Instant;

use rawburn::{BackendKind, Bayer, Denoiser, Frame, Net, Options, Request};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, height, width, black, white, backend, seconds] = &arguments[..] else {
        return Err("benches/bindings_peer.py runs this".into());
    };
    let counts: Vec<u16> = std::fs::read(path)?.as_chunks().0.iter().map(|&bytes| u16::from_ne_bytes(bytes)).collect();
    let (height, width, black, white) = (height.parse()?, width.parse()?, black.parse()?, white.parse()?);
    let backend = if backend == "cpu" { BackendKind::Cpu } else { BackendKind::Wgpu };
    let denoiser = <Denoiser>::with_options(&Net::shipped(), &Options::new().backend(backend))?;
    let call = || {
        let frame = Frame::bayer(&counts, width, height, Bayer::Rggb)?.with_levels([black; 4], [white; 4])?;
        denoiser.denoise::<f32>(&frame, &Request::new())
    };
    let sum: f64 = call()?.into_iter().step_by(97).map(f64::from).sum();
    let began = Instant::now();
    while began.elapsed().as_secs_f64() < seconds.parse()? {
        let started = Instant::now();
        call()?;
        println!("{}", started.elapsed().as_secs_f64());
    }
    println!("{sum}");
    Ok(())
}
