//! What a command has to say, before it has a format. Its strings are raw: renderers escape them.

use std::collections::HashMap;

use landgate_common::model::verdict::{Outcome, Verdict};

use super::words;
use crate::report::Report;

pub struct View {
    pub answer: String,
    pub tone: Tone,
    /// What was measured against.
    pub setting: Vec<Fact>,
    pub rows: Vec<Row>,
    /// Below the rows.
    pub facts: Vec<Fact>,
    /// A command for a shell.
    pub next: String,
}

pub struct Fact {
    /// Empty if it goes on from the one before.
    pub label: &'static str,
    pub text: String,
    pub may_wrap: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Good,
    Bad,
    Warning,
    Plain,
}

pub struct Row {
    pub label: String,
    pub status: &'static str,
    pub tone: Tone,
    /// Phrases for the rest of the line.
    pub detail: Vec<String>,
    pub lines: Vec<Line>,
}

/// What stands below a row.
pub enum Line {
    /// It may hold a path, and stays whole.
    Text(String),
    Prose(String),
    /// One item to a line, and cut short if it is long.
    List(Vec<String>),
    /// A program's own words.
    Quote(Vec<String>),
    Patch(String),
}

impl View {
    /// `answer` is its clauses, the main one first.
    pub fn new(report: &Report, answer: Vec<String>, mut rows: Vec<Row>, next: String) -> Self {
        let titles: HashMap<String, &String> = (report.changes.iter())
            .filter_map(|change| Some((change.label(), change.title.as_ref()?)))
            .collect();
        for row in &mut rows {
            row.detail.splice(..0, titles.get(&row.label).map(|title| words::title(title)));
        }
        let tone = match report.outcome {
            Outcome::Pass => Tone::Good,
            Outcome::Finding => Tone::Bad,
            Outcome::Conflict | Outcome::Unmeasured => Tone::Warning,
        };
        let setting = base_line(report).map(|line| Fact::prose("base", line)).into_iter().collect();
        Self { answer: answer.join("; "), tone, setting, rows, facts: Vec::new(), next }
    }
}

impl Fact {
    pub fn prose(label: &'static str, text: String) -> Self {
        Self { label, text, may_wrap: true }
    }

    /// It holds a path or a command, which must be fit to copy.
    pub fn exact(label: &'static str, text: String) -> Self {
        Self { label, text, may_wrap: false }
    }
}

impl Row {
    pub fn new(label: String, status: &'static str, tone: Tone) -> Self {
        Self { label, status, tone, detail: Vec::new(), lines: Vec::new() }
    }
}

fn base_line(report: &Report) -> Option<String> {
    let base = report.base.as_ref()?;
    let verdict = match base.verdict {
        Verdict::Pass => " (passes)",
        Verdict::Fail => " (fails)",
        Verdict::Unmeasured => " (not measured)",
        Verdict::Conflict | Verdict::Skipped => "",
    };
    let changes = words::count(report.changes.len(), "change", "changes");
    Some(format!(
        "{} {}{verdict}, {changes}, {}",
        words::short_ref(&base.name),
        base.commit.short(),
        report.method?
    ))
}
