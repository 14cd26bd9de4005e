//! The part of a vote that a person reads.

use landgate_common::engine::{CheckResult, Session};
use landgate_common::git::diff::FileStat;
use landgate_common::model::votes::VoterName;

use super::markdown::{fenced, inert};
use super::{files, words};
use crate::report::ChangeReport;

/// A review must fit in a comment, whatever a saved report holds.
const MOST_LISTED: usize = 40;

pub struct Review<'a> {
    pub is_veto: bool,
    pub name: Option<&'a VoterName>,
    pub message: Option<&'a str>,
    /// The checks were run by another job.
    pub is_from_report: bool,
    pub change: &'a ChangeReport,
}

impl Review<'_> {
    pub fn text(&self, session: &Session<'_>) -> String {
        let (change, base) = (self.change, &session.base);
        let kind = if self.is_veto { "Veto" } else { "Approval" };
        let by = self.name.map(|name| format!(" by {}", inert(&name.to_string())));
        let mut blocks = vec![format!("**{kind}{}** (landgate)", by.unwrap_or_default())];
        let said = self.message.into_iter().flat_map(str::lines).map(str::trim);
        blocks.extend(said.filter(|it| !it.is_empty()).map(|line| format!("> {}", inert(line))));

        let tree = change.tree.map_or("none: it conflicts".into(), |tree| format!("`{tree}`"));
        blocks.push(format!(
            "- Landing tree: {tree}\n- Head: `{}`\n- Base: {} at `{}`\n- Method: {}",
            change.head,
            inert(words::short_ref(&base.name)),
            base.tip.commit,
            session.method
        ));
        if !change.checks.is_empty() {
            let source = if self.is_from_report { ", as a saved report shows" } else { "" };
            let checks =
                words::first_lines(change.checks.iter().map(passed).collect(), MOST_LISTED);
            blocks.extend([format!("These checks pass on that tree{source}:"), checks]);
        }
        blocks.extend(change.lands.as_deref().map(lands));
        blocks.join("\n\n")
    }
}

fn passed(check: &CheckResult) -> String {
    let mut facts = Vec::new();
    facts.extend(check.tests.as_ref().map(|tests| words::count(tests.total, "test", "tests")));
    facts.push(words::duration(check.seconds));
    facts.extend(check.flaky.then(|| "flaky".to_owned()));
    format!("- {}: {}", inert(&format!("{:.80}", check.name)), facts.join(", "))
}

fn lands(stats: &[FileStat]) -> String {
    let summary = format!("It lands {}", files::size(stats));
    if stats.is_empty() {
        return summary + ".";
    }
    let lines = stats.iter().map(|file| super::text::inert(&files::line(file))).collect();
    format!("{summary}:\n\n{}", fenced("text", &words::first_lines(lines, MOST_LISTED)))
}
