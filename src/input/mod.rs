//! Reading clients from tables as people save them, in bounded memory.
//!
//! Cells are text: trimmed, and never retyped. Whatever is skipped or guessed is said on standard
//! error, and what cannot be guessed safely is an error that names the flag to settle it.

use std::io::{BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use encoding_rs::Encoding;

use crate::files;
use crate::terminal::{self, counted};

mod count;
mod delimited;
mod header;
mod json;
pub mod lines;
mod text;

use delimited::Separator;

/// How much of a file is looked at to tell its form.
const SAMPLE: u64 = 256 << 10;
/// The longest row.
const LONGEST_ROW: usize = 1 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Options {
    /// The column that says how many clients a row stands for
    #[arg(long, value_name = "COLUMN")]
    count_column: Option<String>,
    /// The file has no header, and these are the names of all its columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with = "no_header")]
    columns: Vec<String>,
    /// The file has no header; its columns are the layers, then any count, then any auxiliary data
    #[arg(long)]
    no_header: bool,
    /// What separates cells: comma, semicolon, tab, space, none, or a character [default: detect]
    #[arg(long, value_name = "NAME", value_parser = Separator::parse)]
    separator: Option<Separator>,
    /// The text's encoding, such as shift_jis [default: detect UTF-8, UTF-16 or windows-1252]
    #[arg(long, value_name = "NAME", value_parser = text::encoding)]
    encoding: Option<&'static Encoding>,
    /// Skip rows that cannot be used, and say how many
    #[arg(long)]
    skip_invalid: bool,
}

impl Options {
    pub fn any_given(&self) -> bool {
        let Self { count_column, columns, no_header, separator, encoding, skip_invalid } = self;
        count_column.is_some()
            || !columns.is_empty()
            || *no_header
            || separator.is_some()
            || encoding.is_some()
            || *skip_invalid
    }
}

/// `count` clients with the same values.
pub struct Row<'a> {
    pub values: &'a [&'a str],
    pub count: u64,
    pub aux: &'a str,
}

/// Why a row was not taken.
pub enum Rejection {
    /// The row's fault, and its fix. `--skip-invalid` goes on.
    Invalid(String),
    Fatal(anyhow::Error),
}

impl From<anyhow::Error> for Rejection {
    fn from(error: anyhow::Error) -> Self {
        Self::Fatal(error)
    }
}

/// Where a row is.
#[derive(Clone, Copy)]
pub enum Place {
    Line(u64),
    /// The first and the last.
    Lines(u64, u64),
    Item(u64),
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Lines(first, last) => write!(f, "lines {first} to {last}"),
            Self::Item(item) => write!(f, "item {item}"),
        }
    }
}

/// Takes a row's wanted cells, or what is wrong with the row. `false` means stop.
type Visit<'a> = &'a mut dyn FnMut(Place, Result<&[&str], String>) -> bool;

/// An open input.
pub struct Source<'a> {
    name: String,
    options: &'a Options,
    sample: Vec<u8>,
    rest: text::Text,
}

impl<'a> Source<'a> {
    pub fn open(path: &Path, options: &'a Options) -> Result<Self> {
        let name = files::input_name(path);
        let open = || {
            let (mut rest, mut sample) =
                (text::Text::open(path, &name, options.encoding)?, Vec::new());
            rest.by_ref().take(SAMPLE).read_to_end(&mut sample)?;
            std::io::Result::Ok((sample, rest))
        };
        let (sample, rest) = open().with_context(|| format!("cannot read {name}"))?;
        if sample.trim_ascii().is_empty() && (sample.len() as u64) < SAMPLE {
            bail!("{name} is empty; give a table with a header and one client a row");
        }
        Ok(Self { name, options, sample, rest })
    }

    /// The name of the first column that does not hold counts.
    pub fn first_column(&self) -> Result<String> {
        self.other_columns(&[]).into_iter().next().ok_or_else(|| anyhow!("{}: its first row is not clearly a header; name the columns to report with --layers, and add --no-header if it has none", self.name))
    }

