//! Every way that a device fails, injected into an engine that stands where a GPU would.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::backoff::{FORGIVEN_AFTER, RETRIES};
use super::candidates::Candidate;
use super::fallback::Work;
use super::tier::Opened;
use crate::backends::{Engine, Host, PendingTile, Planes, SelfTest, Source, Target, Tile, Times, Watcher};
use crate::graph::UNet;
use crate::{
    BackendKind, Bayer, Cpu, Denoiser, DeviceError, Error, Frame, Info, Net, NetKind, Options, RandomNet, Request,
};

const SIDE_PIXELS: usize = 96;
/// Three by three, at this tile size.
const TILES: usize = 9;
const TILE_CELLS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// Of large tiles, and of all.
    OutOfMemory,
    NoMemory,
    Lost,
    TimedOut,
    Panic,
    WrongNumbers,
    NotANumber,
    /// A picture whose first sample is past white overflows, as in f16.
    NarrowRange,
    /// The first tile never ends, and the device is found lost at the next.
    Hang,
}

/// The CPU engine, with a fault from one tile on, for as long as the test lets it last.
struct Faulty {
    inner: Arc<Host>,
    fault: Fault,
    from_tile: AtomicUsize,
    started: AtomicUsize,
}

impl Faulty {
    fn new(fault: Fault, from_tile: usize) -> Arc<Self> {
        Arc::new(Self {
            inner: Arc::new(Host::cpu(&net()).unwrap()),
            fault,
            from_tile: from_tile.into(),
            started: 0.into(),
        })
    }

    fn set_failing(&self, failing: bool) {
        self.from_tile.store(if failing { 0 } else { usize::MAX }, SeqCst);
    }

    fn tiles_given(&self) -> usize {
        self.started.load(SeqCst)
    }
}

impl Engine for Faulty {
    fn info(&self) -> Info {
        Info { backend: BackendKind::Wgpu, ..self.inner.info() }
    }

    fn bytes_per_tile(&self, side_cells: usize) -> Option<u64> {
        self.inner.bytes_per_tile(side_cells)
    }

    fn default_budget_bytes(&self) -> u64 {
        self.inner.default_budget_bytes()
    }

    fn run(&self, input: &Planes, watcher: Option<Watcher>) -> Result<Planes, DeviceError> {
        self.inner.run(input, watcher)
    }

    fn start(
        self: Arc<Self>,
        source: &Source,
        tile: &Tile,
        target: &Target,
    ) -> Result<Box<dyn PendingTile>, DeviceError> {
        let (number, mut source) = (self.started.fetch_add(1, SeqCst), *source);
        let too_large = tile.x.length == SIDE_PIXELS && tile.x.seen.len() >= 2 * TILE_CELLS;
        let from_tile = self.from_tile.load(SeqCst);
        let lost = DeviceError::Lost { cause: "injected".into() };
        match self.fault {
            _ if number < from_tile => {}
            Fault::OutOfMemory if too_large => return Err(DeviceError::OutOfMemory { bytes: 1 }),
            Fault::NoMemory => return Err(DeviceError::OutOfMemory { bytes: 1 }),
            Fault::NarrowRange if bytemuck::cast_slice::<_, f32>(source.bytes()?)[0] > 1.0 => {
                source.black = [f32::NAN; 4]
            }
            Fault::OutOfMemory | Fault::NarrowRange => {}
            Fault::Hang if number == from_tile => return Ok(Box::new(Unfinished(None))),
            Fault::Lost | Fault::Hang => return Err(lost),
            Fault::TimedOut => return Ok(Box::new(Unfinished(Some(DeviceError::TimedOut { seconds: 1.0 })))),
            Fault::Panic => panic!("injected"),
            Fault::WrongNumbers => source.scale[1] *= 0.9,
            Fault::NotANumber => source.black = [f32::NAN; 4],
        }
        self.inner.clone().start(&source, tile, target)
    }

    fn tiles_in_flight(&self) -> usize {
        if self.fault == Fault::Hang { 1 } else { 3 }
    }

    fn time(&self, input: &Planes) -> Result<Times, DeviceError> {
        self.inner.time(input)
    }
}

/// A tile that ends in this error, or never.
struct Unfinished(Option<DeviceError>);

