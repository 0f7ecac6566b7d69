//! Convolutions: their windows, their weights, and the rearrangements that keep their meaning.

/// The geometry of a convolution or a pooling along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// What is added to each end of the input; or, for a transposed convolution, cut from each end of the output.
    pub before: usize,
    /// Negative where a transposed convolution's output is made longer.
    pub after: isize,
}

impl Window {
    /// An odd kernel that keeps a map's size.
    pub const fn same(kernel: usize) -> Self {
        Self { kernel, stride: 1, dilation: 1, before: kernel / 2, after: (kernel / 2) as isize }
    }

    /// Blocks that do not overlap.
    pub const fn blocks(side: usize) -> Self {
        Self { kernel: side, stride: side, dilation: 1, before: 0, after: 0 }
    }

    /// The distance from the first tap to just past the last.
    pub fn span(self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// Where a tap of the output at `at` reads. Outside the map this is past its side, or has wrapped round.
    #[inline(always)]
    pub fn source(self, at: usize, tap: usize) -> usize {
        (at * self.stride + tap * self.dilation).wrapping_sub(self.before)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Conv {
    pub inputs: usize,
    pub outputs: usize,
    pub groups: usize,
    pub transposed: bool,
    /// Down, then across.
    pub window: [Window; 2],
    /// `[outputs][inputs / groups][y][x]`, for a transposed convolution too.
    pub weights: Vec<f32>,
    /// One for each output; zeros where the model has none.
    pub bias: Vec<f32>,
}

impl Conv {
    /// A convolution with an odd, square kernel and no bias, which keeps a map's size.
    pub fn same(inputs: usize, outputs: usize, side: usize, weights: Vec<f32>) -> Self {
        let (window, bias) = ([Window::same(side); 2], vec![0.0; outputs]);
        Self { inputs, outputs, groups: 1, transposed: false, window, weights, bias }
    }

    /// The transposed 2x2 convolution that doubles a map's sides, with no bias.
    pub fn doubling(inputs: usize, outputs: usize, weights: Vec<f32>) -> Self {
        Self { transposed: true, window: [Window::blocks(2); 2], ..Self::same(inputs, outputs, 1, weights) }
    }

    /// Whether it is dense, not transposed, and has this window on both axes.
    pub fn is(&self, window: Window) -> bool {
        !self.transposed && self.groups == 1 && self.window == [window; 2]
    }

    pub fn is_doubling(&self) -> bool {
        self.transposed && self.groups == 1 && self.window == [Window::blocks(2); 2]
    }

    pub fn is_depthwise(&self) -> bool {
        !self.transposed && self.groups > 1 && [self.inputs, self.outputs] == [self.groups; 2]
    }

    pub fn has_bias(&self) -> bool {
        self.bias.iter().any(|&bias| bias != 0.0)
    }

    pub fn taps(&self) -> usize {
        self.window[0].kernel * self.window[1].kernel
    }

    /// The weights of one output.
    pub fn fan_in(&self) -> usize {
        self.inputs / self.groups * self.taps()
    }

    /// `input` counts within the output's group.
    pub fn weight(&self, output: usize, input: usize, y: usize, x: usize) -> f32 {
        self.weights[output * self.fan_in() + input * self.taps() + y * self.window[1].kernel + x]
    }

    /// The input channel that each weight multiplies.
    pub fn weight_inputs(&self) -> impl Iterator<Item = usize> + use<> {
        let (inputs, outputs, taps) = (self.inputs / self.groups, self.outputs / self.groups, self.taps());
        let row = move |output: usize| (0..inputs).map(move |input| output / outputs * inputs + input);
        (0..self.outputs).flat_map(row).flat_map(move |input| std::iter::repeat_n(input, taps))
    }

    /// That of its weights.
    pub fn shape(&self) -> [usize; 4] {
        [self.outputs, self.inputs / self.groups, self.window[0].kernel, self.window[1].kernel]
    }

    /// The shape in which ONNX, PyTorch and Burn store the weights.
    pub fn stored_shape(&self) -> [usize; 4] {
        let (rows, columns) = if self.transposed { (self.inputs, self.outputs) } else { (self.outputs, self.inputs) };
        [rows, columns / self.groups, self.window[0].kernel, self.window[1].kernel]
    }

    /// The weights in that shape.
    pub fn stored_weights(&self) -> Vec<f32> {
        self.swap_if_transposed(&self.weights, self.outputs, self.inputs)
    }

    /// The same convolution with weights that are given in that shape.
    pub fn with_stored_weights(self, weights: &[f32]) -> Self {
        Self { weights: self.swap_if_transposed(weights, self.inputs, self.outputs), ..self }
    }

    /// Swaps the two channel axes within each group.
    fn swap_if_transposed(&self, weights: &[f32], rows: usize, columns: usize) -> Vec<f32> {
        if !self.transposed || weights.is_empty() {
            return weights.to_vec();
        }
        let (rows, columns, taps) = (rows / self.groups, columns / self.groups, self.taps());
        let mut swapped = Vec::with_capacity(weights.len());
        for group in weights.chunks(rows * columns * taps) {
            for column in 0..columns {
                swapped.extend(group.chunks(taps).skip(column).step_by(columns).flatten());
            }
        }
        swapped
    }

    /// The same with one group, and zeros between the channels that did not meet.
    pub fn ungrouped(&self) -> Self {
        let (fan_in, mut weights) = (self.fan_in(), vec![0.0; self.weights.len() * self.groups]);
        for (output, row) in self.weights.chunks(fan_in).enumerate() {
            let group = output / (self.outputs / self.groups);
            weights[(output * self.groups + group) * fan_in..][..fan_in].copy_from_slice(row);
        }
        Self { groups: 1, weights, bias: self.bias.clone(), ..*self }
    }

    /// A dense convolution with these of its outputs. `None` is one that is always zero.
    pub fn select_outputs(&self, outputs: impl IntoIterator<Item = Option<usize>>) -> Self {
        let (fan_in, mut weights, mut bias) = (self.fan_in(), Vec::new(), Vec::new());
        for output in outputs {
            bias.push(output.map_or(0.0, |output| self.bias[output]));
            weights.extend(output.map_or(&[][..], |output| &self.weights[output * fan_in..][..fan_in]));
            weights.resize(bias.len() * fan_in, 0.0);
        }
        Self { outputs: bias.len(), weights, bias, ..*self }
    }

    /// A dense convolution of `inputs` channels, of which number `sources[i]` stands for this one's input `i`.
    pub fn with_sources(&self, inputs: usize, sources: &[usize]) -> Self {
        let (taps, mut weights) = (self.taps(), vec![0.0; self.outputs * inputs * self.taps()]);
        for (row, old) in weights.chunks_mut(inputs * taps).zip(self.weights.chunks(self.fan_in())) {
            for (&source, kernel) in sources.iter().zip(old.chunks(taps)) {
                row[source * taps..].iter_mut().zip(kernel).for_each(|(weight, old)| *weight += old);
            }
        }
        Self { inputs, weights, bias: self.bias.clone(), ..*self }
    }

    /// The weights that kernels hold for it, once it is ungrouped and no longer transposed.
    pub fn packed_weights(&self) -> u64 {
        let each = |axis: usize| self.subpixel_window()[axis].kernel * self.window[axis].stride;
        let taps = if self.transposed { each(0) * each(1) } else { self.taps() };
        taps as u64 * (self.outputs * if self.is_depthwise() { 1 } else { self.inputs }) as u64
    }

    /// The window of [`subpixel`](Self::subpixel).
    fn subpixel_window(&self) -> [Window; 2] {
        self.window.map(|window| {
            let before = (window.span() - 1) / window.stride;
            Window { kernel: before + 1, stride: 1, dilation: 1, before, after: before as isize }
        })
    }

    /// A dense transposed convolution as an ordinary one, whose outputs `[channel][dy][dx]` are the cells that each
    /// input cell becomes, before anything is cut from the ends.
    pub fn subpixel(&self) -> Self {
        let ([down, across], window) = (self.window, self.subpixel_window());
        let (phases, taps) = (down.stride * across.stride, window[0].kernel * window[1].kernel);
        let mut weights = vec![0.0; self.outputs * phases * self.inputs * taps];
        for (at, &weight) in self.weights.iter().enumerate() {
            let (output, input, tap) = (at / self.fan_in(), at / self.taps() % self.inputs, at % self.taps());
            let (y, x) = (tap / across.kernel * down.dilation, tap % across.kernel * across.dilation);
            let phase = y % down.stride * across.stride + x % across.stride;
            let tap = (window[0].before - y / down.stride) * window[1].kernel + window[1].before - x / across.stride;
            weights[((output * phases + phase) * self.inputs + input) * taps + tap] = weight;
        }
        let bias = self.bias.iter().flat_map(|&bias| std::iter::repeat_n(bias, phases)).collect();
        Self { outputs: self.outputs * phases, transposed: false, window, weights, bias, ..*self }
    }
}
