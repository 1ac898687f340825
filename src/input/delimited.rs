//! Splitting text into records and cells.
//!
//! CSV crates let a quote that is never closed swallow the rest of the file without a word, and
//! do not split on runs of spaces.

use std::io::{self, BufRead};

use super::{LONGEST_ROW, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Separator {
    Character(char),
    /// Any run of spaces.
    Spaces,
    /// Each line is one cell.
    None,
}

impl Separator {
    pub const USUAL: [Self; 4] =
        [Self::Character('\t'), Self::Character(','), Self::Character(';'), Self::Character('|')];

    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Ok(match text {
            "comma" => Self::Character(','),
            "semicolon" => Self::Character(';'),
            "tab" | "\\t" => Self::Character('\t'),
            "space" | " " => Self::Spaces,
            "none" => Self::None,
            _ => {
                let character = text.parse().ok().filter(|c| !matches!(c, '"' | '\n' | '\r'));
                Self::Character(
                    character.ok_or("give comma, semicolon, tab, space, none, or one character")?,
                )
            }
        })
    }

    /// Splits off an unquoted cell. `None` for the rest means that the line has ended.
    fn split(self, text: &str) -> (&str, Option<&str>) {
        let halves = match self {
            Self::Character(character) => text.split_once(character),
            Self::Spaces => {
                text.split_once(' ').filter(|(_, rest)| !rest.trim_start_matches(' ').is_empty())
            }
            Self::None => None,
        };
        halves.map_or((text, None), |(cell, rest)| (cell, Some(rest)))
    }
}

pub struct Record {
    /// The line that it starts on, from 1.
    pub line: u64,
    /// Its cells, trimmed, or what is wrong with it.
    pub cells: Result<Vec<String>, String>,
    /// Nothing but separators and spaces, as spreadsheets save an empty row.
    pub is_empty: bool,
    /// A later one than `line`, if a quoted cell has line breaks.
    pub last_line: u64,
    /// In a list of one value a line: where CSV would start a cell that ends on this line.
    pub quoted_from: Option<u64>,
}

pub struct Records<R> {
    text: R,
    separator: Separator,
    lines_read: u64,
    open_quote: Option<u64>,
}

impl<R: BufRead> Records<R> {
    pub fn new(text: R, separator: Separator) -> Self {
        Self { text, separator, lines_read: 0, open_quote: None }
    }

    pub fn next(&mut self) -> io::Result<Option<Record>> {
        let Some(text) = self.next_line()? else { return Ok(None) };
        let line = self.lines_read;
        let blank = |c: char| c.is_whitespace() || Separator::Character(c) == self.separator;
        let is_empty = text.as_ref().is_ok_and(|text| text.chars().all(blank));
        let quoted_from = text.as_ref().ok().and_then(|text| self.follow_quotes(text.trim()));
        let cells = match text {
            Ok(text) => self.cells(text)?,
            Err(problem) => Err(problem),
        };
        Ok(Some(Record { line, cells, is_empty, last_line: self.lines_read, quoted_from }))
    }

    fn follow_quotes(&mut self, line: &str) -> Option<u64> {
        if self.separator != Separator::None {
            return None;
        }
        if self.open_quote.is_some() && closing_quote(line, 0)? + 1 == line.len() {
            return self.open_quote.take();
        }
        let opens = line.strip_prefix('"').is_some_and(|rest| closing_quote(rest, 0).is_none());
        self.open_quote = opens.then_some(self.lines_read);
        None
    }

    fn next_line(&mut self) -> io::Result<Option<Result<String, String>>> {
        let line = text::read_line(&mut self.text)?;
        self.lines_read += u64::from(line.is_some());
        Ok(line)
    }

    fn cells(&mut self, mut text: String) -> io::Result<Result<Vec<String>, String>> {
        let unclosed =
            || Ok(Err("a quoted cell starts here and is not closed; add the missing quote".into()));
        // Lists of words have stray quotes, and never a cell of several lines.
        let may_span_lines = matches!(self.separator, Separator::Character(_));
        let (mut cells, mut start, mut searched) = (Vec::new(), 0, 0);
        loop {
            let rest = text[start..].trim_start_matches(' ');
            start = text.len() - rest.len();
            let mut cell = None;
            if let Some(inside) = rest.strip_prefix('"') {
                match closing_quote(inside, searched) {
                    Some(end) => match self.separator.split(&inside[end + 1..]) {
                        (gap, after) if gap.trim().is_empty() => {
                            cell = Some((
                                inside[..end].replace("\"\"", "\"").trim().to_owned(),
                                after,
                            ));
                        }
                        // On one line, `"Big" Apple` is plain text. Over several, rows were swallowed.
                        _ if searched > 0
                            || (may_span_lines
                                && self.separator.split(&inside[..end]).1.is_some()) =>
                        {
                            return unclosed();
                        }
                        _ => {}
                    },
                    None if may_span_lines => {
                        searched = inside.len() + 1;
                        match self.next_line()? {
                            Some(Ok(line)) if text.len() + line.len() < LONGEST_ROW => {
                                text.extend(["\n", &line])
                            }
                            Some(Err(problem)) => {
                                return Ok(Err(format!(
                                    "a quoted cell starts here and reaches line {}, where {problem}",
                                    self.lines_read
                                )));
                            }
                            _ => return unclosed(),
                        }
                        continue;
                    }
                    None => {}
                }
            }
            let (cell, after) = cell.unwrap_or_else(|| {
                let (cell, after) = self.separator.split(rest);
                (cell.trim().to_owned(), after)
            });
            cells.push(cell);
            let Some(after) = after else { return Ok(Ok(cells)) };
            (start, searched) = (text.len() - after.len(), 0);
        }
    }
}

/// The first quote at or after `from` that is not one of a pair.
fn closing_quote(text: &str, mut from: usize) -> Option<usize> {
    loop {
        let quote = from + text[from..].find('"')?;
        if !text[quote + 1..].starts_with('"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}
