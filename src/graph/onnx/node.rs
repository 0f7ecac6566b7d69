//! One node's attributes, and refusals that name it.

use super::proto::{Attribute, Node};
use crate::graph::ModelError;

/// A name is cut to this many bytes, since every node that spells an operator out has a copy.
const LONGEST_NAME: usize = 512;

pub(super) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl Node {
    /// Exporters may leave a node without a name, but never its output.
    pub fn label(&self) -> &str {
        let name = self.output.first().filter(|_| self.name.is_empty()).unwrap_or(&self.name);
        &name[..name.floor_char_boundary(LONGEST_NAME)]
    }

    /// Empty for one that the standard does not define.
    pub fn operator(&self) -> &str {
        if is_standard(&self.domain) { &self.op_type } else { "" }
    }

    pub fn refuse(&self, cause: impl ToString) -> ModelError {
        let operator = match self.domain.as_str() {
            "" => self.op_type.clone(),
            domain => format!("{domain}.{}", self.op_type),
        };
        let operator = operator.escape_debug().to_string();
        ModelError::Unsupported { node: self.label().to_owned(), operator, cause: cause.to_string() }
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attribute.iter().find(|attribute| attribute.name == name)
    }

    /// Writers that follow proto3 leave out a zero.
    pub fn int(&self, name: &str) -> Option<i64> {
        self.attribute(name).map(Attribute::i)
    }

    pub fn float(&self, name: &str) -> Option<f32> {
        self.attribute(name).map(Attribute::f)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.attribute(name).map(|attribute| String::from_utf8_lossy(&attribute.s).into_owned())
    }

    /// An attribute that counts something. Those that are far too large come out large enough to be refused.
    pub fn count(&self, name: &str, default: i64) -> Result<usize, ModelError> {
        self.size(name, self.int(name).unwrap_or(default))
    }

    /// A list of `N` such.
    pub fn counts<const N: usize>(&self, name: &str, default: usize) -> Result<[usize; N], ModelError> {
        let Some(Attribute { ints, .. }) = self.attribute(name) else { return Ok([default; N]) };
        let counts = ints.iter().map(|&value| self.size(name, value)).collect::<Result<Vec<_>, _>>()?;
        counts.try_into().map_err(|_| self.refuse(format!("has {name} {ints:?}, not {N} numbers")))
    }

    fn size(&self, name: &str, value: i64) -> Result<usize, ModelError> {
        usize::try_from(value.min(1 << 24)).map_err(|_| self.refuse(format!("has {name} {value}, below 0")))
    }

    /// An axis of a tensor of this rank, which may count from the end.
    pub fn axis(&self, axis: i64, rank: usize) -> Result<usize, ModelError> {
        let counted = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
        counted.filter(|&counted| counted < rank).ok_or_else(|| self.refuse(format!("names the axis {axis} of {rank}")))
    }

    /// Refuses any attribute whose meaning is not known.
    pub fn allow_only(&self, known: &[&str]) -> Result<(), ModelError> {
        match self.attribute.iter().find(|attribute| !known.contains(&attribute.name.as_str())) {
            Some(attribute) => Err(self.refuse(format!("has the attribute {:?}", attribute.name))),
            None => Ok(()),
        }
    }
}
