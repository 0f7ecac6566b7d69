//! The one planner of memory: maps that are never alive together take turns in a slot.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use super::dag::{Graph, NodeId};
use super::program::{Program, Role};

#[derive(Default)]
pub(crate) struct Slots {
    /// For each node that is stored, its slot.
    places: Vec<Option<usize>>,
    count: usize,
}

impl Slots {
    /// Gives the largest maps their slots first. Channels are padded to `multiple`. With `staged`, what a 3x3
    /// convolution reads is stored even if its own step makes it: the network's input, and a merge's upsampled map.
    pub fn plan(graph: &Graph, program: &Program, multiple: usize, staged: bool) -> Self {
        let mut lives: Vec<Option<RangeInclusive<usize>>> = vec![None; graph.nodes().len()];
        for (time, step) in program.steps.iter().enumerate() {
            let inner = step.up.or((step.role == Role::First).then_some(Graph::INPUT)).filter(|_| staged);
            for id in step.reads().chain(step.writes()).chain(inner) {
                lives[id] = Some(lives[id].as_ref().map_or(time, |life| *life.start())..=time);
            }
        }
        let mut maps: Vec<_> = lives.into_iter().enumerate().filter_map(|(id, life)| Some((id, life?))).collect();
        let size = |id: NodeId| graph[id].shape.density() * graph.channels(id).next_multiple_of(multiple) as f64;
        // Sizes are never negative, so they order as their bits do.
        maps.sort_by_key(|&(id, _)| Reverse(size(id).to_bits()));

        Self::share(graph.nodes().len(), maps, |_, _| true)
    }

    /// Gives each map, in this order, the first slot that is free all its life and whose maps are `alike` to it.
    pub fn share(
        maps: usize,
        lives: impl IntoIterator<Item = (usize, RangeInclusive<usize>)>,
        alike: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let (mut places, mut tenants) = (vec![None; maps], Vec::<Vec<(usize, RangeInclusive<usize>)>>::new());
        for (id, life) in lives {
            let suits = |(other, its): &(usize, RangeInclusive<usize>)| {
                alike(id, *other) && (its.end() < life.start() || life.end() < its.start())
            };
            let slot = tenants.iter().position(|slot| slot.iter().all(suits)).unwrap_or(tenants.len());
            tenants.resize(tenants.len().max(slot + 1), Vec::new());
            tenants[slot].push((id, life));
            places[id] = Some(slot);
        }
        Self { places, count: tenants.len() }
    }

    /// The slot of a stored map.
    pub fn of(&self, id: NodeId) -> usize {
        self.places[id].expect("only stored maps are read or written")
    }

    /// Each slot's size, which is that of its largest map.
    pub fn sizes(&self, size: impl Fn(NodeId) -> usize) -> Vec<usize> {
        let mut sizes = vec![0; self.count];
        for (id, slot) in self.places.iter().enumerate() {
            slot.iter().for_each(|&slot| sizes[slot] = sizes[slot].max(size(id)));
        }
        sizes
    }
}
