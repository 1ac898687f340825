//! JSON Lines and JSON arrays. An item is an object, an array of cells, or a single value.
//!
//! Numbers keep their spelling, and `null` is the empty value.

use std::borrow::Cow;
use std::io::{self, BufRead};

use anyhow::{Result, bail};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{LONGEST_ROW, Place, Visit, header, text};

#[derive(Clone, Copy)]
pub enum Form {
    /// One item a line.
    Lines,
    /// Objects one after another, each over several lines.
    Sequence,
    /// One array of items.
    Array,
}

impl Form {
    /// `None` for text that only starts as JSON does, such as a header `[id],[name]`.
    pub fn of(sample: &[u8]) -> Option<Self> {
        let sample = sample.trim_ascii();
        let start = *sample.first().filter(|start| matches!(start, b'[' | b'{'))?;
        let mut lines = sample.split(|&byte| byte == b'\n');
        let whole = serde_json::from_slice::<serde::de::IgnoredAny>(lines.next()?);
        match (whole, start) {
            (Ok(_), b'{') => Some(Self::Lines),
            (Ok(_), _) if lines.next().is_some() => Some(Self::Lines),
            (Err(error), b'{') if error.is_eof() => Some(Self::Sequence),
            (Err(_), b'{')
                if matches!(
                    serde_json::Deserializer::from_slice(sample).into_iter().next(),
                    Some(Ok(serde::de::IgnoredAny))
                ) =>
            {
                Some(Self::Sequence)
            }
            (Err(error), _)
                if !error.is_eof() && !sample.starts_with(b"[{") && !sample.starts_with(b"{\"") =>
            {
                None
            }
            (_, b'{') => Some(Self::Lines),
            _ => Some(Self::Array),
        }
    }

    /// The keys of the first item, in order, or a name for its one value.
    pub fn first_keys(self, sample: &[u8]) -> Vec<String> {
        let mut keys = Vec::new();
        let _ = self.for_each_item(sample, &mut |_, item| {
            keys = match item.as_deref().map(serde_json::from_str::<Members>) {
                Ok(Ok(Members(names, _))) => names,
                _ => vec!["value".into()],
            };
            false
        });
        keys
    }

    pub fn read(
        self,
        text: impl BufRead,
        wanted: &[&str],
        names: Option<&[&str]>,
        visit: Visit,
    ) -> Result<()> {
        let given = names
            .map(|names| anyhow::Ok((names.len(), header::positions(names, wanted)?)))
            .transpose()?;
        let mut reader = Items { wanted, columns: given };
        self.for_each_item(text, &mut |place, item| match item
            .as_deref()
            .map_err(String::clone)
            .and_then(|i| reader.cells(i))
        {
            Ok(None) => true,
            Ok(Some(cells)) => {
                visit(place, Ok(&cells.iter().map(|cell| cell.trim()).collect::<Vec<_>>()))
            }
            Err(problem) => visit(place, Err(problem)),
        })
    }

    fn for_each_item(
        self,
        mut text: impl BufRead,
        each: &mut dyn FnMut(Place, Result<String, String>) -> bool,
    ) -> Result<()> {
        if let Self::Lines = self {
            for number in 1.. {
                match text::read_line(&mut text)? {
                    Some(Ok(line)) if line.trim().is_empty() => {}
                    Some(line) => {
                        if !each(Place::Line(number), line.map_err(|bad| bad.problem.into())) {
                            break;
                        }
                    }
                    None => break,
                }
            }
            return Ok(());
        }
        let in_array = matches!(self, Self::Array) && take_if(&mut text, b'[')?;
        let mut closed = in_array && take_if(&mut text, b']')?;
        let mut number = 0;
        while !closed && peek(&mut text)?.is_some() {
            number += 1;
            let Some(item) = cut_item(&mut text)? else {
                bail!("item {number} is cut short, or is over 1 MiB")
            };
            let item = String::from_utf8(item).map_err(|_| {
                "it is not text in the file's encoding; name that with --encoding".into()
            });
            if !each(Place::Item(number), item) {
                return Ok(());
            }
            let separated = in_array && take_if(&mut text, b',')?;
            closed = in_array && take_if(&mut text, b']')?;
            if in_array && !separated && !closed {
                break;
            }
        }
        if in_array != closed || peek(&mut text)?.is_some() {
            bail!(
                "the JSON array is broken after item {number}; check its commas and its closing bracket"
            );
        }
        Ok(())
    }
}

