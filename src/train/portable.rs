//! Steps in Burn's own operations, in f32, on any device. The fused engine is held to this one.

use std::ops::Range;
use std::sync::Arc;

use burn::tensor::{Device, Tensor, TensorData};
use ndarray::{Array2, ArrayViewMut2, s};

use super::data::recipe::Recipe;
use super::data::{HostBatch, PictureSet};
use super::engine::{Engine, ITERATIONS, MOMENTUM, Outcome, POLYNOMIAL, State, Step};
use super::layout::Layout;
use super::whitening::{Whitening, blocks};
use super::{Batch, Trainable};
use crate::DeviceError;

pub struct PortableEngine {
    layout: Arc<Layout>,
    /// Without autodiff.
    device: Device,
    frozen: Vec<String>,
    matrices: Vec<(Range<usize>, usize)>,
    /// Of a crop, in pixels.
    side: usize,
    state: State,
    whitening: Option<Whitening>,
}

fn read<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>, DeviceError> {
    tensor.try_into_vec_as().map_err(|error| DeviceError::Lost { cause: error.to_string() })
}

pub fn norm(values: &[f32]) -> f32 {
    values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt() as f32
}

impl PortableEngine {
    pub fn new(device: Device, layout: &Arc<Layout>, frozen: &[bool], crop: usize) -> Self {
        let names = layout.parts.iter().zip(frozen).filter(|(_, frozen)| **frozen).map(|(part, _)| part.name.clone());
        Self {
            layout: layout.clone(),
            device,
            frozen: names.collect(),
            matrices: layout.matrices(frozen),
            side: crop * layout.body.kind().cell_side(),
            state: State { parameters: layout.parameters(), momentum: vec![0.0; layout.len()] },
            whitening: None,
        }
    }

    /// A batch's loss, and its gradient in the layout's order.
    fn differentiate(&self, set: &PictureSet, recipes: &[Recipe]) -> Result<(f32, Vec<f32>), DeviceError> {
        let device = self.device.clone().autodiff();
        let module = Trainable::with_parameters(&self.layout, &self.state.parameters, &device);
        let module = module.frozen(&self.frozen).expect("the names are the layout's own");
        let batch = Batch::new(&HostBatch::new(set, recipes.to_vec(), self.layout.body.kind(), self.side), &device);
        let loss = batch.loss(module.forward_unfused(batch.noisy.clone()));
        let (gradients, mut whole) = (module.gradients(&loss), vec![0.0; self.layout.len()]);
        assert_eq!(gradients.len(), self.matrices.len(), "all that learns has a gradient");
        for ((range, _), gradient) in self.matrices.iter().zip(gradients) {
            whole[range.clone()].copy_from_slice(&read(gradient)?);
        }
        Ok((read(loss)?[0], whole))
    }

    fn step(&mut self, set: &PictureSet, step: &Step) -> Result<Outcome, DeviceError> {
        let (loss, gradient) = self.differentiate(set, &step.recipes)?;
        let size = norm(&gradient);
        if !(loss + size).is_finite() {
            return Ok(None);
        }
        for (index, (range, rows)) in self.matrices.iter().enumerate().filter(|_| size > 0.0) {
            let mut update = gradient[range.clone()].to_vec();
            for (value, momentum) in update.iter_mut().zip(&mut self.state.momentum[range.clone()]) {
                let fresh = (1.0 - MOMENTUM) * *value / size;
                *momentum = MOMENTUM * *momentum + fresh;
                *value = MOMENTUM * *momentum + fresh;
            }
            self.whitening.iter().for_each(|whitening| whiten(&mut update, *rows, &whitening[index]));
            let update = read(orthogonalise(update, *rows, &self.device))?;
            for (parameter, update) in self.state.parameters[range.clone()].iter_mut().zip(update) {
                *parameter = step.kept * *parameter - step.rate * update;
            }
        }
        Ok(Some(loss))
    }
}

fn whiten(values: &mut [f32], rows: usize, factors: &[Array2<f32>]) {
    let columns = values.len() / rows;
    let mut matrix = ArrayViewMut2::from_shape([rows, columns], values).expect("the rows are whole");
    for (columns, factor) in blocks(columns).zip(factors) {
        let mut block = matrix.slice_mut(s![.., columns]);
        let whitened = block.dot(factor);
        block.assign(&whitened);
    }
}

fn orthogonalise(values: Vec<f32>, rows: usize, device: &Device) -> Tensor<2> {
    let (size, shape, [constant, linear, square]) = (norm(&values), [rows, values.len() / rows], POLYNOMIAL);
    (0..ITERATIONS).fold(Tensor::from_data(TensorData::new(values, shape), device) / (size + 1e-12), |matrix, _| {
        let gram = matrix.clone().matmul(matrix.clone().transpose());
        (gram.clone().matmul(gram.clone()) * square + gram * linear).matmul(matrix.clone()) + matrix * constant
    })
}

impl Engine for PortableEngine {
    fn run(&mut self, set: &Arc<PictureSet>, steps: &[Step]) -> Result<Vec<Outcome>, DeviceError> {
        steps.iter().map(|step| self.step(set, step)).collect()
    }

    fn gradient(&mut self, set: &Arc<PictureSet>, recipes: &[Recipe]) -> Result<Vec<f32>, DeviceError> {
        Ok(self.differentiate(set, recipes)?.1)
    }

    fn whiten(&mut self, whitening: Option<Whitening>) -> Result<(), DeviceError> {
        self.whitening = whitening;
        Ok(())
    }

    fn errors(&mut self, batch: &HostBatch) -> Result<Vec<f32>, DeviceError> {
        let module = Trainable::with_parameters(&self.layout, &self.state.parameters, &self.device);
        let batch = Batch::new(batch, &self.device);
        read(batch.errors(module.forward_unfused(batch.noisy.clone())))
    }

    fn state(&self) -> Result<State, DeviceError> {
        Ok(self.state.clone())
    }

    fn restore(&mut self, state: State) -> Result<(), DeviceError> {
        self.state = state;
        Ok(())
    }
}
