//! Values that several subcommands take.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use star_client::Transport;
use star_client::host::Device;
use star_protocol::{CurveName, Epoch, EpochLength, Scheme, Task, TaskSpec, Threshold};
use star_server::{Location, Store, StoreError};
use star_simulator::{Corruption, Kind};
use unicode_normalization::UnicodeNormalization;

/// Flags that contradict each other or the task. The exit status is 2.
#[derive(Debug)]
pub struct Usage(String);

pub fn usage(message: impl ToString) -> anyhow::Error {
    anyhow::Error::new(Usage(message.to_string()))
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// A layer's name, and its width if one was given.
#[derive(Clone)]
pub struct Layer {
    pub name: String,
    pub bytes: Option<usize>,
}

impl Layer {
    /// The bytes that a value takes in NFC, if the layer can hold it.
    pub fn measure(&self, value: &str) -> Result<usize, String> {
        let (name, length) = (&self.name, value.nfc().map(char::len_utf8).sum());
        match self.bytes.unwrap_or(TaskSpec::MAX_VALUE_BYTES) {
            width if length <= width => Ok(length),
            width => {
                let fix = if self.bytes.is_some() { "widen it in --layers" } else { "shorten it" };
                Err(format!("the value for layer {name:?} is {length} bytes, over {width}; {fix}"))
            }
        }
    }
}

pub fn layer(text: &str) -> Result<Layer, String> {
    let (name, bytes) = match text.rsplit_once(':') {
        None => (text, None),
        Some((name, width)) => {
            let width =
                width.trim().parse().ok().filter(|w| (1..=TaskSpec::MAX_VALUE_BYTES).contains(w));
            let rule = || {
                format!("write NAME or NAME:BYTES, with 1 to {} bytes", TaskSpec::MAX_VALUE_BYTES)
            };
            (name, Some(width.ok_or_else(rule)?))
        }
    };
    match name.trim() {
        "" => Err("a layer needs a name".into()),
        name => Ok(Layer { name: name.into(), bytes }),
    }
}

pub fn threshold(text: &str) -> Result<Threshold, String> {
    let threshold = text.trim().parse().ok().and_then(|k| Threshold::new(k).ok());
    threshold.ok_or_else(|| format!("give a number from {} to {}", Threshold::MIN, Threshold::MAX))
}

pub fn epoch(text: &str) -> Result<Epoch, &'static str> {
    text.parse()
        .map(Epoch)
        .map_err(|_| "give an epoch's number: Unix time divided by the epoch length")
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    parsed.map_err(|_| "give a time such as 30s, 15m, 6h or 7d")
}

pub fn epoch_length(text: &str) -> Result<EpochLength, &'static str> {
    let length = Some(duration(text)?).filter(|length| length.subsec_nanos() == 0);
    length
        .and_then(|l| EpochLength::from_seconds(l.as_secs()))
        .ok_or("give whole seconds, from 1s to 366d")
}

pub fn corruption(text: &str) -> Result<Corruption, String> {
    let (name, fraction) = text.split_once('=').ok_or("write KIND=FRACTION, such as share=0.05")?;
    let kind = Kind::ALL.into_iter().find(|kind| kind.name() == name);
    let kind =
        kind.ok_or_else(|| format!("the kinds are {}", Kind::ALL.map(Kind::name).join(", ")))?;
    Corruption::new(kind, fraction.parse().unwrap_or(f64::NAN)).map_err(|error| error.to_string())
}

pub fn store() -> impl TypedValueParser<Value = Location> {
    clap::builder::PathBufValueParser::new().map(Location::new)
}

/// Bytes, or a number with a unit such as `KiB`, `MB` or `G`. A letter alone is a power of 1,024.
pub fn size(text: &str) -> Result<usize, &'static str> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit: Option<usize> = match unit.trim().to_lowercase().as_str() {
        "" | "b" => Some(1),
        "k" | "kib" => Some(1 << 10),
        "m" | "mib" => Some(1 << 20),
        "g" | "gib" => Some(1 << 30),
        "t" | "tib" => 1usize.checked_shl(40),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        _ => None,
    };
    unit.and_then(|unit| unit.checked_mul(number.parse().ok()?))
        .ok_or("give a whole number and a unit, such as 512KiB, 1500MiB or 4GiB")
}

pub fn curve() -> impl TypedValueParser<Value = CurveName> {
    one_of(CurveName::ALL, CurveName::name)
}

