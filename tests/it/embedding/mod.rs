//! The library inside other programs.

mod failures;
mod images;
mod interactive;
#[cfg(all(feature = "cli", unix))]
mod marker;
mod tensors;

use rawburn::{Net, NetKind, RandomNet, Request};

fn small_net(kind: NetKind) -> Net {
    RandomNet::new(kind).widths(&[4, 8]).build().unwrap()
}

fn unit_gain() -> Request {
    Request::new().gain(1.0)
}
