//! The batches that each kind of network is given.

use rawburn::train::{Batch, Config, Dataset, Evaluation, Sampler, Trainable, Trainer};
use rawburn::{BackendKind, Cpu, Denoiser, Net, NetKind, Options, XTrans};

use super::raws::pairs;
use super::{DRAWN, small_config, small_net};
use crate::photos::fixtures::Scratch;
use crate::photos::fixtures::dng::{Dng, X_TRANS};
use crate::photos::fixtures::nets::x_trans_demosaic;

fn batch(data: &Dataset, net: &Net, config: &Config, step: u64) -> Batch {
    Sampler::new(data, net, config).unwrap().training(step, &Trainable::cpu_device())
}

fn values(batch: Batch) -> [Vec<f32>; 2] {
    [batch.noisy, batch.clean].map(|tensor| tensor.try_into_vec_as().unwrap())
}

/// The mean difference between each site of an X-Trans batch and that colour of the clean pixel there.
fn x_trans_mismatch(data: &Dataset, net: &Net, config: &Config) -> f32 {
    let (batch, cells, side) = (batch(data, net, config, 0), config.crop, 6 * config.crop);
    assert_eq!(
        [batch.noisy.dims(), batch.clean.dims()],
        [[config.batch, 36, cells, cells], [config.batch, 3, side, side]]
    );
    let ([sites, pixels], colours) = (values(batch), XTrans::STANDARD.colours());
    let error = |(at, site): (usize, &f32)| {
        let (member, plane, y, x) = (at / (side * side), at / (cells * cells) % 36, at / cells % cells, at % cells);
        let colour = usize::from(colours[plane / 6][plane % 6]);
        (site - pixels[((member * 3 + colour) * side + 6 * y + plane / 6) * side + 6 * x + plane % 6]).abs()
    };
    sites.iter().enumerate().map(error).sum::<f32>() / sites.len() as f32
}

/// The X-Trans pattern from another corner.
fn shifted(right: usize, down: usize) -> String {
    (0..36).map(|at| char::from(X_TRANS.as_bytes()[(at / 6 + down) % 6 * 6 + (at + right) % 6])).collect()
}

#[test]
fn x_trans_crops_of_pictures_record_each_sites_own_colour_with_noise() {
    let Some(net) = x_trans_demosaic() else { return };
    let mut config = small_config(1);
    (config.batch, config.crop, config.noise.hot_pixels) = (8, 5, 0.0);
    let [quiet, noisy] = [1e7, 100.0].map(|electrons| {
        config.noise.full_scale = [electrons; 2];
        x_trans_mismatch(&DRAWN, &net, &config)
    });
    assert!(quiet < 3e-4 && noisy > 0.01, "{quiet} and {noisy}");
}

#[test]
fn x_trans_crops_of_pairs_hold_recorded_sites_alone_at_every_phase_and_past_the_edges() {
    let Some(net) = x_trans_demosaic() else { return };
    for (right, down, crop) in [(0, 0, 4), (1, 0, 20), (2, 4, 4), (3, 1, 20), (4, 2, 4), (5, 5, 20)] {
        // Each colour has two levels. What a demosaic fills in lies between them.
        let (folder, pattern) = (Scratch::new(), shifted(right, down));
        let light = |x: usize, y: usize| {
            [0.1, 0.3, 0.5].map(|level| level + if (x * x + y * y * y) % 7 < 3 { 0.05 } else { 0.0 })
        };
        let file = Dng { light: &light, pattern: &pattern, ..Default::default() }.bytes();
        for name in ["clean/a.dng", "clean/b.dng", "noisy/a.dng", "noisy/b.dng"] {
            folder.write(name, &file);
        }
        let mut config = small_config(1);
        (config.batch, config.crop) = (8, crop);
        let data = Dataset::open(folder.path(), &config).unwrap();
        assert!(x_trans_mismatch(&data, &net, &config) < 1e-4);
        let [sites, _] = values(batch(&data, &net, &config, 0));
        for (at, site) in sites.into_iter().enumerate() {
            let level = 0.1 + 0.2 * f32::from(XTrans::STANDARD.colours().as_flattened()[at / (crop * crop) % 36]);
            assert!(((site - level - 0.025).abs() - 0.025).abs() < 5e-4, "{site} for {level} at {right}, {down}");
        }
    }
}

