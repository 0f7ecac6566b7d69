//! One file of a batch, from its source to its result. Files take turns on the devices, and share rayon's threads for
//! decoding and encoding.

use std::{
    mem::{replace, take},
    path::Path,
    sync::{Mutex, Once, atomic::Ordering::Relaxed},
    thread::Scope,
    time::{Duration, Instant},
};

use super::{
    Batch, Stages, Written,
    devices::Devices,
    isolate::Worker,
    lock,
    plan::Task,
    progress::Progress,
    room::{Buffers, Room},
};
use crate::{
    Denoiser, Frame, Net, Request, Sample,
    raw::{
        Denoised, Photo, Sensor,
        denoise::{Network, no_network},
        error::{RawError, Result},
        memory,
        output::{self, Existing},
        photo::Pending,
        source::Source,
    },
};

/// How often a running job reports progress and looks for a request to stop.
const SLICE: Duration = Duration::from_millis(100);

/// The part of a file's progress that the network stands for.
const NETWORK_SHARE: f64 = 0.95;

/// What the files of a batch share.
pub struct Shared<'a> {
    batch: &'a Batch,
    nets: &'a [Net],
    /// For each network, whether a file has begun to open it.
    asked: Vec<Once>,
    room: Room,
    /// Decoding processes with nothing to do.
    workers: Mutex<Vec<Worker>>,
    devices: &'a Devices<'a>,
    progress: &'a Progress<'a>,
}

/// Hands the time since it was last asked to one stage or another.
struct Stopwatch(Instant);

impl Stopwatch {
    fn lap(&mut self) -> f64 {
        let now = Instant::now();
        (now - replace(&mut self.0, now)).as_secs_f64()
    }
}

impl<'a> Shared<'a> {
    pub fn new(batch: &'a Batch, nets: &'a [Net], room: Room, devices: &'a Devices, progress: &'a Progress) -> Self {
        let asked = nets.iter().map(|_| Once::new()).collect();
        Self { batch, nets, asked, room, workers: Mutex::default(), devices, progress }
    }

    /// Makes the result of the `index`th file that needs work.
    pub fn file<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, index: usize, task: &Task) -> Result<Written> {
        let (mut clock, mut seconds) = (Stopwatch(Instant::now()), Stages::default());
        self.go_on()?;
        let pending = Pending::new(Source::open(&task.source)?)?;
        // The devices open while the photo is decoded. Nearly every file that does not say is Bayer.
        let likely = match pending.sensor()? {
            Some(sensor) => Some(self.net_for(sensor)?),
            None => self.net_for(Sensor::Bayer).ok(),
        };
        if let Some(net) = likely {
            self.asked[net].call_once(|| drop(scope.spawn(move || self.devices.open(net))));
        }
        seconds.decode += clock.lap();
        let mut place = self.room.enter(pending.likely_pixels());
        seconds.wait += clock.lap();
        self.go_on()?;

        let Buffers { counts, mut pixels } = take(&mut place.buffers);
        let photo = self.decode(pending, task, counts)?;
        let (net, region) = (self.net_for(photo.sensor())?, self.batch.settings.region(&photo)?);
        memory::refit_resident(&mut pixels, region.width * region.height * 3)?;
        seconds.decode += clock.lap();
        self.devices.open(net);
        seconds.wait += clock.lap();
        self.go_on()?;

        let mut network = AnyDevice { shared: self, net, index, waited_seconds: 0.0, device: None };
        let picture = photo.denoise_with(&mut network, &self.batch.settings, pixels)?;
        seconds.wait += network.waited_seconds;
        seconds.denoise += clock.lap() - network.waited_seconds;
        self.go_on()?;

        let comparison = self.batch.compare.then(|| task.comparison());
        self.save(task, &picture, &photo, comparison.as_deref())?;
        seconds.encode += clock.lap();
        let (sensor, model, device) = (photo.sensor(), self.nets[net].manifest().name.clone(), network.device);
        place.buffers = Buffers { counts: photo.into_spare(), pixels: picture.samples };
        Ok(Written { width: region.width, height: region.height, sensor, model, device, comparison, seconds })
    }

    fn decode(&self, pending: Pending, task: &Task, spare: Vec<u16>) -> Result<Photo> {
        let worker = self.batch.decoder.as_deref().filter(|_| pending.needs_rawler()).and_then(|command| {
            let idle = lock(&self.workers).pop();
            idle.or_else(|| Worker::start(command).inspect_err(|error| log::warn!("no decoding process: {error}")).ok())
        });
        let Some(mut worker) = worker else { return pending.decode(spare) };
        let stored = worker.decode(&task.source, pending.likely_pixels(), spare, &self.batch.stop);
        lock(&self.workers).extend(Some(worker).filter(Worker::is_sound));
        stored.and_then(|(raster, tags)| Photo::new(raster, tags))
    }

    fn save(&self, task: &Task, picture: &Denoised, photo: &Photo, comparison: Option<&Path>) -> Result<()> {
        let existing = if self.batch.overwrite { Existing::Replace } else { Existing::Refuse };
        let is_wanted = |path: &Path| self.batch.overwrite || !path.is_file();
        if is_wanted(&task.result) {
            output::save(picture, &task.result, task.format, existing)?;
        }
        match comparison.filter(|path| is_wanted(path)) {
            Some(path) => output::save_comparison(picture, photo, path, existing),
            None => Ok(()),
        }
    }

    fn go_on(&self) -> Result<()> {
        if self.batch.stop.load(Relaxed) || self.devices.has_ended() { Err(RawError::Interrupted) } else { Ok(()) }
    }

    fn net_for(&self, sensor: Sensor) -> Result<usize> {
        let of_kind = |kind: &_| self.nets.iter().position(|net| net.kind() == *kind);
        sensor.networks().iter().find_map(of_kind).ok_or_else(|| no_network(sensor))
    }
}

/// A file's network, on whichever device is free; and on the next, if that one fails.
struct AnyDevice<'a> {
    shared: &'a Shared<'a>,
    net: usize,
    index: usize,
    waited_seconds: f64,
    device: Option<usize>,
}

impl AnyDevice<'_> {
    fn run_on<T: Sample>(&self, denoiser: &Denoiser, frame: &Frame, request: &Request, pixels: &mut [T]) -> Result<()> {
        self.shared.go_on()?;
        let mut job = denoiser.job(frame, request, pixels)?;
        while !job.progress().is_done() {
            self.shared.go_on()?;
            let progress = job.advance(Instant::now() + SLICE)?;
            self.shared.progress.advance(self.index, NETWORK_SHARE * progress.fraction());
        }
        Ok(())
    }
}

impl Network for AnyDevice<'_> {
    fn net(&self) -> &Net {
        &self.shared.nets[self.net]
    }

    fn run<T: Sample>(&mut self, frame: &Frame, request: &Request, pixels: &mut [T]) -> Result<()> {
        loop {
            let asked = Instant::now();
            let (turn, (denoiser, device)) = self.shared.devices.take(self.net)?;
            self.waited_seconds += asked.elapsed().as_secs_f64();
            self.device = Some(*device);
            let outcome = self.run_on(denoiser, frame, request, pixels);
            let Err(RawError::Denoise(error)) = &outcome else { return outcome };
            if !turn.hand_back(error) {
                return outcome;
            }
        }
    }
}