    /// The names of the columns that do not hold counts, and are not among `taken`.
    pub fn other_columns(&self, taken: &[&str]) -> Vec<String> {
        let Options { columns, count_column, no_header, separator, .. } = self.options;
        let names = match json::Form::of(&self.sample).filter(|_| separator.is_none()) {
            _ if *no_header => Vec::from_iter(taken.is_empty().then(|| "value".into())),
            _ if !columns.is_empty() => columns.clone(),
            Some(form) => form.first_keys(&self.sample),
            None => header::plain_header(&self.sample, *separator).unwrap_or_default(),
        };
        let is_taken = |name: &str| {
            taken
                .iter()
                .copied()
                .chain(count_column.as_deref())
                .any(|taken| header::same_name(taken, name))
        };
        names
            .iter()
            .map(|name| name.trim())
            .filter(|name| !name.is_empty() && !is_taken(name))
            .map(String::from)
            .collect()
    }

    /// Calls `take` for each row, with the cells of the columns named `layers` and `aux`.
    pub fn for_each_row(
        self,
        layers: &[&str],
        aux: Option<&str>,
        mut take: impl FnMut(Row) -> Result<(), Rejection>,
    ) -> Result<()> {
        let Self { name, options, sample, rest } = self;
        let wanted: Vec<_> =
            layers.iter().copied().chain(options.count_column.as_deref()).chain(aux).collect();
        let (mut rows, mut clients, mut ends_with_total) = (0u64, 0u64, false);
        let mut take_cells = |cells: &[&str]| {
            let (values, others) = cells.split_at(layers.len());
            let count = match options.count_column {
                Some(ref column) => count::parse(others[0])
                    .map_err(|e| Rejection::Invalid(format!("in column {column:?}, {e}")))?,
                None => 1,
            };
            take(Row { values, count, aux: aux.and(others.last().copied()).unwrap_or_default() })?;
            ends_with_total = rows > 1 && count > 0 && count == clients;
            (rows, clients) = (rows + 1, clients.saturating_add(count));
            Ok(())
        };

        let (mut failure, mut skipped, mut first_skipped, mut further_lines) = (None, 0, None, 0);
        let visit: Visit = &mut |place, cells| {
            match cells.map_err(Rejection::Invalid).and_then(&mut take_cells) {
                Ok(()) => {}
                Err(Rejection::Invalid(problem)) if options.skip_invalid => {
                    skipped += 1;
                    if let Place::Lines(first, last) = place {
                        further_lines += last - first;
                    }
                    first_skipped.get_or_insert_with(|| format!("{place}: {problem}"));
                }
                Err(Rejection::Invalid(problem)) => {
                    failure = Some(anyhow!("{name}, {place}: {problem}, or pass --skip-invalid"));
                }
                Err(Rejection::Fatal(error)) => failure = Some(error),
            }
            failure.is_none()
        };
        let names: Option<Vec<&str>> = match (options.no_header, &options.columns[..]) {
            (true, _) => Some(wanted.clone()),
            (false, []) => None,
            (false, columns) => Some(columns.iter().map(String::as_str).collect()),
        };
        let all = BufReader::new(Cursor::new(&sample).chain(rest));
        let read = match json::Form::of(&sample).filter(|_| options.separator.is_none()) {
            Some(form) => form.read(all, &wanted, names.as_deref(), visit),
            None => header::find(&sample, &wanted, names.as_deref(), options.separator)
                .and_then(|table| table.read(&name, all, visit)),
        };
        if let Some(error) = failure {
            return Err(error);
        }
        read.with_context(|| name.clone())?;
        if ends_with_total {
            terminal::warn(format_args!(
                "{name}: the last row's count is the sum of the others; if it is a total, remove it"
            ));
        }
        if let Some(first) = first_skipped {
            if rows == 0 {
                bail!("{name}: every row is invalid. The first, {first}");
            }
            let lines = match further_lines {
                0 => String::new(),
                _ => format!(
                    " of {} (check for a stray quote)",
                    counted(skipped + further_lines, "line")
                ),
            };
            terminal::warn(format_args!(
                "{name}: skipped {}{lines}. The first, {first}",
                counted(skipped, "invalid row")
            ));
        }
        Ok(())
    }
}
