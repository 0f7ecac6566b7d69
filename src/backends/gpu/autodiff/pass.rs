//! The launches of a forward and a backward pass. They return before the device has run them.

use std::sync::{Arc, Mutex};

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::epilogue::EpilogueLaunch;
use super::geometry::{Geometry, Product, Shape};
use super::grid::GridLaunch;
use super::launch::{PLANES, UNITS, allocate, cubes, rows_of, scalars, units, units_of, upload, words};
use super::normalise::CellsLaunch;
use super::pointwise::Key;
use super::resample::PartsLaunch;
use super::tables::{Starts, Tables, resampling_words};
use super::workspace::{Direction, Workspace};
use super::{convolve, direct, normalise, planes, pointwise, resample, weight_gradient};
use crate::DeviceError;
use crate::backends::autodiff::{Body, Function, Kernel, Launch, MapId, Op, Plan, Wanted};
use crate::backends::gpu::Matrices;
use crate::backends::gpu::direct::{has_known_layout, suits};

/// Vulkan's least bound on the cubes along one axis.
pub const MOST_CUBES: usize = 65_535;

/// A plan with its tables on a device.
#[derive(Debug)]
pub(crate) struct GpuPasses {
    pub plan: Plan,
    pub batch: usize,
    geometry: Geometry,
    starts: Vec<Starts>,
    places: Handle,
    constants: Handle,
    runs: Handle,
    resamplings: Vec<Handle>,
    partial_values: usize,
    /// Those that passes on tensors have used. One that nothing else holds is free.
    pub(super) workspaces: Mutex<Vec<Arc<Workspace>>>,
}

impl GpuPasses {
    /// The body has parameters, and takes these sides.
    pub fn new(
        client: &Client,
        matrices: Matrices,
        body: &Body,
        [batch, height, width]: [usize; 3],
        wanted: Wanted,
    ) -> Result<Self, DeviceError> {
        let plan = Plan::new(body, [height, width], matrices.side(), wanted);
        let direct = matrices.emulates_direct || (suits(client) && has_known_layout(client));
        let geometry = Geometry::new(&plan, matrices, direct, batch);
        let cube_words = UNITS.min(PLANES * matrices.side() * geometry.wide());
        let too_large =
            |map| geometry.block_words(map).div_ceil(cube_words).max(geometry.maps[map].blocks) > MOST_CUBES;
        if (0..plan.maps.len()).any(too_large) {
            return Err(DeviceError::Unsupported { cause: "a batch has more cells than one launch can cover".into() });
        }
        let Tables { starts, places, runs, partial_values, .. } = Tables::new(&plan, &geometry);
        let resamplings = plan.resamplings.iter().map(|resampling| upload(client, &resampling_words(resampling)));
        Ok(Self {
            places: upload(client, &places)?,
            constants: upload(client, &plan.constants)?,
            runs: upload(client, &runs)?,
            resamplings: resamplings.collect::<Result<_, _>>()?,
            plan,
            batch,
            geometry,
            starts,
            partial_values,
            workspaces: Mutex::default(),
        })
    }

    pub fn workspace(&self, client: &Client) -> Result<Workspace, DeviceError> {
        let sizes = self.plan.slots.sizes(|map| 16 * self.geometry.maps[map].blocks * self.geometry.block_words(map));
        let slots = sizes.into_iter().map(|bytes| allocate(client, bytes)).collect::<Result<_, _>>()?;
        let packed = allocate(client, self.places.size_in_used() as usize / 2)?;
        Ok(Workspace::new(client, slots, packed, allocate(client, 4 * self.partial_values.max(1))?))
    }

    /// From planar f32 `input`, or its signed root, to the planar `answer`.
    pub fn forward(
        &self,
        client: &Client,
        memory: &Workspace,
        parameters: &Handle,
        input: (&Handle, bool),
        answer: &Handle,
    ) -> Result<(), DeviceError> {
        assert!(parameters.size_in_used() >= 4 * self.plan.parameters as u64, "the buffer holds every parameter");
        let count = cubes((memory.packed.size_in_used() as usize / 4).div_ceil(UNITS));
        let [from, constants, places, to] = [parameters, &self.constants, &self.places, &memory.packed].map(scalars);
        // SAFETY: the table has two places for each packed pair, and all are among the parameters and the constants.
        unsafe {
            planes::pack::launch_unchecked(client, count, units(), from, constants, places, to, self.plan.parameters)
        };
        let launcher = Launcher { passes: self, client, memory };
        launcher.import(input.0, Plan::INPUT, 1, input.1);
        // SAFETY: these launches use only the workspace, which is one pass's at a time, and the tables that it is for.
        unsafe { memory.replay(Direction::Forward, || self.plan.forward.iter().for_each(|op| launcher.run(op))) }?;
        launcher.export(self.plan.output, self.plan.cell, answer);
        Ok(())
    }

