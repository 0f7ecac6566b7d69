//! A trial that needs no camera file: a drawn scene, exposed onto a noisy sensor and denoised.

mod scene;

use std::{
    io::{self, Cursor},
    path::{Path, PathBuf},
    time::Instant,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rand_distr::{Poisson, StandardNormal};
use rayon::prelude::*;
use scene::{HEIGHT, WIDTH};

use super::{
    Denoised, Format, Photo, Settings,
    colour::{D65, Matrix, srgb_curve},
    error::{RawError, Result},
    filter::describe_mosaic,
    output,
    raster::{Count, Dimensions},
    tiff::{Directory, Value, Writer, kind, tag},
};
use crate::{Backend, Denoiser};

const BLACK: u16 = 1024;
const WHITE: u16 = 16383;

/// Electrons at white and of read noise: about a full-frame camera at ISO 25600.
const FULL_SCALE: f32 = 200.0;
const READ_NOISE: f32 = 1.8;

/// A typical sensor's answer to each of sRGB's primaries. The sums of its rows are its answer to white.
const SRGB_TO_CAMERA: Matrix = Matrix([[0.33, 0.14, 0.03], [0.09, 0.74, 0.17], [0.02, 0.17, 0.44]]);

/// What [`demo`] made and measured.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Demo {
    /// The noisy Bayer DNG.
    pub noisy: PathBuf,
    /// The denoised DNG.
    pub denoised: PathBuf,
    /// The before/after PNG.
    pub comparison: PathBuf,
    /// The size of the picture.
    pub pixels: usize,
    /// The time taken to denoise it in memory.
    pub seconds: f64,
    /// The PSNR of a plain demosaic against the drawn scene, in sRGB, in dB.
    pub psnr_before: f64,
    /// The PSNR of the result.
    pub psnr_after: f64,
}

/// Makes a noisy raw of a drawn scene, denoises it with a Bayer network, and writes both with a before/after picture.
pub fn demo<B: Backend>(denoiser: &Denoiser<B>, folder: impl AsRef<Path>) -> Result<Demo> {
    let [noisy, denoised, comparison] =
        ["demo.dng", "demo-denoised.dng", "demo-compare.png"].map(|name| folder.as_ref().join(name));
    let truth: Vec<_> = (0..WIDTH * HEIGHT).into_par_iter().map(|at| scene::pixel(at % WIDTH, at / WIDTH)).collect();
    let bytes = bayer_dng(&expose(&truth)).map_err(|cause| RawError::Write { path: noisy.clone(), cause })?;
    let photo = Photo::from_bytes(&bytes)?;
    let started = Instant::now();
    let picture = photo.denoise(denoiser, &Settings::new())?;
    let seconds = started.elapsed().as_secs_f64();
    output::save_bytes(&bytes, &noisy)?;
    picture.save(&denoised, Format::Dng)?;
    picture.save_comparison(&photo, &comparison)?;
    let (psnr_before, psnr_after) = (psnr(&photo.plain(picture.region)?, &truth), psnr(&picture, &truth));
    Ok(Demo { noisy, denoised, comparison, pixels: truth.len(), seconds, psnr_before, psnr_after })
}

/// The counts of an RGGB sensor, the same on every run.
fn expose(truth: &[[f32; 3]]) -> Vec<u16> {
    let mut rng = StdRng::seed_from_u64(1);
    let count = |(at, &light): (usize, &[f32; 3])| {
        let expected = SRGB_TO_CAMERA.apply(light)[at % 2 + at / WIDTH % 2] * FULL_SCALE;
        let caught = Poisson::new(expected).map_or(0.0, |shot| rng.sample(shot));
        let electrons = caught + READ_NOISE * rng.sample::<f32, _>(StandardNormal);
        u16::nearest(f32::from(BLACK) + electrons / FULL_SCALE * f32::from(WHITE - BLACK)).min(WHITE)
    };
    truth.iter().enumerate().map(count).collect()
}

fn bayer_dng(counts: &[u16]) -> io::Result<Vec<u8>> {
    let mut writer = Writer::new(Cursor::new(Vec::new()))?;
    let bytes: Vec<u8> = counts.iter().flat_map(|count| count.to_le_bytes()).collect();
    let mut root =
        Directory::image(Dimensions { width: WIDTH, height: HEIGHT, channels: 1 }, 16, tag::MOSAIC, tag::UNCOMPRESSED);
    root.set_strips(HEIGHT, &[(writer.data(&bytes)?, bytes.len())]);
    describe_mosaic(&mut root, 2, vec![0, 1, 1, 2]);
    for (tag, name) in [(tag::MAKE, "Rawburn"), (tag::MODEL, "Demo"), (tag::UNIQUE_MODEL, "Rawburn Demo")] {
        root.set(tag, Value::text(name));
    }
    for (tag, value) in [(tag::BLACK, BLACK), (tag::WHITE, WHITE), (tag::ORIENTATION, 1), (tag::ILLUMINANT_1, D65)] {
        root.set_short(tag, value);
    }
    root.set(tag::DNG_VERSION, Value::bytes([1, 4, 0, 0]));
    root.set(tag::COLOUR_MATRIX_1, SRGB_TO_CAMERA.after(Matrix::xyz_to_srgb()).to_value());
    root.set(tag::AS_SHOT_NEUTRAL, Value::fractions(kind::RATIONAL, SRGB_TO_CAMERA.apply([1.0; 3]).map(f64::from)));
    Ok(writer.finish(&root)?.into_inner())
}

fn psnr(picture: &Denoised, truth: &[[f32; 3]]) -> f64 {
    let view = output::View::new(picture, picture.shown);
    let shown = |linear: f32| f64::from(srgb_curve(linear.clamp(0.0, 1.0)));
    let pairs =
        truth.iter().enumerate().flat_map(|(at, &light)| view.pixel(at % WIDTH, at / WIDTH).into_iter().zip(light));
    let squares: f64 = pairs.map(|(got, light)| (shown(got) - shown(light)).powi(2)).sum();
    -10.0 * (squares / (3 * truth.len()) as f64).log10()
}
