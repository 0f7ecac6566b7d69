//! Networks as safetensors. Version 1 holds a [`UNet`], named and shaped as in PyTorch. Version 2 holds any network: its
//! weights as tensors, and the rest of its ONNX file as one more.

use std::collections::HashMap;

use half::{bf16, f16};
use prost::Message;
use prost::bytes::Bytes;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::manifest::{MANIFEST_KEY, Stored};
use super::onnx::{self, proto};
use super::{Conv, ModelError, Net, UNet, limits};

/// Absent in version 1.
const VERSION_KEY: &str = "rawburn.version";
/// `true` if the graph begins with a signed root and ends by squaring.
const ROOT_KEY: &str = "rawburn.root";
/// A JSON list with the activation's slope for each 3x3 convolution.
const SLOPES_KEY: &str = "rawburn.slopes";
/// Version 2's tensor of bytes.
const GRAPH_TENSOR: &str = "rawburn.graph";

/// The bytes that [`begins`] looks at.
pub(super) const MAGIC_BYTES: u64 = 9;

/// A header's length in 64 bits, which is far below 2^32, and then the header's brace.
pub(super) fn begins(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

type Metadata = HashMap<String, String>;
type Tensors<'a> = HashMap<String, TensorView<'a>>;

impl Net {
    /// Reads a network from the bytes of a safetensors file. If it has no manifest, it is called `unnamed`.
    ///
    /// # Errors
    /// If the bytes are damaged or past a limit, or hold no network that [`open`](Self::open) takes.
    pub fn from_safetensors(bytes: &[u8]) -> Result<Self, ModelError> {
        limits::BYTES.check(bytes.len())?;
        read(bytes, "unnamed")
    }

    /// Writes the weights in f32, with the manifest and what else the network needs. [`open`](Self::open) reads them
    /// back.
    pub fn to_safetensors(&self) -> Vec<u8> {
        let mut metadata = Metadata::from([(MANIFEST_KEY.into(), self.manifest().to_json())]);
        let mut tensors: Vec<(String, Dtype, Vec<usize>, Bytes)> = Vec::new();
        if let Some(unet) = UNet::of(self) {
            let mut add = |name, shape: &[usize], values: &[f32]| {
                tensors.push((name, Dtype::F32, shape.into(), Bytes::copy_from_slice(bytemuck::cast_slice(values))));
            };
            for (conv, name) in unet.convs.iter().zip(UNet::names(unet.depth())) {
                add(format!("{name}.weight"), &conv.stored_shape(), &conv.stored_weights());
                if conv.has_bias() {
                    add(format!("{name}.bias"), &[conv.outputs], &conv.bias);
                }
            }
            metadata
                .extend([(ROOT_KEY.into(), unet.root.to_string()), (SLOPES_KEY.into(), format!("{:?}", unet.slopes))]);
        } else {
            let mut model = proto::Model { metadata_props: Vec::new(), ..onnx::model(self) };
            let stored = &mut model.graph.as_mut().expect("a graph was written").initializer;
            for tensor in stored.extract_if(.., |tensor| tensor.data_type == proto::FLOAT) {
                tensors.push((
                    tensor.name,
                    Dtype::F32,
                    tensor.dims.iter().map(|&side| side as usize).collect(),
                    tensor.raw_data,
                ));
            }
            tensors.push((GRAPH_TENSOR.into(), Dtype::U8, vec![model.encoded_len()], model.encode_to_vec().into()));
            metadata.insert(VERSION_KEY.into(), "2".into());
        }
        let views = tensors.iter().map(|(name, dtype, shape, bytes)| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).expect("the shape was checked"))
        });
        safetensors::serialize(views, Some(metadata)).expect("the tensors fit their shapes")
    }
}

pub(super) fn read(bytes: &[u8], name: &str) -> Result<Net, ModelError> {
    let damaged = |error| ModelError::damaged(format!("it is not a whole safetensors file: {error}"));
    let metadata = SafeTensors::read_metadata(bytes).map_err(damaged)?.1.metadata().clone().unwrap_or_default();
    let stored = Stored::read(metadata.get(MANIFEST_KEY))?;
    let tensors: Tensors = SafeTensors::deserialize(bytes).map_err(damaged)?.tensors().into_iter().collect();
    limits::WEIGHTS.check(tensors.values().map(|tensor| tensor.shape().iter().product::<usize>()).sum::<usize>())?;
    let net = match metadata.get(VERSION_KEY).map_or("1", |version| version.trim()) {
        "1" => Net::new(read_unet(tensors, &metadata)?.graph()?, name)?,
        "2" => onnx::read(&read_model(tensors)?, Some(name), None)?,
        other => return Err(ModelError::invalid(format!("it has version {other:?}, and this release reads 1 and 2"))),
    };
    net.with_stored(stored)
}

