//! The exceptions, which rawburn/_errors.py defines so that each can have two bases.

use pyo3::PyErr;
use rawburn::raw::RawError;
use rawburn_bindings::Kind;

mod classes {
    pyo3::import_exception!(rawburn._errors, DeviceError);
    pyo3::import_exception!(rawburn._errors, Error);
    pyo3::import_exception!(rawburn._errors, FileError);
    pyo3::import_exception!(rawburn._errors, ForkError);
    pyo3::import_exception!(rawburn._errors, InputError);
    pyo3::import_exception!(rawburn._errors, ModelError);
    pyo3::import_exception!(rawburn._errors, OutOfMemoryError);
}

pub fn exception(rawburn_bindings::Error { kind, message }: rawburn_bindings::Error) -> PyErr {
    match kind {
        Kind::Input => classes::InputError::new_err(message),
        Kind::Model => classes::ModelError::new_err(message),
        Kind::Device => classes::DeviceError::new_err(message),
        Kind::OutOfMemory => classes::OutOfMemoryError::new_err(message),
        Kind::Forked => classes::ForkError::new_err(message),
        Kind::Cancelled | Kind::Internal => classes::Error::new_err(message),
    }
}

/// `prefix` begins the message.
pub fn file_exception(prefix: &str, error: RawError) -> PyErr {
    let (kind, message) = match error {
        RawError::Denoise(error) => {
            let error = rawburn_bindings::Error::from(error);
            (error.kind, error.message)
        }
        RawError::Setting { .. } => (Kind::Input, error.to_string()),
        RawError::NoNetwork { .. } => (Kind::Model, error.to_string()),
        RawError::OutOfMemory { .. } => (Kind::OutOfMemory, error.to_string()),
        _ => return classes::FileError::new_err(format!("{prefix}{error}")),
    };
    exception(rawburn_bindings::Error::new(kind, format!("{prefix}{message}")))
}
