//! The models and pictures that `train` and `eval` are given.

use std::path::Path;

use anyhow::{Context, Result};
use rawburn::train::{Config, Dataset};
use rawburn::{Net, NetKind};

use crate::engine::EngineArgs;
use crate::print::remark;

/// The name of the shipped model.
pub const DEFAULT: &str = "default";

pub fn open_net(engine: &EngineArgs, model: &Path, linear: bool) -> Result<Net> {
    let mut engine = engine.clone();
    engine.model = Some(model.to_owned()).filter(|model| !model.as_os_str().eq_ignore_ascii_case(DEFAULT));
    if !linear {
        return engine.net();
    }
    let net = engine.nets()?.into_iter().find(|net| net.kind() == NetKind::Linear);
    net.with_context(|| format!("the model {} has no linear network", model.display()))
}

pub fn open_data(folder: &Path, config: &Config) -> Result<Dataset> {
    let data = Dataset::open(folder, config)?;
    data.skipped().iter().for_each(|file| remark!("warning: passed over {}: {}", file.path.display(), file.cause));
    Ok(data)
}
