//! Finding adapters.

use std::fmt;

use serde::Serialize;

use crate::backends::{DeviceError, contain};

/// A graphics API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// Vulkan, Metal and DirectX 12, as far as the system has them.
    #[default]
    Auto,
    /// Vulkan, the only one with tensor-core kernels.
    Vulkan,
    /// Metal.
    Metal,
    /// DirectX 12.
    Dx12,
}

/// A GPU or a software rasteriser, as one graphics API offers it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AdapterInfo {
    /// Its place in the list, for [`Options::device`](crate::Options::device).
    pub index: usize,
    /// Its name.
    pub name: String,
    /// The API that reaches it; never `Auto`.
    pub api: Api,
    /// Whether it is really the CPU.
    pub software: bool,
    /// The driver's name and version.
    pub driver: String,
    /// Whether it is a card with memory of its own.
    pub discrete: bool,
    /// Its maker's PCI number, or 0 where the API gives none.
    pub vendor: u32,
}

impl AdapterInfo {
    /// The kernels were shaped on such a card, so it is trusted with them untimed.
    pub(crate) fn is_discrete_nvidia(&self) -> bool {
        self.discrete && self.vendor == 0x10de
    }
}

impl fmt::Display for AdapterInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({:?}{})", self.index, self.name, self.api, if self.software { ", software" } else { "" })
    }
}

/// Which adapter is wanted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selector {
    pub api: Api,
    /// An index or a part of a name. Without one, the best adapter is taken.
    pub device: Option<String>,
}

/// An adapter that is not opened yet.
pub(crate) struct Found {
    pub(super) instance: wgpu::Instance,
    pub(super) adapter: wgpu::Adapter,
    pub info: AdapterInfo,
    /// Whether its device is to have a transfer queue, if it can.
    #[cfg_attr(target_os = "macos", allow(dead_code, reason = "only Vulkan has one"))]
    pub(super) wants_transfer_queue: bool,
}

/// Every adapter, best first: discrete, then integrated, then software, and Vulkan before the others.
pub(crate) fn list(api: Api) -> Result<Vec<Found>, DeviceError> {
    contain(|| {
        let (instance, mut adapters) = super::loader::adapters(api);
        adapters.sort_by_key(|adapter| {
            use wgpu::DeviceType::*;
            let info = adapter.get_info();
            let rank =
                [DiscreteGpu, IntegratedGpu, VirtualGpu, Other, Cpu].iter().position(|kind| *kind == info.device_type);
            (rank, info.backend != wgpu::Backend::Vulkan)
        });
        let found = adapters.into_iter().enumerate().map(|(index, adapter)| {
            let info = adapter.get_info();
            let api = match info.backend {
                wgpu::Backend::Metal => Api::Metal,
                wgpu::Backend::Dx12 => Api::Dx12,
                _ => Api::Vulkan,
            };
            let (software, driver) =
                (info.device_type == wgpu::DeviceType::Cpu, format!("{} {}", info.driver, info.driver_info));
            let (discrete, vendor) = (info.device_type == wgpu::DeviceType::DiscreteGpu, info.vendor);
            let info = AdapterInfo { index, name: info.name, api, software, driver, discrete, vendor };
            // It has been tried on no other card.
            Found { instance: instance.clone(), adapter, wants_transfer_queue: info.is_discrete_nvidia(), info }
        });
        Ok(found.collect())
    })
}

impl Found {
    /// The same adapter without ray tracing, which takes NVIDIA's driver longer to set up than all the rest of a device,
    /// and without a transfer queue, since a batch waits for its files and not for the GPU.
    pub fn for_batch(mut self) -> Self {
        self.wants_transfer_queue = false;
        #[cfg(not(target_os = "macos"))]
        // SAFETY: the raw adapter is this instance's own, and is only said to have fewer features than it has.
        unsafe {
            use wgpu::{Features, hal::api::Vulkan};
            let raw = self.adapter.as_hal::<Vulkan>().map(|adapter| adapter.raw_physical_device());
            if let Some(mut exposed) = raw.and_then(|raw| self.instance.as_hal::<Vulkan>()?.expose_adapter(raw)) {
                exposed
                    .features
                    .remove(Features::all_experimental_mask().difference(Features::EXPERIMENTAL_COOPERATIVE_MATRIX));
                return Self { adapter: self.instance.create_adapter_from_hal(exposed), ..self };
            }
        }
        self
    }
}

