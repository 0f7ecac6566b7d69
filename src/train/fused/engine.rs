//! Whole steps on the device: the host sends recipes, and reads losses back.

use std::sync::Arc;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::loss::{self, Answers, Buffers};
use super::muon::{FIRST_STATE, Muon, Operands};
use super::teacher::Teacher;
use crate::backends::autodiff::Wanted;
use crate::backends::gpu::autodiff::launch::{allocate, rows_of, scalars, units, upload};
use crate::backends::gpu::autodiff::{GpuPasses, Workspace};
use crate::backends::gpu::{Matrices, failure};
use crate::train::data::recipe::{self, Recipe, read_recipe};
use crate::train::data::synthesis::write_pixel;
use crate::train::data::{HostBatch, PictureSet};
use crate::train::engine::{Engine, Outcome, State, Step};
use crate::train::layout::Layout;
use crate::train::whitening::Whitening;
use crate::{DeviceError, Gpu};

/// Makes a batch. A unit has one pixel, and a cube's y is a member.
#[cube(launch_unchecked)]
fn synthesise(
    set: &[u32],
    recipes: &[u32],
    noisy: &mut [f32],
    clean: &mut [f32],
    first_recipe: usize,
    side: usize,
    #[comptime] mosaic: bool,
) {
    let (member, index) = (CUBE_POS_Y as usize, ABSOLUTE_POS_X as usize);
    if index < side * side {
        write_pixel(set, &read_recipe(recipes, first_recipe + member), noisy, clean, member, index, side, mosaic);
    }
}

/// Waits for the launches that write a buffer, and reads it.
fn download(client: &Client, handle: &Handle) -> Result<Vec<f32>, DeviceError> {
    Ok(bytemuck::pod_collect_to_vec(&client.read_one(handle.clone()).map_err(failure)?))
}

pub struct FusedEngine {
    layout: Arc<Layout>,
    passes: GpuPasses,
    muon: Muon,
    memory: Workspace,
    /// Of a crop, in pixels.
    side: usize,
    gradient: Handle,
    set: Option<(Arc<PictureSet>, Handle)>,
    parameters: Handle,
    momentum: Handle,
    noisy: Handle,
    clean: Handle,
    /// The head's output, and its gradient.
    heads: Handle,
    slopes: Handle,
    sums: Handle,
    errors: Handle,
    losses: Handle,
    teacher: Option<Teacher>,
    matrices: Matrices,
    /// Last, so that the device closes after all that is on it.
    gpu: Gpu,
}

impl FusedEngine {
    /// `sides` is the batch, and the crops' sides in cells.
    pub fn new(
        gpu: &Gpu,
        matrices: Matrices,
        layout: &Arc<Layout>,
        frozen: &[bool],
        sides: [usize; 3],
    ) -> Result<Self, DeviceError> {
        gpu.with_client(|client| {
            let parts: Vec<bool> = frozen.iter().map(|frozen| !frozen).collect();
            let passes =
                GpuPasses::new(client, matrices, layout.body(), sides, Wanted { parts: &parts, input: false })?;
            let (batch, side, [_, height, width]) =
                (sides[0], sides[1] * layout.start().kind().cell_side(), passes.plan.answer_shape());
            let planes = |shape: [usize; 3]| allocate(client, 4 * batch * shape.iter().product::<usize>());
            Ok(Self {
                gpu: gpu.clone(),
                layout: layout.clone(),
                muon: Muon::new(client, matrices, &layout.matrices(frozen))?,
                memory: passes.workspace(client)?,
                side,
                teacher: None,
                matrices,
                gradient: allocate(client, 4 * layout.len())?,
                set: None,
                parameters: upload(client, &layout.parameters())?,
                momentum: upload(client, &vec![0.0_f32; layout.len()])?,
                noisy: planes(passes.plan.input_shape())?,
                clean: planes([3, side, side])?,
                heads: planes([3, height, width])?,
                slopes: planes([3, height, width])?,
                sums: allocate(client, loss::sums_bytes(batch, height * width))?,
                errors: allocate(client, 4 * batch)?,
                losses: allocate(client, 4 * batch)?,
                passes,
            })
        })
    }

    /// Runs the network on a batch, and leaves each member's error and loss, and the answer's gradient.
    fn score(
        &self,
        client: &Client,
        [noisy, clean, recipes]: [&Handle; 3],
        first_recipe: usize,
    ) -> Result<(), DeviceError> {
        let (batch, [_, height, width], body) =
            (self.passes.batch, self.passes.plan.answer_shape(), self.layout.body());
        assert_eq!(clean.size_in_used(), self.clean.size_in_used(), "the batch has the planned shape");
        assert!(
            recipes.size_in_used() as usize >= (first_recipe + batch) * size_of::<Recipe>(),
            "each member has a recipe"
        );
        self.passes.forward(client, &self.memory, &self.parameters, (noisy, body.roots), &self.heads)?;
        let Self { side, heads, slopes, sums, errors, losses, .. } = self;
        let answers = Answers {
            pixels: height * width,
            width,
            clean_pixels: side * side,
            clean_width: *side,
            corner: (side - height) / 2 * side + (side - width) / 2,
            first_matrix: first_recipe * recipe::WORDS,
            matrix_stride: recipe::WORDS,
            factor: self.layout.head_factor,
            squares: body.squares.into(),
        };
        let buffers = Buffers {
            heads,
            clean,
            matrices: recipes,
            scale: &self.muon.state,
            sums,
            gradient: slopes,
            errors,
            losses,
        };
        // SAFETY: the caller's buffers were checked above, and the others were made for this shape.
        unsafe { loss::score(client, batch, answers, &buffers) };
        Ok(())
    }

