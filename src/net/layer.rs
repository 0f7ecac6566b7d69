//! The one kind of layer that backends run.

/// Weights and biases of one convolution.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Conv {
    pub inputs: usize,
    pub outputs: usize,
    /// The kernel's side: 3, 2 (transposed, stride 2) or 1.
    pub side: usize,
    /// `[outputs][inputs][side][side]`, for a transposed convolution too.
    pub weights: Vec<f32>,
    /// One for each output; zeros where the model has none.
    pub bias: Vec<f32>,
}

impl Conv {
    /// A convolution with no bias.
    pub fn new(inputs: usize, outputs: usize, side: usize, weights: Vec<f32>) -> Self {
        Self { inputs, outputs, side, weights, bias: vec![0.0; outputs] }
    }

    /// A transposed convolution with no bias, from `[inputs][outputs][2][2]` as ONNX and Burn store it.
    pub fn transposed(inputs: usize, outputs: usize, weights: &[f32]) -> Self {
        let (kernels, _) = weights.as_chunks::<4>();
        let swapped = (0..outputs).flat_map(|output| kernels.iter().skip(output).step_by(outputs));
        Self::new(inputs, outputs, 2, swapped.flatten().copied().collect())
    }

    pub fn weight(&self, output: usize, input: usize, y: usize, x: usize) -> f32 {
        self.weights[((output * self.inputs + input) * self.side + y) * self.side + x]
    }
}

/// A zero-padded 3x3 convolution with its bias and LeakyReLU, and what is fused before or after it.
///
/// At most one of `up`, `pool` and `head` is set.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layer {
    /// The name of the 3x3 convolution in the model file.
    pub name: String,
    /// Before: a transposed convolution of the previous map. `conv` reads its channels first, then those of the skip.
    pub up: Option<Conv>,
    pub conv: Conv,
    /// The activation's slope below zero, from 0 to 1, so that it equals `max(x, slope x)`.
    pub slope: f32,
    /// After: a 2x2 max pool for the next layer, while the unpooled map is kept as a skip.
    pub pool: bool,
    /// After: the last 1x1 convolution. A Bayer network's has 12 outputs, `colour * 4 + dy * 2 + dx`, which
    /// depth-to-space spreads over a cell; a linear network's has 3.
    pub head: Option<Conv>,
}

impl Layer {
    /// A layer with nothing fused to it.
    pub fn new(name: String, conv: Conv, slope: f32) -> Self {
        Self { name, up: None, conv, slope, pool: false, head: None }
    }

    /// Groups a U-Net's convolutions, given in the order of execution. Their sides tell their roles.
    pub fn chain(convs: impl IntoIterator<Item = Conv>, slope: f32) -> Vec<Self> {
        let mut layers: Vec<Self> = Vec::new();
        let mut up = None;
        for conv in convs {
            match (conv.side, layers.last_mut()) {
                (2, _) => up = Some(conv),
                (1, Some(last)) => last.head = Some(conv),
                _ => layers.push(Self { up: up.take(), ..Self::new(String::new(), conv, slope) }),
            }
        }
        let depth = layers.len() / 4;
        for (index, layer) in layers.iter_mut().enumerate() {
            let (block, position) = (index / 2, index % 2 * 2);
            layer.pool = block < depth && index % 2 == 1;
            layer.name = match block.checked_sub(depth + 1) {
                None => format!("down.{block}.{position}"),
                Some(merge) => format!("merge.{merge}.{position}"),
            };
        }
        layers
    }

    /// Its convolutions, in the order of execution.
    pub fn convs(&self) -> impl Iterator<Item = &Conv> {
        self.up.iter().chain([&self.conv]).chain(&self.head)
    }

    #[cfg(feature = "train")]
    pub fn convs_mut(&mut self) -> impl Iterator<Item = &mut Conv> {
        self.up.iter_mut().chain([&mut self.conv]).chain(&mut self.head)
    }

    /// Arithmetic operations of the unfused graph for each cell of this layer's level.
    pub fn flop_per_cell(&self) -> usize {
        let products = |conv: &Conv| conv.inputs * conv.outputs;
        2 * (9 * products(&self.conv) + self.up.iter().chain(&self.head).map(products).sum::<usize>())
    }
}
