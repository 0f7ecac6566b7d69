//! The scales themselves. The integration tests run them on the f16 kernels.

use super::*;
use crate::backends::SelfTest;
use crate::graph::{Net, NetKind, RandomNet, UNet};

fn random(gain: f32) -> Net {
    RandomNet::new(NetKind::Bayer).widths(&[6, 10, 8]).root(true).gain(gain).build().unwrap()
}

/// The largest rescaled weight or bias of each convolution.
fn largest_parameters(net: &Net, scales: &Scales) -> Vec<f32> {
    let (graph, steps) = (net.graph(), &net.program().steps);
    let convs = steps
        .iter()
        .flat_map(|step| step.nodes.iter().filter(|&&id| graph.conv(id).is_some()).map(move |&id| (step, id)));
    convs
        .map(|(step, id)| scales.conv(graph, step, id))
        .map(|conv| peak(conv.weights.iter().chain(&conv.bias).copied()))
        .collect()
}

#[test]
fn every_stored_map_peaks_near_512_wherever_the_gain_lies() {
    for (layer, gain) in [(0, 1.0), (1, 1e6), (6, 1e-9), (9, 3e9), (12, -1e12)] {
        let mut unet = UNet::of(&random(1.0)).unwrap();
        unet.convs.iter_mut().for_each(|conv| conv.bias.fill(0.0));
        unet.convs[layer].weights.iter_mut().for_each(|weight| *weight *= gain);
        let net = Net::new(unet.graph().unwrap(), "gain").unwrap();
        let peaks = SelfTest::new(&net).unwrap().peaks;
        let scales = Scales::for_f16(net.graph(), net.program(), &peaks);
        for id in net.program().steps.iter().flat_map(Step::writes) {
            assert!((64.0..725.0).contains(&(peaks[id] * scales.of(id))), "node {id} with a gain at {layer}");
            assert_eq!(scales.of(id).to_bits() << 9, 0, "a power of two");
        }
    }
}

#[test]
fn parameters_fit_f16_whatever_the_peaks() {
    for (net, peak) in [1.0, 1e9]
        .map(random)
        .iter()
        .flat_map(|net| [0.0, 1e-12, 1.0, 1e12, f32::NAN, f32::INFINITY].map(|peak| (net, peak)))
    {
        let scales = Scales::for_f16(net.graph(), net.program(), &vec![peak; net.graph().nodes().len()]);
        let largest = largest_parameters(net, &scales);
        assert!(largest.iter().all(|&value| value > 0.0 && value <= 8192.0), "{peak}: {largest:?}");
    }
}

#[test]
fn a_dead_branch_does_not_disturb_the_skip_beside_it() {
    let mut unet = UNet::of(&random(1.0)).unwrap();
    unet.convs[9].weights.fill(0.0);
    unet.convs[9].bias.fill(0.0);
    unet.convs[..2].iter_mut().for_each(|conv| conv.weights.iter_mut().for_each(|weight| *weight *= 1e-6));
    unet.convs.iter_mut().for_each(|conv| conv.bias.fill(0.0));
    let net = Net::new(unet.graph().unwrap(), "dead").unwrap();
    let peaks = SelfTest::new(&net).unwrap().peaks;
    let scales = Scales::for_f16(net.graph(), net.program(), &peaks);
    let merge = net.program().steps.iter().rfind(|step| step.role == Role::Merge).unwrap();
    assert!(peaks[merge.output] * scales.of(merge.output) > 64.0);
}
