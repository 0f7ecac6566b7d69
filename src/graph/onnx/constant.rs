//! Tensors whose values are known before the network runs: weights, and the arithmetic of shapes.

use std::path::Path;

use half::{bf16, f16};

use super::external;
use super::proto::{BFLOAT16, BOOL, DOUBLE, FLOAT, FLOAT16, INT32, INT64, Node, Tensor};
use crate::graph::ModelError;

#[derive(Clone, Debug)]
pub(super) enum Numbers {
    Floats(Vec<f32>),
    Integers(Vec<i64>),
}

#[derive(Clone, Debug)]
pub(super) struct Constant {
    pub shape: Vec<usize>,
    pub numbers: Numbers,
}

/// The values in a shape, or more than any limit allows.
pub(super) fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &side| count.saturating_mul(side))
}

impl Constant {
    pub fn list(numbers: Numbers) -> Self {
        let length = match &numbers {
            Numbers::Floats(values) => values.len(),
            Numbers::Integers(values) => values.len(),
        };
        Self { shape: vec![length], numbers }
    }

    /// Integers are rounded towards zero.
    pub fn collect(shape: Vec<usize>, integers: bool, values: impl Iterator<Item = f64>) -> Self {
        let numbers = match integers {
            true => Numbers::Integers(values.map(|value| value as i64).collect()),
            false => Numbers::Floats(values.map(|value| value as f32).collect()),
        };
        Self { shape, numbers }
    }

    pub fn count(&self) -> usize {
        count(&self.shape)
    }

    pub fn holds_integers(&self) -> bool {
        matches!(self.numbers, Numbers::Integers(_))
    }

    pub fn get(&self, at: usize) -> f64 {
        match &self.numbers {
            Numbers::Floats(values) => values[at].into(),
            Numbers::Integers(values) => values[at] as f64,
        }
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        (0..self.count()).map(|at| self.get(at))
    }

    pub fn floats(&self) -> Vec<f32> {
        match &self.numbers {
            Numbers::Floats(values) => values.clone(),
            Numbers::Integers(values) => values.iter().map(|&value| value as f32).collect(),
        }
    }

    pub fn integers(&self) -> Vec<i64> {
        self.values().map(|value| value as i64).collect()
    }

    /// A tensor with, along each axis, the given positions. Each of those is counted in values.
    pub fn select(&self, axes: &[Vec<usize>]) -> Self {
        let shape: Vec<usize> = axes.iter().map(Vec::len).collect();
        let place = |at: usize| {
            let step =
                |(rest, place): (usize, usize), axis: &Vec<usize>| (rest / axis.len(), place + axis[rest % axis.len()]);
            axes.iter().rev().fold((at, 0), step).1
        };
        let values = (0..count(&shape)).map(|at| self.get(place(at)));
        Self::collect(shape, self.holds_integers(), values)
    }

    /// What [`select`](Self::select) takes to give the tensor itself.
    pub fn axes(&self) -> Vec<Vec<usize>> {
        let stride = |axis: usize| count(&self.shape[axis + 1..]);
        self.shape.iter().enumerate().map(|(axis, &side)| (0..side).map(|at| at * stride(axis)).collect()).collect()
    }

    /// Repeats it to fill a shape that it broadcasts to.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let mut own = self.axes();
        let mut axes: Vec<_> =
            shape.iter().rev().map(|&side| own.pop().filter(|it| it.len() == side).unwrap_or(vec![0; side])).collect();
        axes.reverse();
        self.select(&axes)
    }
}

impl Tensor {
    /// `reader` is the node to name in a refusal.
    pub fn shape(&self, reader: &Node) -> Result<Vec<usize>, ModelError> {
        let sides: Option<Vec<usize>> = self.dims.iter().map(|&side| usize::try_from(side).ok()).collect();
        sides.ok_or_else(|| {
            reader.refuse(format!("reads a tensor of the shape {:?}, which has a negative side", self.dims))
        })
    }

    /// What is allocated depends on the stored data, never on the claimed shape alone.
    pub(super) fn decode(&self, model: Option<&Path>, reader: &Node) -> Result<Constant, ModelError> {
        fn words<const N: usize, T>(raw: &[u8], convert: impl Fn([u8; N]) -> T) -> Vec<T> {
            raw.as_chunks().0.iter().map(|&word| convert(word)).collect()
        }
        let width = match self.data_type {
            BOOL => 1,
            FLOAT16 | BFLOAT16 => 2,
            FLOAT | INT32 => 4,
            DOUBLE | INT64 => 8,
            other => {
                return Err(reader.refuse(format!("reads a tensor of ONNX data type {other}, which is not supported")));
            }
        };
        let shape = self.shape(reader)?;
        let outside = (self.data_location != 0)
            .then(|| external::read(self, count(&shape).saturating_mul(width), model, reader))
            .transpose()?;
        let raw = outside.as_deref().unwrap_or(&self.raw_data);
        let halves = |convert: fn(u16) -> f32| match raw {
            [] => self.int32_data.iter().map(|&bits| convert(bits as u16)).collect(),
            _ => words(raw, |word| convert(u16::from_le_bytes(word))),
        };
        let read = Constant::list(match (self.data_type, raw.is_empty()) {
            (FLOAT, true) => Numbers::Floats(self.float_data.clone()),
            (FLOAT, false) => Numbers::Floats(words(raw, f32::from_le_bytes)),
            (DOUBLE, true) => Numbers::Floats(self.double_data.iter().map(|&value| value as f32).collect()),
            (DOUBLE, false) => Numbers::Floats(words(raw, |word| f64::from_le_bytes(word) as f32)),
            (FLOAT16, _) => Numbers::Floats(halves(|bits| f16::from_bits(bits).into())),
            (BFLOAT16, _) => Numbers::Floats(halves(|bits| bf16::from_bits(bits).into())),
            (INT64, true) => Numbers::Integers(self.int64_data.clone()),
            (INT64, false) => Numbers::Integers(words(raw, i64::from_le_bytes)),
            (_, true) => Numbers::Integers(self.int32_data.iter().map(|&value| value.into()).collect()),
            (INT32, false) => Numbers::Integers(words(raw, |word| i32::from_le_bytes(word).into())),
            (_, false) => Numbers::Integers(words(raw, |[byte]| byte.into())),
        });
        if read.count() != count(&shape) || !raw.len().is_multiple_of(width) {
            let (node, dims, held) = (reader.label(), &self.dims, read.count());
            return Err(ModelError::damaged(format!(
                "node {node:?} reads a tensor of the shape {dims:?} that holds {held} values"
            )));
        }
        Ok(Constant { shape, ..read })
    }
}
