//! Words what the queue tells an author: one line for the commit status, and the comment.

use crate::engine::queue::comment_cache::RETRY_COMMAND;
use crate::model::machine::PUSH;
use crate::model::{
    COMMIT_CHECK, ChangeId, ChangeResult, CheckResult, CheckState, CommitId, MERGE_CHECK,
    QueueStatus, Verdict, WaitReason,
};
use crate::text::{
    escape_controls, escape_markdown, fenced, first_few, first_lines, sentence_in_markdown,
};

const MAX_LISTED: usize = 20;
const MAX_CHECKS: usize = 4;
const MAX_DESCRIPTION_CHARS: usize = 140;
/// Further back than this a place is rounded, so that a landing does not rewrite every status.
const EXACT_PLACES: usize = 5;

/// What a pull request's page is to say.
pub(super) struct Notice {
    pub status: QueueStatus,
    pub comment: String,
}

impl Notice {
    pub fn landing() -> Self {
        Self::new(CheckState::Success, "Landing", "it has passed", Vec::new())
    }

    pub fn landed(commit: CommitId, url: &str) -> Self {
        let status = status(CheckState::Success, &format!("Landed as {}", commit.short()));
        Self { status, comment: format!("**Landed** as [{}]({url}).", commit.short()) }
    }

    /// The comment for a pull request that was pushed to while `head` landed.
    pub fn landed_in_part(head: CommitId, commit: CommitId, url: &str) -> String {
        let head = head.short();
        let commit = commit.short();
        format!(
            "**Landed** up to {head} as [{commit}]({url}). What was pushed since has not landed."
        )
    }

    pub fn empty() -> Self {
        let next = vec!["Close it, or push what is missing.".to_owned()];
        Self::new(
            CheckState::Pending,
            "Waiting",
            "it lands nothing, since the base has its edits",
            next,
        )
    }

    /// `place` counts from 1, if it is known.
    pub fn in_line(place: Option<usize>) -> Self {
        let place = match place {
            None => "it is being tested, or waits for the queue's next run".to_owned(),
            Some(place @ ..=EXACT_PLACES) => format!("place {place}"),
            Some(place) => format!("among the first {}", 10_usize.pow((place - 1).ilog10() + 1)),
        };
        Self::new(CheckState::Pending, "In line", &place, Vec::new())
    }

    /// `prefix` goes before a pull request's number.
    pub fn waiting(reason: &WaitReason, prefix: char) -> Self {
        let heading = match reason {
            WaitReason::IsNotOpen | WaitReason::LacksLabel(_) => "Not in the queue",
            _ => "Waiting",
        };
        let next = reason.remedy().map(|it| format!("What to do: {}.", sentence_in_markdown(&it)));
        let mut notice =
            Self::new(CheckState::Pending, heading, &reason.to_string(), Vec::from_iter(next));
        if let WaitReason::Contains(id) | WaitReason::AwaitsParent(id) = reason {
            // The joiner that keeps a user's `#1` from being a link must not stand in this one.
            let escaped = escape_markdown(&format!(" {}", id.label()));
            notice.comment = notice.comment.replace(&escaped, &format!(" {}", refer(id, prefix)));
        }
        notice
    }

