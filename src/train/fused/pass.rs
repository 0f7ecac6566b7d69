//! The launches of a forward and a backward pass. They return before the device has run them.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::convolve::convolve;
use super::launch::{PLANES, UNITS, allocate, cubes, rows_of, scalars, units, units_of, upload, words};
use super::plan::{Op, Plan, View};
use super::tables::{Starts, Tables};
use super::weight_gradient::weight_gradient;
use super::{planes, resample};
use crate::train::layout::Layout;
use crate::{DeviceError, NetKind};

/// Vulkan's least bound on the cubes along one axis.
const MOST_CUBES: usize = 65_535;

/// A plan with its tables on a device.
#[derive(Debug)]
pub struct Program {
    pub plan: Plan,
    kind: NetKind,
    starts: Vec<Starts>,
    places: Handle,
    runs: Handle,
    partial_values: usize,
    parameters: usize,
}

/// What a forward pass leaves for the backward one.
#[derive(Clone, Debug)]
pub struct Activations {
    maps: Vec<Handle>,
    packed: Handle,
}

/// The memory of a backward pass.
pub struct Gradients {
    maps: Vec<Handle>,
    partial: Handle,
    /// In the order of the parameters. Those of frozen ones are zero.
    pub parameters: Handle,
}

impl Program {
    pub fn new(client: &Client, layout: &Layout, plan: Plan) -> Result<Self, DeviceError> {
        if plan.block_words(&plan.maps[0]) > MOST_CUBES * UNITS.min(PLANES * plan.matrices.fragment * plan.wide()) {
            return Err(DeviceError::Unsupported { cause: "a batch has more cells than one launch can cover".into() });
        }
        let Tables { starts, places, runs, partial_values } = Tables::new(&plan, layout.len());
        let (places, runs) = (upload(client, &places)?, upload(client, &runs)?);
        Ok(Self { plan, kind: layout.body.kind(), starts, places, runs, partial_values, parameters: layout.len() })
    }

    /// `[batch, planes, height, width]` of the input.
    pub fn input_shape(&self) -> [usize; 4] {
        let grid = &self.plan.grids[0];
        [grid.batch, self.kind.planes(), grid.height, grid.width]
    }

    pub fn answer_shape(&self) -> [usize; 4] {
        let (grid, cell) = (&self.plan.grids[0], self.kind.cell_side());
        [grid.batch, 3, grid.height * cell, grid.width * cell]
    }

    fn maps(&self, client: &Client) -> Result<Vec<Handle>, DeviceError> {
        self.plan.maps.iter().map(|map| allocate(client, 16 * map.blocks * self.plan.block_words(map))).collect()
    }

    pub fn activations(&self, client: &Client) -> Result<Activations, DeviceError> {
        Ok(Activations { maps: self.maps(client)?, packed: allocate(client, self.places.size_in_used() as usize / 2)? })
    }

    pub fn gradients(&self, client: &Client) -> Result<Gradients, DeviceError> {
        let (partial, parameters) =
            (allocate(client, 4 * self.partial_values)?, allocate(client, 4 * self.parameters)?);
        Ok(Gradients { maps: self.maps(client)?, partial, parameters })
    }

    fn view(&self, maps: &[Handle], view: &View) -> BufferArg {
        words(&maps[view.map].clone().offset_start((16 * view.first_block * self.plan.block_words(view)) as u64))
    }

    /// A unit for each word. A block's words are whole cubes, so these kernels need no check of their own place.
    fn each_word(&self, view: &View) -> CubeCount {
        rows_of(self.plan.block_words(view), view.blocks)
    }

    fn grid(&self, view: &View) -> super::grid::GridLaunch {
        self.plan.grids[view.level].arg()
    }

    /// The map at the input's or the answer's end, with its channels and the side of its cells.
    fn end(&self, planes: &Handle, answer: bool) -> (&View, usize, usize) {
        let (maps, shape) = (&self.plan.maps, if answer { self.answer_shape() } else { self.input_shape() });
        assert!(planes.size_in_used() >= 4 * shape.iter().product::<usize>() as u64, "the buffer holds {shape:?}");
        if answer {
            (&maps[maps.len() - 1], self.kind.head_outputs(), self.kind.cell_side())
        } else {
            (&maps[0], self.kind.planes(), 1)
        }
    }

    fn import(&self, client: &Client, planes: &Handle, maps: &[Handle], answer: bool, root: bool) {
        let (view, channels, cell) = self.end(planes, answer);
        let (count, from, to, grid) = (self.each_word(view), scalars(planes), self.view(maps, view), self.grid(view));
        // SAFETY: `end` checked the planes' size, and the map was made for this grid.
        unsafe {
            planes::to_map::launch_unchecked(
                client,
                count,
                units(),
                from,
                to,
                grid,
                channels,
                cell,
                root.into(),
                self.plan.wide(),
            );
        }
    }

    fn export(&self, client: &Client, maps: &[Handle], planes: &Handle, answer: bool) {
        let (view, channels, cell) = self.end(planes, answer);
        let count = rows_of(self.plan.block_words(view), channels.div_ceil(self.plan.matrices.fragment));
        let (from, to, grid) = (self.view(maps, view), scalars(planes), self.grid(view));
        // SAFETY: as in `import`.
        unsafe {
            planes::to_planes::launch_unchecked(
                client,
                count,
                units(),
                from,
                to,
                grid,
                channels,
                cell,
                self.plan.wide(),
            )
        }
    }

