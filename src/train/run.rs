//! A run with its three files: the model, its checkpoint and its log.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::error::{Result, TrainError};
use super::{Report, Trainer, checkpoint};
use crate::raw::{save_bytes, sweep};
use crate::{Manifest, Net};

/// `model.onnx` gives `model.onnx.csv`.
fn beside(output: &Path, extension: &str) -> PathBuf {
    output.with_added_extension(extension)
}

/// The format that the output's name asks for.
fn encoder(output: &Path) -> Result<fn(&Net) -> Vec<u8>> {
    match output.extension().map(|extension| extension.to_ascii_lowercase()).filter(|_| !output.is_dir()) {
        Some(extension) if extension == "onnx" => Ok(Net::to_onnx),
        Some(extension) if extension == "safetensors" => Ok(Net::to_safetensors),
        _ => Err(TrainError::config(format!("the output {} is not an .onnx or .safetensors file", output.display()))),
    }
}

impl Trainer {
    /// Goes on from the checkpoint that [`run`](Self::run) left beside `output`, and says whether there was one.
    pub fn resume(&mut self, output: impl AsRef<Path>) -> Result<bool> {
        let path = beside(output.as_ref(), "checkpoint");
        if path.exists() { self.load_checkpoint(path).map(|()| true) } else { Ok(false) }
    }

    /// Takes the remaining steps, and writes the model to `output`, an `.onnx` or `.safetensors` file.
    ///
    /// `OUTPUT.checkpoint` and the log `OUTPUT.csv` are kept up on the way. Each file appears whole or not at all. A run
    /// that begins at step 0 refuses to replace the checkpoint of an unfinished one.
    pub fn run(&mut self, output: impl AsRef<Path>, mut watch: impl FnMut(&Report)) -> Result<Net> {
        let output = output.as_ref();
        let (encode, checkpoint) = (encoder(output)?, beside(output, "checkpoint"));
        if self.step() == 0 && checkpoint.exists() {
            let (record, _) = checkpoint::read(&checkpoint)?;
            if record.history.step < record.config.steps {
                let cause =
                    format!("holds an unfinished run, at step {}: resume it, or delete it", record.history.step);
                return Err(TrainError::checkpoint(&checkpoint, cause));
            }
        }
        sweep(output);
        self.write_log(output)?;
        while let Some(report) = self.advance()? {
            if report.step > 0 && report.step % self.config.checkpoint_every == 0 || report.step == self.config.steps {
                self.save_checkpoint(&checkpoint)?;
            }
            if report.psnr.is_some() {
                self.write_log(output)?;
            }
            watch(&report);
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
        Ok(save_bytes(text.as_bytes(), &beside(output, "csv"))?)
    }
}
