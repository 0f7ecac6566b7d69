//! ONNX in and out.

mod census;
mod graph;
mod node;
mod proto;
mod tensor;
mod unet;
mod write;

use prost::Message;
use prost::bytes::Bytes;

use super::manifest::{MANIFEST_KEY, Stored};
use super::{Manifest, ModelError, Net, limits};
pub(super) use census::check_outline;

impl Net {
    /// Reads a U-Net from the bytes of an ONNX file. If it has no manifest, it is named after its graph.
    ///
    /// # Errors
    /// If the bytes are damaged or past a limit, or a node is not one that the backends run.
    pub fn from_onnx(bytes: &[u8]) -> Result<Self, ModelError> {
        limits::BYTES.check(bytes.len())?;
        read(Bytes::copy_from_slice(bytes), None)
    }

    /// Writes the network and its manifest as standard ONNX: opset 20, f32, with dynamic batch and sides.
    pub fn to_onnx(&self) -> Vec<u8> {
        write::model(self).encode_to_vec()
    }
}

/// Without a manifest the network is called `name`, or else what its graph is.
pub(super) fn read(bytes: Bytes, name: Option<&str>) -> Result<Net, ModelError> {
    census::check(&bytes)?;
    let model = proto::Model::decode(bytes).map_err(not_onnx)?;
    let graph = model.graph.as_ref().ok_or_else(|| not_onnx("it has no graph"))?;
    // Writers put this after the graph, so a file that was cut just there would otherwise pass.
    if model.opset_import.is_empty() {
        return Err(not_onnx("it names no operator set"));
    }
    let stored =
        Stored::read(model.metadata_props.iter().find(|entry| entry.key == MANIFEST_KEY).map(|entry| &entry.value))?;
    let unet = unet::recognise(&graph::Graph::new(graph)?)?;

    let name = name.into_iter().chain([graph.name.as_str()]).find(|name| !name.is_empty()).unwrap_or("unnamed");
    let manifest = Manifest::new(name, unet.kind.usual_colours()).updated(stored);
    Net::new(unet.layers, unet.kind, unet.root, manifest)
}

fn not_onnx(cause: impl std::fmt::Display) -> ModelError {
    ModelError::damaged(format!("it is not a whole ONNX file: {cause}"))
}

#[cfg(test)]
mod tests;
