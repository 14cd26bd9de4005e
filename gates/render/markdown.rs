//! Markdown for a comment or a job summary.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use landgate_common::model::change::label;

use super::text;
use super::view::{Line, Row, Tone, View};
use crate::report::Report;

/// With these, the whole stays under the 65,536 characters that GitHub allows a comment.
const MOST_TABLE_BYTES: usize = 26_000;
const MOST_DETAIL_BYTES: usize = 20_000;
const MOST_BLOCK_BYTES: usize = 6_000;
const MOST_NOTES: usize = 10;
/// Past this a graph shows nothing, and forges refuse to draw it.
const MOST_EDGES: usize = 150;

/// Keeps a mention, a reference or a link from being one, and shows as nothing.
const JOINER: char = '\u{2060}';

/// With no `view`, the run ended in an error.
pub fn document(report: &Report, view: Option<&View>) -> String {
    let answer = view.map_or("not measured", |view| &view.answer);
    let mut blocks = vec![format!("### landgate {}: {}", report.command, inert(answer))];
    if let Some(error) = &report.error {
        blocks.push(fenced("text", &error.message));
        blocks.push(format!("**Remedy:** {}", inert(&error.remedy)));
    }
    let notes = report.notes.iter().take(MOST_NOTES).map(|note| ("note", note.clone()));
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

/// Users' text, as one line in which nothing is markup, HTML, a link, a mention or a reference.
pub fn inert(raw: &str) -> String {
    let characters: Vec<char> = text::inert(raw).chars().collect();
    let mut safe = String::new();
    for (at, &character) in characters.iter().enumerate() {
        let is_word = |at: Option<usize>| {
            at.and_then(|at| characters.get(at)).is_some_and(|c| c.is_alphanumeric())
        };
        let (follows_word, precedes_word) = (is_word(at.checked_sub(1)), is_word(Some(at + 1)));
        let precedes_space = characters.get(at + 1).is_none_or(|next| *next == ' ');
        match character {
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            '_' if follows_word && precedes_word => safe.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '{' | '}' => {
                safe.extend(['\\', character])
            }
            // At the start of a line these open a block, or one of GitLab's quick actions.
            '#' | '-' | '+' | '=' | '/' if at == 0 => safe.extend([JOINER, character]),
            _ => safe.push(character),
        }
        let is_sigil = matches!(character, '@' | '#' | '!' | '%' | '&' | '~' | '$' | ':');
        if (is_sigil && !precedes_space) || safe.ends_with("www") {
            safe.push(JOINER);
        }
    }
    safe
}

/// A pull request's number stays a reference, since that is what it is.
pub fn change(label: &str) -> String {
    let is_number = label.strip_prefix('#').is_some_and(|number| number.parse::<u64>().is_ok());
    if is_number { label.to_owned() } else { inert(label) }
}

/// A block that nothing in `content` can close.
pub fn fenced(language: &str, content: &str) -> String {
    let kept = &content[..content.floor_char_boundary(MOST_BLOCK_BYTES)];
    let line = |line: &str| line.split('\t').map(text::inert).collect::<Vec<_>>().join("\t") + "\n";
    let lines: String = kept.split_terminator('\n').map(line).collect();
    let fence = "`".repeat(lines.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    let rest =
        if kept.len() < content.len() { "\n\nThat is cut short; `--json` has it all." } else { "" };
    format!("{fence}{language}\n{lines}{fence}{rest}")
}

fn facts(facts: &[(&str, String)]) -> String {
    let item = |(label, value): &(&str, String)| match *label {
        "" => format!("  {}", inert(value)),
        _ => format!("- **{label}** {}", inert(value)),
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
        Line::Text(text) => Some(inert(text)),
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

/// A line for changes that conflict either way round; an arrow from one that must not land first.
fn graph(report: &Report) -> String {
    let places: BTreeMap<&str, usize> =
        report.changes.iter().map(|change| change.id.as_str()).zip(0..).collect();
    let mut edges = BTreeSet::new();
    for (first, change) in report.changes.iter().enumerate() {
        let others =
            change.dirties.iter().flatten().filter_map(|other| places.get(other.id.as_str()));
        edges.extend(others.map(|&then| (first, then)));
    }
    let is_mutual = |(first, then): (usize, usize)| edges.contains(&(then, first));
    let distinct: Vec<_> =
        edges.iter().copied().filter(|&edge| edge.0 < edge.1 || !is_mutual(edge)).collect();
    if distinct.is_empty() {
        return String::new();
    }

    let shown = &distinct[..distinct.len().min(MOST_EDGES)];
    let mut graph = "```mermaid\ngraph LR\n".to_owned();
    for place in shown.iter().flat_map(|&(first, then)| [first, then]).collect::<BTreeSet<_>>() {
        // Mermaid's own escape is a character's number between `#` and `;`.
        let escape = |c: char| {
            if c.is_alphanumeric() { c.to_string() } else { format!("#{};", u32::from(c)) }
        };
        let name: String =
            text::inert(&label(&report.changes[place].id)).chars().take(24).map(escape).collect();
        _ = writeln!(graph, "  c{place}[\"{name}\"]");
    }
    for &(first, then) in shown {
        _ = writeln!(
            graph,
            "  c{first} {} c{then}",
            if is_mutual((first, then)) { "---" } else { "-->" }
        );
    }
    graph.push_str("```");
    if shown.len() < distinct.len() {
        _ = write!(graph, "\n\nThe graph shows {MOST_EDGES} of {} conflicts.", distinct.len());
    }
    graph
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text() {
        for (raw, safe) in [
            ("test_one: exited 1", "test_one: exited 1"),
            ("@all fixes #5 and !6", "@·all fixes #·5 and !·6"),
            ("[a](http://b) www.c", "\\[a\\](http:·//b) www·.c"),
            ("<img> *a* _b_ `c` | &lt;", "&lt;img&gt; \\*a\\* \\_b\\_ \\`c\\` \\| &amp;·lt;"),
            ("/merge\n/close \u{1b}[2J", "·/merge\\\\n/close \\\\u\\{1b\\}\\[2J"),
        ] {
            assert_eq!(inert(raw).replace(JOINER, "·"), safe);
        }
    }

    #[test]
    fn a_block_cannot_be_closed_from_inside() {
        assert_eq!(fenced("text", "````\n@all"), "`````text\n````\n@all\n`````");
    }
}
