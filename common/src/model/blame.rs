//! Decides whose failure a failure is: the change's, or that of the tree before it.

use super::findings::{ChangeResult, Findings};
use super::test_run::{TestRun, TestSummary};
use super::verdict::{CheckResult, Verdict};

/// The tree that a failure is compared with, to tell whether it is new.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Against {
    Base,
    StepBefore,
}

/// Marks the inherited failures of each change, and names the other suspects for the new ones.
pub fn assign(mut findings: Findings, against: Against) -> Findings {
    let mut earlier: Vec<&ChangeResult> = Vec::new();
    for step in findings.changes.iter_mut().filter(|step| !step.checks.is_empty()) {
        // A failure that is new may come from any step since the one that it was compared with.
        let mut first_suspect = earlier.len();
        for check in &mut step.checks {
            let trees = earlier.iter().map(|it| &it.checks).chain([&findings.base_checks]);
            let old_tests = failing_old_tests(check, trees);
            let compared =
                earlier.iter().rposition(|it| !could_hide(&it.checks, check, &old_tests));
            mark_inherited(check, compared.map_or(&findings.base_checks, |at| &earlier[at].checks));
            if check.verdict == Verdict::Fail && !check.inherited {
                first_suspect = first_suspect.min(compared.map_or(0, |at| at + 1));
            }
        }
        step.suspects = earlier[first_suspect..].iter().map(|it| it.change.id.clone()).collect();
        if against == Against::StepBefore {
            earlier.push(step);
        }
    }
    findings
}

/// Lists the tests that fail in `check`, and that have run on one of the earlier `trees`.
fn failing_old_tests<'t>(
    check: &CheckResult,
    trees: impl Iterator<Item = &'t Vec<CheckResult>>,
) -> Vec<String> {
    let earlier = trees.filter_map(|checks| CheckResult::find(checks, &check.name)?.tests.as_ref());
    let earlier = Vec::from_iter(earlier);
    let failed = check.tests.iter().flat_map(|tests| tests.run.failed_ids());
    failed.filter(|id| earlier.iter().any(|tests| tests.run.has(id))).collect()
}

/// Whether the step with the results `before` could have had the failure of `check` unseen: the same
/// check had no verdict there, or failed without running any test, or one of `old_tests`.
fn could_hide(before: &[CheckResult], check: &CheckResult, old_tests: &[String]) -> bool {
    let lacks = |tests: &TestSummary| old_tests.iter().any(|id| !tests.run.has(id));
    let ran_tests = |result: &CheckResult| result.tests.as_ref().is_some_and(|it| it.total > 0);
    CheckResult::find(before, &check.name).is_some_and(|before| match before.verdict {
        Verdict::Fail => (ran_tests(check) && !ran_tests(before)) || before.tests.iter().any(lacks),
        verdict => verdict == Verdict::Unmeasured,
    })
}

/// Marks `check` as inherited if it fails in no way that the same check did not `before`.
pub fn mark_inherited(check: &mut CheckResult, before: &[CheckResult]) {
    if check.verdict == Verdict::Pass {
        return;
    }
    let before = CheckResult::find(before, &check.name).filter(|it| it.verdict == Verdict::Fail);
    let none = TestRun::default();
    let earlier = before.and_then(|it| it.tests.as_ref()).map_or(&none, |tests| &tests.run);
    let Some(TestSummary { run, .. }) = check.tests.take() else {
        // A failure outside any test, such as a broken build, is new if tests ran before.
        check.inherited = check.verdict == Verdict::Fail && before.is_some() && earlier.total == 0;
        return;
    };
    let mut tests = TestSummary::new(run, earlier);
    if before.is_none() {
        tests.doubt_harness();
    }
    let fails_alike =
        tests.new.is_empty() && tests.run.failures.is_empty() == earlier.failures.is_empty();
    // With only quarantined tests to show, the cause lies in how the run ended.
    let ends_alike = !tests.run.fails_only_in_quarantine()
        || before.is_some_and(|before| before.reason == check.reason);
    check.inherited = check.verdict == Verdict::Fail
        && before.is_some()
        && fails_alike
        && ends_alike
        && tests.vanished.is_empty();
    check.tests = Some(tests);
}
