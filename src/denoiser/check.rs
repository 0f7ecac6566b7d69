//! Comparing a backend with ndarray, layer by layer.

use std::collections::HashMap;

use serde::Serialize;

use super::{Denoiser, Options};
use crate::backends::{Engine, Host, Planes, SelfTest, Watcher, contain};
use crate::graph::NodeId;
use crate::{Backend, DeviceError, Error, Info, Net, NetKind};

/// How a backend's layers compare with ndarray's on the check tile.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What was checked.
    pub engine: Info,
    /// The largest error that counts as right in this precision.
    pub limit: f32,
    /// Each fused step in order. On a GPU, `pixels` comes last: the whole way from samples to pixels.
    pub layers: Vec<LayerCheck>,
    /// The name of the first that is past the limit. Later ones inherit its error.
    pub first_wrong: Option<String>,
}

/// How one layer compares.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LayerCheck {
    /// The name of its convolution, or of the node that runs alone.
    pub name: String,
    /// The nodes that it computes. Every node is in one layer.
    pub nodes: Vec<String>,
    /// The largest difference, as a share of the layer's peak. It is infinite if a value is not finite.
    pub error: f32,
}

/// Every map that the engine stores, by its node.
fn maps(engine: &dyn Engine, net: &Net, input: &Planes) -> Result<HashMap<NodeId, Planes>, DeviceError> {
    let mut maps = HashMap::new();
    let output = engine.run(input, Some(Watcher::Maps(&mut |id, map| drop(maps.insert(id, map)))))?;
    maps.insert(net.graph().output(), output);
    Ok(maps)
}

impl<B: Backend> Denoiser<B> {
    /// Compares each layer of the backend that these options choose with ndarray.
    ///
    /// Unlike a new denoiser, this does not give up a device whose numbers are wrong: it says where they go wrong.
    pub fn check(net: &Net, options: &Options) -> Result<Check, Error> {
        Self::with_options(net, &Options { unchecked: true, ..options.clone() })?.compare()
    }

    pub(super) fn compare(&self) -> Result<Check, Error> {
        let (net, tier, engine) = (self.net(), self.core.fallback.current()?, self.info());
        let compare = || {
            let self_test = tier.self_test.clone().map_or_else(|| SelfTest::new(net).map(Into::into), Ok)?;
            let expected = maps(&Host::reference(net)?, net, &self_test.input)?;
            let actual = maps(&*tier.engine, net, &self_test.input)?;
            let named = tier.engine.program().unwrap_or(net.program()).steps.iter().map(|step| {
                let made = step.parts().filter(|part| !part.passes_on).map(|part| part.output).chain(step.pooled);
                let errors = made.map(|id| actual[&id].error_from(&expected[&id]));
                let (graph, error) = (net.graph(), errors.fold(0.0, f32::max));
                let mut nodes: Vec<String> =
                    step.parts().flat_map(|part| &part.nodes).map(|&id| graph[id].name.clone()).collect();
                nodes.dedup();
                LayerCheck { name: step.name(graph).into(), nodes, error }
            });
            let pixels = tier.self_test.as_ref().filter(|_| net.kind() != NetKind::Generic).map(|self_test| {
                match self_test.run(&tier.engine) {
                    Err(DeviceError::NotFinite) => Ok(f32::INFINITY),
                    other => other,
                }
            });
            Ok(named
                .chain(pixels.transpose()?.map(|error| LayerCheck { name: "pixels".into(), nodes: Vec::new(), error }))
                .collect())
        };
        let layers: Vec<LayerCheck> = self.core.in_pool(|| contain(compare))?;
        let limit = SelfTest::limit(engine.precision);
        let first_wrong = layers.iter().find(|layer| layer.error > limit).map(|layer| layer.name.clone());
        Ok(Check { engine, limit, layers, first_wrong })
    }
}
