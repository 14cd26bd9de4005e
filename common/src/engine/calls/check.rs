//! `check`: the whole gate on one tree, as the queue would run it there.

use super::gates::{CheckRequest, publish_merges};
use crate::Result;
use crate::engine::trials::{PlanChecker, Suspects, TestLists};
use crate::engine::{
    Checker, EarlierSteps, Inputs, Invocation, OnConflict, PlanMerger, Resolver, protect, strangers,
};
use crate::events::{Note, Stage};
use crate::model::blame::Against;
use crate::model::{Candidate, Conclude, Conclusion, Findings, Verdict};

/// What `check` found.
pub struct CheckReport {
    pub findings: Findings,
    /// The tests that run on the base, and not on the tree.
    pub lost_tests: Vec<String>,
    /// The tree does not pass, and the base has commits that the last change lacks.
    pub is_behind: bool,
    /// The policy protects what it edits, or the tests that it loses.
    pub needs_consent: bool,
}

/// Runs the guards on the tree that the changes would land, and if those pass, the suites.
pub fn check(invocation: &Invocation<'_>, request: &CheckRequest) -> Result<CheckReport> {
    let CheckRequest { source, changes: selection, checks: options } = request;
    invocation.attempt(source.offline, |workspace| {
        let inputs = &Inputs::open(workspace, source, selection)?;
        let base = inputs.base.tip;
        let changes = strangers::changes_to_run(workspace, inputs, selection)?;
        let checks = options.choose(&inputs.policy, None)?;
        let checker = &Checker::new(workspace, inputs, checks, options)?;
        let on_conflict = if changes.by_default { OnConflict::LeaveOut } else { OnConflict::Stop };
        let resolver = Resolver { workspace, inputs, options };
        let merger = PlanMerger::new(resolver.merger(), EarlierSteps::CountAsMerged);
        let merges = merger.merge_all(base, &changes.list, on_conflict)?;
        let findings = publish_merges(workspace, checker.describe(inputs.conditions()), &merges)?;
        let Some(plan) = &merges.last else {
            return Ok(CheckReport {
                findings,
                lost_tests: Vec::new(),
                is_behind: false,
                needs_consent: false,
            });
        };

        workspace.observer.stage(Stage::Checking(&[plan]), 0);
        let suspects = &Suspects::default();
        let test_lists = Some(TestLists::default());
        let gate =
            PlanChecker { workspace, inputs, checker, suspects, new_tests: None, test_lists };
        let results = gate.check_once(plan, &Candidate::base(base))?;
        let has_failed = Verdict::of(&results) == Verdict::Fail;
        let findings =
            checker.blame(findings, std::slice::from_ref(plan), vec![results], Against::Base)?;

        let queue = &inputs.policy.config.queue;
        let lists = gate.test_lists.unwrap_or_default();
        let missing = lists.missing(checker, &[base.tree, plan.tip.tree])?;
        let mut lost_tests: Vec<String> = missing.into_iter().flat_map(|it| it.lost).collect();
        lost_tests.sort();
        if !lost_tests.is_empty() {
            let changes = &Vec::from_iter(plan.steps().map(|(change, ..)| change.id.clone()));
            workspace.observer.note(Note::TestsLost { changes, tests: &lost_tests });
        }
        let protected = protect::edits(inputs, base.tree, plan.tip.tree)?;
        let needs_consent =
            !protected.is_empty() || (queue.protect_tests && !lost_tests.is_empty());
        if !protected.is_empty() {
            workspace.observer.note(Note::ProtectedPathsEdited(&protected));
        } else if needs_consent {
            workspace.observer.note(Note::ProtectedTestsLost);
        }
        let is_behind = match plan.changes().next() {
            Some(last) if has_failed => {
                workspace.scratch.merge_bases(base.commit, last.head)? != [base.commit]
            }
            _ => false,
        };
        Ok(CheckReport {
            findings: workspace.publish(findings),
            lost_tests,
            is_behind,
            needs_consent,
        })
    })
}

impl Conclude for CheckReport {
    fn conclusion(&self) -> Conclusion {
        self.findings.conclusion()
    }
}
