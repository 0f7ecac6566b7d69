//! How a call ended, and the message that goes with it.

use std::cell::RefCell;
use std::ffi::{CString, c_char};

use rawburn_bindings::{Kind, Result, guard};

/// How a call ended. Later versions may add codes, so take any but RAWBURN_OK for a failure.
#[repr(C)]
#[allow(non_camel_case_types, reason = "they are C's names")]
pub enum RawburnStatus {
    RAWBURN_OK = 0,
    /// A pointer, size, word, level or sample is wrong.
    RAWBURN_ERROR_ARGUMENT = 1,
    /// The model cannot be read, or has no network for this picture.
    RAWBURN_ERROR_MODEL = 2,
    /// The backend that was named is missing or has failed.
    RAWBURN_ERROR_DEVICE = 3,
    /// The host or the device has too little memory.
    RAWBURN_ERROR_OUT_OF_MEMORY = 4,
    /// The progress function returned false.
    RAWBURN_ERROR_CANCELLED = 5,
    /// This process was forked from one that had already called rawburn.
    RAWBURN_ERROR_FORKED = 6,
    /// A fault in rawburn itself.
    RAWBURN_ERROR_INTERNAL = 7,
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Why this thread's last call that returns a status failed, in UTF-8; or "" if it did not. The text lasts until the
/// thread's next such call.
#[unsafe(no_mangle)]
pub extern "C" fn rawburn_last_error() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Runs a call behind the guard, and keeps its message.
pub(crate) fn report(work: impl FnOnce() -> Result<()>) -> RawburnStatus {
    let error = guard(work).err();
    let text = error.as_ref().map(|error| error.message.replace('\0', " ")).unwrap_or_default();
    // A thread that is ending may have lost its storage already.
    MESSAGE.try_with(|message| message.replace(CString::new(text).unwrap_or_default())).ok();
    error.map_or(RawburnStatus::RAWBURN_OK, |error| match error.kind {
        Kind::Input => RawburnStatus::RAWBURN_ERROR_ARGUMENT,
        Kind::Model => RawburnStatus::RAWBURN_ERROR_MODEL,
        Kind::Device => RawburnStatus::RAWBURN_ERROR_DEVICE,
        Kind::OutOfMemory => RawburnStatus::RAWBURN_ERROR_OUT_OF_MEMORY,
        Kind::Cancelled => RawburnStatus::RAWBURN_ERROR_CANCELLED,
        Kind::Forked => RawburnStatus::RAWBURN_ERROR_FORKED,
        Kind::Internal => RawburnStatus::RAWBURN_ERROR_INTERNAL,
    })
}
