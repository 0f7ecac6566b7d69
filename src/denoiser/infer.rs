//! The bare network on plain slices.

use super::Denoiser;
use crate::backends::{Planes, peak};
use crate::{Backend, DeviceError, Error};

/// Cut to these sides, or with its last row and column repeated up to them.
fn with_sides(planes: Planes, [height, width]: [usize; 2]) -> Planes {
    if [planes.height, planes.width] == [height, width] {
        return planes;
    }
    let value = |at: usize| {
        let (y, x) = ((at / width % height).min(planes.height - 1), (at % width).min(planes.width - 1));
        planes.values[(at / (height * width) * planes.height + y) * planes.width + x]
    };
    Planes { height, width, values: (0..planes.channels * height * width).map(value).collect(), ..planes }
}

impl<B: Backend> Denoiser<B> {
    /// Runs the bare network, as its ONNX graph would: no mirroring, tiling or gain.
    ///
    /// `input` is `[batch][planes][height][width]`, with sides that are multiples of [`Net::grid_cells`]. Each member
    /// of the result has the shape that [`Net::output_shape`] gives.
    ///
    /// [`Net::grid_cells`]: crate::Net::grid_cells
    /// [`Net::output_shape`]: crate::Net::output_shape
    pub fn infer(&self, input: &[f32], height: usize, width: usize) -> Result<Vec<f32>, Error> {
        let sides = [height, width].map(|side| self.net().padded_side(side));
        self.check_sides(sides[0], sides[1])?;
        let [_, rows, columns] = self.net().output_shape(height, width);
        let channels = self.net().planes();
        let (given, each) = (input.len(), channels * height * width);
        if given == 0 || given % each != 0 {
            return Err(Error::input(format!("{given} values are not a batch of {channels}x{height}x{width}")));
        }
        if !peak(input.iter().copied()).is_finite() {
            return Err(Error::input("the input holds an infinity or a NaN"));
        }
        let mut output = Vec::new();
        for values in input.chunks(each) {
            let planes = with_sides(Planes { channels, height, width, values: values.to_vec() }, sides);
            output.append(&mut self.core.with_engine(|engine| {
                let result = engine.run(&planes, None)?;
                if result.peak().is_finite() {
                    Ok(with_sides(result, [rows, columns]).values)
                } else {
                    Err(DeviceError::NotFinite)
                }
            })?);
        }
        Ok(output)
    }

    /// Refuses sides that the bare network cannot take.
    pub(super) fn check_sides(&self, height: usize, width: usize) -> Result<(), Error> {
        let (grid, most) = (self.net().grid_cells(), super::budget::MAX_SIDE_CELLS);
        let least = self.net().analysis().smallest_side;
        if [height, width].iter().all(|side| self.net().takes_side(*side) && *side <= most) {
            return Ok(());
        }
        Err(Error::input(format!(
            "{height}x{width} cells: this network's sides are multiples of {grid}, from {least} up to {most}"
        )))
    }
}
