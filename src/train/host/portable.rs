//! A step in Burn's own operations, on any device. The kernels are held to this.

use std::sync::Arc;

use burn::tensor::{Device, Tensor, TensorData};
use ndarray::{Array2, ArrayViewMut2, s};

use super::{Arithmetic, norm};
use crate::DeviceError;
use crate::train::data::HostBatch;
use crate::train::engine::{ITERATIONS, POLYNOMIAL};
use crate::train::layout::Layout;
use crate::train::whitening::blocks;
use crate::train::{Batch, Trainable};

pub struct BurnOperations {
    layout: Arc<Layout>,
    /// Without autodiff.
    device: Device,
    frozen: Vec<bool>,
}

fn read<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>, DeviceError> {
    tensor.try_into_vec_as().map_err(DeviceError::lost)
}

impl BurnOperations {
    pub fn new(device: Device, layout: &Arc<Layout>, frozen: &[bool]) -> Self {
        Self { layout: layout.clone(), device, frozen: frozen.into() }
    }
}

impl Arithmetic for BurnOperations {
    fn differentiate(&self, parameters: &[f32], batch: &HostBatch) -> Result<(f32, Vec<f32>), DeviceError> {
        let (device, matrices) = (self.device.clone().autodiff(), self.layout.matrices(&self.frozen));
        let module = Trainable::with_parameters(&self.layout, parameters, &device).frozen_where(&self.frozen);
        let batch = Batch::new(batch, &device);
        let loss = batch.loss_unfused(module.forward_unfused(batch.noisy.clone()));
        let (gradients, mut whole) = (module.gradients(&loss), vec![0.0; self.layout.len()]);
        assert_eq!(gradients.len(), matrices.len(), "all that learns has a gradient");
        for ((range, _), gradient) in matrices.into_iter().zip(gradients) {
            whole[range].copy_from_slice(&read(gradient)?);
        }
        Ok((read(loss)?[0], whole))
    }

    fn errors(&self, parameters: &[f32], batch: &HostBatch) -> Result<Vec<f32>, DeviceError> {
        let module = Trainable::with_parameters(&self.layout, parameters, &self.device);
        let batch = Batch::new(batch, &self.device);
        read(batch.errors(module.forward_unfused(batch.noisy.clone())))
    }

    fn orthogonalise(
        &self,
        mut values: Vec<f32>,
        rows: usize,
        factors: &[Array2<f32>],
    ) -> Result<Vec<f32>, DeviceError> {
        let (shape, [constant, linear, square]) = ([rows, values.len() / rows], POLYNOMIAL);
        let mut matrix = ArrayViewMut2::from_shape(shape, &mut values).expect("the rows are whole");
        for (columns, factor) in blocks(shape[1]).zip(factors) {
            let mut block = matrix.slice_mut(s![.., columns]);
            let whitened = block.dot(factor);
            block.assign(&whitened);
        }
        let size = norm(&values);
        let start = Tensor::<2>::from_data(TensorData::new(values, shape), &self.device) / (size + 1e-12);
        read((0..ITERATIONS).fold(start, |matrix, _| {
            let gram = matrix.clone().matmul(matrix.clone().transpose());
            (gram.clone().matmul(gram.clone()) * square + gram * linear).matmul(matrix.clone()) + matrix * constant
        }))
    }

    fn shares_threads(&self) -> bool {
        false
    }
}
