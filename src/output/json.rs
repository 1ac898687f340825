use std::io::{self, Write};

use serde::Serialize;
use star_protocol::{Epoch, Task};
use star_server::{Ledger, Row};

use super::{Findings, epoch_start, text_or_hex};
use crate::terminal::is_unsafe;

#[derive(Serialize)]
struct Document<'a> {
    task: &'a str,
    threshold: usize,
    layers: Vec<&'a str>,
    revealed: Vec<Revealed<'a>>,
    ledger: &'a [Ledger],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    provisional_epochs: &'a [Epoch],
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
    let Findings { task, results, .. } = findings;
    let spec = task.spec();
    let document = Document {
        task: &spec.name,
        threshold: spec.threshold.get(),
        layers: spec.layers.iter().map(|layer| layer.name.as_str()).collect(),
        revealed: results.rows.iter().map(|row| revealed(task, row)).collect(),
        ledger: &results.ledger,
        provisional_epochs: &findings.provisional,
    };
    write_pretty(out, &document)
}

pub fn write_lines(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    let Findings { task, results, .. } = findings;
    results
        .rows
        .iter()
        .try_for_each(|row| write_safely(out, &serde_json::to_string(&revealed(task, row))?))
}

pub fn write_aux(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    let Findings { task, results, .. } = findings;
    for row in &results.rows {
        let place = &revealed(task, row).place;
        for (aux, aux_hex) in row.aux.iter().map(|aux| text_or_hex(aux)) {
            write_safely(out, &serde_json::to_string(&Aux { place, aux, aux_hex })?)?;
        }
    }
    Ok(())
}

pub fn write_pretty(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    write_safely(out, &serde_json::to_string_pretty(value)?)
}

fn revealed<'a>(task: &Task, row: &'a Row) -> Revealed<'a> {
    let place = Place { epoch: row.epoch, epoch_start: epoch_start(task, row), value: &row.value };
    Revealed { place, count: row.count }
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
