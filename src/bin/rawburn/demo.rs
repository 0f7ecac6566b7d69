//! `rawburn demo`: a first run that needs no camera file.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use rawburn::Denoiser;

use crate::engine::{EngineArgs, print_warnings};
use crate::print::say;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the noisy DNG, the denoised one and the before/after PNG
    #[arg(short, long, value_name = "DIR", default_value = "rawburn-demo")]
    output: PathBuf,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let denoiser: Denoiser = Denoiser::with_options(&args.engine.net()?, &args.engine.options())?;
    let demo = rawburn::raw::demo(&denoiser, &args.output)?;
    print_warnings(&denoiser);
    let (before, after) = (demo.psnr_before, demo.psnr_after);
    say!("device   {}", denoiser.info())?;
    say!("time     {:.3} s for {:.1} MP", demo.seconds, demo.pixels as f64 / 1e6)?;
    say!("PSNR     {before:.2} dB -> {after:.2} dB ({:+.2} dB)", after - before)?;
    for path in [&demo.noisy, &demo.denoised, &demo.comparison] {
        say!("wrote    {}", path.display())?;
    }
    Ok(ExitCode::SUCCESS)
}
