use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use rawburn::{Bayer, Cpu, Denoiser, Error, Frame, NetKind, Options, Pending, Request};

use crate::support::{all_backends, error_share, fused_backends, noise, small_net, unit_gain};

const SIDE: usize = 60;

fn frame(samples: &[f32]) -> Frame<'_> {
    Frame::bayer(samples, samples.len().isqrt(), samples.len().isqrt(), Bayer::Grbg).unwrap()
}

fn denoisers() -> Vec<Denoiser> {
    fused_backends(&small_net(NetKind::Bayer), &Options::new().tile(32))
}

/// Polls only when woken, so a lost wake-up fails.
fn block_on<F: Future>(future: F) -> F::Output {
    struct Signal(std::sync::mpsc::Sender<()>);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.0.send(()).ok();
        }
    }
    let (sender, woken) = std::sync::mpsc::channel();
    let (waker, mut future) = (Waker::from(Arc::new(Signal(sender))), pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => woken.recv_timeout(Duration::from_secs(1800)).expect("a wake-up"),
        }
    }
}

#[test]
fn every_way_of_waiting_gives_the_same_picture_after_the_denoiser_is_gone() {
    for denoiser in all_backends(&small_net(NetKind::Bayer)) {
        let (samples, request) = (noise(SIDE * SIDE, 2), Request::new().bits(12).planar());
        let expected = denoiser.denoise::<u16>(&frame(&samples), &request).unwrap();
        let [awaited, waited, into, mut polled]: [Pending<u16>; 4] =
            std::array::from_fn(|_| denoiser.submit(&frame(&samples), &request).unwrap());
        drop((denoiser, samples));
        assert_eq!(block_on(async { awaited.await.map(Vec::into_boxed_slice) }).unwrap()[..], expected);
        assert_eq!(waited.wait().unwrap(), expected);
        let mut buffer = vec![0; expected.len()];
        into.wait_into(&mut buffer).unwrap();
        assert_eq!(buffer, expected);
        let result =
            std::iter::repeat_with(|| polled.try_wait()).inspect(|_| std::thread::yield_now()).flatten().next();
        assert_eq!((result.unwrap().unwrap(), polled.fraction()), (expected, 1.0));
        assert!(polled.try_wait().unwrap().unwrap_err().to_string().contains("already taken"));
    }
}

#[test]
fn every_thread_of_rayons_pool_may_wait_for_a_picture_at_once() {
    use rayon::prelude::*;
    let samples = noise(SIDE * SIDE, 2);
    for denoiser in denoisers() {
        let expected = denoiser.denoise::<f32>(&frame(&samples), &unit_gain()).unwrap();
        (0..4 * rayon::current_num_threads()).into_par_iter().for_each(|_| {
            assert_eq!(denoiser.submit::<f32>(&frame(&samples), &unit_gain()).unwrap().wait().unwrap(), expected);
        });
    }
}

#[test]
fn a_reused_buffer_holds_each_new_picture() {
    let denoiser = Denoiser::<Cpu>::new(&small_net(NetKind::Bayer)).unwrap();
    for (seed, side) in [SIDE, SIDE, 10].into_iter().enumerate() {
        let (samples, mut buffer) = (noise(side * side, seed as u64), vec![0.0_f32; 3 * side * side]);
        let submit = || denoiser.submit::<f32>(&frame(&samples), &unit_gain()).unwrap();
        submit().wait_into(&mut buffer).unwrap();
        assert_eq!(buffer, denoiser.denoise::<f32>(&frame(&samples), &unit_gain()).unwrap());
        assert!(submit().wait_into(&mut [0.0; 5]).unwrap_err().to_string().contains("holds 5"));
    }
}

