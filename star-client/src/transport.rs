//! The client's requests, over HTTP.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use reqwest::{RequestBuilder, Response, Url, header};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use star_protocol::http::{RANDOMNESS_REQUEST, REPORTS, Refusal};
use star_protocol::{Epoch, Measurement, Task};

use crate::{EpochKeys, Error, PendingReport};

/// Twice the longest honest answer.
const LARGEST_ANSWER: usize = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) const NO_COLLECTOR: Error = Error::Misuse(
    "the task names no collector; add `collector = \"URL\"` near the top of its file",
);

/// Makes one task's requests. It sends no cookie or user agent, and follows no redirect.
#[derive(Clone, Debug)]
pub struct Transport {
    task: Task,
    tls: rustls::ClientConfig,
    http: reqwest::Client,
}

/// A request that failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HttpError {
    /// TLS could not be set up.
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    /// No answer arrived.
    #[error("no answer from {url}: {cause}; check that the server is running and the task's URL")]
    Unreachable {
        /// What was asked for.
        url: String,
        /// The innermost reason.
        cause: String,
    },
    /// The answer was not a success.
    #[error("{url} answered {status}: {detail}")]
    Refused {
        /// What was asked for.
        url: String,
        /// The HTTP status.
        status: u16,
        /// The problem's type, if it is one of ours.
        refusal: Option<Refusal>,
        /// The server's explanation, without control characters.
        detail: String,
        /// How long the server asked the client to wait.
        retry_after: Option<Duration>,
    },
    /// The answer was a success, but not one that this route gives.
    #[error("{url} did not answer as a star server does; check the task's URL")]
    Unintelligible {
        /// What was asked for.
        url: String,
    },
}

impl HttpError {
    /// The typed reason, if a star server gave one.
    pub fn refusal(&self) -> Option<Refusal> {
        if let Self::Refused { refusal, .. } = self { *refusal } else { None }
    }

    /// How long the server asked the client to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Refused { retry_after, .. } = self { *retry_after } else { None }
    }
}

impl Transport {
    /// Trusts the system's certificate authorities.
    pub fn new(task: &Task) -> Result<Self, Error> {
        Self::with_roots(task, None)
    }

    /// Trusts only the certificate authorities in `pem`, if it is given.
    pub fn with_roots(task: &Task, pem: Option<&[u8]>) -> Result<Self, Error> {
        let uses_tls = urls(task).any(|url| url.scheme() == "https");
        Self::with_tls(task, tls(uses_tls, pem).map_err(|error| HttpError::Tls(error.to_string()))?)
    }

    fn with_tls(task: &Task, tls: rustls::ClientConfig) -> Result<Self, Error> {
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.clone())
            .redirect(reqwest::redirect::Policy::none())
            // Below the servers' idle timeout, so that a request does not race a close.
            .pool_idle_timeout(Duration::from_secs(5))
            .timeout(TIMEOUT);
        // A proxy's loopback is not ours.
        if urls(task).all(|url| is_loopback(&url)) {
            builder = builder.no_proxy();
        }
        let http = builder.build().map_err(|error| HttpError::Tls(innermost(&error)))?;
        Ok(Self { task: task.clone(), tls, http })
    }

    /// A transport that shares no connection with this one.
    pub(crate) fn unlinked(&self) -> Result<Self, Error> {
        Self::with_tls(&self.task, self.tls.clone())
    }

    pub(crate) fn task(&self) -> &Task {
        &self.task
    }

    /// Fetches and verifies each randomness server's current key.
    pub async fn epoch_keys(&self, now: SystemTime) -> Result<EpochKeys, Error> {
        let mut answers = Vec::new();
        for server in &self.task.spec().randomness {
            let url = join(&server.url, "v1/epoch");
            let (_, body) = send(self.http.get(&url), &url).await?;
            answers.push(
                serde_json::from_slice(&body).map_err(|_| HttpError::Unintelligible { url })?,
            );
        }
        EpochKeys::verify(&self.task, &answers, now)
    }

    /// Posts one request to each randomness server, and gives their answers, not yet verified.
    pub async fn evaluate(&self, epoch: Epoch, requests: &[&[u8]]) -> Result<Vec<Vec<u8>>, Error> {
        let mut answers = Vec::new();
        for (server, body) in self.task.spec().randomness.iter().zip(requests) {
            let url = join(&server.url, &format!("v1/epochs/{epoch}/evaluate"));
            let request = self.http.post(&url).header(header::CONTENT_TYPE, RANDOMNESS_REQUEST);
            answers.push(send(request.body(body.to_vec()), &url).await?.1);
        }
        Ok(answers)
    }

    /// Does the whole exchange for one measurement, and gives its report.
    pub async fn seal(&self, keys: &EpochKeys, measurement: Measurement) -> Result<Vec<u8>, Error> {
        let pending = PendingReport::new(keys, measurement, &mut rand::rng())?;
        let requests: Vec<_> = pending.requests().collect();
        let answers = self.evaluate(keys.epoch(), &requests).await?;
        pending.finish(&answers, &mut rand::rng())
    }

    /// Uploads reports laid end to end. Success means that the collector has them on disk.
    pub async fn upload(&self, reports: Vec<u8>) -> Result<(), Error> {
        let collector = self.task.spec().collector.as_ref();
        let url = join(collector.ok_or(NO_COLLECTOR)?, "v1/reports");
        let request = self.http.post(&url).header(header::CONTENT_TYPE, REPORTS).body(reports);
        // A captive portal answers 200 to anything, and must not make the client drop its report.
        match send(request, &url).await? {
            (204, _) => Ok(()),
            _ => Err(HttpError::Unintelligible { url }.into()),
        }
    }
}

