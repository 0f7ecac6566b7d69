//! The flags that choose a model and what runs it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rawburn::{BackendKind, Denoiser, Net, Options, Precision};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Model and backend")]
pub struct EngineArgs {
    /// An .onnx or .dtmodel file to use in place of the shipped model
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
    /// What runs the network
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    backend: BackendKind,
    /// The number format of the activations
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    precision: Precision,
    /// The side of the largest tile, context included; a Bayer cell is 2x2 pixels
    #[arg(long, value_name = "CELLS")]
    pub tile: Option<usize>,
    /// A budget for the network's working memory, such as 512M or 2G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// How many CPU threads to use [default: all]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
}

impl EngineArgs {
    pub fn options(&self) -> Options {
        let mut options = Options::new().backend(self.backend).precision(self.precision);
        options = self.tile.into_iter().fold(options, Options::tile);
        options = self.memory.into_iter().fold(options, Options::memory);
        self.threads.into_iter().fold(options, Options::threads)
    }

    /// Every network of the model.
    pub fn nets(&self) -> Result<Vec<Net>> {
        Ok(match &self.model {
            Some(path) => Net::open_all(path)?,
            None => vec![Net::shipped()],
        })
    }

    /// The model's Bayer network, or else its only one.
    pub fn net(&self) -> Result<Net> {
        self.nets()?.into_iter().max_by_key(|net| net.kind().planes()).context("the model holds no network")
    }
}

/// Tells the user what the denoiser has given up.
pub fn print_warnings(denoiser: &Denoiser) {
    denoiser.info().warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
}

/// Reads `512M`, `1.5 GB` or `2GiB`. Units are powers of 1024.
fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| unit.strip_prefix(prefix).is_some_and(|rest| ["", "b", "ib"].contains(&rest)));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => Ok((number * 1024_f64.powi(power as i32)) as u64),
        _ => Err("expected a size such as 512M or 2G".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for text in ["512M", "512m", " 512 MB ", "0.5GiB", "524288k", "536870912"] {
            assert_eq!(parse_size(text), Ok(512 << 20), "{text}");
        }
        for text in ["", "M", "-1G", "0", "12 parsecs", "nan"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
