//! How much room a batch's results will take, and how much their disks have.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use super::{Batch, Space, names::folder_of, plan::Task};
use crate::raw::{Format, header::Header};

/// The share by which an estimate may be too high. A batch is refused only if it would not fit even then.
const MARGIN: f64 = 0.25;

/// About how many bytes a photo's result takes, with its comparison. The figures are from real camera files.
pub fn estimate(header: &Header, batch: &Batch, format: Format) -> u64 {
    /// A DNG's thumbnail is not compressed, and its preview is a JPEG.
    const THUMBNAIL_PIXELS: f64 = 256.0 * 171.0;
    const PREVIEW_PIXELS: f64 = 1024.0 * 683.0;
    const COMPARED_PIXELS: f64 = 1200.0 * 1200.0;
    /// A picture under this has more detail in each pixel.
    const SMALL_PIXELS: usize = 1_000_000;
    const TAG_BYTES: f64 = 4000.0;
    const COMPACT_SHARE: f64 = 0.57;

    let crop = batch.settings.crop.map(|crop| crop.width.saturating_mul(crop.height));
    let pixels = crop.unwrap_or(usize::MAX).min(header.pixels) as f64;
    let noise = f64::from(1.0 - batch.settings.removed()).sqrt();
    let previews = 3.0 * pixels.min(THUMBNAIL_PIXELS) + 0.1 * pixels.min(PREVIEW_PIXELS);
    let sample = if header.pixels < SMALL_PIXELS { 1.25 } else { 0.92 + 0.4 * noise };
    let result = match format {
        Format::Dng if !header.is_monochrome => 3.0 * sample * pixels + previews,
        Format::Dng | Format::CfaDng => sample * pixels + previews,
        Format::Tiff => 6.0 * pixels,
        Format::Exr => 11.0 * pixels,
        Format::Jpeg => (0.15 + 0.4 * noise) * pixels,
        Format::Png => (0.7 + noise) * pixels,
    };
    let result = if batch.settings.compact { COMPACT_SHARE * result } else { result };
    let comparison = if batch.compare { 2.4 * crop.map_or(pixels.min(COMPARED_PIXELS), |_| pixels) } else { 0.0 };
    (result + comparison + TAG_BYTES) as u64
}

/// What these files need on each disk. Copies of a photo share a result, and one that is replaced makes room.
pub fn needed(batch: &Batch, format: Format, tasks: &[Task]) -> Vec<Space> {
    let mut names = HashSet::new();
    let work: Vec<&Task> = tasks.iter().filter(|it| it.verdict.is_none() && names.insert(&it.names.first)).collect();
    let sizes = |task: &&Task| {
        let header = Header::read(&task.source).ok().filter(|_| !batch.is_stopped());
        let bytes = header.map_or(0, |header| estimate(&header, batch, format));
        (bytes, task.names.first.metadata().map_or(0, |old| old.len()).min(bytes))
    };
    let sizes: Vec<(u64, u64)> = work.par_iter().map(sizes).collect();

    // Each disk, with the largest result that it replaces: that one is there twice for a moment.
    let mut disks: Vec<(Option<u64>, Space, u64)> = Vec::new();
    let mut by_folder: HashMap<&Path, usize> = HashMap::new();
    for (task, (bytes, replaced)) in work.iter().zip(sizes) {
        let folder = folder_of(&task.names.first);
        let at = *by_folder.entry(folder).or_insert_with(|| {
            let existing = Path::new(".").join(folder).ancestors().find(|it| it.exists()).map(Path::to_owned);
            let disk = existing.as_deref().and_then(disk_of);
            disks.iter().position(|known| known.0 == disk).unwrap_or_else(|| {
                let folder: PathBuf = if folder.as_os_str().is_empty() { ".".into() } else { folder.into() };
                let free_bytes = existing.as_deref().and_then(free_bytes);
                disks.push((disk, Space { folder, needed_bytes: 0, free_bytes }, 0));
                disks.len() - 1
            })
        });
        let (_, space, largest) = &mut disks[at];
        space.needed_bytes = space.needed_bytes.saturating_add(bytes - replaced);
        *largest = replaced.max(*largest);
    }
    let total = |(_, space, largest): (_, Space, u64)| Space {
        needed_bytes: space.needed_bytes.saturating_add(largest),
        ..space
    };
    disks.into_iter().map(total).collect()
}

impl Space {
    /// Whether the results are expected to fit. They are where the disk does not say what it has.
    pub fn fits(&self) -> bool {
        self.free_bytes.is_none_or(|free| free >= self.needed_bytes)
    }

    /// Whether they would if the estimate were as much too high as it can be.
    pub(super) fn may_fit(&self) -> bool {
        self.free_bytes.is_none_or(|free| free as f64 * (1.0 + MARGIN) >= self.needed_bytes as f64)
    }
}

#[cfg(unix)]
fn disk_of(folder: &Path) -> Option<u64> {
    Some(std::os::unix::fs::MetadataExt::dev(&folder.metadata().ok()?))
}

#[cfg(windows)]
fn disk_of(folder: &Path) -> Option<u64> {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(folder.canonicalize().ok()?.components().next()?))
}

#[cfg(unix)]
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn free_bytes(folder: &Path) -> Option<u64> {
    let path = std::ffi::CString::new(folder.as_os_str().as_encoded_bytes()).ok()?;
    // SAFETY: the structure is of plain numbers, and both pointers are valid for the call.
    let (status, disk) = unsafe {
        let mut disk: libc::statvfs = std::mem::zeroed();
        (libc::statvfs(path.as_ptr(), &mut disk), disk)
    };
    // Virtual disks that do not know their size give zeros.
    (status == 0 && disk.f_blocks > 0).then(|| (disk.f_bavail as u64).saturating_mul(disk.f_frsize as u64))
}

#[cfg(windows)]
fn free_bytes(folder: &Path) -> Option<u64> {
    use std::{os::windows::ffi::OsStrExt, ptr::null_mut};
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetDiskFreeSpaceExW(folder: *const u16, available: *mut u64, total: *mut u64, free: *mut u64) -> i32;
    }
    // The root of a share must end with a separator.
    let folder = crate::atomic::windows::unlimited(folder);
    let (path, mut available) = (folder.join("").as_os_str().encode_wide().chain([0]).collect::<Vec<_>>(), 0);
    // SAFETY: the path ends with a zero, `available` is valid for the call, and the others may be null.
    let status = unsafe { GetDiskFreeSpaceExW(path.as_ptr(), &mut available, null_mut(), null_mut()) };
    (status != 0).then_some(available)
}
