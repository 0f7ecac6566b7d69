//! Raws as data: pairs, clean frames, and frames to fit a sensor's noise on.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rand_distr::{Poisson, StandardNormal};
use rawburn::raw::Photo;
use rawburn::train::{Dataset, Noise, Sampler, SensorNoise, TrainError, Trainable, Trainer};
use rawburn::{Net, NetKind};

use super::{cpu, finish, fused, small_config, small_net};
use crate::photos::fixtures::dng::{Dng, X_TRANS};
use crate::photos::fixtures::{Rgb, Scratch, noisy, seen};

/// Smooth, with a different course in each colour.
fn waves(x: usize, y: usize) -> Rgb {
    seen(
        [(7.0, 11.0), (13.0, -9.0), (-8.0, 6.0)]
            .map(|(across, down)| 0.2 + 0.15 * (x as f32 / across + y as f32 / down).sin()),
    )
}

/// Three pairs, whose clean frames are a stop brighter.
pub(super) fn pairs(pattern: &str, electrons: f32) -> Scratch {
    let folder = Scratch::new();
    for (index, name) in ["a", "b c", "d"].into_iter().enumerate() {
        let clean = |x, y| waves(x + 100 * index, y).map(|value| 2.0 * value);
        let rough = |x, y| noisy(waves(x + 100 * index, y), electrons, x, y + 100 * index);
        folder.write(format!("Clean/{name}.dng"), &Dng { light: &clean, pattern, ..Dng::default() }.bytes());
        folder.write(
            format!("noisy/{}.DNG", name.to_uppercase()),
            &Dng { light: &rough, pattern, ..Dng::default() }.bytes(),
        );
    }
    folder
}

#[test]
fn raw_pairs_train_both_kinds_of_network() {
    for (pattern, kind) in [("GBRG", NetKind::Bayer), (X_TRANS, NetKind::Linear)] {
        let (folder, config) = (pairs(pattern, 500.0), small_config(30));
        let data = Dataset::open(folder.path(), &config).unwrap();
        assert!(data.is_paired() && data.files() == 3 && data.skipped().is_empty(), "{:?}", data.skipped());
        for options in std::iter::once(cpu()).chain(fused()) {
            let mut trainer = Trainer::new(&small_net(kind), &data, &config, &options).unwrap();
            let [before, after] = finish(&mut trainer);
            assert!(after > before + 6.0, "{trainer:?}, {kind}: from {before} to {after} dB");
        }
    }
}

/// The mean difference between what a network is given at each site of some crops, and what it is to answer there.
fn mismatch(folder: &Scratch) -> f32 {
    let mut config = small_config(1);
    (config.batch, config.crop) = (16, 12);
    let data = Dataset::open(folder.path(), &config).unwrap();
    let batch = Sampler::new(&data, &small_net(NetKind::Bayer), &config).unwrap().training(0, &Trainable::cpu_device());
    let [sites, pixels]: [Vec<f32>; 2] = [batch.noisy, batch.clean].map(|tensor| tensor.try_into_vec_as().unwrap());
    let error = |(at, site): (usize, &f32)| {
        let (member, plane, y, x) = (at / 576, at / 144 % 4, at / 12 % 12, at % 12);
        (site - pixels[((member * 3 + plane.div_ceil(2)) * 24 + 2 * y + plane / 2) * 24 + 2 * x + plane % 2]).abs()
    };
    sites.iter().enumerate().map(error).sum::<f32>() / sites.len() as f32
}

#[test]
fn crops_of_pairs_are_aligned_and_equally_exposed_at_every_bayer_phase() {
    for pattern in ["RGGB", "GRBG", "GBRG", "BGGR"] {
        // A shift of one pixel would give 0.004.
        let mean = mismatch(&pairs(pattern, 1e9));
        assert!(mean < 0.001, "{pattern}: {mean}");
    }
}

#[test]
fn a_pair_agrees_whichever_of_its_frames_clips() {
    for brighter in ["clean", "noisy"] {
        let folder = Scratch::new();
        for (side, name) in ["clean", "noisy"].into_iter().flat_map(|side| [(side, "a"), (side, "b")]) {
            let exposure = if side == brighter { 3.5 } else { 1.0 };
            let light = |x: usize, _| [(exposure * 0.005 * x as f32).min(1.0); 3];
            folder.write(format!("{side}/{name}.dng"), &Dng { light: &light, ..Dng::default() }.bytes());
        }
        let mean = mismatch(&folder);
        assert!(mean < 0.003, "{brighter}: {mean}");
    }
}

