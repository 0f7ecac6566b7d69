use half::f16;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Folded, fold};
use crate::net::{Conv, Layer, Net, NetKind, RandomNet};

fn magnitude(values: &[f32]) -> f64 {
    crate::net::peak(values.iter().copied()).into()
}

const SIDE: usize = 8;

/// Square planes, `[channel][y][x]`, and their side.
type Map = (Vec<f32>, usize);
/// How weights and maps are stored.
type Storage = fn(f32) -> f32;

fn exact(value: f32) -> f32 {
    value
}

fn half(value: f32) -> f32 {
    f16::from_f32(value).to_f32()
}

fn planes(channels: usize, side: usize, value: impl Fn(usize, usize, usize) -> f32) -> Map {
    ((0..channels * side * side).map(|i| value(i / (side * side), i / side % side, i % side)).collect(), side)
}

fn convolve(conv: &Conv, (values, side): &Map, store: Storage) -> Map {
    let (zoom, pad) = (if conv.side == 2 { 2 } else { 1 }, conv.side / 3);
    planes(conv.outputs, side * zoom, |output, y, x| {
        let taps = |at: usize| {
            let source = move |tap: usize| match zoom {
                2 => (tap == at % 2).then_some(at / 2),
                _ => (at + tap).checked_sub(pad).filter(|source| source < side),
            };
            (0..conv.side).filter_map(move |tap| Some((tap, source(tap)?)))
        };
        let mut sum = store(conv.bias[output]);
        for input in 0..conv.inputs {
            for ((ky, sy), (kx, sx)) in taps(y).flat_map(|row| taps(x).map(move |column| (row, column))) {
                sum += store(conv.weight(output, input, ky, kx)) * store(values[(input * side + sy) * side + sx]);
            }
        }
        sum
    })
}

/// The head's output, and the peaks of the input and of every layer.
fn run(net: &Net, input: &[f32], store: Storage) -> (Vec<f32>, Vec<f32>) {
    let mut map = (input.to_vec(), SIDE);
    let mut peaks = vec![magnitude(input) as f32];
    let mut skips: Vec<Map> = Vec::new();
    for layer in net.layers() {
        if let Some(up) = &layer.up {
            map = convolve(up, &map, store);
            map.0.extend(skips.pop().unwrap().0);
        }
        map = convolve(&layer.conv, &map, store);
        map.0.iter_mut().for_each(|value| *value = if *value < 0.0 { *value * layer.slope } else { *value });
        peaks.push(magnitude(&map.0) as f32);
        if layer.pool {
            skips.push(map.clone());
            let (values, side) = map;
            map = planes(layer.conv.outputs, side / 2, |channel, y, x| {
                let corner = (channel * side + 2 * y) * side + 2 * x;
                [0, 1, side, side + 1].map(|step| values[corner + step]).into_iter().fold(f32::MIN, f32::max)
            });
        }
        if let Some(head) = &layer.head {
            map = convolve(head, &map, store);
        }
    }
    (map.0, peaks)
}

fn noise(white: f32) -> Vec<f32> {
    let mut rng = StdRng::seed_from_u64(1);
    (0..4 * SIDE * SIDE).map(|_| rng.random::<f32>() * white).collect()
}

fn random() -> RandomNet {
    RandomNet::new(NetKind::Bayer).widths(&[6, 8, 12])
}

fn edited(net: &Net, edit: impl FnOnce(&mut [Layer])) -> Net {
    let mut layers = net.layers().to_vec();
    edit(&mut layers);
    Net::new(layers, net.kind(), net.root(), net.manifest().clone()).unwrap()
}

fn calibrated(net: &Net) -> Folded {
    fold(net, &run(net, &noise(1.0), exact).1[..net.layers().len()])
}

fn run_folded(folded: &Folded, input: &[f32], store: Storage) -> (Vec<f32>, Vec<f32>) {
    let scaled: Vec<_> = input.iter().map(|value| value * folded.scales[0]).collect();
    let (output, peaks) = run(&folded.net, &scaled, store);
    (output.iter().map(|value| value * folded.output_factor).collect(), peaks)
}

