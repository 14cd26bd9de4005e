//! Text for a terminal: the answer first, aligned rows, and the next command last.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use landgate_common::Error;
use textwrap::core::display_width;

use super::view::{Fact, Line, Row, Tone, View};
use super::wrap::Width;
use crate::args::OutputArgs;

/// A list's first items, unless `--verbose` asks for all.
const LISTED: usize = 12;
/// A longer label pushes its own row aside, and not every row.
const WIDEST_LABEL: usize = 32;
const INDENT: &str = "      ";

pub fn view(view: &View, output: &OutputArgs, width: Width) -> String {
    let style = style_of(view.tone).bold();
    let mut text = format!("{style}{}{style:#}\n", width.wrap(&inert(&view.answer), 0));
    if output.quiet {
        return text;
    }
    let plain_fact = |Fact { label, text, may_wrap }: &Fact| {
        fact(label, Tone::Plain, text, if *may_wrap { width } else { Width::ENDLESS })
    };
    text.extend(view.setting.iter().map(plain_fact));
    text.push('\n');

    let widest = |width: fn(&Row) -> usize| view.rows.iter().map(width).max().unwrap_or(0);
    let label_width = widest(|row| display_width(&inert(&row.label))).min(WIDEST_LABEL);
    let status_width = widest(|row| row.status.len());
    for row in &view.rows {
        let style = style_of(row.tone);
        let gap = if row.detail.is_empty() { 0 } else { status_width - row.status.len() + 2 };
        let label = inert(&row.label);
        let padding = label_width.saturating_sub(display_width(&label));
        let label = format!("  {label}{:padding$}  ", "");
        let column = display_width(&label) + status_width + 2;
        let detail = width.wrap(&inert(&row.detail.join("; ")), column);
        _ = writeln!(text, "{label}{style}{}{style:#}{:gap$}{detail}", row.status, "");
        text.extend(
            row.lines
                .iter()
                .flat_map(|line| below(line, output.verbose, width))
                .map(|line| line + "\n"),
        );
    }
    if !view.rows.is_empty() {
        text.push('\n');
    }
    text.extend(view.facts.iter().map(plain_fact));
    text + &fact("next", Tone::Plain, &view.next, Width::ENDLESS)
}

pub fn error(error: &Error, width: Width) -> String {
    paragraph("error", Tone::Bad, &error.message, width)
        + &paragraph("remedy", Tone::Plain, &error.remedy, width)
}

/// Several lines under one label, such as git's own words.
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
    format!("{style}{label:6}{style:#} {}\n", width.wrap(&inert(value), label.len().max(6) + 1))
}

fn below(line: &Line, in_full: bool, width: Width) -> Vec<String> {
    let indented = |text: &String| format!("{INDENT}{}", inert(text));
    match line {
        Line::Text(text) => vec![indented(text)],
        Line::Prose(text) => vec![format!("{INDENT}{}", width.wrap(&inert(text), INDENT.len()))],
        Line::List(items) if in_full || items.len() <= LISTED + 1 => {
            items.iter().map(indented).collect()
        }
        Line::List(items) => {
            let more = format!("… and {} more (--verbose lists them)", items.len() - LISTED);
            items[..LISTED].iter().chain([&more]).map(indented).collect()
        }
        Line::Quote(lines) => {
            let style = Style::new().dimmed();
            lines.iter().map(|line| format!("{INDENT}{style}| {}{style:#}", inert(line))).collect()
        }
        Line::Patch(patch) => patch.split_terminator('\n').map(patch_line).collect(),
    }
}

fn patch_line(line: &str) -> String {
    let style = match line.chars().next() {
        Some('+') => style_of(Tone::Good),
        Some('-') => style_of(Tone::Bad),
        _ => Style::new(),
    };
    let parts: Vec<String> = line.split('\t').map(inert).collect();
    format!("{style}{}{style:#}", parts.join("\t"))
}

/// Spells out what a terminal would obey, and what would reorder the text around it.
pub fn inert(text: &str) -> String {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

fn style_of(tone: Tone) -> Style {
    match tone {
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
        Tone::Warning => AnsiColor::Yellow.on_default(),
        Tone::Plain => Style::new(),
    }
}
