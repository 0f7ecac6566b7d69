//! A graph whose weights lie in the parameters of a Burn module, as build.rs writes one.

use std::collections::{BTreeMap, HashSet};

use prost::bytes::Bytes;

use super::{ModelError, Net, onnx};

/// A module's parameters by their paths, as little-endian f32.
pub(crate) type Parameters = BTreeMap<String, Bytes>;

/// Reads an ONNX graph whose tensors name, as their external data, the parameters that held their values.
///
/// Parameters that began alike cannot be told apart, so they must still be alike. One that no tensor names stands among
/// the initializers, and must be unchanged.
pub(crate) fn read_linked(graph: &'static [u8], parameters: &Parameters, name: &str) -> Result<Net, ModelError> {
    let mut model = onnx::decode(Bytes::from_static(graph))?;
    let (graph, mut linked) = (model.graph.get_or_insert_default(), HashSet::new());
    for tensor in graph.tensors_mut().filter(|tensor| !tensor.external_data.is_empty()) {
        let names: Vec<String> = tensor.external_data.drain(..).map(|entry| entry.value).collect();
        let values = parameters.get(&names[0]);
        if names.iter().any(|name| parameters.get(name) != values) {
            return Err(ModelError::invalid(format!("the parameters {names:?} were imported as one, and now differ")));
        }
        let lacking = || ModelError::invalid(format!("the module has no parameter {:?}", names[0]));
        tensor.raw_data = values.ok_or_else(lacking)?.clone();
        linked.extend(names);
    }
    for (name, values) in parameters.iter().filter(|(name, _)| !linked.contains(*name)) {
        if !graph.initializer.iter().any(|fixed| fixed.name == *name && fixed.raw_data == *values) {
            return Err(ModelError::invalid(format!("the parameter {name:?} is a constant, and has changed")));
        }
    }
    onnx::read(&model, Some(name), None)
}