    /// From the planar gradient of the answer to that of the parameters, in which the frozen ones have zeros.
    pub fn backward(
        &self,
        client: &Client,
        memory: &Workspace,
        given: &Handle,
        gradient: &Handle,
    ) -> Result<(), DeviceError> {
        assert_eq!(gradient.size_in_used(), 4 * self.plan.parameters as u64, "the buffer is the parameters' size");
        let launcher = Launcher { passes: self, client, memory };
        self.plan.output_gradient.into_iter().for_each(|map| launcher.import(given, map, self.plan.cell, false));
        let run = |launch: &Launch| match *launch {
            Launch::Op(ref op) => launcher.run(op),
            Launch::WeightGradient { filter, input, gradient } => launcher.weight_gradient(filter, input, gradient),
        };
        // SAFETY: as in the forward pass.
        unsafe { memory.replay(Direction::Backward, || self.plan.backward.iter().for_each(run)) }?;
        let [from, runs, to] = [&memory.partial, &self.runs, gradient].map(scalars);
        // SAFETY: the table has a run for each parameter, and every run lies among the partial gradients.
        unsafe {
            planes::gather::launch_unchecked(
                client,
                cubes(self.plan.parameters.div_ceil(UNITS)),
                units(),
                from,
                runs,
                to,
            )
        }
        Ok(())
    }

    /// Writes the input's gradient as planes, after a backward pass, if the plan has one.
    pub fn input_gradient(&self, client: &Client, memory: &Workspace, planes: &Handle) {
        self.plan
            .input_gradient
            .into_iter()
            .for_each(|map| Launcher { passes: self, client, memory }.export(map, 1, planes));
    }
}

/// Its launches are sound since every slot was made for the grids of its maps, whose margins cover every tap, and the
/// tables for their blocks.
struct Launcher<'a> {
    passes: &'a GpuPasses,
    client: &'a Client,
    memory: &'a Workspace,
}

