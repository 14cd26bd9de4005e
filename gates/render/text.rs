//! Lays a view out for a terminal: the answer first, aligned rows, and the next command last.

use std::fmt::Write;
use std::os::fd::AsFd;

use anstyle::{AnsiColor, Style};
use landgate_common::Error;
use landgate_common::model::Outcome;
use landgate_common::text::escape_controls;
use textwrap::core::{Word, display_width};
use textwrap::{Options, WordSeparator, WordSplitter};

use crate::args::OutputArgs;
use crate::view::{Block, Fact, Row, Tone, View, tally};

/// A list shows this many items, unless `--verbose` asks for all.
const LISTED: usize = 12;
/// A longer label pushes its own row aside, and not every row.
const WIDEST_LABEL: usize = 32;
const INDENT: &str = "      ";
/// With less room than this beside a label, further lines start below the label.
const NARROWEST: usize = 30;
const SHORT_INDENT: usize = 4;

/// The width that prose is wrapped to. A file or a pipe has none, and keeps lines whole for `grep`.
#[derive(Clone, Copy)]
pub struct Width(Option<usize>);

pub fn view(view: &View, outcome: Outcome, output: &OutputArgs, width: Width) -> String {
    let tone = match outcome {
        Outcome::Pass => Tone::Good,
        Outcome::Finding => Tone::Bad,
        Outcome::Conflict | Outcome::Unmeasured => Tone::Warning,
    };
    let style = style_of(tone).bold();
    let mut text = format!("{style}{}{style:#}\n", width.wrap(&escape_controls(&view.answer), 0));
    if output.quiet {
        return text;
    }
    let plain_fact = |Fact { label, text, may_wrap }: &Fact| {
        fact(label, Tone::Plain, text, if *may_wrap { width } else { Width(None) })
    };
    text.extend(view.base.iter().chain(&view.header).map(plain_fact));
    text.push('\n');

    if !view.rows.is_empty() {
        text += &table(view, output.verbose, width);
        text.push('\n');
    }
    text.extend(view.footer.iter().map(plain_fact));
    text + &fact("next", Tone::Plain, &view.next, Width(None))
}

fn table(view: &View, in_full: bool, width: Width) -> String {
    let (rows, folded) = view.table(in_full);
    let has_detail = rows.iter().any(|row| !row.detail.is_empty());
    let headings = Row::new(view.subject.to_uppercase(), "RESULT", Tone::Plain)
        .with_detail(has_detail.then(|| "DETAIL".to_owned()));
    let rows = [&[&headings], &rows[..]].concat();

    let widest = |width: fn(&Row) -> usize| rows.iter().copied().map(width).max().unwrap_or(0);
    let label_width = widest(|row| display_width(&escape_controls(&row.label))).min(WIDEST_LABEL);
    let status_width = widest(|row| row.status.len());
    let mut text = String::new();
    for row in &rows {
        let style = style_of(row.tone);
        let gap = if row.detail.is_empty() { 0 } else { status_width - row.status.len() + 2 };
        let label = escape_controls(&row.label);
        let padding = label_width.saturating_sub(display_width(&label));
        let label = format!("  {label}{:padding$}  ", "");
        let column = display_width(&label) + status_width + 2;
        let detail = width.wrap(&escape_controls(&row.detail.join("; ")), column);
        _ = writeln!(text, "{label}{style}{}{style:#}{:gap$}{detail}", row.status, "");
        let lines = row.blocks.iter().flat_map(|block| lines_of(block, in_full, width));
        text.extend(lines.map(|line| line + "\n"));
    }
    if !folded.is_empty() {
        let more = format!("… and {}; --verbose lists them", tally(&folded));
        _ = writeln!(text, "  {}", width.wrap(&more, 2));
    }
    text
}

