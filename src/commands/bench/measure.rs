//! Measuring one combination of curve, scheme, threshold and size.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use serde::Serialize;
use star_protocol::{CurveName, LayerSpec, Measurement, Scheme, Threshold};
use star_server::Aggregator;
use star_simulator::{Corruption, Kind, Trial, Zipf};

pub const BAD_SHARES: f64 = 0.05;
/// Each timing repeats for about this long, and reports its median.
const BUDGET: Duration = Duration::from_millis(150);

#[derive(Clone, Copy)]
pub struct Case {
    pub curve: CurveName,
    pub scheme: Scheme,
    pub threshold: Threshold,
    pub reports: u32,
}

#[derive(Serialize)]
pub struct Figures {
    pub curve: &'static str,
    pub scheme: &'static str,
    pub threshold: usize,
    pub reports: u32,
    pub report_bytes: usize,
    pub client_microseconds: f64,
    pub clean_reports_per_second: f64,
    pub corrupted_reports_per_second: f64,
    pub clean_groups: usize,
    pub corrupted_groups: usize,
}

pub fn measure(Case { curve, scheme, threshold, reports }: Case) -> Result<Figures> {
    let layers = vec![LayerSpec::new("value", 32)];
    let trial = Trial::new(threshold, layers, |spec| (spec.curve, spec.scheme) = (curve, scheme))?;
    let (task, rng) = (trial.task(), &mut ChaCha8Rng::seed_from_u64(1));

    // Groups average four times the threshold, so that every threshold has most reports to check.
    let distinct = std::num::NonZero::new(reports / (4 * threshold.get() as u32))
        .unwrap_or(std::num::NonZero::<u32>::MIN);
    let value = |rank: u32| Measurement::new(task, &[format!("{rank:032}")], b"");
    let values: Vec<_> = (0..distinct.get()).map(value).collect::<Result<_, _>>()?;
    let zipf = Zipf::new(distinct);
    let clients: Vec<_> = (0..reports).map(|_| &values[zipf.sample(rng)]).collect();

    let coins = trial.coins(&values[0])?;
    let (client, sealed) =
        median(|| star_client::seal_with_coins(&values[0], Trial::EPOCH, &coins, rng));
    let report_bytes = sealed?.len();

    let aggregate = |corruptions: &[Corruption]| {
        let bytes = trial.reports(&clients, corruptions, 1)?;
        let (time, results) = median(|| {
            let mut aggregator = Aggregator::new(task);
            aggregator.add(&bytes)?;
            aggregator.finish()
        });
        let results = results?;
        anyhow::Ok((
            (results.ledger()[0].received as f64 / time.as_secs_f64()).round(),
            results.row_count() as usize,
        ))
    };
    let (clean_reports_per_second, clean_groups) = aggregate(&[])?;
    let (corrupted_reports_per_second, corrupted_groups) =
        aggregate(&[Corruption::new(Kind::Share, BAD_SHARES)?])?;
    Ok(Figures {
        curve: curve.name(),
        scheme: scheme.name(),
        threshold: threshold.get(),
        reports,
        report_bytes,
        client_microseconds: (client.as_secs_f64() * 1e7).round() / 10.0,
        clean_reports_per_second,
        corrupted_reports_per_second,
        clean_groups,
        corrupted_groups,
    })
}

fn median<T>(mut run: impl FnMut() -> T) -> (Duration, T) {
    let (begin, mut times) = (Instant::now(), Vec::new());
    loop {
        let start = Instant::now();
        let result = black_box(run());
        times.push(start.elapsed());
        if begin.elapsed() >= BUDGET {
            times.sort();
            return (times[times.len() / 2], result);
        }
    }
}
