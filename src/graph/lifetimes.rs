//! The one planner of memory: maps that are never alive together take turns in the same place.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

use super::dag::{Graph, NodeId};
use super::program::{Program, Role};

/// Each stored map, with the launches from its first use to its last, in the order in which they begin.
pub(crate) struct Lifetimes(Vec<(NodeId, RangeInclusive<usize>)>);

impl Lifetimes {
    /// With `staged`, what a 3x3 convolution reads is stored even if its own step makes it: the network's input, and a
    /// merge's upsampled map.
    pub fn of(graph: &Graph, program: &Program, staged: bool) -> Self {
        let mut lives: Vec<Option<RangeInclusive<usize>>> = vec![None; graph.nodes().len()];
        let mut launches: Vec<Vec<NodeId>> = Vec::new();
        for step in &program.steps {
            let mut used: Vec<_> = step.reads().chain(step.writes()).collect();
            if let Some(up) = step.up.filter(|_| staged) {
                // The small map is done with before the convolution writes.
                launches.push(vec![std::mem::replace(&mut used[0], up), up]);
            }
            used.extend((staged && step.role == Role::First).then_some(Graph::INPUT));
            launches.push(used);
        }
        for (time, used) in launches.into_iter().enumerate() {
            for id in used {
                lives[id] = Some(lives[id].as_ref().map_or(time, |life| *life.start())..=time);
            }
        }
        let mut maps: Vec<_> = lives.into_iter().enumerate().filter_map(|(id, life)| Some((id, life?))).collect();
        maps.sort_by_key(|(_, life)| *life.start());
        Self(maps)
    }

    /// Places each map in the first gap of one buffer that holds it. Unlike in [`Slots`], several small maps can
    /// then follow a large one.
    pub fn places(&self, size: impl Fn(NodeId) -> usize) -> Vec<(NodeId, Range<usize>)> {
        // In the order of their places, each with its last launch.
        let mut alive: Vec<(Range<usize>, usize)> = Vec::new();
        let place = |(id, life): &(NodeId, RangeInclusive<usize>)| {
            alive.retain(|(_, last)| last >= life.start());
            let (size, gap) = (size(*id), |at: usize| at.checked_sub(1).map_or(0, |before| alive[before].0.end));
            let at = (0..alive.len()).find(|&at| gap(at) + size <= alive[at].0.start).unwrap_or(alive.len());
            let place = gap(at)..gap(at) + size;
            alive.insert(at, (place.clone(), *life.end()));
            (*id, place)
        };
        self.0.iter().map(place).collect()
    }
}

/// For backends that keep each map in a buffer of its own.
#[derive(Default)]
pub(crate) struct Slots {
    /// For each node that is stored, its slot.
    places: Vec<Option<usize>>,
    count: usize,
}

impl Slots {
    /// Gives the largest maps their slots first. Channels are padded to `multiple`.
    pub fn plan(graph: &Graph, program: &Program, multiple: usize) -> Self {
        let Lifetimes(mut maps) = Lifetimes::of(graph, program, false);
        let size = |id: NodeId| graph[id].shape.density() * graph.channels(id).next_multiple_of(multiple) as f64;
        // Sizes are never negative, so they order as their bits do.
        maps.sort_by_key(|&(id, _)| (Reverse(size(id).to_bits()), id));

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

#[cfg(test)]
mod tests {
    use super::Lifetimes;

    #[test]
    fn small_maps_share_the_place_of_a_large_one_after_its_last_use() {
        let lifetimes = Lifetimes(vec![(0, 0..=1), (1, 1..=3), (2, 2..=4), (3, 3..=4), (4, 3..=4), (5, 4..=4)]);
        let places = lifetimes.places(|id| [8, 4, 3, 5, 1, 4][id]);
        assert_eq!(places, [(0, 0..8), (1, 8..12), (2, 0..3), (3, 3..8), (4, 12..13), (5, 8..12)]);
    }
}