    /// `with` is `None` while the partners are not known. If the hold `is_recorded`, a comment can lift it.
    pub fn held(
        result: &ChangeResult,
        with: Option<&[ChangeId]>,
        is_recorded: bool,
        prefix: char,
    ) -> Self {
        let is_refusal = |it: &CheckResult| {
            it.log.is_none() && [MERGE_CHECK, COMMIT_CHECK, PUSH].contains(&&*it.name)
        };
        let what = match (result.verdict(), with.map(<[_]>::is_empty)) {
            (_, None | Some(true)) if result.checks.last().is_some_and(is_refusal) => {
                "has passed, and is refused"
            }
            (Verdict::Conflict, None) => "conflicts",
            (Verdict::Conflict, Some(true)) => "conflicts with the base",
            (Verdict::Conflict, Some(false)) => "conflicts with",
            (Verdict::Fail, Some(false)) => "fails together with",
            (Verdict::Fail, _) => "fails when it lands",
            (_, Some(false)) => "could not be measured together with",
            (_, _) => "could not be measured",
        };
        let sentence =
            |partners: &[String]| format!("{what} {}", first_few(partners)).trim_end().to_owned();
        let fails_alone = with.is_some_and(<[_]>::is_empty);
        let with = with.unwrap_or_default();
        let plain =
            |id: &ChangeId| id.pull().map_or_else(|| id.to_string(), |it| format!("{prefix}{it}"));
        let failed = result.checks.iter().filter(|check| check.verdict != Verdict::Pass);
        let cause =
            failed.clone().next().map(|check| format!(" ({})", check.ending())).unwrap_or_default();
        let line =
            format!("Held back: it {}{cause}", sentence(&Vec::from_iter(with.iter().map(plain))));

        let partners: Vec<String> =
            with.iter().take(MAX_LISTED).map(|id| refer(id, prefix)).collect();
        let first =
            format!("**Held back:** {} {what} {}", result.change.head.short(), partners.join(", "));
        let mut blocks = vec![format!("{}.", first.trim_end())];
        if let Some(conflict) = result.conflict() {
            blocks.push(escape_markdown(&conflict.reason));
            blocks.extend(list(&conflict.paths));
        }
        blocks.extend(failed.clone().take(MAX_CHECKS).flat_map(describe));

        let own_remedy = failed.filter_map(|check| check.remedy.as_deref()).next();
        let remedy = match (result.verdict(), own_remedy) {
            (Verdict::Conflict, _) => "rebase it onto the base, and push".to_owned(),
            (_, Some(remedy)) => sentence_in_markdown(remedy),
            _ if fails_alone => "push a fix".to_owned(),
            _ => "bring it up to date with the base, and push a fix".to_owned(),
        };
        let retry = format!(" To have it tried again as it is, comment `{RETRY_COMMAND}`.");
        blocks.push(format!("What to do: {remedy}.{}", if is_recorded { &retry } else { "" }));
        blocks.retain(|block| !block.is_empty());
        Self { status: status(CheckState::Failure, &line), comment: blocks.join("\n\n") }
    }

    fn new(state: CheckState, heading: &str, clause: &str, rest: Vec<String>) -> Self {
        let first = format!("**{heading}:** {}.", sentence_in_markdown(clause));
        let comment = [vec![first], rest].concat().join("\n\n");
        Self { status: status(state, &format!("{heading}: {clause}")), comment }
    }
}

fn status(state: CheckState, text: &str) -> QueueStatus {
    // GitHub refuses a character that takes four bytes, and every forge trims the text.
    let text = escape_controls(text).replace(|c: char| c.len_utf8() > 3, "?");
    QueueStatus {
        state,
        description: format!("{text:.MAX_DESCRIPTION_CHARS$}").trim_end().to_owned(),
    }
}

/// How a check ended, its failing tests, and the telling part of its log, in which secrets are masked already.
fn describe(check: &CheckResult) -> Vec<String> {
    let mut blocks = vec![sentence_in_markdown(&check.ending())];
    blocks.extend(check.tests.as_ref().and_then(|tests| list(&tests.new)));
    if !check.excerpt.is_empty() {
        blocks.push(fenced("text", &check.excerpt.join("\n")));
    }
    blocks
}

fn list(items: &[String]) -> Option<String> {
    let lines = items.iter().map(|item| item.replace('\n', "\\n")).collect();
    (!items.is_empty()).then(|| fenced("text", &first_lines(lines, MAX_LISTED)))
}

/// A pull request's number stays a link to it.
fn refer(id: &ChangeId, prefix: char) -> String {
    id.pull().map_or_else(|| escape_markdown(id), |number| format!("{prefix}{number}"))
}