/// Puts `row` on one line, after the time.
pub fn event(time: &str, Row { label, status, tone, detail, .. }: &Row) -> String {
    let style = style_of(*tone);
    let gap = if detail.is_empty() { "" } else { ": " };
    let text = escape_controls(&format!("{label}{gap}{}", detail.join("; ")));
    format!("{time}  {style}{status:10}{style:#}  {text}\n")
}

pub fn error(error: &Error, width: Width) -> String {
    paragraph("error", Tone::Bad, &error.message, width)
        + &paragraph("remedy", Tone::Plain, &error.remedy, width)
}

/// Puts several lines, such as git's own message, under one label.
pub fn paragraph(label: &str, tone: Tone, text: &str, width: Width) -> String {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    text.lines()
        .filter(|line| !line.trim().is_empty())
        .zip(labels)
        .map(|(line, label)| fact(label, tone, line, width))
        .collect()
}

fn fact(label: &str, tone: Tone, value: &str, width: Width) -> String {
    let style = style_of(tone).bold();
    format!(
        "{style}{label:6}{style:#} {}\n",
        width.wrap(&escape_controls(value), label.len().max(6) + 1)
    )
}

fn lines_of(block: &Block, in_full: bool, width: Width) -> Vec<String> {
    let indented = |text: &String| format!("{INDENT}{}", escape_controls(text));
    match block {
        Block::Text(text) => vec![indented(text)],
        Block::Prose(text) => {
            vec![format!("{INDENT}{}", width.wrap(&escape_controls(text), INDENT.len()))]
        }
        Block::List(items) if in_full || items.len() <= LISTED + 1 => {
            items.iter().map(indented).collect()
        }
        Block::List(items) => {
            let more = format!("… and {} more (--verbose lists them)", items.len() - LISTED);
            items[..LISTED].iter().chain([&more]).map(indented).collect()
        }
        Block::Quote(lines) => {
            let style = Style::new().dimmed();
            lines
                .iter()
                .map(|line| format!("{INDENT}{style}| {}{style:#}", escape_controls(line)))
                .collect()
        }
        Block::Patch(patch) => patch.split_terminator('\n').map(patch_line).collect(),
    }
}

fn patch_line(line: &str) -> String {
    let style = match line.chars().next() {
        Some('+') => style_of(Tone::Good),
        Some('-') => style_of(Tone::Bad),
        _ => Style::new(),
    };
    let parts: Vec<String> = line.split('\t').map(escape_controls).collect();
    format!("{style}{}{style:#}", parts.join("\t"))
}

fn style_of(tone: Tone) -> Style {
    match tone {
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
        Tone::Warning => AnsiColor::Yellow.on_default(),
        Tone::Plain => Style::new(),
    }
}

impl Width {
    pub fn of(stream: impl AsFd) -> Self {
        Self(terminal_size::terminal_size_of(stream).map(|(width, _)| width.0.into()))
    }

    /// Wraps `text`, which starts at `column`, as do its further lines. A word that is too long stays whole.
    fn wrap(self, text: &str, column: usize) -> String {
        let Some(width) = self.0 else { return text.to_owned() };
        let hang = if column + NARROWEST <= width { column } else { SHORT_INDENT };
        let first = " ".repeat(column);
        let further = " ".repeat(hang);
        let options = Options::new(width)
            .initial_indent(&first)
            .subsequent_indent(&further)
            .word_separator(WordSeparator::Custom(words))
            .word_splitter(WordSplitter::NoHyphenation)
            .break_words(false);
        // With nothing after it, the first indent is left out.
        textwrap::wrap(text, options).join("\n").get(column..).unwrap_or_default().to_owned()
    }
}

/// Splits `text` at spaces, but keeps a command between backticks whole.
fn words(text: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let mut is_code = false;
    let mut ticks_left = text.matches('`').count();
    let ends_word = move |character| {
        if character == '`' {
            ticks_left -= 1;
            is_code = !is_code && ticks_left > 0;
        }
        character == ' ' && !is_code
    };
    Box::new(text.split_inclusive(ends_word).map(Word::from))
}
