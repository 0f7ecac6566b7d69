//! Ctrl-C, and the other signals that ask a program to end.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::Result;

use crate::engine::guarded_options;

/// The exit status of a run that Ctrl-C ended, as shells give it.
pub const INTERRUPTED: u8 = 130;

/// The flag of a command that winds down.
static STOP: OnceLock<Arc<AtomicBool>> = OnceLock::new();

/// Makes Ctrl-C leave at once, unless [`stop_on_interrupt`] follows.
pub fn watch() -> Result<()> {
    Ok(keeping_nohup(|| {
        ctrlc::set_handler(|| {
            if STOP.get().is_none_or(|stop| stop.swap(true, Relaxed)) {
                leave();
            }
        })
    })?)
}

/// For commands that wind down: the first Ctrl-C sets the flag, and a second leaves at once.
pub fn stop_on_interrupt() -> Arc<AtomicBool> {
    STOP.get_or_init(Arc::default).clone()
}

/// Leaves at once, without blaming the graphics driver for it.
fn leave() -> ! {
    guarded_options().clear_markers();
    // Not `process::exit`, which runs the driver's destructors under the threads that are still inside it. On Windows
    // `_exit` does so too.
    #[cfg(windows)]
    {
        use std::os::windows::io::RawHandle;
        #[link(name = "kernel32")]
        unsafe extern "system" {
            fn GetCurrentProcess() -> RawHandle;
            fn TerminateProcess(process: RawHandle, status: u32) -> i32;
        }
        // SAFETY: a process's handle to itself is always valid.
        unsafe { TerminateProcess(GetCurrentProcess(), INTERRUPTED.into()) };
    }
    // SAFETY: it takes no pointer, and runs no more of this process's code.
    unsafe { libc::_exit(INTERRUPTED.into()) }
}

/// `nohup` works by ignoring the hang-up signal, which ctrlc would take over.
#[cfg(unix)]
fn keeping_nohup<T>(install: impl FnOnce() -> T) -> T {
    // SAFETY: ignoring a signal installs no code.
    let ignore = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    let (before, installed) = (ignore(), install());
    if before == libc::SIG_IGN {
        ignore();
    }
    installed
}

#[cfg(not(unix))]
fn keeping_nohup<T>(install: impl FnOnce() -> T) -> T {
    install()
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    extern "C" fn driver_destructor() {
        std::process::abort();
    }

    #[test]
    fn leaving_runs_no_destructors() {
        if std::env::var_os("RAWBURN_TEST_CHILD").is_some() {
            // SAFETY: the function lasts as long as the process.
            assert_eq!(unsafe { libc::atexit(driver_destructor) }, 0);
            super::leave();
        }
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.arg("leaving_runs_no_destructors").env("RAWBURN_TEST_CHILD", "1").stdout(Stdio::null());
        assert_eq!(child.status().unwrap().code(), Some(130));
    }
}
