//! One layer of Feldman reports at k = 50, from a file in the page cache.

use std::io::Write;
use std::num::NonZero;

use curve25519_dalek::{RistrettoPoint, Scalar};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rayon::prelude::*;
use star_protocol::{LayerSpec, Measurement, Threshold};
use star_server::Aggregator;
use star_simulator::{Corruption, Kind, Trial, Zipf};
use tempfile::NamedTempFile;
use vss::{Curve, Ristretto255};

use crate::sta;
use crate::timing::{on_each_kernel, race, row, show};

const K: usize = 50;
const VALUES: u32 = 10_000;
const REPORTS: usize = 200_000;

fn value(rank: usize) -> String {
    format!("{rank:032}")
}

fn zipf(clients: usize) -> Vec<usize> {
    let (zipf, rng) = (Zipf::new(NonZero::new(VALUES).unwrap()), &mut ChaCha8Rng::seed_from_u64(1));
    (0..clients).map(|_| zipf.sample(rng)).collect()
}

fn file_of(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    // Or the kernel would write it back during the timings.
    file.as_file().sync_all().unwrap();
    file
}

struct Workload {
    trial: Trial,
    file: NamedTempFile,
    expected: Vec<(String, u64)>,
}

impl Workload {
    fn new(ranks: &[usize], bad_shares: f64) -> Self {
        let trial =
            Trial::new(Threshold::new(K).unwrap(), vec![LayerSpec::new("value", 32)], |_| {})
                .unwrap();
        let measure = |rank| Measurement::new(trial.task(), &[value(rank)], b"").unwrap();
        let values: Vec<_> = (0..VALUES as usize).map(measure).collect();
        let clients: Vec<_> = ranks.iter().map(|&rank| &values[rank]).collect();
        let corruption = Corruption::new(Kind::Share, bad_shares).unwrap();
        let file = file_of(&on_two_threads(|| trial.reports(&clients, &[corruption], 1).unwrap()));

        let mut counts = vec![0; VALUES as usize];
        ranks.iter().for_each(|&rank| counts[rank] += 1);
        let revealed = counts.into_iter().enumerate().filter(|&(_, count)| count >= K as u64);
        Self { trial, file, expected: revealed.map(|(rank, count)| (value(rank), count)).collect() }
    }

    fn aggregate(&self) {
        let mut aggregator = Aggregator::new(self.trial.task());
        aggregator.read_file(self.file.path()).unwrap();
        let mut rows: Vec<_> = aggregator
            .finish()
            .unwrap()
            .rows()
            .map(Result::unwrap)
            .map(|row| (row.value.concat(), row.count))
            .collect();
        rows.sort();
        assert!(rows == self.expected);
    }
}

fn on_two_threads<T: Send>(run: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap().install(run)
}

pub fn against_sta_rs() {
    let ranks = zipf(REPORTS);
    let (clean, corrupted) = (Workload::new(&ranks, 0.0), Workload::new(&ranks, 0.05));

    let clients: Vec<_> =
        (0..VALUES as usize).map(|rank| sta::Client::new(&value(rank), K)).collect();
    let mut messages: Vec<_> =
        on_two_threads(|| ranks.par_iter().map(|&r| clients[r].message().to_bytes()).collect());
    let (file, len) = (file_of(&messages.concat()), messages[0].len());
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    let bad = |_| clients[*ranks.choose(rng).unwrap()].message_with_bad_share().to_bytes();
    messages.extend((0..REPORTS / 20).map(bad));
    messages.shuffle(rng);
    let (kept, groups) = (sta::aggregate(&messages.concat(), len, K).len(), clean.expected.len());

    on_each_kernel(|kernel| {
        let mut theirs = || {
            assert!(sta::aggregate(&std::fs::read(file.path()).unwrap(), len, K) == clean.expected)
        };
        let [ours, with_bad, theirs] =
            race(7, [&mut || clean.aggregate(), &mut || corrupted.aggregate(), &mut theirs]);
        row(
            &format!("aggregate 200,000 Zipf reports, every share checked ({kernel})"),
            ours,
            "sta-rs, unverified",
            theirs,
        );
        let work = format!(
            "the same with 5% bad shares ({kernel}); star keeps all {groups} groups, sta-rs {kept}"
        );
        row(&work, with_bad, "our clean run", ours);
    });
}

pub fn flood() {
    const BAD: usize = 100_000;
    let workload = Workload::new(&[0; K], (BAD / K) as f64);
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let points: Vec<_> = (0..K).map(|_| RistrettoPoint::random(rng)).collect();
    // A tenth as many as there are bad shares, each with fresh scalars as a verification has.
    let scalars: Vec<_> = (0..K * BAD / 10).map(|_| Scalar::random(rng)).collect();
    let mut multiscalars = || {
        scalars
            .chunks(K)
            .for_each(|s| _ = std::hint::black_box(Ristretto255::vartime_multiscalar(s, &points)))
    };
    let mut two_threads = || on_two_threads(|| workload.aggregate());
    let [one, multiscalars, two] =
        race(1, [&mut || workload.aggregate(), &mut multiscalars, &mut two_threads]);
    let work = "reveal exactly k honest reports under 100,000 bad shares";
    row(work, one, "100,000 multiscalar multiplications", 10.0 * multiscalars);
    row("the same on 2 threads", two, "1 thread", one);
}

pub fn scaling() {
    let (small, large) =
        (Workload::new(&zipf(REPORTS), 0.0), Workload::new(&zipf(10 * REPORTS), 0.0));
    let giant = Workload::new(&vec![0; REPORTS], 0.0);
    let plain = || {
        (0..10_000u64)
            .into_par_iter()
            .for_each(|n| _ = std::hint::black_box(RistrettoPoint::mul_base(&n.into())))
    };
    let [small_1, small_2, giant_1, giant_2, plain_1, plain_2, large_1] = race(
        7,
        [
            &mut || small.aggregate(),
            &mut || on_two_threads(|| small.aggregate()),
            &mut || giant.aggregate(),
            &mut || on_two_threads(|| giant.aggregate()),
            &mut || plain(),
            &mut || on_two_threads(plain),
            &mut || large.aggregate(),
        ],
    );
    row("200,000 Zipf reports on 2 threads", small_2, "1 thread", small_1);
    row("one group of 200,000 on 2 threads", giant_2, "1 thread", giant_1);
    row("for scale: a plain parallel loop on 2 threads", plain_2, "1 thread", plain_1);
    let counted = |workload: &Workload| workload.expected.iter().map(|row| row.1).sum::<u64>();
    let per_counted =
        [(large_1, &large), (small_1, &small)].map(|(time, w)| show(time / counted(w) as f64));
    let work = format!(
        "2 million Zipf reports ({} a counted report, against {})",
        per_counted[0], per_counted[1]
    );
    row(&work, large_1, "200,000", small_1);
}