fn tls(
    needed: bool,
    pem: Option<&[u8]>,
) -> Result<rustls::ClientConfig, Box<dyn std::error::Error>> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?;
    let mut roots = rustls::RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem.unwrap_or_default()) {
        roots.add(certificate?)?;
    }
    let builder = match pem {
        Some(_) if roots.is_empty() => {
            return Err("the authority file holds no PEM certificate".into());
        }
        // A machine with no authorities can still use plain HTTP.
        None if needed => {
            rustls_platform_verifier::BuilderVerifierExt::with_platform_verifier(builder)?
        }
        _ => builder.with_root_certificates(roots),
    };
    let mut config = builder.with_no_client_auth();
    // A session ticket would let a server link this client's connections.
    config.resumption = rustls::client::Resumption::disabled();
    Ok(config)
}

fn urls(task: &Task) -> impl Iterator<Item = Url> {
    let servers = task.spec().randomness.iter().map(|server| &server.url);
    servers.chain(&task.spec().collector).filter_map(|url| Url::parse(url).ok())
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

fn join(base: &str, path: &str) -> String {
    format!("{}/{path}", base.trim_end_matches('/'))
}

async fn send(request: RequestBuilder, url: &str) -> Result<(u16, Vec<u8>), HttpError> {
    let unreachable = |error| HttpError::Unreachable { url: url.into(), cause: innermost(&error) };
    let mut response = request.send().await.map_err(unreachable)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        if body.len() + chunk.len() > LARGEST_ANSWER {
            return Err(HttpError::Unintelligible { url: url.into() });
        }
        body.extend_from_slice(&chunk);
    }
    match response.status() {
        status if status.is_success() => Ok((status.as_u16(), body)),
        _ => Err(refused(&response, &body, url)),
    }
}

fn refused(response: &Response, body: &[u8], url: &str) -> HttpError {
    let problem: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let detail = match (problem["title"].as_str(), problem["detail"].as_str()) {
        (Some(title), Some(detail)) => format!("{title}: {detail}"),
        _ => response.status().canonical_reason().unwrap_or("no reason given").to_owned(),
    };
    let retry_after = response.headers().get(header::RETRY_AFTER);
    HttpError::Refused {
        url: url.into(),
        status: response.status().as_u16(),
        refusal: problem["type"].as_str().and_then(Refusal::from_type_uri),
        detail: detail.chars().filter(|c| !c.is_control()).take(300).collect(),
        retry_after: retry_after
            .and_then(|v| v.to_str().ok()?.parse::<u32>().ok())
            .map(|s| Duration::from_secs(s.into())),
    }
}

fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
