//! The token server's routes.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use prometheus_client::metrics::counter::Counter;
use sha2::{Digest, Sha256};
use star_database::{Connection, Location};
use star_protocol::http::{Refusal, TOKEN_KEY, TOKEN_REQUEST, TOKEN_RESPONSE};
use star_protocol::token::{Purpose, TokenKey};
use star_protocol::voprf::{self, ELEMENT_LEN, MAX_BATCH};
use star_protocol::{Epoch, Task};
use star_service::{BodyReader, Clock, Problem, Registry, Server, Workers};

use crate::books::{self, Books};
use crate::key::Cache;
use crate::quota::{self, Claim, Verdict};
use crate::{Error, Key, Login};

/// Work is counted in evaluated elements.
const LOGIN_COST: u32 = 2;
const PROOF_COST: u32 = 3;
const ANNOUNCEMENT_COST: u32 = 128;
const QUEUE_PER_THREAD: u32 = 4 * MAX_BATCH as u32;
const DEVICE_LABEL: &str = "star/v1/quota-device";

/// Gives each device that logs in its quota of blinded tokens for each epoch.
#[derive(Debug)]
#[non_exhaustive]
pub struct Issuer {
    task: Task,
    purpose: Purpose,
    key: Key,
    login: Login,
    clock: Clock,
    books: Books,
    /// The device that runs `star cover`. Its quota is the most reports that cover can need.
    pub cover_device: Option<String>,
    /// The most tokens for one epoch, for all devices together.
    pub most_tokens: Option<u64>,
}

struct Service {
    issuer: Issuer,
    bodies: BodyReader,
    workers: Workers,
    keys: Cache<TokenKey>,
    announcements: Cache<Bytes>,
    exhausted: Cache<()>,
    issued: Counter,
}

impl Issuer {
    /// The task's pin for the key decides what its tokens buy. Replicas share the store, which is
    /// created if need be.
    pub fn open(
        task: &Task,
        key: Key,
        login: Login,
        store: &Location,
        clock: Clock,
    ) -> Result<Self, Error> {
        let (purpose, _) = task
            .spec()
            .issuers()
            .find(|(_, issuer)| issuer.pin == key.issuer().pin())
            .ok_or(Error::Unpinned)?;
        let (own, time) = (task.clone(), clock.clone());
        let books = Books::start(
            store,
            || Connection::open(store, &quota::SCHEMA, true),
            move |database| {
                quota::forget(
                    database,
                    &books::scope(&own, purpose),
                    books::first_kept(&own, &time),
                )
            },
        )?;
        Ok(Self {
            task: task.clone(),
            purpose,
            key,
            login,
            clock,
            books,
            cover_device: None,
            most_tokens: None,
        })
    }

    /// Serves until `stop` finishes.
    pub async fn serve(self, server: Server, stop: impl Future<Output = ()>) -> Result<(), Error> {
        tracing::info!(purpose = %self.purpose, quota = self.task.spec().quota(self.purpose), "issuing tokens");
        let (mut registry, issued) = (Registry::default(), Counter::default());
        registry.register("star_tokens_issued", "Tokens issued", issued.clone());
        let service = Service {
            issuer: self,
            bodies: BodyReader::new(server.config(), TOKEN_REQUEST, MAX_BATCH * ELEMENT_LEN),
            workers: Workers::new(QUEUE_PER_THREAD)?,
            keys: Cache::new(),
            announcements: Cache::new(),
            exhausted: Cache::new(),
            issued,
        };
        let routes = Router::new()
            .route("/v1/epochs/{epoch}/token-key", get(announce))
            .route("/v1/epochs/{epoch}/tokens", post(issue));
        server.run(routes.with_state(Arc::new(service)), registry, stop).await;
        Ok(())
    }

