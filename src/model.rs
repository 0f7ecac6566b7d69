//! The shipped networks, and the Bayer one as a Burn module.

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{Device, Tensor};

use crate::backends::reference::ndarray_device;
use crate::graph::{ColourSpace, Conv, Manifest, ModelError, Net, UNet};

#[allow(clippy::all, dead_code, missing_docs, unreachable_pub, reason = "burn-onnx writes this code")]
mod imported {
    include!(concat!(env!("OUT_DIR"), "/onnx/bayer.rs"));
}

const NAME: &str = "rawburn-bayer";

/// The shipped Bayer denoiser, imported from ONNX by burn-onnx. Its weights are part of the program.
///
/// Change it as any other Burn module, then run it on the fused backends through [`to_net`](Self::to_net).
#[derive(Module, Debug)]
pub struct Shipped {
    unet: imported::Model,
}

impl Shipped {
    /// Puts the shipped weights on a device.
    pub fn new(device: &Device) -> Self {
        Self { unet: imported::Model::from_embedded(device) }
    }

    /// Runs Burn's own operations on `[n, 4, h, w]`, with sides that are multiples of 16, giving `[n, 3, 2h, 2w]`.
    pub fn forward(&self, input: Tensor<4>) -> Tensor<4> {
        self.unet.forward(input)
    }

    /// Copies the module's present weights into a [`Net`].
    ///
    /// They may have been changed, so its manifest states no licence and no scale; see [`Net::with_manifest`].
    ///
    /// # Errors
    /// If the device cannot be read, or the weights are not finite or no longer fit together.
    pub fn to_net(&self) -> Result<Net, ModelError> {
        let mut collector = Collector(Vec::new());
        self.visit(&mut collector);
        let convs = collector.0.into_iter().collect::<Result<Vec<_>, _>>()?;
        Net::new(UNet::new(convs, true).graph()?, NAME)
    }
}

impl Net {
    /// The Bayer denoiser that comes with the crate: [`Shipped`], unchanged.
    pub fn shipped() -> Self {
        let manifest = Manifest::new(NAME, ColourSpace::Camera).with_licence("MIT OR Apache-2.0").with_scale(1.0);
        Shipped::new(&ndarray_device())
            .to_net()
            .and_then(|net| net.with_manifest(manifest))
            .expect("the embedded weights are a valid network")
    }

    /// Every network of a model that comes with the crate, by its name in any letter case. There is one such model:
    /// `standard`, which is also called `default`.
    pub fn built_in(name: &str) -> Option<Vec<Self>> {
        let is_standard = ["standard", "default"].iter().any(|known| known.eq_ignore_ascii_case(name));
        is_standard.then(|| <[Self; 2]>::from(rayon::join(Self::shipped, Self::shipped_linear)).into())
    }

    /// The linear denoiser that comes with the crate, for demosaiced X-Trans, linear DNG and sRAW files.
    pub fn shipped_linear() -> Self {
        Self::from_onnx(include_bytes!("../onnx/linear.onnx")).expect("the embedded file is a valid network")
    }
}

/// Reads the convolutions in the order of the module's fields, which is the order of execution. None has a bias.
struct Collector(Vec<Result<Conv, ModelError>>);

impl ModuleVisitor for Collector {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let tensor = param.val();
        let shape = tensor.dims();
        let values = tensor.try_into_vec_as::<f32>().map_err(|error| ModelError::Device { cause: error.to_string() });
        self.0.push(values.and_then(|values| match shape[..] {
            [inputs, outputs, 2, 2] => Ok(Conv::doubling(inputs, outputs, Vec::new()).with_stored_weights(&values)),
            [outputs, inputs, side, _] => Ok(Conv::same(inputs, outputs, side, values)),
            _ => Err(ModelError::invalid(format!("a weight tensor has the shape {shape:?}"))),
        }));
    }
}
