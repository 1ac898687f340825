use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::terminal::escape;

/// A longer cell overflows, so that one huge value does not push every row off the screen.
const WIDEST: usize = 64;

/// Columns for a terminal, aligned by display width.
pub struct Grid {
    text_columns: usize,
    rows: Vec<Vec<String>>,
}

impl Grid {
    /// The first `text_columns` are aligned left, and the rest, being numbers, right.
    pub fn new(text_columns: usize, header: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut grid = Self { text_columns, rows: Vec::new() };
        grid.push(header);
        grid
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.rows.push(cells.into_iter().map(|cell| escape(cell.as_ref())).collect());
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let width = |column| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|c: &String| c.width()).max()
        };
        let widths: Vec<_> = (0..).map_while(width).map(|width| width.min(WIDEST)).collect();
        for row in &self.rows {
            let pad = |(column, cell): (usize, &String)| {
                let padding = " ".repeat(widths[column].saturating_sub(cell.width()));
                if column < self.text_columns { cell.clone() + &padding } else { padding + cell }
            };
            writeln!(
                out,
                "{}",
                row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end()
            )?;
        }
        Ok(())
    }
}
