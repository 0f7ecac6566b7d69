//! One file of a batch, from its source to its result. Files take turns on the devices, and share rayon's threads for
//! decoding and encoding.

use std::{
    mem::{replace, take},
    path::Path,
    sync::{Mutex, Once, atomic::Ordering::Relaxed},
    thread::Scope,
    time::Instant,
};

use super::{
    Batch, Outcome, Stages, Written,
    devices::DevicePool,
    failover::Failover,
    isolate::DecoderProcess,
    lock,
    plan::Task,
    progress::Progress,
    semaphore::{Buffers, PixelSemaphore},
};
use crate::{
    Net, Region,
    raw::{
        Denoised, Photo, Sensor,
        error::{RawError, Result},
        memory,
        output::{self, Existing},
        photo::Pending,
        source::Source,
    },
};

/// What the files of a batch share.
pub struct Pipeline<'a> {
    batch: &'a Batch,
    nets: &'a [Net],
    /// For each network, whether a file has begun to open it.
    asked: Vec<Once>,
    memory: PixelSemaphore,
    /// Decoding processes with nothing to do.
    decoders: Mutex<Vec<DecoderProcess>>,
    devices: &'a DevicePool<'a>,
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

impl<'a> Pipeline<'a> {
    pub fn new(
        batch: &'a Batch,
        nets: &'a [Net],
        memory: PixelSemaphore,
        devices: &'a DevicePool,
        progress: &'a Progress,
    ) -> Self {
        let asked = nets.iter().map(|_| Once::new()).collect();
        Self { batch, nets, asked, memory, decoders: Mutex::default(), devices, progress }
    }

    /// Makes the result of the `index`th file that needs work.
    pub fn run<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, index: usize, task: &Task) -> Result<Outcome> {
        let (mut clock, mut seconds) = (Stopwatch(Instant::now()), Stages::default());
        self.check_running()?;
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
        let mut permit = self.memory.acquire(pending.likely_pixels());
        seconds.wait += clock.lap();
        self.check_running()?;

        let Buffers { counts, mut pixels } = take(&mut permit.buffers);
        let photo = self.decode(pending, task, counts)?;
        let (net, region) = (self.net_for(photo.sensor())?, self.batch.settings.region(&photo)?);
        memory::refit_resident(&mut pixels, region.width * region.height * 3)?;
        seconds.decode += clock.lap();
        self.devices.open(net);
        seconds.wait += clock.lap();
        self.check_running()?;

        let (devices, progress, check_running) = (self.devices, self.progress, &|| self.check_running());
        let mut network = Failover { devices, progress, check_running, net, index, waited_seconds: 0.0, device: None };
        let picture = photo.denoise_with(&mut network, &self.batch.settings, pixels)?;
        seconds.wait += network.waited_seconds;
        seconds.denoise += clock.lap() - network.waited_seconds;
        self.check_running()?;

        let comparison = self.batch.compare.then(|| task.comparison());
        let is_new = self.save(task, &picture, &photo, comparison.as_deref())?;
        seconds.encode += clock.lap();
        let (sensor, model, device) = (photo.sensor(), self.nets[net].manifest().name.clone(), network.device);
        let warnings = photo.tags.lost.clone();
        permit.buffers = Buffers { counts: photo.into_spare(), pixels: picture.samples };
        let Region { width, height, .. } = region;
        let written = Written { width, height, sensor, model, device, comparison, warnings, seconds };
        Ok(if is_new { Outcome::Written(written) } else { Outcome::Kept })
    }

    fn decode(&self, pending: Pending, task: &Task, spare: Vec<u16>) -> Result<Photo> {
        let decoder = self.batch.decoder.as_deref().filter(|_| pending.needs_rawler()).and_then(|command| {
            let idle = lock(&self.decoders).pop();
            idle.or_else(|| {
                DecoderProcess::start(command).inspect_err(|error| log::warn!("no decoding process: {error}")).ok()
            })
        });
        let Some(mut decoder) = decoder else { return pending.decode(spare) };
        let stored = decoder.decode(&task.source, pending.likely_pixels(), spare, &self.batch.stop);
        lock(&self.decoders).extend(Some(decoder).filter(DecoderProcess::is_sound));
        stored.and_then(|(raster, tags)| Photo::new(raster, tags))
    }

    /// Says whether it wrote the result, as against the comparison alone.
    fn save(&self, task: &Task, picture: &Denoised, photo: &Photo, comparison: Option<&Path>) -> Result<bool> {
        let existing = if self.batch.overwrite { Existing::Replace } else { Existing::Refuse };
        let is_wanted = |path: &Path| self.batch.overwrite || !path.is_file();
        let is_new = is_wanted(&task.result);
        if is_new {
            output::save(picture, &task.result, task.format, existing)?;
        }
        if let Some(path) = comparison.filter(|path| is_wanted(path)) {
            output::save_comparison(picture, photo, path, existing)?;
        }
        Ok(is_new)
    }

    fn check_running(&self) -> Result<()> {
        if self.batch.stop.load(Relaxed) || self.devices.has_ended() { Err(RawError::Interrupted) } else { Ok(()) }
    }

    fn net_for(&self, sensor: Sensor) -> Result<usize> {
        let of_kind = |kind: &_| self.nets.iter().position(|net| net.kind() == *kind);
        sensor.networks().iter().find_map(of_kind).ok_or(RawError::NoNetwork { sensor })
    }
}
