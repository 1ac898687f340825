//! The client that an application ships: it seals, queues, and uploads when the time is right.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rand::RngExt;
use star_protocol::http::Refusal;
use star_protocol::{Epoch, Measurement, SendWhen, Task};

use crate::outbox::{Outbox, Queued, State};
use crate::{Error, Transport};

/// Counts are kept for this many epochs, far more than a clock's skew can reach back.
const EPOCHS_REMEMBERED: usize = 8;
/// How often sealing starts again because an epoch ended under it.
const ATTEMPTS: u32 = 4;

/// One device's reporter for one task. Any number of processes may share its outbox.
///
/// ```no_run
/// # async fn example(task: star_protocol::Task) -> Result<(), star_client::Error> {
/// let client = star_client::Client::open(&task, "outbox")?;
/// client.report(&["Linux", "sv-SE"], b"").await?;
/// // At each start, and now and then:
/// client.flush().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    transport: Transport,
    outbox: Outbox,
    clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
}

/// What became of a measurement.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// Its report is in the outbox.
    Queued {
        /// The report's epoch.
        epoch: Epoch,
        /// When a flush will send it.
        due: SystemTime,
    },
    /// It was dropped, because this epoch has had the task's `reports_per_epoch`.
    LimitReached,
    /// It was dropped, because the task samples its clients and this one sits this epoch out.
    NotSampled,
    /// It was dropped, because the client is switched off.
    Off,
}

/// What a flush did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Flushed {
    /// Reports that the collector acknowledged.
    pub sent: usize,
    /// Reports dropped because their epochs were sealed before they were acknowledged.
    pub expired: usize,
    /// Reports still in the outbox.
    pub waiting: usize,
    /// When the first of those is due.
    pub next_due: Option<SystemTime>,
    /// Why an upload failed. Its report stays in the outbox.
    pub failure: Option<Error>,
}

impl Client {
    /// Opens the outbox, a folder that is created if need be. It makes no request.
    pub fn open(task: &Task, outbox: impl AsRef<Path>) -> Result<Self, Error> {
        Self::with_transport(Transport::new(task)?, outbox)
    }

    /// Like [`open`](Self::open), for a transport with its own certificate authorities.
    pub fn with_transport(transport: Transport, outbox: impl AsRef<Path>) -> Result<Self, Error> {
        if transport.task().spec().collector.is_none() {
            return Err(crate::transport::NO_COLLECTOR);
        }
        let outbox = Outbox::open(outbox.as_ref(), transport.task())?;
        Ok(Self { transport, outbox, clock: Arc::new(SystemTime::now) })
    }

