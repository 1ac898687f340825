//! The verifiable oblivious PRF of RFC 9497, with ristretto255-SHA512 and batched proofs.
//!
//! A request is blinded elements end to end. A response is as many evaluated elements, then one
//! proof. Keys, blinds and inputs are handled in constant time.

use curve25519_dalek::traits::IsIdentity;
use curve25519_dalek::{RistrettoPoint, Scalar};
use rand_core::CryptoRng;
use sha2::{Digest, Sha512};
use vss::{Curve, Ristretto255};
use zeroize::Zeroizing;

mod proof;
mod suite;
#[cfg(test)]
mod tests;

use proof::{Batch, PROOF_LEN};

/// The length of an encoded element.
pub const ELEMENT_LEN: usize = 32;
/// The most elements in one request.
pub const MAX_BATCH: usize = 1024;

/// The PRF's value on one input.
pub type Output = Zeroizing<[u8; 64]>;

/// Why a message was refused.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request is empty, too long, or not whole elements.
    #[error("a request must be 1 to {MAX_BATCH} elements of {ELEMENT_LEN} bytes")]
    RequestLength,
    /// A response does not have one element for each in the request, and then a proof.
    #[error("the response has {found} bytes, but its elements and proof take {expected}")]
    ResponseLength {
        /// The length that the request calls for.
        expected: usize,
        /// The length given.
        found: usize,
    },
    /// An element or a key is not canonical, or is the identity.
    #[error("element {index} is not a canonical ristretto255 point other than the identity")]
    Element {
        /// Its position, from 0.
        index: usize,
    },
    /// The server did not use the key that it was expected to.
    #[error("the proof does not verify under the epoch's key")]
    Proof,
    /// An input is too long to frame, or hashes to the identity.
    #[error("an input must be under 65,536 bytes")]
    Input,
}

/// A server's key.
pub struct SecretKey {
    scalar: Zeroizing<Scalar>,
    public: PublicKey,
}

crate::redacted_debug!(SecretKey);

impl SecretKey {
    /// `DeriveKeyPair` (section 3.2.1).
    pub fn derive(seed: &[u8; 32], info: &[u8]) -> Result<Self, Error> {
        let length = suite::length(info)?;
        let candidates = (0..=u8::MAX).map(|counter| {
            Zeroizing::new(suite::hash_to_scalar(
                &[seed, &length, info, &[counter]],
                b"DeriveKeyPair",
            ))
        });
        let scalar = { candidates }.find(|scalar| **scalar != Scalar::ZERO).ok_or(Error::Input)?;
        Ok(Self::from_scalar(scalar))
    }

    pub(crate) fn from_scalar(scalar: Zeroizing<Scalar>) -> Self {
        let point = RistrettoPoint::mul_base(&scalar);
        Self { scalar, public: PublicKey { point, bytes: point.compress().to_bytes() } }
    }

    /// `Evaluate` (section 3.3.1): the output for an input that is not blinded.
    pub fn evaluate_input(&self, input: &[u8]) -> Result<Output, Error> {
        let element = Some(suite::hash_to_group(input)).filter(|element| !element.is_identity());
        output(input, &(element.ok_or(Error::Input)? * *self.scalar))
    }

    /// The key that clients verify proofs under.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// `BlindEvaluate` (section 3.3.2) on a batch, from request to response.
    pub fn evaluate(
        &self,
        request: &[u8],
        rng: &mut (impl CryptoRng + ?Sized),
    ) -> Result<Vec<u8>, Error> {
        self.evaluate_with(request, &Zeroizing::new(Scalar::random(rng)))
    }

    fn evaluate_with(&self, request: &[u8], nonce: &Scalar) -> Result<Vec<u8>, Error> {
        element_count(request)?;
        let blinded = decode(request)?;
        let half_key = Zeroizing::new(self.scalar.div_by_2());
        let halves: Vec<_> = blinded.iter().map(|element| element * *half_key).collect();
        let mut response = Ristretto255::encode_doubles(&halves);
        let batch = Batch::new(&self.public, request, &response);
        response.extend(batch.prove(&self.scalar, &blinded, nonce));
        Ok(response)
    }
}

/// A server's public key.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct PublicKey {
    point: RistrettoPoint,
    bytes: [u8; ELEMENT_LEN],
}

