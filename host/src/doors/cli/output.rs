//! Writing to the terminal. A step's text stays text: it can move no cursor, and hide nothing.

use std::fmt::Write as _;
use std::io::{ErrorKind, IsTerminal, Write};

use console::{measure_text_width, pad_str, style};
use serde::Serialize;
use stepwell::{Error, Result};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a command's result. `text` must have passed all foreign text through [`safe`].
    pub fn result(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let text = if self.json { json(value) } else { text() };
        if text.is_empty() { Ok(()) } else { write(format!("{}\n", text.trim_end_matches('\n')).as_bytes()) }
    }

    /// Whether a person is there to answer a question.
    pub fn can_ask(self) -> bool {
        !self.json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    pub fn error(self, error: &Error) {
        if self.json {
            let _nowhere_to_report = self.result(&serde_json::json!({ "error": error }), String::new);
            return;
        }
        for error in [error].into_iter().chain(&error.more) {
            let label = style(format!("error[{}]:", error.code)).for_stderr().red().bold();
            note(&format!("{label} {}", safe(&error.message)));
            if let Some(hint) = &error.hint {
                note(&format!("  {} {}", style("hint:").for_stderr().cyan(), safe(hint)));
            }
        }
    }
}

pub fn write(mut bytes: &[u8]) -> Result<()> {
    copy(&mut bytes)
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn copy(source: &mut impl std::io::Read) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match std::io::copy(source, &mut stdout).and_then(|_| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(super::fault(cause).at("cannot write the result"))
        }
        _ => Ok(()),
    }
}

/// A line of progress, or of advice.
pub fn note(line: &str) {
    let _nowhere_to_report = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Controls, and the characters that reorder or hide text.
fn is_unsafe(c: char) -> bool {
    let hidden = matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    hidden || (c.is_control() && !matches!(c, '\n' | '\t'))
}

/// Spells out unsafe characters as JSON would.
pub fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((at, c)) = rest.char_indices().find(|(_, c)| is_unsafe(*c)) {
        shown.push_str(&rest[..at]);
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _infallible = write!(shown, "\\u{unit:04x}");
        }
        rest = &rest[at + c.len_utf8()..];
    }
    shown + rest
}

/// As [`safe`], for a place that has room for one line.
pub fn one_line(text: &str) -> String {
    safe(text).replace('\n', "\\n").replace('\t', "\\t")
}

fn json(value: &impl Serialize) -> String {
    safe(&serde_json::to_string(value).expect("results have only string keys"))
}

/// Lines up cells in columns.
pub fn columns(header: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header = header.into_iter().map(|title| style(title).dim().to_string()).collect();
    let rows: Vec<Vec<String>> = [header].into_iter().chain(rows).collect();
    let widths: Vec<usize> = (0..rows[0].len())
        .map(|at| rows.iter().map(|row| measure_text_width(&row[at])).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| pad_str(cell, *width, console::Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    columns(header.map(String::from).into(), rows.into_iter().map(Vec::from))
}

pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Reads a line from the terminal without showing it.
pub fn ask_hidden(prompt: &str) -> std::io::Result<String> {
    let terminal = console::Term::stderr();
    terminal.write_str(prompt)?;
    terminal.read_secure_line()
}

/// Asks a question that has no default.
pub async fn confirm(question: &str) -> Option<bool> {
    write!(std::io::stderr(), "{question} [y/n] ").ok()?;
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok()).await.ok()??;
    match line.trim().to_lowercase().as_str() {
        "y" | "yes" => Some(true),
        "n" | "no" => Some(false),
        _ => None,
    }
}
