//! Chooses the few lines of a log that say why a check failed.
//!
//! Most tools end with a summary or a usage text, so the cause is looked for from the top. Nothing but what is
//! shown depends on the choice.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anstream::adapter::strip_str;

use crate::text::log_end;

const MAX_LINES: usize = 12;
const MAX_COLUMNS: usize = 200;
const MAX_BYTES: usize = 700;
/// A failure is looked for in this much of a log's beginning.
const SEARCHED_BYTES: u64 = 32 << 20;
/// A longer line is read as several.
const LINE_BYTES: u64 = 4096;
/// A line that merely speaks of an error may be harmless, so this many of the log's last lines follow it.
const LAST_LINES: usize = 3;

/// The keys of TAP's blocks that say nothing about the cause, and the remarks of Rust's test harness.
const BOOKKEEPING: [&str; 10] = [
    "duration_ms:",
    "failureType:",
    "type: '",
    "error: |-",
    "stack: |-",
    "operator:",
    "generatedMessage:",
    "code: 'ERR_",
    "# Subtest:",
    "note: run with `RUST_BACKTRACE",
];

/// Some lines around one that tells of a failure.
struct Passage {
    lines: Vec<String>,
}

/// The lines of a log, each with its end, and without colours. No line takes much memory.
pub struct LogLines(BufReader<io::Take<File>>);

impl LogLines {
    pub fn open(log: &Path) -> io::Result<Self> {
        Self::first(u64::MAX, log)
    }

    fn first(bytes: u64, log: &Path) -> io::Result<Self> {
        Ok(Self(BufReader::new(File::open(log)?.take(bytes))))
    }
}

impl Iterator for LogLines {
    type Item = io::Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut bytes = Vec::new();
        match self.0.by_ref().take(LINE_BYTES).read_until(b'\n', &mut bytes) {
            Ok(0) => None,
            Ok(_) => Some(Ok(strip_str(&String::from_utf8_lossy(&bytes)).to_string())),
            Err(error) => Some(Err(error)),
        }
    }
}

/// Counts the [`LogLines`] before the one that tells of the first failure. If none does, that is the last.
pub fn line_of_failure(log: &Path) -> io::Result<usize> {
    let mut error = None;
    let mut last = 0;
    for (number, line) in LogLines::first(SEARCHED_BYTES, log)?.enumerate() {
        let Some(line) = tidied(&line?) else { continue };
        if lead_to_failed_test(&line).is_some() {
            return Ok(number);
        } else if tells_of_error(&line) {
            error.get_or_insert(number);
        }
        last = number;
    }
    Ok(error.unwrap_or(last))
}

/// The lines around the first failure in `log`. If it names none, they are its last.
pub fn around_first_failure(log: &Path) -> io::Result<Vec<String>> {
    let mut before: VecDeque<String> = VecDeque::new();
    let mut failed_test: Option<Passage> = None;
    let mut error: Option<Passage> = None;
    for line in LogLines::first(SEARCHED_BYTES, log)? {
        if failed_test.as_ref().is_some_and(Passage::is_full) {
            break;
        }
        let Some(line) = tidied(&line?) else { continue };
        if failed_test.is_none() {
            failed_test = lead_to_failed_test(&line).map(|lead| Passage::after(&before, lead));
        }
        if error.is_none() && tells_of_error(&line) {
            error = Some(Passage::after(&before, 3));
        }
        for passage in failed_test.iter_mut().chain(&mut error).filter(|it| !it.is_full()) {
            passage.lines.push(line.clone());
        }
        before.push_back(line);
        if before.len() > MAX_LINES {
            before.pop_front();
        }
    }

    Ok(match (failed_test, error) {
        (Some(test), Some(error)) if test.is_of_crashed_file() => within(MAX_BYTES, error.lines),
        (Some(test), _) => within(MAX_BYTES, test.lines),
        (None, Some(error)) => {
            let mut lines = within(MAX_BYTES * 3 / 4, error.lines);
            let end = last_lines(log)?;
            let mut end = end[end.len().saturating_sub(LAST_LINES)..].to_vec();
            end.retain(|line| !lines.contains(line));
            let end = within(MAX_BYTES / 4, end);
            if !end.is_empty() {
                lines.push("…".to_owned());
                lines.extend(end);
            }
            lines
        }
        (None, None) => last_lines(log)?,
    })
}

