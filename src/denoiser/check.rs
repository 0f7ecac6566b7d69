//! Comparing a backend with ndarray, layer by layer.

use serde::Serialize;

use super::{Denoiser, Options};
use crate::backends::{Engine, Host, Planes, Probe, Watcher, contain};
use crate::{Backend, DeviceError, Error, Info, Net};

/// How a backend's layers compare with ndarray's on the check tile.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What was checked.
    pub engine: Info,
    /// The largest error that counts as right in this precision.
    pub limit: f32,
    /// Each layer in order. On a GPU, `pixels` comes last: the whole way from samples to pixels.
    pub layers: Vec<LayerCheck>,
    /// The name of the first that is past the limit. Later ones inherit its error.
    pub first_wrong: Option<String>,
}

/// How one layer compares.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LayerCheck {
    /// The name of its 3x3 convolution.
    pub name: String,
    /// The largest difference, as a share of the layer's peak. It is infinite if a value is not finite.
    pub error: f32,
}

fn maps(engine: &dyn Engine, input: &Planes) -> Result<Vec<Planes>, DeviceError> {
    let mut maps = Vec::new();
    let output = engine.run(input, Some(Watcher::Maps(&mut |_, map| maps.push(map))))?;
    maps.push(output);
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
            let probe = tier.probe.clone().map_or_else(|| Probe::new(net).map(Into::into), Ok)?;
            let (expected, actual) = (maps(&Host::reference(net)?, &probe.input)?, maps(&*tier.engine, &probe.input)?);
            let errors = actual.iter().zip(&expected).map(|(actual, expected)| actual.error_from(expected));
            let named =
                net.layers().iter().zip(errors).map(|(layer, error)| LayerCheck { name: layer.name.clone(), error });
            let pixels = tier.probe.as_ref().map(|probe| match probe.run(&tier.engine) {
                Err(DeviceError::NotFinite) => Ok(f32::INFINITY),
                other => other,
            });
            Ok(named.chain(pixels.transpose()?.map(|error| LayerCheck { name: "pixels".into(), error })).collect())
        };
        let layers: Vec<LayerCheck> = self.core.in_pool(|| contain(compare))?;
        let limit = Probe::limit(engine.precision);
        let first_wrong = layers.iter().find(|layer| layer.error > limit).map(|layer| layer.name.clone());
        Ok(Check { engine, limit, layers, first_wrong })
    }
}
