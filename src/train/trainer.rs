//! [`Trainer`]: the loop.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::data::{HostBatch, STEPS_PER_ROUND};
use super::engine::{Engine, LossScale, State, Step};
use super::error::{Result, TrainError};
use super::fused::FusedEngine;
use super::host::{BurnOperations, CpuKernels, HostEngine};
use super::layout::Layout;
use super::whitening::{Covariances, SAMPLES, last_measured};
use super::{Config, Dataset, Sampler};
use crate::backends::contain;
use crate::backends::gpu::Matrices;
use crate::backends::reference::ndarray_device;
use crate::{BackendKind, DeviceError, Error, Gpu, Net, Options, Precision};

/// Steps are sent to the device in bursts of about this length, with one wait at the end of each.
const BURST: Duration = Duration::from_millis(250);
/// Each step that overflows halves the gradient's scale, so after this many in a row no scale will help.
const MOST_FAILURES: usize = 24;

/// How a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The steps done.
    pub step: u64,
    /// Their time, without validation and checkpoints.
    pub seconds: f64,
    /// The mean loss of the steps since the last validation, if any was taken.
    pub loss: Option<f32>,
    /// The mean PSNR of the held-out crops in dB, if they were scored at this step.
    pub psnr: Option<f32>,
    /// The steps so far that changed nothing, since their loss or gradient was not finite.
    pub skipped: u64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {}", self.step)?;
        self.loss.map_or(Ok(()), |loss| write!(f, "  loss {loss:.3}"))?;
        self.psnr.map_or(Ok(()), |psnr| write!(f, "  validation {psnr:.2} dB"))
    }
}

/// How far a run has come, as a checkpoint holds it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct History {
    pub step: u64,
    seconds: f64,
    skipped: u64,
    /// The sum and the number of the losses since the last validation.
    losses: (f64, u64),
    /// One for each validation.
    pub reports: Vec<Report>,
}

impl History {
    /// The step that began with the last measurement of the whitening.
    pub fn measured_at(&self) -> Option<u64> {
        last_measured(self.step.saturating_sub(1))
    }
}

/// Trains a network with Muon: on rawburn's kernels on the CPU or a GPU with cooperative matrices, and else on Burn's own.
pub struct Trainer {
    pub(super) config: Config,
    pub(super) layout: Arc<Layout>,
    pub(super) engine: Box<dyn Engine>,
    /// What learns, each as its parameters and its rows.
    matrices: Vec<(Range<usize>, usize)>,
    /// The parameters that the whitening was measured at; none before the first.
    pub(super) measured: Vec<f32>,
    /// The engine's at that time.
    pub(super) measured_scale: LossScale,
    /// The teacher's checksum.
    pub(super) teacher: Option<u32>,
    sampler: Sampler,
    pub(super) history: History,
    pub(super) data_checksum: u32,
    pub(super) stop: Arc<AtomicBool>,
    validation: Vec<HostBatch>,
    is_fused: bool,
    runs_on: String,
    burst: u64,
    failures: usize,
}

impl Trainer {
    /// Prepares to train `net`. Of the options, those count that choose a backend, a precision and a device.
    pub fn new(net: &Net, data: &Dataset, config: &Config, options: &Options) -> Result<Self> {
        let sampler = Sampler::new(data, net, config)?;
        let config = sampler.config();
        let (prepared, gpu) = rayon::join(|| (Layout::new(net), sampler.held_out()), || choose_gpu(options));
        let (layout, validation, gpu) = (Arc::new(prepared.0?), prepared.1, gpu?);
        let frozen = layout.matching(&config.freeze)?;
        if frozen.iter().all(|&frozen| frozen) {
            return Err(TrainError::config("every convolution is frozen"));
        }
        let (engine, is_fused, runs_on) = choose_engine(gpu, options, &layout, &frozen, config)?;
        let (data_checksum, stop) = (data.checksum, Arc::default());
        let (config, history) = (config.clone(), History::default());
        Ok(Self {
            config,
            matrices: layout.matrices(&frozen),
            layout,
            engine,
            measured: Vec::new(),
            measured_scale: None,
            teacher: None,
            sampler,
            history,
            data_checksum,
            stop,
            validation,
            is_fused,
            runs_on,
            burst: 1,
            failures: 0,
        })
    }