impl Selector {
    /// Whether the user switched the GPU off.
    pub fn is_off(&self) -> bool {
        self.device.as_ref().is_some_and(|text| ["off", "none"].contains(&text.trim().to_lowercase().as_str()))
    }

    /// The wanted adapter, or `None` if none was named and the system has none.
    pub fn find(&self) -> Result<Option<Found>, DeviceError> {
        if self.is_off() {
            return Ok(None);
        }
        let mut all = list(self.api)?;
        let Some(text) = &self.device else { return Ok(all.into_iter().next()) };
        let infos: Vec<_> = all.iter().map(|found| found.info.clone()).collect();
        let index = matching(text, &infos).ok_or_else(|| {
            let names: Vec<_> = infos.iter().map(AdapterInfo::to_string).collect();
            DeviceError::Unavailable { cause: format!("no adapter matches {text:?} among [{}]", names.join("; ")) }
        })?;
        Ok(Some(all.swap_remove(index)))
    }

    /// The adapter that stands in for the best one, if that is Vulkan's and has failed.
    pub fn find_stand_in(&self) -> Result<Option<Found>, DeviceError> {
        let mut all = list(self.api)?;
        let infos: Vec<_> = all.iter().map(|found| found.info.clone()).collect();
        Ok(stand_in(&infos).map(|index| all.swap_remove(index)))
    }
}

/// DirectX 12's best GPU, unless Vulkan's was not the first choice.
fn stand_in(adapters: &[AdapterInfo]) -> Option<usize> {
    adapters.first().filter(|best| best.api == Api::Vulkan)?;
    adapters.iter().position(|adapter| adapter.api == Api::Dx12 && !adapter.software)
}

/// A small number is an index. A longer one, such as 4090, is a part of a name.
fn matching(text: &str, adapters: &[AdapterInfo]) -> Option<usize> {
    let wanted = text.trim().to_lowercase();
    match wanted.parse::<usize>() {
        Ok(index) if index < 100 => (index < adapters.len()).then_some(index),
        _ => adapters.iter().position(|adapter| adapter.name.to_lowercase().contains(&wanted)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter(name: &str, api: Api) -> AdapterInfo {
        let (name, software) = (name.into(), name.contains("Basic Render"));
        AdapterInfo { index: 0, name, api, software, driver: String::new(), discrete: false, vendor: 0 }
    }

    #[test]
    fn directx_stands_in_for_vulkan_with_a_real_gpu_only() {
        let [vulkan, dx12] = [Api::Vulkan, Api::Dx12].map(|api| adapter("AMD Radeon 780M", api));
        let software = adapter("Microsoft Basic Render Driver", Api::Dx12);
        assert_eq!(stand_in(&[vulkan.clone(), vulkan.clone(), dx12.clone(), software.clone()]), Some(2));
        assert_eq!(stand_in(&[vulkan.clone(), software]), None);
        assert_eq!(stand_in(&[dx12, vulkan]), None, "it has been tried already");
        assert_eq!(stand_in(&[]), None);
    }

    #[test]
    fn an_adapter_is_chosen_by_index_or_by_a_part_of_its_name() {
        let adapters = ["NVIDIA GeForce RTX 4090", "Intel(R) UHD Graphics 770"].map(|name| adapter(name, Api::Vulkan));
        let chosen = ["1", " intel ", "4090", "770", "0", "2", "4", "amd"].map(|text| matching(text, &adapters));
        assert_eq!(chosen, [Some(1), Some(1), Some(0), Some(1), Some(0), None, None, None]);
    }
}