impl PendingTile for Unfinished {
    fn wait(&mut self, deadline: Option<Instant>, _: Option<&rayon::ThreadPool>) -> Result<bool, DeviceError> {
        self.0.clone().map_or(Ok(()), Err)?;
        let deadline = deadline.expect("a wait for a GPU has an end");
        std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        Ok(false)
    }

    fn deliver(&mut self, _: &Tile, _: &mut Target) -> Result<(), DeviceError> {
        panic!("an unfinished tile was delivered")
    }
}

fn net() -> Net {
    RandomNet::new(NetKind::Bayer).widths(&[4, 8]).build().unwrap()
}

/// One that is `checked` stands for a GPU, and passes the self-test each time that it is opened.
fn candidate(engine: Arc<dyn Engine>, checked: bool) -> Candidate {
    let self_test = checked.then(|| Arc::new(SelfTest::new(&net()).unwrap()));
    Candidate::new(move || {
        let opened = Opened { engine: engine.clone(), self_test: self_test.clone() };
        opened.self_test().map(|()| Some(opened))
    })
}

fn on(device: &Arc<Faulty>, falls_back: bool) -> Denoiser {
    let cpu = falls_back.then(|| candidate(device.inner.clone(), false));
    let candidates = std::iter::once(candidate(device.clone(), true)).chain(cpu).collect();
    Denoiser::with_candidates(&net(), &Options::new().tile(TILE_CELLS), candidates).unwrap()
}

/// A denoiser whose device has the fault from one of its pictures' tiles on, and that device.
fn faulty(fault: Fault, from_tile: usize, falls_back: bool) -> (Denoiser, Arc<Faulty>) {
    let device = Faulty::new(fault, usize::MAX);
    let denoiser = on(&device, falls_back);
    device.started.store(0, SeqCst);
    device.from_tile.store(from_tile, SeqCst);
    (denoiser, device)
}

/// Denoises a picture, and holds it to the right one.
fn denoise_samples(denoiser: &Denoiser, samples: &[f32]) -> Result<(), Error> {
    let side = samples.len().isqrt();
    let (frame, request) = (Frame::bayer(samples, side, side, Bayer::Rggb)?, Request::new().gain(1.0));
    let planes = |values| Planes { values, ..Planes::default() };
    let actual = planes(denoiser.denoise(&frame, &request)?);
    let error = actual.error_from(&planes(Denoiser::<Cpu>::new(&net())?.denoise(&frame, &request)?));
    assert!(error < 1e-5, "a wrong picture, by {error:e}");
    Ok(())
}

fn denoise(denoiser: &Denoiser) -> Result<(), Error> {
    denoise_samples(denoiser, &Planes::noise(1, SIDE_PIXELS, SIDE_PIXELS).unwrap().values)
}

fn denoise_tiny(denoiser: &Denoiser) -> Result<(), Error> {
    denoise_samples(denoiser, &[0.5; 4])
}

const PLACES: [usize; 3] = [0, TILES / 2, TILES - 1];

/// Each fault that ends an engine's work, its warning, and whether it may pass.
const FATAL: [(Fault, &str, bool); 6] = [
    (Fault::NoMemory, "out of memory", true),
    (Fault::Lost, "was lost: injected", true),
    (Fault::TimedOut, "no answer", true),
    (Fault::Panic, "panicked: injected", true),
    (Fault::WrongNumbers, "differs from the CPU's", false),
    (Fault::NotANumber, "differs from the CPU's by inf", false),
];

#[test]
fn a_sound_device_gets_each_tile_once_and_the_check_tile() {
    let (denoiser, device) = faulty(Fault::Lost, usize::MAX, true);
    denoise(&denoiser).unwrap();
    assert_eq!((device.tiles_given(), denoiser.info().warnings.len()), (TILES + 1, 0));
}

