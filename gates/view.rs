//! What a command has to say to a person, before it has a format. Its strings are raw, and each
//! renderer escapes them.

use std::collections::{BTreeSet, HashMap};

use landgate_common::model::{Conditions, Findings, Verdict};
use landgate_common::text::{count, short_ref};
use textwrap::core::display_width;

/// A title is cut to this many columns, to leave room on its line.
const TITLE_COLUMNS: usize = 50;
/// A table of up to this many rows is shown whole.
const SHORT_TABLE: usize = 12;
/// A longer one shows this many failures, and this many rows of each other status.
const SHOWN_FAILURES: usize = 12;
const SHOWN_OTHERS: usize = 4;

/// An answer, a table that backs it up, and what to do next.
#[derive(Default)]
pub struct View {
    /// The first line.
    pub answer: String,
    /// What the changes were merged into, if the command is about changes.
    pub base: Option<Fact>,
    /// The facts above the table.
    pub header: Vec<Fact>,
    /// The heading of the table's first column.
    pub subject: &'static str,
    pub rows: Vec<Row>,
    pub order: RowOrder,
    pub graph: ConflictGraph,
    /// The facts below the table.
    pub footer: Vec<Fact>,
    /// A command for a shell.
    pub next: String,
    /// A script that is printed as it is, in place of all the rest.
    pub script: Option<String>,
}

/// How freely the rows of a table may be sorted and folded.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum RowOrder {
    #[default]
    FindingsFirst,
    /// The rows are the steps of a plan, and keep their order unless some are folded.
    Steps,
    /// Every row is shown, in the order given.
    Fixed,
}

/// One labelled line.
pub struct Fact {
    /// The label is empty if the line continues the one before.
    pub label: &'static str,
    pub text: String,
    pub may_wrap: bool,
}

/// One row of the table.
pub struct Row {
    pub label: String,
    pub status: &'static str,
    pub tone: Tone,
    /// The first phrase is a pull request's title, in its author's words.
    pub has_title: bool,
    /// The phrases that make up the rest of the line.
    pub detail: Vec<String>,
    pub blocks: Vec<Block>,
}

/// Whether something is good news, which decides its colour and how far up it is listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Bad,
    Warning,
    Good,
    Plain,
}

impl Tone {
    /// Its class in a page.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Warning => "warning",
            Self::Good => "good",
            Self::Plain => "plain",
        }
    }
}

/// Something that stands below a row.
pub enum Block {
    /// A line that may hold a path, and is never wrapped.
    Text(String),
    Prose(String),
    /// One item to a line. A long list is cut short.
    List(Vec<String>),
    /// A program's own output.
    Quote(Vec<String>),
    Patch(String),
}

/// Which changes put which others in conflict. Only Markdown draws it.
#[derive(Default)]
pub struct ConflictGraph {
    pub labels: Vec<String>,
    /// Each edge goes from a change to one that conflicts after it, as positions in `labels`.
    pub edges: BTreeSet<(usize, usize)>,
}

impl View {
    /// `answer` holds the clauses of the first line, the main one first.
    pub fn new(answer: Vec<String>, rows: Vec<Row>, next: String) -> Self {
        Self { answer: answer.join("; "), subject: "change", rows, next, ..Self::default() }
    }

    /// Says what the rows are about, if not changes.
    pub fn listing(self, subject: &'static str) -> Self {
        Self { subject, ..self }
    }

    pub fn in_order(self, order: RowOrder) -> Self {
        Self { order, ..self }
    }

