//! [`Builder`]: adds launches to a plan.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::super::filter::Filter;
use super::super::plan::{Kernel, MapId, MapLayout, Op, Plan};
use super::super::resampling::{Axis, Resampling};

/// For each channel of a value, the map that holds it and its place there. All those maps have the same sides.
pub(super) type View = Vec<(MapId, usize)>;

/// A convolution from a view to a new map, as [`Filter`]'s indices.
pub(super) struct Product {
    pub side: usize,
    pub output: MapLayout,
    /// Each weight's tap, input and output, with channels counted without padding.
    pub weights: Vec<([usize; 3], u32)>,
    /// One for each output, or none.
    pub biases: Vec<u32>,
    pub learns: bool,
}

pub(super) struct Builder {
    pub plan: Plan,
    lanes: usize,
    /// The index of each constant, by its bits.
    constants: HashMap<u32, u32>,
}

impl Builder {
    pub fn new(parameters: usize, lanes: usize) -> Self {
        let mut builder = Self { plan: Plan { parameters, ..Plan::default() }, lanes, constants: HashMap::new() };
        builder.constant(0.0);
        builder
    }

    pub fn constant(&mut self, value: f32) -> u32 {
        *self.constants.entry(value.to_bits()).or_insert_with(|| {
            self.plan.constants.push(value);
            (self.plan.parameters + self.plan.constants.len() - 1) as u32
        })
    }

    /// `channels` are those of one part.
    pub fn layout(&self, sides: [usize; 2], parts: usize, channels: usize) -> MapLayout {
        MapLayout { sides, parts, channels, stride: channels.next_multiple_of(self.lanes) }
    }

    pub fn map(&mut self, sides: [usize; 2], parts: usize, channels: usize) -> MapId {
        self.plan.add_map(self.layout(sides, parts, channels))
    }

    /// All of a map's channels, part by part.
    pub fn view(&self, map: MapId) -> View {
        let layout = &self.plan.maps[map];
        (0..layout.parts * layout.channels).map(|channel| (map, layout.place(channel))).collect()
    }

    pub fn sides(&self, view: &View) -> [usize; 2] {
        self.plan.maps[view[0].0].sides
    }

    pub fn last(&mut self) -> &mut Op {
        self.plan.forward.last_mut().expect("a step has launched its convolution")
    }

    pub fn launch(&mut self, kernel: Kernel, inputs: &[MapId], layout: MapLayout) -> MapId {
        let output = self.plan.add_map(layout);
        self.plan.forward.push(Op { kernel, inputs: inputs.into(), output, addend: None, slope: 1.0, mask: None });
        output
    }

    /// Launches a kernel whose result is shaped as its first input.
    pub fn alike(&mut self, kernel: Kernel, inputs: &[MapId]) -> MapId {
        self.launch(kernel, inputs, self.plan.maps[inputs[0]])
    }

    pub fn resample(&mut self, map: MapId, axes: [Axis; 2]) -> MapId {
        let [down, across] = [axes[0].to, axes[1].to];
        let layout =
            MapLayout { sides: [down.cells, across.cells], parts: down.parts * across.parts, ..self.plan.maps[map] };
        self.plan.resamplings.push(Resampling(axes));
        self.launch(Kernel::Resample(self.plan.resamplings.len() - 1), &[map], layout)
    }

    /// Resamples one axis of a map of one part.
    pub fn along(&mut self, map: MapId, axis: usize, table: Axis) -> MapId {
        let mut axes = self.plan.maps[map].sides.map(Axis::identity);
        axes[axis] = table;
        self.resample(map, axes)
    }

    /// One launch for each map of the view, which adds the one before. No output may read a place twice.
    pub fn multiply(&mut self, view: &View, product: Product) -> MapId {
        let Product { side, output, learns, .. } = product;
        let (zero, outputs) = (self.constant(0.0), output.width());
        let mut filters = BTreeMap::new();
        for ([tap, input, channel], index) in product.weights {
            let ((map, place), maps) = (view[input], &self.plan.maps);
            let filter = filters.entry(map).or_insert_with(|| {
                let (inputs, biases) = (maps[map].width(), vec![zero; outputs]);
                Filter { side, inputs, outputs, weights: vec![zero; side * side * inputs * outputs], biases, learns }
            });
            filter.weights[(tap * filter.inputs + place) * outputs + output.place(channel)] = index;
        }
        let (mut sum, mut biases) = (None, product.biases.into_iter().enumerate());
        for (map, mut filter) in filters {
            biases.by_ref().for_each(|(channel, index)| filter.biases[output.place(channel)] = index);
            self.plan.filters.push(filter);
            let kernel = Kernel::Convolve { filter: self.plan.filters.len() - 1, transposed: false };
            let next = self.launch(kernel, &[map], output);
            self.last().addend = sum.replace(next);
        }
        sum.expect("a product has a weight")
    }

    /// A 1x1 product of constants. `terms` gives the inputs of each output, with their factors.
    pub fn mixing(&mut self, output: MapLayout, terms: impl Fn(usize) -> Vec<(usize, f32)>) -> Product {
        let mut weights = Vec::new();
        for channel in 0..output.parts * output.channels {
            weights
                .extend(terms(channel).into_iter().map(|(input, factor)| ([0, input, channel], self.constant(factor))));
        }
        Product { side: 1, output, weights, biases: Vec::new(), learns: false }
    }

    /// The view as one map of so many parts: a copy, unless it is one already.
    pub fn gather(&mut self, view: &View, parts: usize) -> MapId {
        let first = view[0].0;
        if self.plan.maps[first].parts == parts && *view == self.view(first) {
            return first;
        }
        let output = self.layout(self.sides(view), parts, view.len() / parts);
        let copy = self.mixing(output, |channel| vec![(channel, 1.0)]);
        self.multiply(view, copy)
    }

    /// The same channels, each in a place of its own.
    pub fn distinct(&mut self, view: &View) -> View {
        if view.iter().collect::<HashSet<_>>().len() == view.len() {
            return view.clone();
        }
        let copy = self.gather(view, 1);
        self.view(copy)
    }
}

/// The items of a `[rows][columns]` table, column by column.
pub(super) fn transposed<T: Copy>(items: &[T], columns: usize) -> Vec<T> {
    (0..columns).flat_map(|column| items.iter().skip(column).step_by(columns).copied()).collect()
}
