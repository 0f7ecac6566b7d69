//! Seeded networks with random weights.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Conv, Manifest, ModelError, Net, NetKind, UNet, limits};

/// The variance, times the fan-in, at which a map keeps its size through an activation with RawNIND's slope.
const STEADY_VARIANCE: f32 = 1.9;
/// For a convolution that ends a residual branch or the network, which then begins near the identity or near zero.
const ENDING_GAIN: f32 = 0.2;
const BIAS_DEVIATION: f32 = 0.02;

/// Builds a U-Net with random weights, for benchmarks and tests. The defaults give RawNIND's graph.
///
/// ```
/// use rawburn::{NetKind, RandomNet};
///
/// let net = RandomNet::new(NetKind::Bayer).widths(&[8, 16]).seed(7).build()?;
/// assert_eq!(net.depth(), 1);
/// # Ok::<(), rawburn::ModelError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomNet {
    kind: NetKind,
    widths: Vec<usize>,
    biases: bool,
    root: bool,
    gain: f32,
    seed: u64,
}

impl RandomNet {
    /// Starts from widths 32 to 512, with biases, no signed root, a gain of 1 and the seed 0.
    pub fn new(kind: NetKind) -> Self {
        Self { kind, widths: vec![32, 64, 128, 256, 512], biases: true, root: false, gain: 1.0, seed: 0 }
    }

    /// The channels of each level, from the top. The depth is one less than their number.
    pub fn widths(self, widths: &[usize]) -> Self {
        Self { widths: widths.to_vec(), ..self }
    }

    /// Whether the convolutions have biases.
    pub fn biases(self, biases: bool) -> Self {
        Self { biases, ..self }
    }

    /// Whether the network takes the signed root of its input and squares its output.
    pub fn root(self, root: bool) -> Self {
        Self { root, ..self }
    }

    /// How much the activations grow from the first layer to the last. A negative gain also negates the output.
    pub fn gain(self, gain: f32) -> Self {
        Self { gain, ..self }
    }

    /// The same seed gives the same weights, within one release of this crate.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Draws the weights.
    ///
    /// # Errors
    /// If the kind is not Bayer or linear, there is no width, a width is zero, the gain is not finite or the network is past the limits of a [`Net`].
    pub fn build(&self) -> Result<Net, ModelError> {
        let shapes = self.shapes()?;
        limits::WEIGHTS.check(shapes.iter().map(|shape| shape.weights() as u64).sum::<u64>())?;
        let mut rng = StdRng::seed_from_u64(self.seed);
        let mut draw = |count, deviation| uniform(&mut rng, count, deviation);
        let convs = shapes.iter().map(|shape| {
            let (&ConvSpec { inputs, outputs, side, .. }, weights) = (shape, draw(shape.weights(), shape.deviation()));
            let conv = if side == 2 {
                Conv::doubling(inputs, outputs, weights)
            } else {
                Conv::same(inputs, outputs, side, weights)
            };
            if self.biases { Conv { bias: draw(shape.outputs, BIAS_DEVIATION), ..conv } } else { conv }
        });
        Net::new(UNet::new(convs.collect(), self.root).graph()?, "random")
    }

    /// The convolutions in the order of execution.
    fn shapes(&self) -> Result<Vec<ConvSpec>, ModelError> {
        let Some(depth) = self.widths.len().checked_sub(1) else {
            return Err(ModelError::invalid("it needs at least one width"));
        };
        if ![NetKind::Bayer, NetKind::Linear].contains(&self.kind) {
            return Err(ModelError::invalid(format!("a random network is Bayer or linear, not {}", self.kind)));
        }
        limits::DEPTH.check(depth)?;
        self.widths.iter().try_for_each(|&width| limits::WIDTH.check(width))?;

        let growth = self.gain.abs().powf(1.0 / (2 * depth + 1) as f32);
        let shape = |inputs, outputs, side, gain| ConvSpec { inputs, outputs, side, gain };
        let block = |inputs, width| [shape(inputs, width, 3, 1.0), shape(width, width, 3, growth)];
        let mut shapes = Vec::from(block(self.kind.planes(), self.widths[0]));
        for pair in self.widths.windows(2) {
            shapes.extend(block(pair[0], pair[1]));
        }
        for pair in self.widths.windows(2).rev() {
            shapes.push(shape(pair[1], pair[0], 2, 1.0));
            shapes.extend(block(2 * pair[0], pair[0]));
        }
        shapes.push(shape(self.widths[0], self.kind.head_outputs(), 1, self.gain.signum()));
        Ok(shapes)
    }
}

fn uniform(rng: &mut StdRng, count: usize, deviation: f32) -> Vec<f32> {
    (0..count).map(|_| (rng.random::<f32>() - 0.5) * 12_f32.sqrt() * deviation).collect()
}

impl Net {
    /// The same graph with its convolutions' weights drawn anew, to be trained from nothing. Its manifest has the name
    /// `random`, no licence and a scale of 1. The same seed gives the same weights, within one release of this crate.
    #[must_use]
    pub fn with_random_weights(&self, seed: u64) -> Self {
        let (graph, mut rng) = (self.graph(), StdRng::seed_from_u64(seed));
        let mut gains = vec![1.0; graph.nodes().len()];
        for step in &self.program().steps {
            gains[step.node] = (2.0 / (1.0 + step.slopes[0].powi(2))).sqrt();
            gains[step.pointwise.unwrap_or(step.node)] *= if step.residual.is_some() { ENDING_GAIN } else { 1.0 };
        }
        graph.convs().last().into_iter().for_each(|(id, _)| gains[id] = ENDING_GAIN);
        let drawn = graph.rebuilt(|drawn, id, inputs| {
            let Some(conv) = graph.conv(id) else { return drawn.push(&graph[id].name, graph[id].op.clone(), inputs) };
            let terms = graph[id].op.flop_per_value() as f32 / 2.0;
            let weights = uniform(&mut rng, conv.weights.len(), gains[id] / terms.sqrt());
            let bias =
                if conv.has_bias() { uniform(&mut rng, conv.outputs, BIAS_DEVIATION) } else { conv.bias.clone() };
            drawn.push_conv(&graph[id].name, Conv { weights, bias, ..*conv }, inputs[0])
        });
        let manifest = Manifest::new("random", self.manifest().colour_space).with_scale(1.0);
        drawn.and_then(|graph| Self::new(graph, "")?.with_manifest(manifest)).expect("only finite weights have changed")
    }
}

struct ConvSpec {
    inputs: usize,
    outputs: usize,
    side: usize,
    gain: f32,
}

impl ConvSpec {
    fn weights(&self) -> usize {
        self.inputs * self.outputs * self.side * self.side
    }

    fn deviation(&self) -> f32 {
        // A transposed convolution has no activation, and one tap for each output.
        let variance = if self.side == 2 { 1.0 } else { STEADY_VARIANCE / (self.side * self.side) as f32 };
        self.gain * (variance / self.inputs as f32).sqrt()
    }
}
