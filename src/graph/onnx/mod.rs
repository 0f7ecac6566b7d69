//! ONNX in and out.

mod constant;
mod evaluate;
mod external;
mod flattened;
mod import;
mod node;
mod operators;
pub(super) mod proto;
mod repeat;
mod spatial;
mod translation;
mod view;
mod wire;
mod write;

use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;

use super::manifest::{MANIFEST_KEY, Stored};
use super::{ModelError, Net, limits};
pub(super) use wire::check_outline;
use wire::not_onnx;
pub(super) use write::model;

impl Net {
    /// Reads a network from the bytes of an ONNX file. If it has no manifest, it is named after its graph.
    ///
    /// # Errors
    /// If the bytes are damaged or past a limit, or a node is not one that the backends run. Weights in external data
    /// need [`open`](Self::open).
    pub fn from_onnx(bytes: &[u8]) -> Result<Self, ModelError> {
        limits::BYTES.check(bytes.len())?;
        read(&decode(Bytes::copy_from_slice(bytes))?, None, None)
    }

    /// Writes the network and its manifest as standard ONNX: opset 20, f32, with dynamic batch and sides.
    pub fn to_onnx(&self) -> Vec<u8> {
        write::model(self).encode_to_vec()
    }
}

pub(super) fn decode(bytes: Bytes) -> Result<proto::Model, ModelError> {
    wire::check(&bytes)?;
    proto::Model::decode(bytes).map_err(not_onnx)
}

/// Without a manifest the network is called `name`, or else what its graph is. External data lies beside `file`.
pub(super) fn read(model: &proto::Model, name: Option<&str>, file: Option<&Path>) -> Result<Net, ModelError> {
    let graph = model.graph.as_ref().ok_or_else(|| not_onnx("it has no graph"))?;
    // Writers put this after the graph, so a file that was cut just there would otherwise pass.
    let opset = model.opset_import.iter().find(|set| node::is_standard(set.domain()));
    let opset = opset.ok_or_else(|| not_onnx("it names no operator set"))?.version;
    let stored =
        Stored::read(model.metadata_props.iter().find(|entry| entry.key == MANIFEST_KEY).map(|entry| &entry.value))?;
    let name = name.into_iter().chain([graph.name.as_str()]).find(|name| !name.is_empty()).unwrap_or("unnamed");
    Net::new(import::import(graph, opset, file)?.simplified()?, name)?.with_stored(stored)
}

#[cfg(test)]
mod tests;
