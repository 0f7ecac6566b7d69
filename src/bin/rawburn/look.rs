//! The flags that decide how a result looks, and how it is stored.

use std::path::PathBuf;

use anyhow::Result;
use rawburn::raw::{DarkFrame, Settings};

use crate::patterns;

#[derive(clap::Args)]
pub struct LookArgs {
    /// Give back this much of the photo's own noise, as luminance alone: 0.25 is a good start
    #[arg(long, value_name = "0..1", default_value_t = 0.0, allow_negative_numbers = true)]
    grain: f32,
    /// Write a DNG of at most 60% of the size, with finely rounded samples
    #[arg(long)]
    compact: bool,
    #[command(flatten)]
    pub dark: DarkArgs,
}

impl LookArgs {
    pub fn apply(&self, settings: Settings) -> Settings {
        settings.grain(self.grain).compact(self.compact)
    }
}

#[derive(clap::Args)]
pub struct DarkArgs {
    /// Subtract the glow, pattern and hot pixels of these frames, taken with the lens capped. Name the photos first
    #[arg(long, value_name = "FILE", num_args = 1..)]
    dark: Vec<PathBuf>,
}

impl DarkArgs {
    pub fn open(&self) -> Result<Option<DarkFrame>> {
        Ok((!self.dark.is_empty()).then(|| DarkFrame::open(patterns::expand(&self.dark))).transpose()?)
    }
}
