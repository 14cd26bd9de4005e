//! Words what the queue tells an author: one line for the commit status, and the comment.

use crate::engine::queue::comment_cache::RETRY_COMMAND;
use crate::model::machine::PUSH;
use crate::model::{
    BaseVerdict, COMMIT_CHECK, ChangeId, ChangeResult, CheckResult, CheckState, CommitId, Hold,
    MERGE_CHECK, Millis, QueueStatus, Verdict, WaitReason,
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

/// What a status says of a change in line. It is written again only when this changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    BeingTested,
    AtPlace(usize),
    AmongFirst(usize),
}

impl Standing {
    /// `place` counts from 1.
    pub fn at(place: usize) -> Self {
        if place <= EXACT_PLACES {
            return Self::AtPlace(place);
        }
        Self::AmongFirst(10_usize.pow((place - 1).ilog10() + 1))
    }
}

impl Notice {
    pub fn landing() -> Self {
        Self::new(CheckState::Success, "Landing", "it has passed", Vec::new())
    }

    pub fn landed(commit: CommitId, url: &str, resolved: &[String]) -> Self {
        let status = status(CheckState::Success, &format!("Landed as {}", commit.short()));
        let mut comment = format!("**Landed** as [{}]({url}).", commit.short());
        if let Some(paths) = list(resolved) {
            comment += &format!("\n\nThe queue has resolved its conflicts in:\n\n{paths}");
        }
        Self { status, comment }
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

    pub fn in_line(
        standing: Option<Standing>,
        behind: Option<&str>,
        lands_at: Option<Millis>,
    ) -> Self {
        let (heading, mut clause) = match standing {
            None => ("In line", "it is being tested, or waits for the queue's next run".to_owned()),
            Some(Standing::BeingTested) => {
                ("Being tested", "on the tree that it would land".to_owned())
            }
            Some(Standing::AtPlace(place)) => ("In line", format!("place {place}")),
            Some(Standing::AmongFirst(places)) => ("In line", format!("among the first {places}")),
        };
        if let Some(behind) = behind {
            clause += &format!(", behind {behind}");
        }
        // A time of day stays true without another request, as a countdown would not.
        if let Some(time) = lands_at {
            let minutes = time.div_ceil(60_000);
            clause +=
                &format!("; it should land by {:02}:{:02} UTC", minutes / 60 % 24, minutes % 60);
        }
        Self::new(CheckState::Pending, heading, &clause, Vec::new())
    }

    pub fn base_is_red(BaseVerdict { commit, checks }: &BaseVerdict) -> Self {
        let failed: Vec<&CheckResult> =
            checks.iter().filter(|it| it.verdict != Verdict::Pass).collect();
        let cause =
            failed.first().map(|check| format!(" ({})", check.ending())).unwrap_or_default();
        let reason = WaitReason::BaseDoesNotPass;
        let clause = format!("{reason} at {}, even without this change{cause}", commit.short());
        // The first line has said how the check ended.
        let mut blocks: Vec<String> =
            failed.into_iter().take(1).flat_map(describe).skip(1).collect();
        blocks.extend(what_to_do(&reason));
        Self::new(CheckState::Pending, "Waiting", &clause, blocks)
    }

    /// Has the status lead to `page`, and the comment too.
    pub fn link_to(&mut self, page: String) {
        self.comment += &format!("\n\n[Its history and whole logs]({page})");
        self.status.url = Some(page);
    }

    /// `prefix` goes before a pull request's number.
    pub fn waiting(reason: &WaitReason, prefix: char) -> Self {
        let heading = match reason {
            WaitReason::IsNotOpen | WaitReason::LacksLabel(_) => "Not in the queue",
            _ => "Waiting",
        };
        let next = Vec::from_iter(what_to_do(reason));
        let mut notice = Self::new(CheckState::Pending, heading, &reason.to_string(), next);
        let named = match reason {
            WaitReason::Contains(id) | WaitReason::AwaitsParent(id) => std::slice::from_ref(id),
            WaitReason::ConflictsAhead(rivals) => rivals,
            _ => &[],
        };
        for id in named {
            // The joiner that keeps a user's `#1` from being a link must not stand in this one.
            let escaped = escape_markdown(&format!(" {}", id.label()));
            notice.comment = notice.comment.replace(&escaped, &format!(" {}", refer(id, prefix)));
        }
        notice
    }

    /// `with` is `None` while the partners are not known. If the comment records the `hold`, another can lift it.
    pub fn held(
        result: &ChangeResult,
        with: Option<&[ChangeId]>,
        hold: Option<&Hold>,
        prefix: char,
    ) -> Self {
        let is_refusal = |it: &CheckResult| {
            it.log.is_none() && [MERGE_CHECK, COMMIT_CHECK, PUSH].contains(&&*it.name)
        };
        let what = match (result.verdict(), with.map(<[_]>::is_empty)) {
            (_, None | Some(true)) if result.checks.last().is_some_and(is_refusal) => {
                "passes its checks, but cannot be merged"
            }
            (Verdict::Conflict, None) => "conflicts",
            (Verdict::Conflict, Some(true)) => "conflicts with the base",
            (Verdict::Conflict, Some(false)) => "conflicts with",
            (Verdict::Fail, Some(false)) => "fails together with",
            (Verdict::Fail, _) => "fails once it is merged into the base",
            (_, Some(false)) => "could not be tested together with",
            (_, _) => "could not be tested",
        };
        let sentence =
            |partners: &[String]| format!("{what} {}", first_few(partners)).trim_end().to_owned();
        let fails_alone = with.is_some_and(<[_]>::is_empty);
        let with = with.unwrap_or_default();
        let failed = result.checks.iter().filter(|check| check.verdict != Verdict::Pass);
        let cause =
            failed.clone().next().map(|check| format!(" ({})", check.ending())).unwrap_or_default();
        let line = format!(
            "Held back: it {}{cause}",
            sentence(&Vec::from_iter(with.iter().map(|id| plain(id, prefix))))
        );

        let partners: Vec<String> =
            with.iter().take(MAX_LISTED).map(|id| refer(id, prefix)).collect();
        let first =
            format!("**Held back:** {} {what} {}", result.change.head.short(), partners.join(", "));
        let mut blocks = vec![format!("{}.", first.trim_end())];
        if hold.is_some_and(|hold| hold.is_repeat) {
            blocks.push("It has been tried again, and still does not pass.".to_owned());
        }
        if let Some(conflict) = result.conflict() {
            blocks.extend(list(&Vec::from_iter(conflict.reason.lines().map(str::to_owned))));
            if !conflict.paths.iter().all(|path| conflict.reason.contains(path)) {
                blocks.extend(list(&conflict.paths));
            }
            blocks.extend(conflict.resolver.iter().flat_map(|it| describe(it)));
            blocks.extend(list(&conflict.advice));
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
        blocks.push(format!("What to do: {remedy}.{}", if hold.is_some() { &retry } else { "" }));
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
        url: None,
    }
}

fn what_to_do(reason: &WaitReason) -> Option<String> {
    reason.remedy().map(|it| format!("What to do: {}.", sentence_in_markdown(&it)))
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

pub(super) fn plain(id: &ChangeId, prefix: char) -> String {
    id.pull().map_or_else(|| id.to_string(), |number| format!("{prefix}{number}"))
}

/// A pull request's number stays a link to it.
fn refer(id: &ChangeId, prefix: char) -> String {
    id.pull().map_or_else(|| escape_markdown(id), |number| format!("{prefix}{number}"))
}
