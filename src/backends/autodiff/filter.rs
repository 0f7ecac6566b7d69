//! [`Filter`]: which value stands at each place of a dense convolution.

/// A 1x1 or 3x3 convolution between two maps, their padding included. It holds the indices of values: the parameters, and
/// behind them the plan's constants, of which the first is zero. A parameter stands in one place of one filter at most.
pub(crate) struct Filter {
    pub side: usize,
    pub inputs: usize,
    pub outputs: usize,
    /// `[tap][input][output]`.
    pub weights: Vec<u32>,
    pub biases: Vec<u32>,
    /// Whether the gradient of its parameters is wanted.
    pub learns: bool,
}

impl Filter {
    pub fn taps(&self) -> usize {
        self.side * self.side
    }

    /// Each weight's tap, input and output, and its index.
    pub fn entries(&self) -> impl Iterator<Item = ([usize; 3], u32)> {
        let rows = self.weights.chunks(self.outputs).enumerate();
        rows.flat_map(|(row, indices)| {
            let (tap, input) = (row / self.inputs, row % self.inputs);
            indices.iter().enumerate().map(move |(output, &index)| ([tap, input, output], index))
        })
    }
}
