//! Finds the tests that ran on one tree and no longer run on the next, as when a change deletes or skips them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::engine::checks::RunnableCheck;
use crate::engine::{CheckJob, Checker, Reuse};
use crate::model::{Candidate, CheckResult, TestRun, TreeId, Verdict};
use crate::process::Cancel;

/// A list of tests is looked for among this many of the commits before a base that has none.
const MAX_COMMITS_BACK: usize = 5;

/// Maps a check and its inputs, in a tree that has passed or in a base, to the tests that it ran there.
#[derive(Default)]
pub(crate) struct TestLists(Mutex<HashMap<(String, TreeId), Arc<TestRun>>>);

/// The tests that one tree lacks of another's.
pub(crate) struct MissingTests {
    /// The steps that alter the check's inputs between the two trees.
    pub steps: Vec<usize>,
    /// No new test stands in for these.
    pub lost: Vec<String>,
    /// Some others seem to have been renamed or moved.
    pub has_renamed: bool,
}

/// A tree that has passed, and the base whose tests it should still run.
pub(super) struct Comparison<'a> {
    pub checker: &'a Checker<'a>,
    pub plan: &'a Candidate,
    pub base: &'a Candidate,
    /// The policy protects its tests, so no run is spared that could show a loss.
    pub is_strict: bool,
    pub cancel: &'a Cancel,
}

impl TestLists {
    /// Takes in the tests of `passes`, and gets those of the base. If a strict comparison lacks either list for
    /// want of a verdict, it returns that result.
    pub(super) fn gather(
        &self,
        comparison: &Comparison<'_>,
        passes: &[CheckResult],
    ) -> Result<Option<CheckResult>> {
        let Comparison { checker, plan, base, is_strict, .. } = *comparison;
        for check in &checker.checks {
            let Some(pass) = CheckResult::find(passes, check.check.name()) else { continue };
            if !has_junit(check) {
                continue;
            }
            let mut own = pass.clone();
            if is_strict && whole_list(&own).is_none() {
                own = comparison.run_in_full(check, plan)?;
                if own.verdict != Verdict::Pass {
                    return Ok(Some(own));
                }
            }
            let Some(tests) = whole_list(&own) else { continue };
            let key_of_plan = key(checker, check, plan.tip.tree)?;
            self.0.lock().insert(key_of_plan, tests.clone());

            let key_of_base = key(checker, check, base.tip.tree)?;
            let is_known = self.0.lock().contains_key(&key_of_base);
            if is_known
                || (!is_strict && tests.skipped_ids.is_empty() && comparison.only_adds_files()?)
            {
                continue;
            }
            let on_base = comparison.run_in_full(check, base)?;
            if let Some(tests) = whole_list(&on_base) {
                self.0.lock().insert(key_of_base, tests.clone());
            } else if is_strict && on_base.verdict == Verdict::Fail {
                if let Some(tests) = comparison.tests_before_base(check)? {
                    self.0.lock().insert(key_of_base, tests);
                }
            } else if is_strict && on_base.verdict == Verdict::Unmeasured {
                let why = "it passed, but the base's tests are not known";
                let reason = on_base.reason.map(|it| format!("{why}: {it}"));
                return Ok(Some(CheckResult { reason, ..on_base }));
            }
        }
        Ok(None)
    }

    /// `trees` has a base and the tree after each step. For each check, this compares each of them whose tests are
    /// known with the last one before it.
    pub fn missing(&self, checker: &Checker<'_>, trees: &[TreeId]) -> Result<Vec<MissingTests>> {
        let mut all = Vec::new();
        for check in checker.checks.iter().filter(|check| has_junit(check)) {
            let mut inputs = key(checker, check, trees[0])?;
            let mut before = self.0.lock().get(&inputs).cloned();
            let mut steps = Vec::new();
            for (step, &tree) in trees[1..].iter().enumerate() {
                let earlier = std::mem::replace(&mut inputs, key(checker, check, tree)?);
                if earlier == inputs {
                    continue;
                }
                steps.push(step);
                let Some(now) = self.0.lock().get(&inputs).cloned() else { continue };
                let steps = std::mem::take(&mut steps);
                let Some(then) = before.replace(now.clone()) else { continue };
                let lacking = now.lacks(&then);
                let count = lacking.len();
                let mut lost = now.without_renamed(lacking, &then);
                lost.sort();
                all.push(MissingTests { steps, has_renamed: lost.len() < count, lost });
            }
        }
        Ok(all)
    }

    /// The lists are large, and those that the base has left behind on its way through `trees` are of no more use.
    /// It returns the check and the inputs of each.
    pub fn forget(&self, checker: &Checker<'_>, trees: &[TreeId]) -> Result<Vec<(String, TreeId)>> {
        let mut forgotten = Vec::new();
        let Some((&last, earlier)) = trees.split_last() else { return Ok(forgotten) };
        for check in checker.checks.iter().filter(|check| has_junit(check)) {
            let kept = key(checker, check, last)?;
            for &tree in earlier {
                let old = key(checker, check, tree)?;
                if old != kept {
                    self.0.lock().remove(&old);
                    forgotten.push(old);
                }
            }
        }
        Ok(forgotten)
    }
}

impl Comparison<'_> {
    fn only_adds_files(&self) -> Result<bool> {
        let delta = self.checker.context.scratch.delta(self.base.tip.tree, self.plan.tip.tree)?;
        Ok(delta.files.values().all(|edit| edit.old.is_none()))
    }

    /// A base that does not even build lists no tests, so its repair is held to those of an earlier commit.
    fn tests_before_base(&self, check: &RunnableCheck<'_>) -> Result<Option<Arc<TestRun>>> {
        let scratch = self.checker.context.scratch;
        let mut commit = self.base.tip.commit;
        for _ in 0..MAX_COMMITS_BACK {
            let Some(&parent) = scratch.commit(commit)?.parents.first() else { break };
            let result = self.run_in_full(check, &Candidate::base(scratch.tip(parent)?))?;
            if let Some(tests) = whole_list(&result) {
                return Ok(Some(tests.clone()));
            }
            commit = parent;
        }
        Ok(None)
    }

    /// Gets a verdict on `candidate` that lists all of its tests. Only a strict comparison runs a check again
    /// whose stored pass has left some out.
    fn run_in_full(&self, check: &RunnableCheck<'_>, candidate: &Candidate) -> Result<CheckResult> {
        let rerun = self.checker.options.rerun;
        let reuse = Reuse::OwnVerdicts;
        let job =
            CheckJob { candidate, tree: candidate.tip.tree, rerun, reuse, cancel: self.cancel };
        let result = self.checker.measure(check, &job)?;
        if result.narrowed && self.is_strict {
            return self.checker.measure(check, &CheckJob { reuse: Reuse::Nothing, ..job });
        }
        Ok(result)
    }
}

fn whole_list(result: &CheckResult) -> Option<&Arc<TestRun>> {
    if result.narrowed { None } else { result.tests.as_ref().map(|tests| &tests.run) }
}

fn has_junit(check: &RunnableCheck<'_>) -> bool {
    check.check.local().is_some_and(|it| it.table.junit.is_some())
}

fn key(checker: &Checker<'_>, check: &RunnableCheck<'_>, tree: TreeId) -> Result<(String, TreeId)> {
    Ok((check.check.name().to_owned(), checker.context.inputs(&check.check, tree)?))
}