impl PublicKey {
    /// Refuses the identity and non-canonical encodings.
    pub fn from_bytes(bytes: &[u8; ELEMENT_LEN]) -> Result<Self, Error> {
        Ok(Self { point: decode(bytes)?[0], bytes: *bytes })
    }

    /// The encoded point.
    pub fn to_bytes(&self) -> [u8; ELEMENT_LEN] {
        self.bytes
    }
}

/// A client's state between its request and the response.
pub struct Blinded {
    inputs: Vec<Zeroizing<Vec<u8>>>,
    blinds: Zeroizing<Vec<Scalar>>,
    request: Vec<u8>,
}

crate::redacted_debug!(Blinded);

impl Blinded {
    /// `Blind` (section 3.3.1) on each input.
    pub fn new(
        inputs: &[impl AsRef<[u8]>],
        rng: &mut (impl CryptoRng + ?Sized),
    ) -> Result<Self, Error> {
        // A zero blind has probability 2^-252, and would give a request that servers refuse.
        Self::with_blinds(
            inputs,
            Zeroizing::new(inputs.iter().map(|_| Scalar::random(rng)).collect()),
        )
    }

    pub(crate) fn with_blinds(
        inputs: &[impl AsRef<[u8]>],
        blinds: Zeroizing<Vec<Scalar>>,
    ) -> Result<Self, Error> {
        if !(1..=MAX_BATCH).contains(&inputs.len()) {
            return Err(Error::RequestLength);
        }
        let inputs: Vec<_> =
            inputs.iter().map(|input| Zeroizing::new(input.as_ref().to_vec())).collect();
        let mut halves = Vec::with_capacity(inputs.len());
        for (input, blind) in inputs.iter().zip(blinds.iter()) {
            suite::length(input)?;
            let element = Zeroizing::new(suite::hash_to_group(input));
            if element.is_identity() {
                return Err(Error::Input);
            }
            halves.push(*element * blind.div_by_2());
        }
        Ok(Self { inputs, blinds, request: Ristretto255::encode_doubles(&halves) })
    }

    /// The bytes to send.
    pub fn request(&self) -> &[u8] {
        &self.request
    }

    /// `Finalize` (section 3.3.2): verifies the proof, and gives an output for each input.
    pub fn finalize(&self, key: &PublicKey, response: &[u8]) -> Result<Vec<Output>, Error> {
        let (elements, proof) = response
            .split_last_chunk()
            .filter(|(elements, _)| elements.len() == self.request.len())
            .ok_or(Error::ResponseLength {
                expected: self.request.len() + PROOF_LEN,
                found: response.len(),
            })?;
        let evaluated = decode(elements)?;
        Batch::new(key, &self.request, elements).vartime_verify(
            &decode(&self.request)?,
            &evaluated,
            proof,
        )?;

        let mut inverses = self.blinds.clone();
        Scalar::invert_batch_alloc(&mut inverses);
        let triples = self.inputs.iter().zip(inverses.iter()).zip(evaluated);
        triples.map(|((input, inverse), element)| output(input, &(element * inverse))).collect()
    }
}

fn output(input: &[u8], element: &RistrettoPoint) -> Result<Output, Error> {
    let (element, mut hash) =
        (Zeroizing::new(element.compress()), Sha512::new_with_prefix(suite::length(input)?));
    [input, &suite::ELEMENT_FRAME, element.as_bytes(), b"Finalize"]
        .iter()
        .for_each(|part| hash.update(part));
    Ok(Zeroizing::new(hash.finalize().into()))
}

/// The number of elements in a request, from its length alone.
pub fn element_count(request: &[u8]) -> Result<usize, Error> {
    match request.as_chunks::<ELEMENT_LEN>() {
        (elements, []) if (1..=MAX_BATCH).contains(&elements.len()) => Ok(elements.len()),
        _ => Err(Error::RequestLength),
    }
}

fn decode(elements: &[u8]) -> Result<Vec<RistrettoPoint>, Error> {
    let decode = |(index, bytes)| Ristretto255::decode_point(bytes).ok_or(Error::Element { index });
    elements.chunks(ELEMENT_LEN).enumerate().map(decode).collect()
}
