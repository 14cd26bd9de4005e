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

/// Maps each tree that has passed, and each base, to the tests that each check ran there.
#[derive(Default)]
pub(crate) struct TestLists(Mutex<HashMap<TreeId, HashMap<String, Arc<TestRun>>>>);

/// The tests that one tree lacks of another's.
#[derive(Default)]
pub(crate) struct MissingTests {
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
            let has_junit = check.check.local().is_some_and(|it| it.table.junit.is_some());
            let Some(pass) = CheckResult::find(passes, check.check.name()) else { continue };
            if !has_junit {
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
            self.insert(plan.tip.tree, &own.name, tests.clone());

            let is_known =
                self.0.lock().get(&base.tip.tree).is_some_and(|it| it.contains_key(&own.name));
            if is_known
                || (!is_strict && tests.skipped_ids.is_empty() && comparison.only_adds_files()?)
            {
                continue;
            }
            let on_base = comparison.run_in_full(check, base)?;
            if let Some(tests) = whole_list(&on_base) {
                self.insert(base.tip.tree, &own.name, tests.clone());
            } else if is_strict && on_base.verdict == Verdict::Fail {
                if let Some(tests) = comparison.tests_before_base(check)? {
                    self.insert(base.tip.tree, &own.name, tests);
                }
            } else if is_strict && on_base.verdict == Verdict::Unmeasured {
                let why = "it passed, but the base's tests are not known";
                let reason = on_base.reason.map(|it| format!("{why}: {it}"));
                return Ok(Some(CheckResult { reason, ..on_base }));
            }
        }
        Ok(None)
    }

    /// Compares two trees by each check whose tests are known on both. It returns `None` if `after` has no list.
    pub fn missing(&self, before: TreeId, after: TreeId) -> Option<MissingTests> {
        let lists = self.0.lock();
        let mut missing = MissingTests::default();
        for (check, now) in lists.get(&after)? {
            let Some(then) = lists.get(&before).and_then(|it| it.get(check)) else { continue };
            let lacking = now.lacks(then);
            let count = lacking.len();
            let lost = now.without_renamed(lacking, then);
            missing.has_renamed |= lost.len() < count;
            missing.lost.extend(lost);
        }
        missing.lost.sort();
        Some(missing)
    }

    /// The lists are large, and that of a tree which the base has left behind is of no more use.
    pub fn forget(&self, tree: TreeId) {
        self.0.lock().remove(&tree);
    }

    fn insert(&self, tree: TreeId, check: &str, tests: Arc<TestRun>) {
        self.0.lock().entry(tree).or_default().insert(check.to_owned(), tests);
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