/// The end of `log`, which is where a check that hung or was killed had got to.
pub fn last_lines(log: &Path) -> io::Result<Vec<String>> {
    let text = log_end(log, LINE_BYTES)?;
    let backwards = text.split('\n').rev().filter_map(tidied).take(MAX_LINES).collect();
    Ok(within(MAX_BYTES, backwards).into_iter().rev().collect())
}

/// At most `most` lines of what a JUnit file says of one failure. The first is always the runner's own message.
pub(super) fn of_message(message: &str, most: usize) -> Vec<String> {
    let all: Vec<String> = message.lines().filter_map(tidied).collect();
    // pytest lists the whole test, or the whole chain of imports, before it says what went wrong.
    let error_at = all.iter().position(|line| is_pytest_error(line));
    let rest = all.iter().skip(error_at.map_or(1, |at| at.saturating_sub(1)));
    let mut lines: Vec<&str> = Vec::new();
    for line in all.first().into_iter().chain(rest) {
        // Most runners say the message again at the start of the body.
        let said = line.strip_prefix("E ").unwrap_or(line).trim_start();
        if lines.len() < most && line != "E" && !lines.contains(&said) {
            lines.push(line.trim_start());
        }
    }
    let place = all.iter().rfind(|line| !line.starts_with(' ') && line.contains(".py:"));
    if let Some(place) = place.filter(|it| error_at.is_some() && !lines.contains(&it.as_str())) {
        lines.truncate(most - 1);
        lines.push(place);
    }
    lines.into_iter().map(str::to_owned).collect()
}

impl Passage {
    /// Begins with the last `lead` of the lines `before`.
    fn after(before: &VecDeque<String>, lead: usize) -> Self {
        Self { lines: before.iter().skip(before.len().saturating_sub(lead)).cloned().collect() }
    }

    fn is_full(&self) -> bool {
        // After this line, Cargo goes on to the next file of tests.
        let ends_report = |line: &String| line.starts_with("error: test failed, to rerun");
        self.lines.len() >= MAX_LINES || self.lines.last().is_some_and(ends_report)
    }

    /// Node reports a file that does not load as one failed test, and has printed the cause before that.
    fn is_of_crashed_file(&self) -> bool {
        self.lines.iter().take(6).any(|line| line.ends_with("'test failed'"))
    }
}

/// If a test runner reports a failed test with `line`, this tells how many lines before it belong to the report.
fn lead_to_failed_test(line: &str) -> Option<usize> {
    let text = line.trim_start();
    let is_mochas = text.strip_suffix(" failing").is_some_and(|it| it.parse::<u32>().is_ok());
    let is_taps = text.starts_with("not ok ") && !text.contains("# TODO");
    if is_pytest_error(line) || text.starts_with("--- FAIL") {
        Some(3)
    } else if is_mochas
        || is_taps
        || ["FAIL  ", "FAIL: ", "✖ "].iter().any(|start| text.starts_with(start))
        || (text.starts_with("● ") && text != "● Console")
        || [" panicked at ", "<<< FAILURE!", "<<< ERROR!"].iter().any(|it| text.contains(it))
    {
        // ESLint ends with a count of problems, which has the same mark as Node's failed tests.
        (!text.contains(" problem")).then_some(0)
    } else {
        None
    }
}

fn is_pytest_error(line: &str) -> bool {
    line.starts_with("E   ")
}

