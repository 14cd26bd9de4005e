//! The arguments of `landgate check`, and how its result is shown.

use landgate_common::Result;
use landgate_common::engine::{self, CheckReport, Selection};
use landgate_common::model::blame::Against;
use landgate_common::model::{ChangeName, ChangeResult, Conclude, Findings, Verdict};
use landgate_common::text::{count, short_ref};

use super::CommandContext;
use crate::args::{ChangeArgs, CheckArgs, SourceArgs};
use crate::explain::{self, Rows};
use crate::next::Next;
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::Fact;

/// Would this land? Runs the guards and the suites on the landing tree
#[derive(clap::Args)]
#[command(mut_args(ChangeArgs::described_as(
    "A work tree as it is on disk (., ../x), a branch, a commit or a pull request (12). \
     Several are merged in turn [default: .]"
)))]
#[command(after_help = "\
Exits 1 if it fails, and 3 if it conflicts. It alters nothing.

Examples:
  landgate check                 this work tree, uncommitted edits included
  landgate check . ../other      together with another work tree
  landgate check -- make test    where the base has no landgate.toml")]
pub struct Args {
    #[command(flatten)]
    changes: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let selection = match args.changes.selection()? {
        Selection::Default => Selection::Named(vec![ChangeName::Path(".".to_owned())]),
        chosen => chosen,
    };
    let request = args.checks.request(&args.source, selection)?;
    let result = engine::check(&context.invocation, &request)?;

    let findings = &result.findings;
    let next = context.next(&request.source, findings);
    let may_submit = request.checks.command.is_none() && request.source.config.is_none();
    let next = next_command(&result, next.with_checks(&request.checks), may_submit);
    let view = match (findings.tree, findings.counted().collect::<Vec<_>>().as_slice()) {
        (Some(tree), [_, .., last]) => explain::plan_view(findings, tree, last, next),
        _ => {
            let rows = Rows::new(Against::Base).all(findings);
            explain::view_with(findings, answer(findings), rows, next)
                .with_footer(explain::cost(findings.checks()))
        }
    };
    let base = short_ref(&findings.conditions.base.name);
    let moved = format!(
        "{base} has moved since this branched off, so your own tests may not show the failure"
    );
    let view = view.with_footer(is_failure_hidden(&result).then(|| Fact::prose("base", moved)));

    let mut report = Report::of(findings);
    if let Some(last) = report.changes.last_mut() {
        last.lost_tests.clone_from(&result.lost_tests);
    }
    Ok(CommandReply::new(result.conclusion(), report, view))
}

/// Whether the failure may need commits that the author does not have.
fn is_failure_hidden(result: &CheckReport) -> bool {
    result.is_behind && !result.findings.counted().any(ChangeResult::is_inherited)
}

/// The first line for a single change, or for several of which one conflicts.
fn answer(findings: &Findings) -> Vec<String> {
    let [only] = &findings.changes[..] else {
        let changes = count(findings.changes.len(), "change", "changes");
        return explain::with_problems(format!("the {changes} cannot all land"), findings);
    };
    let base = short_ref(&findings.conditions.base.name);
    let label = only.change.label();
    let label = if label == "." { "this work tree" } else { &label };
    vec![match only.verdict() {
        Verdict::Pass if only.is_empty() => {
            format!("{label} has nothing to land, and {base} passes")
        }
        Verdict::Pass => format!("{label} passes on {base}"),
        Verdict::Fail if only.is_inherited() => {
            format!("{label} fails, and so does {base} without it")
        }
        Verdict::Fail => format!("{label} fails on {base}"),
        Verdict::Conflict => format!("{label} conflicts with {base}"),
        Verdict::Unmeasured | Verdict::Skipped => format!("{label} could not be tested"),
    }]
}

fn next_command(result: &CheckReport, next: Next, may_submit: bool) -> String {
    let findings = &result.findings;
    let mut ids = explain::ids(findings, |_| true);
    let [only] = &findings.changes[..] else {
        let advice = explain::advice_for_plan(findings, &next);
        return advice.unwrap_or_else(|| next.checking("queue", ids));
    };
    ids.retain(|id| *id != ".");
    match only.verdict() {
        Verdict::Pass if !may_submit => {
            "landgate init  # a policy on the base lets `submit` land it".into()
        }
        Verdict::Pass if only.is_empty() => {
            next.checking("check", ids) + "  # once there is something to land"
        }
        Verdict::Pass if result.needs_consent => {
            next.command("submit", ids) + "  # once a maintainer has given consent to its commit"
        }
        Verdict::Pass if only.change.is_uncommitted => {
            next.command("submit", ids) + "  # once this work is committed"
        }
        Verdict::Pass => next.command("submit", ids),
        Verdict::Fail if is_failure_hidden(result) => {
            explain::catch_up(&findings.conditions, &only.change) + "  # and then mend it"
        }
        Verdict::Fail if !only.is_inherited() => {
            next.checking("check", ids) + "  # once it is mended"
        }
        _ => explain::advice(findings).unwrap_or_else(|| next.checking("check", ids)),
    }
}
