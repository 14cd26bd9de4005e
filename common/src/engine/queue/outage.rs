//! Tells changes that fail from a suite that has stopped working.

use super::fate::Fate;
use super::sift::Sifted;
use super::trials::Trial;
use crate::engine::{Judge, JudgeOptions, Subject};
use crate::model::verdict::Verdict;
use crate::{Error, ErrorKind, Result};

impl Sifted {
    /// A blame rests on one tree that fails and one that passes. If the failure is today's and the
    /// pass only remembered, it may be the machine that has changed, so the pass is measured again.
    pub(super) fn rule_out_an_outage(&self, judge: &Judge<'_>) -> Result<()> {
        let session = judge.session;
        let base = Trial { subject: Subject::base(session.base.tip), judgement: self.base.clone() };
        let passing = self.plan.last().map_or(&base, |(_, last)| last);
        let blamed = self.fates.iter().filter_map(|fate| match fate {
            Fate::Held(hold) => hold.evidence.as_ref().ok(),
            _ => None,
        });
        let failures: Vec<&str> = (blamed.flat_map(|trial| &trial.judgement.checks))
            .filter(|check| check.verdict == Verdict::Fail && !check.cached)
            .map(|check| check.name.as_str())
            .collect();
        let is_remembered = |name: &str| {
            passing
                .judgement
                .check(name)
                .is_some_and(|check| check.cached && check.verdict == Verdict::Pass)
        };
        let mut doubted = judge.checks.clone();
        doubted.retain(|check| failures.contains(&check.name()) && is_remembered(check.name()));
        if doubted.is_empty() {
            return Ok(());
        }

        let afresh =
            Judge::new(session, doubted, JudgeOptions { rerun: true, ..judge.options.clone() })?;
        let again = afresh.judge_all(&[&passing.subject])?.swap_remove(0);
        let Some(check) = again.checks.iter().find(|check| check.verdict != Verdict::Pass) else {
            return Ok(());
        };
        // Or they would hold the changes back long after the cause has gone.
        session.place.state.verdicts()?.forget_failures_of(&session.place.run.token)?;
        Err(Error::new(
            ErrorKind::Check,
            format!(
                "`{}` no longer passes on a tree that it passed before, so no change is blamed",
                check.name
            ),
            format!(
                "see in {} what has broken outside the tree, or is flaky",
                check.log.as_deref().unwrap_or("its log")
            ),
        ))
    }
}