#[test]
fn the_cpu_finishes_the_photo_after_any_fault_and_the_device_gets_the_next_unless_it_was_wrong() {
    for ((fault, reason, passes), place) in FATAL.into_iter().flat_map(|fault| PLACES.map(|place| (fault, place))) {
        let (denoiser, device) = faulty(fault, place, true);
        denoise(&denoiser).unwrap();
        let (info, given) = (denoiser.info(), device.tiles_given());
        let falls: Vec<_> = info.warnings.iter().filter(|warning| !warning.contains("using tiles")).collect();
        assert_eq!(info.backend, BackendKind::Cpu, "{fault:?} at {place}");
        assert!(matches!(&falls[..], [only] if only.contains(reason)), "{fault:?} at {place}: {info:?}");
        device.set_failing(false);
        denoise(&denoiser.clone()).unwrap();
        let info = denoiser.info();
        assert_eq!(device.tiles_given() > given + TILES, passes, "{fault:?} at {place}");
        assert_eq!((info.backend == BackendKind::Wgpu, info.tile_cells), (passes, TILE_CELLS), "{fault:?} at {place}");
    }
}

#[test]
fn a_backend_that_was_named_reports_the_fault_for_as_long_as_it_lasts() {
    for ((fault, reason, passes), place) in FATAL.into_iter().flat_map(|fault| PLACES.map(|place| (fault, place))) {
        let (denoiser, device) = faulty(fault, place, false);
        for error in [(); 3].map(|()| denoise(&denoiser).unwrap_err()) {
            let is_named = matches!(error, Error::Device(_)) && error.to_string().contains(reason);
            assert!(is_named, "{fault:?} at {place}: {error}");
        }
        device.set_failing(false);
        assert_eq!(denoise(&denoiser).is_ok(), passes, "{fault:?} at {place}");
    }
}

#[test]
fn a_fault_that_lasts_is_tried_ever_less_often_and_then_no_more() {
    let (denoiser, device) = faulty(Fault::Lost, 0, true);
    denoise_tiny(&denoiser).unwrap();
    let tries = |_: &u32| {
        let given = device.tiles_given();
        denoise_tiny(&denoiser).unwrap();
        device.tiles_given() > given
    };
    assert_eq!((1..=600).filter(tries).collect::<Vec<_>>(), [1, 3, 7, 15, 31, 63, 127, 255]);
    assert_eq!(denoiser.info().warnings.len(), 1);
}

#[test]
fn a_device_that_keeps_failing_is_given_up_but_rare_accidents_are_forgiven() {
    for (sound_pictures, accidents) in [(0, RETRIES), (FORGIVEN_AFTER, RETRIES + 2)] {
        let (denoiser, device) = faulty(Fault::TimedOut, usize::MAX, true);
        let comes_back = |_: &u32| {
            device.set_failing(true);
            denoise_tiny(&denoiser).unwrap();
            device.set_failing(false);
            let is_back = (0..300).any(|_| {
                denoiser.core.fallback.begin();
                denoiser.info().backend == BackendKind::Wgpu
            });
            (0..sound_pictures).for_each(|_| denoiser.core.fallback.begin());
            is_back
        };
        assert_eq!((0..RETRIES + 2).take_while(comes_back).count(), accidents as usize);
    }
}

#[test]
fn a_device_that_runs_out_of_memory_goes_on_with_smaller_tiles_until_it_has_more() {
    for place in PLACES {
        let (denoiser, device) = faulty(Fault::OutOfMemory, place, false);
        denoise(&denoiser).unwrap();
        let info = denoiser.info();
        assert!(info.backend == BackendKind::Wgpu && info.tile_cells < TILE_CELLS, "at {place}: {info:?}");
        assert!(info.warnings[0].contains("out of memory"), "at {place}: {info:?}");
        device.set_failing(false);
        denoise(&denoiser).unwrap();
        assert_eq!(denoiser.info().tile_cells, TILE_CELLS);
    }
}

#[test]
fn a_device_with_no_memory_at_the_start_is_used_once_it_has_some() {
    let device = Faulty::new(Fault::NoMemory, 0);
    let denoiser = on(&device, true);
    device.set_failing(false);
    let backends = [(); 2].map(|()| denoise_tiny(&denoiser).map(|()| denoiser.info().backend).unwrap());
    assert_eq!(backends, [BackendKind::Cpu, BackendKind::Wgpu]);
}