#[test]
fn the_crop_and_the_pairs_must_suit_the_network() {
    let Some(net) = x_trans_demosaic() else { return };
    assert_eq!([&net, &Net::shipped(), &small_net(NetKind::Linear)].map(|net| Config::for_net(net).crop), [32, 96, 96]);
    let deep = rawburn::RandomNet::new(NetKind::Bayer).widths(&[1; 7]).build().unwrap();
    assert_eq!(Config::for_net(&deep).crop, 128);
    let folder = pairs("RGGB", 500.0);
    let crop = |text: &[u8]| Config::open_for(folder.write("run.toml", text), &net).unwrap().crop;
    assert_eq!([crop(b"steps = 5"), crop(b"crop = 96")], [32, 96]);

    let mut config = small_config(1);
    let error = Sampler::new(&Dataset::open(folder.path(), &config).unwrap(), &net, &config).unwrap_err();
    assert!(error.to_string().contains("Bayer pairs need a linear network or one for their own"), "{error}");
    (config.batch, config.crop) = (128, 96);
    let error = Sampler::new(&DRAWN, &net, &config).unwrap_err();
    assert!(error.to_string().contains("cells of 6 x 6 pixels"), "{error}");
}

#[test]
fn the_linear_model_takes_every_crop_that_the_first_release_took() {
    let (net, mut config) = (Net::shipped_linear(), small_config(1));
    for (crop, side) in [(16, 32), (32, 32), (48, 64)] {
        config.crop = crop;
        assert_eq!(batch(&DRAWN, &net, &config, 0).noisy.dims(), [config.batch, 3, side, side]);
    }
    config.crop = 24;
    assert!(Sampler::new(&DRAWN, &net, &config).unwrap_err().to_string().contains("a multiple of 32"));
    config.crop = 16;
    let mut trainer = Trainer::new(&net, &DRAWN, &config, &Options::new().backend(BackendKind::Cpu)).unwrap();
    assert!(trainer.validate().unwrap() > 10.0);
}

#[test]
fn an_answer_that_lost_its_border_is_held_to_the_middle() {
    let batch = batch(&DRAWN, &small_net(NetKind::Bayer), &small_config(1), 0);
    let loss = |first| batch.loss(batch.clean.clone().narrow(2, first, 10).narrow(3, 1, 14)).into_scalar::<f32>();
    assert!((loss(3) - 1e-5_f32.ln()).abs() < 1e-3 && loss(0) > loss(3) + 1.0, "{} and {}", loss(3), loss(0));
}

#[test]
fn an_x_trans_network_is_scored_on_the_right_phase_of_pictures_and_pairs() {
    let Some(net) = x_trans_demosaic() else { return };
    let net = net.clone().with_manifest(net.manifest().clone().with_scale(1.0)).unwrap();
    let models = [Denoiser::<Cpu>::new(&net).unwrap()];
    // This network is exact on one flat colour, and only if it is told which sites are which.
    let folder = Scratch::new();
    for index in 0..4 {
        let pattern = shifted(index, 2 * index + 1);
        let file = Dng { light: &|_, _| [0.3, 0.4, 0.15], pattern: &pattern, ..Default::default() };
        ["clean", "noisy"].iter().for_each(|side| drop(folder.write(format!("{side}/{index}.dng"), &file.bytes())));
    }
    for (path, least) in [(folder.path().to_owned(), 70.0), (folder.path().join("clean"), 40.0)] {
        let data = Dataset::open(path, &small_config(1)).unwrap();
        let evaluation = Evaluation::run(&data, &models, None).unwrap();
        assert!(evaluation.scores()[1].psnr > least, "{:?}", evaluation.scores());
    }
}

/// Stored checkpoints resume on these very batches.
#[test]
fn a_seed_gives_the_batches_that_it_gave_in_the_first_release() {
    let paired = Dataset::open(pairs("GRBG", 500.0).path(), &small_config(1)).unwrap();
    let mut config = small_config(1);
    (config.batch, config.seed) = (16, 5);
    let cases =
        [(&*DRAWN, NetKind::Bayer), (&DRAWN, NetKind::Linear), (&paired, NetKind::Bayer), (&paired, NetKind::Linear)];
    let sums = cases.map(|(data, kind)| {
        let weighed = |(at, value): (usize, f32)| f64::from(value) * (1 + at * at % 7) as f64;
        values(batch(data, &small_net(kind), &config, 3))
            .map(|values| values.into_iter().enumerate().map(weighed).sum::<f64>())
    });
    let then = [[569.903, 1582.228], [333.763, 304.171], [1972.378, 5283.950], [1883.175, 1891.213]];
    // The clean frame of a pair is demosaiced by whichever network ships.
    let limits = [[1e-4; 2], [1e-4; 2], [1e-4, 1e-2], [1e-4, 1e-2]];
    let all = sums.as_flattened().iter().zip(then.as_flattened()).zip(limits.as_flattened());
    assert!(all.into_iter().all(|((now, then), limit)| (now / then - 1.0).abs() < *limit), "{sums:?}");
}
