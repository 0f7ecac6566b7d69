//! A run with its three files: the model, its checkpoint and its log.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::error::{Result, TrainError};
use super::{Checkpoint, Report, Trainer};
use crate::atomic::{save_bytes, sweep};
use crate::{Manifest, Net};

/// The format that the output's name asks for.
fn encoder(output: &Path) -> Result<fn(&Net) -> Vec<u8>> {
    match output.extension().map(|extension| extension.to_ascii_lowercase()).filter(|_| !output.is_dir()) {
        Some(extension) if extension == "onnx" => Ok(Net::to_onnx),
        Some(extension) if extension == "safetensors" => Ok(Net::to_safetensors),
        _ => Err(TrainError::config(format!("the output {} is not an .onnx or .safetensors file", output.display()))),
    }
}

impl Trainer {
    /// Once this flag is set, [`run`](Self::run) writes a checkpoint and ends with [`TrainError::Interrupted`].
    pub fn stop_on(&mut self, stop: Arc<AtomicBool>) {
        self.stop = stop;
    }

    /// Goes on from the checkpoint that [`run`](Self::run) left beside `output`, and says whether there was one.
    pub fn resume(&mut self, output: impl AsRef<Path>) -> Result<bool> {
        let path = Checkpoint::path_for(output);
        if path.exists() { self.load_checkpoint(path).map(|()| true) } else { Ok(false) }
    }

    /// Takes the remaining steps, and writes the model to `output`, an `.onnx` or `.safetensors` file.
    ///
    /// `OUTPUT.checkpoint` and the log `OUTPUT.csv` are kept up on the way. Each file appears whole or not at all. A run
    /// that begins at step 0 refuses to replace the checkpoint of an unfinished one.
    pub fn run(&mut self, output: impl AsRef<Path>, mut watch: impl FnMut(&Report)) -> Result<Net> {
        let output = output.as_ref();
        let (encode, checkpoint) = (encoder(output)?, Checkpoint::path_for(output));
        if self.step() == 0 && checkpoint.exists() {
            let earlier = Checkpoint::open(&checkpoint)?;
            if earlier.step() < earlier.config().steps {
                let cause = format!("holds an unfinished run, at step {}: resume it, or delete it", earlier.step());
                return Err(TrainError::checkpoint(&checkpoint, cause));
            }
            // Were this run killed before its first checkpoint, that one would be taken for its own.
            std::fs::remove_file(&checkpoint)
                .map_err(|error| TrainError::checkpoint(&checkpoint, format!("cannot be replaced: {error}")))?;
        }
        sweep(output);
        self.write_log(output)?;
        while let Some(report) = self.advance()? {
            let is_last = report.step == self.config.steps;
            let stops = !is_last && self.stop.load(Relaxed);
            if report.step > 0 && (is_last || stops || report.step % self.config.checkpoint_every == 0) {
                self.save_checkpoint(&checkpoint)?;
            }
            if report.psnr.is_some() {
                self.write_log(output)?;
            }
            watch(&report);
            if stops {
                return Err(TrainError::Interrupted { step: report.step });
            }
        }
        let net = self.net()?;
        let name = output.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let net = net.clone().with_manifest(Manifest { name, ..net.manifest().clone() })?;
        save_bytes(&encode(&net), output)?;
        Ok(net)
    }

    fn write_log(&self, output: &Path) -> Result<()> {
        let mut text = String::from("step,seconds,loss,psnr,skipped\n");
        for Report { step, seconds, loss, psnr, skipped } in &self.history.reports {
            let [loss, psnr] = [loss, psnr].map(|value| value.map(|value| format!("{value:.4}")).unwrap_or_default());
            writeln!(text, "{step},{seconds:.3},{loss},{psnr},{skipped}").expect("a string takes any text");
        }
        Ok(save_bytes(text.as_bytes(), &output.with_added_extension("csv"))?)
    }
}
