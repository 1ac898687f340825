use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::terminal::escape;

/// A longer cell overflows, so that one huge value does not push every row off the screen.
const WIDEST: usize = 64;

/// A small table for a terminal.
pub struct Grid {
    columns: Columns,
    rows: Vec<Vec<String>>,
}

/// Columns aligned by display width. Every row is fitted before any is written.
pub struct Columns {
    text_columns: usize,
    widths: Vec<usize>,
}

impl Grid {
    /// `text_columns` is as in [`Columns::new`].
    pub fn new(text_columns: usize, header: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut grid = Self { columns: Columns::new(text_columns), rows: Vec::new() };
        grid.push(header);
        grid
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let row: Vec<_> = cells.into_iter().map(|cell| cell.as_ref().to_owned()).collect();
        self.columns.fit(&row);
        self.rows.push(row);
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.rows.iter().try_for_each(|row| self.columns.write(out, row))
    }
}

impl Columns {
    /// The first `text_columns` are aligned left, and the rest, being numbers, right.
    pub fn new(text_columns: usize) -> Self {
        Self { text_columns, widths: Vec::new() }
    }

    pub fn fit(&mut self, row: &[String]) {
        self.widths.resize(self.widths.len().max(row.len()), 0);
        for (width, cell) in self.widths.iter_mut().zip(row) {
            *width = escape(cell).width().min(WIDEST).max(*width);
        }
    }

    pub fn write(&self, out: &mut dyn Write, row: &[String]) -> io::Result<()> {
        let pad = |(column, cell): (usize, &String)| {
            let cell = escape(cell);
            let padding = " ".repeat(self.widths[column].saturating_sub(cell.width()));
            if column < self.text_columns { cell + &padding } else { padding + &cell }
        };
        writeln!(
            out,
            "{}",
            row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end()
        )
    }
}
