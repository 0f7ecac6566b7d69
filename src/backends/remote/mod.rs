//! A device of another machine, through burn-remote. A tile is one custom operation: samples go, and pixels return.

pub(crate) mod endpoint;
mod engine;
mod keys;
mod link;
pub(crate) mod ops;

pub(crate) use engine::RemoteEngine;
pub(crate) use keys::Keys;
pub(crate) use link::Peer;
