//! One pass through the network: places each step's maps and starts its kernel.

use super::batches::Batches;
use super::convolve::{Convolve, Target};
use super::direct::{Direct, Method};
use super::epilogue::{Epilogue, Sink};
use super::isa::LINE;
use super::map::Map;
use super::nodes::{self, Node, Operand};
use super::pool::{Shared, WorkerPool};
use super::weights::{Kernel, Lowered, Weights};
use super::winograd::BLOCK;
use crate::backends::regions::{Region, Regions};
use crate::backends::{Planes, Watcher};
use crate::graph::{Graph, NodeId, Role, Step, Window};

/// What a pass computes with.
pub(super) struct Memory<'a> {
    pub input: &'a Planes,
    pub maps: &'a mut [f32],
    pub pool: WorkerPool<'a>,
    pub output: &'a mut [f32],
}

/// A pass, planned for an input of certain sides and a part of its output.
pub(super) struct Pass<'a> {
    net: &'a Lowered,
    sides: [usize; 2],
    regions: Regions,
    /// For each node that is stored.
    maps: Vec<Option<Map>>,
    workers: usize,
    pub map_floats: usize,
}

impl<'a> Pass<'a> {
    pub fn new(net: &'a Lowered, sides: [usize; 2], regions: Regions, workers: usize) -> Self {
        let (graph, lanes) = (net.net.graph(), net.lanes);
        let mut maps = vec![None; graph.nodes().len()];
        for (step, weights) in net.steps() {
            // Cells of these blocks that the output does not depend on may come out wrong, but never large.
            let blocks = regions.of(step.output).aligned(BLOCK, graph.sides(step.output, sides));
            for id in step.writes().chain(step.up) {
                let whole = if id == step.output { blocks } else { blocks.halved() };
                let region = if Some(id) != step.up && writes_blocks(step, weights) { whole } else { regions.of(id) };
                maps[id] = Some(Map::new(region, graph.channels(id), lanes));
            }
            if step.role == Role::First {
                maps[Graph::INPUT] = Some(Map::input(regions.of(Graph::INPUT)));
            }
        }
        let mut map_floats = 0;
        for (id, place) in net.lifetimes.places(|id| maps[id].map_or(0, |map| map.floats().next_multiple_of(LINE))) {
            maps[id].iter_mut().for_each(|map| map.offset = place.start);
            map_floats = map_floats.max(place.end);
        }
        Self { net, sides, regions, maps, workers, map_floats }
    }

    /// For all the workers together.
    pub fn scratch_floats(&self) -> usize {
        let direct =
            |kernel: &Kernel, source: NodeId| kernel.method().scratch_floats(&self.map(source), self.net.lanes);
        let each = self.net.steps().map(|(step, Weights { up, kernel, pointwise })| {
            let own = match (step.role, kernel) {
                (Role::Load | Role::Node, _) => nodes::SCRATCH_FLOATS,
                (_, Kernel::Winograd(packed, _)) => {
                    let vectors =
                        packed.matrices.vectors * BLOCK + pointwise.as_ref().map_or(0, |it| it.matrices.vectors);
                    let batches = self.batches(step, kernel);
                    batches.point_floats() + vectors * batches.row_stride(self.net.lanes)
                }
                _ => direct(kernel, step.sources[0]),
            };
            own.max(up.as_ref().map_or(0, |up| direct(up, step.sources[0])))
        });
        each.max().unwrap_or(0).next_multiple_of(LINE) * self.workers
    }

    pub fn run(&self, memory: &mut Memory, mut watcher: Option<Watcher>) {
        let graph = self.net.net.graph();
        for (step, weights) in self.net.steps() {
            self.launch(step, weights, memory);
            match &mut watcher {
                Some(Watcher::Maps(show)) => {
                    step.writes().for_each(|id| show(id, self.map(id).read(memory.maps, graph.channels(id))))
                }
                Some(Watcher::Ticks(tick)) => tick(),
                None => {}
            }
        }
    }

    fn map(&self, id: NodeId) -> Map {
        self.maps[id].expect("only stored maps are read or written")
    }

    fn own_cells(&self, step: &Step, kernel: &Kernel) -> Region {
        let (block, skip) = if step.role.writes_output() { ([step.block; 2], [0; 2]) } else { kernel.placement() };
        self.regions.of(step.output).under(block, skip)
    }

