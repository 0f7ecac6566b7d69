//! A step on the CPU kernels. A thread takes a crop through both passes while its maps are in the cache.

use std::sync::Arc;

use ndarray::Array2;
use rayon::prelude::*;

use super::loss::Crop;
use super::{Arithmetic, norm};
use crate::DeviceError;
use crate::backends::autodiff::Wanted;
use crate::backends::cpu::autodiff::{CpuPasses, Filters, Matrix, Workspace};
use crate::train::data::HostBatch;
use crate::train::engine::{ITERATIONS, POLYNOMIAL};
use crate::train::layout::Layout;
use crate::train::whitening::blocks;

pub struct CpuKernels {
    layout: Arc<Layout>,
    passes: CpuPasses,
}

impl CpuKernels {
    pub fn new(layout: &Arc<Layout>, frozen: &[bool], crop: usize) -> Self {
        let parts: Vec<bool> = frozen.iter().map(|frozen| !frozen).collect();
        Self {
            layout: layout.clone(),
            passes: CpuPasses::new(layout.body(), [crop; 2], Wanted { parts: &parts, input: false }),
        }
    }

    fn forward(&self, filters: &Filters, batch: &HostBatch, member: usize) -> Result<(Crop, Workspace), DeviceError> {
        let (values, shape @ [_, height, width]) =
            (batch.noisy.len() / batch.recipes.len(), self.passes.plan.answer_shape());
        let mut input = batch.noisy[member * values..][..values].to_vec();
        if self.layout.body().roots {
            input.iter_mut().for_each(|value| *value = value.abs().sqrt().copysign(*value));
        }
        let mut heads = vec![0.0; shape.iter().product()];
        let maps = self.passes.forward(filters, &input, &mut heads)?;
        Ok((Crop::new(&self.layout, heads, [height, width], batch, member), maps))
    }
}

impl Arithmetic for CpuKernels {
    fn differentiate(&self, parameters: &[f32], batch: &HostBatch) -> Result<(f32, Vec<f32>), DeviceError> {
        let (filters, mut losses) = (self.passes.pack(parameters), vec![0.0; batch.recipes.len()]);
        let gradient = self.passes.sum_members(losses.iter_mut().enumerate(), |(member, loss)| {
            let (crop, maps) = self.forward(&filters, batch, member)?;
            *loss = crop.cost().ln();
            Ok(self.passes.backward(&filters, maps, &crop.into_gradient(), &mut []))
        })?;
        Ok((losses.iter().sum::<f32>() / losses.len() as f32, gradient))
    }

    fn errors(&self, parameters: &[f32], batch: &HostBatch) -> Result<Vec<f32>, DeviceError> {
        let filters = self.passes.pack(parameters);
        let error = |member| {
            let (crop, maps) = self.forward(&filters, batch, member)?;
            self.passes.recycle(maps);
            Ok(crop.error)
        };
        (0..batch.recipes.len()).into_par_iter().map(error).collect()
    }

    fn orthogonalise(
        &self,
        mut values: Vec<f32>,
        rows: usize,
        factors: &[Array2<f32>],
    ) -> Result<Vec<f32>, DeviceError> {
        let (columns, [constant, linear, square]) = (values.len() / rows, POLYNOMIAL);
        for (block, factor) in blocks(columns).zip(factors) {
            let part = Matrix::from_fn([rows, block.len()], |row, column| values[row * columns + block.start + column]);
            let whitened = part.times(&Matrix::from_fn([block.len(); 2], |row, column| factor[[row, column]]));
            for (row, line) in values.chunks_mut(columns).enumerate() {
                line[block.clone()].iter_mut().enumerate().for_each(|(column, to)| *to = whitened.at(row, column));
            }
        }
        let size = norm(&values) + 1e-12;
        let start = Matrix::from_fn([rows, columns], |row, column| values[row * columns + column] / size);
        let matrix = (0..ITERATIONS).fold(start, |matrix, _| {
            let gram = matrix.times(&matrix.transposed());
            let squared = gram.times(&gram);
            let polynomial = |row, column| {
                square * squared.at(row, column) + linear * gram.at(row, column) + constant * f32::from(row == column)
            };
            Matrix::from_fn([rows; 2], polynomial).times(&matrix)
        });
        Ok((0..values.len()).map(|at| matrix.at(at / columns, at % columns)).collect())
    }

    fn shares_threads(&self) -> bool {
        true
    }
}
