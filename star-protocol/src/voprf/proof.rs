//! The proof that every element of a batch was multiplied by one key (RFC 9497, section 2.2).

use curve25519_dalek::traits::VartimeMultiscalarMul;
use curve25519_dalek::{RistrettoPoint, Scalar};
use sha2::{Digest, Sha512};
use zeroize::Zeroizing;

use super::suite::{self, CONTEXT, ELEMENT_FRAME};
use super::{ELEMENT_LEN, Error, PublicKey};

pub(super) const PROOF_LEN: usize = 64;

const HASH_TO_SCALAR: &[u8] = b"HashToScalar-";

/// A key, and the weights that fold a batch into one pair of elements.
///
/// The weights and the elements are public, so folding may take variable time.
pub(super) struct Batch<'a> {
    key: &'a PublicKey,
    weights: Vec<Scalar>,
}

impl<'a> Batch<'a> {
    /// The weights of `ComputeComposites`, from the encoded elements.
    pub(super) fn new(key: &'a PublicKey, blinded: &[u8], evaluated: &[u8]) -> Self {
        let domain_len = (b"Seed-".len() + CONTEXT.len()) as u16;
        let seed = [&ELEMENT_FRAME[..], &key.bytes, &domain_len.to_be_bytes(), b"Seed-", CONTEXT];
        let seed = Sha512::digest(seed.concat());
        let pairs = blinded.chunks(ELEMENT_LEN).zip(evaluated.chunks(ELEMENT_LEN));
        let weight = |(index, (blinded, evaluated)): (u16, (&[u8], &[u8]))| {
            let (frame, index) = (&ELEMENT_FRAME[..], index.to_be_bytes());
            let parts =
                [&[0, 64][..], &seed, &index, frame, blinded, frame, evaluated, b"Composite"];
            suite::hash_to_scalar(&parts, HASH_TO_SCALAR)
        };
        Self { key, weights: (0..).zip(pairs).map(weight).collect() }
    }

    /// `GenerateProof`. The nonce must be secret, uniform and used once.
    pub(super) fn prove(
        &self,
        secret: &Scalar,
        blinded: &[RistrettoPoint],
        nonce: &Scalar,
    ) -> [u8; PROOF_LEN] {
        let half_m = self.vartime_half_fold(blinded);
        let half_nonce = Zeroizing::new(nonce.div_by_2());
        let halves =
            [half_m, half_m * secret, RistrettoPoint::mul_base(&half_nonce), half_m * nonce];
        let challenge = self.challenge(&halves);
        let mut proof = [0; PROOF_LEN];
        proof[..32].copy_from_slice(challenge.as_bytes());
        proof[32..].copy_from_slice((nonce - challenge * secret).as_bytes());
        proof
    }

    /// `VerifyProof`.
    pub(super) fn vartime_verify(
        &self,
        blinded: &[RistrettoPoint],
        evaluated: &[RistrettoPoint],
        proof: &[u8; PROOF_LEN],
    ) -> Result<(), Error> {
        let scalar = |i: usize| {
            Option::<Scalar>::from(Scalar::from_canonical_bytes(proof.as_chunks().0[i]))
                .ok_or(Error::Proof)
        };
        let (c, s) = (scalar(0)?, scalar(1)?);
        let (half_m, half_z) = (self.vartime_half_fold(blinded), self.vartime_half_fold(evaluated));
        let half_t2 = RistrettoPoint::vartime_double_scalar_mul_basepoint(
            &c.div_by_2(),
            &self.key.point,
            &s.div_by_2(),
        );
        let half_t3 = RistrettoPoint::vartime_multiscalar_mul([s, c], [half_m, half_z]);
        if self.challenge(&[half_m, half_z, half_t2, half_t3]) == c {
            Ok(())
        } else {
            Err(Error::Proof)
        }
    }

    /// Half of the composite. Points are carried as halves because doubles encode in a batch.
    fn vartime_half_fold(&self, elements: &[RistrettoPoint]) -> RistrettoPoint {
        RistrettoPoint::vartime_multiscalar_mul(self.weights.iter().map(Scalar::div_by_2), elements)
    }

    /// The challenge for halves of `M`, `Z`, `t2` and `t3`.
    fn challenge(&self, halves: &[RistrettoPoint; 4]) -> Scalar {
        let encodings = RistrettoPoint::double_and_compress_batch(halves);
        let mut parts = vec![&ELEMENT_FRAME[..], &self.key.bytes];
        for encoding in &encodings {
            parts.extend([&ELEMENT_FRAME[..], encoding.as_bytes()]);
        }
        parts.push(b"Challenge");
        suite::hash_to_scalar(&parts, HASH_TO_SCALAR)
    }
}
