//! Each of the protocol's requests, and what its answer must be.

use std::time::{Duration, SystemTime};

use star_protocol::http::{RANDOMNESS_REQUEST, REPORTS, Refusal, TOKEN_REQUEST};
use star_protocol::token::{Purpose, Token, VerifiedKey};
use star_protocol::{Epoch, IssuerSpec, Measurement, Task};

use super::{Device, Http, LARGEST_ANSWER, Request, Response, oblivious};
use crate::{EpochKeys, Error, PendingReport};

pub(super) const NO_COLLECTOR: Error = Error::Misuse(
    "the task names no collector; add `collector = \"URL\"` near the top of its file",
);

/// Makes one task's requests, and keeps nothing between them.
#[derive(Clone, Debug)]
pub struct Exchange<H> {
    pub(crate) task: Task,
    pub(crate) http: H,
    /// Its requests are all one device's, so a shared connection would link them.
    pub(crate) is_one_device: bool,
}

/// How a device tells a token server who it is.
#[non_exhaustive]
pub enum Login<'a> {
    /// A JWT from the operator's login provider.
    Jwt(String),
    /// Deniably, with the device's own key.
    Device(&'a Device),
}

impl std::fmt::Debug for Login<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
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

impl<H: Http> Exchange<H> {
    /// Fetches and verifies each randomness server's current key.
    pub async fn epoch_keys(&self, now: SystemTime) -> Result<EpochKeys, Error> {
        let mut answers = Vec::new();
        for server in &self.task.spec().randomness {
            let url = join(&server.url, "v1/epoch");
            let answer = self.send(Request::get(url.clone())).await?;
            answers.push(
                serde_json::from_slice(&answer.body)
                    .map_err(|_| HttpError::Unintelligible { url })?,
            );
        }
        EpochKeys::verify(&self.task, &answers, now)
    }

    /// Posts a request to the task's randomness server with this index. The answer is not yet verified.
    pub async fn evaluate(
        &self,
        server: usize,
        epoch: Epoch,
        body: &[u8],
        token: Option<&Token>,
    ) -> Result<Vec<u8>, Error> {
        let server = self
            .task
            .spec()
            .randomness
            .get(server)
            .ok_or(Error::Misuse("the task has no such randomness server"))?;
        let url = join(&server.url, &format!("v1/epochs/{epoch}/evaluate"));
        let authorization =
            token.map(|token| token.redeem(Purpose::Evaluation, epoch, body).to_header());
        Ok(self
            .send(Request { authorization, ..Request::post(url, RANDOMNESS_REQUEST, body.into()) })
            .await?
            .body)
    }

    /// Does the whole exchange for one measurement, with servers that want no token.
    pub async fn seal(&self, keys: &EpochKeys, measurement: Measurement) -> Result<Vec<u8>, Error> {
        super::reseed()?;
        let (pending, mut answers) =
            (PendingReport::new(keys, measurement, &mut rand::rng())?, Vec::new());
        for (server, request) in pending.requests().collect::<Vec<_>>().into_iter().enumerate() {
            answers.push(self.evaluate(server, keys.epoch(), request, None).await?);
        }
        pending.finish(&answers, &mut rand::rng())
    }

    /// Uploads reports laid end to end, through the task's relay if it has one. Success means that
    /// the collector has them on disk.
    pub async fn upload(&self, reports: Vec<u8>) -> Result<(), Error> {
        self.upload_with(reports, None).await
    }

    /// Like [`upload`](Self::upload), with a token that pays for one report of this epoch.
    pub async fn upload_with(
        &self,
        report: Vec<u8>,
        token: Option<(Epoch, &Token)>,
    ) -> Result<(), Error> {
        let url = join(self.task.spec().collector.as_ref().ok_or(NO_COLLECTOR)?, "v1/reports");
        let authorization =
            token.map(|(epoch, token)| token.redeem(Purpose::Report, epoch, &report).to_header());
        let request = Request { authorization, ..Request::post(url.clone(), REPORTS, report) };
        let answer = match &self.task.spec().relay {
            None => self.send(request).await?,
            Some(relay) => {
                super::reseed()?;
                let sealed = oblivious::seal(relay, request);
                let (request, opener) =
                    sealed.ok_or(Error::Misuse("the task's `gateway_key` is not a usable key"))?;
                let outer = self.send(request).await.map_err(from_relay)?;
                let inner = oblivious::open(opener, &outer.body);
                successful(
                    inner.ok_or_else(|| HttpError::Unintelligible { url: relay.url.clone() })?,
                    &url,
                )?
            }
        };
        // A captive portal answers 200 to anything, and must not make the client drop its report.
        if answer.status == 204 { Ok(()) } else { Err(HttpError::Unintelligible { url }.into()) }
    }

