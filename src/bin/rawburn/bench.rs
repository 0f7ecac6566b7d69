//! `rawburn bench`: the bare network by layer, or a whole photo in memory.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rawburn::{Bayer, Denoiser, Frame, LayerTime, NetKind, Request, XTrans};
use serde_json::json;

use crate::engine::{EngineArgs, print_warnings};
use crate::print::{JSON_VERSION, say};

/// As for photos from files.
const MAX_MEGAPIXELS: f64 = 500.0;

/// Long enough for a steady median on a GPU. Slower devices take three runs.
const PHOTO_BUDGET: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The side of the tile to time
    #[arg(long, value_name = "CELLS", default_value_t = 512)]
    side: usize,
    /// Time a 3:2 photo instead, from counts in host memory to 16-bit RGB in host memory
    #[arg(long, value_name = "MEGAPIXELS", conflicts_with = "side")]
    photo: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    match args.photo {
        Some(megapixels) => photo(args, megapixels)?,
        None => network(args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn network(args: &Args) -> Result<()> {
    let net = args.engine.net()?;
    let mut options = args.engine.options();
    if args.engine.tile.is_none() {
        // Kernel shapes follow the tile size.
        options = options.tile(args.side.max(net.smallest_tile_cells()));
    }
    let denoiser = Denoiser::with_options(&net, &options)?;
    let timing = denoiser.time(args.side)?;
    print_warnings(&denoiser);
    if args.json {
        let mut report = serde_json::to_value(&timing)?;
        (report["version"], report["engine"]) = (json!(JSON_VERSION), json!(denoiser.info()));
        say!("{report}")?;
        return Ok(());
    }
    say!("{} on {}, side {}\n", net.manifest().name, denoiser.info(), args.side)?;
    let width = timing.layers.iter().map(|layer| layer.name.chars().count()).fold(20, usize::max);
    say!("{:<width$} {:>10} {:>10} {:>8}", "layer", "ms", "TFLOP/s", "GB/s")?;
    for LayerTime { name, alone, ms, gflop, megabytes, .. } in &timing.layers {
        let mark = alone.as_ref().map(|operator| format!("  {operator}, alone")).unwrap_or_default();
        say!("{name:<width$} {ms:>10.4} {:>10.2} {:>8.0}{mark}", gflop / ms, megabytes / ms)?;
    }
    say!("\n{:.4} ms per 512 tile", timing.ms_per_512_tile)?;
    Ok(())
}

fn photo(args: &Args, megapixels: f64) -> Result<()> {
    ensure!((0.001..=MAX_MEGAPIXELS).contains(&megapixels), "--photo takes 0.001 to {MAX_MEGAPIXELS} megapixels");
    let denoiser = Denoiser::with_options(&args.engine.net()?, &args.engine.options())?;
    let height = (megapixels * 1e6 / 1.5).sqrt().round() as usize;
    let (width, kind) = (height * 3 / 2, denoiser.net().kind());
    let counts = noisy_counts(height, if kind.cell_side() > 1 { width } else { 3 * width });
    let frame = match kind {
        NetKind::Bayer => Frame::bayer(&counts, width, height, Bayer::Rggb),
        NetKind::XTrans => Frame::xtrans(&counts, width, height, XTrans::STANDARD),
        _ => Frame::rgb(&counts, width, height),
    };
    let frame = frame?.with_levels([1024.0; 4], [16383.0; 4])?;
    let request = Request::new().gain(denoiser.gain(&frame)?);
    let mut rgb = denoiser.denoise::<u16>(&frame, &request)?;
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || began.elapsed() < PHOTO_BUDGET {
        let started = Instant::now();
        denoiser.denoise_into(&frame, &request, &mut rgb)?;
        times.push(started.elapsed());
    }
    times.sort();
    let ms = times[times.len() / 2].as_secs_f64() * 1e3;
    print_warnings(&denoiser);
    if args.json {
        let engine = denoiser.info();
        say!(
            "{}",
            json!({"version": JSON_VERSION, "width": width, "height": height, "ms_per_photo": ms, "engine": engine})
        )?;
    } else {
        say!("{width}x{height} on {}: {ms:.1} ms per photo", denoiser.info())?;
    }
    Ok(())
}

/// 14-bit counts of waves and edges, with noise that grows as a sensor's does.
fn noisy_counts(rows: usize, columns: usize) -> Vec<u16> {
    let mut rng = StdRng::seed_from_u64(0);
    let waves: Vec<f32> = (0..columns).map(|x| 2500.0 + 2000.0 * (x as f32 / 70.0).sin()).collect();
    let count = |at: usize| {
        let signal = waves[at % columns] * (1 + at / columns / 150 % 3) as f32 / 2.0;
        (1024.0 + signal + (rng.random::<f32>() - 0.5) * 20.0 * (signal + 100.0).sqrt()) as u16
    };
    (0..rows * columns).map(count).collect()
}
