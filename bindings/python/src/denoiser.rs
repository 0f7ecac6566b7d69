//! Pictures and planes in memory.

use pyo3::buffer::{Element, PyBuffer, PyUntypedBuffer};
use pyo3::prelude::*;
use rawburn::{ColourSpace, Frame, Net, NetKind, Request, Sample};
use rawburn_bindings::{Error, Kind, Model, Pattern, Picture, Result};

use crate::arrays::{Floats, samples, samples_mut};
use crate::call::{Options, Watcher, detached};

#[pyclass(frozen, module = "rawburn._native")]
pub struct Denoiser(Model);

/// The model's name, the backend, device, kernels and precision, and the warnings.
type Info = (String, String, String, String, String, Vec<String>);

#[pymethods]
impl Denoiser {
    #[new]
    fn new(py: Python, options: Options) -> PyResult<Self> {
        detached(py, None, |_| Model::open(&options.into()).map(Self))
    }

    fn info(&self, py: Python) -> PyResult<Info> {
        detached(py, None, |_| {
            let (info, word) = (self.0.info(), |value: &dyn std::fmt::Debug| format!("{value:?}").to_lowercase());
            let name = self.0.nets().next().map(|net| net.manifest().name.clone()).unwrap_or_default();
            Ok((name, word(&info.backend), info.device, info.kernels, word(&info.precision), info.warnings))
        })
    }

    /// `levels` are those of black and of white.
    fn denoise(
        &self,
        picture: &Bound<PyAny>,
        pattern: &str,
        levels: [Vec<f32>; 2],
        mut rgb: PyBuffer<f32>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        let (py, picture) = (picture.py(), PyUntypedBuffer::get(picture)?);
        match picture.as_typed::<u16>() {
            Ok(counts) => detached(py, progress, |watcher| {
                self.run(&frame(counts, pattern, &levels)?, samples_mut(&mut rgb)?, watcher)
            }),
            Err(_) => {
                let floats = picture.as_typed::<f32>()?;
                detached(py, progress, |watcher| {
                    self.run(&frame(floats, pattern, &levels)?, samples_mut(&mut rgb)?, watcher)
                })
            }
        }
    }

    fn infer(&self, py: Python, planes: PyBuffer<f32>) -> PyResult<Floats> {
        detached(py, None, |watcher| {
            let &[batch @ (1..), channels, height, width] = planes.shape() else {
                let shape = planes.shape();
                return Err(Error::input(format!("the shape {shape:?} is not [batch, planes, height, width]")));
            };
            let denoiser = self.0.find(|net| net.planes() == channels)?.ok_or_else(|| {
                let takes: Vec<String> = self.0.nets().map(|net| net.planes().to_string()).collect();
                Error::input(format!("the array has {channels} planes, and the model takes {}", takes.join(" or ")))
            })?;
            let (input, each) = samples(&planes)?;
            let mut values = denoiser.infer(&input[..each], height, width)?;
            let refusal = |_| Error::new(Kind::OutOfMemory, format!("out of memory for a batch of {batch}"));
            values.try_reserve_exact(values.len().saturating_mul(batch - 1)).map_err(refusal)?;
            // One by one, so that Ctrl-C is heard between them.
            for member in 1..batch {
                if watcher.tell(member as f64 / batch as f64).is_break() {
                    return Err(rawburn::Error::Cancelled.into());
                }
                values.append(&mut denoiser.infer(&input[member * each..][..each], height, width)?);
            }
            let [channels, height, width] = denoiser.net().output_shape(height, width);
            Ok(Floats { values, shape: [batch, channels, height, width] })
        })
    }
}

impl Denoiser {
    /// As for a file, X-Trans is demosaiced for a linear network if it has none of its own. One that works in another
    /// colour space would need the camera's matrix.
    fn run(&self, frame: &Frame, rgb: &mut [f32], watcher: &mut Watcher) -> Result<()> {
        let first = |kind| self.0.nets().find(|net| net.kind() == kind);
        let takes_camera_rgb = |net: &Net| net.manifest().colour_space == ColourSpace::Camera;
        if frame.kind() == NetKind::XTrans
            && first(NetKind::XTrans).is_none()
            && first(NetKind::Linear).is_some_and(takes_camera_rgb)
        {
            return self.run(&Frame::rgb(&frame.demosaic()?, frame.width(), frame.height())?, rgb, watcher);
        }
        let job = self.0.denoiser(frame.kind())?.job(frame, &Request::new(), rgb)?;
        Ok(job.finish_with_progress(|progress| watcher.tell(progress.fraction()))?)
    }
}

fn frame<'a, T: Element + Sample>(array: &'a PyBuffer<T>, text: &str, levels: &[Vec<f32>; 2]) -> Result<Frame<'a>> {
    let pattern = Pattern::parse(text)?;
    let ((&[height, width], 1) | (&[height, width, 3], 3)) = (array.shape(), pattern.channels()) else {
        let (shape, wanted) = (array.shape(), if pattern.channels() == 1 { "" } else { ", 3" });
        return Err(Error::input(format!("the shape is {shape:?}, and {text:?} needs [height, width{wanted}]")));
    };
    let level = |name: &str, given: &[f32]| match (given.len(), pattern.levels()) {
        (count, most) if count == 1 || count == most => Ok(std::array::from_fn(|at| given[at % count])),
        (count, most) => Err(Error::input(format!("{name} has {count} values, and {text:?} takes 1 or {most}"))),
    };
    let ((samples, stride), black, white) = (samples(array)?, level("black", &levels[0])?, level("white", &levels[1])?);
    Picture { samples, width, height, stride, pattern, black, white }.frame()
}
