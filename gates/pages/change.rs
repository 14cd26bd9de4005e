//! The page of one change: where it stands, why, and its story with the way to each log.
//!
//! Its key may be on a public forge, so it shows only runs that the change was part of, and the base's failure if
//! that is what it waits for. It does not say where the logs are kept.

use std::path::Path;

use askama::Template;
use landgate_common::engine::Story;
use landgate_common::model::{ChangeStatus, CheckResult, QueueView, Verdict, WaitReason, key};
use landgate_common::text::short_ref;

use crate::queue_report::StoryLine;
use crate::queue_text;

/// The page shows this many of a change's latest events.
const SHOWN_EVENTS: usize = 200;

#[derive(Template)]
#[template(path = "change.html")]
pub(super) struct ChangePage {
    title: String,
    subtitle: String,
    status: &'static str,
    class: &'static str,
    detail: String,
    remedy: Option<String>,
    conflicts: Vec<String>,
    failures: Vec<FailedCheck>,
    /// The newest comes first.
    events: Vec<StoryEvent>,
}

/// A check that keeps the change from landing.
struct FailedCheck {
    ending: String,
    tests: Vec<String>,
    excerpt: String,
    link: Option<String>,
}

/// One line of the story.
struct StoryEvent {
    line: StoryLine,
    /// The name of each check, and the way to its log.
    logs: Vec<(String, String)>,
}

impl ChangePage {
    /// `own_path` leads from this page to itself.
    pub fn new(story: &Story, queue: Option<&QueueView>, own_path: &str) -> Self {
        let Story { base, entry, is_present, events } = story;
        let change = &entry.change;
        let link = |check: &CheckResult| {
            let log = check.log.as_ref().filter(|log| Path::new(log).exists())?;
            let anchor = if check.verdict == Verdict::Pass { "" } else { "#failure" };
            Some(format!("{own_path}&log={}{anchor}", name_of(log)))
        };

        let row = queue_text::change_row(entry);
        let mut status = row.status;
        let mut detail = row.detail.join("; ");
        let mut remedy = None;
        let live = queue.map(QueueView::live);
        let place = live.iter().flat_map(|it| &it.line).position(|it| it.change.id == change.id);
        match (&entry.status, live.as_ref().zip(place)) {
            (ChangeStatus::Waits(_), _) if !is_present => {
                status = "withdrawn";
                detail = "it has left the queue".to_owned();
            }
            (_, Some((live, place))) => {
                status = "in line";
                detail = format!("place {}; {}", place + 1, queue_text::place(&live.line[place]));
            }
            (ChangeStatus::Waits(reason), _) => remedy = reason.remedy(),
            _ => {}
        }

        let mut failures = Vec::new();
        for check in failed_checks(story, queue) {
            remedy = remedy.or(check.remedy.clone());
            failures.push(FailedCheck {
                ending: check.ending(),
                tests: check.tests.iter().flat_map(|it| it.new.iter().take(20).cloned()).collect(),
                excerpt: check.excerpt.join("\n"),
                link: link(&check),
            });
        }
        if matches!(entry.status, ChangeStatus::Held { .. }) && remedy.is_none() {
            remedy = Some("bring it up to date with the base, mend it, and push".to_owned());
        }
        let mut shown = Vec::new();
        for event in events.iter().rev().take(SHOWN_EVENTS) {
            let checks = if event.kind.run().is_some() { event.kind.checks() } else { &[] };
            let logs = checks.iter().filter_map(|it| Some((it.name.clone(), link(it)?))).collect();
            shown.extend(StoryLine::of(event).map(|line| StoryEvent { line, logs }));
        }
        Self {
            title: format!("{} {}", change.label(), change.title.as_deref().unwrap_or_default()),
            subtitle: format!("{} for {}", change.head.short(), short_ref(base)),
            status,
            class: row.tone.name(),
            detail,
            remedy,
            conflicts: entry.result().conflict().map(|it| it.paths.clone()).unwrap_or_default(),
            failures,
            events: shown,
        }
    }
}

/// Finds the check whose log has this `name` on the change's page. No address can lead to any other file.
pub(super) fn check_with_log(
    story: &Story,
    queue: Option<&QueueView>,
    name: &str,
) -> Option<CheckResult> {
    let of_runs = story.events.iter().flat_map(|event| event.kind.checks()).cloned();
    let mut checks = failed_checks(story, queue).into_iter().chain(of_runs);
    checks.find(|check| check.log.as_ref().is_some_and(|log| name_of(log) == name))
}

/// The checks for which the change is held back, or for which the base keeps it waiting.
fn failed_checks(story: &Story, queue: Option<&QueueView>) -> Vec<CheckResult> {
    let mut checks = match (&story.entry.status, queue.and_then(QueueView::base_verdict)) {
        (ChangeStatus::Waits(WaitReason::BaseDoesNotPass), Some(base)) => base.checks.clone(),
        _ => story.entry.result().checks,
    };
    checks.retain(|check| check.verdict != Verdict::Pass);
    checks
}

fn name_of(log: &str) -> String {
    format!("{:.16}", key().with(log).finish())
}
