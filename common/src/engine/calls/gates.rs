//! The gates that merge changes and check the trees: `order`, `tree-health`, `sequence` and
//! `plan-suite`.

use std::fs;
use std::ops::Not;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use crate::config::{Check, CheckKind, EnvTable};
use crate::engine::{
    Changes, CheckOptions, Checker, Commands, EarlierSteps, Forecast, Inputs, Invocation, Merges,
    OnConflict, PlanMerger, Resolver, Selection, Source, Workspace, strangers,
};
use crate::model::blame::Against;
use crate::model::{Candidate, ChangeId, ChangeResult, Conclude, Conclusion, Conditions, Findings};
use crate::{Error, Result, files};

/// Which changes a command is to check, on which base, and how.
pub struct CheckRequest {
    pub source: Source,
    pub changes: Selection,
    pub checks: CheckOptions,
}

/// How each change merges alone, and the order that lands the most.
pub struct OrderResult {
    pub findings: Findings,
    /// For each change of `findings`, the others that conflict once it has landed.
    pub conflicts_after: Vec<Vec<LaterConflict>>,
    pub plan: Vec<ChangeId>,
}

/// A change that conflicts once another has landed, and the paths in which it does.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct LaterConflict {
    pub id: ChangeId,
    pub paths: Vec<String>,
    /// All that it takes to resolve it is the `run` of a `[resolve]` table.
    #[serde(skip_serializing_if = "Not::not")]
    pub resolvable: bool,
}

/// The flags of `plan-suite`.
pub struct PlanSuiteOptions<'a> {
    /// Stop at a conflict even if nobody named the changes.
    pub all: bool,
    /// Check the tree after every step.
    pub steps: bool,
    /// Leave a checkout of the final tree in this new folder.
    pub keep: Option<&'a Path>,
}

/// What the suites said of a plan, and what it takes to run them by hand.
pub struct PlanSuiteResult {
    pub findings: Findings,
    /// The folder that holds a checkout of the final tree.
    pub kept: Option<PathBuf>,
    pub suites: Vec<Check>,
    pub env: EnvTable,
}

/// Forecasts which changes put which others in conflict. With `rerun`, no stored merge is reused.
pub fn order(
    invocation: &Invocation<'_>,
    source: &Source,
    selection: &Selection,
    rerun: bool,
) -> Result<OrderResult> {
    invocation.attempt(source.offline, |workspace| {
        let inputs = Inputs::open(workspace, source, selection)?;
        let base = inputs.base.tip;
        let changes = inputs.require_changes(workspace, selection)?.list;
        let forecast = Forecast::compute(
            inputs.merger.with(Commands::NotRun),
            workspace,
            base,
            &changes,
            EarlierSteps::AsGitSees,
            !rerun,
        )?;

        let results = (changes.iter().zip(&forecast.landings)).map(|(change, landing)| {
            ChangeResult::merged(change, base.tree, landing, !change.is_named)
        });
        let tree = (!forecast.plan.is_empty()).then_some(forecast.tree);
        let id = |index: usize| changes[index].id.clone();
        let tables = workspace.resolutions.tables();
        let later = |(other, paths): (usize, Vec<String>)| {
            let has_command = |path: &String| tables.have_command_for(path.as_str().into());
            let resolvable = !paths.is_empty() && paths.iter().all(has_command);
            LaterConflict { id: id(other), paths, resolvable }
        };
        let named = |conflicts: Vec<_>| conflicts.into_iter().map(later).collect();
        Ok(OrderResult {
            findings: workspace
                .publish(Findings { tree, ..Findings::new(inputs.conditions(), results) }),
            conflicts_after: forecast.conflicts_after.into_iter().map(named).collect(),
            plan: forecast.plan.into_iter().map(id).collect(),
        })
    })
}

/// Runs the guards on each change, merged alone.
pub fn tree_health(invocation: &Invocation<'_>, request: &CheckRequest) -> Result<Findings> {
    run_guards(invocation, request, Against::Base, |resolver, changes| {
        resolver.merger().merge_alone(resolver.inputs.base.tip, &changes.list)
    })
}

/// Runs the guards after every step of a plan. With `all`, even a default set stops at a conflict.
pub fn sequence(
    invocation: &Invocation<'_>,
    request: &CheckRequest,
    all: bool,
) -> Result<Findings> {
    run_guards(invocation, request, Against::StepBefore, |resolver, changes| {
        merge_plan(resolver, changes, all)
    })
}