    fn batches(&self, step: &Step, kernel: &Kernel) -> Batches {
        let Kernel::Winograd(weights, _) = kernel else { unreachable!("only Winograd's kernel works in batches") };
        let region = self.own_cells(step, kernel).aligned(BLOCK, [usize::MAX; 2]);
        Batches::new(region, &weights.matrices, self.net.lanes, self.workers, is_plain(step, kernel))
    }

    fn launch(&self, step: &Step, weights @ Weights { up, kernel, pointwise }: &Weights, memory: &mut Memory) {
        let graph = self.net.net.graph();
        let mut sources: Vec<Map> = step.sources.iter().map(|&id| self.map(id)).collect();
        if step.role.reads_input() {
            sources.push(self.map(if step.role == Role::First { Graph::INPUT } else { step.output }));
            sources[0].write(memory.maps, memory.input, step.root);
        }
        let workspace = Shared::new(memory.maps);
        if let Some((id, up)) = step.up.zip(up.as_ref()) {
            let ((block, skip), map) = (up.placement(), self.map(id));
            let sink = Sink::Map { map, block, skip, residual: None };
            let epilogue = Epilogue {
                workspace,
                region: self.regions.of(id).under(block, skip),
                gate: None,
                pointwise: None,
                sink,
            };
            memory.pool.run(&Direct {
                method: up.method(),
                source: sources[0],
                window: up.window(),
                slope: 1.0,
                epilogue,
            });
            sources[0] = map;
        }
        let sink = match step.role {
            Role::Load => return,
            Role::Node => {
                let operand = |id: NodeId| Operand {
                    map: self.map(id),
                    channels: graph.channels(id),
                    sides: graph.sides(id, self.sides),
                };
                let inputs: Vec<_> = step.sources.iter().copied().map(operand).collect();
                return memory.pool.run(&Node {
                    workspace,
                    op: &graph[step.node].op,
                    inputs: &inputs,
                    output: operand(step.output),
                });
            }
            role if role.writes_output() => Sink::Planes {
                values: Shared::new(memory.output),
                region: self.regions.of(step.output),
                channels: graph.channels(step.output),
                block: step.block,
                square: step.root,
            },
            _ => {
                let ((block, skip), residual) =
                    (kernel.placement(), step.residual.map(|id| (self.map(id), step.slopes[1])));
                Sink::Map { map: self.map(step.output), block, skip, residual }
            }
        };
        let (gate, pointwise) = ((step.role == Role::Gated).then_some(step.epsilon), pointwise.as_ref());
        let epilogue = Epilogue { workspace, region: self.own_cells(step, kernel), gate, pointwise, sink };
        let (window, slope) = (kernel.window(), step.slopes[0]);
        let Kernel::Winograd(packed, _) = kernel else {
            return memory.pool.run(&Direct { method: kernel.method(), source: sources[0], window, slope, epilogue });
        };
        let target = match writes_blocks(step, weights) {
            true => Target::Map { map: self.map(step.output), pooled: step.pooled.map(|id| self.map(id)) },
            false => Target::Epilogue(epilogue),
        };
        let (batches, lead) = (self.batches(step, kernel), window.map(|window| window.before));
        memory.pool.run(&Convolve { workspace, weights: packed, slope, lead, sources: &sources, target, batches });
    }
}

/// Whether nothing but an activation or a pooling follows the convolution.
fn is_plain(step: &Step, kernel: &Kernel) -> bool {
    step.residual.is_none() && !step.role.writes_output() && kernel.placement() == ([1; 2], [0; 2])
}

/// Whether Winograd's kernel writes the step's map by itself, in whole blocks.
fn writes_blocks(step: &Step, weights: &Weights) -> bool {
    matches!(weights.kernel, Kernel::Winograd(..)) && is_plain(step, &weights.kernel)
}

impl Kernel {
    fn method(&self) -> Method<'_> {
        match self {
            Self::Product(weights, _) | Self::Winograd(weights, _) => Method::Product(weights),
            Self::Depthwise(weights, _) => Method::Depthwise(weights),
            Self::None => Method::Copy,
        }
    }

    fn window(&self) -> [Window; 2] {
        self.geometry().map_or([Window::same(1); 2], |it| it.window)
    }

    /// The block that each of its cells becomes, and what is cut from the first.
    fn placement(&self) -> ([usize; 2], [usize; 2]) {
        self.geometry().map_or(([1; 2], [0; 2]), |it| (it.block, it.skip))
    }
}
