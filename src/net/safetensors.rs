//! Weights as safetensors, named and shaped as in a PyTorch U-Net. What they cannot tell is in the metadata.

use std::collections::HashMap;

use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::manifest::{MANIFEST_KEY, Stored};
use super::{Conv, Layer, Manifest, ModelError, Net, NetKind, limits};

/// `true` if the graph begins with a signed root and ends by squaring.
const ROOT_KEY: &str = "rawburn.root";
/// A JSON list with the activation's slope for each 3x3 convolution.
const SLOPES_KEY: &str = "rawburn.slopes";
/// RawNIND's.
const USUAL_SLOPE: f32 = 0.2;

/// The bytes that [`begins`] looks at.
pub(super) const MAGIC_BYTES: u64 = 9;

/// A header's length in 64 bits, which is far below 2^32, and then the header's brace.
pub(super) fn begins(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

/// The name of each convolution of a U-Net, in the order of execution.
fn conv_names(depth: usize) -> Vec<String> {
    let down = (0..=depth).flat_map(|level| [format!("down.{level}.0"), format!("down.{level}.2")]);
    let up =
        (0..depth).flat_map(|merge| [format!("up.{merge}"), format!("merge.{merge}.0"), format!("merge.{merge}.2")]);
    down.chain(up).chain(["head".into()]).collect()
}

impl Net {
    /// What [`convs`](Self::convs) are called in safetensors and in training.
    pub(crate) fn conv_names(&self) -> Vec<String> {
        conv_names(self.depth())
    }

    /// Writes the weights in f32, with the manifest, the slopes and the signed root as metadata.
    /// [`open`](Self::open) reads them back.
    pub fn to_safetensors(&self) -> Vec<u8> {
        let mut tensors = Vec::new();
        for (conv @ &Conv { inputs, outputs, side, .. }, name) in self.convs().zip(self.conv_names()) {
            tensors.push(match side {
                2 => (
                    format!("{name}.weight"),
                    vec![inputs, outputs, 2, 2],
                    Conv::transposed(outputs, inputs, &conv.weights).weights,
                ),
                _ => (format!("{name}.weight"), vec![outputs, inputs, side, side], conv.weights.clone()),
            });
            if conv.bias.iter().any(|&bias| bias != 0.0) {
                tensors.push((format!("{name}.bias"), vec![outputs], conv.bias.clone()));
            }
        }
        let slopes: Vec<f32> = self.layers().iter().map(|layer| layer.slope).collect();
        let metadata = HashMap::from([
            (MANIFEST_KEY.into(), self.manifest().to_json()),
            (ROOT_KEY.into(), self.root().to_string()),
            (SLOPES_KEY.into(), format!("{slopes:?}")),
        ]);
        let views = tensors.iter().map(|(name, shape, values)| {
            (
                name,
                TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values))
                    .expect("the shape was checked"),
            )
        });
        safetensors::serialize(views, Some(metadata)).expect("the tensors fit their shapes")
    }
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

fn take_conv(tensors: &mut HashMap<String, TensorView>, name: &str) -> Result<Conv, ModelError> {
    let [weight, bias] = ["weight", "bias"].map(|which| format!("{name}.{which}"));
    let tensor = tensors.remove(&weight).ok_or_else(|| ModelError::invalid(format!("it has no tensor {weight:?}")))?;
    let side = if name == "head" { 1 } else { 3 - usize::from(name.starts_with("up")) };
    let conv = match *tensor.shape() {
        [inputs @ (1..), outputs @ (1..), 2, 2] if side == 2 => {
            Conv::transposed(inputs, outputs, &values(&weight, &tensor)?)
        }
        [outputs @ (1..), inputs @ (1..), y, x] if [y, x] == [side; 2] => {
            Conv::new(inputs, outputs, side, values(&weight, &tensor)?)
        }
        ref shape => {
            return Err(ModelError::invalid(format!(
                "{weight:?} has the shape {shape:?}, not that of a {side}x{side} convolution"
            )));
        }
    };
    Ok(match tensors.remove(&bias) {
        Some(tensor) => Conv { bias: values(&bias, &tensor)?, ..conv },
        None => conv,
    })
}

/// A file with no metadata of ours is taken for RawNIND's graph: its slope, and no signed root.
pub(super) fn read(bytes: &[u8], name: &str) -> Result<Net, ModelError> {
    let damaged = |error| ModelError::damaged(format!("it is not a whole safetensors file: {error}"));
    let metadata = SafeTensors::read_metadata(bytes).map_err(damaged)?.1.metadata().clone().unwrap_or_default();
    let stored = Stored::read(metadata.get(MANIFEST_KEY))?;
    let mut tensors: HashMap<_, _> = SafeTensors::deserialize(bytes).map_err(damaged)?.tensors().into_iter().collect();
    let depth = (0..).take_while(|merge| tensors.contains_key(&format!("up.{merge}.weight"))).count();
    limits::DEPTH.check(depth)?;
    limits::WEIGHTS.check(tensors.values().map(|tensor| tensor.shape().iter().product::<usize>()).sum::<usize>())?;
    let convs = conv_names(depth).iter().map(|name| take_conv(&mut tensors, name)).collect::<Result<Vec<_>, _>>()?;
    if let Some(extra) = tensors.keys().min() {
        return Err(ModelError::invalid(format!("the tensor {extra:?} has no place in a U-Net of depth {depth}")));
    }
    let kind = if convs[0].inputs == NetKind::Linear.planes() { NetKind::Linear } else { NetKind::Bayer };
    let mut layers = Layer::chain(convs, USUAL_SLOPE);
    let wrong = |key, wanted: &str| ModelError::invalid(format!("its metadata {key:?} is not {wanted}"));
    if let Some(text) = metadata.get(SLOPES_KEY) {
        let slopes = serde_json::from_str::<Vec<f32>>(text).ok().filter(|slopes| slopes.len() == layers.len());
        let slopes = slopes.ok_or_else(|| wrong(SLOPES_KEY, "a list with a number for each 3x3 convolution"))?;
        layers.iter_mut().zip(slopes).for_each(|(layer, slope)| layer.slope = slope);
    }
    let root = metadata.get(ROOT_KEY).map_or(Ok(false), |text| text.trim().to_lowercase().parse());
    let manifest = Manifest::new(name, kind.usual_colours()).updated(stored);
    Net::new(layers, kind, root.map_err(|_| wrong(ROOT_KEY, "true or false"))?, manifest)
}
