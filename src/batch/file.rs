//! One file of a batch, from its source to its result. Files take turns on the devices, and share rayon's threads for
//! decoding and encoding.

use std::{
    io::ErrorKind,
    mem::{replace, take},
    path::PathBuf,
    sync::{
        Mutex, Once, OnceLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread::Scope,
    time::Instant,
};

use super::{
    Batch, Outcome, Stages, Written,
    claim::{Claim, Placed, Wanted},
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
        Photo, Sensor,
        error::{RawError, Result},
        header::Header,
        memory, output,
        photo::Pending,
        provenance::Fingerprint,
        source::Source,
        xmp::{self, Sidecars},
    },
};

/// What the files of a batch share.
pub struct Pipeline<'a> {
    batch: &'a Batch,
    wanted: &'a Wanted,
    nets: &'a [Net],
    /// For each network, whether a file has begun to open it.
    asked: Vec<Once>,
    memory: PixelSemaphore,
    /// Decoding processes with nothing to do.
    decoders: Mutex<Vec<DecoderProcess>>,
    devices: &'a DevicePool<'a>,
    progress: &'a Progress<'a>,
    /// The folder that was found full or unwritable.
    failed_folder: OnceLock<PathBuf>,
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
        wanted: &'a Wanted,
        nets: &'a [Net],
        memory: PixelSemaphore,
        devices: &'a DevicePool,
        progress: &'a Progress,
    ) -> Self {
        let asked = nets.iter().map(|_| Once::new()).collect();
        let (decoders, failed_folder) = Default::default();
        Self { batch, wanted, nets, asked, memory, decoders, devices, progress, failed_folder }
    }

    /// Opens the devices before any photo asks for them.
    pub fn warm_up(&self) {
        self.net_for(Sensor::Bayer).into_iter().for_each(|net| self.devices.open(net));
    }

    /// Makes the result of the `index`th file that needs work. `undone` counts those that have yet to leave the devices.
    pub fn run<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        index: usize,
        task: &Task,
        undone: &AtomicUsize,
    ) -> Result<(Placed, Outcome)> {
        let (mut clock, mut seconds) = (Stopwatch(Instant::now()), Stages::default());
        self.check_running()?;
        let pending = Pending::new(Source::open(&task.source)?)?;
        let identity = pending.identity()?;
        let claim = Claim::new(self.wanted, &identity, task.names.clone(), task.is_vouched);
        // Another run, or a copy of the photo, may have come first.
        if let Some(kept) = claim.finished()? {
            return Ok((kept, Outcome::Kept));
        }
        output::check_folder(&task.names.first).map_err(|error| self.halt(error.into()))?;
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
        let mut photo = self.decode(pending, task, &identity.fingerprint, counts)?;
        if task.has_changed() {
            return Err(RawError::Interrupted);
        }
        let sidecars = Sidecars::read(&task.source, &task.sidecars);
        sidecars.embed(&mut photo.tags, self.wanted.format, self.batch.settings.crop.is_some());
        photo.tags.lost.extend(sidecars.faults);
        let (net, region) = (self.net_for(photo.sensor())?, self.batch.settings.region(&photo)?);
        memory::refit_resident(&mut pixels, region.width * region.height * 3)?;
        seconds.decode += clock.lap();
        self.devices.open(net);
        seconds.wait += clock.lap();
        self.check_running()?;

        let (devices, progress, check_running) = (self.devices, self.progress, &|| self.check_running());
        let mut network = Failover { devices, progress, check_running, net, index, waited_seconds: 0.0, device: None };
        let picture = photo.denoise_with(&mut network, &self.batch.settings, pixels)?;
        if undone.fetch_sub(1, SeqCst) == 1 && !self.batch.watch {
            scope.spawn(|| self.devices.close());
        }
        seconds.wait += network.waited_seconds;
        seconds.denoise += clock.lap() - network.waited_seconds;
        self.check_running()?;

        let result = claim.place(|path| output::write(&picture, path, self.wanted.format));
        let result = result.map_err(|error| self.halt_if_full(error))?;
        let compare = |claim: Claim| claim.place(|path| output::write_comparison(&picture, &photo, path));
        let comparison =
            claim.comparison(&result).map(compare).transpose().map_err(|error| self.halt_if_full(error))?;
        let comparison = comparison.map(|placed| placed.path);
        seconds.encode += clock.lap();
        let (sensor, model, device) = (photo.sensor(), self.nets[net].manifest().name.clone(), network.device);
        let warnings = photo.tags.lost.clone();
        permit.buffers = Buffers { counts: photo.into_spare(), pixels: picture.samples };
        let Region { width, height, .. } = region;
        let written = Written { width, height, sensor, model, device, comparison, warnings, seconds };
        let outcome = if result.is_new { Outcome::Written(written) } else { Outcome::Kept };
        Ok((result, outcome))
    }

    /// Gives a result its sidecar. A kept one is seen to as well: a run may have ended between the two, or the source
    /// been edited since.
    pub fn write_sidecar(&self, task: &mut Task, result: &Placed) {
        // One from other settings may not be what the edits would be fitted to.
        if result.warning.is_some() {
            return;
        }
        let sidecars = Sidecars::read(&task.source, &task.sidecars);
        if !result.is_new && !sidecars.faults.is_empty() {
            return task.warnings.extend(sidecars.faults);
        }
        // The sidecar of the result that was replaced may now be the only sound copy of the edits.
        let is_replaced = task.is_vouched && result.path == task.names.first;
        if is_replaced && !sidecars.faults.is_empty() && result.path.with_added_extension("xmp").exists() {
            return;
        }
        let tags = || Header::read(&task.source).map(|header| header.tags).unwrap_or_default();
        let content = sidecars.for_result(tags, self.wanted.format, self.batch.settings.crop.is_some());
        task.warnings.extend(xmp::write_beside(&result.path, content.as_deref(), result.is_new).err());
    }

    fn decode(&self, pending: Pending, task: &Task, fingerprint: &Fingerprint, spare: Vec<u16>) -> Result<Photo> {
        let decoder = self.batch.decoder.as_deref().filter(|_| pending.needs_rawler()).and_then(|command| {
            let idle = lock(&self.decoders).pop();
            idle.or_else(|| {
                DecoderProcess::start(command).inspect_err(|error| log::warn!("no decoding process: {error}")).ok()
            })
        });
        let stored = match decoder {
            Some(mut decoder) => {
                let stored = decoder.decode(&task.source, pending.likely_pixels(), spare, &self.batch.stop);
                lock(&self.decoders).extend(Some(decoder).filter(DecoderProcess::is_sound));
                stored
            }
            None => pending.stored(spare),
        };
        stored.and_then(|(raster, tags)| {
            Photo::new(raster, tags, fingerprint.clone(), self.batch.dark.as_ref().map(|dark| &*dark.0))
        })
    }

    /// Stops the batch, since every other file would be denoised only to fail in the same way. The first alone says why.
    fn halt(&self, error: RawError) -> RawError {
        let RawError::Write { path, .. } = &error else { return error };
        let folder = std::path::absolute(path).unwrap_or_else(|_| path.clone()).with_file_name("");
        if self.failed_folder.set(folder).is_ok() { error } else { RawError::Interrupted }
    }

    fn halt_if_full(&self, error: RawError) -> RawError {
        use ErrorKind::{FileTooLarge, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let RawError::Write { cause, .. } = &error else { return error };
        // The limit of a format, as against the system's, is one file's alone.
        let is_full = matches!(cause.kind(), StorageFull | QuotaExceeded | ReadOnlyFilesystem | FileTooLarge);
        if is_full && cause.raw_os_error().is_some() { self.halt(error) } else { error }
    }

    pub fn failed_folder(&self) -> Option<&PathBuf> {
        self.failed_folder.get()
    }

    fn check_running(&self) -> Result<()> {
        let has_ended = self.batch.is_stopped() || self.devices.has_ended() || self.failed_folder.get().is_some();
        if has_ended { Err(RawError::Interrupted) } else { Ok(()) }
    }

    fn net_for(&self, sensor: Sensor) -> Result<usize> {
        let of_kind = |kind: &_| self.nets.iter().position(|net| net.kind() == *kind);
        sensor.networks().iter().find_map(of_kind).ok_or(RawError::NoNetwork { sensor })
    }
}