    /// Runs a product on the activations or, given gradients, backward on those.
    fn multiply(&self, client: &Client, index: usize, kept: &Activations, gradients: Option<&Gradients>) {
        let (product, starts) = (&self.plan.products[index], &self.starts[index]);
        let (maps, from, to, shape, weights, bias) = match gradients {
            None => (&kept.maps, &product.from, &product.to, product.forward, starts.forward, starts.bias),
            Some(gradients) => (&gradients.maps, &product.to, &product.from, product.backward, starts.backward, 0),
        };
        let gated = gradients.is_some() && to.slope != 1.0;
        let runs = self.plan.grids[to.level].span.div_ceil(shape.positions());
        // SAFETY: the maps were made for this grid, whose margins cover every tap, and the tables for these blocks.
        unsafe {
            convolve::launch_unchecked(
                client,
                CubeCount::Static((to.blocks / shape.columns) as u32, runs as u32, 1),
                CubeDim::new_1d(units_of(&self.plan.matrices) as u32),
                self.view(maps, from),
                words(&kept.packed),
                self.view(&kept.maps, &product.from),
                self.view(maps, to),
                self.grid(to),
                from.blocks,
                weights,
                bias,
                to.slope,
                gated.into(),
                shape,
            );
        }
    }

    fn weight_gradient(&self, client: &Client, index: usize, kept: &Activations, gradients: &Gradients) {
        let product = &self.plan.products[index];
        // SAFETY: as in `multiply`; the tables made room for every share of every tile.
        unsafe {
            weight_gradient::launch_unchecked(
                client,
                cubes(product.tiles() * product.shares / PLANES),
                CubeDim::new_1d(units_of(&self.plan.matrices) as u32),
                self.view(&kept.maps, &product.from),
                self.view(&gradients.maps, &product.to),
                scalars(&gradients.partial),
                self.grid(&product.to),
                product.from.blocks,
                product.tiles(),
                product.shares,
                self.starts[index].partial,
                product.weights,
            );
        }
    }

    /// From planar f32 `input`, or its signed root, to the head's `answer` spread over its cells.
    pub fn forward(
        &self,
        client: &Client,
        parameters: &Handle,
        input: (&Handle, bool),
        kept: &Activations,
        answer: &Handle,
    ) {
        assert!(parameters.size_in_used() >= 4 * self.parameters as u64, "the buffer holds every parameter");
        let count = cubes((kept.packed.size_in_used() as usize / 4).div_ceil(UNITS));
        let (from, places, to) = (scalars(parameters), scalars(&self.places), scalars(&kept.packed));
        // SAFETY: the table has two places for each packed pair, and all are among the parameters.
        unsafe { planes::pack::launch_unchecked(client, count, units(), from, places, to) };
        self.import(client, input.0, &kept.maps, false, input.1);
        let (view, wide) = (|view| self.view(&kept.maps, view), self.plan.wide());
        for op in &self.plan.ops {
            match op {
                Op::Convolve(index) => self.multiply(client, *index, kept, None),
                // SAFETY: the maps were made for these grids, of which one has twice the other's sides.
                Op::Pool { large, small } => unsafe {
                    let (count, low, high) = (self.each_word(small), self.grid(small), self.grid(large));
                    resample::pool::launch_unchecked(client, count, units(), view(large), view(small), low, high, wide);
                },
                // SAFETY: as above; the small map has four times the blocks.
                Op::Spread { small, large } => unsafe {
                    let (count, low, high) = (self.each_word(large), self.grid(small), self.grid(large));
                    resample::spread::launch_unchecked(
                        client,
                        count,
                        units(),
                        view(small),
                        view(large),
                        low,
                        high,
                        wide,
                    );
                },
            }
        }
        self.export(client, &kept.maps, answer, true);
    }

    /// From the planar gradient of the answer to that of the parameters.
    pub fn backward(&self, client: &Client, answer_gradient: &Handle, kept: &Activations, gradients: &Gradients) {
        self.import(client, answer_gradient, &gradients.maps, true, false);
        // Nothing before the first convolution that learns needs a gradient.
        let first =
            self.plan.products.iter().position(|product| product.shares > 0).filter(|_| !self.plan.input_gradient);
        let (view, wide) = (|view| self.view(&gradients.maps, view), self.plan.wide());
        for op in self.plan.ops.iter().rev() {
            match op {
                Op::Convolve(index) => {
                    if self.plan.products[*index].shares > 0 {
                        self.weight_gradient(client, *index, kept, gradients);
                    }
                    if first == Some(*index) {
                        break;
                    }
                    self.multiply(client, *index, kept, Some(gradients));
                }
                // SAFETY: as in `forward`.
                Op::Pool { large, small } => unsafe {
                    let (count, low, high) = (self.each_word(small), self.grid(small), self.grid(large));
                    let (map, from, to) = (self.view(&kept.maps, large), view(small), view(large));
                    resample::unpool::launch_unchecked(
                        client,
                        count,
                        units(),
                        map,
                        from,
                        to,
                        low,
                        high,
                        large.slope,
                        wide,
                    );
                },
                // SAFETY: as in `forward`.
                Op::Spread { small, large } => unsafe {
                    let (count, low, high) = (self.each_word(small), self.grid(small), self.grid(large));
                    resample::collect::launch_unchecked(
                        client,
                        count,
                        units(),
                        view(large),
                        view(small),
                        low,
                        high,
                        large.blocks,
                        wide,
                    );
                },
            }
        }
        let (from, runs, to) = (scalars(&gradients.partial), scalars(&self.runs), scalars(&gradients.parameters));
        // SAFETY: the table has a run for each parameter, and every run lies among the partial gradients.
        unsafe {
            planes::gather::launch_unchecked(client, cubes(self.parameters.div_ceil(UNITS)), units(), from, runs, to)
        }
    }

    /// Writes the input's gradient as planes, after a backward pass of a plan that has one.
    pub fn input_gradient(&self, client: &Client, gradients: &Gradients, planes: &Handle) {
        self.export(client, &gradients.maps, planes, false);
    }
}