#[track_caller]
fn assert_holds_in_f16(net: &Net, folded: &Folded, input: &[f32]) {
    let (wanted, found) = (run(net, input, exact).0, run_folded(folded, input, half).0);
    let errors: Vec<_> = wanted.iter().zip(found).map(|(wanted, found)| wanted - found).collect();
    let share = magnitude(&errors) / magnitude(&wanted);
    assert!(share < 5e-3, "off by {share} of the peak");
}

#[test]
fn folding_changes_no_bit_of_the_result_and_puts_every_peak_near_512() {
    for gain in [1e-6, 1.0, 1e6, -3e9] {
        let net = random().gain(gain).build().unwrap();
        let folded = calibrated(&net);
        let (wanted, true_peaks) = run(&net, &noise(1.0), exact);
        let (found, peaks) = run_folded(&folded, &noise(1.0), exact);
        assert_eq!(found, wanted);
        assert_eq!(peaks, true_peaks.iter().zip(&folded.scales).map(|(peak, scale)| peak * scale).collect::<Vec<_>>());
        let (estimated, measured) = peaks.split_last().unwrap();
        assert!(measured.iter().all(|peak| (362.0..725.0).contains(peak)), "{peaks:?}");
        assert!((32.0..2900.0).contains(estimated), "{peaks:?}");
    }
}

#[test]
fn huge_gains_overflow_f16_unless_they_are_folded() {
    for gain in [1e6, -3e9] {
        let net = random().gain(gain).build().unwrap();
        assert!(!magnitude(&run(&net, &noise(1.0), half).0).is_finite());
        assert_holds_in_f16(&net, &calibrated(&net), &noise(1.0));
    }
}

#[test]
fn input_far_darker_or_brighter_than_the_calibration_holds() {
    let net = random().biases(false).gain(1e6).build().unwrap();
    for white in [1e-5, 20.0] {
        assert_holds_in_f16(&net, &calibrated(&net), &noise(white));
    }
}

#[test]
fn a_gain_in_the_head_or_in_a_transposed_convolution_holds() {
    for factor in [1e-9, 3e9] {
        let amplify = |conv: &mut Option<Conv>| conv.as_mut().unwrap().weights.iter_mut().for_each(|w| *w *= factor);
        let plain = random().biases(false).build().unwrap();
        for net in [edited(&plain, |layers| amplify(&mut layers[9].head)), edited(&plain, |l| amplify(&mut l[6].up))] {
            assert_holds_in_f16(&net, &calibrated(&net), &noise(1.0));
        }
    }
}

#[test]
fn a_dead_branch_does_not_disturb_the_skip_beside_it() {
    for gain in [1e-9, 1.0, 3e9] {
        let net = edited(&random().biases(false).gain(gain).build().unwrap(), |l| l[4].conv.weights.fill(0.0));
        assert_holds_in_f16(&net, &calibrated(&net), &noise(1.0));
    }
}

#[test]
fn peaks_that_are_zero_or_not_finite_are_estimated() {
    let net = random().widths(&[6, 8]).gain(1e6).build().unwrap();
    for peak in [0.0, f32::NAN, f32::INFINITY] {
        assert_holds_in_f16(&net, &fold(&net, &[peak; 6]), &noise(1.0));
    }
}

#[test]
fn parameters_fit_f16_whatever_the_peaks() {
    let net = random().build().unwrap();
    let folded = fold(&net, &[1.0, 1e-30, 1e30, 1e-38, 3e38, 1.0, 1e-20, 0.0, 1e20, 1e-20]);
    for conv in folded.net.layers().iter().flat_map(Layer::convs) {
        assert!(magnitude(&conv.weights).max(magnitude(&conv.bias)) <= 8192.0);
    }
    assert!(folded.scales.iter().chain([&folded.output_factor]).all(|scale| scale.is_normal()));
}
