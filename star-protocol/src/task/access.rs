//! The optional settings that make clients authenticated and anonymous. They are outside the
//! context, so a key can be replaced without making a new task.

use std::fmt;
use std::str::FromStr;

use super::address::{check_url, origin};
use super::{TaskError, TaskSpec, invalid};
use crate::token::{IssuerPin, Purpose};

/// A token server.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct IssuerSpec {
    /// Its base URL.
    pub url: String,
    /// Its master key.
    pub pin: IssuerPin,
    /// Its key for deniable logins.
    pub login_key: Option<crate::login::PublicKey>,
}

/// The way to the collector by Oblivious HTTP (RFC 9458).
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct RelaySpec {
    /// The URL that takes encapsulated requests.
    pub url: String,
    /// The collector's key.
    pub gateway_key: GatewayConfig,
}

/// An RFC 9458 key configuration with X25519, written in hex.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct GatewayConfig(Vec<u8>);

/// Text that is not a [`GatewayConfig`].
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[error("not a gateway's key; copy the whole line that `star keygen --for gateway` printed")]
#[non_exhaustive]
pub struct InvalidGatewayConfig;

impl IssuerSpec {
    /// A token server at this base URL.
    pub fn new(url: impl Into<String>, pin: IssuerPin) -> Self {
        Self { url: url.into(), pin, login_key: None }
    }
}

impl RelaySpec {
    /// A relay at this URL, to a gateway with this key.
    pub fn new(url: impl Into<String>, gateway_key: GatewayConfig) -> Self {
        Self { url: url.into(), gateway_key }
    }
}

impl GatewayConfig {
    /// Takes one configuration (section 3.1), whose every suite is HKDF-SHA256 with AES-128-GCM or
    /// ChaCha20-Poly1305.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, InvalidGatewayConfig> {
        let (head, suites) = bytes.split_first_chunk::<37>().ok_or(InvalidGatewayConfig)?;
        let is_known = |suite: &[u8]| matches!(suite, [0, 1, 0, 1 | 3]);
        let is_sound = matches!(*head, [_, 0, 0x20, .., 0, len @ 4..=u8::MAX] if usize::from(len) == suites.len());
        if is_sound && suites.chunks(4).all(is_known) {
            Ok(Self(bytes.into()))
        } else {
            Err(InvalidGatewayConfig)
        }
    }

    /// The encoded configuration.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl TaskSpec {
    /// The most reports in an epoch that a task with tokens may allow one device.
    pub const MAX_TOKEN_QUOTA: u32 = 256;

    /// Every token server, and what its tokens buy.
    pub fn issuers(&self) -> impl Iterator<Item = (Purpose, &IssuerSpec)> {
        let evaluations = self.randomness.iter().flat_map(|server| &server.tokens);
        let reports = self.tokens.iter().map(|issuer| (Purpose::Report, issuer));
        reports.chain(evaluations.map(|issuer| (Purpose::Evaluation, issuer)))
    }

    /// The tokens that a device gets for each epoch. One evaluation is spare, since an answer that
    /// is lost on the way costs its token.
    pub fn quota(&self, purpose: Purpose) -> u32 {
        self.reports_per_epoch + u32::from(purpose == Purpose::Evaluation)
    }

    /// The URLs of the requests that must not be tied to a device.
    pub fn anonymous_urls(&self) -> impl Iterator<Item = &String> {
        let servers = self.randomness.iter().map(|server| &server.url);
        servers.chain(&self.collector).chain(self.relay.as_ref().map(|relay| &relay.url))
    }

    pub(super) fn check_access(&self) -> Result<(), TaskError> {
        if let Some(relay) = &self.relay {
            check_url("relay", &relay.url)?;
            self.collector.as_ref().ok_or_else(|| invalid("relay", "needs `collector` too"))?;
        }
        for (index, (_, issuer)) in self.issuers().enumerate() {
            check_url("token_url", &issuer.url)?;
            // A browser would put the login and the anonymous requests on one connection.
            if self.anonymous_urls().any(|url| origin(url) == origin(&issuer.url)) {
                return Err(invalid(
                    "token_url",
                    "must differ in host or port from the task's other URLs",
                ));
            }
            if self
                .issuers()
                .take(index)
                .any(|(_, earlier)| earlier.pin == issuer.pin || earlier.url == issuer.url)
            {
                return Err(invalid(
                    "token_pin",
                    "or `token_url` is the same for two token servers; each needs its own",
                ));
            }
        }
        let most = (self.threshold.get() as u32 / 4).clamp(1, Self::MAX_TOKEN_QUOTA);
        if self.issuers().next().is_some() && self.reports_per_epoch > most {
            let problem = format!(
                "must be at most {most} with tokens, so that a few devices cannot reach the threshold"
            );
            return Err(invalid("reports_per_epoch", problem));
        }
        Ok(())
    }
}

impl fmt::Display for GatewayConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0))
    }
}

impl FromStr for GatewayConfig {
    type Err = InvalidGatewayConfig;

    fn from_str(text: &str) -> Result<Self, InvalidGatewayConfig> {
        Self::from_bytes(&hex::decode(text.trim()).map_err(|_| InvalidGatewayConfig)?)
    }
}

crate::serde_as_text!(GatewayConfig);
