//! The collector: it checks uploads, and acknowledges them once they are on disk.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::routing::post;
use star_protocol::http::{REPORTS, Refusal};
use star_protocol::report::ReportError;
use star_protocol::{Epoch, Task};
use star_service::{Body, BodyReader, Clock, Problem, Server, rfc3339};

use crate::store::{Store, Upload};

mod metrics;
mod writer;

use metrics::Metrics;
use writer::Writer;

/// A larger upload is hashed off the async threads.
const CHECK_INLINE: usize = 64 << 10;

/// Takes one task's reports into a store, and seals and purges its epochs on time.
#[derive(Debug)]
#[non_exhaustive]
pub struct Collector {
    store: Store,
    /// What decides which epochs are open.
    pub clock: Clock,
    /// How long after its window an aggregated epoch is kept. `None` keeps it for ever.
    pub retention: Option<Duration>,
    /// The most bytes in one upload. One report is always allowed.
    pub largest_upload: usize,
}

struct Service {
    task: Task,
    clock: Clock,
    bodies: BodyReader,
    writer: Writer,
    commit_timeout: Duration,
}

impl Collector {
    /// The default for [`largest_upload`](Self::largest_upload).
    pub const LARGEST_UPLOAD: usize = 16 << 20;

    /// A collector on the system's clock, which never purges.
    pub fn new(store: Store) -> Self {
        Self {
            store,
            clock: Clock::system(),
            retention: None,
            largest_upload: Self::LARGEST_UPLOAD,
        }
    }

    /// Serves `POST /v1/reports` until `stop` finishes, and then closes the store.
    pub async fn serve(
        self,
        server: Server,
        stop: impl Future<Output = ()>,
    ) -> std::io::Result<()> {
        let Self { store, clock, retention, largest_upload } = self;
        let (task, metrics) = (store.task().clone(), Metrics::default());
        let registry = metrics.registry();
        let (writer, mut stopped) = Writer::start(store, clock.clone(), retention, metrics)?;
        let bodies = BodyReader::new(
            server.config(),
            REPORTS,
            largest_upload.max(task.layout().report_len()),
        );
        let service = Service {
            task,
            clock,
            bodies,
            writer,
            commit_timeout: server.config().request_timeout,
        };
        let routes = Router::new().route("/v1/reports", post(upload)).with_state(Arc::new(service));
        let until = async {
            tokio::select! {
                () = stop => Ok(()),
                _ = &mut stopped => Err(std::io::Error::other("the thread that writes the store has failed")),
            }
        };
        server.run(routes, registry, until).await?;
        // The routes held the queue's only sender, so the writer now finishes.
        let _ = tokio::time::timeout(Duration::from_secs(15), stopped).await;
        Ok(())
    }
}

async fn upload(
    State(service): State<Arc<Service>>,
    request: Request,
) -> Result<StatusCode, Problem> {
    let body = service.bodies.read(request).await?;
    let upload = if body.as_ref().len() <= CHECK_INLINE {
        service.check(body)?
    } else {
        let service = service.clone();
        let checked = tokio::task::spawn_blocking(move || service.check(body)).await;
        checked.map_err(|_| Problem::new(Refusal::Internal, "see the server's log"))??
    };
    match tokio::time::timeout(service.commit_timeout, service.writer.submit(upload)?).await {
        Ok(Ok(None)) => Ok(StatusCode::NO_CONTENT),
        Ok(Ok(Some(epoch))) => Err(service.sealed(epoch)),
        // The reports may be stored after all. Sent again, they are still counted once.
        _ => Err(Problem::new(Refusal::Storage, "send the same bytes again later")
            .retry_after(Duration::from_secs(2))),
    }
}

impl Service {
    fn check(&self, body: Body) -> Result<Upload, Problem> {
        let upload = Upload::check(&self.task, body).map_err(|(position, error)| {
            let refusal = if error == ReportError::OtherTask {
                Refusal::OtherTask
            } else {
                Refusal::Malformed
            };
            let offset = position * self.task.layout().report_len();
            Problem::new(
                refusal,
                format!("nothing was stored, because of the report at byte {offset}: {error}"),
            )
        })?;
        let now = self.clock.now();
        let latest = *self.task.epochs_near(now).end();
        for epoch in upload.epochs() {
            if epoch > latest {
                let start = rfc3339(self.task.spec().epoch_length.start(epoch));
                return Err(Problem::new(
                    Refusal::EpochNotStarted,
                    format!("epoch {epoch} starts at {start}"),
                ));
            }
            if self.task.sealed_at(epoch) <= now {
                return Err(self.sealed(epoch));
            }
        }
        Ok(upload)
    }

    fn sealed(&self, epoch: Epoch) -> Problem {
        let end = rfc3339(self.task.sealed_at(epoch));
        Problem::new(Refusal::EpochSealed, format!("the window of epoch {epoch} ended at {end}"))
    }
}
