//! Sending many reports to a collector at once, and timing it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use star_client::{Error, Transport};
use star_protocol::Task;
use star_protocol::http::Refusal;
use star_protocol::report::Report;
use star_protocol::token::Purpose;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::devices::Tokens;
use crate::simulation::patiently;
use crate::terminal::{counted, grouped};

/// Latencies are counted in buckets 2% apart, from a microsecond up.
const BUCKET_RATIO: f64 = 1.02;

pub struct Uploader {
    transport: Transport,
    tokens: Option<Arc<Tokens>>,
    runtime: Handle,
    connections: usize,
    reports_per_request: usize,
    accepted: u64,
    refused: u64,
    sending: Duration,
    latencies: Vec<u64>,
}

impl Uploader {
    pub fn new(
        transport: Transport,
        tokens: Option<Arc<Tokens>>,
        runtime: Handle,
        connections: usize,
        reports_per_request: usize,
    ) -> Self {
        let (accepted, refused, sending, latencies) = Default::default();
        Self {
            transport,
            tokens,
            runtime,
            connections,
            reports_per_request,
            accepted,
            refused,
            sending,
            latencies,
        }
    }

    /// Sends every report, and gives back those that the collector refused as malformed.
    pub fn send(&mut self, task: &Task, reports: &[u8]) -> Result<Vec<u8>> {
        // A malformed report would take its whole request down with it, so each goes alone.
        let len = task.layout().report_len();
        let is_sound =
            |bytes: &&[u8]| Report::parse(task, bytes).and_then(|r| r.check_tag(task)).is_ok();
        let (sound, unsound): (Vec<_>, Vec<_>) = reports.chunks(len).partition(is_sound);
        let bodies = sound
            .chunks(if task.spec().tokens.is_some() { 1 } else { self.reports_per_request })
            .chain(unsound.chunks(1))
            .map(<[_]>::concat);
        let (bodies, next) = (Arc::new(bodies.collect::<Vec<_>>()), Arc::new(AtomicUsize::new(0)));

        let (start, mut connections) = (Instant::now(), JoinSet::new());
        for _ in 0..self.connections.min(bodies.len()) {
            let (transport, bodies, next) = (self.transport.clone(), bodies.clone(), next.clone());
            let (task, tokens) = (task.clone(), self.tokens.clone());
            let connection = async move {
                let (mut latencies, mut refused) = (Vec::new(), Vec::new());
                while let Some(body) = bodies.get(next.fetch_add(1, Relaxed)) {
                    let mut token = None;
                    if let (Some(issuer), Some(tokens), Ok(report)) =
                        (&task.spec().tokens, &tokens, Report::parse(&task, body))
                    {
                        let epoch = report.header.epoch;
                        token = Some((epoch, tokens.take(Purpose::Report, issuer, epoch).await?));
                    }
                    let (start, token) =
                        (Instant::now(), token.as_ref().map(|(epoch, token)| (*epoch, token)));
                    match patiently(|| transport.upload_with(body.clone(), token)).await {
                        Ok(()) => latencies.push(start.elapsed()),
                        Err(Error::Http(e)) if e.refusal() == Some(Refusal::Malformed) => {
                            refused.extend(body)
                        }
                        Err(error) => return Err(error),
                    }
                }
                Ok((latencies, refused))
            };
            connections.spawn_on(connection, &self.runtime);
        }
        let mut all_refused = Vec::new();
        while let Some(finished) = self.runtime.block_on(connections.join_next()) {
            let (latencies, refused): (_, Vec<u8>) = finished??;
            latencies.into_iter().for_each(|latency| self.record(latency));
            all_refused.extend(refused);
        }
        self.sending += start.elapsed();
        self.refused += (all_refused.len() / len) as u64;
        self.accepted += ((reports.len() - all_refused.len()) / len) as u64;
        Ok(all_refused)
    }

    pub fn totals(&self) -> String {
        format!(
            "{} stored, {} refused as malformed",
            counted(self.accepted, "report"),
            grouped(self.refused)
        )
    }

    /// The time spent making reports is left out.
    pub fn speed(&self) -> String {
        let (seconds, requests) = (self.sending.as_secs_f64(), self.latencies.iter().sum::<u64>());
        let percentile = |share: f64| {
            let mut seen = 0;
            let bucket = self.latencies.iter().position(|count| {
                seen += count;
                seen as f64 >= share * requests as f64
            });
            bucket.map_or(0.0, |bucket| BUCKET_RATIO.powi(bucket as i32) / 1000.0)
        };
        let rate = grouped((self.accepted as f64 / seconds).round() as u64);
        let [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1.0].map(percentile);
        format!(
            "{rate} reports/s over {seconds:.1} s on {}; latency p50 {p50:.1} ms, p90 {p90:.1} ms, p99 {p99:.1} ms, max {max:.1} ms",
            counted(self.connections as u64, "connection")
        )
    }

    fn record(&mut self, latency: Duration) {
        let bucket = (latency.as_secs_f64() * 1e6).max(1.0).log(BUCKET_RATIO).round() as usize;
        self.latencies.resize(self.latencies.len().max(bucket + 1), 0);
        self.latencies[bucket] += 1;
    }
}
