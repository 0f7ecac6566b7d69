use super::*;
use crate::backends::remote::ops::Order;
use crate::backends::{Encoding, Format};
use crate::{BackendKind, NetKind, RandomNet};

fn cache() -> ModelCache {
    ModelCache::new(Options::new().backend(BackendKind::Cpu))
}

fn model(seed: u64) -> Vec<u8> {
    RandomNet::new(NetKind::Bayer).widths(&[4]).seed(seed).build().unwrap().to_onnx()
}

#[test]
fn an_order_past_its_bounds_is_refused_by_name() {
    let denoiser = cache().open(&model(0)).unwrap();
    let encoding = Encoding { format: Format::U16, channels: 3, scale: 1000.0, offset: 0.0, max: 65535.0 };
    let (black, scale) = ([0.0; 4], [1.0; 4]);
    let sound = || Order {
        model: [0; 32],
        width: 16,
        height: 8,
        format: Format::U8,
        black,
        scale,
        rows: 2..4,
        columns: 0..5,
        encoding,
    };
    assert_eq!(handlers::run(&denoiser, &sound(), &[1; 128]).unwrap().len(), 2 * 5 * 3 * 2);
    let cases = [
        (Order { width: 8194, ..sound() }, "the limit is 8192"),
        (Order { width: usize::MAX, height: usize::MAX, ..sound() }, "the limit is 8192"),
        (Order { format: Format::F32, ..sound() }, "512 are due"),
        (Order { width: 128, height: 1, ..sound() }, "sides run from 2"),
        (Order { rows: 0..usize::MAX, ..sound() }, "is not a part of"),
        (Order { columns: 3..3, ..sound() }, "is not a part of"),
        (Order { scale: [f32::INFINITY; 4], ..sound() }, "not finite"),
        (Order { encoding: Encoding { channels: 4, ..encoding }, ..sound() }, "neither planar nor RGB"),
    ];
    for (order, cause) in cases {
        let error = handlers::run(&denoiser, &order, &[1; 128]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_longest_unused_network_makes_way_for_a_fifth() {
    let (cache, models) = (cache(), [0, 1, 2, 3, 4].map(model));
    for index in [0, 1, 2, 3, 0, 4] {
        cache.open(&models[index]).unwrap();
    }
    assert_eq!(models.map(|model| cache.find(&blake3::hash(&model).into()).is_some()), [true, false, true, true, true]);
    assert!(matches!(cache.open(b"no model"), Err(Error::Model(_))));
}

#[test]
fn a_short_token_serves_on_loopback_alone() {
    let check = |token, address: &str| check_strength(token, address.parse().unwrap()).is_ok();
    assert!(check("short", "127.0.0.1:1") && check("short", "[::1]:1") && check("sixteen letters!", "0.0.0.0:1"));
    assert!(!check("fifteen letters", "0.0.0.0:1") && !check("short                ", "[::]:1"));
}
