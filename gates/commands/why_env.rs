//! The arguments of `landgate why-env`, and how its result is shown.

use std::collections::BTreeSet;

use landgate_common::Result;
use landgate_common::engine::{VariableSearch, why_env};
use landgate_common::model::blame::Against;
use landgate_common::model::{Conclude, Findings, Verdict};
use landgate_common::text::count;

use super::CommandContext;
use crate::args::{ChangeArgs, CheckArgs, SourceArgs};
use crate::explain;
use crate::next::shell_line;
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::{Fact, Row, Tone, View};

const CHANGES_HELP: &str = "A pull request (12, 12@3fa9c1e, its URL), a branch, a commit, or a \
    work tree as it is on disk (., ../x); `-` reads standard input [default: none, which leaves the base]";
const TRUST_HELP: &str = "Hand your variables, secrets among them, to a pull request's code";

/// Which of your variables flip the suite's verdict?
#[derive(clap::Args)]
#[command(mut_arg("jobs", |jobs| jobs.hide(true)), mut_arg("rerun", |rerun| rerun.hide(true)))]
#[command(mut_arg("sign_with", CheckArgs::without_signing))]
#[command(mut_arg("trust", |trust| trust.help(TRUST_HELP)))]
#[command(mut_args(ChangeArgs::described_as(CHANGES_HELP)))]
#[command(after_help = "\
Runs each suite on the plan's tree (the base's, with no change named) with parts
of your environment: 12 times to find one variable. It prints names only, and
keeps no log. Exits 1 if some variables decide, and 2 if the suite is flaky.

Examples:
  landgate why-env
  landgate why-env topic -- pytest -x
  landgate why-env 12 --trust")]
pub struct Args {
    #[command(flatten)]
    changes: ChangeArgs,

    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let request = args.checks.request(&args.source, args.changes.selection()?)?;
    let result = why_env(&context.invocation, &request)?;

    let findings = &result.findings;
    let Some(suites) = &result.suites else {
        let mend = explain::advice_for_conflict(findings).unwrap_or_default();
        let view = explain::view(findings, explain::problems(findings), Against::Base, mend);
        return Ok(CommandReply::new(result.conclusion(), Report::of(findings), view));
    };
    let deciding: BTreeSet<String> = suites.iter().flat_map(|it| it.deciding.clone()).collect();
    let deciding = Some(deciding.into_iter().collect());
    let inquiries = Some(suites.clone());
    let report = Report { deciding, inquiries, ..Report::of(findings) };
    Ok(CommandReply::new(result.conclusion(), report, view(findings, suites)))
}

fn view(findings: &Findings, suites: &[VariableSearch]) -> View {
    let mut answer: Vec<String> = suites.iter().filter_map(clause).collect();
    if answer.is_empty() {
        answer.push("none of your variables flips the verdict".to_owned());
    }
    // The next command is whatever makes the shell agree with the gate.
    let set =
        suites.iter().flat_map(|it| it.deciding.iter().filter(|name| !it.unset.contains(name)));
    let set: BTreeSet<&str> = set.map(String::as_str).collect();
    let next = if !set.is_empty() {
        shell_line(["unset"].into_iter().chain(set))
    } else if let Some(name) = suites.iter().flat_map(|suite| &suite.unset).next() {
        shell_line(["git", "grep", "-w", "-e", name])
    } else {
        "git status --ignored  # your checkout may differ from the tree".to_owned()
    };
    let view =
        View::new(answer, suites.iter().map(row).collect(), next).about(findings).listing("check");
    view.with_header(findings.tree.map(|tree| Fact::exact("tree", tree.short())))
}

fn clause(
    VariableSearch { check, shell, deciding, unset, flaky, .. }: &VariableSearch,
) -> Option<String> {
    if *flaky {
        return Some(format!("`{check}` is flaky"));
    }
    let name =
        |name: &String| if unset.contains(name) { format!("{name} (unset)") } else { name.clone() };
    let names = deciding.iter().map(name).collect::<Vec<_>>().join(" and ");
    let makes = if deciding.len() == 1 { "makes" } else { "together make" };
    let verb = if *shell == Verdict::Pass { "pass" } else { "fail" };
    (!names.is_empty()).then(|| format!("your {names} {makes} `{check}` {verb}"))
}

fn row(suite: &VariableSearch) -> Row {
    let says = |verdict| if verdict == Verdict::Pass { "passes" } else { "fails" };
    let gate = says(suite.gate);
    let shell = says(suite.shell);
    let (status, tone, detail) = match (suite.flaky, suite.deciding.is_empty()) {
        (true, _) => ("flaky", Tone::Warning, "both verdicts with the same variables".to_owned()),
        (_, true) => ("agrees", Tone::Good, format!("{gate} in the gate and with your variables")),
        _ => ("differs", Tone::Bad, format!("{gate} in the gate, {shell} with your variables")),
    };
    let effort =
        format!("{} runs, {}", suite.runs, count(suite.candidates, "variable", "variables"));
    Row::new(&suite.check, status, tone).with_detail([detail, effort])
}