pub fn scheme() -> impl TypedValueParser<Value = Scheme> {
    one_of(Scheme::ALL, Scheme::name)
}

pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    values: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let find = move |given: String| {
        values.into_iter().find(|&value| name(value) == given).ok_or("unknown")
    };
    PossibleValuesParser::new(values.map(name)).try_map(find)
}

#[derive(clap::Args)]
pub struct Threads {
    /// Threads to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Threads {
    pub fn apply(&self) -> anyhow::Result<()> {
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = self.threads.map_or_else(cores, usize::from);
        Ok(rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?)
    }
}

#[derive(clap::Args)]
pub struct Trust {
    /// Trust only the certificate authorities in this PEM file [default: the system's]
    #[arg(long, value_name = "FILE", env = "STAR_TLS_CA")]
    tls_ca: Option<PathBuf>,
}

impl Trust {
    pub fn transport(&self, task: &Task) -> anyhow::Result<Transport> {
        let Some(path) = &self.tls_ca else { return Ok(Transport::new(task)?) };
        Transport::with_roots(task, self.roots()?.as_deref())
            .with_context(|| format!("--tls-ca {}", path.display()))
    }

    pub fn roots(&self) -> anyhow::Result<Option<Vec<u8>>> {
        let read = |path: &PathBuf| {
            std::fs::read(path).with_context(|| format!("--tls-ca {}", path.display()))
        };
        self.tls_ca.as_ref().map(read).transpose()
    }
}

#[derive(Clone, clap::Args)]
pub struct LoginFile {
    /// For a task with tokens: a file that holds this device's JWT
    #[arg(long, value_name = "FILE", env = "STAR_LOGIN_FILE")]
    login_file: Option<PathBuf>,
    /// In place of a JWT: log in deniably with this key, from `star keygen --for device`
    #[arg(long, value_name = "FILE", env = "STAR_DEVICE_KEY", requires_all = ["user", "device"], conflicts_with = "login_file")]
    device_key: Option<PathBuf>,
    /// The username that the key is enrolled under
    #[arg(long, value_name = "NAME", env = "STAR_USER", requires = "device_key")]
    user: Option<String>,
    /// The device's name there
    #[arg(long, value_name = "NAME", env = "STAR_DEVICE", requires = "device_key")]
    device: Option<String>,
    /// Log in with one message and a prekey (XZDH), and not with three flows (DAKEZ)
    #[arg(long, requires = "device_key")]
    prekey: bool,
}

impl LoginFile {
    pub fn device(&self) -> anyhow::Result<Option<Device>> {
        let (Some(path), Some(user), Some(name)) = (&self.device_key, &self.user, &self.device)
        else {
            return Ok(None);
        };
        let key = star_service::KeyFile::load(
            path,
            &[crate::directory::DEVICE],
            "star keygen --for device",
        )?;
        let device = Device::new(user, name, key.seed())
            .map_err(|_| usage("--user and --device must have 1 to 128 bytes"))?;
        Ok(Some(if self.prekey { device.with_prekeys() } else { device }))
    }

    pub fn read(&self) -> Result<String, String> {
        let path = self.login_file.as_ref().ok_or("pass --login-file")?;
        let text = crate::files::read_small(path)
            .map_err(|error| format!("--login-file {}: {error}", path.display()))?;
        Ok(text.trim().trim_start_matches("Bearer ").into())
    }
}

#[derive(clap::Args)]
pub struct Log {
    /// How to write the log, which goes to standard error
    #[arg(long, value_enum, value_name = "FORMAT", env = "STAR_LOG_FORMAT", default_value_t)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Log {
    pub fn start(&self) {
        let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
        match self.log_format {
            LogFormat::Text => log.log_internal_errors(false).init(),
            LogFormat::Json => log.log_internal_errors(false).json().flatten_event(true).init(),
        }
    }
}

#[derive(clap::Args)]
pub struct VaultPath {
    /// The store is encrypted, with the keys of this file from `star vault init`
    #[arg(long, value_name = "PATH", env = "STAR_VAULT")]
    vault: Option<PathBuf>,
}

impl VaultPath {
    /// The vault is read first, so that a wrong path creates no store.
    pub fn open(&self, store: impl FnOnce() -> Result<Store, StoreError>) -> anyhow::Result<Store> {
        let vault = self.vault.as_deref().map(vault::Vault::open).transpose()?;
        Ok(vault.into_iter().try_fold(store()?, Store::with_vault)?)
    }
}
