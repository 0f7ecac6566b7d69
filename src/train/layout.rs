//! A network's parameters as one vector, at scales that suit an optimiser and f16.

use std::ops::Range;

use super::error::{Result, TrainError};
use super::scaling::{Scaling, scaling};
use crate::graph::{Conv, UNet};
use crate::{ModelError, Net};

/// One convolution's place among the parameters.
#[derive(Clone, Debug)]
pub struct Part {
    pub name: String,
    pub inputs: usize,
    pub outputs: usize,
    pub side: usize,
    /// `[outputs][inputs][side][side]`.
    pub weights: Range<usize>,
    /// Follows the weights. Empty if the network has no biases: one without them scales exactly, and must stay so.
    pub biases: Range<usize>,
}

pub struct Layout {
    net: Net,
    pub unet: UNet,
    /// The same without its signed root and its squaring.
    pub body: Net,
    /// In the order of execution.
    pub parts: Vec<Part>,
    /// The power of two that each parameter is held at.
    factors: Vec<f32>,
    /// Takes the head's output, before any squaring, to the scale of the input.
    pub head_factor: f32,
    /// The network's own output over its input.
    scale: f32,
}

impl Layout {
    pub fn new(net: &Net) -> Result<Self> {
        let unet = UNet::of(net).ok_or_else(|| {
            TrainError::config("this network is not a plain U-Net like the shipped ones, and only those can be trained")
        })?;
        let biased = unet.convs.iter().any(Conv::has_bias);
        let mut end = 0;
        let mut next = |count: usize| {
            end += count;
            end - count..end
        };
        let parts = unet.convs.iter().zip(UNet::names(unet.depth())).map(|(conv, name)| Part {
            name,
            inputs: conv.inputs,
            outputs: conv.outputs,
            side: conv.window[0].kernel,
            weights: next(conv.weights.len()),
            biases: next(if biased { conv.outputs } else { 0 }),
        });
        let parts: Vec<Part> = parts.collect();
        let Scaling { factors, head_factor, scale } = scaling(net, biased)?;
        let body = Net::new(UNet { root: false, ..unet.clone() }.graph()?, &net.manifest().name)?;
        Ok(Self { net: net.clone(), unet, body, parts, factors, head_factor, scale })
    }

    pub fn len(&self) -> usize {
        self.factors.len()
    }

    pub fn root(&self) -> bool {
        self.unet.root
    }

    /// The network as it came.
    pub fn start(&self) -> &Net {
        &self.net
    }

    /// The parameters that the network came with.
    pub fn parameters(&self) -> Vec<f32> {
        let own = self.unet.convs.iter().zip(&self.parts);
        let values = own.flat_map(|(conv, part)| conv.weights.iter().chain(&conv.bias[..part.biases.len()]));
        self.scaled(values)
    }

    /// From the network's own scale to that of training.
    pub fn scaled<'a>(&self, values: impl IntoIterator<Item = &'a f32>) -> Vec<f32> {
        values.into_iter().zip(&self.factors).map(|(value, factor)| value * factor).collect()
    }

    /// The reverse of [`scaled`](Self::scaled).
    pub fn unscaled(&self, parameters: &[f32]) -> Vec<f32> {
        parameters.iter().zip(&self.factors).map(|(value, factor)| value / factor).collect()
    }

    /// The network with these parameters, at its own scale, which its manifest now states.
    pub fn net(&self, parameters: &[f32]) -> Result<Net, ModelError> {
        if parameters.len() != self.len() {
            return Err(ModelError::invalid(format!("it has {} parameters, not {}", parameters.len(), self.len())));
        }
        let (mut unet, values) = (self.unet.clone(), self.unscaled(parameters));
        for (Conv { weights, bias, .. }, part) in unet.convs.iter_mut().zip(&self.parts) {
            for (value, at) in weights.iter_mut().chain(bias).zip(part.weights.start..part.biases.end) {
                *value = values[at];
            }
        }
        Net::new(unet.graph()?, "")?.with_manifest(self.net.manifest().clone().with_scale(self.scale))
    }

    /// For each part, whether one of the patterns names it.
    pub fn matching(&self, patterns: &[impl AsRef<str>]) -> Result<Vec<bool>> {
        let mut named = vec![false; self.parts.len()];
        for pattern in patterns {
            let start = format!("{}.", pattern.as_ref().trim().trim_end_matches('.').to_lowercase());
            let matches = |part: &Part| format!("{}.", part.name).starts_with(&start);
            if !self.parts.iter().any(matches) {
                let (pattern, names) = (pattern.as_ref(), UNet::names(self.unet.depth()).join(", "));
                return Err(TrainError::config(format!("no convolution is called {pattern:?}; the names are {names}")));
            }
            named.iter_mut().zip(&self.parts).for_each(|(named, part)| *named |= matches(part));
        }
        Ok(named)
    }

    /// What Muon moves, each as its parameters and its rows. A bias is one row.
    pub fn matrices(&self, frozen: &[bool]) -> Vec<(Range<usize>, usize)> {
        let learning = self.parts.iter().zip(frozen).filter(|(_, frozen)| !**frozen);
        let all = learning.flat_map(|(part, _)| [(part.weights.clone(), part.outputs), (part.biases.clone(), 1)]);
        all.filter(|(parameters, _)| !parameters.is_empty()).collect()
    }
}

impl std::fmt::Debug for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.net.fmt(f)
    }
}
