//! From a file's bytes to UTF-8 with `\n` line ends.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::{files, terminal};

const CHUNK: u64 = 64 << 10;
/// Stands for bytes that did not decode. It is never valid UTF-8, so the row is refused.
const UNDECODABLE: u8 = 0xff;

pub fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("give a name such as utf-8, utf-16le, windows-1252 or shift_jis")
}

pub struct Text {
    name: String,
    source: Box<dyn Read>,
    /// `None` while every byte has been ASCII, which all the likely encodings agree on.
    decoder: Option<Decoder>,
    undecoded: Vec<u8>,
    decoded: Cursor<Vec<u8>>,
    after_carriage_return: bool,
    ended: bool,
}

impl Text {
    pub fn open(path: &Path, name: &str, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let file: Box<dyn Read> =
            if files::is_dash(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let (mut start, mut source) = peek(file)?;
        if start.starts_with(&[0x1f, 0x8b]) {
            (start, source) = peek(Box::new(flate2::read::MultiGzDecoder::new(source)))?;
        }
        let marked = Encoding::for_bom(&start).map(|(encoding, _)| encoding);
        let encoding = marked.or(encoding).or_else(|| unmarked_utf_16(&start));
        let binary =
            encoding.is_none() && start.contains(&0) || start.starts_with(&[0xff, 0xfe, 0, 0]);
        if binary
            || start.starts_with(b"PK\x03\x04")
            || start.starts_with(&[0xd0, 0xcf, 0x11, 0xe0])
        {
            return Err(io::Error::other("it is not UTF-8 or UTF-16 text; save it as CSV or JSON"));
        }
        Ok(Self {
            name: name.into(),
            source,
            decoder: encoding.map(Encoding::new_decoder_with_bom_removal),
            undecoded: Vec::new(),
            decoded: Cursor::default(),
            after_carriage_return: false,
            ended: false,
        })
    }

    fn refill(&mut self) -> io::Result<()> {
        self.ended = self.source.by_ref().take(CHUNK).read_to_end(&mut self.undecoded)? == 0;
        let bytes = std::mem::take(&mut self.undecoded);
        let ascii = Encoding::ascii_valid_up_to(&bytes);
        let mut text = match &mut self.decoder {
            Some(decoder) => decode(decoder, &bytes, self.ended),
            // The guess waits until it has a whole chunk from the first other byte on.
            None if ascii > 0 || bytes.is_empty() => {
                (self.undecoded, self.ended) =
                    (bytes[ascii..].to_vec(), self.ended && ascii == bytes.len());
                bytes[..ascii].to_vec()
            }
            None => {
                let encoding = guess(&bytes, self.ended)?;
                if encoding != UTF_8 {
                    terminal::note(format_args!(
                        "{}: reading it as windows-1252; --encoding chooses another",
                        self.name
                    ));
                }
                decode(
                    self.decoder.insert(encoding.new_decoder_without_bom_handling()),
                    &bytes,
                    self.ended,
                )
            }
        };
        text.retain_mut(|byte| {
            let second_half = self.after_carriage_return && *byte == b'\n';
            self.after_carriage_return = *byte == b'\r';
            if *byte == b'\r' {
                *byte = b'\n';
            }
            !second_half
        });
        self.decoded = Cursor::new(text);
        Ok(())
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.decoded.read(buffer)? {
                0 if !self.ended && !buffer.is_empty() => self.refill()?,
                read => return Ok(read),
            }
        }
    }
}

/// The first bytes, and the stream with them put back.
fn peek(mut source: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    source.by_ref().take(1024).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(source))))
}

/// Any table has ASCII in it, and UTF-16 puts a zero byte on one side of each such character.
fn unmarked_utf_16(start: &[u8]) -> Option<&'static Encoding> {
    let zeros = |side: usize| start.iter().skip(side).step_by(2).filter(|&&byte| byte == 0).count();
    let dominates =
        |side: usize| zeros(side) > 8 * zeros(1 - side) && 20 * zeros(side) >= start.len();
    [(1, UTF_16LE), (0, UTF_16BE)]
        .into_iter()
        .find(|&(side, _)| dominates(side))
        .map(|(_, encoding)| encoding)
}

