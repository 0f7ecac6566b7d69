//! Where each value goes among the packed weights, where each parameter's gradient comes from, and resamplings as words.

use super::geometry::{Geometry, Product};
use super::grid::GROUP;
use crate::backends::autodiff::{Filter, Plan, Resampling};

/// Where a product's operands begin: packed ones in words, and partial gradients in values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Starts {
    /// For the output, and for the input's gradient.
    pub weights: [usize; 2],
    pub bias: usize,
    pub partial: usize,
}

pub struct Tables {
    /// For each filter.
    pub starts: Vec<Starts>,
    /// For each packed value, its index. The first are zeros, which serve as the bias of every backward product.
    pub places: Vec<u32>,
    /// For each parameter, the first of its partial gradients, their distance and their number.
    pub runs: Vec<[u32; 3]>,
    pub partial_values: usize,
    fragment: usize,
}

impl Tables {
    pub fn new(plan: &Plan, geometry: &Geometry) -> Self {
        let (fragment, runs) = (geometry.matrices.side(), vec![[0; 3]; plan.parameters]);
        let mut tables = Self { starts: Vec::new(), places: Vec::new(), runs, partial_values: 0, fragment };
        tables.reserve(geometry.maps.iter().map(|map| map.blocks * fragment).max().unwrap_or(0));
        for (filter, product) in plan.filters.iter().zip(&geometry.products) {
            let starts = product.map(|product| tables.add(filter, &product, !plan.backward.is_empty()));
            tables.starts.push(starts.unwrap_or_default());
        }
        tables
    }

    /// Makes room for packed values, whole fragments of zeros, and gives the place of the first.
    fn reserve(&mut self, values: usize) -> usize {
        let (start, zero) = (self.places.len(), self.runs.len() as u32);
        self.places.resize(start + values.next_multiple_of(self.fragment * self.fragment), zero);
        start
    }

    fn add(&mut self, filter: &Filter, product: &Product, transposes: bool) -> Starts {
        let (Product { from_blocks, to_blocks, shares, .. }, f, taps) = (*product, self.fragment, filter.taps());
        let values = from_blocks * to_blocks * taps * f * f;
        let [forward, backward, bias] =
            [values, values * usize::from(transposes), to_blocks * f].map(|values| self.reserve(values));
        let (partial, slot) = (self.partial_values, GROUP * f * f);
        let tile = (taps + usize::from(product.weights.biases)) * slot;
        self.partial_values += shares * product.tiles() * tile;

        let mut note_run = |index: u32, output: usize, input: usize, tap: usize| {
            let (group, row) = (output / (GROUP * f), output % (GROUP * f));
            let first = partial + (group * from_blocks + input / f) * tile + tap * slot + row * f + input % f;
            let run = [first, product.tiles() * tile, shares].map(|number| number as u32);
            self.runs.get_mut(index as usize).into_iter().for_each(|own| *own = run);
        };
        for ([tap, input, output], index) in filter.entries() {
            self.places[forward + product.shapes[0].place(output, input, tap, from_blocks * f)] = index;
            if transposes {
                self.places[backward + product.shapes[1].place(input, output, taps - 1 - tap, to_blocks * f)] = index;
            }
            note_run(index, output, input, tap);
        }
        for (output, &index) in filter.biases.iter().enumerate() {
            self.places[bias + output] = index;
            note_run(index, output, 0, taps);
        }
        Starts { weights: [forward / 8, backward / 8], bias: bias / 8, partial }
    }
}

/// As [`resample`](super::resample::resample) reads it.
pub fn resampling_words(resampling: &Resampling) -> Vec<u32> {
    let outputs = || resampling.0.iter().flat_map(|axis| &axis.taps);
    let mut words = vec![outputs().count() as u32 + 1];
    outputs().for_each(|taps| words.push(words[words.len() - 1] + 3 * taps.len() as u32));
    words.extend(outputs().flatten().flat_map(|tap| [tap.part as u32, tap.cell as u32, tap.weight.to_bits()]));
    words
}
