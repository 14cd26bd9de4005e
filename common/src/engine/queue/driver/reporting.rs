//! Passes the queue's news on to those who take it in batches: the forge's pages, `--json`, and the caller.

use std::collections::HashSet;
use std::path::Path;

use super::Driver;
use crate::engine::queue::notify_author::Pages;
use crate::engine::queue::outcome::QueueResult;
use crate::engine::queue::session::Session;
use crate::engine::trials::PlanToCheck;
use crate::events::Note;
use crate::model::{
    ChangeId, ChangeStatus, CheckResult, EventKind, HoldCause, Millis, QueueEntry, QueueEvent,
    QueueMode, Stop, WaitReason, Watcher,
};
use crate::process::signals;
use crate::{Error, Result};

impl Driver<'_, '_, '_> {
    /// Records that a watcher has begun, if this is one.
    pub(super) fn record_watcher(&mut self) -> Result<()> {
        let QueueMode::Watch(every) = self.setup.mode() else { return Ok(()) };
        let address = self.setup.request.pages.as_ref().map(|pages| pages.root.clone());
        if address.is_some() {
            self.setup.workspace.state.make_page_keys()?;
        }
        let watcher =
            Watcher { pid: std::process::id(), every: every.as_millis() as Millis, address };
        let base = self.base.name.clone();
        self.session.recorder.record_as_watcher(EventKind::Watching { base, watcher })
    }

    /// Tells what is new. What the forge fails to take now, it is told again later.
    pub(super) fn tell(&mut self) {
        let news = self.session.recorder.take_news();
        let told = self.tell_forge(&news, false);
        if !self.setup.mode().is_watching() {
            return;
        }
        let obstacle = self.tell_listener(&news);
        let is_retrying_a_push =
            self.evidence.refusal.is_some() && !self.line.in_order(&self.machine).is_empty();
        if !self.session.recovery.is_failing() && (obstacle.is_some() || !is_retrying_a_push) {
            self.session.recorder.set_trouble(obstacle.or(told.err()));
        }
    }

    /// Records and tells what is left when the work on this base has come to `stop`.
    pub(super) fn wind_up(&mut self, stop: &Stop, overrides_policy: bool) {
        let mut recorded = self.record_standings().and_then(|()| self.answer_submissions(false));
        let stopped = self.runs.running.values().map(PlanToCheck::stopped);
        recorded = recorded.and(self.session.recorder.record(stopped));

        let is_watching = self.setup.mode().is_watching();
        let is_last = !is_watching && matches!(stop, Stop::Done | Stop::Failed(_));
        let news = self.session.recorder.take_news();
        let told = self.tell_forge(&news, is_last);
        if is_watching {
            self.tell_listener(&news);
            if signals::signal().is_some() && !self.session.recovery.is_failing() {
                _ = signals::defer(|| self.tell_of_stop());
            }
            let was_working = !self.line.in_order(&self.machine).is_empty();
            if was_working && matches!(stop, Stop::Stale(_)) && self.session.recovery.on_overtaken()
            {
                self.setup.workspace.observer.note(Note::BaseMovesTooOften);
            }
            return;
        }
        let result = self.result(self.entries());
        self.session.result = Some(QueueResult {
            findings: self.setup.workspace.publish(result.findings),
            failure: result.failure.or(told.err()).or(recorded.err()),
            overrides_policy,
            ..result
        });
    }

    /// Has the pull requests in line say that the queue has stopped, as far as the budget of requests allows.
    fn tell_of_stop(&mut self) -> Result<()> {
        let mut entries = Vec::new();
        for (change, status) in self.line.statuses(&self.machine) {
            let is_brief = matches!(status, ChangeStatus::Waits(reason) if reason.is_brief());
            let has_landed = self
                .session
                .recorder
                .records()
                .status(change)
                .is_some_and(|it| it.commit().is_some());
            if change.pull.is_some() && is_brief && !has_landed {
                entries.push(QueueEntry::waits(change, WaitReason::QueueHasStopped));
            }
        }
        if entries.is_empty() {
            return Ok(());
        }
        self.session.recorder.decide(entries)?;
        let news = self.session.recorder.take_news();
        self.tell_forge(&news, false)
    }

    /// Unless this `is_last`, some of it may be put off.
    fn tell_forge(&mut self, news: &[QueueEvent], is_last: bool) -> Result<()> {
        if !self.setup.mode().lands() {
            return Ok(());
        }
        let line = self.line.in_order(&self.machine).into_iter().map(|it| it.id.clone()).collect();
        let Session { notifier, intake, recorder, .. } = &mut *self.session;
        let pages = Pages {
            setup: self.setup,
            base: self.base.tip.commit,
            records: recorder.records(),
            listed: &self.look.changes,
            pulls: &self.look.pulls,
            line,
            is_last,
        };
        notifier.notify(news, &pages, &mut intake.comments)
    }

    /// Gives a watcher's listener the result, if there is `news`. It returns what keeps changes waiting.
    fn tell_listener(&mut self, news: &[QueueEvent]) -> Option<Error> {
        let changed: HashSet<&ChangeId> =
            news.iter().filter_map(|it| it.kind.decides_on()).collect();
        let mut entries = self.entries();
        entries.retain(|entry| entry.status.commit().is_none() || changed.contains(entry.id()));
        let result = self.result(entries);
        if !news.is_empty() {
            self.session.recorder.listener.on_result(&result);
        }
        // What has landed is told once, and the next result is about the base that it has left.
        if !self.session.plan.steps.is_empty() {
            self.conditions.base = self.base.clone();
            if self.evidence.base_landings < self.trees.landings() {
                let red = self.machine.red_checks();
                self.evidence.of_base.retain(|check| red.contains(&check.name.as_str()));
            }
        }
        self.session.plan.steps.clear();
        self.session.plan.conditions = None;
        result.failure
    }

    /// The records of the changes that the last look has listed.
    fn entries(&self) -> Vec<QueueEntry> {
        let records = self.session.recorder.records();
        let mut entries = Vec::new();
        for change in &self.look.changes {
            let waits = ChangeStatus::Waits(WaitReason::InLine);
            let mut status = records.status(change).cloned().unwrap_or(waits);
            // The verdicts of a hold from before this run are reused ones.
            if let ChangeStatus::Held { cause: HoldCause::Checks { tree, checks }, .. } =
                &mut status
                && let Some(hold) = records.hold(&change.id)
                && hold.tree == *tree
                && !hold.is_lifted
                && hold.held_at < self.session.started
            {
                for check in checks {
                    check.cached = true;
                }
            }
            // `clean` and pruning remove a hold's logs, and leave the hold.
            if let ChangeStatus::Held { cause: HoldCause::Checks { checks, .. }, .. } = &mut status
            {
                for check in checks {
                    check.log.take_if(|log| !Path::new(log).exists());
                }
            }
            entries.push(QueueEntry::new(change, status));
        }
        entries
    }

    fn result(&self, entries: Vec<QueueEntry>) -> QueueResult {
        let mut plan = self.session.plan.clone();
        if plan.steps.is_empty() && !self.setup.mode().is_watching() {
            let is_held = |step: &QueueEntry| {
                let status = self.session.recorder.records().status(&step.change);
                self.setup.mode().lands() && matches!(status, Some(ChangeStatus::Held { .. }))
            };
            plan.steps =
                self.evidence.unlanded.iter().take_while(|it| !is_held(it)).cloned().collect();
        }
        let result = plan.result(self.conditions.clone(), entries, self.evidence.of_base.clone());
        QueueResult { failure: self.obstacle(&result), ..result }
    }

    /// The error that keeps changes waiting, when it is none of their doing.
    fn obstacle(&self, result: &QueueResult) -> Option<Error> {
        if result.plan.is_empty() && self.setup.inputs.policy.error.is_some() {
            return self.setup.inputs.policy.error.clone();
        }
        let mut is_base_broken = false;
        for QueueEntry { change, status } in &result.entries {
            match status {
                ChangeStatus::Waits(WaitReason::WorkInTheWay { problem, remedy }) => {
                    let message = format!("{} cannot land: {problem}", change.label());
                    return Some(Error::landing(message, remedy));
                }
                ChangeStatus::Waits(WaitReason::NoAnswer(error)) => {
                    let message = format!("{} cannot be read: {error}", change.label());
                    return Some(Error { message, ..error.clone() });
                }
                ChangeStatus::Waits(WaitReason::BaseDoesNotPass) => is_base_broken = true,
                _ => {}
            }
        }
        // A plan that has passed is shown as such, even while the remote refuses it.
        let statuses = self.line.statuses(&self.machine);
        if statuses.iter().any(|(_, status)| *status == ChangeStatus::Waits(WaitReason::Refused)) {
            return self.evidence.refusal.clone();
        }
        let check = CheckResult::first_problem(&self.evidence.of_base)?;
        let has_passed =
            check.flaky || (result.plan_passes(&check.name) && self.evidence.mends.is_empty());
        if !is_base_broken || !has_passed {
            return None;
        }
        let name = &check.name;
        let log = check.log.as_deref().unwrap_or("its log");
        Some(Error::check(
            format!(
                "`{name}` no longer passes on a tree that it passed before, so no change is blamed"
            ),
            format!("see in {log} what has broken outside the tree, or is flaky"),
        ))
    }
}
