//! Finds a flaky test that a plan adds, so that its author is held back and the base stays steady.

use std::collections::{BTreeSet, HashMap, HashSet};

use parking_lot::Mutex;

use crate::Result;
use crate::engine::{CheckJob, Checker, Reuse};
use crate::model::{Candidate, CheckResult, CommitId, TestSummary, TreeId, Verdict};
use crate::process::Cancel;

/// What one machine's runs have shown of single tests. An earlier run's failure is no evidence.
#[derive(Default)]
pub(crate) struct NewTests {
    /// Maps a check and a tree to the tests that failed there.
    failed: Mutex<HashMap<(String, TreeId), Vec<String>>>,
    /// Each new test that has proved flaky, with the heads of the plan that showed it.
    flaky: Mutex<Vec<(String, HashSet<CommitId>)>>,
}

impl NewTests {
    pub fn note_failures(&self, checks: &[CheckResult], tree: TreeId) {
        for check in checks.iter().filter(|check| check.verdict == Verdict::Fail) {
            let tests = check.tests.iter().flat_map(|tests| tests.new.clone());
            self.failed.lock().entry((check.name.clone(), tree)).or_default().extend(tests);
        }
    }

    /// Forgets the tests that a change is held back for, so that it starts afresh when it is let in.
    pub fn forget(&self, checks: &[CheckResult]) {
        let tests = || checks.iter().flat_map(|check| &check.tests).flat_map(|tests| &tests.new);
        self.flaky.lock().retain(|(id, _)| tests().all(|held| held != id));
    }

    /// Returns a test of `pass`, a check of `plan`, that is flaky and that `base` does not have.
    pub fn flaky_one(
        &self,
        checker: &Checker<'_>,
        pass: &CheckResult,
        plan: &Candidate,
        base: &Candidate,
        cancel: &Cancel,
    ) -> Result<Option<String>> {
        let check = checker.checks.iter().find(|it| it.check.name() == pass.name);
        let Some((check, TestSummary { run: tests, .. })) = check.zip(pass.tests.as_ref()) else {
            return Ok(None);
        };
        let failed = self.failed.lock().remove(&(pass.name.clone(), plan.tip.tree));
        let mended = failed.into_iter().flatten().filter(|id| tests.flaky_tests.contains(id));
        let mut flipped: BTreeSet<String> = mended.chain(tests.retried_tests.clone()).collect();
        flipped.retain(|id| !tests.quarantined.contains(id));

        // Every part of a plan fails that has its flaky test, which leads the search to the author.
        let heads: HashSet<CommitId> = plan.changes().map(|change| change.head).collect();
        let known = || -> Vec<String> {
            let flaky = self.flaky.lock();
            let here = flaky.iter().filter(|(_, shown_by)| heads.is_subset(shown_by));
            here.map(|(id, _)| id.clone()).filter(|id| tests.has(id)).collect()
        };
        if flipped.is_empty() && known().is_empty() {
            return Ok(None);
        }

        let absent_from_base = |rerun: bool, reuse: Reuse| -> Result<_> {
            let job = CheckJob { candidate: base, tree: base.tip.tree, rerun, reuse, cancel };
            let on_base = checker.measure(check, &job)?;
            // A base that fails may not have got as far as the test.
            let on_base = if on_base.verdict == Verdict::Pass { on_base.tests } else { None };
            let added = on_base.map(|it| it.run.lacks(tests)).unwrap_or_default();
            Ok(move |id: &String| added.contains(id))
        };
        let mut is_new = absent_from_base(false, Reuse::OwnPasses)?;
        // If the base's tests failed along with the new ones, the cause was an outage.
        if !flipped.is_empty() && flipped.iter().all(&is_new) {
            // The base's pass may have skipped tests by `LANDGATE_CHANGED`, which a rerun does not get.
            is_new = absent_from_base(true, Reuse::Nothing)?;
        }
        if flipped.iter().all(&is_new) {
            self.flaky.lock().extend(flipped.into_iter().map(|id| (id, heads.clone())));
        }
        Ok(known().into_iter().find(is_new))
    }
}
