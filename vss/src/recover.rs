//! Finding a secret among good and bad shares, cheapest step first.
//!
//! 1. Interpolate the shares with the smallest ids.
//! 2. Decode ever larger samples as Reed-Solomon words.
//! 3. Verify shares against the commitment, evict the bad ones, refill and interpolate.
//!
//! Every candidate is tested against the commitment, or enough shares of another polynomial would
//! pass for the dealer's. Every step is a function of the set of shares.

use alloc::vec::Vec;

use group::{Group, GroupEncoding};

use crate::decode::Decoder;
use crate::stream::{self, Stream};
use crate::{Commitment, Curve, Error, Scheme, Secret, Share, Threshold, field};

/// The most shares that step 3 verifies at once. It bounds the work past the last share needed.
const LARGEST_BATCH: usize = 1024;

/// Finds an ADSS secret when the commitment is known only through a test, such as a hash of it.
///
/// Let M be the larger of 1,024 and eight times the threshold. Among up to M distinct shares, the
/// secret is found whenever good shares outnumber bad ones by the threshold. Among more, a sample
/// of M is decoded, which all but certainly succeeds when at most a third are bad.
pub fn vartime_find_adss_secret<C: Curve>(
    threshold: Threshold,
    shares: &[Share<C>],
    is_commitment: impl Fn(&[u8]) -> bool,
) -> Result<Secret<C>, Error> {
    let opens = |secret: &Secret<C>, _: Option<C::Scalar>| {
        is_commitment(&stream::adss_commitment(secret, threshold))
    };
    let search = Search::new(Scheme::Adss, threshold, shares, &opens);
    let found = search.by_decoding((8 * threshold.get()).max(1024));
    found.ok_or(Error::TooFewShares { threshold: threshold.get() })
}

pub(crate) fn find_secret<C: Curve>(
    commitment: &Commitment<C>,
    shares: &[Share<C>],
) -> Result<Secret<C>, Error> {
    let (threshold, bytes) = (commitment.threshold, commitment.as_bytes());
    if commitment.scheme == Scheme::Adss {
        return vartime_find_adss_secret(threshold, shares, |candidate| candidate == bytes);
    }
    let opens = |secret: &Secret<C>, blinding: Option<C::Scalar>| {
        let mut point = C::mul_base(&secret.0);
        if let Some(blinding) = blinding {
            point += C::mul_blinding_base(&blinding);
        }
        !bool::from(point.is_identity()) && point.to_bytes().as_ref() == &bytes[..C::POINT_LEN]
    };
    let search = Search::new(commitment.scheme, threshold, shares, &opens);
    // Past this size a sample costs more to decode than step 3 costs.
    match search.by_decoding(8 * threshold.get()) {
        Some(secret) => Ok(secret),
        None => search.by_verifying(commitment),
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

struct Search<'a, C: Curve> {
    blinded: bool,
    threshold: usize,
    /// Sorted and distinct.
    shares: Vec<&'a Share<C>>,
    opens: Opens<'a, C>,
}

impl<'a, C: Curve> Search<'a, C> {
    fn new(
        scheme: Scheme,
        threshold: Threshold,
        shares: &'a [Share<C>],
        opens: Opens<'a, C>,
    ) -> Self {
        let blinded = scheme.is_blinded();
        let shares = distinct(shares.iter().filter(|share| share.blinding.is_some() == blinded));
        Self { blinded, threshold: threshold.get(), shares, opens }
    }

    /// Steps 1 and 2.
    fn by_decoding(&self, largest_sample: usize) -> Option<Secret<C>> {
        // An id with several values is erased: that loses at most one good share for a bad one.
        let uncontested = || {
            let runs = self.shares.chunk_by(|a, b| a.id == b.id);
            runs.filter(|run| run.len() == 1).map(|run| run[0])
        };
        let smallest: Vec<_> = uncontested().take(self.threshold).collect();
        if smallest.len() < self.threshold {
            return None;
        }
        if let Some(secret) = self.decode(smallest) {
            return Some(secret);
        }

        let mut pool = Shuffled::new(uncontested().collect(), stream::order(&self.shares));
        let largest_sample = largest_sample.min(pool.shares.len());
        let (mut size, mut surplus) = (self.threshold, (self.threshold / 4).max(8));
        while size < largest_sample {
            size = (self.threshold + surplus).min(largest_sample);
            if let Some(secret) = self.decode(pool.first(size).to_vec()) {
                return Some(secret);
            }
            surplus *= 2;
        }
        None
    }

    /// Step 3, which is section 5 of Celi's "STAR and verifiability of shares".
    fn by_verifying(&self, commitment: &Commitment<C>) -> Result<Secret<C>, Error> {
        let too_few = Error::TooFewShares { threshold: self.threshold };
        // With no share to spare, step 1 has already shown that one is bad.
        if self.shares.chunk_by(|a, b| a.id == b.id).count() < self.threshold
            || self.shares.len() == self.threshold
        {
            return Err(too_few);
        }
        let verifier = commitment.verifier()?;
        let mut pool = Shuffled::new(self.shares.clone(), stream::order(&self.shares));
        let (mut good, mut checked) = (Vec::new(), 0);
        while good.len() < self.threshold {
            let (needed, unchecked) = (self.threshold - good.len(), self.shares.len() - checked);
            if unchecked < needed {
                return Err(too_few);
            }
            // If all the rest are needed, interpolating tests them for less than verifying would.
            if unchecked == needed {
                good.extend_from_slice(&pool.shares[checked..]);
                break;
            }
            // As many as should give what is needed, at the rate seen so far.
            let expected = needed.saturating_mul(checked + 1) / (good.len() + 1);
            let size = expected.min(LARGEST_BATCH).max(needed).min(unchecked);
            let batch = &pool.first(checked + size)[checked..];
            let verdicts = batch.iter().zip(verifier.vartime_check(batch));
            good.extend(verdicts.filter(|&(_, good)| good).map(|(&share, _)| share));
            checked += size;
        }
        good.truncate(self.threshold);
        self.decode(good).ok_or(too_few)
    }

    fn decode(&self, mut sample: Vec<&Share<C>>) -> Option<Secret<C>> {
        sample.sort_unstable_by_key(|share| field::by_value(&share.id.0));
        if sample.windows(2).any(|pair| pair[0].id == pair[1].id) {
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

/// A Fisher-Yates shuffle that goes only as far as it is read.
///
/// Its seed is a hash of all the shares, so no holder can choose to go first.
struct Shuffled<'a, C> {
    shares: Vec<&'a Share<C>>,
    settled: usize,
    stream: Stream,
}

impl<'a, C> Shuffled<'a, C> {
    fn new(shares: Vec<&'a Share<C>>, stream: Stream) -> Self {
        Self { shares, settled: 0, stream }
    }

    fn first(&mut self, count: usize) -> &[&'a Share<C>] {
        while self.settled < count {
            let pick = self.settled + self.stream.below(self.shares.len() - self.settled);
            self.shares.swap(self.settled, pick);
            self.settled += 1;
        }
        &self.shares[..count]
    }
}
