//! Progress and cancelling, for frames and for files.

use std::ops::ControlFlow::{Break, Continue};

use rawburn::{
    BackendKind, Bayer, Denoiser, Error, Frame, NetKind, Options, Request,
    raw::{Photo, RawError, Settings},
};

use super::fixtures::{dng::Dng, nets};
use crate::support::{noise, small_net, unit_gain};

#[test]
fn a_photo_tells_its_progress_up_to_the_end_and_can_be_cancelled() {
    let (photo, settings, mut told) = (Photo::from_bytes(&Dng::default().bytes()).unwrap(), Settings::new(), vec![]);
    let watched = photo.denoise_with_progress(&nets::BAYER, &settings, |progress| {
        told.push(progress.fraction());
        Continue(())
    });
    assert_eq!(watched.unwrap().samples(), photo.denoise(&nets::BAYER, &settings).unwrap().samples());
    assert!(told.is_sorted() && told.last() == Some(&1.0), "{told:?}");
    let cancelled = photo.denoise_with_progress(&nets::BAYER, &settings, |_| Break(()));
    assert!(matches!(cancelled, Err(RawError::Denoise(Error::Cancelled))));
}

#[test]
fn a_caller_can_leave_the_queue_and_a_callback_can_denoise() {
    let (net, options) = (small_net(NetKind::Bayer), Options::new().backend(BackendKind::Cpu).tile(32));
    let one_tile = <Denoiser>::with_options(&net, &options).unwrap().info().bytes_per_tile;
    let denoiser = <Denoiser>::with_options(&net, &options.memory(one_tile)).unwrap();
    let samples = noise(40 * 40, 1);
    let frame = Frame::bayer(&samples, 40, 40, Bayer::Rggb).unwrap();
    let (expected, mut pixels) = (denoiser.denoise::<f32>(&frame, &unit_gain()).unwrap(), vec![0.0_f32; 3 * 40 * 40]);
    let job = denoiser.job(&frame, &unit_gain(), &mut pixels).unwrap();
    let ended = job.finish_with_progress(|_| {
        // This thread holds the only workspace.
        assert_eq!(denoiser.denoise::<f32>(&frame, &unit_gain()).unwrap(), expected);
        let kept_waiting = || {
            let mut pixels = vec![0_u8; 3 * 40 * 40];
            denoiser.job(&frame, &Request::new().gain(1.0), &mut pixels)?.finish_with_progress(|progress| {
                assert_eq!(progress.pixels_done, 0);
                Break(())
            })
        };
        assert!(matches!(std::thread::scope(|scope| scope.spawn(kept_waiting).join().unwrap()), Err(Error::Cancelled)));
        Continue(())
    });
    ended.unwrap();
    assert_eq!(pixels, expected);
    // Whoever left has given up its place.
    assert_eq!(denoiser.denoise::<f32>(&frame, &unit_gain()).unwrap(), expected);
}
