//! CubeCL writes a kernel's code out before it asks for it to be compiled, even if the cache then has it. That takes
//! longer than all else about a cached kernel. So where the code will not be read, kernels leave their bodies out.

use std::cell::Cell;

thread_local! {
    static IS_HOLLOW: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, which must not panic, and must have no kernel compiled that this thread defines meanwhile.
#[cfg(not(target_os = "macos"))]
pub(super) fn with_hollow_kernels<T>(work: impl FnOnce() -> T) -> T {
    IS_HOLLOW.set(true);
    let value = work();
    IS_HOLLOW.set(false);
    value
}

pub(super) fn is_hollow() -> bool {
    IS_HOLLOW.get()
}

/// Begins a kernel, within `comptime!`.
macro_rules! return_if_hollow {
    () => {
        if $crate::backends::gpu::hollow::is_hollow() {
            return;
        }
    };
}
pub(super) use return_if_hollow;