/// Tells UTF-8, perhaps damaged, from Windows-1252. Other legacy encodings are not guessed at.
fn guess(bytes: &[u8], ended: bool) -> io::Result<&'static Encoding> {
    let cut_short = |error: std::str::Utf8Error| error.error_len().is_none() && !ended;
    if str::from_utf8(bytes).map_or_else(cut_short, |_| true) {
        return Ok(UTF_8);
    }
    let (mut multibyte, mut invalid) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        multibyte += chunk.valid().chars().filter(|character| !character.is_ascii()).count();
        invalid += chunk.invalid().len();
    }
    // Western words have an accent here and there. Other scripts have long runs of high bytes.
    let in_runs: usize = bytes.split(u8::is_ascii).map(<[u8]>::len).filter(|&run| run > 2).sum();
    let high = bytes.iter().filter(|byte| !byte.is_ascii()).count();
    let unassigned = bytes.iter().any(|byte| [0x81, 0x8d, 0x8f, 0x90, 0x9d].contains(byte));
    match () {
        () if multibyte >= invalid => Ok(UTF_8),
        () if 100 * multibyte <= invalid && 4 * in_runs <= high && !unassigned => Ok(WINDOWS_1252),
        () => Err(io::Error::other(
            "it is not UTF-8, and its encoding is not clear; name it, as in --encoding windows-1252",
        )),
    }
}

fn decode(decoder: &mut Decoder, mut bytes: &[u8], last: bool) -> Vec<u8> {
    let (mut text, mut buffer) = (Vec::with_capacity(bytes.len()), [0; 8192]);
    loop {
        let (result, read, written) =
            decoder.decode_to_utf8_without_replacement(bytes, &mut buffer, last);
        text.extend_from_slice(&buffer[..written]);
        bytes = &bytes[read..];
        match result {
            DecoderResult::InputEmpty => return text,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(..) => text.push(UNDECODABLE),
        }
    }
}

/// A line that cannot be read.
pub struct BadLine {
    pub problem: &'static str,
    /// Then it may start a quoted cell, and the next lines may not be rows.
    pub has_odd_quotes: bool,
}

/// Reads a line without its end. `Ok(None)` is the end of the text.
pub fn read_line(text: &mut impl io::BufRead) -> io::Result<Option<Result<String, BadLine>>> {
    let mut line = Vec::new();
    let mut read_piece = |line: &mut Vec<u8>| {
        line.clear();
        io::BufRead::read_until(&mut text.take(super::LONGEST_ROW as u64), b'\n', line)
    };
    let is_odd = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
    if read_piece(&mut line)? == 0 {
        return Ok(None);
    }
    if line.pop_if(|last| *last == b'\n').is_none() && line.len() == super::LONGEST_ROW {
        let mut has_odd_quotes = is_odd(&line);
        while !line.ends_with(b"\n") && read_piece(&mut line)? > 0 {
            has_odd_quotes ^= is_odd(&line);
        }
        let problem = "the line is over 1 MiB long; shorten it";
        return Ok(Some(Err(BadLine { problem, has_odd_quotes })));
    }
    let line = match String::from_utf8(line) {
        Ok(line) => line,
        Err(error) => {
            let problem = "the line is not text in the file's encoding; name that with --encoding";
            return Ok(Some(Err(BadLine { problem, has_odd_quotes: is_odd(error.as_bytes()) })));
        }
    };
    // Joined files keep their byte-order marks, and DOS ends a file with Ctrl-Z.
    Ok(Some(Ok(match line.strip_prefix('\u{feff}') {
        Some(rest) => rest.into(),
        None if line == "\u{1a}" => String::new(),
        None => line,
    })))
}
