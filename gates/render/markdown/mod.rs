//! Markdown for a comment or a job summary.

mod escape;
mod graph;

pub use escape::{fenced, inert};

use self::graph::graph;
use super::text;
use super::view::{Fact, Line, Row, Tone, View};
use crate::report::Report;

/// With these, the whole stays under the 65,536 characters that GitHub allows a comment.
const MOST_TABLE_BYTES: usize = 26_000;
const MOST_DETAIL_BYTES: usize = 20_000;
const MOST_NOTES: usize = 10;

/// With no `view`, the run ended in an error.
pub fn document(report: &Report, view: Option<&View>) -> String {
    let answer = view.map_or("not measured", |view| &view.answer);
    let mut blocks = vec![format!("### landgate {}: {}", report.command, inert(answer))];
    if let Some(error) = &report.error {
        blocks.push(fenced("text", &error.message));
        blocks.push(format!("**Remedy:** {}", inert(&error.remedy)));
    }
    let notes = report.notes.iter().take(MOST_NOTES).map(|note| Fact::prose("note", note.clone()));
    let notes = facts(&notes.collect::<Vec<_>>());
    match view {
        Some(view) => blocks.extend([
            facts(&view.setting),
            table(&view.rows),
            graph(report),
            details(&view.rows),
            facts(&view.facts),
            notes,
            format!("Next:\n\n{}", fenced("sh", &view.next)),
        ]),
        None => blocks.push(notes),
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

/// A pull request's number stays a reference, since that is what it is.
fn change(label: &str) -> String {
    let is_number = label.strip_prefix('#').is_some_and(|number| number.parse::<u64>().is_ok());
    if is_number { label.to_owned() } else { inert(label) }
}

fn facts(facts: &[Fact]) -> String {
    let item = |Fact { label, text, .. }: &Fact| match *label {
        "" => format!("  {}", inert(text)),
        _ => format!("- **{label}** {}", inert(text)),
    };
    facts.iter().map(item).collect::<Vec<_>>().join("\n")
}

fn table(rows: &[Row]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let line = |row: &Row| {
        let emphasis = if row.tone == Tone::Bad { "**" } else { "" };
        format!(
            "| {} | {emphasis}{}{emphasis} | {} |",
            change(&row.label),
            row.status,
            inert(&row.detail.join("; "))
        )
    };
    format!(
        "| | Result | Detail |\n|---|---|---|\n{}",
        within(MOST_TABLE_BYTES, rows.iter().map(line), "\n")
    )
}

fn details(rows: &[Row]) -> String {
    let block = |line: &Line| match line {
        Line::Text(text) | Line::Prose(text) => Some(inert(text)),
        Line::List(lines) | Line::Quote(lines) if lines.is_empty() => None,
        Line::List(lines) | Line::Quote(lines) => Some(fenced(
            "text",
            &lines.iter().map(|line| text::inert(line) + "\n").collect::<String>(),
        )),
        Line::Patch(patch) => Some(fenced("diff", patch)),
    };
    let folded = rows.iter().filter_map(|row| {
        let blocks: Vec<String> = row.lines.iter().filter_map(block).collect();
        let open = if row.tone == Tone::Bad { " open" } else { "" };
        // Markdown is read again only after a blank line.
        let summary = format!(
            "<details{open}><summary>\n\n{} {}\n\n</summary>",
            change(&row.label),
            row.status
        );
        (!blocks.is_empty()).then(|| format!("{summary}\n\n{}\n\n</details>", blocks.join("\n\n")))
    });
    within(MOST_DETAIL_BYTES, folded, "\n\n")
}

/// As many whole `parts` as fit, and how many did not.
fn within(mut room: usize, parts: impl Iterator<Item = String>, separator: &str) -> String {
    let mut parts: Vec<String> = parts.collect();
    let fitting =
        parts.iter().map_while(|part| room.checked_sub(part.len()).map(|left| room = left)).count();
    let left_out = parts.split_off(fitting).len();
    let rest = if left_out > 0 {
        format!("\n\n… and {left_out} more; `--json` has them all.")
    } else {
        String::new()
    };
    parts.join(separator) + &rest
}