    /// Returns the rows to show, and those to fold into a count.
    pub fn table(&self, in_full: bool) -> (Vec<&Row>, Vec<&Row>) {
        let folds = !in_full && self.order != RowOrder::Fixed && self.rows.len() > SHORT_TABLE;
        let mut rows = Vec::from_iter(&self.rows);
        if folds || self.order == RowOrder::FindingsFirst {
            // Of the rows that are folded, those with nothing to say should be the first.
            let says_little = |row: &Row| folds && row.detail.len() <= usize::from(row.has_title);
            rows.sort_by_key(|row| (row.tone, says_little(row)));
        }
        let mut shown: HashMap<&str, usize> = HashMap::new();
        rows.into_iter().partition(|row| {
            let shown = shown.entry(row.status).or_default();
            *shown += 1;
            !folds || *shown <= if row.tone == Tone::Bad { SHOWN_FAILURES } else { SHOWN_OTHERS }
        })
    }

    /// Adds the base's line, and the title of each pull request to its row.
    pub fn about(mut self, findings: &Findings) -> Self {
        let changes = findings.changes.iter().map(|result| &result.change);
        let titles: HashMap<String, &String> =
            changes.filter_map(|change| Some((change.label(), change.title.as_ref()?))).collect();
        for row in &mut self.rows {
            row.has_title = titles.contains_key(&row.label);
            row.detail.splice(..0, titles.get(&row.label).map(|title| shortened(title)));
        }
        let verdict = match Verdict::of(&findings.base_checks) {
            Verdict::Pass => " (passes)",
            Verdict::Fail => " (fails)",
            Verdict::Unmeasured => " (not measured)",
            Verdict::Conflict | Verdict::Skipped => "",
        };
        let Conditions { base, method, .. } = &findings.conditions;
        let name = short_ref(&base.name);
        let commit = base.tip.commit.short();
        let changes = count(findings.changes.len(), "change", "changes");
        let line = format!("{name} {commit}{verdict}, {changes}, {method}");
        Self { base: Some(Fact::prose("base", line)), ..self }
    }

    pub fn with_header(mut self, facts: impl IntoIterator<Item = Fact>) -> Self {
        self.header.extend(facts);
        self
    }

    pub fn with_footer(mut self, facts: impl IntoIterator<Item = Fact>) -> Self {
        self.footer.extend(facts);
        self
    }
}

impl Fact {
    pub fn prose(label: &'static str, text: String) -> Self {
        Self { label, text, may_wrap: true }
    }

    /// A fact that holds a path or a command, which must be fit to copy.
    pub fn exact(label: &'static str, text: impl ToString) -> Self {
        Self { label, text: text.to_string(), may_wrap: false }
    }
}

impl Row {
    pub fn new(label: impl Into<String>, status: &'static str, tone: Tone) -> Self {
        Self {
            label: label.into(),
            status,
            tone,
            has_title: false,
            detail: Vec::new(),
            blocks: Vec::new(),
        }
    }

    pub fn with_detail(mut self, phrases: impl IntoIterator<Item = String>) -> Self {
        self.detail.extend(phrases);
        self
    }

    pub fn with_blocks(mut self, blocks: impl IntoIterator<Item = Block>) -> Self {
        self.blocks.extend(blocks);
        self
    }
}

/// Counts `rows` by their status, as in `30 more (passes: 26, conflict: 4)`.
pub fn tally(rows: &[&Row]) -> String {
    let mut counts: Vec<(&str, usize)> = Vec::new();
    for row in rows {
        match counts.iter_mut().find(|(status, _)| *status == row.status) {
            Some((_, number)) => *number += 1,
            None => counts.push((row.status, 1)),
        }
    }
    let counts =
        Vec::from_iter(counts.iter().map(|(status, number)| format!("{status}: {number}")));
    format!("{} more ({})", rows.len(), counts.join(", "))
}

fn shortened(title: &str) -> String {
    let ends = title.char_indices().map(|(start, character)| start + character.len_utf8());
    let fitting = ends.take_while(|&end| display_width(&title[..end]) <= TITLE_COLUMNS).last();
    let (shown, rest) = title.split_at(fitting.unwrap_or(0));
    format!("\"{shown}{}\"", if rest.is_empty() { "" } else { "…" })
}