fn run_guards(
    invocation: &Invocation<'_>,
    CheckRequest { source, changes: selection, checks }: &CheckRequest,
    against: Against,
    merge: impl Fn(Resolver<'_>, &Changes) -> Result<Merges>,
) -> Result<Findings> {
    invocation.attempt(source.offline, |workspace| {
        let inputs = Inputs::open(workspace, source, selection)?;
        let changes = strangers::changes_to_run(workspace, &inputs, selection)?;
        let guards = checks.choose(&inputs.policy, Some(CheckKind::Guard))?;
        let checker = Checker::new(workspace, &inputs, guards, checks)?;
        let merges = merge(Resolver { workspace, inputs: &inputs, options: checks }, &changes)?;
        let findings = publish_merges(workspace, checker.describe(inputs.conditions()), &merges)?;
        checker.check_and_blame(findings, &merges.candidates, against)
    })
}

/// Runs the suites on a plan's final tree, or on each of its steps.
pub fn plan_suite(
    invocation: &Invocation<'_>,
    request: &CheckRequest,
    options: &PlanSuiteOptions<'_>,
) -> Result<PlanSuiteResult> {
    let CheckRequest { source, changes: selection, checks } = request;
    invocation.attempt(source.offline, |workspace| {
        let keep = options.keep.map(|folder| folder_to_keep(folder, workspace)).transpose()?;
        let inputs = Inputs::open(workspace, source, selection)?;
        let changes = strangers::changes_to_run(workspace, &inputs, selection)?;
        let suites = checks.choose(&inputs.policy, Some(CheckKind::Suite))?;
        let checker = Checker::new(workspace, &inputs, suites.clone(), checks)?;
        let merges = merge_plan(
            Resolver { workspace, inputs: &inputs, options: checks },
            &changes,
            options.all,
        )?;
        let findings = publish_merges(workspace, checker.describe(inputs.conditions()), &merges)?;
        let (candidates, against) = if options.steps {
            (&merges.candidates[..], Against::StepBefore)
        } else {
            (merges.last.as_slice(), Against::Base)
        };
        let findings = workspace.publish(checker.check_and_blame(findings, candidates, against)?);

        let keep = keep.zip(merges.last.as_ref());
        let kept = keep.map(|(folder, last)| -> Result<PathBuf> {
            keep_checkout(&checker, last, &folder)?;
            Ok(folder)
        });
        Ok(PlanSuiteResult {
            findings,
            kept: kept.transpose()?,
            suites,
            env: inputs.policy.config.env.clone(),
        })
    })
}

/// Merges `changes` in turn. A default set leaves out those that conflict, unless `all` are wanted.
pub(super) fn merge_plan(resolver: Resolver<'_>, changes: &Changes, all: bool) -> Result<Merges> {
    let on_conflict =
        if changes.by_default && !all { OnConflict::LeaveOut } else { OnConflict::Stop };
    let merger = PlanMerger::new(resolver.merger(), EarlierSteps::AsGitSees);
    merger.merge_all(resolver.inputs.base.tip, &changes.list, on_conflict)
}

/// Publishes `merges` as findings. It fails if every change was left out.
pub(super) fn publish_merges(
    workspace: &Workspace<'_>,
    conditions: Conditions,
    merges: &Merges,
) -> Result<Findings> {
    let tree = merges.last.as_ref().map(|last| last.tip.tree);
    let findings =
        workspace.publish(Findings { tree, ..Findings::new(conditions, merges.results.clone()) });
    findings.require_counted()?;
    Ok(findings)
}

/// Returns where `--keep` really points, if landgate may create a folder there.
fn folder_to_keep(path: &Path, workspace: &Workspace<'_>) -> Result<PathBuf> {
    let real = files::real_path(path).map_err(|cause| cannot_keep(path, &cause.to_string()))?;
    let cause = if path.symlink_metadata().is_ok() {
        "it exists already"
    } else if workspace.user.contains(&real) {
        "it is inside the repository, where build tools would pick up your files"
    } else if real.starts_with(&workspace.state.root) {
        "it is inside the state folder"
    } else {
        return Ok(real);
    };
    Err(cannot_keep(path, cause))
}

/// Checks `candidate` out in `folder` as the checks saw it, or leaves nothing there.
fn keep_checkout(checker: &Checker<'_>, candidate: &Candidate, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.parent().unwrap_or(folder))
        .and_then(|()| fs::create_dir(folder))
        .map_err(|cause| cannot_keep(folder, &cause.to_string()))?;
    let history =
        checker.checks.iter().filter_map(|it| it.check.local()).any(|it| it.table.history);
    let exported = checker.context.export(candidate, history, folder);
    if exported.is_err() {
        _ = files::remove(folder);
    }
    exported
}

fn cannot_keep(path: &Path, cause: &str) -> Error {
    let message = format!("cannot keep a checkout at {}: {cause}", path.display());
    Error::usage(message, "give --keep a new folder outside the repository")
}

impl Conclude for OrderResult {
    fn conclusion(&self) -> Conclusion {
        self.findings.conclusion()
    }
}

impl Conclude for PlanSuiteResult {
    fn conclusion(&self) -> Conclusion {
        self.findings.conclusion()
    }
}