    /// Fetches a token server's key for an epoch, and verifies it against the task's pin.
    pub async fn token_key(
        &self,
        purpose: Purpose,
        issuer: &IssuerSpec,
        epoch: Epoch,
    ) -> Result<VerifiedKey, Error> {
        let answer = self
            .send(Request::get(join(&issuer.url, &format!("v1/epochs/{epoch}/token-key"))))
            .await?;
        let key = issuer.pin.verify(&self.task, purpose, epoch, &answer.body);
        key.map_err(|_| Error::UnpinnedKey { url: issuer.url.clone() })
    }

    /// Logs in, and fetches the tokens that [`VerifiedKey::request`] derives from `seed`.
    pub async fn tokens(
        &self,
        issuer: &IssuerSpec,
        key: &VerifiedKey,
        login: &Login<'_>,
        seed: &[u8; 32],
        count: usize,
    ) -> Result<Vec<Token>, Error> {
        let blinded = key
            .request(seed, count)
            .map_err(|_| Error::Misuse("ask for 1 to 1,024 tokens at a time"))?;
        let answer = match login {
            Login::Jwt(jwt) => {
                let url = join(&issuer.url, &format!("v1/epochs/{}/tokens", key.epoch()));
                let request = Request::post(url, TOKEN_REQUEST, blinded.as_bytes().into());
                let authorization = Some(bearer(jwt)?);
                self.send(Request { authorization, own_connection: true, ..request }).await?.body
            }
            Login::Device(device) => {
                super::reseed()?;
                self.log_in_deniably(issuer, key.epoch(), device, &blinded).await?
            }
        };
        blinded.finish(&answer).map_err(|cause| Error::BadAnswer { url: issuer.url.clone(), cause })
    }

    pub(super) async fn send(&self, mut request: Request) -> Result<Response, HttpError> {
        request.own_connection |= self.is_one_device;
        let url = request.url.clone();
        match self.http.send(request).await {
            Err(cause) => Err(HttpError::Unreachable { url, cause }),
            Ok(answer) if answer.body.len() > LARGEST_ANSWER => {
                Err(HttpError::Unintelligible { url })
            }
            Ok(answer) => successful(answer, &url),
        }
    }
}

pub(super) fn bearer(login: &str) -> Result<String, Error> {
    let is_token =
        !login.trim().is_empty() && login.trim().bytes().all(|byte| byte.is_ascii_graphic());
    is_token
        .then(|| format!("Bearer {}", login.trim()))
        .ok_or_else(|| Error::Login("what was given is not a JWT".into()))
}

pub(super) fn join(base: &str, path: &str) -> String {
    format!("{}/{path}", base.trim_end_matches('/'))
}

pub(super) fn successful(answer: Response, url: &str) -> Result<Response, HttpError> {
    #[derive(Default, serde::Deserialize)]
    #[serde(default)]
    struct Problem {
        r#type: String,
        title: String,
        detail: String,
    }
    if (200..300).contains(&answer.status) {
        return Ok(answer);
    }
    let Problem { r#type, title, detail } =
        serde_json::from_slice(&answer.body).unwrap_or_default();
    let detail =
        if title.is_empty() { "no reason given".into() } else { format!("{title}: {detail}") };
    let seconds = answer.retry_after.and_then(|seconds| seconds.parse::<u32>().ok());
    Err(HttpError::Refused {
        url: url.into(),
        status: answer.status,
        refusal: Refusal::from_type_uri(&r#type),
        detail: detail.chars().filter(|c| !c.is_control()).take(300).collect(),
        retry_after: seconds.map(|seconds| Duration::from_secs(seconds.into())),
    })
}

/// A relay could write any refusal, so one that would make the client drop its report is not believed.
fn from_relay(mut error: HttpError) -> HttpError {
    if let HttpError::Refused { refusal, .. } = &mut error {
        refusal.take_if(|refusal| matches!(refusal, Refusal::EpochSealed | Refusal::TokenSpent));
    }
    error
}
