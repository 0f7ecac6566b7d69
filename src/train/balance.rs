//! Brings a network's maps to about the same size.
//!
//! RawNIND's maps grow a millionfold from its first layer to its last, so neither f16 nor one rate would serve them all.
//! Every operator commutes with a positive factor, and a power of two changes no mantissa, so this is undone exactly.

use std::iter::repeat_n;
use std::ops::RangeInclusive;

use super::error::Result;
use super::layout::Part;
use crate::backends::{Probe, contain};
use crate::net::Conv;
use crate::{Cpu, Denoiser, Net};

/// A network whose maps all peak in this range on the check tile is left as it is.
const SOUND_PEAKS: RangeInclusive<f32> = 1.0 / 16.0..=512.0;
/// Where any other network's peaks are put.
const TARGET_PEAK: f64 = 4.0;
/// The flat field on which an unknown scale is measured.
const GREY: f32 = 0.18;

pub struct Balance {
    /// For each parameter.
    pub factors: Vec<f32>,
    pub head_factor: f32,
    pub scale: f32,
}

pub fn balance(net: &Net, parts: &[Part]) -> Result<Balance> {
    let peaks = contain(|| Probe::new(net))?.peaks;
    let scale = net.manifest().scale.map_or_else(|| measured_scale(net), Ok)?;
    let head_scale = if net.root() { scale.signum() * scale.abs().sqrt() } else { scale };
    let sound = peaks.iter().chain([&head_scale.abs()]).all(|peak| SOUND_PEAKS.contains(peak));

    let (mut factors, mut parts) = (Vec::new(), parts.iter());
    // Takes each input channel's scale, and gives each output channel's. Without a wanted one, rows get a norm near 1.
    let mut rescale = |conv: &Conv, inputs: &[f64], wanted: Option<f64>| {
        let per_weight = || inputs.iter().flat_map(|&scale| repeat_n(scale, conv.side * conv.side)).cycle();
        let squares: f64 =
            conv.weights.iter().zip(per_weight()).map(|(&w, scale)| (f64::from(w) / scale).powi(2)).sum();
        let rows = conv.outputs * if conv.side == 2 { 4 } else { 1 };
        let wanted = wanted.filter(|wanted| wanted.is_normal()).unwrap_or((rows as f64 / squares).sqrt());
        let output = if sound || !wanted.is_normal() { 1.0 } else { wanted.log2().round().clamp(-60.0, 60.0).exp2() };
        factors.extend(per_weight().take(conv.weights.len()).map(|input| (output / input) as f32));
        factors.extend(repeat_n(output as f32, parts.next().map_or(0, |part| part.biases.len())));
        vec![output; conv.outputs]
    };
    let (mut map, mut skips) = (vec![1.0; net.kind().planes()], Vec::new());
    for (index, layer) in net.layers().iter().enumerate() {
        if let Some(up) = &layer.up {
            map = [rescale(up, &map, None), skips.pop().expect("as many layers pool as merge")].concat();
        }
        map = rescale(&layer.conv, &map, peaks.get(index + 1).map(|&peak| TARGET_PEAK / f64::from(peak)));
        skips.extend(layer.pool.then(|| map.clone()));
        if let Some(head) = &layer.head {
            map = rescale(head, &map, Some(f64::from(head_scale.abs()).recip()));
        }
    }
    Ok(Balance { factors, head_factor: (map[0] * f64::from(head_scale)).recip() as f32, scale })
}

/// The size of the answer to a grey field, with its sign. An untrained network has no mean to speak of, but has a size.
fn measured_scale(net: &Net) -> Result<f32> {
    let side = 64_usize.next_multiple_of(net.grid_cells());
    let answer = Denoiser::<Cpu>::new(net)?.infer(&vec![GREY; net.kind().planes() * side * side], side, side)?;
    let mean = |of: fn(f64) -> f64| answer.iter().map(|&value| of(value.into())).sum::<f64>() / answer.len() as f64;
    let scale = mean(|value| value * value).sqrt().copysign(mean(|value| value)) as f32 / GREY;
    Ok(if scale.is_normal() { scale } else { 1.0 })
}
