//! Checkpoints: a safetensors file of the parameters and their momentum, with the run's record as JSON in its metadata.

use std::collections::HashMap;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use super::engine::State;
use super::error::{Result, TrainError, read_file};
use super::trainer::History;
use super::{Config, Trainer};
use crate::backends::contain;
use crate::raw::save_bytes;

const VERSION: &str = "1";
const VERSION_KEY: &str = "rawburn.checkpoint";
const RECORD_KEY: &str = "rawburn.run";
const TENSORS: [&str; 2] = ["parameters", "momentum"];
/// Twice the largest network, and the largest header.
const LARGEST_FILE: u64 = 2_100_000_000;

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub config: Config,
    pub history: History,
    /// Checksums of the parameters that the run began with, of its pictures, and of the state in this file.
    start: u32,
    data: u32,
    state: u32,
}

pub(super) fn checksum<'a, T: bytemuck::Pod>(parts: impl IntoIterator<Item = &'a [T]>) -> u32 {
    let mut crc = flate2::Crc::new();
    parts.into_iter().for_each(|part| crc.update(bytemuck::cast_slice(part)));
    crc.sum()
}

pub(super) fn read(path: &Path) -> Result<(Record, State)> {
    let bytes = read_file(path, LARGEST_FILE)?;
    let damaged = |cause: &dyn std::fmt::Display| TrainError::checkpoint(path, format!("is damaged: {cause}"));
    let (_, header) = SafeTensors::read_metadata(&bytes).map_err(|error| damaged(&error))?;
    let entry = |key| header.metadata().as_ref().and_then(|entries| entries.get(key)).map(String::as_str);
    match entry(VERSION_KEY) {
        Some(VERSION) => {}
        Some(other) => {
            return Err(TrainError::checkpoint(
                path,
                format!("has version {other}, and this release reads version {VERSION}"),
            ));
        }
        None => return Err(TrainError::checkpoint(path, "was not written by `rawburn train`")),
    }
    let record: Record =
        serde_json::from_str(entry(RECORD_KEY).unwrap_or_default()).map_err(|error| damaged(&error))?;
    let tensors = SafeTensors::deserialize(&bytes).map_err(|error| damaged(&error))?;
    let [parameters, momentum] = TENSORS.map(|name| {
        tensors
            .tensor(name)
            .map(|tensor| bytemuck::pod_collect_to_vec::<u8, f32>(tensor.data()))
            .map_err(|error| damaged(&error))
    });
    let (parameters, momentum) = (parameters?, momentum?);
    if checksum([&parameters[..], &momentum]) != record.state || parameters.len() != momentum.len() {
        return Err(damaged(&"its checksum is wrong"));
    }
    Ok((record, State { parameters, momentum }))
}

/// The settings that decide what a step sees and changes. A run may go on for longer, or at another rate.
fn identity(config: &Config) -> toml::Table {
    let mut table = toml::Table::try_from(config).expect("a configuration is plain data");
    table.retain(|key, _| !["steps", "rate", "warmup", "report_every", "checkpoint_every"].contains(&key));
    table
}

impl Trainer {
    /// Writes a checkpoint, whole or not at all. It is refused unless the weights and their held-out error are finite.
    pub fn save_checkpoint(&mut self, path: impl AsRef<Path>) -> Result<()> {
        if self.history.reports.last().is_none_or(|report| report.step != self.step()) {
            self.validate()?;
        }
        let State { parameters, momentum } = contain(|| self.engine.state())?;
        if !parameters.iter().chain(&momentum).all(|value| value.is_finite()) {
            return Err(TrainError::Diverged { step: self.step() });
        }
        let record = Record {
            config: self.config.clone(),
            history: self.history.clone(),
            start: checksum([&self.layout.parameters()[..]]),
            data: self.sampler.checksum(),
            state: checksum([&parameters[..], &momentum]),
        };
        let record = serde_json::to_string(&record).expect("a record is plain data");
        let metadata = HashMap::from([(VERSION_KEY.into(), VERSION.into()), (RECORD_KEY.into(), record)]);
        let views = [&parameters, &momentum].map(|values| {
            TensorView::new(Dtype::F32, vec![values.len()], bytemuck::cast_slice(values))
                .expect("the shape is the length")
        });
        let bytes = safetensors::serialize(TENSORS.into_iter().zip(views), Some(metadata));
        let bytes = bytes.map_err(|error| TrainError::checkpoint(path.as_ref(), format!("cannot be made: {error}")))?;
        Ok(save_bytes(&bytes, path.as_ref())?)
    }

    /// Goes on from a checkpoint. On the CPU, the result is that of an unbroken run to the last bit.
    ///
    /// The starting network, the pictures and the settings must be the same, but for the steps, the rate, the warm-up
    /// and the two intervals.
    pub fn load_checkpoint(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let (record, state) = read(path.as_ref())?;
        let (then, now) = (identity(&record.config), identity(&self.config));
        let cause = if let Some((key, value)) = then.iter().find(|(key, value)| now.get(*key) != Some(value)) {
            format!("was made with other settings: {key} = {value}")
        } else if record.start != checksum([&self.layout.parameters()[..]])
            || state.parameters.len() != self.layout.len()
        {
            "began from another network".into()
        } else if record.data != self.sampler.checksum() {
            "was made from other pictures".into()
        } else if record.history.step > self.config.steps {
            format!("is at step {}, past the {} that are asked for", record.history.step, self.config.steps)
        } else {
            contain(|| self.engine.restore(state))?;
            self.history = record.history;
            return Ok(());
        };
        Err(TrainError::checkpoint(path.as_ref(), cause))
    }
}
