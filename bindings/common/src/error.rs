//! The library's errors, sorted into the kinds that a host tells apart.

use rawburn::{DeviceError, ModelError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Input,
    Model,
    Device,
    OutOfMemory,
    Cancelled,
    Forked,
    Internal,
}

#[derive(Debug)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(Kind::Input, message)
    }
}

impl From<rawburn::Error> for Error {
    fn from(error: rawburn::Error) -> Self {
        use rawburn::Error::{Cancelled, Device, Model, WrongKind};
        let kind = match error {
            Model(ModelError::OutOfMemory { .. }) | Device(DeviceError::OutOfMemory { .. }) => Kind::OutOfMemory,
            Model(_) | WrongKind { .. } => Kind::Model,
            Device(_) => Kind::Device,
            Cancelled => Kind::Cancelled,
            _ => Kind::Input,
        };
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |&error| error.source());
        Self::new(kind, causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}
