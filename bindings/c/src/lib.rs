//! rawburn for C and C++. cbindgen makes include/rawburn.h from this crate, so its doc comments are written for C.

mod arguments;
mod buffers;
mod layout;
mod status;

use std::ffi::{c_char, c_void};
use std::ops::ControlFlow;

use rawburn_bindings::{Error, Model};

pub use arguments::*;
use status::report;
pub use status::{RawburnStatus, rawburn_last_error};

/// A model on a backend. Any number of threads may use one at once.
pub struct RawburnDenoiser(Model);

/// Is told the share of the work that is done, from 0 to 1, on the thread that called rawburn_denoise(): about every
/// 50 ms, and at the end. It returns true to go on, or false to cancel. It must not throw or jump out.
pub type RawburnProgress = Option<unsafe extern "C" fn(user: *mut c_void, fraction: f64) -> bool>;

/// The library's version, such as "0.1.0". The text is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn rawburn_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Loads a model and puts it on a backend. On a GPU that builds its kernels, so keep the denoiser for many pictures.
/// `options` may be NULL for the defaults. After a failure `*denoiser` is NULL.
///
/// # Safety
/// Each pointer is NULL or valid, and strings end in a zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawburn_denoiser_new(
    options: *const RawburnOptions,
    denoiser: *mut *mut RawburnDenoiser,
) -> RawburnStatus {
    if !denoiser.is_null() {
        // SAFETY: the caller says that it is valid.
        unsafe { denoiser.write(std::ptr::null_mut()) };
    }
    report(|| {
        if denoiser.is_null() {
            return Err(null("denoiser"));
        }
        // SAFETY: the caller says that the options and their strings are valid.
        let model = Model::open(&unsafe { RawburnOptions::choices(options) }?)?;
        // SAFETY: as above.
        unsafe { denoiser.write(Box::into_raw(Box::new(RawburnDenoiser(model)))) };
        Ok(())
    })
}

/// Frees a denoiser. NULL is allowed.
///
/// # Safety
/// It came from rawburn_denoiser_new(), and no call is using it or will.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawburn_denoiser_free(denoiser: *mut RawburnDenoiser) {
    if !denoiser.is_null() {
        // SAFETY: the caller gives back the only pointer to a box.
        let denoiser = unsafe { Box::from_raw(denoiser) };
        // Not through `report`, so that a host may clean up before it reads the last error.
        let _ = rawburn_bindings::guard::<(), Error>(|| {
            drop(denoiser);
            Ok(())
        });
    }
}

/// Writes a line of UTF-8 about what the denoiser runs on, such as "CPU (avx2 kernels, f32)", and then one for each
/// device or precision that it has given up. The text is cut to fit `size` bytes, and always ends in a zero.
///
/// # Safety
/// Each pointer is NULL or valid, and `text` has room for `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawburn_denoiser_describe(
    denoiser: *const RawburnDenoiser,
    text: *mut c_char,
    size: usize,
) -> RawburnStatus {
    report(|| {
        // SAFETY: the caller says that it is valid.
        let info = unsafe { denoiser.as_ref() }.ok_or_else(|| null("denoiser"))?.0.info();
        if text.is_null() || size == 0 {
            return Err(Error::input("`text` is NULL, or its size is 0"));
        }
        let mut lines = info.warnings.iter().fold(info.to_string(), |lines, warning| lines + "\n" + warning);
        lines.truncate(lines.floor_char_boundary(size - 1));
        lines.push('\0');
        // SAFETY: the lines now take at most the `size` bytes that the caller offers.
        unsafe { text.cast::<u8>().copy_from_nonoverlapping(lines.as_ptr(), lines.len()) };
        Ok(())
    })
}

/// Denoises a picture, or a part of it, into linear RGB in the camera's own colours. `progress` may be NULL, and
/// `user` is handed to it. The output may be the input's own memory, which then changes only if the call succeeds.
/// Any other output may be partly written after a failure.
///
/// # Safety
/// Each pointer is NULL or valid, and each `data` has the `size` that it states. Until the call returns, nothing else
/// writes the input's memory or touches the output's pixels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawburn_denoise(
    denoiser: *const RawburnDenoiser,
    input: *const RawburnInput,
    output: *const RawburnOutput,
    progress: RawburnProgress,
    user: *mut c_void,
) -> RawburnStatus {
    let mut tell = |fraction| {
        // SAFETY: the caller gave the function and its argument together.
        let goes_on = progress.is_none_or(|progress| unsafe { progress(user, fraction) });
        if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    // SAFETY: the caller says that the denoiser, both structs and all that they point to are valid.
    report(|| unsafe {
        let model = &denoiser.as_ref().ok_or_else(|| null("denoiser"))?.0;
        buffers::denoise(model, &read("input", input)?, &read("output", output)?, &mut tell)
    })
}
