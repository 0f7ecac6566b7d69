//! [`Evaluation`]: how well models denoise, by noise level.

mod metrics;
mod sheet;

use std::path::Path;

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde::Serialize;

use super::data::recipe::{Faults, Recipe};
use super::data::{Colours, Exposed, LINEAR_SENSOR, Patch, Pattern, expose_picture, in_colours};
use super::error::{Result, TrainError};
use super::{Dataset, Noise};
use crate::atomic::save_bytes;
use crate::colour::Matrix;
use crate::{Backend, Denoiser, NetKind, Request};
use metrics::Shown;

/// Electrons at white, of read noise and of row noise: about a full-frame camera at ISO 100, 1600, 12800 and 51200.
const LEVELS: [(&str, [f32; 3]); 4] = [
    ("base", [50_000.0, 4.0, 0.0]),
    ("light", [3000.0, 2.5, 0.1]),
    ("heavy", [400.0, 2.0, 0.15]),
    ("extreme", [100.0, 1.6, 0.2]),
];
/// Of those sensors: a white picture reaches half the white level in green.
const SRGB_TO_CAMERA: Matrix = Matrix([[0.165, 0.07, 0.015], [0.045, 0.37, 0.085], [0.009_375, 0.084_375, 0.218_75]]);
const EXPOSURE: f32 = 0.5;

/// A name, and the sensor for a seed.
type Level<'a> = (&'static str, Box<dyn Fn(u32) -> Faults + 'a>);

/// The means over all pictures, or over the patches of large ones, for one model at one level, in sRGB.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// `base`, `light`, `heavy`, `extreme` or `custom`; or `pairs`, for real noise.
    pub level: &'static str,
    /// The model's index, or `None` for the plain demosaic of what the first model was given.
    pub model: Option<usize>,
    /// In dB.
    pub psnr: f64,
    /// Of the luma, in a Gaussian window.
    pub ssim: f64,
}

/// Scores of models on a dataset, with a crop of each result.
#[derive(Debug)]
pub struct Evaluation {
    scores: Vec<Score>,
    /// For each level and some pictures: the plain demosaic, each model's result, and the clean picture.
    crops: Vec<Vec<Shown>>,
}

impl Evaluation {
    /// Exposes every picture on four sensors, and on one drawn from `custom` if that is given. Pairs are taken as they are.
    ///
    /// A Bayer or X-Trans network gets its own mosaic, and a linear one that X-Trans mosaic demosaiced. The noise is the
    /// same on every run.
    pub fn run<B: Backend>(data: &Dataset, models: &[Denoiser<B>], custom: Option<&Noise>) -> Result<Self> {
        if models.is_empty() {
            return Err(TrainError::config("there is no model to evaluate"));
        }
        models.iter().try_for_each(|model| data.check_for(model.net()))?;
        custom.map(Noise::check).transpose()?;
        let mut levels: Vec<Level> = Vec::new();
        for (name, [electrons, read, row]) in LEVELS {
            levels.push((name, Box::new(move |seed| Faults::plain(electrons, read, row, seed))));
        }
        if let Some(noise) = custom {
            levels.push(("custom", Box::new(|seed| noise.draw(&mut StdRng::seed_from_u64(seed.into()), EXPOSURE))));
        }
        if data.is_paired() {
            levels.truncate(1);
            levels[0].0 = "pairs";
        }
        let patches: Vec<&Patch> = data.set.patches.iter().filter(|patch| !patch.drawn).collect();
        let mut evaluation = Self { scores: Vec::new(), crops: Vec::new() };
        for (number, (level, faults)) in levels.iter().enumerate() {
            let of = |model| Score { level, model, psnr: 0.0, ssim: 0.0 };
            let mut scores: Vec<Score> = std::iter::once(None).chain((0..models.len()).map(Some)).map(of).collect();
            for (index, patch) in patches.iter().enumerate() {
                let mut results = results(data, patch, faults((index * LEVELS.len() + number) as u32), models)?;
                let clean = results.pop().expect("the clean picture comes last");
                for (score, result) in scores.iter_mut().zip(&results) {
                    score.psnr += result.psnr(&clean) / patches.len() as f64;
                    score.ssim += result.ssim(&clean) / patches.len() as f64;
                }
                if index % patches.len().div_ceil(sheet::PICTURES) == 0 {
                    evaluation.crops.push(results.iter().chain([&clean]).map(sheet::crop).collect());
                }
            }
            evaluation.scores.append(&mut scores);
        }
        Ok(evaluation)
    }

    /// Level by level: the plain demosaic's, then each model's.
    pub fn scores(&self) -> &[Score] {
        &self.scores
    }

    /// Writes a PNG of crops. Its rows go through the levels, and its columns are the plain demosaic, each model, and
    /// the clean picture.
    pub fn save_sheet(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(save_bytes(&sheet::png(&self.crops), path.as_ref())?)
    }
}

/// The plain demosaic, each model's result, and the clean picture.
fn results<B: Backend>(data: &Dataset, patch: &Patch, faults: Faults, models: &[Denoiser<B>]) -> Result<Vec<Shown>> {
    let (width, height) = (patch.width, patch.height);
    let mut recipe = Recipe { faults, ..Recipe::plain(patch) };
    if matches!(patch.colours, Colours::Srgb { .. }) {
        recipe.to_network = SRGB_TO_CAMERA.into();
        recipe.to_display = SRGB_TO_CAMERA.inverse().expect("the camera's rows differ").into();
    }
    let (mut results, mut truth) = (Vec::new(), None);
    for model in models {
        let kind = model.net().kind();
        let sensor = if kind == NetKind::Linear { LINEAR_SENSOR } else { kind };
        let Exposed { mut noisy, clean, pattern } = expose_picture(&data.set, &recipe, [width, height], sensor);
        if truth.is_none() {
            results.push(Shown::new(&noisy, width, recipe.to_display.into()));
            truth = Some(Shown::new(&clean, width, recipe.to_display.into()));
        }
        let own = in_colours(
            Recipe { to_network: Matrix::diagonal([1.0; 3]).into(), ..recipe },
            patch,
            model.net().manifest().colour_space,
        );
        noisy.iter_mut().for_each(|pixel| *pixel = Matrix::from(own.to_network).apply(*pixel));
        let pattern = Pattern { kind, ..patch.twin_pattern().unwrap_or(pattern) };
        let samples = pattern.samples(&noisy, width);
        let answer: Vec<f32> = model.denoise(&pattern.frame(&samples, [width, height])?, &Request::new())?;
        results.push(Shown::new(answer.as_chunks().0, width, own.to_display.into()));
    }
    results.extend(truth);
    Ok(results)
}
