//! [`Config`]: what a run is to do.

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Noise;
use super::error::{Result, TrainError};
use super::stored::read_file;
use crate::Net;

/// Of the stored form. New fields need no new version; a changed meaning does.
const VERSION: u32 = 1;
const LARGEST_FILE: u64 = 1 << 20;
/// In one batch: 28 times the default.
const MOST_CELLS: usize = 1 << 23;
/// The pixels of that many Bayer cells.
const MOST_PIXELS: usize = 4 * MOST_CELLS;
/// The side of the default crop for a Bayer network. One with larger cells gets no more pixels.
const USUAL_PIXELS: usize = 192;

/// What a run is to do. Start from the default and change its fields, or read it from TOML.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    pub(super) version: u32,
    /// Steps of the optimiser.
    pub steps: u64,
    /// Crops in a step.
    pub batch: usize,
    /// The side of a crop, in the network's cells. It must be a multiple of the network's grid.
    pub crop: usize,
    /// Muon's highest rate. The rate rises to it over the warm-up, and falls in a straight line to zero at the end.
    pub rate: f32,
    /// The steps of the warm-up, which never takes more than a tenth of the run.
    pub warmup: u64,
    /// The share of each weight that a step takes away, per unit of rate.
    pub weight_decay: f32,
    /// Decides every crop and all noise.
    pub seed: u64,
    /// Convolutions that keep their weights, each by its name or the start of it: `down`, `merge.3`, `head`.
    pub freeze: Vec<String>,
    /// Steps from one validation and line of the log to the next.
    pub report_every: u64,
    /// Steps from one checkpoint to the next.
    pub checkpoint_every: u64,
    /// The most picture data that is held, at 8 bytes a pixel. Past it, each file gives patches instead of its whole.
    pub megapixels: usize,
    /// Drawn scenes of shapes, print and skin, for each clean picture.
    pub drawings: f32,
    /// The range of the factor by which a clean picture is darkened before its noise is added.
    pub exposure: [f32; 2],
    /// The chance that a crop's red and blue lie up to 1.5 pixels beside its green, as a lens leaves them.
    pub fringes: f32,
    /// The chance that its colours are saturated far past sRGB, or that one or two are missing.
    pub pure_colours: f32,
    /// The chance that it is a night sky, with stars from 1.5 to 48 times as bright as the noise.
    pub stars: f32,
    /// For a linear network: the shares of its crops that were an X-Trans mosaic and a Bayer one, to the nearest
    /// twentieth. The rest have every colour at every pixel.
    pub demosaiced: [f32; 2],
    /// The noise that clean pictures get.
    pub noise: Noise,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            version: VERSION,
            steps: 10_000,
            batch: 32,
            crop: 96,
            rate: 0.001,
            warmup: 400,
            weight_decay: 0.01,
            seed: 0,
            freeze: Vec::new(),
            report_every: 500,
            checkpoint_every: 2000,
            megapixels: 128,
            drawings: 0.2,
            exposure: [0.25, 1.0],
            fringes: 0.0,
            pure_colours: 0.0,
            stars: 0.0,
            demosaiced: [0.7, 0.15],
            noise: Noise::default(),
        }
    }
}

impl Config {
    /// The default, with a crop that suits a network: 96 cells, or 32 of X-Trans, rounded up to what it takes.
    pub fn for_net(net: &Net) -> Self {
        let usual = Self::default();
        let crop = usual.crop.min(USUAL_PIXELS / net.kind().cell_side()).max(net.analysis().smallest_side);
        Self { crop: crop.next_multiple_of(net.grid_cells()), ..usual }
    }

