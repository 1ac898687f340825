//! Splitting text into records and cells.
//!
//! CSV crates let a quote that is never closed swallow the rest of the file without a word, and
//! do not split on runs of spaces.

use std::fmt;
use std::io::{self, BufRead};

use super::LONGEST_ROW;
use super::text::{self, BadLine};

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

/// As `--separator` takes it.
impl fmt::Display for Separator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Character(',') => "comma",
            Self::Character(';') => "semicolon",
            Self::Character('\t') => "tab",
            Self::Character(other) => return write!(f, "{other:?}"),
            Self::Spaces => "space",
            Self::None => "none",
        })
    }
}

pub struct Fault {
    pub line: u64,
    pub problem: String,
    /// Where the next row starts is not known, so this one cannot be skipped.
    pub is_fatal: bool,
}

pub struct Record {
    /// The line that it starts on, from 1.
    pub line: u64,
    /// Its cells, trimmed, or what is wrong with it.
    pub cells: Result<Vec<String>, Fault>,
    /// Nothing but separators and spaces, as spreadsheets save an empty row.
    pub is_empty: bool,
    /// A later one than `line`, if a quoted cell has line breaks.
    pub last_line: u64,
    /// A rival separator that would end a quoted cell on this line, and the line where that starts.
    pub quoted_by: Option<(Separator, u64)>,
}

pub struct Records<R> {
    text: R,
    separator: Separator,
    lines_read: u64,
    rivals: Vec<Rival>,
}

impl<R: BufRead> Records<R> {
    pub fn new(text: R, separator: Separator) -> Self {
        Self { text, separator, lines_read: 0, rivals: Vec::new() }
    }

    /// For a separator that may be the wrong guess: follows quotes as each usual one would.
    pub fn with_rivals(mut self) -> Self {
        let others = Separator::USUAL.into_iter().filter(|&other| other != self.separator);
        self.rivals = others.map(|separator| Rival { separator, open_since: None }).collect();
        self
    }

    pub fn next(&mut self) -> io::Result<Option<Record>> {
        let Some(text) = self.next_line()? else { return Ok(None) };
        let line = self.lines_read;
        let blank = |c: char| c.is_whitespace() || Separator::Character(c) == self.separator;
        let is_empty = text.as_ref().is_ok_and(|text| text.chars().all(blank));
        let mut quoted_by = None;
        let cells = match text {
            Ok(text) => {
                if text.contains('"') {
                    let ends = self.rivals.iter_mut().filter_map(|rival| rival.follow(&text, line));
                    // Any would do for a lone column, and a comma is the one that people expect.
                    quoted_by = ends.max_by_key(|end| end.0 == Separator::Character(','));
                }
                self.cells(text)?
            }
            Err(BadLine { problem, has_odd_quotes }) => {
                let is_fatal = has_odd_quotes && (self.may_span_lines() || !self.rivals.is_empty());
                let quote = if is_fatal { "a quoted cell may start here, and " } else { "" };
                Err(Fault { line, problem: format!("{quote}{problem}"), is_fatal })
            }
        };
        // The rivals have not seen the further lines, whose quotes are accounted for.
        if self.lines_read > line {
            quoted_by = None;
            self.rivals.iter_mut().for_each(|rival| rival.open_since = None);
        }
        Ok(Some(Record { line, cells, is_empty, last_line: self.lines_read, quoted_by }))
    }

    /// Lists of words have stray quotes, and never a cell of several lines.
    fn may_span_lines(&self) -> bool {
        matches!(self.separator, Separator::Character(_))
    }

    fn next_line(&mut self) -> io::Result<Option<Result<String, BadLine>>> {
        let line = text::read_line(&mut self.text)?;
        self.lines_read += u64::from(line.is_some());
        Ok(line)
    }

    fn cells(&mut self, mut text: String) -> io::Result<Result<Vec<String>, Fault>> {
        const UNCLOSED: &str = "is not closed; add the missing quote";
        let (may_span_lines, row_line) = (self.may_span_lines(), self.lines_read);
        let fault = |line: u64, last_line: u64, what: &str| {
            let problem = format!("a quoted cell starts here and {what}");
            Ok(Err(Fault { line, problem, is_fatal: last_line > row_line }))
        };
        let (mut cells, mut start, mut searched, mut cell_line) = (Vec::new(), 0, 0, row_line);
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
                            return fault(cell_line, self.lines_read, UNCLOSED);
                        }
                        _ => {}
                    },
                    None if may_span_lines => {
                        searched = inside.len() + 1;
                        let what = match self.next_line()? {
                            Some(Ok(line)) if text.len() + line.len() < LONGEST_ROW => {
                                text.extend(["\n", &line]);
                                continue;
                            }
                            Some(Ok(_)) => {
                                "takes its row over 1 MiB; add any missing quote, or shorten it"
                            }
                            Some(Err(bad)) => {
                                &format!("reaches line {}, where {}", self.lines_read, bad.problem)
                            }
                            None => UNCLOSED,
                        };
                        return fault(cell_line, self.lines_read, what);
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
            (start, searched, cell_line) = (text.len() - after.len(), 0, self.lines_read);
        }
    }
}

/// A separator that the file may have instead.
struct Rival {
    separator: Separator,
    open_since: Option<u64>,
}

impl Rival {
    /// If this line closes a well-formed quoted cell of several lines, the first of them.
    fn follow(&mut self, line: &str, number: u64) -> Option<(Separator, u64)> {
        if self.open_since.is_some() {
            let (gap, _) = self.separator.split(&line[closing_quote(line, 0)? + 1..]);
            if gap.trim().is_empty() {
                return Some((self.separator, self.open_since.take()?));
            }
        }
        self.open_since = self.ends_inside_quotes(line).then_some(number);
        None
    }

    fn ends_inside_quotes(&self, mut rest: &str) -> bool {
        loop {
            if let Some(inside) = rest.trim_start_matches(' ').strip_prefix('"') {
                let Some(end) = closing_quote(inside, 0) else { return true };
                rest = &inside[end + 1..];
            }
            let (_, Some(after)) = self.separator.split(rest) else { return false };
            rest = after;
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
