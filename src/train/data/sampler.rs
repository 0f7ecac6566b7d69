//! [`Sampler`]: which crops a step sees. They depend on the seed and the step's number alone.

use std::sync::Arc;
use std::thread::JoinHandle;

use burn::tensor::Device;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::pattern::Pattern;
use super::picture_set::{Patch, PictureSet};
use super::random::bernoulli;
use super::recipe::{Ramp, Recipe};
use super::synthesis::write_pixel;
use super::{Dataset, demosaiced, staging};
use crate::train::error::{Result, TrainError};
use crate::train::{Batch, Config};
use crate::{ColourSpace, Net, NetKind};

/// A linear network's noisy pictures go through the host's demosaic, which is slower than a GPU's step. So they are made
/// for this many steps at a time, and each is seen [`USES`] times.
pub const STEPS_PER_ROUND: u64 = 64;
const USES: u64 = 8;
/// The held-out crops fill this many batches.
const HELD_OUT_BATCHES: u64 = 4;

/// A batch's planes in host memory.
pub struct HostBatch {
    pub recipes: Vec<Recipe>,
    pub kind: NetKind,
    /// Of a crop, in pixels.
    pub side: usize,
    pub noisy: Vec<f32>,
    pub clean: Vec<f32>,
}

impl HostBatch {
    pub fn new(set: &PictureSet, recipes: Vec<Recipe>, kind: NetKind, side: usize) -> Self {
        let (clean_values, noisy_values) = (3 * side * side, kind.planes() * (side / kind.cell_side()).pow(2));
        let (mut clean, mut noisy) = (vec![0.0; recipes.len() * clean_values], vec![0.0; recipes.len() * noisy_values]);
        let members = noisy.par_chunks_mut(noisy_values).zip(clean.par_chunks_mut(clean_values)).zip(&recipes);
        members.for_each(|((noisy, clean), recipe)| {
            (0..side * side)
                .for_each(|at| write_pixel(&set.words, recipe, noisy, clean, 0, at, side, kind != NetKind::Linear));
        });
        Self { recipes, kind, side, noisy, clean }
    }
}

/// The separate streams of random numbers.
#[derive(Clone, Copy)]
enum Stream {
    Steps,
    Rounds,
    HeldOut,
}

#[derive(Clone)]
struct Source {
    set: Arc<PictureSet>,
    config: Config,
    kind: NetKind,
    space: ColourSpace,
    /// Whether the noisy pictures are made on the host.
    demosaics: bool,
}

/// Makes batches of a dataset for a network, as [`Trainer`](crate::train::Trainer) does.
pub struct Sampler {
    source: Source,
    /// The pairs of one round, and those being made for the next.
    round: Option<(u64, Arc<PictureSet>)>,
    coming: Option<(u64, JoinHandle<PictureSet>)>,
}

impl Sampler {
    /// Checks that the data, the network and the settings suit each other.
    pub fn new(data: &Dataset, net: &Net, config: &Config) -> Result<Self> {
        let config = config.suited_to(net)?;
        let (kind, space) = (net.kind(), net.manifest().colour_space);
        if data.files() < 2 {
            return Err(TrainError::data("training needs two pictures or pairs at least, since one is held out"));
        }
        data.check_for(net)?;
        let demosaics = kind == NetKind::Linear && !data.is_paired();
        let source = Source { set: data.set.clone(), config, kind, space, demosaics };
        Ok(Self { source, round: None, coming: None })
    }

    /// The settings, as suited to the network.
    pub(crate) fn config(&self) -> &Config {
        &self.source.config
    }

    /// The batch of a step, made on the host.
    pub fn training(&mut self, step: u64, device: &Device) -> Batch {
        let set = self.set(step);
        Batch::new(&HostBatch::new(&set, self.recipes(&set, step), self.source.kind, self.source.side()), device)
    }

    /// Batches from the held-out pictures, the same at every call and for every seed.
    pub fn validation(&self, device: &Device) -> Vec<Batch> {
        self.held_out().iter().map(|batch| Batch::new(batch, device)).collect()
    }

    pub(in crate::train) fn held_out(&self) -> Vec<HostBatch> {
        let source = &self.source;
        let batch = |index| {
            let mut rng = generator(0, Stream::HeldOut, index);
            let mut recipes = source.draw(&source.set, true, source.config.batch, &mut rng);
            let pairs = source
                .demosaics
                .then(|| demosaiced::pairs(&source.set, &recipes, source.side(), source.config.demosaiced));
            if let Some(pairs) = &pairs {
                recipes = pairs.patches.iter().map(|patch| source.recipe(patch, &mut rng)).collect();
            }
            HostBatch::new(pairs.as_ref().unwrap_or(&source.set), recipes, source.kind, source.side())
        };
        (0..HELD_OUT_BATCHES).into_par_iter().map(batch).collect()
    }