    /// Makes the batch at `slot` of the recipes, and leaves its losses and its gradient.
    fn differentiate(&self, client: &Client, set: &Handle, recipes: &Handle, slot: usize) -> Result<(), DeviceError> {
        let (batch, side, mosaic) = (self.passes.batch, self.side, self.layout.start().kind().cell_side() > 1);
        assert!(
            recipes.size_in_used() as usize >= (slot + 1) * batch * size_of::<Recipe>(),
            "each member has a recipe"
        );
        let [set, from, noisy, clean] = [set, recipes, &self.noisy, &self.clean].map(scalars);
        // SAFETY: the recipes were drawn from this set's patches, and a crop is mirrored to stay within its patch.
        unsafe {
            let count = rows_of(side * side, batch);
            synthesise::launch_unchecked(client, count, units(), set, from, noisy, clean, slot * batch, side, mosaic);
        }
        self.teacher.iter().try_for_each(|teacher| teacher.revise(client, &self.noisy, &self.clean))?;
        self.score(client, [&self.noisy, &self.clean, recipes], slot * batch)?;
        self.passes.backward(client, &self.memory, &self.slopes, &self.gradient)
    }

    /// The set on the device, where it stays until another is asked for.
    fn hold(&mut self, client: &Client, set: &Arc<PictureSet>) -> Result<Handle, DeviceError> {
        let held = self.set.take().filter(|(held, _)| Arc::ptr_eq(held, set));
        let handle = held.map_or_else(|| upload(client, &set.words), |(_, handle)| Ok(handle))?;
        Ok(self.set.insert((set.clone(), handle)).1.clone())
    }

    fn take_steps(&self, client: &Client, set: &Handle, steps: &[Step]) -> Result<Vec<Outcome>, DeviceError> {
        let recipes: Vec<Recipe> = steps.iter().flat_map(|step| &step.recipes).copied().collect();
        let (recipes, outcomes) = (upload(client, &recipes)?, allocate(client, 8 * steps.len())?);
        for (slot, step) in steps.iter().enumerate() {
            self.differentiate(client, set, &recipes, slot)?;
            let Self { parameters, momentum, losses, gradient, .. } = self;
            let operands = Operands { parameters, momentum, gradient, losses, outcomes: &outcomes, slot };
            // SAFETY: all three hold the layout's parameters, and `outcomes` has two values for each step.
            unsafe { self.muon.step(client, &operands, step) };
        }
        let outcomes = download(client, &outcomes)?;
        Ok(outcomes.chunks(2).map(|pair| (pair[1] > 0.0).then_some(pair[0])).collect())
    }
}

impl Engine for FusedEngine {
    fn run(&mut self, set: &Arc<PictureSet>, steps: &[Step]) -> Result<Vec<Outcome>, DeviceError> {
        self.gpu.clone().with_client(|client| {
            let set = self.hold(client, set)?;
            self.take_steps(client, &set, steps)
        })
    }

    fn gradient(&mut self, set: &Arc<PictureSet>, recipes: &[Recipe]) -> Result<Vec<f32>, DeviceError> {
        self.gpu.clone().with_client(|client| {
            let set = self.hold(client, set)?;
            self.differentiate(client, &set, &upload(client, recipes)?, 0)?;
            download(client, &self.gradient)
        })
    }

    fn learn_from(&mut self, teacher: Layout) -> Result<(), crate::Error> {
        let [_, height, width] = self.passes.plan.input_shape();
        let load = |client: &Client| Teacher::new(client, self.matrices, &teacher, [self.passes.batch, height, width]);
        self.teacher = Some(self.gpu.with_client(load)?);
        Ok(())
    }

    fn whiten(&mut self, whitening: Option<Whitening>) -> Result<(), DeviceError> {
        self.gpu.with_client(|client| self.muon.whiten(client, whitening.as_ref()))
    }

    fn errors(&mut self, batch: &HostBatch) -> Result<Vec<f32>, DeviceError> {
        self.gpu.with_client(|client| {
            let (noisy, clean) = (upload(client, &batch.noisy)?, upload(client, &batch.clean)?);
            self.score(client, [&noisy, &clean, &upload(client, &batch.recipes)?], 0)?;
            download(client, &self.errors)
        })
    }

    fn state(&self) -> Result<State, DeviceError> {
        self.gpu.with_client(|client| {
            let [parameters, momentum, loss_scale] =
                [&self.parameters, &self.momentum, &self.muon.state].map(|handle| download(client, handle));
            Ok(State { parameters: parameters?, momentum: momentum?, loss_scale: loss_scale?.try_into().ok() })
        })
    }

    fn restore(&mut self, state: State) -> Result<(), DeviceError> {
        assert_eq!([state.parameters.len(), state.momentum.len()], [self.layout.len(); 2], "the state fits the layout");
        self.parameters = self.gpu.with_client(|client| upload(client, &state.parameters))?;
        self.momentum = self.gpu.with_client(|client| upload(client, &state.momentum))?;
        self.muon.state = self.gpu.with_client(|client| upload(client, &state.loss_scale.unwrap_or(FIRST_STATE)))?;
        Ok(())
    }
}
