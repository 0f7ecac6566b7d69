//! Where each parameter goes among the packed weights, and where its gradient comes from.

use super::grid::GROUP;
use super::launch::NOWHERE;
use super::plan::{Plan, Product};

/// Where a product's operands begin: packed ones in words, and partial gradients in values.
#[derive(Clone, Copy, Debug)]
pub struct Starts {
    pub forward: usize,
    pub backward: usize,
    pub bias: usize,
    pub partial: usize,
}

pub struct Tables {
    pub starts: Vec<Starts>,
    /// For each packed value, its parameter. The first are zeros, which serve as the bias of every backward product.
    pub places: Vec<u32>,
    /// For each parameter, the first of its partial gradients, their distance and their number.
    pub runs: Vec<[u32; 3]>,
    pub partial_values: usize,
}

impl Tables {
    pub fn new(plan: &Plan, parameters: usize) -> Self {
        let f = plan.matrices.fragment;
        let widest = plan.maps.iter().map(|map| map.blocks * f).max().unwrap_or(0);
        let places = vec![NOWHERE; widest.next_multiple_of(f * f)];
        let mut tables = Self { starts: Vec::new(), places, runs: vec![[0; 3]; parameters], partial_values: 0 };
        plan.products.iter().for_each(|product| tables.add(plan, product));
        tables
    }

    /// Makes room for packed values, whole fragments of them, and gives the place of the first.
    fn reserve(&mut self, values: usize, f: usize) -> usize {
        let start = self.places.len();
        self.places.resize(start + values.next_multiple_of(f * f), NOWHERE);
        start
    }

    fn add(&mut self, plan: &Plan, product: &Product) {
        let Product { part, from, to, upsampled, shares, .. } = product;
        let (f, taps, phases) = (plan.matrices.fragment, product.forward.taps(), if part.side == 2 { 4 } else { 1 });
        let values = from.blocks * to.blocks * taps * f * f;
        let (forward, backward, bias) =
            (self.reserve(values, f), self.reserve(values, f), self.reserve(to.blocks * f, f));
        let (partial, slot) = (self.partial_values, GROUP * f * f);
        let tile = (taps + usize::from(!part.biases.is_empty())) * slot;
        self.partial_values += shares * product.tiles() * tile;
        self.starts.push(Starts { forward: forward / 8, backward: backward / 8, bias: bias / 8, partial });

        let packed = |output: usize, input: usize, tap: usize, input_blocks: usize| {
            (((output / f * input_blocks + input / f) * taps + tap) * f + output % f) * f + input % f
        };
        let summed = |output: usize, input: usize, tap: usize| {
            let (group, row) = (output / (GROUP * f), output % (GROUP * f));
            partial + (group * from.blocks + input / f) * tile + tap * slot + row * f + input % f
        };
        let (phase_outputs, skip_shift) = (to.blocks * f / phases, plan.blocks(*upsampled) * f - upsampled);
        let mut parameter = part.weights.start;
        for (output, input) in (0..part.outputs).flat_map(|output| (0..part.inputs).map(move |input| (output, input))) {
            let input = if input < *upsampled { input } else { input + skip_shift };
            for (phase, tap) in (0..phases).flat_map(|phase| (0..taps).map(move |tap| (phase, tap))) {
                let output = phase * phase_outputs + output;
                self.places[forward + packed(output, input, tap, from.blocks)] = parameter as u32;
                self.places[backward + packed(input, output, taps - 1 - tap, to.blocks)] = parameter as u32;
                self.runs[parameter] = [summed(output, input, tap), product.tiles() * tile, *shares].map(|n| n as u32);
                parameter += 1;
            }
        }
        for (output, parameter) in part.biases.clone().enumerate() {
            (0..phases).for_each(|phase| self.places[bias + phase * phase_outputs + output] = parameter as u32);
            let run = [summed(output, 0, taps), product.tiles() / phases * tile, shares * phases];
            self.runs[parameter] = run.map(|n| n as u32);
        }
    }
}