fn take<'a>(tensors: &mut Tensors<'a>, name: &str) -> Result<TensorView<'a>, ModelError> {
    tensors.remove(name).ok_or_else(|| ModelError::invalid(format!("it has no tensor {name:?}")))
}

fn values(name: &str, tensor: &TensorView) -> Result<Vec<f32>, ModelError> {
    let bytes = tensor.data();
    Ok(match tensor.dtype() {
        Dtype::F32 => bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect(),
        Dtype::F16 => bytes.as_chunks().0.iter().map(|&value| f16::from_le_bytes(value).into()).collect(),
        Dtype::BF16 => bytes.as_chunks().0.iter().map(|&value| bf16::from_le_bytes(value).into()).collect(),
        other => return Err(ModelError::invalid(format!("{name:?} holds {other}, not F32, F16 or BF16"))),
    })
}

fn read_model(mut tensors: Tensors) -> Result<proto::Model, ModelError> {
    let mut model = onnx::decode(Bytes::copy_from_slice(take(&mut tensors, GRAPH_TENSOR)?.data()))?;
    for (name, tensor) in tensors {
        let (dims, float_data) = (tensor.shape().iter().map(|&side| side as i64).collect(), values(&name, &tensor)?);
        let weights = proto::Tensor { name, dims, float_data, data_type: proto::FLOAT, ..Default::default() };
        model.graph.get_or_insert_default().initializer.push(weights);
    }
    Ok(model)
}

fn take_conv(tensors: &mut Tensors, name: &str) -> Result<Conv, ModelError> {
    let [weight, bias] = ["weight", "bias"].map(|which| format!("{name}.{which}"));
    let (tensor, side) = (take(tensors, &weight)?, UNet::side(name));
    let conv = match *tensor.shape() {
        [inputs @ (1..), outputs @ (1..), 2, 2] if side == 2 => Conv::doubling(inputs, outputs, Vec::new()),
        [outputs @ (1..), inputs @ (1..), y, x] if [y, x] == [side; 2] => Conv::same(inputs, outputs, side, Vec::new()),
        ref shape => {
            let cause = format!("{weight:?} has the shape {shape:?}, not that of a {side}x{side} convolution");
            return Err(ModelError::invalid(cause));
        }
    };
    let conv = conv.with_stored_weights(&values(&weight, &tensor)?);
    Ok(match tensors.remove(&bias) {
        Some(tensor) => Conv { bias: values(&bias, &tensor)?, ..conv },
        None => conv,
    })
}

/// A file with no metadata of ours is taken for RawNIND's graph: its slope, and no signed root.
fn read_unet(mut tensors: Tensors, metadata: &Metadata) -> Result<UNet, ModelError> {
    let depth = (0..).take_while(|merge| tensors.contains_key(&format!("up.{merge}.weight"))).count();
    limits::DEPTH.check(depth)?;
    let convs = UNet::names(depth).iter().map(|name| take_conv(&mut tensors, name)).collect::<Result<Vec<_>, _>>()?;
    if let Some(extra) = tensors.keys().min() {
        return Err(ModelError::invalid(format!("the tensor {extra:?} has no place in a U-Net of depth {depth}")));
    }
    let wrong = |key, wanted: &str| ModelError::invalid(format!("its metadata {key:?} is not {wanted}"));
    let root = metadata.get(ROOT_KEY).map_or(Ok(false), |text| text.trim().to_lowercase().parse());
    let mut unet = UNet::new(convs, root.map_err(|_| wrong(ROOT_KEY, "true or false"))?);
    if let Some(text) = metadata.get(SLOPES_KEY) {
        let slopes = serde_json::from_str::<Vec<f32>>(text).ok().filter(|slopes| slopes.len() == unet.slopes.len());
        unet.slopes = slopes.ok_or_else(|| wrong(SLOPES_KEY, "a list with a number for each 3x3 convolution"))?;
    }
    Ok(unet)
}
