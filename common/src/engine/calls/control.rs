//! `control`: runs a change's tests on the base without the rest of the change, to see whether they
//! would have noticed its absence.

use schemars::JsonSchema;
use serde::Serialize;

use super::gates::{CheckRequest, publish_merges};
use crate::config::{Check, CheckKind};
use crate::engine::{CheckJob, Checker, Inputs, Invocation, Resolver, Reuse, strangers};
use crate::events::Stage;
use crate::model::blame::{self, Against};
use crate::model::{
    Candidate, CheckResult, Conclude, Conclusion, Delta, Findings, PathSet, TestRun, TreeId,
    Verdict,
};
use crate::process::Cancel;
use crate::{Error, Result};

const USUAL_FOLDERS: &[&str] = &["test", "tests", "spec", "__tests__", "testdata"];
const USUAL_FILES: &[&str] =
    &["test_*.py", "conftest.py", "tests.rs", "*_test.*", "*_spec.rb", "*.test.*", "*.spec.*"];

/// What the suites said of a change, and of its tests alone.
pub struct ControlResult {
    pub findings: Findings,
    /// This is empty unless the change's landing tree passes.
    pub controls: Vec<Control>,
}

/// What one suite says of a change's tests.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Control {
    /// The test files that the change touches.
    pub files: Vec<String>,
    /// The base with those files alone.
    pub tree: TreeId,
    /// The suite's result on that tree.
    pub check: CheckResult,
    /// The new tests that pass there, if a JUnit file tells.
    pub prove_nothing: Option<Vec<String>>,
    pub shows: Evidence,
}

/// What a suite's run on the tests alone shows of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    TheyFail,
    TheyPass,
    /// The run has no verdict, or its failure cannot be told from the base's.
    Nothing,
}

/// What all the suites together show of a change's tests.
pub enum ControlVerdict {
    FailWithout,
    PassWithout,
    FailWithChange(Error),
    UnmeasuredWithout(Error),
    HiddenByBase(Error),
    /// The change conflicts, or its landing tree was not measured.
    NotReached,
}

/// Takes one change. `tests`, unless it is empty, replaces each suite's own `tests`.
pub fn control(
    invocation: &Invocation<'_>,
    request: &CheckRequest,
    tests: &PathSet,
) -> Result<ControlResult> {
    let CheckRequest { source, changes: selection, checks } = request;
    invocation.attempt(source.offline, |workspace| {
        let inputs = Inputs::open(workspace, source, selection)?;
        let base = inputs.base.tip;
        let changes = strangers::changes_to_run(workspace, &inputs, selection)?.list;
        let mut suites = checks.choose(&inputs.policy, Some(CheckKind::Suite))?;
        for suite in &mut suites {
            run_all_tests(suite, tests);
        }
        let mut checker = Checker::new(workspace, &inputs, suites, checks)?;
        let resolver = Resolver { workspace, inputs: &inputs, options: checks };
        let merges = resolver.merger().merge_alone(base, &changes)?;
        let findings = publish_merges(workspace, checker.describe(inputs.conditions()), &merges)?;
        let [candidate] = &merges.candidates[..] else {
            return Ok(ControlResult { findings, controls: Vec::new() });
        };

        let delta = workspace.scratch.delta(base.tree, candidate.tip.tree)?;
        checker.checks.retain(|suite| test_edits(&suite.check, &delta).is_some());
        if checker.checks.is_empty() {
            return Err(Error::change(
                format!("{} changes no test file", candidate.label()),
                "say which files are tests with --tests GLOB, or the suite's `tests` key",
            ));
        }
        let findings = checker.check_and_blame(findings, &merges.candidates, Against::Base)?;
        if findings.changes[0].verdict() != Verdict::Pass {
            return Ok(ControlResult { findings, controls: Vec::new() });
        }
        let (controls, base_checks) = check_tests_alone(&checker, candidate, &delta)?;
        Ok(ControlResult { findings: Findings { base_checks, ..findings }, controls })
    })
}

