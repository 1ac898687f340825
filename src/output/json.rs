use std::io::{self, Write};

use serde::Serialize;
use star_protocol::Epoch;
use star_protocol::privacy::Estimate;
use star_server::{Ledger, Row};

use super::{Findings, Statistics, epoch_start, text_or_hex};
use crate::terminal::is_unsafe;

#[derive(Serialize)]
pub(super) struct Document<'a> {
    task: &'a str,
    threshold: usize,
    layers: Vec<&'a str>,
    revealed: Vec<Revealed<'a>>,
    ledger: &'a [Ledger],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    provisional_epochs: &'a [Epoch],
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted_rows: Option<usize>,
}

#[derive(Serialize)]
struct Place<'a> {
    epoch: Epoch,
    epoch_start: String,
    value: &'a [String],
}

#[derive(Serialize)]
struct Revealed<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    count: u64,
    #[serde(flatten)]
    estimate: Option<Estimate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    aux: Option<&'a Statistics>,
}

#[derive(Serialize)]
struct Aux<'a> {
    #[serde(flatten)]
    place: &'a Place<'a>,
    aux: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    aux_hex: Option<String>,
}

pub fn write(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    write_pretty(out, &document(findings))
}

pub(super) fn document(findings: &Findings) -> Document<'_> {
    let Findings { task, results, .. } = findings;
    let spec = task.spec();
    Document {
        task: &spec.name,
        threshold: spec.threshold.get(),
        layers: spec.layers.iter().map(|layer| layer.name.as_str()).collect(),
        revealed: findings.shown().map(|row| revealed(findings, row)).collect(),
        ledger: &results.ledger,
        provisional_epochs: &findings.provisional,
        omitted_rows: findings.omitted(),
    }
}

pub fn write_lines(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    findings.shown().try_for_each(|row| write_compact(out, &revealed(findings, row)))
}

pub fn write_aux(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    for row in &findings.results.rows {
        let place = &revealed(findings, row).place;
        for (aux, aux_hex) in row.aux.iter().map(|aux| text_or_hex(aux)) {
            write_compact(out, &Aux { place, aux, aux_hex })?;
        }
    }
    Ok(())
}

pub fn write_compact(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    write_safely(out, &serde_json::to_string(value)?)
}

pub fn write_pretty(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    write_safely(out, &serde_json::to_string_pretty(value)?)
}

fn revealed<'a>(findings: &'a Findings, row: &'a Row) -> Revealed<'a> {
    let place = Place {
        epoch: row.epoch,
        epoch_start: epoch_start(&findings.task, row),
        value: &row.value,
    };
    Revealed {
        place,
        count: row.count,
        estimate: findings.estimate(row),
        aux: findings.statistics_of(row),
    }
}

/// JSON must escape only the first 32 characters. Others can drive a terminal too.
fn write_safely(out: &mut dyn Write, json: &str) -> io::Result<()> {
    let mut written = 0;
    for (at, character) in json.char_indices().filter(|&(_, c)| c > ' ' && is_unsafe(c)) {
        write!(out, "{}\\u{:04x}", &json[written..at], u32::from(character))?;
        written = at + character.len_utf8();
    }
    writeln!(out, "{}", &json[written..])
}
