//! Binds the 52-bit loops to AVX-512 IFMA. This is the crate's only unsafe code.

#![allow(unsafe_code)]

use core::arch::x86_64::{
    __m512i, _mm512_add_epi64, _mm512_and_si512, _mm512_madd52hi_epu64, _mm512_madd52lo_epu64,
    _mm512_mask_blend_epi64, _mm512_srai_epi64, _mm512_sub_epi64,
};
use core::mem::transmute;
use core::ops::Range;

use super::lanes::{self, Lanes};
use super::{Loops, Sum};
use crate::Curve;
use crate::field::Words;

cpufeatures::new!(cpu, "avx512f", "avx512ifma");

/// Proof that this CPU and its operating system support AVX-512 F and IFMA.
#[derive(Clone, Copy)]
pub(super) struct Ifma(());

impl Ifma {
    pub(super) fn detect() -> Option<Self> {
        cpu::get().then_some(Self(()))
    }
}

/// For ids of up to `52·W - 4` bits.
#[derive(Clone, Copy)]
pub(super) struct Vector<const W: usize>(pub(super) Ifma);

/// Defines a method of [`Loops`] as the function of that name in [`lanes`], compiled for IFMA.
macro_rules! compile_for_ifma {
    ($name:ident($($argument:ident: $type:ty),*)) => {
        fn $name(self, $($argument: $type),*) {
            #[target_feature(enable = "avx512f,avx512ifma")]
            fn compiled<C: Curve, const W: usize>(unit: Ifma, $($argument: $type),*) {
                lanes::$name::<C, Ifma, W>(unit, $($argument),*);
            }
            // SAFETY: an `Ifma` exists only if the CPU has the features that `compiled` enables.
            unsafe { compiled::<C, W>(self.0, $($argument),*) }
        }
    };
}

impl<C: Curve, const W: usize> Loops<C> for Vector<W> {
    const STEP_BITS: u32 = 52 * W as u32;

    compile_for_ifma!(horner(coefficients: &[Words], ids: &[Words], values: &mut [Words]));
    compile_for_ifma!(power_sums(weights: &[Words], ids: &[Words], sums: &mut [Sum]));
    compile_for_ifma!(distances(ids: &[Words], block: Range<usize>, products: &mut [Words]));
}

/// Defines a method of [`Lanes`] as one instruction.
macro_rules! instruction {
    ($name:ident($($argument:ident: $type:ty),*) = $intrinsic:expr) => {
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> __m512i {
            // SAFETY: `self` proves that the CPU has the instruction, which touches no memory.
            unsafe { $intrinsic($($argument),*) }
        }
    };
}

impl Lanes for Ifma {
    type Vector = __m512i;

    #[inline(always)]
    fn load(self, lanes: [u64; 8]) -> __m512i {
        // SAFETY: both types are 64 bytes, and any bytes are a valid value of either.
        unsafe { transmute(lanes) }
    }

    #[inline(always)]
    fn store(self, a: __m512i) -> [u64; 8] {
        // SAFETY: as for `load`.
        unsafe { transmute(a) }
    }

    instruction!(add(a: __m512i, b: __m512i) = _mm512_add_epi64);
    instruction!(sub(a: __m512i, b: __m512i) = _mm512_sub_epi64);
    instruction!(and(a: __m512i, b: __m512i) = _mm512_and_si512);
    instruction!(carry(a: __m512i) = _mm512_srai_epi64::<52>);
    instruction!(blend(mask: u8, clear: __m512i, set: __m512i) = _mm512_mask_blend_epi64);
    instruction!(add_low(sum: __m512i, a: __m512i, b: __m512i) = _mm512_madd52lo_epu64);
    instruction!(add_high(sum: __m512i, a: __m512i, b: __m512i) = _mm512_madd52hi_epu64);
}
