//! The faults of real sensors, lenses and scenes that settings add to crops, each measured in the batches.

use std::sync::LazyLock;

use rawburn::NetKind;
use rawburn::train::{Config, Dataset, Sampler, Trainable, Trainer};

use super::{DRAWN, cpu, fused, small_config, small_net};
use crate::photos::fixtures::dng::{Dng, LINEAR};
use crate::photos::fixtures::{Scratch, grey};

const CELLS: usize = 32;
const SIDE: usize = 2 * CELLS;

/// Raws of one grey, whose crops keep their camera's colours.
static GREY: LazyLock<Dataset> = LazyLock::new(|| raws(&|_, _| grey(0.4)));

fn raws(light: &dyn Fn(usize, usize) -> [f32; 3]) -> Dataset {
    let folder = Scratch::new();
    let file = Dng { light, pattern: LINEAR, ..Dng::default() }.bytes();
    ["a.dng", "b.dng"].iter().for_each(|name| drop(folder.write(name, &file)));
    Dataset::open(folder.path(), &small_config(1)).unwrap()
}

/// A Bayer crop: its four planes of noisy sites, and its three of clean pixels.
struct Crop {
    sites: Vec<f32>,
    pixels: Vec<f32>,
}

impl Crop {
    fn clean(&self, colour: usize) -> &[f32] {
        &self.pixels[colour * SIDE * SIDE..][..SIDE * SIDE]
    }

    /// The clean light and the noise at each site of a plane.
    fn plane(&self, plane: usize) -> impl Iterator<Item = (f64, f64)> {
        (0..CELLS * CELLS).map(move |at| {
            let clean = self.clean(plane.div_ceil(2))[(at / CELLS * 2 + plane / 2) * SIDE + at % CELLS * 2 + plane % 2];
            (clean.into(), (self.sites[plane * CELLS * CELLS + at] - clean).into())
        })
    }
}

/// Crops on a sensor with shot and read noise alone, but for these settings.
fn crops(data: &Dataset, electrons: f32, read: f32, settings: &str) -> Vec<Crop> {
    let text = format!(
        "batch = 32\ncrop = {CELLS}\n{settings}\nnoise.full_scale = [{electrons}, {electrons}]\nnoise.read = [{read}, {read}]
        noise.row = [0, 0]\nnoise.column = [0, 0]\nnoise.quantum = [0.001, 0.001]\nnoise.heavy_tails = 0
        noise.hot_pixels = 0\nnoise.clipped_black = 0\nnoise.clipped_white = 0"
    );
    let mut sampler = Sampler::new(data, &small_net(NetKind::Bayer), &Config::from_toml(&text).unwrap()).unwrap();
    let batch = sampler.training(0, &Trainable::cpu_device());
    let [sites, pixels]: [Vec<f32>; 2] = [batch.noisy, batch.clean].map(|tensor| tensor.try_into_vec_as().unwrap());
    let pairs = sites.chunks(SIDE * SIDE).zip(pixels.chunks(3 * SIDE * SIDE));
    pairs.map(|(sites, pixels)| Crop { sites: sites.into(), pixels: pixels.into() }).collect()
}

