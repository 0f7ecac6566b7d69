//! Every way that a device fails, injected into an engine that stands where a GPU would.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::ladder::{Opened, Step};
use crate::backends::{Engine, Flight, Host, Planes, Probe, Source, Target, Tile, Times, Watcher};
use crate::{
    BackendKind, Bayer, Cpu, Denoiser, DeviceError, Error, Frame, Info, Net, NetKind, Options, RandomNet, Request,
};

const SIDE_PIXELS: usize = 96;
/// Three by three, at this tile size.
const TILES: usize = 9;
const TILE_CELLS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    OutOfMemory,
    Lost,
    TimedOut,
    Panic,
    WrongNumbers,
    NotANumber,
    /// The first tile never ends, and the device is found lost at the next.
    Hang,
}

/// The CPU engine, with a fault from one tile on.
struct Faulty {
    inner: Arc<Host>,
    fault: Fault,
    from_tile: usize,
    started: Arc<AtomicUsize>,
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

    fn start(self: Arc<Self>, source: &Source, tile: &Tile, target: &Target) -> Result<Box<dyn Flight>, DeviceError> {
        let (number, mut source) = (self.started.fetch_add(1, SeqCst), *source);
        let too_large = tile.x.length == SIDE_PIXELS && tile.x.seen.len() >= 2 * TILE_CELLS;
        let lost = DeviceError::Lost { cause: "injected".into() };
        match self.fault {
            _ if number < self.from_tile => {}
            Fault::OutOfMemory if too_large => return Err(DeviceError::OutOfMemory { bytes: 1 }),
            Fault::OutOfMemory => {}
            Fault::Hang if number == self.from_tile => return Ok(Box::new(Unfinished(None))),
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

impl Flight for Unfinished {
    fn wait(&mut self, deadline: Option<Instant>, _: Option<&rayon::ThreadPool>) -> Result<bool, DeviceError> {
        let deadline = deadline.expect("a wait for a GPU has an end");
        self.0.clone().map_or(Ok(()), Err)?;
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

fn step(engine: Arc<dyn Engine>, checked: bool) -> Step {
    let probe = checked.then(|| Arc::new(Probe::new(&net()).unwrap()));
    Step { same_device: false, open: Box::new(|| Ok(Some(Opened { engine, probe }))) }
}

/// A denoiser whose device has the fault, and the count of tiles that device was given.
fn faulty(fault: Fault, from_tile: usize, falls_back: bool) -> (Denoiser, Arc<AtomicUsize>) {
    let (cpu, started) = (Arc::new(Host::cpu(&net()).unwrap()), Arc::new(AtomicUsize::new(0)));
    let engine = Arc::new(Faulty { inner: cpu.clone(), fault, from_tile, started: started.clone() });
    let steps = std::iter::once(step(engine, true)).chain(falls_back.then(|| step(cpu, false))).collect();
    (Denoiser::with_steps(&net(), &Options::new().tile(TILE_CELLS), steps).unwrap(), started)
}

/// Denoises a picture, and holds it to the right one.
fn denoise(denoiser: &Denoiser) -> Result<(), Error> {
    let samples = Planes::noise(1, SIDE_PIXELS, SIDE_PIXELS).unwrap().values;
    let (frame, request) = (Frame::bayer(&samples, SIDE_PIXELS, SIDE_PIXELS, Bayer::Rggb)?, Request::new().gain(1.0));
    let planes = |values| Planes { values, ..Planes::default() };
    let actual = planes(denoiser.denoise(&frame, &request)?);
    let error = actual.error_from(&planes(Denoiser::<Cpu>::new(&net())?.denoise(&frame, &request)?));
    assert!(error < 1e-5, "a wrong picture, by {error:e}");
    Ok(())
}

const PLACES: [usize; 3] = [0, TILES / 2, TILES - 1];
const FATAL: [(Fault, &str); 5] = [
    (Fault::Lost, "was lost: injected"),
    (Fault::TimedOut, "no answer"),
    (Fault::Panic, "panicked: injected"),
    (Fault::WrongNumbers, "differs from the CPU's"),
    (Fault::NotANumber, "not finite"),
];

#[test]
fn a_sound_device_gets_each_tile_once_and_the_check_tile() {
    let (denoiser, started) = faulty(Fault::Lost, usize::MAX, true);
    denoise(&denoiser).unwrap();
    assert_eq!((started.load(SeqCst), denoiser.info().warnings.len()), (TILES + 1, 0));
}

#[test]
fn the_cpu_finishes_the_photo_after_any_fault_and_the_device_is_not_used_again() {
    for ((fault, reason), place) in FATAL.into_iter().flat_map(|fault| PLACES.map(|place| (fault, place))) {
        let (denoiser, started) = faulty(fault, place, true);
        denoise(&denoiser).unwrap();
        let (info, given) = (denoiser.info(), started.load(SeqCst));
        assert_eq!(info.backend, BackendKind::Cpu, "{fault:?} at {place}");
        assert!(matches!(&info.warnings[..], [only] if only.contains(reason)), "{fault:?} at {place}: {info:?}");
        denoise(&denoiser).unwrap();
        assert_eq!(started.load(SeqCst), given, "{fault:?} at {place}");
    }
}

#[test]
fn a_backend_that_was_named_reports_the_fault() {
    for ((fault, reason), place) in FATAL.into_iter().flat_map(|fault| PLACES.map(|place| (fault, place))) {
        let (denoiser, started) = faulty(fault, place, false);
        let error = denoise(&denoiser).unwrap_err();
        assert!(
            matches!(error, Error::Device(_)) && error.to_string().contains(reason),
            "{fault:?} at {place}: {error}"
        );
        let given = started.load(SeqCst);
        assert!(denoise(&denoiser).unwrap_err().to_string().contains(reason));
        // A picture, and not the device, may be to blame for values that are not finite.
        assert_eq!(started.load(SeqCst) > given, fault == Fault::NotANumber, "{fault:?} at {place}");
    }
}

#[test]
fn a_device_that_runs_out_of_memory_goes_on_with_smaller_tiles() {
    for place in PLACES {
        let (denoiser, _) = faulty(Fault::OutOfMemory, place, false);
        denoise(&denoiser).unwrap();
        let info = denoiser.info();
        assert!(info.backend == BackendKind::Wgpu && info.tile_cells < TILE_CELLS, "at {place}: {info:?}");
        assert!(info.warnings[0].contains("out of memory"), "at {place}: {info:?}");
    }
}

#[test]
fn a_thread_that_waits_for_a_dead_device_wakes() {
    let (denoiser, started) = faulty(Fault::Hang, 0, true);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| denoise(&denoiser));
        while started.load(SeqCst) == 0 && !waiting.is_finished() {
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
    let rung = core.ladder.rung().unwrap();
    let turns: Vec<_> = (0..rung.budget.workspaces).map(|_| core.gate.enter(usize::MAX)).collect();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| denoiser.infer(&[0.5; 16], 2, 2));
        core.gate.await_queue(1);
        assert!(core.ladder.recover(&rung, wrong.clone(), None).is_err());
        drop(turns);
        assert!(matches!(waiting.join().unwrap(), Err(Error::Device(error)) if error == wrong));
    });
}

#[test]
fn a_device_that_fails_its_check_tile_at_the_start_gives_way() {
    let cpu = Arc::new(Host::cpu(&net()).unwrap());
    let engine = Faulty { inner: cpu.clone(), fault: Fault::WrongNumbers, from_tile: 0, started: Arc::default() };
    let opened = Opened { engine: Arc::new(engine), probe: Some(Arc::new(Probe::new(&net()).unwrap())) };
    let open = Box::new(move || opened.verify(&Options::new()).map(|()| Some(opened)));
    let steps = vec![Step { same_device: false, open }, step(cpu, false)];
    let info = Denoiser::<crate::Auto>::with_steps(&net(), &Options::new(), steps).unwrap().info();
    assert!(info.backend == BackendKind::Cpu && info.warnings[0].contains("differs from the CPU's"), "{info:?}");
}

#[test]
fn check_names_a_planted_wrong_layer() {
    let net = net();
    let checked = |actual: &Net| {
        let steps = vec![step(Arc::new(Host::cpu(actual).unwrap()), true)];
        Denoiser::<crate::Auto>::with_steps(&net, &Options::new(), steps).unwrap().compare().unwrap().first_wrong
    };
    assert_eq!(checked(&net), None);
    for planted in 0..net.layers().len() {
        let mut layers = net.layers().to_vec();
        layers[planted].conv.weights.iter_mut().for_each(|weight| *weight *= 1.01);
        let wrong = Net::new(layers, net.kind(), net.root(), net.manifest().clone()).unwrap();
        assert_eq!(checked(&wrong).as_ref(), Some(&net.layers()[planted].name));
    }
}
