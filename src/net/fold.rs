//! Rescales a network so that its maps and weights fit f16.
//!
//! Every operator commutes with a positive factor, so a map can be stored at any scale if the weights that read it
//! undo that. Powers of two change no bit of a mantissa.

use super::{Conv, Layer, Net, peak};

/// Where each map's peak is put: 128 times below f16's largest value, and 2^23 above its smallest normal one.
const TARGET_PEAK: f64 = 512.0;
/// No folded weight or bias is larger, which leaves room to add a few of them in f16.
const LARGEST_PARAMETER: f64 = 8192.0;
/// An estimated peak is at most this factor below the worst case.
const WORST_CASE_SLACK: f64 = 4.0;
/// Keeps a scale and its inverse normal in f32.
const LARGEST_EXPONENT: f64 = 126.0;

/// A network whose maps are stored at other scales.
pub(crate) struct Folded {
    /// Takes the rooted input times `scales[0]`. Its layer `i` gives the true output times `scales[i + 1]`.
    pub net: Net,
    /// Powers of two: one for the input, then one for each layer's activated 3x3 output.
    pub scales: Vec<f32>,
    /// The head's true output, before any squaring, over the folded one. Apply it in f32.
    pub output_factor: f32,
}

/// A stored map, as its readers see it.
#[derive(Clone, Copy)]
struct Map {
    channels: usize,
    /// At the true scale. Zero only if the map is zero for every input.
    peak: f64,
    scale: f64,
}

/// `peaks[0]` is the calibrated peak of the rooted input, and `peaks[i + 1]` that of layer `i`'s activated 3x3 output,
/// for every layer but the last. A peak that is zero or not finite is estimated, as are those of the other maps.
pub(crate) fn fold(net: &Net, peaks: &[f32]) -> Folded {
    assert_eq!(peaks.len(), net.layers().len(), "one peak for the input and for each layer but the last");
    let calibrated = |index: usize| peaks.get(index).map(|&peak| f64::from(peak)).filter(|peak| peak.is_normal());

    let peak = calibrated(0).unwrap_or(1.0);
    let mut map = Map { channels: net.kind().planes(), peak, scale: power_of_two((TARGET_PEAK / peak).log2().round()) };
    let mut scales = vec![map.scale as f32];
    let mut output_factor = 1.0;
    let mut skips = Vec::new();
    let mut layers = Vec::new();
    for (index, layer) in net.layers().iter().enumerate() {
        let mut sources = vec![map];
        let up = layer.up.as_ref().map(|up| {
            let (up, upsampled) = fold_conv(up, &sources, None);
            sources = [upsampled].into_iter().chain(skips.pop()).collect();
            up
        });
        let conv;
        (conv, map) = fold_conv(&layer.conv, &sources, calibrated(index + 1));
        scales.push(map.scale as f32);
        if layer.pool {
            skips.push(map);
        }
        let head = layer.head.as_ref().map(|head| {
            // Its output is never stored in f16, so the scale serves the weights: the largest comes to about 1.
            let scale = bounded_scale(head, &[map], 1.0 / largest_weight(head, &[map]));
            output_factor = scale.recip() as f32;
            rescale(head, &[map], scale)
        });
        layers.push(Layer { name: layer.name.clone(), up, conv, head, ..*layer });
    }
    Folded { net: Net { layers: layers.into(), ..net.clone() }, scales, output_factor }
}

fn fold_conv(conv: &Conv, sources: &[Map], calibrated: Option<f64>) -> (Conv, Map) {
    let peak = calibrated.unwrap_or_else(|| estimate_peak(conv, sources));
    let scale = bounded_scale(conv, sources, TARGET_PEAK / peak);
    (rescale(conv, sources, scale), Map { channels: conv.outputs, peak, scale })
}

/// The power of two nearest to `wanted`, or a lower one if a parameter would grow too large.
fn bounded_scale(conv: &Conv, sources: &[Map], wanted: f64) -> f64 {
    let largest = largest_weight(conv, sources).max(peak(conv.bias.iter().copied()).into());
    if largest == 0.0 {
        return 1.0;
    }
    power_of_two(wanted.log2().round().min((LARGEST_PARAMETER / largest).log2().floor()))
}

fn power_of_two(exponent: f64) -> f64 {
    2_f64.powi(exponent.clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT) as i32)
}

/// The weights with which one output reads each source.
fn runs<'a>(conv: &'a Conv, sources: &'a [Map], output: usize) -> impl Iterator<Item = (&'a [f32], &'a Map)> {
    let taps = conv.side * conv.side;
    sources.iter().scan(output * conv.inputs * taps, move |end, source| {
        let start = std::mem::replace(end, *end + source.channels * taps);
        Some((&conv.weights[start..*end], source))
    })
}

fn all_runs<'a>(conv: &'a Conv, sources: &'a [Map]) -> impl Iterator<Item = (&'a [f32], &'a Map)> {
    (0..conv.outputs).flat_map(move |output| runs(conv, sources, output))
}

/// What undoes a source's scale. Weights that only ever meet zeros are dropped, so that they cannot overflow.
fn undo(source: &Map) -> f64 {
    if source.peak == 0.0 { 0.0 } else { source.scale.recip() }
}

/// The largest folded weight, if the output were left at its true scale.
fn largest_weight(conv: &Conv, sources: &[Map]) -> f64 {
    let largest = |(weights, source): (&[f32], &Map)| f64::from(peak(weights.iter().copied())) * undo(source);
    all_runs(conv, sources).map(largest).fold(0.0, f64::max)
}

/// The peak if the inputs add up as unrelated values do, but not far below the peak if they all add up.
fn estimate_peak(conv: &Conv, sources: &[Map]) -> f64 {
    // Each output of a transposed convolution meets one of the four taps.
    let phases = if conv.side == 2 { 4 } else { 1 };
    let estimate = |output: usize, phase: usize| {
        let (mut sum, mut squares) = (0.0, 0.0);
        for (weights, source) in runs(conv, sources, output) {
            for weight in weights.iter().skip(phase).step_by(phases) {
                let term = f64::from(weight.abs()) * source.peak;
                sum += term;
                squares += term * term;
            }
        }
        f64::max(squares.sqrt(), sum / WORST_CASE_SLACK) + f64::from(conv.bias[output].abs())
    };
    (0..conv.outputs * phases).map(|index| estimate(index / phases, index % phases)).fold(0.0, f64::max)
}

fn rescale(conv: &Conv, sources: &[Map], scale: f64) -> Conv {
    fn times(values: &[f32], factor: f64) -> impl Iterator<Item = f32> {
        values.iter().map(move |&value| (f64::from(value) * factor) as f32)
    }
    let mut weights = Vec::with_capacity(conv.weights.len());
    for (run, source) in all_runs(conv, sources) {
        weights.extend(times(run, scale * undo(source)));
    }
    Conv { weights, bias: times(&conv.bias, scale).collect(), ..*conv }
}

#[cfg(test)]
mod tests;
