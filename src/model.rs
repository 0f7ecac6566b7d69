//! The shipped networks, as Burn modules that burn-onnx imported from the files in `onnx/`.

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{Device, Tensor};

use crate::backends::reference::ndarray_device;
use crate::graph::{Manifest, ModelError, Net, Parameters, read_linked};

macro_rules! imported {
    ($name:ident) => {
        #[allow(clippy::all, missing_docs, unreachable_pub, unused, reason = "burn-onnx writes this code")]
        mod $name {
            include!(concat!(env!("OUT_DIR"), "/onnx/", stringify!($name), ".rs"));

            /// The module's graph, with the names of its parameters in place of their values.
            pub const GRAPH: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/onnx/", stringify!($name), ".graph"));
            /// For a file with no manifest.
            pub const NAME: &str = concat!("rawburn-", stringify!($name));
        }
    };
}

imported!(bayer);
imported!(linear);

/// The shipped Bayer denoiser, imported from ONNX by burn-onnx. Its weights are part of the program.
///
/// Change it as any other Burn module, then run it on the fused backends through [`to_net`](Self::to_net).
#[derive(Module, Debug)]
pub struct Shipped {
    /// Stored records have this name, whatever the network's shape.
    unet: bayer::Model,
}

impl Shipped {
    /// Puts the shipped weights on a device.
    pub fn new(device: &Device) -> Self {
        Self { unet: bayer::Model::from_embedded(device) }
    }

    /// Runs Burn's own operations on `[n, 4, h, w]`, with sides on the network's [grid](Net::grid_cells), giving
    /// `[n, 3, 2h, 2w]`.
    pub fn forward(&self, input: Tensor<4>) -> Tensor<4> {
        self.unet.forward(input)
    }

    /// Copies the module's present weights into a [`Net`].
    ///
    /// They may have been changed, so its manifest states no licence and no scale; see [`Net::with_manifest`].
    ///
    /// # Errors
    /// If the device cannot be read, or the weights are not finite or no longer fit the graph.
    pub fn to_net(&self) -> Result<Net, ModelError> {
        unstated(net_of(&self.unet, bayer::GRAPH, bayer::NAME)?)
    }
}

/// The shipped linear denoiser, as [`Shipped`] is the Bayer one.
#[derive(Module, Debug)]
pub struct ShippedLinear {
    network: linear::Model,
}

impl ShippedLinear {
    /// Puts the shipped weights on a device.
    pub fn new(device: &Device) -> Self {
        Self { network: linear::Model::from_embedded(device) }
    }

    /// Runs Burn's own operations on `[n, 3, h, w]`, with sides on the network's [grid](Net::grid_cells).
    pub fn forward(&self, input: Tensor<4>) -> Tensor<4> {
        self.network.forward(input)
    }

    /// As [`Shipped::to_net`].
    pub fn to_net(&self) -> Result<Net, ModelError> {
        unstated(net_of(&self.network, linear::GRAPH, linear::NAME)?)
    }
}

impl Net {
    /// The Bayer denoiser that comes with the crate: [`Shipped`], unchanged.
    pub fn shipped() -> Self {
        net_of(&Shipped::new(&ndarray_device()).unet, bayer::GRAPH, bayer::NAME)
            .expect("onnx/bayer.onnx is a network that the backends run")
    }

    /// Every network of a model that comes with the crate, by its name in any letter case. There is one such model:
    /// `standard`, which is also called `default`.
    pub fn built_in(name: &str) -> Option<Vec<Self>> {
        let is_standard = ["standard", "default"].iter().any(|known| known.eq_ignore_ascii_case(name));
        is_standard.then(|| <[Self; 2]>::from(rayon::join(Self::shipped, Self::shipped_linear)).into())
    }

    /// The linear denoiser that comes with the crate, for demosaiced X-Trans, linear DNG and sRAW files:
    /// [`ShippedLinear`], unchanged.
    pub fn shipped_linear() -> Self {
        net_of(&ShippedLinear::new(&ndarray_device()).network, linear::GRAPH, linear::NAME)
            .expect("onnx/linear.onnx is a network that the backends run")
    }
}

/// An imported graph with a module's present weights, and the manifest of its file.
fn net_of(module: &impl Module, graph: &'static [u8], name: &str) -> Result<Net, ModelError> {
    let mut collector = Collector::default();
    module.visit(&mut collector);
    read_linked(graph, &collector.found.into_iter().collect::<Result<Parameters, _>>()?, name)
}

/// The network with no word on its licence or its scale.
fn unstated(net: Net) -> Result<Net, ModelError> {
    let manifest = Manifest::new(&net.manifest().name, net.manifest().colour_space);
    net.with_manifest(manifest)
}

/// Reads each parameter, with its path.
#[derive(Default)]
struct Collector {
    path: Vec<String>,
    found: Vec<Result<(String, prost::bytes::Bytes), ModelError>>,
}

impl ModuleVisitor for Collector {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let values = param.val().try_into_vec_as::<f32>();
        let values = values.map_err(|error| ModelError::Device { cause: error.to_string() });
        let bytes = values.map(|values| values.into_iter().map(f32::to_le_bytes).collect::<Vec<_>>().into_flattened());
        self.found.push(bytes.map(|bytes| (self.path.join("."), bytes.into())));
    }
}
