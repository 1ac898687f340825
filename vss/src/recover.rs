//! Finding a secret among good and bad shares, cheapest step first.
//!
//! 1. Interpolate the shares with the smallest ids.
//! 2. Decode ever larger samples as Reed-Solomon words.
//! 3. Verify shares against the commitment, evict the bad ones, refill and interpolate.
//!
//! Every candidate is tested against the commitment, or enough shares of another polynomial would
//! pass for the dealer's. Every step is a function of the set of shares. They are only ever read
//! in passes, so they need not fit in memory.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use group::{Group, GroupEncoding};

use crate::decode::Decoder;
use crate::stream::{self, Stream};
use crate::{Commitment, Curve, Error, Scheme, Secret, Share, Threshold, field};

/// The most shares that step 3 verifies at once. It bounds the work past the last share needed.
const LARGEST_BATCH: usize = 1024;

/// Finds an ADSS secret when the commitment is known only through a test, such as a hash of it.
///
/// `pass` is as in [`Commitment::vartime_find_secret_in_passes`].
///
/// Let M be the larger of 1,024 and eight times the threshold. Among up to M distinct shares, the
/// secret is found whenever good shares outnumber bad ones by the threshold. Among more, a sample
/// of M is decoded, which all but certainly succeeds when at most a third are bad.
pub fn vartime_find_adss_secret<C: Curve, I: Iterator<Item = Share<C>>>(
    threshold: Threshold,
    pass: impl Fn() -> I,
    is_commitment: impl Fn(&[u8]) -> bool,
) -> Result<Secret<C>, Error> {
    let opens = |secret: &Secret<C>, _: Option<C::Scalar>| {
        is_commitment(&stream::adss_commitment(secret, threshold))
    };
    let search = Search { blinded: false, threshold: threshold.get(), pass, opens: &opens };
    let found = search
        .by_interpolating()
        .or_else(|| search.by_decoding(&search.census(), (8 * threshold.get()).max(1024)));
    found.ok_or(Error::TooFewShares { threshold: threshold.get() })
}

pub(crate) fn find_secret<C: Curve, I: Iterator<Item = Share<C>>>(
    commitment: &Commitment<C>,
    pass: impl Fn() -> I,
) -> Result<Secret<C>, Error> {
    let (threshold, bytes) = (commitment.threshold, commitment.as_bytes());
    if commitment.scheme == Scheme::Adss {
        return vartime_find_adss_secret(threshold, pass, |candidate| candidate == bytes);
    }
    let opens = |secret: &Secret<C>, blinding: Option<C::Scalar>| {
        let mut point = C::mul_base(&secret.0);
        if let Some(blinding) = blinding {
            point += C::mul_blinding_base(&blinding);
        }
        !bool::from(point.is_identity()) && point.to_bytes().as_ref() == &bytes[..C::POINT_LEN]
    };
    let blinded = commitment.scheme.is_blinded();
    let search = Search { blinded, threshold: threshold.get(), pass, opens: &opens };
    if let Some(secret) = search.by_interpolating() {
        return Ok(secret);
    }
    let census = search.census();
    // Past this size a sample costs more to decode than step 3 costs.
    match search.by_decoding(&census, 8 * threshold.get()) {
        Some(secret) => Ok(secret),
        None => search.by_verifying(&census, commitment),
    }
}

/// Sorts shares by id and drops exact repeats.
pub(crate) fn distinct<'a, C: Curve>(
    shares: impl Iterator<Item = &'a Share<C>>,
) -> Vec<&'a Share<C>> {
    let mut shares: Vec<_> = shares.collect();
    shares.sort_unstable_by(|a, b| a.vartime_cmp(b));
    shares.dedup_by(|a, b| a.vartime_cmp(b).is_eq());
    shares
}

/// Whether a secret and its blinding are the ones committed to.
type Opens<'a, C> = &'a dyn Fn(&Secret<C>, Option<<C as Curve>::Scalar>) -> bool;

struct Search<'a, C: Curve, P> {
    blinded: bool,
    threshold: usize,
    pass: P,
    opens: Opens<'a, C>,
}

/// What one whole pass over the distinct shares found.
#[derive(Default)]
struct Census {
    shares: usize,
    ids: usize,
    uncontested: usize,
    /// A hash of them all. It seeds every random choice, so no holder can choose to go first.
    seed: [u8; 32],
}