    /// The set that a step's crops come from.
    pub(in crate::train) fn set(&mut self, step: u64) -> Arc<PictureSet> {
        let round = step / STEPS_PER_ROUND;
        match &self.round {
            _ if !self.source.demosaics => return self.source.set.clone(),
            Some((held, set)) if *held == round => return set.clone(),
            _ => {}
        }
        let made = self.coming.take().filter(|(coming, _)| *coming == round).and_then(|(_, thread)| thread.join().ok());
        let set = Arc::new(made.unwrap_or_else(|| self.source.round(round)));
        if (round + 1) * STEPS_PER_ROUND < self.source.config.steps {
            let source = self.source.clone();
            // Where no thread can be had, the round is made when it is needed.
            self.coming = std::thread::Builder::new()
                .spawn(move || source.round(round + 1))
                .ok()
                .map(|thread| (round + 1, thread));
        }
        self.round.insert((round, set)).1.clone()
    }

    pub(in crate::train) fn recipes(&self, set: &PictureSet, step: u64) -> Vec<Recipe> {
        let (source, batch) = (&self.source, self.source.config.batch);
        let mut rng = generator(source.config.seed, Stream::Steps, step);
        if !source.demosaics {
            return source.draw(set, false, batch, &mut rng);
        }
        let first = (step % (STEPS_PER_ROUND / USES)) as usize * batch;
        set.patches[first..first + batch].iter().map(|patch| source.recipe(patch, &mut rng)).collect()
    }
}

impl std::fmt::Debug for Sampler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sampler").field("kind", &self.source.kind).finish_non_exhaustive()
    }
}

fn generator(seed: u64, stream: Stream, index: u64) -> StdRng {
    StdRng::from_seed(bytemuck::cast([seed, stream as u64, index, 0].map(u64::to_le_bytes)))
}

impl Source {
    fn side(&self) -> usize {
        self.config.crop * self.kind.cell_side()
    }

    fn round(&self, round: u64) -> PictureSet {
        let mut rng = generator(self.config.seed, Stream::Rounds, round);
        let recipes = self.draw(&self.set, false, self.config.batch * (STEPS_PER_ROUND / USES) as usize, &mut rng);
        demosaiced::pairs(&self.set, &recipes, self.side(), self.config.demosaiced)
    }

    fn draw(&self, set: &PictureSet, held_out: bool, count: usize, rng: &mut StdRng) -> Vec<Recipe> {
        let patches: Vec<&Patch> = set.patches.iter().filter(|patch| patch.held_out == held_out).collect();
        (0..count).map(|_| self.recipe(patches[rng.random_range(0..patches.len() as u32) as usize], rng)).collect()
    }

    fn recipe(&self, patch: &Patch, rng: &mut StdRng) -> Recipe {
        let recipe = match patch.twin_pattern() {
            Some(pattern) => super::in_colours(self.crop_of_pair(patch, pattern, rng), patch, self.space),
            None => staging::stage(patch, self.side(), &self.config, rng),
        };
        // A linear network's sensor is chosen when its crop is exposed.
        let faults = if self.demosaics { recipe.faults } else { recipe.faults.on(self.kind) };
        Recipe { cell: self.kind.cell_side() as u32, faults, ..recipe }
    }

    /// A crop that begins with a whole cell, and may be mirrored. Turning would make rows of columns.
    fn crop_of_pair(&self, patch: &Patch, pattern: Pattern, rng: &mut StdRng) -> Recipe {
        let (side, mut recipe) = (self.side() as u32, Recipe::plain(patch));
        // Crops begin at `first` and every `period` after it. A mirrored one begins `back` before their far edge.
        let (first, period, back) = match self.kind {
            NetKind::Bayer => (0, 2, 0),
            NetKind::XTrans => {
                // A patch is mirrored about its outermost pixels, and X-Trans is symmetric about the third of a
                // cell and every third from there.
                let [left, top] = pattern.phase.map(|phase| (8 - phase as u32) % 6);
                let corner = top * recipe.stride + left;
                (recipe.first, recipe.partner) = (recipe.first + corner, recipe.partner + corner);
                [recipe.width, recipe.height] =
                    [recipe.width - left, recipe.height - top].map(|length| (length - 1) / 3 * 3 + 1);
                (4, 6, 2)
            }
            _ => (0, 2, 1),
        };
        let mut axis = |length: u32| {
            let start = first + period * rng.random_range(0..=length.saturating_sub(first + side) / period);
            if bernoulli(rng, 0.5) { (start as f32, 1.0) } else { ((start + side - back) as f32, -1.0) }
        };
        let ((left, across), (top, down)) = (axis(recipe.width), axis(recipe.height));
        Recipe { x: Ramp { start: left, across, down: 0.0 }, y: Ramp { start: top, across: 0.0, down }, ..recipe }
    }
}