    /// Takes the time from `clock`, and not from the system.
    pub fn with_clock(self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// Switches reporting on or off, lastingly. Switching off discards the waiting reports, and
    /// gives their number. While it is off, the client makes no request.
    pub fn set_enabled(&self, enabled: bool) -> Result<usize, Error> {
        Ok(self.outbox.update(|state| {
            state.enabled = enabled;
            if enabled { 0 } else { state.queue.drain(..).len() }
        })?)
    }

    /// Seals a measurement with the randomness servers' help, and queues it. It uploads nothing.
    ///
    /// If a server cannot be reached, this fails and keeps nothing, since keeping the measurement
    /// would put it on disk in the clear.
    pub async fn report(&self, values: &[impl AsRef<str>], aux: &[u8]) -> Result<Outcome, Error> {
        let (task, mut attempts) = (self.transport.task().clone(), 1);
        let measurement = Measurement::new(&task, values, aux)?;
        let (limit, privacy) = (task.spec().reports_per_epoch, task.spec().privacy);
        let obstacle = move |state: &mut State, epoch| {
            if !state.enabled {
                return Some(Outcome::Off);
            }
            // The coin is kept, or asking again would raise the chance of taking part.
            if let Some(privacy) = privacy {
                let takes_part =
                    *state.sampled.entry(epoch).or_insert_with(|| privacy.draw(&mut rand::rng()));
                forget_all_but_recent(&mut state.sampled, epoch);
                if !takes_part {
                    return Some(Outcome::NotSampled);
                }
            }
            (state.sealed.get(&epoch) >= Some(&limit)).then_some(Outcome::LimitReached)
        };

        let (epoch, report) = loop {
            let likely_epoch = task.spec().epoch_length.epoch_at((self.clock)());
            if let Some(outcome) = self.update(move |state| obstacle(state, likely_epoch)).await? {
                return Ok(outcome);
            }
            match self.seal(measurement.clone()).await {
                Err(error) if error.is_epoch_change() && attempts < ATTEMPTS => {
                    tokio::time::sleep(Duration::from_millis(250 << attempts)).await;
                    attempts += 1;
                }
                Err(error) => return Err(error),
                Ok(Some(sealed)) => break sealed,
                Ok(None) => return Ok(Outcome::Off),
            }
        };
        let due = match task.spec().send_when {
            SendWhen::SameEpoch => SystemTime::UNIX_EPOCH,
            _ => task.key_gone_at(epoch) + task.spec().jitter.mul_f64(rand::rng().random()),
        };
        let (queued, now) = (Queued::new(epoch, report, due), (self.clock)());
        // Asked again under the lock: the servers chose the epoch, and other processes have run.
        self.update(move |state| {
            obstacle(state, epoch).unwrap_or_else(|| {
                *state.sealed.entry(epoch).or_default() += 1;
                forget_all_but_recent(&mut state.sealed, epoch);
                let due = queued.due().max(now);
                state.queue.push(queued);
                Outcome::Queued { epoch, due }
            })
        })
        .await
    }

    /// Uploads the reports that are due, each on a connection of its own, and drops expired ones.
    ///
    /// After a failed upload it stops, and that report waits longer each time.
    pub async fn flush(&self) -> Result<Flushed, Error> {
        let mut flushed = Flushed::default();
        loop {
            let (task, now) = (self.transport.task(), (self.clock)());
            let review = |state: &mut State| {
                (state.queue.len(), state.queue.iter().min_by_key(|q| q.due()).cloned())
            };
            let (waiting, first) = self.update(review).await?;
            (flushed.waiting, flushed.next_due) = (waiting, first.as_ref().map(Queued::due));
            let Some(queued) =
                first.filter(|first| first.due() <= now && flushed.failure.is_none())
            else {
                return Ok(flushed);
            };

            let mut retry_at = None;
            match self.transport.unlinked()?.upload(queued.report.clone()).await {
                Ok(()) => flushed.sent += 1,
                Err(Error::Http(error)) if error.refusal() == Some(Refusal::EpochSealed) => {
                    flushed.expired += 1
                }
                // Our clock may be wrong, so a report that looks expired has had this one last try.
                Err(_) if now >= task.sealed_at(queued.epoch) + task.spec().clock_skew => {
                    flushed.expired += 1
                }
                Err(error) => {
                    retry_at = Some((self.clock)() + self.back_off(queued.failures, &error));
                    flushed.failure = Some(error);
                }
            }
            self.update(move |state| {
                match (state.queue.iter().position(|q| q.report == queued.report), retry_at) {
                    (Some(position), Some(retry_at)) => {
                        state.queue[position].failures = queued.failures.saturating_add(1);
                        state.queue[position].set_due(retry_at);
                    }
                    (Some(position), None) => _ = state.queue.remove(position),
                    (None, _) => {}
                }
            })
            .await?;
        }
    }

    /// Flushes, sleeping in between, until the outbox is empty.
    pub async fn drain(&self) -> Result<Flushed, Error> {
        let mut total = Flushed::default();
        loop {
            let Flushed { sent, expired, next_due, failure, .. } = self.flush().await?;
            (total.sent, total.expired) = (total.sent + sent, total.expired + expired);
            total.failure = failure.or(total.failure.filter(|_| sent == 0));
            let Some(due) = next_due else { return Ok(total) };
            // In short naps, because the timer stops while a device sleeps.
            let wait = due.duration_since((self.clock)()).unwrap_or_default();
            tokio::time::sleep(wait.min(Duration::from_secs(60))).await;
        }
    }

    /// `None` if the client is switched off before anything about the measurement is sent.
    async fn seal(&self, measurement: Measurement) -> Result<Option<(Epoch, Vec<u8>)>, Error> {
        let transport = self.transport.unlinked()?;
        let keys = transport.epoch_keys((self.clock)()).await?;
        if !self.update(|state| state.enabled).await? {
            return Ok(None);
        }
        Ok(Some((keys.epoch(), transport.seal(&keys, measurement).await?)))
    }

    /// Doubles up to a quarter of the upload window, and is never less than the server asked for.
    fn back_off(&self, failures: u32, error: &Error) -> Duration {
        let longest =
            (self.transport.task().spec().upload_window / 4).min(Duration::from_secs(3600));
        let doubled =
            (longest / 128 * (1 << failures.min(7))).mul_f64(rand::rng().random_range(0.5..1.0));
        let asked = if let Error::Http(error) = error { error.retry_after() } else { None };
        asked.unwrap_or_default().min(longest) + doubled
    }

    async fn update<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let outbox = self.outbox.clone();
        let updated = tokio::task::spawn_blocking(move || outbox.update(change)).await;
        Ok(updated.map_err(|_| Error::Misuse("the async runtime is shutting down"))??)
    }
}

/// Never forgets the current epoch, even if a wrong clock once recorded later ones.
fn forget_all_but_recent<T>(epochs: &mut BTreeMap<Epoch, T>, current: Epoch) {
    while epochs.range(..current).count() > EPOCHS_REMEMBERED {
        epochs.pop_first();
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").field("outbox", &self.outbox).finish_non_exhaustive()
    }
}