/// Whether `line` is worded as compilers, interpreters and package managers word their errors.
fn tells_of_error(line: &str) -> bool {
    let starts = ["error", "ERROR", "[ERROR]", "fatal", "npm error", "npm ERR!", "ERR_PNPM"];
    starts.iter().any(|start| line.trim_start().starts_with(start))
        || [": error", ": fatal error", "Error: ", "Error [", "Exception: "]
            .iter()
            .any(|part| line.contains(part))
}

/// The line as it is shown, unless it is not worth its room.
fn tidied(line: &str) -> Option<String> {
    // A progress bar overwrites itself after each carriage return.
    let line = line.trim_end().rsplit('\r').next().unwrap_or_default();
    let text = line.trim_start();
    let is_foreign_frame = text.contains("node:")
        && (text.contains("node:internal/") || text.contains("(node:"))
        || (text.trim_start_matches(['#', ' ']).starts_with("at ")
            && (text.contains("node_modules/") || text.ends_with("(<anonymous>)")));
    if ["", "---", "...", "npm error", "npm ERR!"].contains(&text)
        || BOOKKEEPING.iter().any(|start| text.starts_with(start))
        || (is_foreign_frame && !text.contains("Warning"))
    {
        return None;
    }
    Some(line.replace('\t', "    ").chars().take(MAX_COLUMNS).collect())
}

/// Keeps as many of the first `lines` as fit in `room` bytes.
fn within(mut room: usize, lines: Vec<String>) -> Vec<String> {
    let mut kept = Vec::new();
    for line in lines {
        let Some(left) = room.checked_sub(line.len()) else { break };
        room = left;
        kept.push(line);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The excerpt of a log that has `middle` between many lines of passing tests and a long summary.
    fn excerpt(middle: &str) -> String {
        let log = tempfile::NamedTempFile::new().unwrap();
        let text = ["passed\n".repeat(500), middle.to_owned(), "\nsummary".repeat(50)].concat();
        std::fs::write(&log, text).unwrap();
        around_first_failure(log.path()).unwrap().join("\n")
    }

    #[test]
    fn each_runners_first_failure_is_found_behind_a_harmless_error() {
        for report in [
            " FAIL  a.test.js > adds\nAssertionError: two is not three",
            "FAIL a.test.js\n  ● sums › adds\n\n    two is not three",
            "  1 failing\n\n  1) sums adds:\n     two is not three",
            "    a_test.go:7: two is not three\n--- FAIL: TestAdds (0.00s)",
            "thread 'adds' panicked at src/lib.rs:4:5:\n\u{1b}[31mtwo is not three\u{1b}[0m",
            "[ERROR] ShopTest.adds -- Time elapsed: 0.1 s <<< FAILURE!\ntwo is not three",
        ] {
            let found = excerpt(&format!("Error: harmless\n{}{report}", "passed\n".repeat(20)));
            assert!(found.contains("two is not three") && !found.contains("harmless"), "{found}");
        }
    }

    #[test]
    fn cargos_report_ends_before_the_next_file_of_tests() {
        let report =
            "thread 'adds' panicked at a.rs:4:5:\nerror: test failed, to rerun pass `--lib`";
        assert_eq!(excerpt(&format!("{report}\n  Running b.rs\ntest other ... ok")), report);
    }

    #[test]
    fn an_error_comes_with_the_end_and_any_other_log_gives_only_that() {
        let found = excerpt(&format!("a.c:3:1: error: no type\n{}", "more\n".repeat(20)));
        assert!(found.contains("no type") && found.ends_with("…\nsummary\nsummary\nsummary"));
        assert_eq!(excerpt("nothing telling"), ["summary"; MAX_LINES].join("\n"));
    }

    #[test]
    fn it_stays_short_however_long_the_lines_are() {
        let long = format!("error: {}\n", "é".repeat(10_000));
        assert!((1..=MAX_BYTES + 2 * MAX_LINES).contains(&excerpt(&long.repeat(30)).len()));
    }
}
