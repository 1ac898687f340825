//! Results for a person at a terminal: a tree for each epoch, then the ledger.

use std::io::{self, Write};

use star_server::{Ledger, Row};

use super::{Findings, Grid, epoch_start};
use crate::terminal::{escape, grouped};

pub fn write(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    let Findings { task, results, .. } = findings;
    let spec = task.spec();
    let (name, threshold) = (escape(&spec.name), spec.threshold);
    if results.rows.is_empty() {
        writeln!(out, "{name}: nothing is revealed at threshold {threshold}\n")?;
    }
    let layers =
        spec.layers.iter().map(|layer| layer.name.as_str()).collect::<Vec<_>>().join(" / ");
    for rows in results.rows.chunk_by(|a, b| a.epoch == b.epoch) {
        let (epoch, start) = (rows[0].epoch, epoch_start(task, &rows[0]));
        let state = if findings.provisional.contains(&epoch) { " (provisional)" } else { "" };
        writeln!(out, "{name}: epoch {epoch}{state} from {start}, threshold {threshold}\n")?;
        let total = total(findings, rows);
        let extra = findings.extra_columns();
        let header = [&[layers.as_str(), "count", "share"], extra].concat();
        let mut tree = Tree { findings, grid: Grid::new(1, header), total };
        tree.level(rows, total, None);
        tree.grid.write(out)?;
        writeln!(out)?;
    }
    write_ledger(out, findings)
}

/// What shares are shares of: the counted and the hidden reports of these rows' epoch. With a privacy
/// budget the hidden are left out, since they are either mostly cover or outside the guarantee.
pub fn total(findings: &Findings, rows: &[Row]) -> u64 {
    let revealed: u64 = rows.iter().filter(|row| row.value.len() == 1).map(|row| row.count).sum();
    match findings.task.spec().privacy {
        Some(_) => revealed,
        None => revealed + findings.results.hidden_in(rows[0].epoch),
    }
}

struct Tree<'a> {
    findings: &'a Findings,
    grid: Grid,
    total: u64,
}

impl Tree<'_> {
    /// Adds siblings with their descendants, and then what is left of their parent's count.
    fn level(&mut self, rows: &[Row], parent_count: u64, indent: Option<&str>) {
        let Some(depth) = rows.first().map(|row| row.value.len()) else { return };
        let families: Vec<_> = rows.chunk_by(|_, next| next.value.len() > depth).collect();
        let count =
            |families: &[&[Row]]| families.iter().map(|family| family[0].count).sum::<u64>();
        let (shown, more) = families.split_at(families.len().min(self.findings.top));
        let mut remainders = vec![
            (format!("({} more)", grouped(more.len() as u64)), count(more)),
            ("(not revealed)".into(), parent_count - count(&families)),
        ];
        remainders.retain(|&(_, count)| count > 0);

        let last = shown.len() + remainders.len() - 1;
        let lines = |position: usize| match (indent, position == last) {
            (None, _) => (String::new(), String::new()),
            (Some(indent), false) => (format!("{indent}├─ "), format!("{indent}│  ")),
            (Some(indent), true) => (format!("{indent}└─ "), format!("{indent}   ")),
        };
        for (position, family) in shown.iter().enumerate() {
            let (row, (branch, below)) = (&family[0], lines(position));

            self.line(branch + &label(&row.value[depth - 1]), row.count, Some(row));
            self.level(&family[1..], row.count, Some(&below));
        }
        for (position, (label, count)) in (shown.len()..).zip(remainders) {
            self.line(lines(position).0 + &label, count, None);
        }
    }

    fn line(&mut self, label: String, count: u64, row: Option<&Row>) {
        let share = format!("{:.1}%", 100.0 * count as f64 / self.total as f64);
        let extra =
            row.into_iter().flat_map(|row| self.findings.extra_cells(row, |n| format!("{n:.2}")));
        self.grid.push([label, grouped(count), share].into_iter().chain(extra));
    }
}

/// Quotes a value that would otherwise be invisible, or pass for part of the tree.
fn label(value: &str) -> String {
    let misleading =
        value.is_empty() || value.trim() != value || value.starts_with(['(', '"', '├', '│', '└']);
    if misleading { format!("\"{value}\"") } else { value.to_owned() }
}

pub fn write_ledger(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    let Findings { task, results, .. } = findings;
    type Line = (&'static str, &'static str, fn(&Ledger) -> u64);
    const LINES: [Line; 8] = [
        ("received", "", |l| l.received),
        ("counted", "valid, in a revealed group", |l| l.counted),
        ("hidden", "in a group that was not revealed", |l| l.hidden),
        ("duplicate", "evicted: a copy, or a repeated id", |l| l.duplicate),
        ("bad_share", "evicted: not on the group's polynomial", |l| l.bad_share),
        ("bad_ciphertext", "evicted: does not decrypt", |l| l.bad_ciphertext),
        ("wrong_value", "evicted: not the group's value", |l| l.wrong_value),
        ("malformed", "evicted: undecodable, or not its tag's", |l| l.malformed),
    ];
    let layers = task.spec().layers.iter().map(|layer| layer.name.as_str());
    let mut grid = Grid::new(2, ["ledger", ""].into_iter().chain(layers));
    for (name, meaning, field) in LINES {
        let counts = results.ledger.iter().map(|ledger| grouped(field(ledger)));
        grid.push([name.to_owned(), meaning.to_owned()].into_iter().chain(counts));
    }
    grid.write(out)
}
