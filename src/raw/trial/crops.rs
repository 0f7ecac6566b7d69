//! Picks the parts of a photo that tell most about its denoising.

use rayon::prelude::*;

use crate::{
    Region,
    raw::{Photo, dng::Levels, raster::with_samples, statistics::quantile},
};

/// The side of a crop, where the photo has room for several: four across fit a laptop's screen at 100%.
const SIDE: usize = 336;

/// The photo is judged by the means of squares of this side, which hold whole patterns and a sixth of the noise.
const BLOCK: usize = 6;

/// Added to the light before its root is taken, so that the noise in black does not pass for detail.
const FLARE: f32 = 0.02;

/// A crop with more than this share of clipped blocks shows too little.
const MOST_CLIPPED: f32 = 0.1;

/// Shadows are among this share of the crops, the darkest; a smooth tone is among those above this other.
const SHADOWS: f32 = 0.15;
const TONES: f32 = 0.4;

#[derive(Clone, Copy)]
struct Candidate {
    region: Region,
    light: f32,
    roughness: f32,
    clipped: f32,
}

/// The crop with most detail, the shadow with most in it, and the smoothest tone, with their names. They do not
/// overlap where that can be helped.
pub fn pick(photo: &Photo) -> [(&'static str, Region); 3] {
    let mut all = candidates(photo);
    if all.iter().any(|crop| crop.clipped <= MOST_CLIPPED) {
        all.retain(|crop| crop.clipped <= MOST_CLIPPED);
    }
    let mut taken: Vec<Region> = Vec::new();
    let mut best = |lights: [f32; 2], sign: f32| {
        let apart: Vec<_> = all.iter().filter(|crop| !taken.iter().any(|&other| overlap(crop.region, other))).collect();
        let open = if apart.is_empty() { all.iter().collect() } else { apart };
        let [low, high] = lights.map(|share| quantile(open.iter().map(|crop| crop.light), share).unwrap_or(0.0));
        let rank = |crop: &Candidate| ((low..=high).contains(&crop.light), sign * crop.roughness);
        let order = |a: (bool, f32), b: (bool, f32)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1));
        let best = open.into_iter().max_by(|a, b| order(rank(a), rank(b))).expect("a photo has at least one crop");
        taken.push(best.region);
        best.region
    };
    [
        ("detail", best([0.0, 1.0], 1.0)),
        ("shadow", best([0.0, SHADOWS], 1.0)),
        ("smooth tone", best([TONES, 1.0], -1.0)),
    ]
}

fn overlap(a: Region, b: Region) -> bool {
    a.x.abs_diff(b.x) < a.width && a.y.abs_diff(b.y) < a.height
}

/// Squares a quarter of their side apart, within the part that the camera means to be shown.
fn candidates(photo: &Photo) -> Vec<Candidate> {
    let shown = photo.default_crop().unwrap_or(photo.raster.shape.whole());
    let (across, down) = (shown.width / BLOCK, shown.height / BLOCK);
    let side = (across.min(down) / 2).min(SIDE / BLOCK);
    if side < 3 {
        return vec![Candidate { region: shown, light: 0.0, roughness: 0.0, clipped: 0.0 }];
    }
    let block = |at: usize| measure_block(photo, shown.x + at % across * BLOCK, shown.y + at / across * BLOCK);
    let blocks: Vec<(f32, bool)> = (0..across * down).into_par_iter().with_min_len(across).map(block).collect();
    let starts = |len: usize| (0..=len - side).step_by(side.div_ceil(4));
    let corners: Vec<_> = starts(down).flat_map(|y| starts(across).map(move |x| (x, y))).collect();
    let judge = |&(x, y): &(usize, usize)| {
        let (mut light, mut roughness, mut clipped) = (0.0, 0.0, 0.0);
        for at in (y + 1..y + side - 1).flat_map(|y| y * across + x + 1..y * across + x + side - 1) {
            let around: f32 = [at - 1, at + 1, at - across, at + across].iter().map(|&at| blocks[at].0).sum();
            // Its root makes texture all over count for more than one strong edge.
            roughness += (blocks[at].0 - around / 4.0).abs().sqrt();
            (light, clipped) = (light + blocks[at].0, clipped + f32::from(u8::from(blocks[at].1)));
        }
        let region =
            Region { x: shown.x + x * BLOCK, y: shown.y + y * BLOCK, width: side * BLOCK, height: side * BLOCK };
        Candidate { region, light, roughness, clipped: clipped / (side - 2).pow(2) as f32 }
    };
    corners.par_iter().map(judge).collect()
}

/// The root of a block's light, and whether any of it is clipped.
fn measure_block(photo: &Photo, x: usize, top: usize) -> (f32, bool) {
    let (shape, mut sum, mut is_clipped) = (photo.raster.shape, 0.0, false);
    with_samples!(&photo.raster.samples, samples => for y in top..top + BLOCK {
        for at in x * shape.channels..(x + BLOCK) * shape.channels {
            let count = Into::into(samples[y * shape.row_len() + at]);
            let share = photo.levels.normalise(Levels::slot(shape.channels, y, at), count);
            sum += share;
            is_clipped |= photo.clipping.rows[y] && share >= photo.clipping.shares[photo.filter.plane(at, y)];
        }
    });
    ((sum / (BLOCK * BLOCK * shape.channels) as f32 + FLARE).max(0.0).sqrt(), is_clipped)
}
