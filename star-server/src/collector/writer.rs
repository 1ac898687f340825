//! The thread that owns the store. Whatever queues up during one commit goes into the next.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use star_service::{Clock, LogLimit, Problem};
use tokio::sync::oneshot;

use super::Metrics;
use crate::store::{EpochState, Refused, Store, StoreError, Upload};

/// Uploads that may wait. Their bytes count against the server's budget for bodies as well.
const QUEUE: usize = 4096;
/// A commit takes no more uploads once it has this many bytes.
const COMMIT_BYTES: usize = 16 << 20;
/// How often epochs are sealed and purged, whether or not reports arrive.
const TICK: Duration = Duration::from_secs(1);

/// `None` if the upload is on disk, or what kept it out. Dropped if the store fails.
type Reply = oneshot::Sender<Option<Refused>>;

pub(super) struct Writer(SyncSender<(Upload, Reply)>);

struct Committer {
    store: Store,
    clock: Clock,
    retention: Option<Duration>,
    metrics: Metrics,
    log_limit: LogLimit,
}

impl Writer {
    /// The thread runs until the writer is dropped. The receiver resolves when it has ended, so
    /// that the server stops if it panics.
    pub(super) fn start(
        store: Store,
        clock: Clock,
        retention: Option<Duration>,
        metrics: Metrics,
    ) -> std::io::Result<(Self, oneshot::Receiver<()>)> {
        let ((sender, queue), (ending, ended)) = (sync_channel(QUEUE), oneshot::channel());
        let committer =
            Committer { store, clock, retention, metrics, log_limit: LogLimit::default() };
        std::thread::Builder::new().name("store".into()).spawn(move || {
            committer.run(&queue);
            drop(ending);
        })?;
        Ok((Self(sender), ended))
    }

    pub(super) fn submit(
        &self,
        upload: Upload,
    ) -> Result<oneshot::Receiver<Option<Refused>>, Problem> {
        let (reply, outcome) = oneshot::channel();
        self.0.try_send((upload, reply)).map(|()| outcome).map_err(|_| Problem::overloaded())
    }
}

impl Committer {
    fn run(mut self, queue: &Receiver<(Upload, Reply)>) {
        let mut next_tick = Instant::now();
        loop {
            if Instant::now() >= next_tick {
                let more_to_purge = self.tick().unwrap_or_else(|error| {
                    self.failed(&error);
                    false
                });
                next_tick = Instant::now() + if more_to_purge { Duration::ZERO } else { TICK };
            }
            let first =
                match queue.recv_timeout(next_tick.saturating_duration_since(Instant::now())) {
                    Ok(first) => first,
                    Err(RecvTimeoutError::Timeout) => continue,
                    Err(RecvTimeoutError::Disconnected) => return,
                };
            let (mut uploads, mut replies, mut bytes) = (Vec::new(), Vec::new(), 0);
            for (upload, reply) in [first].into_iter().chain(queue.try_iter()) {
                bytes += upload.bytes().len();
                uploads.push(upload);
                replies.push(reply);
                if bytes >= COMMIT_BYTES {
                    break;
                }
            }
            self.commit(&uploads, replies);
        }
    }

    fn commit(&mut self, uploads: &[Upload], replies: Vec<Reply>) {
        let refusals = match self.store.append(uploads) {
            Ok(refusals) => refusals,
            Err(error) => return self.failed(&error),
        };
        let stored = uploads.iter().zip(&refusals).filter(|(_, refusal)| refusal.is_none());
        let bytes: usize = stored.map(|(upload, _)| upload.bytes().len()).sum();
        self.metrics.reports.inc_by((bytes / self.store.task().layout().report_len()) as u64);
        self.metrics.commits.inc();
        for (reply, refusal) in replies.into_iter().zip(refusals) {
            let _ = reply.send(refusal);
        }
    }

    /// Gives `true` while a purge is under way.
    fn tick(&mut self) -> Result<bool, StoreError> {
        let now = self.clock.now();
        let sealed = self.store.seal_due(now)?;
        if sealed > 0 {
            tracing::info!(epochs = sealed, "sealed");
        }
        let epochs = self.store.epochs()?;
        let kept = epochs.iter().filter(|status| status.state != EpochState::Purged);
        self.metrics.stored_bytes.set(kept.map(|status| status.bytes as i64).sum());
        self.metrics
            .awaiting_aggregation
            .set(epochs.iter().filter(|s| s.state == EpochState::Sealed).count() as i64);
        self.store.purge_step(now, self.retention)
    }

    fn failed(&mut self, error: &StoreError) {
        self.metrics.store_errors.inc();
        if self.log_limit.allows() {
            tracing::error!(%error, "the store is failing; uploads get a 503");
        }
    }
}
