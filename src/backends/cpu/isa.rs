//! The instruction sets, and the few things that differ between them.

use pulp::{Simd, WithSimd};

/// Floats in the widest vector, which is also a cache line.
pub(super) const LINE: usize = 16;

/// An instruction set that this processor can run.
#[derive(Clone, Copy, Debug)]
pub(in crate::backends) enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    /// Plain arithmetic on arrays of four, which the compiler vectorises as far as the target's baseline allows.
    Scalar,
}

impl Isa {
    /// The fastest comes first.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Self::Neon),
            Some(Self::Scalar),
        ]
        .into_iter()
        .flatten()
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self::Scalar)
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Scalar => "scalar",
        }
    }

    /// Floats in a vector.
    pub fn lanes(self) -> usize {
        struct Lanes;
        impl WithSimd for Lanes {
            type Output = usize;
            fn with_simd<S: Simd>(self, _: S) -> usize {
                S::F32_LANES
            }
        }
        self.run(Lanes)
    }

    /// Runs `kernel`, compiled for this instruction set.
    pub fn run<K: WithSimd>(self, kernel: K) -> K::Output {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => Simd::vectorize(simd, kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => Simd::vectorize(simd, kernel),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(simd) => Simd::vectorize(simd, kernel),
            Self::Scalar => pulp::Scalar128b.vectorize(kernel),
        }
    }

    /// The same for an `#[inline(always)]` closure of plain loops. The bound makes the closure an `FnOnce` alone: any
    /// other kind is called through a shim that is not inlined, and so is compiled for the baseline.
    pub fn run_loops<T>(self, loops: impl FnOnce() -> T) -> T {
        self.run(loops)
    }
}

/// Whether the instruction set has a fused multiply-add.
pub(super) const fn is_fused<S: Simd>() -> bool {
    cfg!(target_arch = "aarch64") || S::F32_LANES > 4
}

/// `a b + c`, in one instruction where there is one. (pulp's scalar version would call the C library.)
#[inline(always)]
pub(super) fn mul_add<S: Simd>(simd: S, a: S::f32s, b: S::f32s, c: S::f32s) -> S::f32s {
    if const { is_fused::<S>() } { simd.mul_add_e_f32s(a, b, c) } else { simd.add_f32s(simd.mul_f32s(a, b), c) }
}

/// Adding this and taking it away again makes every value a multiple of 2^-110, and changes none above 2^-61.
const FLUSH: f32 = 1.0 / (1_u128 << 86) as f32;

/// Rounds away whatever is near the denormals, for each of which many cores need a hundred cycles. Every value passes
/// through this or [`activate`] on its way into a map. The processor's own mode for that is undefined behaviour in Rust.
#[inline(always)]
pub(super) fn flush(value: f32) -> f32 {
    value + FLUSH - FLUSH
}

/// LeakyReLU of `value + addend`, for a slope from 0 to 1.
#[inline(always)]
pub(super) fn activate<S: Simd>(simd: S, value: S::f32s, addend: S::f32s, slope: f32) -> S::f32s {
    let flush = simd.splat_f32s(FLUSH);
    let sum = simd.sub_f32s(simd.add_f32s(value, simd.add_f32s(addend, flush)), flush);
    simd.max_f32s(simd.mul_f32s(sum, simd.splat_f32s(slope)), sum)
}

/// # Safety
/// `from` must be readable for one vector.
#[inline(always)]
pub(super) unsafe fn load<S: Simd>(from: *const f32) -> S::f32s {
    // SAFETY: the caller's promise; any bits are a valid vector.
    unsafe { from.cast::<S::f32s>().read_unaligned() }
}

/// # Safety
/// `to` must be writable for one vector, and no other thread may be using those floats.
#[inline(always)]
pub(super) unsafe fn store<S: Simd>(to: *mut f32, value: S::f32s) {
    // SAFETY: the caller's promise.
    unsafe { to.cast::<S::f32s>().write_unaligned(value) }
}

/// Asks for a line to be brought into the second-level cache. Any address will do.
#[inline(always)]
pub(super) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch neither faults nor changes memory, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch neither faults nor changes memory.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
