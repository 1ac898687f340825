//! Writing results. Revealed values come from untrusted clients, and stay text in every format.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use star_protocol::{Epoch, Task};
use star_server::Results;

use crate::files::Output;

mod csv;
mod grid;
mod json;
mod table;

pub use grid::Grid;
pub use json::write_pretty as write_json;

/// What an aggregation has to say.
pub struct Findings {
    pub task: Task,
    pub results: Results,
    /// The epochs that still take reports.
    pub provisional: Vec<Epoch>,
}

/// The formats of commands that print one small summary.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Summary {
    #[default]
    Table,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
    Jsonl,
    Csv,
}

#[derive(clap::Args)]
pub struct Presentation {
    /// How to write the result [default: by the extension of --out, or else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the result to this file, and not to standard output
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

impl Presentation {
    pub fn open(&self) -> Result<Output> {
        Output::open(self.out.as_deref())
    }

    pub fn write(&self, out: Output, findings: &Findings) -> Result<()> {
        let format =
            self.format.or_else(|| by_extension(self.out.as_deref()?)).unwrap_or(Format::Table);
        let on_terminal = out.is_terminal();
        out.finish(|out| match format {
            Format::Table => table::write(out, findings),
            Format::Json => json::write(out, findings),
            Format::Jsonl => json::write_lines(out, findings),
            Format::Csv => csv::write(out, findings, on_terminal),
        })?;
        // These two formats hold rows alone, and evictions must not pass unseen.
        if matches!(format, Format::Jsonl | Format::Csv) {
            let _ = table::write_ledger(&mut std::io::stderr(), findings);
        }
        Ok(())
    }
}

/// One record for each report that was counted in the last layer.
pub fn write_aux(out: Output, path: &Path, findings: &Findings) -> Result<()> {
    out.finish(|out| match by_extension(path) {
        Some(Format::Csv) => csv::write_aux(out, findings),
        _ => json::write_aux(out, findings),
    })
}

/// The format that a file's extension names.
pub fn by_extension<F: ValueEnum>(path: &Path) -> Option<F> {
    F::from_str(path.extension()?.to_str()?, true).ok()
}

fn epoch_start(task: &Task, row: &star_server::Row) -> String {
    star_service::rfc3339(task.spec().epoch_length.start(row.epoch))
}

/// Auxiliary data as text if it is UTF-8, and otherwise in hex.
fn text_or_hex(aux: &[u8]) -> (Option<&str>, Option<String>) {
    str::from_utf8(aux).map_or_else(|_| (None, Some(hex::encode(aux))), |text| (Some(text), None))
}
