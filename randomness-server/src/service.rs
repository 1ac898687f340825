//! The routes, and the timer that erases keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use star_protocol::Epoch;
use star_protocol::http::{RANDOMNESS_REQUEST, RANDOMNESS_RESPONSE, Refusal};
use star_protocol::voprf::{self, ELEMENT_LEN, MAX_BATCH};
use star_service::{AddressLimit, BodyReader, Limiter, Problem, Registry, Server, Workers};
use token_server::{Redeemer, spent};

use crate::{Keyring, KeyringError};

/// The clock can be set at any moment, so it is polled, not slept on.
const TICK: Duration = Duration::from_millis(200);
/// A proof costs about as much as this many elements.
const PROOF_COST: u32 = 3;
/// About a quarter of a second of work.
const QUEUE_PER_THREAD: u32 = 4 * MAX_BATCH as u32;

/// Who may have elements evaluated, which bounds a dictionary attack.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Access {
    /// Elements a minute for each client address.
    pub limit: AddressLimit,
    /// If set, each request spends a token, and has at most as many elements as its task has layers.
    pub tokens: Option<(Redeemer, spent::Evaluations)>,
}

struct Service {
    keyring: Keyring,
    bodies: BodyReader,
    workers: Workers,
    limiter: Limiter,
    tokens: Option<(Redeemer, spent::Evaluations)>,
    metrics: Metrics,
}

#[derive(Default)]
struct Metrics {
    elements: Counter,
    epoch: Gauge,
    seconds_left: Gauge,
    renewal_due: Gauge,
    erasure_failing: Gauge,
    key_missing: Gauge,
}

/// Answers requests and erases keys on time, until `stop` finishes or the keyring cannot go on.
pub async fn serve(
    server: Server,
    keyring: Keyring,
    access: Access,
    stop: impl Future<Output = ()>,
) -> Result<(), KeyringError> {
    let service = Arc::new(Service {
        keyring,
        bodies: BodyReader::new(server.config(), RANDOMNESS_REQUEST, MAX_BATCH * ELEMENT_LEN),
        workers: Workers::new(QUEUE_PER_THREAD).map_err(KeyringError::Threads)?,
        limiter: Limiter::new(access.limit),
        tokens: access.tokens,
        metrics: Metrics::default(),
    });
    let routes = Router::new()
        .route("/v1/epoch", get(describe))
        .route("/v1/epochs/{epoch}/evaluate", post(evaluate))
        .with_state(service.clone());
    let registry = service.metrics.registry();
    let until = async {
        tokio::select! {
            error = keep_time(service) => Err(error),
            () = stop => Ok(()),
        }
    };
    server.run(routes, registry, until).await
}

async fn describe(State(service): State<Arc<Service>>) -> Result<impl IntoResponse, Problem> {
    let info = service.keyring.describe_current()?;
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(info)))
}

async fn evaluate(
    State(service): State<Arc<Service>>,
    epoch: Result<Path<Epoch>, PathRejection>,
    request: Request,
) -> Result<impl IntoResponse, Problem> {
    let (payer, token) = (service.limiter.payer(&request), star_service::authorization(&request));
    let body = service.bodies.read(request).await?;
    let epoch = star_service::epoch_in(epoch)?;
    let malformed = |error| Problem::new(Refusal::Malformed, error);
    let elements = voprf::element_count(body.as_ref()).map_err(malformed)? as u32;
    let key = service.keyring.key(epoch)?;
    service.limiter.charge(payer?, elements)?;
    if let Some((redeemer, spent)) = &service.tokens {
        let (own, layers) = (service.clone(), redeemer.task().layout().layers());
        if elements as usize > layers {
            return Err(Problem::new(
                Refusal::TooLarge,
                format!("a token pays for {layers} element(s)"),
            ));
        }
        let message = body.as_ref().to_vec();
        let check = move || {
            own.tokens
                .as_ref()
                .map(|(redeemer, _)| redeemer.check(token.as_deref(), epoch, &message))
        };
        if let Some(token) = service.workers.run(1, check).await? {
            spent.spend(token?).await?;
        }
    }
    let job = move || {
        crate::without_trace(|| key.evaluate(body.as_ref(), &mut rand::rng())).map_err(malformed)
    };
    let response = service.workers.run(elements + PROOF_COST, job).await??;
    service.metrics.elements.inc_by(elements.into());
    Ok(([(header::CONTENT_TYPE, RANDOMNESS_RESPONSE)], response))
}

async fn keep_time(service: Arc<Service>) -> KeyringError {
    let Service { keyring, metrics, .. } = &*service;
    let mut warned_at: Option<Instant> = None;
    loop {
        let ticking = service.clone();
        let ticked = tokio::task::spawn_blocking(move || ticking.keyring.tick()).await;
        match ticked.unwrap_or_else(|panic| Err(KeyringError::Threads(panic.into()))) {
            Ok(()) => _ = metrics.erasure_failing.set(0),
            Err(KeyringError::File(error)) if metrics.erasure_failing.set(1) == 0 => {
                tracing::error!(%error, "an erased key is still on disk; retrying");
            }
            Err(KeyringError::File(_)) => {}
            Err(error) => return error,
        }

        let missing = keyring.describe_current().is_err();
        if metrics.key_missing.set(missing.into()) == 0 && missing {
            tracing::error!("there is no key for the current epoch; check the clock, and --key");
        }
        let (left, due) = keyring.time_left();
        metrics.epoch.set(keyring.current_epoch().0.into());
        metrics.seconds_left.set(left.as_secs() as i64);
        metrics.renewal_due.set(due.into());
        if due && warned_at.is_none_or(|at| at.elapsed() > Duration::from_secs(3600)) {
            tracing::warn!(
                seconds_left = left.as_secs(),
                "the key schedule is ending; renew it with `star keygen --after PIN`"
            );
            warned_at = Some(Instant::now());
        }
        tokio::time::sleep(TICK).await;
    }
}

impl Metrics {
    fn registry(&self) -> Registry {
        let mut root = Registry::default();
        let registry = root.sub_registry_with_prefix("star_randomness");
        registry.register("elements", "Blinded elements evaluated", self.elements.clone());
        for (name, help, gauge) in [
            ("epoch", "The current epoch", &self.epoch),
            ("schedule_left_seconds", "Time until the last key's epoch ends", &self.seconds_left),
            ("key_missing", "1 while there is no key for the current epoch", &self.key_missing),
            ("renewal_due", "1 when the key schedule should be renewed", &self.renewal_due),
            ("erasure_failing", "1 while a key file cannot be rewritten", &self.erasure_failing),
        ] {
            registry.register(name, help, gauge.clone());
        }
        root
    }
}