impl<C: Curve, I: Iterator<Item = Share<C>>, P: Fn() -> I> Search<'_, C, P> {
    /// Each distinct share, and whether it is the first and whether the last with its id.
    fn distinct(&self) -> impl Iterator<Item = (Share<C>, bool, bool)> {
        let mut shares =
            (self.pass)().filter(|share| share.blinding.is_some() == self.blinded).peekable();
        let mut first = true;
        core::iter::from_fn(move || {
            let share = shares.next()?;
            while shares.next_if(|next| next.vartime_cmp(&share).is_eq()).is_some() {}
            let last = shares.peek().is_none_or(|next| next.id != share.id);
            Some((share, core::mem::replace(&mut first, last), last))
        })
    }

    /// An id with several values is erased: that loses at most one good share for a bad one.
    fn uncontested(&self) -> impl Iterator<Item = Share<C>> {
        self.distinct().filter_map(|(share, first, last)| (first && last).then_some(share))
    }

    fn census(&self) -> Census {
        let mut census = Census::default();
        let counted = self.distinct().map(|(share, first, last)| {
            census.shares += 1;
            census.ids += usize::from(first);
            census.uncontested += usize::from(first && last);
            share
        });
        Census { seed: stream::order_seed(counted), ..census }
    }

    /// Step 1.
    fn by_interpolating(&self) -> Option<Secret<C>> {
        self.decode(&self.uncontested().take(self.threshold).collect::<Vec<_>>())
    }

    /// Step 2.
    fn by_decoding(&self, census: &Census, largest_sample: usize) -> Option<Secret<C>> {
        let largest_sample = largest_sample.min(census.uncontested);
        if largest_sample <= self.threshold {
            return None;
        }
        let ranks = draw(&mut Stream::new(&census.seed), largest_sample, census.uncontested);
        let (mut shares, mut read) = (self.uncontested(), 0);
        let mut take = |(position, rank): (usize, usize)| {
            Some((rank, shares.nth(position - core::mem::replace(&mut read, position + 1))?))
        };
        let mut sample: Vec<_> = ranks.into_iter().map(&mut take).collect::<Option<_>>()?;
        sample.sort_unstable_by_key(|&(rank, _)| rank);
        let sample: Vec<_> = sample.into_iter().map(|(_, share)| share).collect();

        let (mut size, mut surplus) = (self.threshold, (self.threshold / 4).max(8));
        while size < largest_sample {
            size = (self.threshold + surplus).min(largest_sample);
            if let Some(secret) = self.decode(&sample[..size]) {
                return Some(secret);
            }
            surplus *= 2;
        }
        None
    }

    /// Step 3, which is section 5 of Celi's "STAR and verifiability of shares".
    fn by_verifying(
        &self,
        census: &Census,
        commitment: &Commitment<C>,
    ) -> Result<Secret<C>, Error> {
        let too_few = Error::TooFewShares { threshold: self.threshold };
        // With no share to spare, step 1 has already shown that one is bad.
        if census.ids < self.threshold || census.shares == self.threshold {
            return Err(too_few);
        }
        let (verifier, mut shares) = (commitment.verifier()?, self.by_lot(census));
        let (mut good, mut checked) = (Vec::new(), 0);
        while good.len() < self.threshold {
            let (needed, unchecked) = (self.threshold - good.len(), census.shares - checked);
            if unchecked < needed {
                return Err(too_few);
            }
            // If all the rest are needed, interpolating tests them for less than verifying would.
            if unchecked == needed {
                good.extend(shares.take(needed));
                break;
            }
            // As many as should give what is needed, at the rate seen so far.
            let expected = needed.saturating_mul(checked + 1) / (good.len() + 1);
            let size = expected.min(LARGEST_BATCH).max(needed).min(unchecked);
            let batch: Vec<_> = shares.by_ref().take(size).collect();
            let verdicts = verifier.vartime_check(&batch.iter().collect::<Vec<_>>());
            good.extend(batch.into_iter().zip(verdicts).filter_map(|(s, good)| good.then_some(s)));
            checked += size;
        }
        good.truncate(self.threshold);
        self.decode(&good).ok_or(too_few)
    }

    /// Every distinct share, by the length of a number that it draws. A pass takes one length, so
    /// each doubles the shares taken, and the first is to take about the threshold of them.
    fn by_lot(&self, census: &Census) -> impl Iterator<Item = Share<C>> {
        let passes = (census.shares / self.threshold).ilog2();
        (0..=passes).rev().flat_map(move |zeros| {
            let mut lots = Stream::new(&census.seed);
            let is_due = move |_: &Share<C>| lots.number().leading_zeros().min(passes) == zeros;
            self.distinct().map(|(share, ..)| share).filter(is_due)
        })
    }

    fn decode(&self, sample: &[Share<C>]) -> Option<Secret<C>> {
        let mut sample: Vec<_> = sample.iter().collect();
        sample.sort_unstable_by_key(|share| field::by_value(&share.id.0));
        if sample.len() < self.threshold || sample.windows(2).any(|pair| pair[0].id == pair[1].id) {
            return None;
        }
        let decoder = Decoder::new(&sample);
        let values = sample.iter().map(|share| &share.value);
        let secret = Secret::new(decoder.constant_term(self.threshold, values)?);
        let blindings = sample.iter().flat_map(|share| &share.blinding);
        let blinding = match self.blinded {
            true => Some(decoder.constant_term(self.threshold, blindings)?),
            false => None,
        };
        (self.opens)(&secret, blinding).then_some(secret)
    }
}

/// The first `count` steps of a Fisher-Yates shuffle of `0..len`: each position drawn, and when.
fn draw(stream: &mut Stream, count: usize, len: usize) -> BTreeMap<usize, usize> {
    let mut moved = BTreeMap::new();
    let step = |rank| {
        let pick = rank + stream.below(len - rank);
        let displaced = moved.get(&rank).copied().unwrap_or(rank);
        (moved.insert(pick, displaced).unwrap_or(pick), rank)
    };
    (0..count).map(step).collect()
}