    /// Reads a TOML file. What it leaves out keeps its default.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_toml(&read_text(path.as_ref())?)
    }

    /// As [`open`](Self::open), with the defaults of [`for_net`](Self::for_net).
    pub fn open_for(path: impl AsRef<Path>, net: &Net) -> Result<Self> {
        Self::parse(&read_text(path.as_ref())?, Self::for_net(net).crop)
    }

    /// As [`open`](Self::open), for a text.
    pub fn from_toml(text: &str) -> Result<Self> {
        Self::parse(text, Self::default().crop)
    }

    fn parse(text: &str, default_crop: usize) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        // Looked at first, since another version's fields may mean something else.
        // On one line, where toml would draw the place.
        let refusal = |error: toml::de::Error| {
            let line = text[..error.span().unwrap_or_default().start].split('\n').count();
            TrainError::config(format!(
                "line {line}, {:?}: {}",
                text.lines().nth(line - 1).unwrap_or_default(),
                error.message()
            ))
        };
        let table: toml::Table = toml::from_str(text).map_err(refusal)?;
        if let Some(version) = table.get("version").filter(|version| version.as_integer() != Some(VERSION.into())) {
            return Err(TrainError::config(format!(
                "it has version {version}, and this release reads version {VERSION}"
            )));
        }
        let mut config: Self = toml::from_str(text).map_err(refusal)?;
        if !table.contains_key("crop") {
            config.crop = default_crop;
        }
        config.check().map(|()| config)
    }

    pub(super) fn check(&self) -> Result<()> {
        let most = i64::MAX as u64;
        within("version", self.version, VERSION..=VERSION)?;
        within("steps", self.steps, 1..=1_000_000_000)?;
        within("batch", self.batch, 1..=4096)?;
        within("crop", self.crop, 1..=2048)?;
        within("batch x crop x crop", self.batch * self.crop * self.crop, 1..=MOST_CELLS)?;
        within("rate", self.rate, 0.0..=1.0)?;
        within("warmup", self.warmup, 0..=most)?;
        within("weight_decay", self.weight_decay, 0.0..=1.0)?;
        within("seed", self.seed, 0..=most)?;
        within("report_every", self.report_every, 1..=most)?;
        within("checkpoint_every", self.checkpoint_every, 1..=most)?;
        within("megapixels", self.megapixels, 1..=500)?;
        within("drawings", self.drawings, 0.0..=4.0)?;
        span_within("exposure", self.exposure, 1e-4..=16.0)?;
        within("fringes", self.fringes, 0.0..=1.0)?;
        within("pure_colours", self.pure_colours, 0.0..=1.0)?;
        within("stars", self.stars, 0.0..=1.0)?;
        let [x_trans, bayer] = self.demosaiced;
        for share in [x_trans, bayer, x_trans + bayer] {
            within("a share of demosaiced, or their sum,", share, 0.0..=1.0)?;
        }
        self.noise.check()
    }

    /// Checks it, and gives it with the crop that the network is given.
    pub(super) fn suited_to(&self, net: &Net) -> Result<Self> {
        self.check()?;
        let (crop, grid, least) = (self.crop, net.grid_cells(), net.analysis().smallest_side);
        if !net.takes_side(net.padded_side(crop)) {
            let cause = format!("crop is {crop}; this network needs a multiple of {grid}, from {least} up");
            return Err(TrainError::config(cause));
        }
        let cell = net.kind().cell_side();
        let name = format!("with cells of {cell} x {cell} pixels, batch x crop x crop");
        within(&name, self.batch * crop * crop, 1..=MOST_PIXELS / (cell * cell))?;
        Ok(Self { crop: net.padded_side(crop), ..self.clone() })
    }

    /// The rate of the step that follows `done` steps.
    pub(super) fn rate_at(&self, done: u64) -> f32 {
        let rising = (done + 1) as f64 / (self.warmup.min(self.steps / 10) + 1) as f64;
        self.rate * (rising.min(1.0) * (1.0 - done as f64 / self.steps as f64)) as f32
    }
}

fn read_text(path: &Path) -> Result<String> {
    let text = String::from_utf8(read_file(path, LARGEST_FILE)?);
    text.map_err(|_| TrainError::config(format!("{} is not UTF-8 text", path.display())))
}

pub(super) fn within<T: PartialOrd + Debug>(name: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(TrainError::config(format!("{name} is {value:?}; it runs from {:?} to {:?}", range.start(), range.end())))
}

pub(super) fn span_within(name: &str, [low, high]: [f32; 2], range: RangeInclusive<f32>) -> Result<()> {
    within(&format!("the low end of {name}"), low, range.clone())?;
    within(&format!("the high end of {name}"), high, low..=*range.end())
}
