//! The end of a log, where a failure usually says what went wrong.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

const LINES: usize = 8;
const LINE_LENGTH: usize = 160;
const BYTES: u64 = 4096;

/// Nothing, if the log cannot be read: its path is shown in any case.
pub fn of(log: &str) -> Vec<String> {
    let end = read_end(log).unwrap_or_default();
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&end)).to_string();
    let lines: Vec<&str> =
        text.split(['\n', '\r']).map(str::trim_end).filter(|line| !line.is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(LINES)..];
    last.iter().map(|line| line.replace('\t', "    ").chars().take(LINE_LENGTH).collect()).collect()
}

fn read_end(log: &str) -> io::Result<Vec<u8>> {
    let mut file = File::open(log)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES)))?;
    let mut end = Vec::new();
    file.take(BYTES).read_to_end(&mut end)?;
    Ok(end)
}
