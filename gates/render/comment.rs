//! What the queue says on a pull request.

use landgate_common::model::change::number;
use landgate_common::model::ids::CommitId;
use landgate_common::model::verdict::Verdict;

use super::markdown::{fenced, inert};
use super::{verdicts, words};
use crate::report::ChangeReport;

const MOST_LISTED: usize = 20;
const MOST_CHECKS: usize = 4;

pub fn landed(commit: CommitId, url: &str) -> String {
    format!("**Landed** as [{}]({url}).", commit.short())
}

pub fn landed_in_part(head: CommitId, commit: CommitId, url: &str) -> String {
    let (head, commit) = (head.short(), commit.short());
    format!("**Landed** up to {head} as [{commit}]({url}). What was pushed since has not landed.")
}

/// `sigil` is what the forge writes before a pull request's number.
pub fn held_back(entry: &ChangeReport, sigil: char) -> String {
    let reference =
        |id: &String| number(id).map_or_else(|| inert(id), |number| format!("{sigil}{number}"));
    let partners: Vec<String> =
        entry.with.iter().flatten().take(MOST_LISTED).map(reference).collect();
    let what = match (entry.verdict, partners.is_empty()) {
        (Verdict::Conflict, true) => "conflicts with the base",
        (Verdict::Conflict, false) => "conflicts with",
        (Verdict::Fail, true) => "fails when it lands",
        (Verdict::Fail, false) => "fails together with",
        (_, true) => "could not be measured",
        (_, false) => "could not be measured together with",
    };
    let sentence = format!("**Held back:** {} {what} {}", entry.head.short(), partners.join(", "));
    let mut blocks = vec![format!("{}.", sentence.trim_end())];
    blocks.extend((!entry.conflicts.is_empty()).then(|| listed(&entry.conflicts)));
    for check in
        entry.checks.iter().filter(|check| check.verdict != Verdict::Pass).take(MOST_CHECKS)
    {
        blocks.push(inert(&verdicts::ending(check)));
        let failing = check.tests.iter().map(|tests| &tests.new).filter(|new| !new.is_empty());
        blocks.extend(failing.map(|new| listed(new)));
    }
    blocks.join("\n\n")
}

fn listed(items: &[String]) -> String {
    let lines = items.iter().map(|item| item.replace('\n', "\\n")).collect();
    fenced("text", &words::first_lines(lines, MOST_LISTED))
}