#[test]
fn a_picture_past_the_device_s_range_goes_to_the_cpu_alone_however_often_that_happens() {
    let (denoiser, device) = faulty(Fault::NarrowRange, 0, true);
    let (samples, mut pixels) = (vec![0.5; SIDE_PIXELS.pow(2)], vec![0.0; 3 * SIDE_PIXELS.pow(2)]);
    let frame = Frame::bayer(&samples, SIDE_PIXELS, SIDE_PIXELS, Bayer::Rggb).unwrap();
    let mut other = denoiser.job::<f32>(&frame, &Request::new().gain(1.0).tile(TILE_CELLS), &mut pixels).unwrap();
    while other.advance(Instant::now()).unwrap().fraction() < 0.5 {}
    let given = device.tiles_given();
    for _ in 0..100 {
        denoise_samples(&denoiser, &[2.0; 4]).unwrap();
    }
    let (info, given_since) = (denoiser.info(), device.tiles_given() - given);
    assert!(info.backend == BackendKind::Cpu && info.warnings.len() == 64, "{info:?}");
    other.finish().unwrap();
    assert_eq!(device.tiles_given() - given_since, TILES + 1, "the other job went on where it was");
    denoise(&denoiser).unwrap();
    assert_eq!(denoiser.info().backend, BackendKind::Wgpu);
}

#[test]
fn a_picture_that_no_engine_can_take_is_the_one_to_blame() {
    let (denoiser, _) = faulty(Fault::Lost, usize::MAX, true);
    let frame = Frame::bayer(&[f32::MAX; 4], 2, 2, Bayer::Rggb).unwrap().with_levels([0.0; 4], [0.5; 4]).unwrap();
    assert!(matches!(denoiser.denoise::<u8>(&frame, &Request::new().gain(1.0)), Err(Error::Input { .. })));
    let info = denoiser.info();
    assert!(info.backend == BackendKind::Wgpu && info.warnings.is_empty(), "{info:?}");
}

#[test]
fn a_thread_that_waits_for_a_dead_device_wakes() {
    let (denoiser, device) = faulty(Fault::Hang, 0, true);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| denoise(&denoiser));
        while device.tiles_given() == 0 && !waiting.is_finished() {
            std::thread::sleep(Duration::from_millis(1));
        }
        denoise(&denoiser).unwrap();
        waiting.join().unwrap().unwrap();
    });
}

#[test]
fn a_caller_that_waited_does_not_use_a_device_that_was_given_up_meanwhile() {
    let (denoiser, _) = faulty(Fault::Lost, usize::MAX, false);
    let (core, wrong) = (&denoiser.core, DeviceError::WrongResult { error: 1.0 });
    let tier = core.fallback.current().unwrap();
    let permits: Vec<_> = (0..tier.budget.workspaces).map(|_| core.semaphore.acquire(usize::MAX)).collect();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| denoiser.infer(&[0.5; 16], 2, 2));
        core.semaphore.await_queue(1);
        assert!(core.fallback.recover(&tier, wrong.clone(), Work::UNTILED).is_err());
        drop(permits);
        assert!(matches!(waiting.join().unwrap(), Err(Error::Device(error)) if error == wrong));
    });
}

#[test]
fn a_device_that_fails_its_check_tile_at_the_start_gives_way() {
    let info = on(&Faulty::new(Fault::WrongNumbers, 0), true).info();
    assert!(info.backend == BackendKind::Cpu && info.warnings[0].contains("differs from the CPU's"), "{info:?}");
}

#[test]
fn check_names_a_planted_wrong_layer() {
    let net = net();
    let checked = |actual: &Net| {
        let candidates = vec![candidate(Arc::new(Host::cpu(actual).unwrap()), false)];
        Denoiser::<crate::Auto>::with_candidates(&net, &Options::new(), candidates)
            .unwrap()
            .compare()
            .unwrap()
            .first_wrong
    };
    assert_eq!(checked(&net), None);
    for (planted, name) in UNet::names(net.depth()).iter().enumerate().filter(|(_, name)| UNet::side(name) == 3) {
        let mut wrong = UNet::of(&net).unwrap();
        wrong.convs[planted].weights.iter_mut().for_each(|weight| *weight *= 1.01);
        assert_eq!(checked(&Net::new(wrong.graph().unwrap(), "wrong").unwrap()).as_ref(), Some(name));
    }
}
