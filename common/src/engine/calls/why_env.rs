//! `why-env`: runs a suite on one tree with parts of the caller's environment, to find the variables
//! that flip its verdict.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::gates::{CheckRequest, merge_plan, publish_merges};
use crate::check::{Log, Secrets, VariableDifference};
use crate::config::{Check, CheckKind};
use crate::engine::{
    CheckJob, Checker, Inputs, Invocation, LocalRunner, Resolver, Reuse, Selection,
};
use crate::events::{Note, Stage};
use crate::model::bisect::{Bisection, bisect};
use crate::model::{Candidate, Conclude, Conclusion, Findings, Measurement, Verdict};
use crate::process::Cancel;
use crate::{Error, Result};

/// What the caller's variables do to each suite.
pub struct WhyEnvResult {
    pub findings: Findings,
    /// There are none if the changes conflict.
    pub suites: Option<Vec<VariableSearch>>,
}

/// The result of the search for one suite. It holds names, and never a value or any output.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct VariableSearch {
    pub check: String,
    /// The first verdict with the gate's environment.
    pub gate: Verdict,
    /// The verdict with the caller's variables.
    pub shell: Verdict,
    /// The names of the variables that flip it.
    pub deciding: Vec<String>,
    /// Those of `deciding` that landgate sets and the caller does not.
    pub unset: Vec<String>,
    /// One environment gave both verdicts.
    pub flaky: bool,
    /// How many variables differ.
    pub candidates: usize,
    pub runs: usize,
}

/// With [`Selection::Default`] it checks the base. A pull request's code gets the caller's variables
/// only with `--trust`.
pub fn why_env(invocation: &Invocation<'_>, request: &CheckRequest) -> Result<WhyEnvResult> {
    let CheckRequest { source, changes: selection, checks } = request;
    let refuse = |cause: &str, remedy: &str| Err(Error::usage(cause, remedy));
    if !checks.trust
        && let Selection::Named(names) = selection
        && let Some(number) = names.iter().find_map(|name| name.pull())
    {
        return refuse(
            &format!("why-env would hand your variables, secrets too, to the code of #{number}"),
            &format!(
                "read what it lands with `landgate landing-diff {number} --patch`, and then add --trust"
            ),
        );
    } else if checks.jobs.get() > 1 {
        return refuse(
            "why-env takes no --jobs: each run depends on the one before",
            "leave it out",
        );
    }
    invocation.attempt(source.offline, |workspace| {
        let inputs = Inputs::open(workspace, source, selection)?;
        let is_base = matches!(selection, Selection::Default);
        let changes =
            if is_base { None } else { Some(inputs.require_changes(workspace, selection)?) };
        let suites = checks.choose(&inputs.policy, Some(CheckKind::Suite))?;
        let checker = Checker::new(workspace, &inputs, suites.clone(), checks)?;
        if suites.iter().all(|suite| suite.local().is_none()) {
            let cause = "every suite runs on the CI, which none of your variables reaches";
            return refuse(cause, "give the command that it runs after `--`");
        }
        for suite in suites.iter().filter(|suite| suite.local().is_none()) {
            workspace.observer.note(Note::CiCheckLeftOut(suite.name()));
        }

        if let Some(sandbox) = &checker.context.sandbox {
            sandbox.require_possible()?;
        }
        let base = inputs.base.tip;
        let conditions = checker.describe(inputs.conditions());
        let (findings, candidate) = if let Some(changes) = &changes {
            let merges = merge_plan(
                Resolver { workspace, inputs: &inputs, options: checks },
                changes,
                false,
            )?;
            (publish_merges(workspace, conditions, &merges)?, merges.last)
        } else {
            let findings = Findings { tree: Some(base.tree), ..Findings::new(conditions, []) };
            (workspace.publish(findings), Some(Candidate::base(base)))
        };
        let search_all = |candidate: Candidate| {
            let local = suites.iter().filter_map(Check::local).cloned();
            local
                .map(|check| {
                    search(&LocalRunner { context: checker.context.clone(), check }, &candidate)
                })
                .collect()
        };
        Ok(WhyEnvResult { findings, suites: candidate.map(search_all).transpose()? })
    })
}

/// Whatever the suite prints may hold a value, so it has no log. No verdict is stored or reused.
fn search(runner: &LocalRunner<'_>, candidate: &Candidate) -> Result<VariableSearch> {
    let context = &runner.context;
    let check = runner.check.name.as_str();
    let job = CheckJob {
        candidate,
        tree: candidate.tip.tree,
        rerun: true,
        reuse: Reuse::Nothing,
        cancel: &Cancel::default(),
    };
    let differences = context.environment.differences(std::env::vars_os());
    let chosen = |set: &[usize]| set.iter().map(|&index| &differences[index]).collect::<Vec<_>>();
    let slot = context.state.take_private_slot()?;

    let mut verdicts = Vec::new();
    let mut passes = |set: &[usize]| {
        let run = verdicts.len() + 1;
        let given = set.len();
        let total = differences.len();
        context.observer.stage(Stage::TryingVariables { check, run, given, total }, 0);
        runner.fill(&slot, &job)?;
        let environment = context.environment.with(chosen(set));
        let mut nowhere = Log::create(Path::new("/dev/null"), Secrets::default())?;
        let verdict = match runner
            .run_once(&slot, &job, &environment, None, &mut nowhere)?
            .measurement
        {
            Measurement::Pass => Verdict::Pass,
            Measurement::Fail { .. } => Verdict::Fail,
            Measurement::Unmeasured { reason, .. } => {
                return Err(Error::check(
                    format!(
                        "`{check}` gave no verdict with {given} of your {total} variables: {reason}"
                    ),
                    "why-env keeps no log; get one from `landgate plan-suite`, with --pass-env",
                ));
            }
        };
        verdicts.push(verdict);
        Ok(verdict == Verdict::Pass)
    };
    // Without the policy's `PYTHONPATH` or the like a suite may not start at all, which would hide what
    // the other variables do. So those are tried last.
    let others = differences.partition_point(|difference| !difference.is_set_by_policy);
    let mut found = bisect(others, &mut passes)?;
    if found == Bisection::Nothing && others < differences.len() {
        found = bisect(differences.len(), &mut passes)?;
    }

    let deciding = if let Bisection::Deciding(set) = &found { chosen(set) } else { Vec::new() };
    let name = |difference: &&VariableDifference| difference.name.clone();
    Ok(VariableSearch {
        check: check.to_owned(),
        gate: verdicts[0],
        shell: match verdicts[0] {
            _ if deciding.is_empty() => verdicts[1],
            Verdict::Pass => Verdict::Fail,
            _ => Verdict::Pass,
        },
        deciding: deciding.iter().map(name).collect(),
        unset: deciding.iter().filter(|difference| difference.is_unset()).map(name).collect(),
        flaky: found == Bisection::Flaky,
        candidates: differences.len(),
        runs: verdicts.len(),
    })
}

impl Conclude for WhyEnvResult {
    fn conclusion(&self) -> Conclusion {
        let Some(suites) = &self.suites else { return self.findings.conclusion() };
        match suites.iter().find(|suite| suite.flaky) {
            Some(flaky) => Conclusion::Unmeasured(Error::check(
                format!("`{}` is flaky: it passed and failed with the same variables", flaky.check),
                "steady it first, or give its steady part after `--`",
            )),
            None => Conclusion::pass_if(suites.iter().all(|suite| suite.deciding.is_empty())),
        }
    }
}
