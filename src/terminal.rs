//! Messages, progress, and making untrusted text safe to show.

use std::fmt::{Display, Write as _};
use std::io::Write as _;
use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes one line to standard error.
pub fn say(message: impl Display) {
    let line = escape(&message.to_string());
    // A closed standard error is no reason to stop.
    BARS.suspend(|| drop(writeln!(std::io::stderr(), "{line}")));
}

pub fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

pub fn note(message: impl Display) {
    say(format_args!("note: {message}"));
}

/// A bar on standard error if that is a terminal, and nothing otherwise. It clears when dropped.
pub fn progress(activity: &'static str, steps: Option<u64>) -> ProgressBar {
    let (bar, template) = match steps {
        Some(steps) => (ProgressBar::new(steps), "{prefix} {wide_bar} {percent}%, {eta} left"),
        None => (ProgressBar::no_length(), "{prefix} {human_pos} {spinner}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    BARS.add(bar.with_style(style).with_prefix(activity).with_finish(ProgressFinish::AndClear))
}

/// Whether a character can move a terminal's cursor, reorder the text around it, or hide.
pub fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
}

/// Spells out the characters that [`is_unsafe`] names.
pub fn escape(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut escaped, character| {
        match is_unsafe(character) {
            true => _ = write!(escaped, "{}", character.escape_default()),
            false => escaped.push(character),
        }
        escaped
    })
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 report`, `2,000 reports`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}
