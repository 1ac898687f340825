use alloc::vec::Vec;
use core::fmt;

use zeroize::Zeroizing;

use crate::field::{self, Element, Words};
use crate::{Curve, Scheme, Secret, Share, ShareId, Threshold, kernel, stream};

/// The polynomial of [`Dealer::derived`](crate::Dealer::derived), rebuilt from a recovered secret.
///
/// It checks shares by evaluating that polynomial, with no curve arithmetic.
pub struct Checker<C: Curve> {
    threshold: Threshold,
    /// The polynomial, secret first; under Pedersen the blinding polynomial follows.
    coefficients: Zeroizing<Vec<Element<C>>>,
}

impl<C: Curve> Checker<C> {
    /// Derives the polynomial again.
    pub fn vartime_new(scheme: Scheme, secret: &Secret<C>, threshold: Threshold) -> Self {
        let bytes = stream::coefficients(scheme, secret, threshold);
        let constant = Element::new(&field::from_scalar::<C>(&secret.0));
        let others = bytes.as_chunks().0.iter().map(Element::from_wide_bytes);
        Self {
            threshold,
            coefficients: Zeroizing::new([constant].into_iter().chain(others).collect()),
        }
    }

    /// For each share, whether the dealer made it.
    pub fn vartime_check(&self, shares: &[Share<C>]) -> Vec<bool> {
        let ids: Vec<_> = shares.iter().map(|share| share.id.0).collect();
        let (values, blindings) = self.evaluate(&ids);
        let matches = |(i, share): (usize, &Share<C>)| {
            share.value == values[i] && share.blinding.as_ref() == blindings.get(i)
        };
        shares.iter().enumerate().map(matches).collect()
    }

    /// The shares that the dealer would make, many times faster, for simulations.
    pub fn vartime_shares(&self, ids: &[ShareId<C>]) -> Vec<Share<C>> {
        let (values, blindings) = self.evaluate(&ids.iter().map(|id| id.0).collect::<Vec<_>>());
        let share = |(i, &id)| Share { id, value: values[i], blinding: blindings.get(i).copied() };
        ids.iter().enumerate().map(share).collect()
    }

    fn evaluate(&self, ids: &[Words]) -> (Vec<Words>, Vec<Words>) {
        match self.coefficients.split_at(self.threshold.get()) {
            (polynomial, []) => (kernel::evaluate(polynomial, ids), Vec::new()),
            (polynomial, blinding) => {
                (kernel::evaluate(polynomial, ids), kernel::evaluate(blinding, ids))
            }
        }
    }
}

impl<C: Curve> fmt::Debug for Checker<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checker").field("threshold", &self.threshold).finish_non_exhaustive()
    }
}
