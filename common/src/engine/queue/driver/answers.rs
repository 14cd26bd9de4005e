//! Takes in new submissions, and answers each once the queue has done all that it can for it.

use super::Driver;
use crate::Result;
use crate::model::{Answer, ChangeStatus, EventKind, QueueEntry, WaitReason};

impl Driver<'_, '_, '_> {
    /// Whether a submission has come or gone since the last look.
    pub(super) fn have_submissions_changed(&mut self) -> Result<bool> {
        let recorder = &mut self.session.recorder;
        if !recorder.serves_submissions() {
            return Ok(false);
        }
        recorder.catch_up()?;
        recorder.withdraw_abandoned(&self.setup.workspace.state)?;
        Ok(recorder.records().submissions != self.look.submissions)
    }

    /// A queue that `is_at_rest` has no run under way, and will start none by itself.
    pub(super) fn answer_submissions(&mut self, is_at_rest: bool) -> Result<()> {
        let records = self.session.recorder.records();
        let mut events = Vec::new();
        for change in self.look.changes.iter().filter(|change| change.is_submitted) {
            let Some(status) = records.status(change) else { continue };
            let waiting = records.submissions.iter().filter(|it| {
                it.change.id == change.id
                    && it.change.head == change.head
                    && self.look.submissions.contains(it)
            });
            let runs: Vec<String> = waiting.map(|it| it.run.clone()).collect();
            // The runs of other lanes cannot repair a suite that is red.
            let is_final = is_at_rest
                || (*status == ChangeStatus::Waits(WaitReason::BaseDoesNotPass)
                    && self.machine.has_found_no_repair());
            if runs.is_empty() || !status.is_answer(is_final) {
                continue;
            }
            let mut answer = Answer::new(QueueEntry::new(change, status.clone()), self.base.tip);
            match status {
                ChangeStatus::Waits(WaitReason::BaseDoesNotPass) => {
                    answer.base_checks.clone_from(&self.evidence.of_base);
                }
                ChangeStatus::Waits(WaitReason::Refused) => {
                    answer.obstacle.clone_from(&self.evidence.refusal);
                }
                ChangeStatus::Waits(WaitReason::PolicyDoesNotLoad) => {
                    answer.obstacle.clone_from(&self.setup.inputs.policy.error);
                }
                _ => {}
            }
            events.push(EventKind::Answered { runs, answer: Box::new(answer) });
        }
        self.session.recorder.record(events)
    }
}
