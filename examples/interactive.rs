//! An editor's loop: the visible part comes first, a few milliseconds a frame, while an export runs behind it.

use std::time::{Duration, Instant};

use rawburn::{Bayer, Denoiser, Error, Frame, Net, Options, Region, Request};

const WIDTH: usize = 1500;
const HEIGHT: usize = 1000;

fn main() -> Result<(), Error> {
    let denoiser: Denoiser = Denoiser::with_options(&Net::shipped(), &Options::new().memory(512 << 20))?;
    let counts: Vec<u16> = (0..WIDTH * HEIGHT).map(|at| (20_000 + at * at % 4001) as u16).collect();
    let frame = Frame::bayer(&counts, WIDTH, HEIGHT, Bayer::Rggb)?;

    let export = denoiser.submit::<u16>(&frame, &Request::new())?;

    let view = Region { x: 300, y: 200, width: 800, height: 600 };
    let (mut preview, mut frames) = (vec![0_u8; 3 * view.width * view.height], 0);
    let mut job = denoiser.job(&frame, &Request::new().region(view), &mut preview)?;
    // Dropping the job, when the user scrolls away, cancels it.
    while !job.advance(Instant::now() + Duration::from_millis(4))?.is_done() {
        frames += 1;
    }
    drop(job);
    println!(
        "{}: {frames} frames were drawn meanwhile; the export is at {:.0}%",
        denoiser.info(),
        100.0 * export.fraction()
    );

    let full = export.wait()?;
    assert!(preview[0].abs_diff((full[3 * (view.y * WIDTH + view.x)] / 257) as u8) <= 1);
    Ok(())
}
