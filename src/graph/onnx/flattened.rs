//! Maps as PyTorch's `Linear` takes them: with the channels last, and the other axes perhaps joined or dropped.

use super::operators::{BINARY, NORMALISATIONS, named};
use super::translation::{Result, Translation, Value};
use super::view::{NHWC, Order};
use crate::graph::{Conv, NodeId};

impl Translation<'_> {
    /// The output of a node that reads such maps with fewer than four axes. It is given them whole, and its result is
    /// flattened again.
    pub fn on_flattened(&mut self) -> Result<Option<Value>> {
        let is_map = |value: &&Value| matches!(value, Value::Map(_));
        let Some(mut shape) = self.inputs.iter().flatten().find(is_map).map(Value::shape) else { return Ok(None) };
        let Some(last @ 0..3) = shape.len().checked_sub(1) else { return Ok(None) };
        let (node, operator) = (self.node, self.node.operator());
        let refusal = || node.refuse("does not work on each value, or on the channels, of a flattened map");

        // A map of one channel may have lost that axis too. Then all its values must be treated alike.
        let (mut by_channel, mut alike) = (true, true);
        for value in self.inputs.iter_mut().flatten() {
            let own = value.shape();
            let Value::Map(view) = value else {
                alike &= own.len() <= shape.len() && own.iter().all(|&side| side == 1);
                by_channel &= own.len() <= shape.len();
                continue;
            };
            *view = view.unflattened().ok_or_else(refusal)?;
            by_channel &= own.split_last() == Some((&view.shape()[3], &shape[..last]));
            alike &= own == shape && view.shape()[3] == 1;
        }
        let whole = match operator {
            _ if !by_channel && !alike => return Err(refusal()),
            _ if named(&BINARY, operator).is_some() => self.translate()?.remove(0),
            "MatMul" | "Gemm" if by_channel => self.translate()?.remove(0),
            _ if by_channel && self.works_on_last_axis()? => self.translate()?.remove(0),
            _ => {
                let (x, order) = self.resolve(&self.input(0)?)?;
                let result = self.function(x, order).map_err(|_| refusal())?;
                Value::Map(self.view(result, order)?)
            }
        };
        let Value::Map(view) = whole else { return Err(refusal()) };
        if by_channel {
            shape[last] = self.graph.channels(view.node);
        }
        self.reshape(&Value::Map(self.view(view.node, NHWC)?), shape).map(Some)
    }

    /// Whether the node names its axis from the end, and keeps it.
    fn works_on_last_axis(&self) -> Result<bool> {
        let (node, operator) = (self.node, self.node.operator());
        if operator.starts_with("Reduce") {
            return Ok(self.list(1, "axes")? == Some(vec![-1]) && node.int("keepdims") != Some(0));
        }
        Ok((operator == "Concat" || NORMALISATIONS.contains(&operator)) && node.int("axis").unwrap_or(-1) == -1)
    }

    /// A product with a constant matrix, as a 1x1 convolution.
    pub fn linear(&mut self, x: NodeId, order: Order) -> Result<Value> {
        let (node, matrix) = (self.node, self.constant(1)?);
        // A single value is in every order.
        if self.input(0)?.shape()[1..] != [1; 3] {
            self.along_channels(-1, order)?;
        }
        let (&[rows @ (1..), columns @ (1..)], None | Some(0)) = (&matrix.shape[..], node.int("transA")) else {
            return Err(node.refuse(format!("has transA, or a matrix of the shape {:?}", matrix.shape)));
        };
        self.budget.spend(&matrix.shape, node)?;
        let by_output = node.int("transB").is_some_and(|transposed| transposed != 0);
        let (inputs, outputs) = if by_output { (columns, rows) } else { (rows, columns) };
        let weight = |at: usize| matrix.get(if by_output { at } else { at % inputs * outputs + at / inputs }) as f32;
        let conv = Conv::same(inputs, outputs, 1, (0..inputs * outputs).map(weight).collect());
        let product = self.graph.push_conv(node.label(), conv, x)?;

        let [alpha, beta] = ["alpha", "beta"].map(|name| node.float(name).unwrap_or(1.0));
        let bias = self.optional_constant(2)?.map_or(Ok(vec![0.0]), |bias| self.channel_values(&bias, NHWC))?;
        let sum = self.affine(product, &[alpha], &bias.iter().map(|bias| beta * bias).collect::<Vec<_>>())?;
        Ok(Value::Map(self.view(sum, if order[3] == NHWC[3] { order } else { NHWC })?))
    }
}
