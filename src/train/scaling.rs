//! The scales at which a network is trained.
//!
//! RawNIND's maps grow a millionfold from its first layer to its last, so neither f16 nor one rate would serve them all.
//! Burn's records of a [`Trainable`](super::Trainable) hold the rescaled weights, so this choice must never change.

use std::iter::repeat_n;
use std::ops::RangeInclusive;

use super::error::Result;
use crate::backends::autodiff::Body;
use crate::backends::{SelfTest, contain, peak};
use crate::graph::{Role, Scales};
use crate::{Cpu, Denoiser, Net, NetKind};

/// A network whose maps all peak in this range on the check tile is left as it is.
const SOUND_PEAKS: RangeInclusive<f32> = 1.0 / 16.0..=512.0;
/// Where any other network's peaks are put.
const TARGET_PEAK: f64 = 4.0;
/// Leaves f16 room for a picture that is harder than the check tile.
const LARGEST_F16_PEAK: f32 = 16_384.0;
/// The flat field on which an unknown scale is measured.
const GREY: f32 = 0.18;

pub struct Scaling {
    /// For each parameter.
    pub factors: Vec<f32>,
    pub head_factor: f32,
    pub scale: f32,
    pub fits_f16: bool,
}

pub fn scaling(net: &Net, body: &Body) -> Result<Scaling> {
    let (graph, program, peaks) = (net.graph(), net.program(), contain(|| SelfTest::new(net))?.bright_peaks);
    let scale = net.manifest().scale.map_or_else(|| measured_scale(net), Ok)?;
    let head_scale = if body.squares { scale.signum() * scale.abs().sqrt() } else { scale };
    let mut stored = program.steps.iter().filter(|step| step.role != Role::Last).map(|step| peaks[step.output]);
    let sound = SOUND_PEAKS.contains(&head_scale.abs()) && stored.all(|peak| SOUND_PEAKS.contains(&peak));
    // Weights alone can carry the scales only where every map goes from one convolution to the next.
    let is_chain =
        program.steps.iter().all(|step| step.residual.is_none() && ![Role::Node, Role::Store].contains(&step.role));
    let rescales = is_chain && !sound;

    let scales = Scales::choose(graph, program, |group| {
        let Some(conv) = group.conv.as_ref().filter(|_| rescales) else { return 1.0 };
        let wanted = match group.nodes.contains(&group.step.output) {
            _ if group.is_head() => f64::from(head_scale.abs()).recip(),
            true => TARGET_PEAK / f64::from(peaks[group.step.output]),
            false => 0.0,
        };
        // Without a wanted scale, rows get a norm near 1.
        let squares: f64 = conv.weights.iter().map(|&weight| f64::from(weight).powi(2)).sum();
        let rows = conv.outputs * if conv.transposed { conv.taps() } else { 1 };
        if wanted.is_normal() { wanted } else { (rows as f64 / squares).sqrt() }
    });
    let mut nodes: Vec<_> =
        program.steps.iter().flat_map(|step| step.nodes.iter().map(move |&id| (id, step))).collect();
    nodes.sort_by_key(|&(id, _)| id);
    let mut factors = Vec::new();
    for ((id, step), part) in nodes.into_iter().filter(|&(id, _)| graph.conv(id).is_some()).zip(&body.parts) {
        factors.extend(scales.weight_factors(graph, step, id).map(|factor| factor as f32));
        factors.extend(repeat_n(scales.of(id), part.biases.len()));
    }
    let head_factor = (f64::from(scales.of(graph.output())) * f64::from(head_scale)).recip() as f32;
    let held = &peaks[..peaks.len() - usize::from(body.squares)];
    Ok(Scaling { factors, head_factor, scale, fits_f16: is_chain || peak(held.iter().copied()) <= LARGEST_F16_PEAK })
}

/// The size of the answer to a grey field, with its sign. An untrained network has no mean to speak of, but has a size.
fn measured_scale(net: &Net) -> Result<f32> {
    if net.kind() == NetKind::Generic {
        return Ok(1.0);
    }
    let side = net.analysis().smallest_side.max(64).next_multiple_of(net.grid_cells());
    let answer = Denoiser::<Cpu>::new(net)?.infer(&vec![GREY; net.planes() * side * side], side, side)?;
    let mean = |of: fn(f64) -> f64| answer.iter().map(|&value| of(value.into())).sum::<f64>() / answer.len() as f64;
    let scale = mean(|value| value * value).sqrt().copysign(mean(|value| value)) as f32 / GREY;
    Ok(if scale.is_normal() { scale } else { 1.0 })
}
