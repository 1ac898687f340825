use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use axum::http::HeaderName;
use randomness_server::{AddressLimit, Keyring};
use star_server::{Collector, Location, Store};
use star_service::{Clock, Config, Server};
use tokio::runtime::Runtime;

use crate::args::{self, Log, usage};
use crate::files::{self, TaskPath};

pub const RANDOMNESS_ADDRESS: &str = "127.0.0.1:8081";
pub const COLLECTOR_ADDRESS: &str = "127.0.0.1:8080";

#[derive(clap::Subcommand)]
pub enum Role {
    /// Evaluate the VOPRF for clients, and erase each epoch's key. The vendor must not run this
    Randomness(RandomnessArgs),
    /// Receive reports, and keep them in a store until they are aggregated
    Collector(CollectorArgs),
}

#[derive(clap::Args)]
pub struct RandomnessArgs {
    /// The key file, which the server rewrites as it erases keys. List any renewals too
    #[arg(long, value_name = "FILE", required = true, env = "STAR_KEY", value_delimiter = ',')]
    key: Vec<PathBuf>,
    /// The address to listen on; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = RANDOMNESS_ADDRESS, env = "STAR_LISTEN", value_parser = address)]
    listen: SocketAddr,
    /// At start, erase keys even if the clock is far ahead of the key file
    #[arg(long, env = "STAR_ALLOW_CLOCK_JUMP", value_parser = clap::builder::FalseyValueParser::new())]
    allow_clock_jump: bool,
    /// Elements a minute for each client address; 0 for no limit [default: 4096, except loopback]
    #[arg(long, value_name = "N", env = "STAR_ELEMENTS_PER_MINUTE")]
    elements_per_minute: Option<u32>,
    /// Behind a proxy: the header whose last entry is the client's address
    #[arg(long, value_name = "NAME", env = "STAR_ADDRESS_HEADER")]
    address_header: Option<HeaderName>,
    #[command(flatten)]
    service: ServiceArgs,
}

#[derive(clap::Args)]
pub struct CollectorArgs {
    #[command(flatten)]
    task: TaskPath,
    /// A SQLite file, which is created if need be, or a postgres:// or kafka:// URL
    #[arg(long, value_name = "PATH_OR_URL", env = "STAR_STORE", hide_env_values = true, value_parser = args::store())]
    store: Location,
    /// The address to listen on; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = COLLECTOR_ADDRESS, env = "STAR_LISTEN", value_parser = address)]
    listen: SocketAddr,
    /// Purge an aggregated epoch this long after its upload window ends [default: never]
    #[arg(long, value_name = "TIME", env = "STAR_RETAIN", value_parser = retention)]
    retain: Option<Duration>,
    /// The largest upload. One report is always allowed
    #[arg(long, value_name = "SIZE", env = "STAR_MAX_BODY", default_value = "16MiB", value_parser = args::size)]
    max_body: usize,
    #[command(flatten)]
    service: ServiceArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Every server")]
struct ServiceArgs {
    /// Serve /metrics on this address only, and not on the public one
    #[arg(long, value_name = "ADDR", env = "STAR_METRICS_LISTEN", value_parser = address)]
    metrics_listen: Option<SocketAddr>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", env = "STAR_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", env = "STAR_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Connections past this many get a 503
    #[arg(long, value_name = "N", env = "STAR_MAX_CONNECTIONS", default_value = "1024")]
    max_connections: NonZero<usize>,
    /// The time allowed for each of a handshake, a request's head, and its body
    #[arg(long, value_name = "TIME", env = "STAR_REQUEST_TIMEOUT", default_value = "10s", value_parser = timeout)]
    request_timeout: Duration,
    #[command(flatten)]
    log: Log,
}

pub fn run(role: Role) -> Result<()> {
    match role {
        Role::Randomness(args) => randomness(args),
        Role::Collector(args) => collector(args),
    }
}

fn randomness(args: RandomnessArgs) -> Result<()> {
    args.service.log.start();
    let keyring = Keyring::open(&args.key, Clock::system(), args.allow_clock_jump)?;
    let mut limit = AddressLimit::default();
    limit.address_header = args.address_header;
    if let Some(elements) = args.elements_per_minute {
        (limit.per_minute, limit.include_loopback) = (NonZero::new(elements), true);
    }
    Runtime::new()?.block_on(async {
        let stop = star_service::termination()?;
        let server = args.service.bind(args.listen).await?;
        Ok(randomness_server::serve(server, keyring, limit, stop).await?)
    })
}

fn collector(args: CollectorArgs) -> Result<()> {
    args.service.log.start();
    if args.store.is_kafka() && args.retain.is_some() {
        return Err(usage(
            "on Kafka the broker deletes; drop --retain, and set the topics' retention.ms",
        ));
    }
    let mut collector = Collector::new(Store::open_or_create(&args.store, &args.task.load()?)?);
    (collector.retention, collector.largest_upload) = (args.retain, args.max_body);
    let runtime = Runtime::new()?;
    let stop = runtime.block_on(async { star_service::termination() })?;
    let server = runtime.block_on(args.service.bind(args.listen))?;
    Ok(runtime.block_on(collector.serve(server, stop))?)
}

impl ServiceArgs {
    /// Prints the URL, so that a script can learn the port that was taken.
    async fn bind(&self, listen: SocketAddr) -> Result<Server> {
        let mut config = Config::new(listen);
        config.metrics_listen = self.metrics_listen;
        config.tls = self.tls_cert.clone().zip(self.tls_key.clone());
        config.max_connections = self.max_connections.get();
        config.request_timeout = self.request_timeout;
        let server = Server::bind(config).await?;
        let _ = files::print(server.url());
        Ok(server)
    }
}

/// A port alone is on loopback.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok(SocketAddr::from(([127, 0, 0, 1], port)));
    }
    let first =
        text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    first.ok_or("give PORT or HOST:PORT, such as 127.0.0.1:8080 or [::]:443")
}

/// Taking `30` for seconds when days were meant could not be undone.
fn retention(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "give a time with its unit, such as 30d")
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let range = Duration::from_millis(1)..=Duration::from_secs(3600);
    Some(args::duration(text)?)
        .filter(|time| range.contains(time))
        .ok_or("give a time from 1ms to 1h")
}