/// Returns a control for each suite whose tests `delta` touches, and the base's results that they needed.
fn check_tests_alone(
    checker: &Checker<'_>,
    candidate: &Candidate,
    delta: &Delta,
) -> Result<(Vec<Control>, Vec<CheckResult>)> {
    let base = Candidate::base(checker.base);
    let cancel = &Cancel::default();
    let rerun = checker.options.rerun;
    let mut controls = Vec::new();
    let mut on_base = Vec::new();
    checker.context.observer.stage(Stage::CheckingTestsAlone, 0);
    for suite in &checker.checks {
        let Some(edits) = test_edits(&suite.check, delta) else { continue };
        let measure = |candidate, tree| {
            checker.measure(
                suite,
                &CheckJob { candidate, tree, rerun, reuse: Reuse::Verdicts, cancel },
            )
        };
        let tree = checker.context.scratch.edit(Some(base.tip.tree), edits.edits())?;
        let mut check = measure(candidate, tree)?;
        if check.verdict == Verdict::Fail || check.tests.is_some() {
            on_base.push(measure(&base, base.tip.tree)?);
        }
        blame::mark_inherited(&mut check, &on_base);
        let before = CheckResult::find(&on_base, &check.name);
        let runs = check.tests.as_ref().zip(before.and_then(|before| before.tests.as_ref()));
        let names_failures = check.tests.as_ref().is_some_and(|tests| !tests.inherited.is_empty());
        let only_lacks_tests =
            names_failures && !check.inherited && check.tests.iter().all(|it| it.new.is_empty());
        let shows = match check.passed() {
            Some(true) => Evidence::TheyPass,
            Some(false) if before.and_then(CheckResult::passed).is_none() => Evidence::Nothing,
            // A test that is gone may have been renamed, or may not load without the change.
            Some(false) if only_lacks_tests => Evidence::Nothing,
            Some(false) if !check.inherited => Evidence::TheyFail,
            // Tests that fail on the base anyway are none of the change's doing.
            Some(false) if names_failures => Evidence::TheyPass,
            _ => Evidence::Nothing,
        };
        let prove_nothing = runs.map(|(alone, base)| new_passes(&alone.run, &base.run));
        let files = edits.files.keys().map(ToString::to_string).collect();
        controls.push(Control { files, tree, check, prove_nothing, shows });
    }
    Ok((controls, on_base))
}

/// Keeps `suite` from skipping tests, and gives it `tests` unless those are empty.
fn run_all_tests(suite: &mut Check, tests: &PathSet) {
    let own = match suite {
        Check::Local(check) => {
            check.table.incremental = PathSet::default();
            // A shared pass does not say which tests ran.
            check.table.share = false;
            &mut check.table.tests
        }
        Check::Ci(check) => &mut check.table.tests,
    };
    if !tests.is_empty() {
        own.clone_from(tests);
    }
}

/// The part of `delta` that is in the suite's test files, unless that only removes files.
fn test_edits(suite: &Check, delta: &Delta) -> Option<Delta> {
    let usual =
        PathSet::built_in(USUAL_FOLDERS.iter().chain(USUAL_FILES).map(|name| format!("**/{name}")));
    let tests = if suite.tests().is_empty() { &usual } else { suite.tests() };
    let mut edits = delta.clone();
    edits.files.retain(|path, _| tests.contains(path.as_ref()));
    Some(edits).filter(|edits| edits.files.values().any(|change| change.new.is_some()))
}

fn new_passes(alone: &TestRun, base: &TestRun) -> Vec<String> {
    let mut new = base.lacks(alone);
    new.retain(|id| alone.passed.contains(id));
    new
}

impl ControlResult {
    pub fn verdict(&self) -> ControlVerdict {
        let tests = format!("the tests of {}", self.findings.changes[0].change.label());
        let showing = |evidence| self.controls.iter().find(|control| control.shows == evidence);
        let unmeasured = |it: &Control| it.check.unmeasured_error(&format!("{tests} alone"));
        if self.findings.conclusion() == Conclusion::Finding {
            let message = format!("{tests} fail with the change too");
            ControlVerdict::FailWithChange(Error::check(message, "make them pass first"))
        } else if self.controls.is_empty() {
            ControlVerdict::NotReached
        } else if let Some(error) = self.controls.iter().find_map(unmeasured) {
            ControlVerdict::UnmeasuredWithout(error)
        } else if showing(Evidence::TheyFail).is_some() {
            ControlVerdict::FailWithout
        } else if let Some(Control { check: CheckResult { name, .. }, .. }) =
            showing(Evidence::Nothing)
        {
            let on_base = CheckResult::find(&self.findings.base_checks, name);
            let fails = Error::check(
                format!("`{name}` fails on the base as well, so its failure proves nothing"),
                "mend the base, or have it name its failing tests in the files of `junit` (--junit)",
            );
            let unmeasured = on_base.and_then(|it| it.unmeasured_error("the base"));
            ControlVerdict::HiddenByBase(unmeasured.unwrap_or(fails))
        } else {
            ControlVerdict::PassWithout
        }
    }
}

impl Conclude for ControlResult {
    fn conclusion(&self) -> Conclusion {
        match self.verdict() {
            ControlVerdict::FailWithout => Conclusion::Pass,
            ControlVerdict::PassWithout => Conclusion::Finding,
            ControlVerdict::NotReached => self.findings.conclusion(),
            ControlVerdict::FailWithChange(error)
            | ControlVerdict::UnmeasuredWithout(error)
            | ControlVerdict::HiddenByBase(error) => Conclusion::Unmeasured(error),
        }
    }
}