    /// Distils a better network of the same kind: every step then aims mostly at its answer, and only a little at the
    /// clean picture. Call this before [`resume`](Self::resume), and again with the same teacher when a run goes on.
    pub fn with_teacher(mut self, teacher: &Net) -> Result<Self> {
        let (own, crop) = (self.layout.start(), self.config.crop);
        let (kind, side) = (own.kind(), crop * own.kind().cell_side());
        if (teacher.kind(), teacher.manifest().colour_space) != (kind, own.manifest().colour_space) {
            return Err(TrainError::config(format!("the teacher must be a {kind} network in the same colour space")));
        }
        if !teacher.takes_side(crop) || teacher.output_shape(crop, crop) != [3, side, side] {
            return Err(TrainError::config(format!("the teacher does not answer for a whole crop of {crop} cells")));
        }
        let layout = Layout::new(teacher)?;
        contain(|| Ok(self.engine.learn_from(layout)))??;
        self.teacher = Some(teacher.checksum());
        Ok(self)
    }

    /// The device and the kind of kernels, in words.
    pub fn runs_on(&self) -> &str {
        &self.runs_on
    }

    /// Whether it runs on the fused kernels. Burn's own operations are too slow for more than a trial.
    pub fn is_fused(&self) -> bool {
        self.is_fused
    }

    /// The steps done.
    pub fn step(&self) -> u64 {
        self.history.step
    }

    /// The network as it is now.
    pub fn net(&self) -> Result<Net> {
        Ok(self.layout.net(&contain(|| self.engine.state())?.parameters)?)
    }

    /// The mean PSNR in dB of the held-out crops, which are the same at every call.
    pub fn validate(&mut self) -> Result<f32> {
        let errors = self.validation.iter().map(|batch| contain(|| self.engine.errors(batch)));
        let errors = errors.collect::<Result<Vec<_>, _>>()?.concat();
        if !errors.iter().all(|error| error.is_finite()) {
            return Err(TrainError::Diverged { step: self.step() });
        }
        Ok(errors.iter().map(|error| -10.0 * error.max(1e-10).log10()).sum::<f32>() / errors.len() as f32)
    }

    /// Takes a fraction of a second's steps, or one, and validates if that is due. Gives `None` once all are done.
    ///
    /// The first call only validates, and a few take seconds more to measure the gradients. How the steps fall into
    /// calls does not change the result.
    pub fn advance(&mut self) -> Result<Option<Report>> {
        if self.step() >= self.config.steps {
            return Ok(None);
        }
        if !self.history.reports.is_empty() {
            self.take_burst()?;
        }
        let History { step, seconds, skipped, losses: (sum, count), .. } = self.history;
        let mut report =
            Report { step, seconds, loss: (count > 0).then(|| (sum / count as f64) as f32), psnr: None, skipped };
        if step % self.config.report_every == 0 || step == self.config.steps {
            report.psnr = Some(self.validate()?);
            self.history.reports.push(report);
            self.history.losses = (0.0, 0);
        }
        Ok(Some(report))
    }

    /// Measures the whitening at the engine's parameters, on the batches from `step` on.
    pub(super) fn measure(&mut self, step: u64) -> Result<()> {
        let (mut covariances, set) = (Covariances::new(&self.matrices), self.sampler.set(step));
        for step in step..step + SAMPLES {
            let recipes = self.sampler.recipes(&set, step);
            covariances.add(&contain(|| self.engine.gradient(&set, &recipes))?);
        }
        contain(|| self.engine.whiten(Some(covariances.into_whitening())))?;
        State { parameters: self.measured, loss_scale: self.measured_scale, .. } = contain(|| self.engine.state())?;
        Ok(())
    }

