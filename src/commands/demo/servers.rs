//! The demo's servers, on loopback. They run until the runtime is dropped.

use std::future::pending;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use randomness_server::{Access, Keyring, Schedule};
use star_client::Transport;
use star_protocol::http::GATEWAY_PATH;
use star_protocol::token::{Form, Purpose};
use star_protocol::{EpochLength, RandomnessSpec, RelaySpec, Task, TaskSpec};
use star_relay::Relay;
use star_server::{Collector, GatewayKey, Keys, Location, Store};
use star_service::{Clock, Config, Server};
use token_server::{Issuer, Key, Redeemer, TrialLogin, spent};
use tokio::runtime::Runtime;
use vault::Vault;

use crate::args::usage;
use crate::devices::Tokens;
use crate::terminal;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// Each client logs in for a token, and each request spends one
    Tokens,
    /// Reports go through an Oblivious HTTP relay
    Relay,
    /// The store is encrypted, and its keys are rotated before it is read
    Vault,
    /// The task comes from a key directory. With tokens, some devices log in deniably
    Directory,
}

pub struct Servers {
    pub task: Task,
    pub store: Store,
    pub vault: Option<Vault>,
    pub tokens: Option<Arc<Tokens>>,
}

/// `spec` makes the task's settings, given its randomness server.
pub fn start(
    runtime: &Runtime,
    clock: &Clock,
    folder: &Path,
    parts: &[Part],
    spec: impl FnOnce(RandomnessSpec) -> TaskSpec,
) -> Result<Servers> {
    let listen = || runtime.block_on(Server::bind(Config::new(([127, 0, 0, 1], 0).into())));
    let store = |name| Location::new(folder.join(name));
    let schedule = Schedule::generate(
        EpochLength::DAY,
        EpochLength::DAY.epoch_at(clock.now()),
        64,
        &mut rand::rng(),
    )?;
    let (randomness, collector) = (listen()?, listen()?);
    let mut spec = spec(RandomnessSpec::new(randomness.url(), schedule.pin()));
    spec.collector = Some(collector.url());
    let mut urls =
        format!("Randomness server on {}, collector on {}", randomness.url(), collector.url());

    let (mut access, mut keys, mut issuers) = (Access::default(), Keys::default(), Vec::new());
    if parts.contains(&Part::Tokens) {
        for (slot, name) in
            [(&mut spec.tokens, "quotas"), (&mut spec.randomness[0].tokens, "evaluation-quotas")]
        {
            let (server, key) = (listen()?, Key::generate(Form::Hashed));
            *slot = Some(key.spec(server.url()));
            issuers.push((server, key, store(name)));
        }
        urls += &format!(", token servers on {} and {}", issuers[0].0.url(), issuers[1].0.url());
    }
    if parts.contains(&Part::Relay) {
        let (server, key) = (listen()?, GatewayKey::generate());
        spec.relay = Some(RelaySpec::new(server.url(), key.config()));
        keys.gateway.push(key);
        urls += &format!(", relay on {}", server.url());
        runtime
            .spawn(Relay::new(&(collector.url() + GATEWAY_PATH), None)?.serve(server, pending()));
    }
    let (mut task, mut tokens) = (Task::new(spec).map_err(usage)?, None);
    terminal::say(urls);
    let (mut enrolled, mut accounts) = (Vec::new(), None);
    if parts.contains(&Part::Directory) {
        let found;
        (task, enrolled, found) =
            super::directory::start(runtime, listen()?, &store("directory"), clock, &task)?;
        accounts = Some(Arc::new(found));
    }

    if let [(_, reports, _), (_, evaluations, _)] = &issuers[..] {
        keys.tokens.push(reports.clone());
        let redeemer = Redeemer::new(&task, Purpose::Evaluation, vec![evaluations.clone()])?;
        access.tokens = Some((
            redeemer,
            spent::Evaluations::open(&store("evaluations"), &task, clock.clone())?,
        ));
        let login = TrialLogin::generate();
        for (server, key, quotas) in issuers {
            let mut issuer = Issuer::open(&task, key, login.login(), &quotas, clock.clone())?;
            if let Some(accounts) = accounts.clone() {
                issuer = issuer.with_accounts(accounts)?;
            }
            runtime.spawn(issuer.serve(server, pending()));
        }
        tokens = Some(Tokens::devices(Transport::new(&task)?, login, enrolled).into());
    }
    runtime.spawn(randomness_server::serve(
        randomness,
        Keyring::in_memory(schedule, clock.clone()),
        access,
        pending(),
    ));
    let vault_path = folder.join("vault");
    let vault = parts.contains(&Part::Vault).then(|| Vault::create(&vault_path)).transpose()?;
    let open = || {
        let store = Store::open_or_create(&store("store"), &task)?;
        anyhow::Ok(if vault.is_some() {
            store.with_vault(Vault::open(&vault_path)?)?
        } else {
            store
        })
    };
    let mut service = Collector::with_keys(open()?, keys)?;
    service.clock = clock.clone();
    runtime.spawn(service.serve(collector, pending()));
    Ok(Servers { store: open()?, task, vault, tokens })
}
