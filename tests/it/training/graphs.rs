//! Training graphs that are no plain U-Net.

use rawburn::nn::{self, ConvConfig, GatedBlockConfig};
use rawburn::train::{Trainable, Trainer};
use rawburn::{Net, NetKind, Options};

use super::{DRAWN, cpu, distance, finish, fused, reference, small_config, tensors};
use crate::graphs::from_text;

/// A gated block at each of two levels. An X-Trans one works on 2x2 cells inside.
fn gated(kind: NetKind) -> Net {
    let (device, inner) = (nn::cpu_device(), if kind == NetKind::XTrans { 3 } else { 1 });
    let conv = |channels| ConvConfig::new(channels).with_bias(false);
    let net = nn::trace(kind.planes(), |x| {
        let x = conv([kind.planes(), 8 * inner * inner]).init(&device).forward(x.signed_root()).pixel_shuffle(inner);
        let skip = GatedBlockConfig::new(8).init(&device).forward(x);
        let low = conv([8, 12]).with_kernel(2).with_stride(2).init(&device).forward(skip.clone());
        let low = GatedBlockConfig::new(12).init(&device).forward(low);
        let up = conv([12, 8]).with_kernel(2).with_stride(2).with_transposed(true).init(&device).forward(low);
        let head = conv([8, 3 * kind.cell_side().pow(2)]).with_kernel(inner).with_stride(inner);
        head.init(&device).forward(up + skip).pixel_shuffle(kind.cell_side()).signed_square()
    });
    net.unwrap().with_random_weights(1)
}

#[test]
fn gated_networks_of_every_kind_learn_from_random_weights() {
    for options in std::iter::once(cpu()).chain(fused()) {
        for kind in [NetKind::Bayer, NetKind::Linear, NetKind::XTrans] {
            let mut config = small_config(30);
            config.rate = 0.08;
            let mut trainer = Trainer::new(&gated(kind), &DRAWN, &config, &options).unwrap();
            let [before, after] = finish(&mut trainer);
            assert!(trainer.is_fused() && after > before + 3.0, "{trainer:?}, {kind}: from {before} to {after} dB");
            assert_eq!(trainer.net().unwrap().kind(), kind);
        }
    }
}

#[test]
fn steps_on_the_kernels_are_those_of_burns_operations_for_x_trans_and_for_an_unpadded_network() {
    let weights =
        |seed| format!("{:?}", crate::support::noise(81, seed).iter().map(|it| it / 13.0).collect::<Vec<_>>());
    let [v, w] = [1, 2].map(|seed| weights(seed).replace('[', "{").replace(']', "}"));
    let unpadded = from_text(&format!(
        "<float[3,3,3,3] v = {v}, float[3,3,3,3] w = {w}> {{ a = Conv(x, v) b = Tanh(a) y = Conv(b, w) }}"
    ));
    for net in std::iter::once(gated(NetKind::XTrans)).chain(unpadded) {
        let mut config = small_config(2);
        (config.batch, config.rate) = (3, 0.002);
        let run = |options: &Options| {
            let mut trainer = Trainer::new(&net, &DRAWN, &config, options).unwrap();
            let (scores, after) = (finish(&mut trainer), tensors(&trainer.net().unwrap()));
            let learnt = tensors(&net).into_iter().filter(|(name, _)| name.ends_with(".weight"));
            let moves = learnt
                .flat_map(|(name, before)| after[&name].iter().zip(before).map(|(a, b)| a - b).collect::<Vec<_>>());
            (scores, moves.collect::<Vec<f32>>())
        };
        let (wanted, expected) = run(&reference());
        for (options, limit) in std::iter::once((cpu(), 2e-3)).chain(fused().map(|fused| (fused, 0.08))) {
            let (scores, moves) = run(&options);
            assert!(scores.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 0.02), "{scores:?} and {wanted:?}");
            assert!(distance(&moves, &expected) < limit, "{net:?}: {}", distance(&moves, &expected));
        }
    }
}

#[test]
fn any_graph_freezes_by_its_own_names_and_resumes_to_the_same_bits() {
    for kind in [NetKind::Bayer, NetKind::XTrans] {
        let (net, folder, mut config) = (gated(kind), tempfile::tempdir().unwrap(), small_config(4));
        (config.freeze, config.checkpoint_every) = (vec!["/Conv/1".into(), "conv.3.".into()], 2);
        let mut whole = Trainer::new(&net, &DRAWN, &config, &cpu()).unwrap();
        while whole.advance().unwrap().unwrap().step < 2 {}
        whole.save_checkpoint(folder.path().join("half")).unwrap();
        let start = rawburn::train::Checkpoint::open(folder.path().join("half")).unwrap().start().clone();
        let mut resumed = Trainer::new(&start, &DRAWN, &config, &cpu()).unwrap();
        resumed.load_checkpoint(folder.path().join("half")).unwrap();
        assert_eq!(finish(&mut resumed), finish(&mut whole));
        let (before, after) = (tensors(&net), tensors(&whole.net().unwrap()));
        assert_eq!(after, tensors(&resumed.net().unwrap()));
        let kept = before.keys().filter(|name| name.ends_with(".weight") && before[*name] == after[*name]);
        assert_eq!(kept.collect::<Vec<_>>(), ["conv.1.weight", "conv.3.weight"]);
    }
    let error = Trainable::new(&gated(NetKind::Bayer), &nn::cpu_device()).unwrap().frozen(&["con"]).unwrap_err();
    assert!(error.to_string().contains("the names are conv.0, conv.1"), "{error}");
}

#[test]
fn random_weights_follow_the_seed_and_keep_the_graph() {
    let net = gated(NetKind::Bayer);
    let [first, again, other] = [2, 2, 3].map(|seed| tensors(&net.with_random_weights(seed)));
    assert!(first == again && first != other && first.keys().eq(tensors(&net).keys()));
    assert_eq!(Net::shipped().with_random_weights(0).manifest().licence, None);
}