#[test]
fn cancelled_and_dropped_work_leaves_the_denoiser_sound() {
    let (small, large) = (noise(SIDE * SIDE, 3), noise(3000 * 3000, 4));
    for denoiser in denoisers() {
        let expected = denoiser.denoise::<f32>(&frame(&small), &unit_gain()).unwrap();
        let [mut running, dropped, queued]: [Pending<u8>; 3] =
            std::array::from_fn(|_| denoiser.submit(&frame(&large), &unit_gain().tile(18)).unwrap());
        while running.fraction() == 0.0 {
            assert!(running.try_wait().is_none());
            std::thread::sleep(Duration::from_millis(1));
        }
        for pending in [queued, running] {
            pending.cancel();
            assert!(matches!(pending.wait(), Err(Error::Cancelled)), "{denoiser:?}");
        }
        drop(dropped);
        let mut pixels = vec![0_u8; 3 * large.len()];
        let mut job = denoiser.job(&frame(&large), &unit_gain(), &mut pixels).unwrap();
        assert!(!job.advance(Instant::now()).unwrap().is_done());
        drop(job);
        assert_eq!(denoiser.denoise::<f32>(&frame(&small), &unit_gain()).unwrap(), expected, "{denoiser:?}");
    }
}

#[test]
fn a_job_in_slices_shows_progress_and_gives_the_whole_picture() {
    let samples = noise(2 * SIDE * 2 * SIDE, 5);
    for denoiser in denoisers() {
        let (mut pixels, mut seen) = (vec![0.0_f32; 3 * samples.len()], vec![0.0]);
        let mut job = denoiser.job(&frame(&samples), &unit_gain(), &mut pixels).unwrap();
        while !job.progress().is_done() {
            seen.push(job.advance(Instant::now()).unwrap().fraction());
            seen.dedup();
            std::thread::sleep(Duration::from_micros(200));
        }
        drop(job);
        assert!(seen.is_sorted() && seen.len() == 17 && seen[16] == 1.0, "{denoiser:?}: {seen:?}");
        assert_eq!(pixels, denoiser.denoise::<f32>(&frame(&samples), &unit_gain()).unwrap(), "{denoiser:?}");
    }
}

#[test]
fn short_slices_bring_smaller_tiles() {
    let denoiser = Denoiser::<Cpu>::with_options(&small_net(NetKind::Bayer), &Options::new().tile(1024)).unwrap();
    let (samples, mut pixels) = (noise(1200 * 1200, 6), vec![0_u8; 3 * 1200 * 1200]);
    let mut first_share = |request: Request| {
        let mut job = denoiser.job(&frame(&samples), &request, &mut pixels).unwrap();
        std::iter::repeat_with(|| job.advance(Instant::now()).unwrap().fraction()).find(|&share| share > 0.0).unwrap()
    };
    assert!((first_share(unit_gain()) - 0.25).abs() < 0.01);
    assert_eq!(first_share(unit_gain().tile(1024)), 1.0);
}

#[test]
fn eight_threads_that_share_a_denoiser_get_their_own_answers() {
    let reference = Denoiser::<rawburn::NdArray>::new(&small_net(NetKind::Bayer)).unwrap();
    for denoiser in denoisers() {
        std::thread::scope(|scope| {
            for thread in 0..8 {
                let (denoiser, reference) = (&denoiser, &reference);
                scope.spawn(move || {
                    for turn in 0..3 {
                        let samples = noise((20 + 5 * thread + turn) * (20 + 5 * thread + turn), thread as u64);
                        let actual = match turn {
                            1 => denoiser.submit::<f32>(&frame(&samples), &unit_gain()).unwrap().wait(),
                            _ => denoiser.denoise::<f32>(&frame(&samples), &unit_gain()),
                        };
                        let error =
                            error_share(&actual.unwrap(), &reference.denoise(&frame(&samples), &unit_gain()).unwrap());
                        assert!(
                            error < crate::support::tolerance(denoiser),
                            "{denoiser:?}, thread {thread}: {error:e}"
                        );
                    }
                });
            }
        });
    }
}

#[test]
fn a_memory_budget_picks_the_largest_tile_within_it() {
    let net = small_net(NetKind::Bayer);
    let infos = |bytes| fused_backends(&net, &Options::new().memory(bytes)).into_iter().map(|denoiser| denoiser.info());
    for (small, large) in infos(8 << 20).zip(infos(32 << 20)) {
        assert!((6 << 20..=8 << 20).contains(&small.bytes_per_tile), "{small:?}");
        assert!(
            (28 << 20..=32 << 20).contains(&large.bytes_per_tile) && large.tile_cells > small.tile_cells,
            "{large:?}"
        );
        assert_eq!(small.kernel_builds.is_empty(), small.device == "CPU");
    }
}
