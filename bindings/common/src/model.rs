//! [`Model`]: every network of a model, each put on the backend when a picture first needs it.

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use rawburn::{BackendKind, Denoiser, Info, Net, NetKind, Options, Precision};

use crate::guard::is_forked;
use crate::{Error, Kind, Result};

/// What a host chooses. The words are those of the command's flags, and `None` is the default.
pub struct Choices {
    pub model: Option<PathBuf>,
    pub backend: Option<String>,
    pub precision: Option<String>,
    pub device: Option<String>,
    pub threads: Option<usize>,
    pub memory_bytes: Option<u64>,
    pub tile_cells: Option<usize>,
}

impl Choices {
    pub fn nets(&self) -> Result<Vec<Net>> {
        let model = self.model.as_deref().unwrap_or("standard".as_ref());
        let built_in = model.to_str().and_then(Net::built_in);
        Ok(built_in.map_or_else(|| Net::open_all(model), Ok).map_err(rawburn::Error::from)?)
    }

    pub fn options(&self) -> Result<Options> {
        use BackendKind::{Auto, Cpu, NdArray, Wgpu};
        let backends = [("auto", Auto), ("wgpu", Wgpu), ("cpu", Cpu), ("ndarray", NdArray)];
        let precisions = [("auto", Precision::Auto), ("f16", Precision::F16), ("f32", Precision::F32)];
        let mut options = Options::new()
            .backend(Self::one_of("backend", self.backend.as_deref().unwrap_or("auto"), &backends)?)
            .precision(Self::one_of("precision", self.precision.as_deref().unwrap_or("auto"), &precisions)?);
        options = self.device.iter().fold(options, Options::device);
        options = self.threads.into_iter().fold(options, Options::threads);
        options = self.memory_bytes.into_iter().fold(options, Options::memory);
        Ok(self.tile_cells.into_iter().fold(options, Options::tile))
    }

    /// The value of a word in any letter case.
    pub fn one_of<T: Copy>(what: &str, given: &str, words: &[(&str, T)]) -> Result<T> {
        let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(given.trim()));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let known: Vec<&str> = words.iter().map(|(word, _)| *word).collect();
            Error::input(format!("the {what} {given:?} is not one of {}", known.join(", ")))
        })
    }
}

pub struct Model {
    options: Options,
    /// The Bayer network first.
    networks: Vec<(Net, OnceLock<Denoiser>)>,
    /// Keeps two threads from opening one network.
    opening: Mutex<()>,
}

impl Model {
    /// Opens the first network at once, so that a wrong choice is known here.
    pub fn open(choices: &Choices) -> Result<Self> {
        let (options, mut nets) = (choices.options()?, choices.nets()?);
        nets.sort_by_key(|net| net.kind() != NetKind::Bayer);
        let networks = nets.into_iter().map(|net| (net, OnceLock::new())).collect();
        let model = Self { options, networks, opening: Mutex::default() };
        model.find(|_| true)?;
        Ok(model)
    }

    pub fn nets(&self) -> impl Iterator<Item = &Net> {
        self.networks.iter().map(|(net, _)| net)
    }

    /// The denoiser of the first network that suits.
    pub fn find(&self, suits: impl Fn(&Net) -> bool) -> Result<Option<&Denoiser>> {
        let Some((net, slot)) = self.networks.iter().find(|(net, _)| suits(net)) else { return Ok(None) };
        if slot.get().is_none() {
            let _turn = self.opening.lock().unwrap_or_else(PoisonError::into_inner);
            if slot.get().is_none() {
                slot.set(Denoiser::with_options(net, &self.options)?).ok();
            }
        }
        Ok(slot.get())
    }

    pub fn denoiser(&self, kind: NetKind) -> Result<&Denoiser> {
        self.find(|net| net.kind() == kind)?.ok_or_else(|| {
            let has: Vec<String> = self.nets().map(|net| net.kind().to_string()).collect();
            let hint = match kind {
                NetKind::XTrans if self.nets().any(|net| net.kind() == NetKind::Linear) => {
                    ": demosaic the picture and pass it as \"RGB\", or choose a model that has one"
                }
                _ => "",
            };
            Error::new(Kind::Model, format!("the model has no {kind} network, only {}{hint}", has.join(" and ")))
        })
    }

    /// What the first network runs on, with the warnings of all.
    pub fn info(&self) -> Info {
        let mut infos = self.networks.iter().filter_map(|(_, slot)| slot.get()).map(Denoiser::info);
        let mut first = infos.next().expect("a model has a network, which was opened with it");
        first.warnings.extend(infos.flat_map(|info| info.warnings));
        first
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // Closing a device waits for its threads.
        if is_forked() {
            std::mem::forget(std::mem::take(&mut self.networks));
        }
    }
}