#[test]
fn what_makes_no_pair_is_reported_and_passed_over() {
    let folder = pairs("RGGB", 500.0);
    let plain = Dng::default().bytes();
    for (name, twin) in [
        ("cut", plain[..plain.len() / 2].to_vec()),
        ("wider", Dng { width: 128, ..Dng::default() }.bytes()),
        ("dark", Dng { light: &|_, _| [0.001; 3], ..Dng::default() }.bytes()),
    ] {
        folder.write(format!("Clean/{name}.dng"), &plain);
        folder.write(format!("noisy/{name}.dng"), &twin);
    }
    folder.write("noisy/alone.dng", &plain);
    folder.write("noisy/developed.png", &plain);
    let data = Dataset::open(folder.path(), &small_config(1)).unwrap();
    assert_eq!((data.files(), data.skipped().len()), (3, 5), "{:?}", data.skipped());
    for (name, cause) in [
        ("alone", "no twin"),
        ("developed", "must be raws"),
        ("cut", "damaged"),
        ("wider", "another size"),
        ("dark", "as bright"),
    ] {
        let file = data.skipped().iter().find(|file| file.path.file_stem().unwrap() == name).unwrap();
        assert!(file.cause.contains(cause), "{file:?}");
    }
    let x_trans = Dataset::open(pairs(X_TRANS, 500.0).path(), &small_config(1)).unwrap();
    let error = Sampler::new(&x_trans, &small_net(NetKind::Bayer), &small_config(1)).unwrap_err();
    assert!(error.to_string().contains("X-Trans pairs need a linear network"), "{error}");
}

#[test]
fn clean_raws_get_noise_that_the_shipped_model_can_take_out() {
    let (folder, mut config) = (pairs("BGGR", 500.0), small_config(1));
    (config.crop, config.noise.full_scale, config.noise.clipped_white) = (16, [400.0; 2], 0.0);
    let data = Dataset::open(folder.path().join("Clean"), &config).unwrap();
    let Some(fused) = fused() else { return };
    let psnr = Trainer::new(&Net::shipped(), &data, &config, &fused).unwrap().validate().unwrap();
    assert!(!data.is_paired() && (28.0..45.0).contains(&psnr), "{psnr}");
}

/// A frame of a ramp from black, with a fine texture over a third of it, on a sensor with true shot noise.
fn frame(pattern: &str, full_scale: f64, read: f64, row: f64, brightest: f64) -> Photo {
    let light = |x: usize, y: usize| {
        let texture = if y % 192 < 64 { 0.3 * ((x * x + 3 * y) as f64).sin() } else { 0.0 };
        let mut rng = StdRng::seed_from_u64((y << 20 | x) as u64);
        let line: f64 = StdRng::seed_from_u64(!(y as u64)).sample(StandardNormal);
        [0.5, 1.0, 0.6].map(|share| {
            let expected = share * brightest * (x as f64 / 768.0).powi(3) * (1.0 + texture) * full_scale;
            let caught = Poisson::new(expected).map_or(0.0, |shot| rng.sample(shot));
            ((caught + read * (rng.sample::<f64, _>(StandardNormal) + row * line)) / full_scale) as f32
        })
    };
    Photo::from_bytes(&Dng { width: 768, height: 576, light: &light, pattern, ..Dng::default() }.bytes()).unwrap()
}

#[test]
fn a_fit_recovers_a_simulated_sensors_gain_and_read_noise_within_a_tenth() {
    let sensors = [
        ("RGGB", 300.0, 1.5, 0.0),
        ("GRBG", 2500.0, 3.0, 0.5),
        ("BGGR", 20_000.0, 8.0, 0.0),
        (X_TRANS, 900.0, 2.2, 0.0),
    ];
    let fits = sensors.map(|(pattern, full_scale, read, row)| {
        let fit = SensorNoise::fit(&frame(pattern, full_scale, read, row, 0.6)).unwrap();
        let ratios = [f64::from(fit.full_scale) / full_scale, f64::from(fit.read) / read];
        assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 0.1), "{fit:?} for {full_scale} and {read}");
        assert!((f64::from(fit.row) - row).abs() < 0.15 && fit.column < 0.2, "{fit:?} for rows of {row}");
        fit
    });
    let [low, high] = Noise::default().fitted_to(&fits).full_scale;
    assert!((200.0..300.0).contains(&low) && (20_000.0..30_000.0).contains(&high), "{low} to {high}");
}

#[test]
fn a_frame_that_cannot_show_its_noise_is_refused() {
    let grey = Dng { width: 400, height: 400, light: &|x, y| noisy([0.2; 3], 500.0, x, y), ..Dng::default() };
    let photos = [
        frame("RGGB", 300.0, 1.5, 0.0, 0.0),
        Photo::from_bytes(&grey.bytes()).unwrap(),
        Photo::from_bytes(&Dng::default().bytes()).unwrap(),
    ];
    for photo in photos {
        assert!(matches!(SensorNoise::fit(&photo), Err(TrainError::Data { .. })), "{:?}", SensorNoise::fit(&photo));
    }
}
