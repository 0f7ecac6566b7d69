//! [`TransferQueue`]: a second queue, on which a card's copy engine works while its cores run the next tile.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::{Mutex, PoisonError};

use ash::vk;
use wgpu::hal::api::Vulkan;
use wgpu::hal::vulkan::Instance;

use super::{RawDevice, failure};
use crate::backends::DeviceError;

pub(in crate::backends::gpu) struct TransferQueue {
    raw: Mutex<vk::Queue>,
    pub(super) family: u32,
    pub(super) device: RawDevice,
}

type Opened = Result<(wgpu::Device, wgpu::Queue), DeviceError>;

thread_local! {
    /// The loader's own function and the queue's family, until [`create_device`] has used them.
    static WANTED: Cell<Option<(vk::PFN_vkCreateDevice, u32)>> = const { Cell::new(None) };
}

/// CubeCL alone knows which extensions its kernels need, and it asks for one queue. So the other is added on the way.
unsafe extern "system" fn create_device(
    card: vk::PhysicalDevice,
    info: *const vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    device: *mut vk::Device,
) -> vk::Result {
    let Some((create, family)) = WANTED.take() else { return vk::Result::ERROR_INITIALIZATION_FAILED };
    // SAFETY: the arguments are valid for the loader's function, and name no queue of a family that only copies.
    unsafe {
        let info = *info;
        let mut queues =
            std::slice::from_raw_parts(info.p_queue_create_infos, info.queue_create_info_count as _).to_vec();
        queues.push(vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0]));
        create(card, &info.queue_create_infos(&queues), allocator, device)
    }
}

/// The same adapter with [`create_device`] in the loader's place, and what that needs.
fn with_added_queue(
    instance: &wgpu::Instance,
    adapter: &wgpu::Adapter,
) -> Option<(wgpu::Adapter, vk::PFN_vkCreateDevice, u32)> {
    // SAFETY: the handles are the instance's own, which is never destroyed, and the new owner has nothing to do on drop.
    unsafe {
        let hal = adapter.as_hal::<Vulkan>()?;
        let (shared, card) = (hal.shared_instance(), hal.raw_physical_device());
        let (entry, raw, version) = (shared.entry(), shared.raw_instance(), shared.instance_api_version());
        // From then on, every device has timeline semaphores.
        if version.min(hal.physical_device_capabilities().properties().api_version) < vk::API_VERSION_1_2 {
            return None;
        }
        let only_copies = |it: &vk::QueueFamilyProperties| {
            it.queue_flags & !vk::QueueFlags::SPARSE_BINDING == vk::QueueFlags::TRANSFER
        };
        let family = raw.get_physical_device_queue_family_properties(card).iter().position(only_copies)?;
        let load = |name: &CStr| match name.to_bytes() {
            b"vkCreateDevice" => create_device as *const c_void,
            _ => entry.get_instance_proc_addr(raw.handle(), name.as_ptr()).map_or(std::ptr::null(), |it| it as _),
        };
        let twin = Instance::from_raw(
            entry.clone(),
            ash::Instance::load_with(load, raw.handle()),
            version,
            0,
            None,
            shared.extensions().to_vec(),
            wgpu::InstanceFlags::empty(),
            Default::default(),
            false,
            Some(Box::new(|| ())),
        );
        let exposed = twin.ok()?.expose_adapter(card)?;
        Some((instance.create_adapter_from_hal(exposed), raw.fp_v1_0().create_device, family as u32))
    }
}

impl TransferQueue {
    /// Has `request` open a device on this thread, with such a queue if the adapter has one.
    pub fn open(
        instance: &wgpu::Instance,
        adapter: &wgpu::Adapter,
        request: impl FnOnce(&wgpu::Adapter) -> Opened,
    ) -> Result<(wgpu::Device, wgpu::Queue, Option<Self>), DeviceError> {
        let Some((twin, create, family)) = with_added_queue(instance, adapter) else {
            return request(adapter).map(|(device, queue)| (device, queue, None));
        };
        WANTED.set(Some((create, family)));
        let (device, queue) = request(&twin)?;
        let with_queue = RawDevice::of(&device, &queue).filter(|_| WANTED.take().is_none());
        // SAFETY: the device was made with it.
        let transfers = with_queue.map(|device| unsafe { Self::of(device, family) });
        Ok((device, queue, transfers))
    }

    /// wgpu's own queue in that role. One thread at a time may then use the device.
    #[cfg(test)]
    pub fn sharing(device: &wgpu::Device, queue: &wgpu::Queue) -> Option<Self> {
        // SAFETY: a test waits while the device's thread submits for it.
        RawDevice::of(device, queue).map(|device| unsafe { Self::of(device.clone(), device.family) })
    }

    /// # Safety
    ///
    /// The device has a queue of this family, to which nothing else submits at the same time.
    unsafe fn of(device: RawDevice, family: u32) -> Self {
        // SAFETY: the caller vouches for it.
        Self { raw: unsafe { device.raw.get_device_queue(family, 0) }.into(), family, device }
    }

    /// # Safety
    ///
    /// The submissions are valid, and what they use outlives them.
    pub(super) unsafe fn submit(&self, submissions: &[vk::SubmitInfo]) -> Result<(), DeviceError> {
        let queue = self.raw.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock keeps other threads from the queue.
        unsafe { self.device.raw.queue_submit(*queue, submissions, vk::Fence::null()) }.map_err(failure)
    }
}
