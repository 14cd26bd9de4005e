//! The arguments of `landgate plan-suite`, and how its result is shown.

use std::path::PathBuf;

use landgate_common::Result;
use landgate_common::config::Program;
use landgate_common::engine::{self, PlanSuiteOptions, PlanSuiteResult};
use landgate_common::model::blame::Against;
use landgate_common::model::{ChangeResult, CheckResult, Conclude, Conclusion, Findings, Verdict};

use super::CommandContext;
use crate::args::{ChangeArgs, CheckArgs, SourceArgs};
use crate::explain;
use crate::next::{Next, shell_line};
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::Fact;

/// Does the plan's final tree pass the suites?
#[derive(clap::Args)]
#[command(after_help = "\
Exits 1 if it fails.

Examples:
  landgate plan-suite 12 15 17
  landgate plan-suite 12 15 --steps
  landgate plan-suite topic --keep ../landed --warm target -- cargo test")]
pub struct Args {
    #[command(flatten)]
    changes: ChangeArgs,

    /// With no change named, stop at one that conflicts, and do not leave it out
    #[arg(long)]
    all: bool,

    /// Check the tree after every step
    #[arg(long)]
    steps: bool,

    /// Leave a checkout of the final tree in DIR, which must not exist yet
    #[arg(long, value_name = "DIR", conflicts_with = "steps")]
    keep: Option<PathBuf>,

    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let request = args.checks.request(&args.source, args.changes.selection()?)?;
    let options = PlanSuiteOptions { all: args.all, steps: args.steps, keep: args.keep.as_deref() };
    let result = engine::plan_suite(&context.invocation, &request, &options)?;

    let findings = &result.findings;
    let kept = result.kept.as_ref().map(|folder| folder.to_string_lossy().into_owned());
    let next = context.next(&request.source, findings).with_checks(&request.checks);
    let rerun = rerun(&result, kept.as_deref(), &next).map(|rerun| Fact::exact("rerun", rerun));
    let next = match &kept {
        Some(folder) => shell_line(["cd", folder]),
        None => next_command(findings, args.steps, &next),
    };
    let view = match (findings.tree, findings.counted().last()) {
        (Some(tree), Some(last)) if !args.steps => explain::plan_view(findings, tree, last, next),
        _ => explain::view(findings, explain::answer_by_steps(findings), Against::StepBefore, next),
    };
    let view = view.with_footer(kept.iter().map(|folder| Fact::exact("kept", folder)).chain(rerun));
    Ok(CommandReply::new(result.conclusion(), Report { kept, ..Report::of(findings) }, view))
}

fn next_command(findings: &Findings, steps: bool, next: &Next) -> String {
    let ids = explain::ids(findings, |_| true);
    let is_new_failure = findings.conclusion() == Conclusion::Finding
        && !findings.counted().any(ChangeResult::is_inherited);
    if is_new_failure && !steps && ids.len() > 1 {
        return next.checking("plan-suite", ids.into_iter().chain(["--steps"]));
    }
    explain::advice_for_plan(findings, next).unwrap_or_else(|| next.checking("queue", ids))
}

/// The command that runs the first suite with a new failure in the `kept` checkout. With no such
/// checkout, it is the command that makes one, if a test has newly failed.
fn rerun(result: &PlanSuiteResult, kept: Option<&str>, next: &Next) -> Option<String> {
    let has_new = |check: &&CheckResult| match &check.tests {
        Some(tests) if !tests.new.is_empty() => true,
        _ => kept.is_some() && check.verdict == Verdict::Fail && !check.inherited,
    };
    let mut steps = result.findings.counted().enumerate();
    let (step, tree, failed) =
        steps.find_map(|(step, it)| Some((step, it.tree()?, it.checks.iter().find(has_new)?)))?;
    let Some(folder) = kept else {
        let folder = std::env::temp_dir().join(format!("landgate-{}", tree.short()));
        let ids = explain::ids(&result.findings, |_| true).into_iter().take(step + 1);
        return Some(next.checking("plan-suite", ids.chain(["--keep", &folder.to_string_lossy()])));
    };
    let variables: String = (result.env.set.iter())
        .map(|(name, value)| {
            format!("{}={} ", name.as_str(), shell_line([value.replace("{tree}", folder)]))
        })
        .collect();
    let command = |program: &Program| {
        variables.clone() + &shell_line(program.argv().iter().map(|word| word.to_string_lossy()))
    };
    let table = &result.suites.iter().find(|suite| suite.name() == failed.name)?.local()?.table;
    let commands = table.setup.iter().chain([&table.run]).map(command);
    Some([shell_line(["cd", folder])].into_iter().chain(commands).collect::<Vec<_>>().join(" && "))
}
