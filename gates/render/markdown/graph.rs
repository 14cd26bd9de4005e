//! Which changes conflict with which, drawn with Mermaid.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::render::text;
use crate::report::Report;

/// Past this a graph shows nothing, and forges refuse to draw it.
const MOST_EDGES: usize = 150;

/// A line for changes that conflict either way round; an arrow from one that must not land first.
pub fn graph(report: &Report) -> String {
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
            text::inert(&report.changes[place].label()).chars().take(24).map(escape).collect();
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
