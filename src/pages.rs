//! Large buffers, on huge pages where Linux offers them. That spares most of the page faults, and most of an exit's time.

use bytemuck::Pod;
use memmap2::MmapMut;

/// Zeros that start on a page.
pub(crate) fn mapped(bytes: usize) -> std::io::Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes)?;
    // Where the system has no huge pages, small ones serve.
    #[cfg(target_os = "linux")]
    pages.advise(memmap2::Advice::HugePage).unwrap_or_default();
    Ok(pages)
}

/// `None` if there is no memory for it.
pub(crate) fn zeroed<T: Pod>(len: usize) -> Option<Vec<T>> {
    let values = bytemuck::try_zeroed_vec(len).ok()?;
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let bytes: &[u8] = bytemuck::cast_slice(&values);
        let aligned = bytes.get(bytes.as_ptr().align_offset(HUGE_PAGE)..).unwrap_or_default();
        if aligned.len() >= HUGE_PAGE {
            let (start, len) = (aligned.as_ptr().cast_mut().cast(), aligned.len() / HUGE_PAGE * HUGE_PAGE);
            // SAFETY: the pages are the vector's own, and this advice changes none of their contents.
            unsafe { libc::madvise(start, len, libc::MADV_HUGEPAGE) };
        }
    }
    Some(values)
}
