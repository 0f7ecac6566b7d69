//! How a device fails, and the guards that turn aborts and panics into such failures.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// How a device failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// No usable device could be opened.
    #[error("no usable GPU: {cause}")]
    #[non_exhaustive]
    Unavailable {
        /// Why not.
        cause: String,
    },
    /// The device lacks a feature, or a limit of its is too low.
    #[error("the device cannot run this: {cause}")]
    #[non_exhaustive]
    Unsupported {
        /// What it lacks.
        cause: String,
    },
    /// An allocation failed.
    #[error("out of memory, asking for {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size of the allocation.
        bytes: u64,
    },
    /// The device was lost, or refused work that it was given.
    #[error("the device was lost: {cause}")]
    #[non_exhaustive]
    Lost {
        /// The driver's account.
        cause: String,
    },
    /// The device did not finish a tile in time.
    #[error("the device gave no answer for {seconds:.1} s")]
    #[non_exhaustive]
    TimedOut {
        /// How long it was given.
        seconds: f64,
    },
    /// A library below rawburn panicked.
    #[error("the backend panicked: {message}")]
    #[non_exhaustive]
    Panicked {
        /// The panic's message.
        message: String,
    },
    /// The device's answer for the check tile is not the CPU's.
    #[error("the device's result differs from the CPU's by {error:.1e} of the peak")]
    #[non_exhaustive]
    WrongResult {
        /// The largest difference, as a share of the result's peak. It is infinite if a value is not finite.
        error: f32,
    },
    /// The result for this input holds an infinity or a NaN, though the device gets the check tile right.
    #[error("the result is not finite: the input holds a NaN, or is past the range of the device's number format")]
    NotFinite,
    /// A server cannot listen at its address, or cannot be reached there.
    #[error("{cause}")]
    #[non_exhaustive]
    Network {
        /// What was tried, and why it failed.
        cause: String,
    },
    /// A server was started with another token.
    #[error("wrong token: the server at {address} was started with another")]
    #[non_exhaustive]
    WrongToken {
        /// The server.
        address: String,
    },
}

impl DeviceError {
    pub(crate) fn lost(cause: impl ToString) -> Self {
        Self::Lost { cause: cause.to_string() }
    }
}

/// Runs `work`, and gives a panic in it back as an error.
pub(crate) fn contain<T>(work: impl FnOnce() -> Result<T, DeviceError>) -> Result<T, DeviceError> {
    // Whatever the panic left half done belongs to an engine that is then never used again.
    catch(work).unwrap_or_else(|message| Err(DeviceError::Panicked { message }))
}

/// Runs `work`, and gives the message of a panic in it.
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        text.unwrap_or("no message").to_owned()
    })
}

/// `count` zeros, or an error where `vec!` would abort.
pub(crate) fn zeroed<T: bytemuck::Pod>(count: usize) -> Result<Vec<T>, DeviceError> {
    let bytes = (count as u64).saturating_mul(size_of::<T>() as u64);
    crate::pages::zeroed(count).ok_or(DeviceError::OutOfMemory { bytes })
}
