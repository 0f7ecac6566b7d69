//! The graphics APIs' loaders, which one thread at a time may use.
//!
//! Vulkan's crashes when instances come and go on several threads at once. It also crashes when two threads are the first
//! to ask an instance for a function that is newer than the loader, as listing or registering a device does.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use cubecl::future::block_on;

use super::Api;

/// Kept for the life of the process. It holds no device.
struct Loaded {
    api: Api,
    instance: wgpu::Instance,
    /// The latest list, and when it was finished.
    listed: Option<(Vec<wgpu::Adapter>, Instant)>,
}

fn loaded() -> MutexGuard<'static, Vec<Loaded>> {
    static LOADED: Mutex<Vec<Loaded>> = Mutex::new(Vec::new());
    LOADED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, which asks an instance for functions.
pub(super) fn in_turn<T>(work: impl FnOnce() -> T) -> T {
    let _turn = loaded();
    work()
}

fn new_instance(api: Api) -> wgpu::Instance {
    let backends = match api {
        Api::Auto => wgpu::Backends::VULKAN | wgpu::Backends::METAL | wgpu::Backends::DX12,
        Api::Vulkan => wgpu::Backends::VULKAN,
        Api::Metal => wgpu::Backends::METAL,
        Api::Dx12 => wgpu::Backends::DX12,
    };
    let flags = wgpu::InstanceFlags::empty().with_env();
    wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        flags,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    })
}

/// The API's one instance, and its adapters. A thread that has waited for another's list takes that.
pub(super) fn adapters(api: Api) -> (wgpu::Instance, Vec<wgpu::Adapter>) {
    let (asked, mut all) = (Instant::now(), loaded());
    let at = all.iter().position(|known| known.api == api).unwrap_or_else(|| {
        all.push(Loaded { api, instance: new_instance(api), listed: None });
        all.len() - 1
    });
    let Loaded { instance, listed, .. } = &mut all[at];
    listed.take_if(|(_, finished)| *finished <= asked);
    let list = || (block_on(instance.enumerate_adapters(wgpu::Backends::all())), Instant::now());
    (instance.clone(), listed.get_or_insert_with(list).0.clone())
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{RecvTimeoutError, channel};
    use std::time::Duration;

    use super::*;
    use crate::backends::gpu::{Gpu, list, tests::gpu};

    #[test]
    fn devices_are_neither_listed_nor_opened_while_another_thread_has_the_loader() {
        let Some((_gpu, _turn)) = gpu() else { return };
        let (found, (sender, finished)) = (list(Api::Auto).unwrap().remove(0), channel());
        std::thread::scope(|scope| {
            in_turn(|| {
                scope.spawn(|| sender.send(list(Api::Auto).is_ok()));
                scope.spawn(|| sender.send(Gpu::open_found(found, &Default::default()).is_ok()));
                assert_eq!(finished.recv_timeout(Duration::from_secs(1)), Err(RecvTimeoutError::Timeout));
            });
        });
        assert_eq!(finished.try_iter().collect::<Vec<_>>(), [true; 2]);
    }
}
