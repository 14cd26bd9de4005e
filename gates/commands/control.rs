use landgate_common::config::CheckKind;
use landgate_common::engine::{CheckResult, Control, Selection, Shows};
use landgate_common::model::change::ChangeName;
use landgate_common::model::path_set::PathSet;
use landgate_common::model::verdict::{Outcome, Verdict};
use landgate_common::{Error, ErrorKind, Result};

use crate::args::{CheckArgs, SourceArgs};
use crate::context::{self, Context};
use crate::judging::{self, Against};
use crate::next::Next;
use crate::render::{Line, Row, Tone, View, advice, answer, verdicts, words};
use crate::report::Report;

/// Do a change's tests fail without the rest of the change?
#[derive(clap::Args)]
#[command(after_help = "\
Exits 1 if they pass without it, and 2 if it changes no test or they fail with
it too.

Examples:
  landgate control 12
  landgate control topic --tests 'checks/**' -- pytest")]
pub struct Args {
    /// A pull request (12, 12@3fa9c1e, its URL), a branch or a commit
    change: String,

    /// The files that are tests, in place of the suite's `tests` or the usual names
    #[arg(long, value_name = "GLOB")]
    tests: Vec<String>,

    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &Context<'_>, report: &mut Report) -> Result<View> {
    let usage = |message, remedy| Error::new(ErrorKind::Usage, message, remedy);
    let tests = PathSet::try_from(args.tests.clone())
        .map_err(|cause| usage(format!("--tests {cause}"), "give a pattern such as `tests/**`"))?;
    let names = ChangeName::parse_all([args.change.as_str()])?;
    if names.len() != 1 {
        return Err(usage("`control` takes one change".to_owned(), "run it once for each"));
    }
    let place = context.workplace(args.source.offline)?;
    let selection = Selection::Named(names);
    let session = context::begin(&place, &args.source, &selection, report)?;
    let changes = context::pin(&session, &selection, report)?;
    let judge = args.checks.judge(&session, CheckKind::Suite)?.for_control(&tests);
    report.judged_by(&judge);

    let mut controls = Vec::new();
    if let [(place, subject)] = &judging::land_alone(&session, &changes, report)?[..] {
        let controlled = judge.control(subject)?;
        report.changes[*place].judged(controlled.landed);
        report.base_judged(controlled.base);
        controls = controlled.controls;
    }
    let answer = conclude(&controls, report);
    let next = advice::after_trouble(report).filter(|_| controls.is_empty()).unwrap_or_else(|| {
        Next::new(context, &args.source, report).looking("landing-diff", [&*args.change, "--patch"])
    });
    let rows: Vec<Row> = controls.iter().map(row).collect();
    report.control = Some(controls);
    let mut view = verdicts::view(report, answer, Against::Base, next);
    view.rows.extend(rows);
    Ok(view)
}

/// Draws the outcome, and gives the answer.
fn conclude(controls: &[Control], report: &mut Report) -> Vec<String> {
    report.conclude();
    let label = report.changes[0].label();
    let mut checks = controls.iter().map(|control| &control.check);
    let showing = |shows| controls.iter().find(|control| control.shows == shows);
    let main = if report.outcome == Outcome::Finding {
        let message = format!("the tests of {label} fail with the change too");
        report.fail_with(Error::new(ErrorKind::Check, &message, "make them pass first"));
        message
    } else if report.outcome != Outcome::Pass {
        return answer::troubles(report);
    } else if let Some(check) = checks.find(|check| check.verdict == Verdict::Unmeasured) {
        report.fail_with(check.lack_of_verdict(&format!("the tests of {label} alone")));
        format!("the tests of {label} were not measured without the change")
    } else if showing(Shows::TheyFail).is_some() {
        format!("the tests of {label} fail without the change, and pass with it")
    } else if let Some(control) = showing(Shows::Nothing) {
        report.fail_with(drowned_out(&control.check.name, report.base_checks()));
        format!("the tests of {label} cannot be told from the base's")
    } else {
        report.outcome = Outcome::Finding;
        format!("the tests of {label} pass without the change")
    };
    let idle = controls.iter().flat_map(|control| control.prove_nothing.iter().flatten()).count();
    let idle = (idle > 0)
        .then(|| words::count(idle, "new test proves nothing", "new tests prove nothing"));
    [main].into_iter().chain(idle).chain(answer::troubles(report)).collect()
}

/// Why the failure of the check called `name` says nothing of the change's tests.
fn drowned_out(name: &str, on_base: &[CheckResult]) -> Error {
    match on_base.iter().find(|check| check.name == name && check.verdict == Verdict::Unmeasured) {
        Some(unmeasured) => unmeasured.lack_of_verdict("the base"),
        None => Error::new(
            ErrorKind::Check,
            format!("`{name}` fails on the base as well, so its failure proves nothing"),
            "mend the base, or have it name its failing tests in the files of `junit` (--junit)",
        ),
    }
}

fn row(control: &Control) -> Row {
    let check = &control.check;
    let (status, tone) = match check.verdict {
        Verdict::Fail if control.shows == Shows::TheyFail => ("fail", Tone::Good),
        Verdict::Fail => ("fail", Tone::Warning),
        Verdict::Pass => ("pass", Tone::Bad),
        _ => ("unmeasured", Tone::Warning),
    };
    let mut row = Row::new("its tests alone".to_owned(), status, tone);
    row.detail.push(words::some(&control.files));
    row.detail.extend(check.reason.is_some().then(|| verdicts::ending(check)));
    row.detail.extend(check.inherited.then(|| "as on the base".to_owned()));
    let failing = check.tests.iter().flat_map(|tests| &tests.new);
    row.lines.push(Line::List(failing.map(|id| format!("fails without it: {id}")).collect()));
    let idle = control.prove_nothing.iter().flatten();
    row.lines.push(Line::List(idle.map(|id| format!("proves nothing: {id}")).collect()));
    row.lines.extend(check.log.iter().map(|log| Line::Text(format!("log {log}"))));
    row
}
