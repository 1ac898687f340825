//! Eight layers of four-byte values, each drawn from four with probabilities 0.7, 0.2, 0.07, 0.03.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rayon::prelude::*;
use star_constellation::api::{client, server};
use star_protocol::{LayerSpec, Measurement, Scheme, Threshold};
use star_server::Aggregator;
use star_simulator::Trial;

use crate::timing::{race, row};

const LAYERS: usize = 8;
const K: usize = 50;
const REPORTS: usize = 50_000;

pub fn against_constellation() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let choices = [("aaaa", 70), ("bbbb", 20), ("cccc", 7), ("dddd", 3)];
    let mut client =
        || [(); LAYERS].map(|()| choices.choose_weighted(rng, |choice| choice.1).unwrap().0);
    let clients: Vec<_> = (0..REPORTS).map(|_| client()).collect();
    let mut expected = BTreeMap::<&[&str], u64>::new();
    for values in &clients {
        (1..=LAYERS).for_each(|len| *expected.entry(&values[..len]).or_default() += 1);
    }
    expected.retain(|_, count| *count >= K as u64);
    let in_a_first_layer: u64 =
        expected.iter().filter(|row| row.0.len() == 1).map(|row| row.1).sum();

    let pool = rayon::ThreadPoolBuilder::new().build().unwrap();
    let message = |values: &[&str; LAYERS]| {
        let values = values.map(|value| value.as_bytes().to_vec());
        client::construct_message_with_local_sampling(&values, 0, K as u32, &[]).unwrap()
    };
    let messages: Vec<_> = pool.install(|| clients.par_iter().map(message).collect());
    // It books each report once, at the deepest prefix that was revealed.
    let mut theirs = || {
        let result = server::aggregate(&messages, K as u32, 0, LAYERS);
        assert_eq!(
            result.outputs().iter().map(|output| output.occurrences() as u64).sum::<u64>(),
            in_a_first_layer
        );
    };

    let [adss, feldman] = [Scheme::Adss, Scheme::Feldman].map(|scheme| {
        let layers = (0..LAYERS).map(|depth| LayerSpec::new(depth.to_string(), 4)).collect();
        let trial =
            Trial::new(Threshold::new(K).unwrap(), layers, |spec| spec.scheme = scheme).unwrap();
        let clients: Vec<_> = clients
            .iter()
            .map(|values| Measurement::new(trial.task(), values, b"").unwrap())
            .collect();
        let reports = pool.install(|| trial.reports(&clients, &[], 1).unwrap());
        (trial, reports)
    });
    let ours =
        |(trial, reports): &(Trial, Vec<u8>)| {
            let mut aggregator = Aggregator::new(trial.task());
            aggregator.add(reports).unwrap();
            let rows: Vec<_> = aggregator.finish().unwrap().rows().map(Result::unwrap).collect();
            assert_eq!(rows.len(), expected.len());
            assert!(rows.iter().all(|row| expected
                [&row.value.iter().map(String::as_str).collect::<Vec<_>>()[..]]
                == row.count));
        };
    let [adss, feldman, theirs] =
        race(3, [&mut || ours(&adss), &mut || ours(&feldman), &mut theirs]);
    row("8 layers, 50,000 reports, ADSS", adss, "star-constellation", theirs);
    row("8 layers, 50,000 reports, Feldman", feldman, "star-constellation", theirs);
}