/// The next byte that is not white space.
fn peek(text: &mut impl BufRead) -> io::Result<Option<u8>> {
    loop {
        match text.fill_buf()?.first().copied() {
            Some(byte) if byte.is_ascii_whitespace() => text.consume(1),
            next => return Ok(next),
        }
    }
}

fn take_if(text: &mut impl BufRead, wanted: u8) -> io::Result<bool> {
    let found = peek(text)? == Some(wanted);
    text.consume(usize::from(found));
    Ok(found)
}

/// The bytes of the next value, by its brackets alone, so that a bad item spoils only itself.
fn cut_item(text: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let (mut item, mut depth, mut in_string, mut escaped) = (Vec::new(), 0usize, false, false);
    while let Some(&byte) = text.fill_buf()?.first().filter(|_| item.len() < LONGEST_ROW) {
        if !in_string
            && depth == 0
            && !item.is_empty()
            && matches!(byte, b',' | b']' | b'}' | b'{' | b'[')
        {
            return Ok(Some(item));
        }
        item.push(byte);
        text.consume(1);
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string && depth <= 1 => return Ok(Some(item)),
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
    }
    Ok(None)
}

struct Items<'a> {
    wanted: &'a [&'a str],
    /// For items that are arrays: their length, and where the wanted cells are.
    columns: Option<(usize, Vec<usize>)>,
}

impl Items<'_> {
    /// `None` for the first of several arrays, which is their header.
    fn cells<'i>(&mut self, item: &'i str) -> Result<Option<Vec<Cow<'i, str>>>, String> {
        let invalid = |error: serde_json::Error| {
            format!("it is not valid JSON, from column {}; correct it", error.column())
        };
        let value: &RawValue = serde_json::from_str(item).map_err(invalid)?;
        let locate = |names: &[Cow<str>]| -> Result<Vec<usize>, String> {
            let missing = |name| format!("it has no {name:?}; add that, or check the column names");
            self.wanted
                .iter()
                .map(|&name| header::position(names, name)?.ok_or_else(|| missing(name)))
                .collect()
        };
        let (values, positions) = match value.get().as_bytes()[0] {
            b'{' => {
                let Members(keys, values) = serde_json::from_str(item).map_err(invalid)?;
                (values, locate(&keys.into_iter().map(Cow::from).collect::<Vec<_>>())?)
            }
            b'[' => {
                let values: Vec<&RawValue> = serde_json::from_str(item).map_err(invalid)?;
                match &self.columns {
                    Some((len, positions)) if *len == values.len() => (values, positions.clone()),
                    Some((len, _)) => {
                        return Err(format!(
                            "it has {} cells, but the table has {len}; correct it",
                            values.len()
                        ));
                    }
                    None => {
                        let names: Vec<_> =
                            values.iter().map(|value| cell(value)).collect::<Result<_, _>>()?;
                        let no_header = |_| "it is not a header with the wanted names; name the cells with --columns";
                        self.columns = Some((names.len(), locate(&names).map_err(no_header)?));
                        return Ok(None);
                    }
                }
            }
            _ if self.wanted.len() == 1 => (vec![value], vec![0]),
            _ => {
                return Err(
                    "it is one value, but several columns are wanted; write an object".into()
                );
            }
        };
        positions
            .into_iter()
            .map(|position| cell(values[position]))
            .collect::<Result<_, _>>()
            .map(Some)
    }
}

fn cell(value: &RawValue) -> Result<Cow<'_, str>, String> {
    match value.get().as_bytes()[0] {
        b'"' => serde_json::from_str(value.get())
            .map(Cow::Owned)
            .map_err(|_| "a string is not valid Unicode; correct it".into()),
        b'{' | b'[' => Err("a wanted cell is an object or an array; flatten it to text".into()),
        b'n' => Ok("".into()),
        _ => Ok(value.get().into()),
    }
}

/// An object's keys and values in order, with any repeats, which a map would hide.
struct Members<'a>(Vec<String>, Vec<&'a RawValue>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new(), Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry()? {
            self.0.push(key);
            self.1.push(value);
        }
        Ok(self)
    }
}
