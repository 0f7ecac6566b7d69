//! What every call from a host passes through.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::{Error, Kind, Result};

/// The process that first called the library, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Whether this is a copy of a process that had called the library. It has that one's locks, queues and devices, and
/// none of the threads that serve them, so anything that it asked of them could wait for ever.
pub(crate) fn is_forked() -> bool {
    let own = std::process::id();
    OWNER.compare_exchange(0, own, SeqCst, SeqCst).is_err_and(|owner| owner != own)
}

/// Runs `work`, unless the process was forked, and gives a panic in it back as an error.
pub fn guard<T, E: From<Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    if is_forked() {
        let message = "this process was forked from one that had already used rawburn, and has none of its threads: \
                       fork before the first use, or start workers afresh (in Python, by \"spawn\" or \"forkserver\")";
        return Err(Error::new(Kind::Forked, message).into());
    }
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(Error::new(Kind::Internal, format!("a fault in rawburn: {}", text.unwrap_or("no message"))).into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_its_message() {
        let error = guard::<(), Error>(|| panic!("index {}", 7)).unwrap_err();
        assert_eq!((error.kind, &error.message[..]), (Kind::Internal, "a fault in rawburn: index 7"));
    }
}
