//! [`Net`]: a checked, plain description of a U-Net. This module knows no device.

mod check;
mod error;
mod file;
pub(crate) mod fold;
mod layer;
mod limits;
mod manifest;
mod onnx;
mod peak;
mod random;
mod safetensors;

use std::sync::Arc;

pub use error::ModelError;
pub(crate) use layer::{Conv, Layer};
pub use manifest::{ColourSpace, Manifest};
pub(crate) use peak::peak;
pub use random::RandomNet;

/// What a network takes and gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum NetKind {
    /// Four planes in (R, G of the red row, G of the blue row, B); RGB at twice the sides out.
    Bayer,
    /// RGB in; RGB of the same size out.
    Linear,
}

impl NetKind {
    /// The planes of the network's input.
    pub fn planes(self) -> usize {
        match self {
            Self::Bayer => 4,
            Self::Linear => 3,
        }
    }

    /// Pixels along one side of a cell, the network's unit of input.
    pub fn cell_side(self) -> usize {
        match self {
            Self::Bayer => 2,
            Self::Linear => 1,
        }
    }

    /// The channels of the last convolution: RGB for each pixel of a cell.
    pub(crate) fn head_outputs(self) -> usize {
        3 * self.cell_side() * self.cell_side()
    }

    /// The colours of a model that does not state its own, which are those of RawNIND's.
    fn usual_colours(self) -> ColourSpace {
        match self {
            Self::Bayer => ColourSpace::Camera,
            Self::Linear => ColourSpace::Rec2020,
        }
    }
}

impl std::fmt::Display for NetKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Bayer => "Bayer",
            Self::Linear => "linear",
        })
    }
}

/// A U-Net with its weights, ready to become a [`Denoiser`](crate::Denoiser). Clones share the weights.
///
/// It has at most 8 poolings, 4,096 channels in one map and 250 million weights.
#[derive(Clone)]
pub struct Net {
    /// In the order of execution: two for each level going down, two at the bottom, two for each level going up.
    layers: Arc<[Layer]>,
    kind: NetKind,
    root: bool,
    manifest: Manifest,
}

impl Net {
    /// Checks the structure, the channel counts, the values and the limits.
    pub(crate) fn new(layers: Vec<Layer>, kind: NetKind, root: bool, manifest: Manifest) -> Result<Self, ModelError> {
        check::check(&layers, kind)?;
        manifest.check()?;
        Ok(Self { layers: layers.into(), kind, root, manifest })
    }

    /// The same network with another manifest.
    ///
    /// # Errors
    /// If the manifest's scale is zero or not finite.
    pub fn with_manifest(self, manifest: Manifest) -> Result<Self, ModelError> {
        manifest.check()?;
        Ok(Self { manifest, ..self })
    }

    /// What the network takes and gives.
    pub fn kind(&self) -> NetKind {
        self.kind
    }

    /// The model's name, licence, colour space and scale.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// How many times the network halves its input.
    pub fn depth(&self) -> usize {
        (self.layers.len() - 2) / 4
    }

    /// The pooling grid: the sides of the bare network's input are multiples of this many cells.
    pub fn grid_cells(&self) -> usize {
        1 << self.depth()
    }

    /// The margin round a grid-aligned block of cells that holds all the input it depends on; a multiple of the grid.
    pub fn context_cells(&self) -> usize {
        // Walk back from the output along the deepest path, counting the margin in cells of each level.
        let mut margin = 0_usize;
        for layer in self.layers.iter().rev() {
            if layer.pool {
                margin *= 2;
            }
            margin += 1;
            if layer.up.is_some() {
                margin = margin.div_ceil(2);
            }
        }
        margin.next_multiple_of(self.grid_cells())
    }

    pub(crate) fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// Every convolution, in the order of execution.
    pub(crate) fn convs(&self) -> impl Iterator<Item = &Conv> {
        self.layers.iter().flat_map(Layer::convs)
    }

    /// How many poolings lie between the input and the 3x3 convolution of a layer.
    pub(crate) fn level(&self, index: usize) -> usize {
        (index / 2).min((self.layers.len() - 1 - index) / 2)
    }

    /// Whether the graph begins with `sign(x) sqrt|x|` and ends with `y |y|`.
    pub(crate) fn root(&self) -> bool {
        self.root
    }
}

impl std::fmt::Debug for Net {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Net")
            .field("kind", &self.kind)
            .field("depth", &self.depth())
            .field("manifest", &self.manifest)
            .finish_non_exhaustive()
    }
}
