//! One node's inputs and attributes, and refusals that name it.

use super::proto::{Attribute, Node};
use crate::net::ModelError;

/// The geometry that a convolution or a pooling must have, alike on both axes.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub side: i64,
    pub stride: i64,
    pub pad: i64,
}

impl Window {
    /// The only window of each side in a U-Net: 3 and 1 keep a map's size, 2 halves or doubles it.
    pub fn of_side(side: usize) -> Self {
        Self { side: side as i64, stride: if side == 2 { 2 } else { 1 }, pad: i64::from(side == 3) }
    }
}

impl Node {
    /// Exporters may leave a node without a name, but never its output.
    pub fn label(&self) -> &str {
        self.output.first().filter(|_| self.name.is_empty()).unwrap_or(&self.name)
    }

    pub fn is(&self, operator: &str) -> bool {
        self.op_type == operator && matches!(self.domain.as_str(), "" | "ai.onnx")
    }

    pub fn refuse(&self, cause: impl ToString) -> ModelError {
        let operator = match self.domain.as_str() {
            "" => self.op_type.clone(),
            domain => format!("{domain}.{}", self.op_type),
        };
        let operator = operator.escape_debug().to_string();
        ModelError::Unsupported { node: self.label().to_owned(), operator, cause: cause.to_string() }
    }

    pub fn inputs<const N: usize>(&self) -> Result<[&str; N], ModelError> {
        let names: Vec<_> = self.input.iter().map(String::as_str).collect();
        names.try_into().map_err(|_| self.refuse(format!("has {} inputs, not {N}", self.input.len())))
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attribute.iter().find(|attribute| attribute.name == name)
    }

    /// Writers that follow proto3 leave out a zero.
    pub fn int(&self, name: &str) -> Option<i64> {
        self.attribute(name).map(Attribute::i)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.attribute(name).map(|attribute| String::from_utf8_lossy(&attribute.s).into_owned())
    }

    /// Refuses any geometry but `window`, and any attribute whose meaning is not known.
    pub fn check_window(&self, window: Window) -> Result<(), ModelError> {
        let Window { side, stride, pad } = window;
        let implied_pad = match self.text("auto_pad").as_deref() {
            None | Some("NOTSET" | "VALID") => 0,
            // On the sides that a U-Net takes, these come to the padding that is wanted.
            Some("SAME_UPPER" | "SAME_LOWER") => pad,
            Some(other) => return Err(self.refuse(format!("has auto_pad {other:?}"))),
        };
        let implied_side = if self.is("MaxPool") { 0 } else { side };
        let lists = [
            ("kernel_shape", 2, implied_side, side),
            ("strides", 2, 1, stride),
            ("pads", 4, implied_pad, pad),
            ("dilations", 2, 1, 1),
            ("output_padding", 2, 0, 0),
        ];
        for (name, length, implied, wanted) in lists {
            let found = self.attribute(name).map_or_else(|| vec![implied; length], |attribute| attribute.ints.clone());
            let wanted = vec![wanted; length];
            if found != wanted {
                return Err(self.refuse(format!("has {name} {found:?}, not {wanted:?}")));
            }
        }
        if let Some(group) = self.int("group").filter(|&group| group != 1) {
            return Err(self.refuse(format!("has {group} groups, not 1")));
        }
        // Rounding up changes nothing on even sides, and the storage order concerns a pooling's unused indices.
        let known = |name: &str| {
            lists.iter().any(|list| list.0 == name)
                || matches!(name, "auto_pad" | "group" | "ceil_mode" | "storage_order")
        };
        match self.attribute.iter().find(|attribute| !known(&attribute.name)) {
            Some(attribute) => Err(self.refuse(format!("has the attribute {:?}", attribute.name))),
            None => Ok(()),
        }
    }
}
