//! What `simulate` and `demo` share: batching clients, and reaching randomness servers over HTTP.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rand::rngs::ChaCha8Rng;
use star_client::{EpochKeys, Transport};
use star_protocol::privacy::Privacy;
use star_protocol::token::Purpose;
use star_protocol::{Epoch, Measurement, Task};
use star_service::Clock;
use star_simulator::{Corruption, Randomness, Simulator};
use tokio::runtime::Handle;

use crate::args::{self, usage};
use crate::devices::Tokens;

/// How long one request keeps obeying `Retry-After`.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Behaviour {
    /// Add hostile reports, FRACTION times the honest number. Kinds: share, ciphertext, value,
    /// commitment, replay, shadow, hijack
    #[arg(long, value_name = "KIND=FRACTION", value_parser = args::corruption)]
    pub corrupt: Vec<Corruption>,
    /// Make the run repeatable. Two runs with one seed and one input are replays of each other
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Make each client do its own VOPRF request and commitment
    #[arg(long)]
    no_cache: bool,
}

impl Behaviour {
    pub fn simulator(&self, task: &Task) -> Result<Simulator> {
        let simulator = Simulator::new(task, &self.corrupt, self.seed);
        Ok(simulator
            .map_err(|error| usage(format!("--corrupt: {error}")))?
            .use_cache(!self.no_cache))
    }

    pub fn rng(&self) -> ChaCha8Rng {
        self.seed.map_or_else(rand::make_rng, rand::SeedableRng::seed_from_u64)
    }
}

/// How many reports a simulation made.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub honest: u64,
    pub all: u64,
}

/// Takes clients one row at a time, and hands their reports on in batches.
pub struct Clients<'a> {
    simulator: Simulator,
    report_len: usize,
    privacy: Option<Privacy>,
    rng: ChaCha8Rng,
    randomness: &'a dyn Randomness,
    deliver: &'a mut dyn FnMut(Vec<u8>) -> Result<()>,
    waiting: Vec<Arc<Measurement>>,
    totals: Totals,
}

impl<'a> Clients<'a> {
    pub fn new(
        task: &Task,
        simulator: Simulator,
        mut rng: ChaCha8Rng,
        randomness: &'a dyn Randomness,
        deliver: &'a mut dyn FnMut(Vec<u8>) -> Result<()>,
    ) -> Self {
        // Not the stream that draws the clients' values from the same seed.
        rng.set_stream(1);
        let report_len = task.layout().report_len();
        Self {
            simulator,
            report_len,
            privacy: task.spec().privacy,
            rng,
            randomness,
            deliver,
            waiting: Vec::new(),
            totals: Totals::default(),
        }
    }

    /// Adds `count` clients with one measurement, or a sample of them if the task calls for that.
    pub fn add(&mut self, measurement: Measurement, count: u64) -> Result<()> {
        let (measurement, batch_len) = (Arc::new(measurement), self.simulator.batch_len());
        for _ in 0..count {
            if self.privacy.is_some_and(|privacy| !privacy.draw(&mut self.rng)) {
                continue;
            }
            self.waiting.push(measurement.clone());
            if self.waiting.len() == batch_len {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Totals> {
        self.flush()?;
        let rest = self.simulator.finish();
        self.totals.all += (rest.len() / self.report_len) as u64;
        (self.deliver)(rest)?;
        Ok(self.totals)
    }

    fn flush(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let reports = self.simulator.run(&self.waiting, self.randomness)?;
        self.totals.honest += self.waiting.drain(..).len() as u64;
        self.totals.all += (reports.len() / self.report_len) as u64;
        (self.deliver)(reports)
    }
}

/// The task's randomness servers, reached as a real client reaches them.
pub struct OverHttp {
    pub task: Task,
    pub transport: Transport,
    pub tokens: Option<Arc<Tokens>>,
    pub runtime: Handle,
    pub clock: Clock,
    /// The one epoch that is acceptable, if the user named one.
    pub epoch: Option<Epoch>,
}

impl Randomness for OverHttp {
    fn keys(&self) -> Result<EpochKeys, star_client::Error> {
        let keys =
            self.runtime.block_on(patiently(|| self.transport.epoch_keys(self.clock.now())))?;
        if self.epoch.is_some_and(|epoch| epoch != keys.epoch()) {
            let problem = "a randomness server answers only for the current epoch; drop --epoch, or add --key";
            return Err(star_client::Error::Misuse(problem));
        }
        Ok(keys)
    }

    fn largest_request(&self) -> usize {
        let needs_tokens = self.task.spec().randomness.iter().any(|server| server.tokens.is_some());
        if needs_tokens { self.task.layout().layers() } else { star_protocol::voprf::MAX_BATCH }
    }

    fn evaluate(
        &self,
        epoch: Epoch,
        requests: &[&[u8]],
    ) -> Result<Vec<Vec<u8>>, star_client::Error> {
        let ask = async |server: usize, request| {
            let token =
                match self.task.spec().randomness[server].tokens.as_ref().zip(self.tokens.as_ref())
                {
                    Some((issuer, tokens)) => {
                        Some(tokens.take(Purpose::Evaluation, issuer, epoch).await?)
                    }
                    None => None,
                };
            patiently(|| self.transport.evaluate(server, epoch, request, token.as_ref())).await
        };
        requests
            .iter()
            .enumerate()
            .map(|(server, request)| self.runtime.block_on(ask(server, request)))
            .collect()
    }
}

/// Repeats a request for as long as the server asks for that, within reason.
pub async fn patiently<T, F: Future<Output = Result<T, star_client::Error>>>(
    request: impl Fn() -> F,
) -> Result<T, star_client::Error> {
    let start = Instant::now();
    loop {
        match request().await {
            Err(star_client::Error::Http(error))
                if let Some(delay) =
                    error.retry_after().filter(|&d| start.elapsed() + d < PATIENCE) =>
            {
                tokio::time::sleep(delay.max(Duration::from_millis(100))).await;
            }
            result => return result,
        }
    }
}
