//! What makes a list of layers a U-Net.

use super::{Conv, Layer, ModelError, NetKind, limits, peak};

/// Checks everything that backends rely on.
pub(super) fn check(layers: &[Layer], kind: NetKind) -> Result<(), ModelError> {
    if layers.len() % 4 != 2 {
        return Err(ModelError::invalid(format!("{} layers do not make a U-Net with two on each level", layers.len())));
    }
    let depth = layers.len() / 4;
    limits::DEPTH.check(depth)?;
    limits::WEIGHTS.check(layers.iter().flat_map(Layer::convs).map(|conv| conv.weights.len()).sum::<usize>())?;

    let mut channels = kind.planes();
    let mut skips = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        layer.convs().try_for_each(|conv| limits::WIDTH.check(conv.outputs))?;
        let fault = |cause: String| ModelError::invalid(format!("layer {:?} {cause}", layer.name));

        let pools = index < 2 * depth && index % 2 == 1;
        let merges = index > 2 * depth && index % 2 == 0;
        if (layer.pool, layer.up.is_some(), layer.head.is_some()) != (pools, merges, index + 1 == layers.len()) {
            return Err(fault("does not pool, upsample or end where a U-Net does".into()));
        }
        if !(0.0..=1.0).contains(&layer.slope) {
            return Err(fault(format!("has an activation with the slope {}, outside 0 to 1", layer.slope)));
        }
        if let Some(up) = &layer.up {
            check_conv(up, 2, channels).map_err(fault)?;
            channels = up.outputs + skips.pop().expect("as many layers pool as merge");
        }
        check_conv(&layer.conv, 3, channels).map_err(fault)?;
        channels = layer.conv.outputs;
        if layer.pool {
            skips.push(channels);
        }
        if let Some(head) = &layer.head {
            check_conv(head, 1, channels).map_err(fault)?;
            let wanted = kind.head_outputs();
            if head.outputs != wanted {
                return Err(fault(format!("ends in {} channels, where a {kind} network has {wanted}", head.outputs)));
            }
        }
    }
    Ok(())
}

fn check_conv(conv: &Conv, side: usize, inputs: usize) -> Result<(), String> {
    let fault = if conv.inputs != inputs {
        format!("reads {} channels but is given {inputs}", conv.inputs)
    } else if conv.outputs == 0 {
        "has no outputs".into()
    } else if (conv.side, conv.weights.len(), conv.bias.len())
        != (side, conv.outputs * inputs * side * side, conv.outputs)
    {
        "has weights or biases of the wrong shape".into()
    } else if !peak(conv.weights.iter().chain(&conv.bias).copied()).is_finite() {
        "has a weight or bias that is not finite".into()
    } else {
        return Ok(());
    };
    Err(format!("has a {side}x{side} convolution that {fault}"))
}
