use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use star_server::{Collector, CollectorError, GatewayKey, Keys, Location, Store};

use super::{COLLECTOR_ADDRESS, ServiceArgs, address};
use crate::args::{self, usage};
use crate::files::TaskPath;
use crate::flags::VaultPath;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    task: TaskPath,
    /// A SQLite file, which is created if need be, or a postgres:// or kafka:// URL
    #[arg(long, value_name = "PATH_OR_URL", env = "STAR_STORE", hide_env_values = true, value_parser = args::store())]
    store: Location,
    #[command(flatten)]
    vault: VaultPath,
    /// The address to listen on; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = COLLECTOR_ADDRESS, env = "STAR_LISTEN", value_parser = address)]
    listen: SocketAddr,
    /// Purge an aggregated epoch this long after its upload window ends [default: never]
    #[arg(long, value_name = "TIME", env = "STAR_RETAIN", value_parser = retention)]
    retain: Option<Duration>,
    /// The largest upload. One report is always allowed
    #[arg(long, value_name = "SIZE", env = "STAR_MAX_BODY", default_value = "16MiB", value_parser = args::size)]
    max_body: usize,
    /// For a task with tokens: the token server's key. List replaced keys too
    #[arg(long, value_name = "FILE", env = "STAR_TOKEN_KEY", value_delimiter = ',')]
    token_key: Vec<PathBuf>,
    /// For tokens on Kafka: the postgres:// URL where all collectors keep the spent ones
    #[arg(long, value_name = "URL", env = "STAR_SPENT_TOKENS", hide_env_values = true, value_parser = args::store(), requires = "token_key")]
    spent_tokens: Option<Location>,
    /// For a task with a relay: the gateway's key. List replaced keys too
    #[arg(long, value_name = "FILE", env = "STAR_GATEWAY_KEY", value_delimiter = ',')]
    gateway_key: Vec<PathBuf>,
    #[command(flatten)]
    service: ServiceArgs,
}

pub fn run(args: Args) -> Result<()> {
    args.service.log.start();
    if args.store.is_kafka() && args.retain.is_some() {
        return Err(usage(
            "on Kafka the broker deletes; drop --retain, and set the topics' retention.ms",
        ));
    }
    let mut keys = Keys::default();
    keys.tokens = args
        .token_key
        .iter()
        .map(|path| token_server::Key::load(path))
        .collect::<Result<_, _>>()?;
    keys.gateway =
        args.gateway_key.iter().map(|path| GatewayKey::load(path)).collect::<Result<_, _>>()?;
    keys.spent_tokens = args.spent_tokens;
    let task = args.task.load()?;
    let store = args.vault.open(|| Store::open_or_create(&args.store, &task))?;
    let mut collector = Collector::with_keys(store, keys).map_err(|error| match error {
        CollectorError::TokenKey => usage(format!("--token-key: {error}")),
        CollectorError::GatewayKey => usage(format!("--gateway-key: {error}")),
        error => error.into(),
    })?;
    (collector.retention, collector.largest_upload) = (args.retain, args.max_body);
    args.service.run(args.listen, |server, stop| collector.serve(server, stop))
}

/// Taking `30` for seconds when days were meant could not be undone.
fn retention(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "give a time with its unit, such as 30d")
}
