//! The arguments of `landgate control`, and how its result is shown.

use landgate_common::engine::{
    Control, ControlResult, ControlVerdict, Evidence, Selection, control,
};
use landgate_common::model::blame::Against;
use landgate_common::model::{Conclude, PathSet, Verdict};
use landgate_common::text::{count, first_few};
use landgate_common::{Error, Result};

use super::CommandContext;
use crate::args::{CheckArgs, SourceArgs, parse_names};
use crate::explain::{self, Rows};
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::{Block, Row, Tone};

/// Do a change's tests fail without the rest of the change?
#[derive(clap::Args)]
#[command(mut_arg("sign_with", CheckArgs::without_signing))]
#[command(after_help = "\
Exits 1 if they pass without it, and 2 if it changes no test or they fail with
it too.

Examples:
  landgate control 12
  landgate control topic --tests 'checks/**' -- pytest")]
pub struct Args {
    /// A pull request (12, 12@3fa9c1e, its URL), a branch, a commit or a work tree (., ../x)
    change: String,

    /// The files that are tests, in place of the suite's `tests` or the usual names
    #[arg(long, value_name = "GLOB")]
    tests: Vec<String>,

    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let usage = |message, remedy| Error::usage(message, remedy);
    let tests = PathSet::try_from(args.tests.clone())
        .map_err(|cause| usage(format!("--tests {cause}"), "give a pattern such as `tests/**`"))?;
    let names = parse_names([&args.change])?;
    if names.len() != 1 {
        return Err(usage("`control` takes one change".to_owned(), "run it once for each"));
    }
    let request = args.checks.request(&args.source, Selection::Named(names))?;
    let result = control(&context.invocation, &request, &tests)?;

    let ControlResult { findings, controls } = &result;
    let advice = if controls.is_empty() { explain::advice(findings) } else { None };
    let next = advice.unwrap_or_else(|| {
        context.next(&request.source, findings).command("landing-diff", [&*args.change, "--patch"])
    });
    let mut rows = Rows::new(Against::Base).all(findings);
    rows.extend(controls.iter().map(row));
    let cost =
        explain::cost(findings.checks().chain(controls.iter().map(|control| &control.check)));
    let view = explain::view_with(findings, answer(&result), rows, next).with_footer(cost);
    let report = Report { control: Some(controls.clone()), ..Report::of(findings) };
    Ok(CommandReply::new(result.conclusion(), report, view))
}

fn answer(result: &ControlResult) -> Vec<String> {
    let verdict = match result.verdict() {
        ControlVerdict::FailWithout => "fail without the change, and pass with it",
        ControlVerdict::PassWithout => "pass without the change",
        ControlVerdict::FailWithChange(_) => "fail with the change too",
        ControlVerdict::UnmeasuredWithout(_) => "were not measured without the change",
        ControlVerdict::HiddenByBase(_) => "cannot be told from the base's",
        ControlVerdict::NotReached => return explain::problems(&result.findings),
    };
    let main = format!("the tests of {} {verdict}", result.findings.changes[0].change.label());
    let idle = result.controls.iter().flat_map(|it| it.prove_nothing.iter().flatten()).count();
    let mut answer = vec![main];
    if idle > 0 {
        answer.push(count(idle, "new test proves nothing", "new tests prove nothing"));
    }
    answer.extend(explain::problems(&result.findings));
    answer
}

fn row(Control { files, check, prove_nothing, shows, .. }: &Control) -> Row {
    let (status, tone) = match check.verdict {
        Verdict::Fail if *shows == Evidence::TheyFail => ("fail", Tone::Good),
        Verdict::Fail => ("fail", Tone::Warning),
        Verdict::Pass => ("pass", Tone::Bad),
        _ => (explain::NO_VERDICT, Tone::Warning),
    };
    let failing =
        check.tests.iter().flat_map(|tests| &tests.new).map(|id| format!("fails without it: {id}"));
    let idle = prove_nothing.iter().flatten().map(|id| format!("proves nothing: {id}"));
    Row::new("its tests alone", status, tone)
        .with_detail([first_few(files)])
        .with_detail(check.reason.is_some().then(|| check.ending()))
        .with_detail(check.inherited.then(|| "as on the base".to_owned()))
        .with_blocks([Block::List(failing.collect()), Block::List(idle.collect())])
        .with_blocks(check.log.iter().map(|log| Block::Text(format!("log {log}"))))
}
