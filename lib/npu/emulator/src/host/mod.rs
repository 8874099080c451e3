//! The host's SIMD. `avx2` and `portable` offer the same few functions with the same results, bit
//! for bit, and [`simd_fn`] compiles a loop once with each. `avx512` has only the Cube's product.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod hints;
mod operands;
pub(crate) mod portable;

pub(crate) use hints::Hints;
use memmap2::{Advice, MmapMut};
pub(crate) use operands::{Fractal, Lanes, Product, Row, Strip};

/// Which code the host may run. Only [`Host::detect`] can turn an extension on.
#[derive(Clone, Copy)]
pub(crate) struct Host {
    avx2: bool,
    avx512: bool,
}

impl Host {
    pub const PORTABLE: Self = Self { avx2: false, avx512: false };

    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
        {
            let avx512 = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw");
            return Self { avx2: true, avx512 };
        }
        Self::PORTABLE
    }

    pub fn has_avx2(self) -> bool {
        self.avx2
    }

    #[cfg(test)]
    pub fn without_avx512(self) -> Self {
        Self { avx512: false, ..self }
    }

    /// Does nothing, and returns false, on a host without it.
    #[allow(unsafe_code)]
    pub fn multiply_with_avx512(self, dst: &mut [Row], product: Product, hints: &mut Hints) -> bool {
        #[cfg(target_arch = "x86_64")]
        if self.avx512 {
            // SAFETY: a `Host` has AVX-512 only if both features were detected.
            unsafe { avx512::multiply(dst, product, hints) }
        }
        self.avx512
    }
}

/// At least so many `bytes`, committed only as they are used. Huge pages spare the host's TLB and its faults.
pub(crate) fn zeroed(bytes: usize) -> std::io::Result<MmapMut> {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes < HUGE_PAGE / 2 {
        return MmapMut::map_anon(bytes.max(1));
    }
    let map = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE))?;
    // A host without them is only slower.
    _ = map.advise(Advice::HugePage);
    Ok(map)
}

/// Defines a function that takes a [`Host`] before its own arguments. Its body is compiled for
/// each kind of host, with `simd` naming that host's module.
macro_rules! simd_fn {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block) => {
        $(#[$attribute])*
        // A function with target features can be passed on only inside a closure.
        #[allow(unsafe_code, unused_imports, clippy::redundant_closure)]
        $visibility fn $name(host: $crate::host::Host, $($argument: $type),*) {
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,f16c")]
            fn avx2($($argument: $type),*) {
                use $crate::host::avx2 as simd;
                $body
            }

            #[inline(never)]
            fn portable($($argument: $type),*) {
                use $crate::host::portable as simd;
                $body
            }

            match host.has_avx2() {
                // SAFETY: a `Host` has AVX2 only if all three features were detected.
                #[cfg(target_arch = "x86_64")]
                true => unsafe { avx2($($argument),*) },
                _ => portable($($argument),*),
            }
        }
    };
}

pub(crate) use simd_fn;
