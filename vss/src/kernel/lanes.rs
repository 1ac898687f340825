//! The loops in 52-bit limbs, eight ids at a time.
//!
//! They are written against [`Lanes`], one method for each instruction, so that tests can run them
//! on a CPU that lacks those instructions.
//!
//! A value is five limbs and is kept below twice the order `p`, without ever subtracting `p`: a
//! step gives `(a·x + b + m·p)/R` with `m < R`, which is below `2p` when `a < 2p`, `b < p` and
//! `x ≤ R/16`.
//!
//! Everything is `inline(always)` and free of closures, because code that is not inlined into its
//! caller is compiled without the caller's instruction set.

use core::ops::Range;

use super::{BLOCK, Sum};
use crate::Curve;
use crate::field::{self, Words};

const LANES: usize = 8;
const GROUPS: usize = BLOCK / LANES;
pub(super) const LIMB_MASK: u64 = (1 << 52) - 1;

/// Operations on eight 64-bit lanes. Arithmetic wraps.
pub(super) trait Lanes: Copy {
    type Vector: Copy;

    fn load(self, lanes: [u64; LANES]) -> Self::Vector;
    fn store(self, a: Self::Vector) -> [u64; LANES];
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// A signed shift right by 52 bits.
    fn carry(self, a: Self::Vector) -> Self::Vector;
    /// Lane `i` comes from `set` if bit `i` of the mask is set, and from `clear` otherwise.
    fn blend(self, mask: u8, clear: Self::Vector, set: Self::Vector) -> Self::Vector;
    /// `sum` plus the low 52 bits of the product of the low 52 bits of `a` and `b`.
    fn add_low(self, sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `sum` plus the high 52 bits of that product.
    fn add_high(self, sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
}

#[inline(always)]
pub(super) fn horner<C: Curve, L: Lanes, const W: usize>(
    unit: L,
    coefficients: &[Words],
    ids: &[Words],
    values: &mut [Words],
) {
    let groups = ids.len().div_ceil(LANES);
    let ids = load::<L, W>(unit, ids);
    let mut totals = [splat::<L, 5>(unit, &field::ZERO); GROUPS];
    for coefficient in coefficients {
        let coefficient = splat(unit, coefficient);
        for group in 0..groups {
            totals[group] = step::<C, L, W>(unit, &totals[group], &ids[group], &coefficient);
        }
    }
    store::<C, L>(unit, &totals, values);
}

#[inline(always)]
pub(super) fn power_sums<C: Curve, L: Lanes, const W: usize>(
    unit: L,
    weights: &[Words],
    ids: &[Words],
    sums: &mut [Sum],
) {
    let groups = ids.len().div_ceil(LANES);
    let ids = load::<L, W>(unit, ids);
    let mut terms = load::<L, 5>(unit, weights);
    let zero = splat::<L, 5>(unit, &field::ZERO);
    for sum in sums {
        // A block's limbs sum to less than 2^59. Lanes past the last id hold zero throughout.
        let mut total = zero;
        for group in 0..groups {
            for i in 0..5 {
                total[i] = unit.add(total[i], terms[group][i]);
            }
            terms[group] = step::<C, L, W>(unit, &terms[group], &ids[group], &zero);
        }
        let mut limbs = [0; 5];
        for i in 0..5 {
            limbs[i] = unit.store(total[i]).iter().sum();
        }
        *sum = join(limbs);
    }
}

#[inline(always)]
pub(super) fn distances<C: Curve, L: Lanes, const W: usize>(
    unit: L,
    ids: &[Words],
    block: Range<usize>,
    products: &mut [Words],
) {
    let groups = block.len().div_ceil(LANES);
    let own = load::<L, W>(unit, &ids[block.clone()]);
    let zero = splat::<L, 5>(unit, &field::ZERO);
    let mut totals = [splat::<L, 5>(unit, &field::ONE); GROUPS];
    for (j, other) in ids.iter().enumerate() {
        let other = splat::<L, W>(unit, other);
        for group in 0..groups {
            // The ids ascend, so positions tell which of two is larger.
            let first = block.start + group * LANES;
            let before = lanes_below(j.saturating_sub(first));
            let after = !lanes_below((j + 1).saturating_sub(first));
            let mut distance = [zero[0]; W];
            for i in 0..W {
                let larger = unit.blend(before, own[group][i], other[i]);
                let smaller = unit.blend(after, zero[0], other[i]);
                distance[i] = unit.sub(larger, unit.blend(before, smaller, own[group][i]));
            }
            normalize(unit, &mut distance);
            totals[group] = step::<C, L, W>(unit, &totals[group], &distance, &zero);
        }
    }
    store::<C, L>(unit, &totals, products);
}

#[inline(always)]
fn lanes_below(count: usize) -> u8 {
    ((1u16 << count.min(LANES)) - 1) as u8
}

/// `(a·x + b) / 2^(52·W)` modulo the order.
#[inline(always)]
fn step<C: Curve, L: Lanes, const W: usize>(
    unit: L,
    a: &[L::Vector; 5],
    x: &[L::Vector; W],
    b: &[L::Vector; 5],
) -> [L::Vector; 5] {
    let order = const { split(&C::ORDER) };
    let factor = unit.load([const { field::montgomery_factor::<C>() & LIMB_MASK }; LANES]);
    let zero = unit.load([0; LANES]);

    // A column takes at most 22 terms of 52 bits, so it cannot overflow.
    let mut column = [b[0], b[1], b[2], b[3], b[4], zero];
    for &limb in x {
        for i in 0..5 {
            column[i] = unit.add_low(column[i], a[i], limb);
            column[i + 1] = unit.add_high(column[i + 1], a[i], limb);
        }
        let multiple = unit.add_low(zero, column[0], factor);
        for i in 0..5 {
            if order[i] != 0 {
                let order_limb = unit.load([order[i]; LANES]);
                column[i] = unit.add_low(column[i], multiple, order_limb);
                column[i + 1] = unit.add_high(column[i + 1], multiple, order_limb);
            }
        }
        let lowest = unit.add(column[1], unit.carry(column[0]));
        column = [lowest, column[2], column[3], column[4], column[5], zero];
    }
    let mut result = [column[0], column[1], column[2], column[3], column[4]];
    normalize(unit, &mut result);
    result
}

/// Moves carries and borrows up, leaving 52 bits in each limb but the last.
#[inline(always)]
fn normalize<L: Lanes, const N: usize>(unit: L, limbs: &mut [L::Vector; N]) {
    for i in 1..N {
        limbs[i] = unit.add(limbs[i], unit.carry(limbs[i - 1]));
        limbs[i - 1] = unit.and(limbs[i - 1], unit.load([LIMB_MASK; LANES]));
    }
}

#[inline(always)]
fn splat<L: Lanes, const N: usize>(unit: L, words: &Words) -> [L::Vector; N] {
    let limbs = split(words);
    let mut vectors = [unit.load([0; LANES]); N];
    for i in 0..N {
        vectors[i] = unit.load([limbs[i]; LANES]);
    }
    vectors
}

/// Transposes a block, so that each vector holds one limb of eight integers.
#[inline(always)]
fn load<L: Lanes, const N: usize>(unit: L, integers: &[Words]) -> [[L::Vector; N]; GROUPS] {
    let mut groups = [[unit.load([0; LANES]); N]; GROUPS];
    for (group, integers) in groups.iter_mut().zip(integers.chunks(LANES)) {
        let mut rows = [[0; LANES]; N];
        for (lane, integer) in integers.iter().enumerate() {
            for (row, limb) in rows.iter_mut().zip(split(integer)) {
                row[lane] = limb;
            }
        }
        for i in 0..N {
            group[i] = unit.load(rows[i]);
        }
    }
    groups
}

#[inline(always)]
fn store<C: Curve, L: Lanes>(unit: L, groups: &[[L::Vector; 5]], integers: &mut [Words]) {
    for (group, integers) in groups.iter().zip(integers.chunks_mut(LANES)) {
        let mut rows = [[0; LANES]; 5];
        for i in 0..5 {
            rows[i] = unit.store(group[i]);
        }
        for (lane, integer) in integers.iter_mut().enumerate() {
            let [a, b, c, d, e] = &rows;
            let value = join([a[lane], b[lane], c[lane], d[lane], e[lane]]);
            *integer = field::reduce_once::<C>(value.low, value.high != 0);
        }
    }
}

#[inline(always)]
const fn split(w: &Words) -> [u64; 5] {
    [
        w[0] & LIMB_MASK,
        (w[0] >> 52 | w[1] << 12) & LIMB_MASK,
        (w[1] >> 40 | w[2] << 24) & LIMB_MASK,
        (w[2] >> 28 | w[3] << 36) & LIMB_MASK,
        w[3] >> 16,
    ]
}

/// The integer with these limbs, which may be up to 63 bits long.
#[inline(always)]
fn join(mut l: [u64; 5]) -> Sum {
    for i in 1..5 {
        l[i] += l[i - 1] >> 52;
        l[i - 1] &= LIMB_MASK;
    }
    let low = [
        l[0] | l[1] << 52,
        l[1] >> 12 | l[2] << 40,
        l[2] >> 24 | l[3] << 28,
        l[3] >> 36 | l[4] << 16,
    ];
    Sum { low, high: l[4] >> 48 }
}