/// The noise of every site, over the deviation that it should have.
fn standard_noise(electrons: f32, read: f32, settings: &str) -> Vec<f64> {
    let crops = crops(&GREY, electrons, read, settings);
    let (electrons, read) = (f64::from(electrons), f64::from(read));
    let sites = crops.iter().flat_map(|crop| (0..4).flat_map(|plane| crop.plane(plane)));
    sites.map(|(light, noise)| noise * electrons / (light * electrons + read * read).sqrt()).collect()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

#[test]
fn tukey_lambda_read_noise_keeps_its_deviation_and_has_the_tails_of_its_shape() {
    // The kurtosis of the logistic law, of nearly the normal one, and of the uniform one.
    for (lambda, kurtosis) in [(-0.24, 8.0..f64::MAX), (0.0, 3.9..4.5), (0.14, 2.9..3.1), (1.0, 1.75..1.85)] {
        let noise = standard_noise(1e4, 500.0, &format!("noise.tukey = 1\nnoise.tukey_lambda = [{lambda}, {lambda}]"));
        let [first, second, fourth] = [1, 2, 4].map(|power| mean(noise.iter().map(|value| value.powi(power))));
        assert!(first.abs() < 0.012 && (second - 1.0).abs() < 0.05, "{lambda}: {first} and {second}");
        assert!(kurtosis.contains(&(fourth / (second * second))), "{lambda}: {}", fourth / (second * second));
    }
}

#[test]
fn correlated_noise_keeps_its_variance_and_is_shared_with_neighbours() {
    for (chance, shared) in [(0, -0.02..0.02), (1, 0.12..0.4)] {
        let noise = standard_noise(2000.0, 3.0, &format!("noise.correlated = {chance}"));
        let [variance, next, far] = [0, 1, 8].map(|step| mean(noise.iter().zip(&noise[step..]).map(|(a, b)| a * b)));
        assert!(
            (variance - 1.0).abs() < 0.03 && shared.contains(&next) && far.abs() < 0.02,
            "{variance}, {next}, {far}"
        );
    }
}

#[test]
fn unequal_greens_lie_evenly_about_the_clean_green() {
    let mut widest = 0.0_f64;
    for crop in crops(&GREY, 1e7, 0.01, "noise.unequal_greens = 1") {
        let [red, first, second, blue] =
            [0, 1, 2, 3].map(|plane| mean(crop.plane(plane).map(|(light, noise)| noise / light)));
        assert!([red, first + second, blue].iter().all(|off| off.abs() < 2e-3), "{red}, {first}, {second}, {blue}");
        widest = widest.max((first - second).abs());
    }
    assert!((0.03..0.041).contains(&widest), "{widest}");
}

#[test]
fn fringes_colour_the_edges_of_a_grey_scene() {
    let checks = raws(&|x, y| [if (x / 8 + y / 8) % 2 == 0 { 0.1 } else { 0.4 }; 3]);
    let [plain, fringed] = ["", "fringes = 1"].map(|settings| {
        let tint = |crop: &Crop| {
            mean(crop.clean(0).iter().zip(crop.clean(1)).map(|(red, green)| f64::from(red / green - 1.0).abs()))
        };
        mean(crops(&checks, 1e7, 0.01, settings).iter().map(tint))
    });
    assert!(plain < 1e-4 && fringed > 0.05, "{plain} and {fringed}");
}

#[test]
fn pure_colours_leave_bright_pixels_with_nothing_in_one_colour() {
    let [plain, pure] = ["", "pure_colours = 1"].map(|settings| {
        let is_pure = |crop: &Crop, at: usize| {
            let pixel = [0, 1, 2].map(|colour| crop.clean(colour)[at]);
            f64::from(pixel.contains(&0.0) && pixel.iter().any(|&value| value > 0.01))
        };
        mean(crops(&DRAWN, 1e4, 2.0, settings).iter().map(|crop| mean((0..SIDE * SIDE).map(|at| is_pure(crop, at)))))
    });
    assert!(plain < 0.01 && pure > 0.1, "{plain} and {pure}");
}

#[test]
fn stars_are_points_from_just_above_the_noise_and_are_in_the_clean_crop_too() {
    let mut peaks = Vec::new();
    for crop in crops(&GREY, 400.0, 2.0, "stars = 1") {
        let green = crop.clean(1);
        for at in (0..SIDE * SIDE).filter(|at| [at % SIDE, at / SIDE].iter().all(|place| (4..SIDE - 4).contains(place)))
        {
            let sky = green[at - 4].min(green[at + 4]);
            let height = (green[at] - sky) * 400.0 / (sky * 400.0 + 4.0).sqrt();
            if height > 0.5 && [at - 1, at + 1, at - SIDE, at + SIDE].iter().all(|&near| green[near] < green[at]) {
                peaks.push(height);
            }
        }
    }
    peaks.sort_by(f32::total_cmp);
    assert!(peaks.len() > 40 && peaks[0] < 2.0 && (20.0..50.0).contains(&peaks[peaks.len() - 1]), "{peaks:?}");
}

#[test]
fn the_device_makes_the_hosts_batch_with_every_fault() {
    let Some(fused) = fused() else { return };
    let mut config = small_config(1);
    (config.batch, config.fringes, config.pure_colours, config.stars) = (8, 1.0, 0.5, 0.5);
    (config.noise.tukey, config.noise.correlated, config.noise.unequal_greens) = (1.0, 1.0, 1.0);
    let [host, device] = [cpu(), fused].map(|options| {
        let mut trainer = Trainer::new(&small_net(NetKind::Bayer), &DRAWN, &config, &options).unwrap();
        std::iter::from_fn(|| trainer.advance().unwrap()).find_map(|report| report.loss).unwrap()
    });
    assert!((host - device).abs() < 0.01, "{host} and {device}");
}
