//! Which device a request is from, by the operator's existing login: a JSON Web Token.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, EncodingKey, Header, Validation};
use serde_json::{Value, json};
use star_protocol::http::Refusal;
use star_service::{KeyError, KeyFile, Problem};

use crate::Error;

/// Login providers change their keys without warning.
const RELOAD_EVERY: Duration = Duration::from_secs(10);
const TRIAL: &str = "star-trial";
const TRIAL_LIFE: u64 = 7 * 86_400;

/// What a login must be to be accepted.
pub struct Login {
    issuer: String,
    audience: String,
    /// The claim that names the device, which the quota is for.
    pub device_claim: String,
    file: Option<PathBuf>,
    keys: Mutex<(Instant, Arc<[SigningKey]>)>,
}

struct SigningKey {
    id: Option<String>,
    key: DecodingKey,
    /// The key decides these, never the token.
    algorithms: Vec<Algorithm>,
}

/// A stand-in for a login provider. Whoever holds it can be any number of devices.
#[derive(Debug)]
pub struct TrialLogin(KeyFile);

impl Login {
    /// Accepts tokens from this issuer, for this audience, signed by a key in a JWK Set file.
    /// The file is read again every ten seconds.
    pub fn new(keys: &Path, issuer: &str, audience: &str) -> Result<Self, Error> {
        let read =
            read_keys(keys).map_err(|problem| Error::LoginKeys { path: keys.into(), problem })?;
        Ok(Self { file: Some(keys.into()), ..Self::with_keys(read, issuer, audience) })
    }

    fn with_keys(keys: Vec<SigningKey>, issuer: &str, audience: &str) -> Self {
        let keys = Mutex::new((Instant::now(), keys.into()));
        Self {
            issuer: issuer.into(),
            audience: audience.into(),
            device_claim: "sub".into(),
            file: None,
            keys,
        }
    }

    /// The device that an `Authorization` header vouches for.
    pub(crate) fn device(&self, header: &[u8]) -> Result<String, Problem> {
        let refuse = |reason: &str| Problem::new(Refusal::LoginRefused, reason);
        let token = str::from_utf8(header).ok().and_then(|header| header.split_once(' '));
        let (_, token) = token
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer"))
            .ok_or_else(|| refuse("send `Authorization: Bearer JWT`"))?;
        let header = jsonwebtoken::decode_header(token.trim())
            .map_err(|_| refuse("the login is not a signed JWT"))?;

        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&self.issuer]);
        rules.set_audience(&[&self.audience]);
        rules.set_required_spec_claims(&["exp", "iss", "aud"]);
        rules.validate_nbf = true;
        let fits = |key: &&SigningKey| {
            key.algorithms.contains(&header.alg)
                && (key.id == header.kid || key.id.is_none() || header.kid.is_none())
        };
        for SigningKey { key, .. } in self.keys().iter().filter(fits) {
            let claims = match jsonwebtoken::decode::<Value>(token.trim(), key, &rules)
                .map_err(|error| error.into_kind())
            {
                Ok(data) => data.claims,
                Err(ErrorKind::ExpiredSignature | ErrorKind::ImmatureSignature) => {
                    return Err(refuse("the login has expired, or is not valid yet"));
                }
                Err(
                    ErrorKind::InvalidIssuer
                    | ErrorKind::InvalidAudience
                    | ErrorKind::MissingRequiredClaim(_),
                ) => {
                    return Err(refuse("the login needs `exp`, and this server's `iss` and `aud`"));
                }
                Err(_) => continue,
            };
            let device = claims[&self.device_claim].as_str().filter(|name| !name.is_empty());
            return device.map(String::from).ok_or_else(|| {
                refuse(&format!("the login has no text in `{}`", self.device_claim))
            });
        }
        Err(refuse("none of this server's keys signed the login"))
    }

    fn keys(&self) -> Arc<[SigningKey]> {
        let (read_at, keys) = &mut *self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = self.file.as_ref().filter(|_| read_at.elapsed() > RELOAD_EVERY) {
            *read_at = Instant::now();
            match read_keys(file) {
                Ok(fresh) => *keys = fresh.into(),
                Err(problem) => tracing::error!(problem, "keeping the earlier login keys"),
            }
        }
        keys.clone()
    }
}

impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Login").field("issuer", &self.issuer).finish_non_exhaustive()
    }
}

fn read_keys(path: &Path) -> Result<Vec<SigningKey>, String> {
    const FIX: &str = "give the JWK Set that your login provider publishes at its `jwks_uri`";
    let bytes = star_service::read_small(path).map_err(|error| format!("{error}; {FIX}"))?;
    let set: Value =
        serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
            .map_err(|error| format!("line {} is not JSON; {FIX}", error.line()))?;
    // A set may hold keys for other uses, and of kinds that are not known here (RFC 7517, section 5).
    let usable = |value: &Value| {
        let jwk: Jwk = serde_json::from_value(value.clone()).ok()?;
        let key = DecodingKey::from_jwk(&jwk)
            .ok()
            .filter(|_| jwk.common.public_key_use != Some(PublicKeyUse::Encryption))?;
        if key.family() == AlgorithmFamily::Hmac && key.try_get_as_bytes().ok()?.len() < 32 {
            return None;
        }
        let algorithms = match jwk.common.key_algorithm {
            Some(algorithm) => vec![algorithm.try_into().ok()?],
            None => key.family().algorithms().into(),
        };
        Some(SigningKey { id: jwk.common.key_id, key, algorithms })
    };
    let keys: Vec<_> = set["keys"].as_array().into_iter().flatten().filter_map(usable).collect();
    if keys.is_empty() {
        Err(format!("it has no signing key, or only secrets under 32 bytes; {FIX}"))
    } else {
        Ok(keys)
    }
}

impl TrialLogin {
    /// A fresh key.
    pub fn generate() -> Self {
        Self(KeyFile::generate(TRIAL))
    }

    /// Reads a key file.
    pub fn load(path: &Path) -> Result<Self, KeyError> {
        KeyFile::load(path, &[TRIAL], "star keygen --for trial-login").map(Self)
    }

    /// Writes a new key file.
    pub fn create(&self, path: &Path) -> Result<(), KeyError> {
        self.0.create(path)
    }

    /// A login for the device, good for a week.
    pub fn sign(&self, device: &str) -> String {
        let claims = json!({"iss": TRIAL, "aud": TRIAL, "sub": device, "exp": jsonwebtoken::get_current_timestamp() + TRIAL_LIFE});
        let signed = EncodingKey::from_secret(self.0.seed())
            .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key));
        signed.expect("the key and the claims suit HS256")
    }

    /// What accepts those logins.
    pub fn login(&self) -> Login {
        let key = DecodingKey::from_secret(self.0.seed()).expect("the key suits HS256");
        Login::with_keys(
            vec![SigningKey { id: None, key, algorithms: vec![Algorithm::HS256] }],
            TRIAL,
            TRIAL,
        )
    }
}
