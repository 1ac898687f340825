//! Made-up browser telemetry: a few common values, and a long tail that must stay hidden.

use anyhow::{Result, bail};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use star_protocol::Scheme;
use star_simulator::{Corruption, Kind};

use super::Population;
use crate::args::{Layer, usage};
use crate::input::Rejection;

const CLIENTS: usize = 20_000;
const COLUMNS: [&str; 3] = ["platform", "crash", "language"];

const PLATFORMS: &[(&str, u32)] = &[
    ("Windows", 4700),
    ("Android", 2900),
    ("macOS", 1500),
    ("Linux", 860),
    ("FreeBSD", 10),
    ("Haiku", 3),
];
const CRASHES: &[(&str, u32)] = &[
    ("out of memory: JS heap", 360),
    ("GPU process: context lost", 190),
    ("null pointer in layout", 85),
    ("video decoder hang", 30),
    ("font cache assertion", 12),
    ("stack overflow in regex", 3),
];
const LANGUAGES: &[(&str, u32)] = &[
    ("en-US", 520),
    ("es-ES", 130),
    ("ja-JP", 110),
    ("de-DE", 90),
    ("pt-BR", 70),
    ("sv-SE", 9),
    ("is-IS", 1),
];

pub fn generate(layers: &[Layer], rng: &mut impl Rng) -> Result<Population> {
    let default = [COLUMNS[0], COLUMNS[1]].map(|name| Layer { name: name.into(), bytes: None });
    let layers = if layers.is_empty() { &default } else { layers };
    let column = |Layer { name, .. }: &Layer| {
        COLUMNS.iter().position(|column| column == name).ok_or_else(|| {
            usage(format!(
                "the generated data has no column {name:?}; choose from {}, or give a file",
                COLUMNS.join(", ")
            ))
        })
    };
    let columns: Vec<_> = layers.iter().map(column).collect::<Result<_>>()?;

    let mut population = Population::new("browser-crashes", layers)?;
    for _ in 0..CLIENTS {
        let mut pick = |table: &[(&'static str, u32)]| {
            table.choose_weighted(rng, |row| row.1).map(|row| row.0)
        };
        let mut row = [pick(PLATFORMS)?, pick(CRASHES)?, pick(LANGUAGES)?];
        // Some crashes name a file on the user's disk, which is what the threshold protects.
        let rare = format!("cannot load plugin-{:04x}.so", rng.random::<u16>());
        if rng.random_ratio(1, 40) {
            row[1] = &rare;
        }
        match population.push(&columns.iter().map(|&column| row[column]).collect::<Vec<_>>(), 1) {
            Ok(()) => {}
            Err(Rejection::Invalid(problem)) => bail!(problem),
            Err(Rejection::Fatal(error)) => return Err(error),
        }
    }
    Ok(population)
}

/// One in a hundred of each kind that applies.
pub fn hostile_clients(scheme: Scheme) -> Vec<Corruption> {
    let kinds =
        Kind::ALL.into_iter().filter(|&kind| scheme != Scheme::Adss || kind != Kind::Commitment);
    kinds.flat_map(|kind| Corruption::new(kind, 0.01)).collect()
}
