//! The bare network on plain slices.

use super::Denoiser;
use crate::backends::{Planes, peak};
use crate::{Backend, DeviceError, Error};

impl<B: Backend> Denoiser<B> {
    /// Runs the bare network, as its ONNX graph would: no mirroring, tiling or gain.
    ///
    /// `input` is `[batch][planes][height][width]`, with sides that are multiples of [`Net::grid_cells`]. The result is
    /// `[batch][3][height * s][width * s]`, where `s` is [`NetKind::cell_side`].
    ///
    /// [`Net::grid_cells`]: crate::Net::grid_cells
    /// [`NetKind::cell_side`]: crate::NetKind::cell_side
    pub fn infer(&self, input: &[f32], height: usize, width: usize) -> Result<Vec<f32>, Error> {
        self.check_sides(height, width)?;
        let channels = self.net().kind().planes();
        let (given, each) = (input.len(), channels * height * width);
        if given == 0 || given % each != 0 {
            return Err(Error::input(format!("{given} values are not a batch of {channels}x{height}x{width}")));
        }
        if !peak(input.iter().copied()).is_finite() {
            return Err(Error::input("the input holds an infinity or a NaN"));
        }
        let mut output = Vec::new();
        for values in input.chunks(each) {
            let planes = Planes { channels, height, width, values: values.to_vec() };
            output.append(&mut self.core.with_engine(|engine| {
                let result = engine.run(&planes, None)?;
                if result.peak().is_finite() { Ok(result.values) } else { Err(DeviceError::NotFinite) }
            })?);
        }
        Ok(output)
    }

    /// Refuses sides that the bare network cannot take.
    pub(super) fn check_sides(&self, height: usize, width: usize) -> Result<(), Error> {
        let (grid, most) = (self.net().grid_cells(), super::budget::MAX_SIDE_CELLS);
        if [height, width].iter().all(|side| side % grid == 0 && (1..=most).contains(side)) {
            return Ok(());
        }
        Err(Error::input(format!("{height}x{width} cells: this network's sides are multiples of {grid}, up to {most}")))
    }
}