    fn take_burst(&mut self) -> Result<()> {
        let (first, started) = (self.history.step, Instant::now());
        // Each such step begins a round, and so a burst.
        if last_measured(first) == Some(first) {
            self.measure(first)?;
        }
        let config = &self.config;
        let stops = [config.report_every, config.checkpoint_every, STEPS_PER_ROUND].map(|every| every - first % every);
        let count = stops.into_iter().fold(self.burst.min(config.steps - first), u64::min);
        let set = self.sampler.set(first);
        let step = |index| {
            let rate = config.rate_at(index);
            Step { recipes: self.sampler.recipes(&set, index), rate, kept: 1.0 - config.weight_decay * rate }
        };
        let steps: Vec<Step> = (first..first + count).map(step).collect();
        for outcome in contain(|| self.engine.run(&set, &steps))? {
            let History { step, skipped, losses: (sum, taken), .. } = &mut self.history;
            *step += 1;
            match outcome {
                Some(loss) => (*sum, *taken, self.failures) = (*sum + f64::from(loss), *taken + 1, 0),
                None => (*skipped, self.failures) = (*skipped + 1, self.failures + 1),
            }
        }
        self.history.seconds += started.elapsed().as_secs_f64();
        self.burst =
            (BURST.div_duration_f64(started.elapsed()) * count as f64).clamp(1.0, STEPS_PER_ROUND as f64) as u64;
        if self.failures >= MOST_FAILURES { Err(TrainError::Diverged { step: self.step() }) } else { Ok(()) }
    }
}

impl fmt::Debug for Trainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Trainer(step {} of {} on {})", self.step(), self.config.steps, self.runs_on)
    }
}

/// With whether it runs on the fused kernels, and where.
fn choose_engine(
    gpu: Option<Gpu>,
    options: &Options,
    layout: &Arc<Layout>,
    frozen: &[bool],
    &Config { batch, crop, .. }: &Config,
) -> Result<(Box<dyn Engine>, bool, String)> {
    let name = gpu.as_ref().map_or("the CPU", |gpu| &gpu.info().name);
    if let Some(gpu) = gpu.as_ref().filter(|_| options.precision != Precision::F32 && layout.fits_f16)
        && !options.without_matrices
        && let Some(matrices) = contain(|| Ok(gpu.with_client(Matrices::for_gradients)))?
    {
        let engine = contain(|| FusedEngine::new(gpu, matrices, layout, frozen, [batch, crop, crop]))?;
        return Ok((Box::new(engine), true, format!("{name}, with fused f16 kernels")));
    }
    if options.precision == Precision::F16 {
        let cause = match layout.fits_f16 {
            true if options.without_matrices => "training in f16 needs cooperative matrices, which are off".into(),
            true => format!("{name} has no cooperative matrices for f16 that training can use"),
            false => "the network's maps are past the range of f16".into(),
        };
        return Err(DeviceError::Unsupported { cause }.into());
    }
    if gpu.is_none() && options.backend != BackendKind::NdArray {
        let engine = HostEngine::new(CpuKernels::new(layout, frozen, crop), layout, frozen, crop);
        return Ok((Box::new(engine), true, format!("{name}, with fused f32 kernels")));
    }
    let operations = BurnOperations::new(gpu.as_ref().map_or_else(ndarray_device, Gpu::burn_device), layout, frozen);
    let engine = HostEngine::new(operations, layout, frozen, crop);
    Ok((Box::new(engine), false, format!("{name}, with Burn's own f32 operations")))
}

/// As a denoiser chooses: `Auto` passes over a missing GPU and a software adapter, unless one was named.
fn choose_gpu(options: &Options) -> Result<Option<Gpu>> {
    let selector = options.with_environment()?.selector;
    let named = selector.device.is_some() && !selector.is_off();
    let optional = options.backend == BackendKind::Auto && options.precision != Precision::F16 && !named;
    match (options.backend, &options.gpu) {
        (BackendKind::Cpu | BackendKind::NdArray, _) => Ok(None),
        (_, Some(gpu)) => Ok(Some(gpu.clone())),
        (_, None) => match Gpu::open(options) {
            Ok(gpu) => Ok(Some(gpu).filter(|gpu| !(optional && gpu.info().software))),
            Err(Error::Device(DeviceError::Unavailable { .. })) if optional => Ok(None),
            Err(error) => Err(error.into()),
        },
    }
}
