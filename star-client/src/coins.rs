//! The exchange with the randomness servers.

use std::time::SystemTime;

use hex::FromHex;
use rand_core::CryptoRng;
use star_protocol::http::EpochInfo;
use star_protocol::keys::{self, Coins};
use star_protocol::voprf::{Blinded, PublicKey};
use star_protocol::{Epoch, Prefix, RandomnessSpec, Task};

use crate::Error;

const ONE_FROM_EACH: Error =
    Error::Misuse("give one answer from each randomness server, in the task's order");

/// One epoch's key from each randomness server, each proven to be the one that the task pins.
#[derive(Clone, Debug)]
pub struct EpochKeys {
    task: Task,
    epoch: Epoch,
    keys: Vec<PublicKey>,
}

impl EpochKeys {
    /// Checks each server's answer to `GET /v1/epoch` against its pin and this device's clock.
    pub fn verify(task: &Task, answers: &[EpochInfo], now: SystemTime) -> Result<Self, Error> {
        let servers = &task.spec().randomness;
        if answers.len() != servers.len() {
            return Err(ONE_FROM_EACH);
        }
        let verify = |(server, info): (&RandomnessSpec, &EpochInfo)| {
            let (url, epoch) = (|| server.url.clone(), info.epoch);
            // A server that could name any epoch could put one client in an epoch of its own.
            if !task.epochs_near(now).contains(&epoch) {
                let ours = task.spec().epoch_length.epoch_at(now);
                return Err(Error::Clock { url: url(), theirs: epoch, ours });
            }
            let pin = server.pin_for(epoch).ok_or_else(|| Error::NoPin { url: url(), epoch })?;
            let pinned = || {
                let key = PublicKey::from_bytes(&FromHex::from_hex(&info.public_key).ok()?).ok()?;
                let path: Vec<_> = info
                    .path
                    .iter()
                    .map(|node| FromHex::from_hex(node).ok())
                    .collect::<Option<_>>()?;
                pin.vouches_for(epoch, &key, &path).then_some(key)
            };
            pinned().ok_or_else(|| Error::UnpinnedKey { url: url() })
        };
        let keys = servers.iter().zip(answers).map(verify).collect::<Result<_, _>>()?;
        let epoch = answers[0].epoch;
        if answers.iter().any(|info| info.epoch != epoch) {
            return Err(Error::EpochsDiffer);
        }
        Ok(Self { task: task.clone(), epoch, keys })
    }

    /// The epoch that reports made with these keys belong to.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// The task whose pins vouch for the keys.
    pub fn task(&self) -> &Task {
        &self.task
    }
}

/// Blinded prefixes, waiting for every randomness server's answer.
#[derive(Debug)]
pub struct CoinsRequest {
    keys: EpochKeys,
    blinded: Vec<Blinded>,
}

impl CoinsRequest {
    /// Blinds 1 to 1,024 prefixes, afresh for each server.
    pub fn new(
        keys: &EpochKeys,
        prefixes: &[Prefix],
        rng: &mut (impl CryptoRng + ?Sized),
    ) -> Result<Self, Error> {
        let input = |&prefix| keys::oprf_input(&keys.task, keys.epoch, prefix);
        let inputs: Vec<_> = prefixes.iter().map(input).collect();
        let blinded =
            keys.keys.iter().map(|_| Blinded::new(&inputs, rng)).collect::<Result<_, _>>();
        let blinded =
            blinded.map_err(|_| Error::Misuse("ask for 1 to 1,024 prefixes at a time"))?;
        Ok(Self { keys: keys.clone(), blinded })
    }

    /// The body of `POST /v1/epochs/{e}/evaluate` for each server, in the task's order.
    pub fn requests(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.blinded.iter().map(Blinded::request)
    }

    /// Verifies every server's proof, and gives the coins for each prefix.
    pub fn finish(&self, answers: &[impl AsRef<[u8]>]) -> Result<Vec<Coins>, Error> {
        let EpochKeys { task, keys, .. } = &self.keys;
        if answers.len() != keys.len() {
            return Err(ONE_FROM_EACH);
        }
        let mut outputs = Vec::new();
        for (server, answer) in answers.iter().enumerate() {
            let bad =
                |cause| Error::BadAnswer { url: task.spec().randomness[server].url.clone(), cause };
            outputs
                .push(self.blinded[server].finalize(&keys[server], answer.as_ref()).map_err(bad)?);
        }
        let coins = |prefix| Coins::new(task, outputs.iter().map(|server| &server[prefix]));
        Ok((0..outputs[0].len()).map(coins).collect())
    }

    pub(crate) fn epoch(&self) -> Epoch {
        self.keys.epoch
    }
}
