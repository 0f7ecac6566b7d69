//! The flags that choose a model and what runs it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use rawburn::raw::Sensor;
use rawburn::{Api, BackendKind, Denoiser, Gpu, Info, Net, NetKind, Options, Precision};

use crate::choices;
use crate::print::remark;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Model and backend")]
pub struct EngineArgs {
    /// `standard`, `fast` or `best`; an installed model's name; or an .onnx or .dtmodel file
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
    /// What runs the network
    #[arg(long, value_parser = choices::backend(), ignore_case = true, default_value = "auto")]
    backend: BackendKind,
    /// The number format of the activations
    #[arg(long, value_parser = choices::precision(), ignore_case = true, default_value = "auto")]
    precision: Precision,
    /// Leave a GPU's cooperative matrices unused
    #[arg(long)]
    no_matrices: bool,
    /// A GPU, by its index in `rawburn devices` or a part of its name; or `off` [env: RAWBURN_DEVICE]
    #[arg(long, value_name = "GPU", action = clap::ArgAction::Set)]
    device: Vec<String>,
    /// The graphics API [env: RAWBURN_API]
    #[arg(long, value_parser = choices::api(), ignore_case = true, default_value = "auto")]
    api: Api,
    /// The side of the largest tile, context included; a Bayer cell is 2x2 pixels
    #[arg(long, value_name = "CELLS")]
    pub tile: Option<usize>,
    /// A budget for the network's working memory, such as 512M or 2G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// How many CPU threads to use, at most one for each core [default: all]
    #[arg(long, value_name = "N", value_parser = choices::threads)]
    pub threads: Option<usize>,
}

impl EngineArgs {
    /// For a command that takes one device.
    pub fn options(&self) -> Options {
        self.device.iter().fold(self.on_any_device(), Options::device)
    }

    /// One for each device that was named. `all` stands for every hardware adapter of the best one's API, since another
    /// API would offer the same GPUs again.
    pub fn each_device(&self) -> Vec<Options> {
        let (options, mut names) = (self.on_any_device(), Vec::new());
        let all = std::env::var("RAWBURN_DEVICE").ok().filter(|name| self.device.is_empty() && is_all(name));
        for name in self.device.iter().chain(&all) {
            if !is_all(name) {
                names.push(name.clone());
            } else if [BackendKind::Auto, BackendKind::Wgpu].contains(&self.backend) {
                let adapters = Gpu::list(&options).inspect_err(|error| remark!("warning: {error}")).unwrap_or_default();
                let usable = adapters.iter().filter(|adapter| !adapter.software && adapter.api == adapters[0].api);
                let before = names.len();
                names.extend(usable.map(|adapter| adapter.index.to_string()));
                if names.len() == before {
                    remark!("warning: `--device all` found no GPU");
                }
            }
        }
        names.into_iter().map(|name| options.clone().device(name)).collect()
    }

    /// Every flag but `--device`.
    pub fn on_any_device(&self) -> Options {
        let mut options = guarded_options().backend(self.backend).precision(self.precision).api(self.api);
        options = options.matrices(!self.no_matrices);
        options = self.tile.into_iter().fold(options, Options::tile);
        options = self.memory.into_iter().fold(options, Options::memory);
        self.threads.into_iter().fold(options, Options::threads)
    }

    /// Every network of the model.
    pub fn nets(&self) -> Result<Vec<Net>> {
        match &self.model {
            Some(path) => crate::store::open(path),
            None => Net::built_in("standard").context("the standard model is missing"),
        }
    }

    /// Does `work` while the drivers load, if the default GPU is to be used. They take as long as a model does.
    pub fn while_drivers_load<T>(&self, work: impl FnOnce() -> T) -> T {
        let is_default = self.device.is_empty() && std::env::var_os("RAWBURN_DEVICE").is_none();
        std::thread::scope(|scope| {
            if is_default && [BackendKind::Auto, BackendKind::Wgpu].contains(&self.backend) {
                // A failure comes again when the device is opened, and is reported then.
                scope.spawn(|| Gpu::list(&self.options()).ok());
            }
            work()
        })
    }

    /// What to say of a photo that a built-in model leaves to the standard one.
    pub fn stand_in_warning(&self, sensor: Sensor) -> Option<String> {
        let model = self.model.as_ref().filter(|model| !model.is_file() && sensor.networks()[0] != NetKind::Bayer)?;
        let name = Net::BUILT_IN[1..].iter().find(|name| model.as_os_str().eq_ignore_ascii_case(name))?;
        Some(format!("the model {name} has only a Bayer network, so X-Trans and linear files get the standard one"))
    }

    /// The model's Bayer network, or else its first.
    pub fn net(&self) -> Result<Net> {
        self.nets()?.into_iter().min_by_key(|net| net.kind() != NetKind::Bayer).context("the model holds no network")
    }
}

fn is_all(device: &str) -> bool {
    device.trim().eq_ignore_ascii_case("all")
}

/// Options that keep the driver's marker file and the kernels in the user's cache folder.
pub fn guarded_options() -> Options {
    let cache = etcetera::choose_base_strategy().map(|folders| folders.cache_dir().join("rawburn"));
    cache
        .into_iter()
        .fold(Options::new(), |options, folder| options.kernel_cache(folder.join("kernels")).marker_folder(folder))
}

/// Tells the user what the denoiser has given up.
pub fn print_warnings(denoiser: &Denoiser) {
    print_warnings_of(&denoiser.info());
}

pub fn print_warnings_of(info: &Info) {
    info.warnings.iter().for_each(|warning| remark!("warning: {warning}"));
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
