//! [`Net`]: a graph with all that is derived from it.

use std::sync::{Arc, OnceLock};

use super::analysis::Analysis;
use super::dag::Graph;
use super::error::ModelError;
use super::kind::NetKind;
use super::manifest::{ColourSpace, Manifest, Stored};
use super::op::Op;
use super::program::Program;

/// A convolutional network with its weights, ready to become a [`Denoiser`](crate::Denoiser). Clones share the weights.
///
/// It halves its input at most 8 times, and has at most 4,096 channels in one map and 250 million weights.
#[derive(Clone)]
pub struct Net {
    lowered: Arc<Lowered>,
    manifest: Manifest,
}

struct Lowered {
    graph: Graph,
    analysis: Analysis,
    program: Program,
    checksum: OnceLock<u32>,
}

impl Net {
    /// Analyses and lowers a graph. The manifest has this name, and states nothing else.
    pub(crate) fn new(graph: Graph, name: &str) -> Result<Self, ModelError> {
        let (analysis, program) = (Analysis::of(&graph)?, Program::fused(&graph, usize::MAX));
        // Those of RawNIND's networks.
        let colours = if analysis.kind == NetKind::Linear { ColourSpace::Rec2020 } else { ColourSpace::Camera };
        let manifest = Manifest::new(name, colours);
        Ok(Self { lowered: Arc::new(Lowered { graph, analysis, program, checksum: OnceLock::new() }), manifest })
    }

    /// The same network with another manifest.
    ///
    /// # Errors
    /// If the manifest's scale is zero or not finite.
    pub fn with_manifest(self, manifest: Manifest) -> Result<Self, ModelError> {
        manifest.check()?;
        Ok(Self { manifest, ..self })
    }

    /// Takes over whatever a file's manifest states.
    pub(super) fn with_stored(self, stored: Stored) -> Result<Self, ModelError> {
        let manifest = self.manifest.clone().updated(stored);
        self.with_manifest(manifest)
    }

    /// What the network takes and gives.
    pub fn kind(&self) -> NetKind {
        self.analysis().kind
    }

    /// The model's name, licence, colour space and scale.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The planes of the network's input.
    pub fn planes(&self) -> usize {
        self.graph().channels(Graph::INPUT)
    }

    /// The channels, height and width of the bare network's answer to an input whose sides are on its grid.
    pub fn output_shape(&self, height: usize, width: usize) -> [usize; 3] {
        let graph = self.graph();
        let [height, width] = graph.sides(graph.output(), [height, width]);
        [graph.channels(graph.output()), height, width]
    }

    /// How many times the network halves its input: the twos in [`grid_cells`](Self::grid_cells).
    pub fn depth(&self) -> usize {
        self.grid_cells().trailing_zeros() as usize
    }

    /// The pooling grid: the sides of the bare network's input are multiples of this many cells.
    pub fn grid_cells(&self) -> usize {
        self.analysis().grid
    }

    /// The margin round a grid-aligned block of cells that holds all the input it depends on, global pooling aside; a
    /// multiple of the grid.
    pub fn context_cells(&self) -> usize {
        self.analysis().context
    }

    /// Whether the bare network takes an input with such a side.
    pub(crate) fn takes_side(&self, cells: usize) -> bool {
        cells.is_multiple_of(self.grid_cells()) && cells >= self.analysis().smallest_side
    }

    /// The side that stands in for one that is asked for. Release 0.1's linear model took any multiple of 16, and
    /// today's takes every other, so the rest are rounded up.
    pub(crate) fn padded_side(&self, cells: usize) -> usize {
        let is_halfway = self.kind() == NetKind::Linear && self.grid_cells() == 32 && cells % 32 == 16;
        if is_halfway { cells.saturating_add(16) } else { cells }
    }

    /// Tells networks apart by what they compute, whatever they and their nodes are called.
    pub(crate) fn checksum(&self) -> u32 {
        *self.lowered.checksum.get_or_init(|| {
            let mut crc = flate2::Crc::new();
            for node in self.graph().nodes() {
                let Op::Conv(conv) = &node.op else {
                    crc.update(format!("{:?}", (&node.op, &node.inputs)).as_bytes());
                    continue;
                };
                crc.update(format!("{:?}", (conv.window, conv.transposed, conv.groups, &node.inputs)).as_bytes());
                [&conv.weights, &conv.bias].into_iter().for_each(|values| crc.update(bytemuck::cast_slice(values)));
            }
            crc.sum()
        })
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.lowered.graph
    }

    pub(crate) fn analysis(&self) -> &Analysis {
        &self.lowered.analysis
    }

    pub(crate) fn program(&self) -> &Program {
        &self.lowered.program
    }
}

impl std::fmt::Debug for Net {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Net")
            .field("kind", &self.kind())
            .field("depth", &self.depth())
            .field("manifest", &self.manifest)
            .finish_non_exhaustive()
    }
}