impl Launcher<'_> {
    fn words(&self, map: MapId) -> BufferArg {
        words(&self.memory.slots[self.passes.plan.slots.of(map)])
    }

    fn grid(&self, map: MapId) -> GridLaunch {
        self.passes.geometry.maps[map].grid.arg()
    }

    /// A unit for each word.
    fn each_word(&self, map: MapId) -> CubeCount {
        rows_of(self.passes.geometry.block_words(map), self.passes.geometry.maps[map].blocks)
    }

    fn product(&self, filter: usize) -> (Product, Starts) {
        (self.passes.geometry.products[filter].expect("a forward launch uses it"), self.passes.starts[filter])
    }

    /// A map's channels, having checked that a buffer holds it as planes.
    fn planar_channels(&self, map: MapId, planes: &Handle) -> usize {
        let layout = &self.passes.plan.maps[map];
        let values = self.passes.batch * layout.channels * layout.sides[0] * layout.sides[1];
        assert!(planes.size_in_used() >= 4 * values as u64, "the buffer holds {layout:?}");
        layout.channels
    }

    fn import(&self, planes: &Handle, map: MapId, cell: usize, root: bool) {
        let (channels, wide) = (self.planar_channels(map, planes), self.passes.geometry.wide());
        let (count, from, to, grid) = (self.each_word(map), scalars(planes), self.words(map), self.grid(map));
        // SAFETY: the planes' size was checked.
        unsafe {
            planes::to_map::launch_unchecked(
                self.client,
                count,
                units(),
                from,
                to,
                grid,
                channels,
                root.into(),
                cell,
                wide,
            )
        }
    }

    fn export(&self, map: MapId, cell: usize, planes: &Handle) {
        let (channels, geometry) = (self.planar_channels(map, planes), &self.passes.geometry);
        let count = rows_of(geometry.block_words(map), channels.div_ceil(geometry.matrices.side()));
        let (from, to, grid, wide) = (self.words(map), scalars(planes), self.grid(map), geometry.wide());
        // SAFETY: the planes' size was checked.
        unsafe {
            planes::to_planes::launch_unchecked(self.client, count, units(), from, to, grid, channels, cell, wide)
        }
    }

    fn run(&self, op: &Op) {
        let (client, GpuPasses { plan, geometry, resamplings, .. }) = (self.client, self.passes);
        let (layout, map, wide) = (&plan.maps[op.output], geometry.maps[op.output], geometry.wide());
        let inputs = [0, 1, 2].map(|which| op.inputs[which.min(op.inputs.len() - 1)]);
        let ([a, b, c], output) = (inputs.map(|map| self.words(map)), self.words(op.output));
        let [addend, mask] = [op.addend, op.mask].map(|map| self.words(map.unwrap_or(inputs[0])));
        let epilogue = EpilogueLaunch::new(op.addend.is_some().into(), op.mask.is_some().into(), op.slope);
        let (count, from, grid) = (self.each_word(op.output), self.grid(inputs[0]), self.grid(op.output));
        // SAFETY: see the type.
        unsafe {
            match op.kernel {
                Kernel::Convolve { filter, transposed } => {
                    let (product, starts) = self.product(filter);
                    let (shape, weights) =
                        (product.shapes[usize::from(transposed)], starts.weights[usize::from(transposed)]);
                    let (packed, bias) = (words(&self.memory.packed), if transposed { 0 } else { starts.bias });
                    let count = |cubes: usize, positions: usize| {
                        CubeCount::Static(cubes as u32, map.grid.span.div_ceil(positions) as u32, 1)
                    };
                    let (blocks, groups) = (geometry.maps[inputs[0]].blocks, |blocks: usize| blocks * wide / 4);
                    macro_rules! launch {
                        ($module:ident, $count:expr, $dim:expr, $depth:expr, $shape:expr) => {
                            $module::convolve::launch_unchecked(
                                client, $count, $dim, a, packed, addend, mask, output, grid, $depth, weights, bias,
                                epilogue, $shape,
                            )
                        };
                    }
                    match shape {
                        Shape::Staged(shape) => {
                            let dim = CubeDim::new_1d(units_of(&geometry.matrices) as u32);
                            launch!(convolve, count(map.blocks / shape.columns, shape.positions()), dim, blocks, shape)
                        }
                        Shape::Direct(shape) => {
                            let count = count(groups(map.blocks) / shape.groups, shape.positions());
                            launch!(direct, count, units(), groups(blocks), shape)
                        }
                    }
                }
                Kernel::Resample(index) => {
                    let ([down, across], table) = (&plan.resamplings[index].0, scalars(&resamplings[index]));
                    let blocks = layout.stride / geometry.matrices.side();
                    let parts = PartsLaunch::new(across.from.parts, down.to.parts, across.to.parts, blocks);
                    resample::resample::launch_unchecked(
                        client,
                        count,
                        units(),
                        a,
                        table,
                        addend,
                        mask,
                        output,
                        from,
                        grid,
                        parts,
                        epilogue,
                        wide,
                    );
                }
                Kernel::MaxPool | Kernel::MaxPoolGradient => {
                    let backward = op.kernel == Kernel::MaxPoolGradient;
                    let small = self.grid(if backward { inputs[1] } else { op.output });
                    resample::max_pool::launch_unchecked(
                        client,
                        count,
                        units(),
                        a,
                        b,
                        addend,
                        mask,
                        output,
                        from,
                        small,
                        grid,
                        epilogue,
                        backward,
                        wide,
                    );
                }
                Kernel::Normalise { epsilon, gated } | Kernel::NormaliseGradient { epsilon, gated } => {
                    let lanes = normalise::lanes(layout.stride / 8, wide);
                    let (backward, count) = (op.inputs.len() > 1, cubes(map.grid.span * lanes / UNITS));
                    let cells = CellsLaunch::new(layout.channels, layout.stride / 8, map.blocks * wide, epsilon);
                    normalise::normalise::launch_unchecked(
                        client,
                        count,
                        units(),
                        a,
                        b,
                        addend,
                        mask,
                        output,
                        grid,
                        cells,
                        epilogue,
                        gated,
                        backward,
                        lanes,
                        wide,
                    );
                }
                Kernel::Pointwise(function) => {
                    let (key, [first, second]) = Key::of(function);
                    let channels = if function == Function::Copy { layout.width() } else { layout.channels };
                    pointwise::pointwise::launch_unchecked(
                        client,
                        count,
                        units(),
                        a,
                        b,
                        c,
                        addend,
                        mask,
                        output,
                        grid,
                        channels,
                        first,
                        second,
                        epilogue,
                        key,
                        wide,
                    );
                }
            }
        }
    }

    fn weight_gradient(&self, filter: usize, input: MapId, gradient: MapId) {
        let (product, starts) = self.product(filter);
        // SAFETY: see the type; the tables made room for every share of every tile.
        unsafe {
            weight_gradient::weight_gradient::launch_unchecked(
                self.client,
                cubes(product.tiles() * product.shares / product.weights.inputs),
                CubeDim::new_1d(units_of(&self.passes.geometry.matrices) as u32),
                self.words(input),
                self.words(gradient),
                words(&self.memory.partial),
                self.grid(gradient),
                product.from_blocks,
                product.tiles(),
                product.shares,
                starts.partial,
                product.weights,
            );
        }
    }
}
