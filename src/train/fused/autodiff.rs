//! The fused passes as one operation of Burn's autodiff, through a backend extension.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex, PoisonError};

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::CheckpointStrategy};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::ops::FloatTensorOps;
use burn::backend::tensor::FloatTensor;
use burn::backend::wgpu::CubeTensor;
use burn::backend::{Autodiff, Backend, Cube, Dispatch, DispatchDevice, TensorMetadata, backend_extension};
use burn::tensor::{DType, Shape, Tensor};

use super::pass::{Activations, Program};
use super::plan::Plan;
use crate::backends::gpu::Matrices;
use crate::train::layout::Layout;

/// The answer's gradient is scaled to this peak, which leaves it room to grow a thousandfold in f16.
const GRADIENT_PEAK: f32 = 64.0;
/// Enough for a loop's training and validation shapes.
const PROGRAMS_KEPT: usize = 4;

#[backend_extension(Cube, Autodiff)]
trait FusedUnet: Backend {
    /// The U-Net between its signed root and its squaring, with all its parameters in one vector.
    fn unet(input: FloatTensor<Self>, parameters: FloatTensor<Self>, program: Arc<Program>) -> FloatTensor<Self>;
}

/// A host that switches Burn's fusion on changes what [`Cube`]'s tensors are. This compiles either way.
fn convert<From: 'static, To: 'static>(tensor: From) -> To {
    *(Box::new(tensor) as Box<dyn Any>).downcast().expect("`Programs::run` has checked the type")
}

fn contiguous(tensor: FloatTensor<Cube>) -> CubeTensor {
    let count = tensor.shape().num_elements();
    let flat: CubeTensor = convert(Cube::float_reshape(tensor, Shape::new([count])));
    if flat.is_contiguous() { flat } else { flat.copy() }
}

fn beside(other: &CubeTensor, shape: Shape) -> CubeTensor {
    let handle = other.client.empty(4 * shape.num_elements());
    CubeTensor::new_contiguous(other.client.clone(), other.device.clone(), shape, handle, DType::F32)
}

fn forward(
    input: FloatTensor<Cube>,
    parameters: FloatTensor<Cube>,
    program: &Program,
) -> (FloatTensor<Cube>, Activations) {
    let (input, parameters) = (contiguous(input), contiguous(parameters));
    let kept = program.activations(&input.client).expect("`Programs::run` has checked the sizes");
    let answer = beside(&input, Shape::new(program.answer_shape()));
    program.forward(&input.client, &parameters.handle, (&input.handle, false), &kept, &answer.handle);
    (convert(answer), kept)
}

impl FusedUnet for Cube {
    fn unet(input: FloatTensor<Self>, parameters: FloatTensor<Self>, program: Arc<Program>) -> FloatTensor<Self> {
        forward(input, parameters, &program).0
    }
}

#[derive(Debug)]
struct UnetBackward;

impl Backward<Cube, 2> for UnetBackward {
    type State = (Arc<Program>, Activations);

    fn backward(self, ops: Ops<Self::State, 2>, grads: &mut Gradients, _: &mut Checkpointer) {
        let ((program, kept), [input_node, parameters_node]) = (ops.state, ops.parents);
        let given = Tensor::<4>::from_primitive::<Cube>(grads.consume::<Cube>(&ops.node)).flatten::<1>(0, 3);
        let unit = given.clone().abs().max().clamp_min(1e-30) / GRADIENT_PEAK;
        let primitive = |tensor: Tensor<1>| tensor.try_into_primitive::<Cube>().expect("it has not left its backend");
        let scaled = contiguous(primitive(given / unit.clone()));
        let gradients = program.gradients(&scaled.client).expect("`Programs::run` has checked the sizes");
        program.backward(&scaled.client, &scaled.handle, &kept, &gradients);
        let unscaled = |flat: CubeTensor| primitive(Tensor::<1>::from_primitive::<Cube>(convert(flat)) * unit.clone());
        if let Some(node) = input_node {
            let shape = Shape::new(program.input_shape());
            let planes = beside(&scaled, Shape::new([shape.num_elements()]));
            program.input_gradient(&scaled.client, &gradients, &planes.handle);
            grads.register::<Cube>(node.id, Cube::float_reshape(unscaled(planes), shape));
        }
        if let Some(node) = parameters_node {
            let shape = Shape::new([gradients.parameters.size_in_used() as usize / 4]);
            let flat =
                CubeTensor::new_contiguous(scaled.client, scaled.device, shape, gradients.parameters, DType::F32);
            grads.register::<Cube>(node.id, unscaled(flat));
        }
    }
}

impl<C: CheckpointStrategy> FusedUnet for Autodiff<Cube, C> {
    fn unet(input: FloatTensor<Self>, parameters: FloatTensor<Self>, program: Arc<Program>) -> FloatTensor<Self> {
        let ((input, input_node), (parameters, parameters_node)) = (input.into_parts(), parameters.into_parts());
        let (answer, kept) = forward(input, parameters, &program);
        match UnetBackward.prepare::<C>([input_node, parameters_node]).compute_bound().stateful() {
            OpsKind::Tracked(prepared) => prepared.finish((program, kept), answer),
            OpsKind::UnTracked(prepared) => prepared.finish(answer),
        }
    }
}

/// A device, and the input's shape there.
type Key = (DispatchDevice, [usize; 4]);

/// The programs that a module has last run, the newest at the end. `None` stands for one that cannot be had.
#[derive(Debug, Default)]
pub struct Programs(Mutex<Vec<(Key, Option<Arc<Program>>)>>);

impl Programs {
    /// Runs the body on the fused kernels, or gives `None` where the device cannot run them on this input.
    pub fn run(&self, layout: &Layout, input: &Tensor<4>, parameters: impl FnOnce() -> Tensor<1>) -> Option<Tensor<4>> {
        let unfused = TypeId::of::<FloatTensor<Cube>>() == TypeId::of::<CubeTensor>();
        let key = (input.device().without_autodiff().as_dispatch().clone(), input.dims());
        let DispatchDevice::Cube(device) = &key.0 else { return None };
        if !unfused || input.dtype() != DType::F32 {
            return None;
        }
        let build = || {
            let (client, [batch, _, height, width]) = (device.client(), key.1);
            let frozen = vec![false; layout.parts.len()];
            let plan = Plan::new(layout, &frozen, Matrices::of(&client)?, [batch, height, width], true);
            let program = Program::new(&client, layout, plan).ok()?;
            program.gradients(&client).is_ok().then(|| Arc::new(program))
        };
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known.iter().position(|(other, _)| *other == key);
        let program = found.map_or_else(build, |index| known.remove(index).1);
        known.push((key, program.clone()));
        if known.len() > PROGRAMS_KEPT {
            known.remove(0);
        }
        drop(known);
        let program = program?;
        Some(Tensor::from_dispatch(Dispatch::unet(
            input.clone().into_dispatch(),
            parameters().into_dispatch(),
            program,
        )))
    }
}