    /// Tokens are issued for an epoch from the one before it, until it is sealed.
    fn epoch(&self, path: Result<Path<Epoch>, PathRejection>) -> Result<Epoch, Problem> {
        let Path(epoch) =
            path.map_err(|_| Problem::new(Refusal::Malformed, "the epoch must be a number"))?;
        let now = self.clock.now();
        if epoch.0 > self.task.epochs_near(now).end().0.saturating_add(1) {
            return Err(Problem::new(
                Refusal::EpochNotStarted,
                "ask for the current epoch or the next",
            ));
        }
        if self.task.sealed_at(epoch) <= now {
            return Err(Problem::new(
                Refusal::EpochSealed,
                "ask for the current epoch or the next",
            ));
        }
        Ok(epoch)
    }

    fn quota(&self, device: &str) -> u32 {
        let spec = self.task.spec();
        match spec.privacy.filter(|_| {
            self.purpose == Purpose::Report && self.cover_device.as_deref() == Some(device)
        }) {
            Some(privacy) => {
                privacy.cover().most_reports(spec.threshold).try_into().unwrap_or(u32::MAX)
            }
            None => spec.quota(self.purpose),
        }
    }
}

async fn announce(
    State(service): State<Arc<Service>>,
    epoch: Result<Path<Epoch>, PathRejection>,
) -> Result<impl IntoResponse, Problem> {
    let epoch = service.issuer.epoch(epoch)?;
    let (slot, own) = (service.announcements.slot(epoch), service.clone());
    let known = slot.get().cloned();
    let derive = move || {
        let Issuer { task, purpose, key, .. } = &own.issuer;
        slot.get_or_init(|| key.issuer().announce(task, *purpose, epoch).into()).clone()
    };
    let announcement = match known {
        Some(announcement) => announcement,
        None => service.workers.run(ANNOUNCEMENT_COST, derive).await?,
    };
    Ok(([(header::CONTENT_TYPE, TOKEN_KEY)], announcement))
}

async fn issue(
    State(service): State<Arc<Service>>,
    epoch: Result<Path<Epoch>, PathRejection>,
    request: Request,
) -> Result<impl IntoResponse, Problem> {
    let Service { issuer, workers, .. } = &*service;
    let login = request.headers().get(header::AUTHORIZATION).map(|value| value.as_bytes().to_vec());
    let (body, own) = (service.bodies.read(request).await?, service.clone());
    let device = workers
        .run(LOGIN_COST, move || own.issuer.login.device(&login.unwrap_or_default()))
        .await??;
    let epoch = issuer.epoch(epoch)?;
    let malformed = |error| Problem::new(Refusal::Malformed, error);
    let tokens = voprf::element_count(body.as_ref()).map_err(malformed)? as u32;

    let (scope, quota) = (books::scope(&issuer.task, issuer.purpose), issuer.quota(&device));
    let name = Sha256::new()
        .chain_update(DEVICE_LABEL)
        .chain_update(&scope)
        .chain_update(epoch.0.to_be_bytes());
    let (device, request) =
        (name.chain_update(device).finalize().into(), Sha256::digest(&body).into());
    let claim = Claim { scope, epoch, device, request, tokens, quota, total: issuer.most_tokens };
    match issuer.books.run(device, move |database| claim.settle(database)).await? {
        Verdict::Granted => _ = service.issued.inc_by(tokens.into()),
        Verdict::Repeated => {}
        Verdict::OverQuota { left } => {
            let detail =
                format!("this device has {left} of its {quota} tokens left for epoch {epoch}");
            return Err(Problem::new(Refusal::QuotaExhausted, detail));
        }
        Verdict::OverTotal => {
            service.exhausted.slot(epoch).get_or_init(|| {
                tracing::error!(epoch = epoch.0, "--max-tokens is reached; devices get no more")
            });
            return Err(Problem::new(Refusal::NoTokens, "its operator may yet allow more"));
        }
    }
    let own = service.clone();
    let evaluate = move || {
        let (Issuer { task, purpose, key, .. }, slot) = (&own.issuer, own.keys.slot(epoch));
        slot.get_or_init(|| key.issuer().key(task, *purpose, epoch))
            .issue(body.as_ref(), &mut rand::rng())
    };
    let answer = workers.run(tokens + PROOF_COST, evaluate).await?.map_err(malformed)?;
    Ok(([(header::CONTENT_TYPE, TOKEN_RESPONSE)], answer))
}
