//! NumPy's memory as slices, and a vector as NumPy's memory.
//!
//! This goes through Python's buffer protocol. The crate `numpy` would switch on features of ndarray, and Burn would
//! then be built again for the wheel.

use std::slice;

use pyo3::buffer::{Element, PyBuffer};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use rawburn_bindings::{Error, Result};

/// An array's samples, and how many lie from one index of its first axis to the next. Only a mosaic may have room there.
pub fn samples<T: Element>(array: &PyBuffer<T>) -> Result<(&[T], usize)> {
    let (count, bytes) = (array.item_count(), size_of::<T>());
    let (length, stride) = match (array.shape(), array.strides()) {
        _ if count == 0 => return Ok((&[], 0)),
        (&[first, ..], _) if array.is_c_contiguous() => (count, count / first),
        (&[height, width], &[row_step, step])
            if step == bytes as isize && row_step > 0 && row_step % step == 0 && array.suboffsets().is_none() =>
        {
            let stride = (row_step / step) as usize;
            (stride * (height - 1) + width, stride)
        }
        _ => return Err(Error::input("the array's rows are not contiguous")),
    };
    // SAFETY: a typed buffer is aligned, and keeps its memory in place while it lives. These are its samples and the
    // parts of the same allocation between its rows. As with NumPy's own functions, which release the GIL too, it is the
    // caller who keeps other threads from writing to them.
    Ok((unsafe { slice::from_raw_parts(array.buf_ptr().cast(), length) }, stride))
}

/// The samples of an array that the package has just made for a result.
pub fn samples_mut(array: &mut PyBuffer<f32>) -> Result<&mut [f32]> {
    let samples = array.as_slice_ptr().filter(|_| !array.readonly());
    // SAFETY: it is contiguous, aligned and writable, and nothing else has seen the array.
    Ok(unsafe { samples.ok_or_else(|| Error::input("the result's array is not contiguous and writable"))?.as_mut() })
}

/// A vector that `numpy.asarray` takes as it is, and keeps alive.
#[pyclass(module = "rawburn._native")]
pub struct Floats {
    pub values: Vec<f32>,
    pub shape: [usize; 4],
}

#[pymethods]
impl Floats {
    #[getter]
    fn __array_interface__<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (interface, is_read_only) = (PyDict::new(py), false);
        interface.set_item("version", 3)?;
        interface.set_item("shape", PyTuple::new(py, self.shape)?)?;
        interface.set_item("typestr", "=f4")?;
        interface.set_item("data", (self.values.as_mut_ptr().expose_provenance(), is_read_only))?;
        Ok(interface)
    }
}
