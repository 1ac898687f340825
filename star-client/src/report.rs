use rand_core::CryptoRng;
use star_protocol::keys::{Coins, LayerKey};
use star_protocol::report::{Header, ReportId};
use star_protocol::{Epoch, Measurement};
use zeroize::Zeroizing;

use crate::{CoinsRequest, EpochKeys, Error};

/// A measurement, waiting for the randomness servers' answers.
#[derive(Debug)]
pub struct PendingReport {
    measurement: Measurement,
    request: CoinsRequest,
}

impl PendingReport {
    /// Blinds each of the measurement's prefixes.
    pub fn new(
        keys: &EpochKeys,
        measurement: Measurement,
        rng: &mut (impl CryptoRng + ?Sized),
    ) -> Result<Self, Error> {
        if measurement.task().context() != keys.task().context() {
            return Err(Error::Misuse("the measurement was made for another task"));
        }
        let request = CoinsRequest::new(keys, &measurement.prefixes().collect::<Vec<_>>(), rng)?;
        Ok(Self { measurement, request })
    }

    /// The body of `POST /v1/epochs/{e}/evaluate` for each server, in the task's order.
    pub fn requests(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.request.requests()
    }

    /// Verifies every server's proof, and seals the report.
    ///
    /// To retry an upload, send the same bytes: a report sealed again would be counted again.
    pub fn finish(
        self,
        answers: &[impl AsRef<[u8]>],
        rng: &mut (impl CryptoRng + ?Sized),
    ) -> Result<Vec<u8>, Error> {
        seal_with_coins(
            &self.measurement,
            self.request.epoch(),
            &self.request.finish(answers)?,
            rng,
        )
    }
}

/// Seals a report, given the coins of each of the measurement's prefixes.
pub fn seal_with_coins(
    measurement: &Measurement,
    epoch: Epoch,
    coins: &[Coins],
    rng: &mut (impl CryptoRng + ?Sized),
) -> Result<Vec<u8>, Error> {
    seal(measurement, Header { epoch, id: ReportId::random(rng) }, coins)
}

pub(crate) fn seal(
    measurement: &Measurement,
    header: Header,
    coins: &[Coins],
) -> Result<Vec<u8>, Error> {
    let (task, epoch) = (measurement.task(), header.epoch);
    if coins.len() != task.layout().layers() {
        return Err(Error::Misuse("give the coins of each layer"));
    }
    let mut layer: Option<Zeroizing<Vec<u8>>> = None;
    for (prefix, coins) in measurement.prefixes().zip(coins).rev() {
        let key = LayerKey::new(task, epoch, prefix, coins);
        let inside = layer.as_ref().map_or(measurement.padded_aux(), |layer| layer);
        layer = Some(key.seal(header, &key.share(header.id), key.opening(), inside).into());
    }
    Ok([&header.to_bytes(task)[..], &layer.unwrap_or_default()].concat())
}
