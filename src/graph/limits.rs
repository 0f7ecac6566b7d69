//! The largest models that are accepted.

use super::error::ModelError;

/// The most there may be of something.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    most: u64,
    unit: &'static str,
}

/// Halvings of a map's sides. A U-Net with eight needs 1,536 cells of context round every tile; RawNIND has four.
pub(super) const DEPTH: Limit = Limit { most: 8, unit: "poolings" };
/// Twice this still leaves room in the largest tile.
pub(super) const CONTEXT: Limit = Limit { most: 4000, unit: "cells of context" };
/// NAFNet with 36 blocks has about 1,500 before they are simplified.
pub(super) const NODES: Limit = Limit { most: 20_000, unit: "nodes" };
/// Eight times RawNIND's widest map.
pub(super) const WIDTH: Limit = Limit { most: 4096, unit: "channels in one map" };
/// 1 GB in f32. Layers may share a tensor in the file, so the file's size does not bound this.
pub(super) const WEIGHTS: Limit = Limit { most: 250_000_000, unit: "weights" };
/// For the file, and for the networks of a package together once unpacked. RawNIND's two take 62 MB.
pub(super) const BYTES: Limit = Limit { most: 1_000_000_000, unit: "bytes" };
/// darktable's packages hold two.
pub(super) const NETWORKS: Limit = Limit { most: 16, unit: "networks" };
/// Fields of the ONNX messages. Each can take a hundred times its bytes in memory; a denoiser has some thousands.
pub(super) const FIELDS: Limit = Limit { most: 200_000, unit: "ONNX fields" };

impl Limit {
    pub fn check(self, count: impl TryInto<u64>) -> Result<(), ModelError> {
        match count.try_into() {
            Ok(count) if count <= self.most => Ok(()),
            _ => Err(ModelError::TooLarge { limit: self.most, unit: self.unit }),
        }
    }
}
