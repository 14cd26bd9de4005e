use std::collections::BTreeSet;

use landgate_common::config::CheckKind;
use landgate_common::engine::{Inquiry, Selection, Subject};
use landgate_common::model::verdict::{Outcome, Verdict};
use landgate_common::{Error, ErrorKind, Result};

use crate::args::{ChangeArgs, CheckArgs, SourceArgs};
use crate::context::{self, Context};
use crate::judging::{self, Against};
use crate::next;
use crate::render::{Fact, Row, Tone, View, advice, answer, verdicts, words};
use crate::report::Report;

const CHANGES_HELP: &str = "A pull request (12, 12@3fa9c1e, its URL), a branch or a commit; `-` \
    reads standard input [default: none, which leaves the base]";

/// Which of your variables flip the suite's verdict?
#[derive(clap::Args)]
#[command(mut_arg("jobs", |jobs| jobs.hide(true)), mut_arg("rerun", |rerun| rerun.hide(true)))]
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

    /// Hand your variables, secrets among them, to a pull request's code
    #[arg(long)]
    trust: bool,

    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &Context<'_>, report: &mut Report) -> Result<View> {
    let place = context.workplace(args.source.offline)?;
    let (session, changes) = if args.changes.asks_for_none() {
        (context::begin(&place, &args.source, &Selection::Named(Vec::new()), report)?, None)
    } else {
        require_trust(args)?;
        let (session, changes) = context::open(&place, &args.source, &args.changes, report)?;
        (session, Some(changes))
    };
    let judge = args.checks.judge(&session, CheckKind::Suite)?;
    if judge.options.jobs.get() > 1 {
        let cause = "why-env takes no --jobs: each run depends on the one before";
        return Err(Error::new(ErrorKind::Usage, cause, "leave it out"));
    }
    if judge.local_checks().next().is_none() {
        let cause = "every suite runs on the CI, which none of your variables reaches";
        return Err(Error::new(
            ErrorKind::Usage,
            cause,
            "give the command that it runs after `--`",
        ));
    }
    for check in judge.checks.iter().filter(|check| check.local().is_none()) {
        context.observer.note(format!("`{}` is left out, since it runs on the CI", check.name()));
    }
    report.judged_by(&judge);

    let mut subject = Subject::base(session.base.tip);
    if let Some(changes) = &changes {
        let plan = judging::land_in_turn(&session, changes, false, report)?;
        let Some((_, last)) = plan.last() else {
            report.conclude();
            let mend = advice::after_conflict(report).unwrap_or_default();
            return Ok(verdicts::view(report, answer::troubles(report), Against::Base, mend));
        };
        subject = last.clone();
    }
    report.tree = Some(subject.tip.tree);

    let inquiries = judge.local_checks().map(|check| judge.inquire(check, &subject));
    let inquiries: Vec<Inquiry> = inquiries.collect::<Result<_>>()?;
    let deciding: BTreeSet<&String> = inquiries.iter().flat_map(|one| &one.deciding).collect();
    report.outcome = if deciding.is_empty() { Outcome::Pass } else { Outcome::Finding };
    report.deciding = Some(deciding.into_iter().cloned().collect());
    if let Some(flaky) = inquiries.iter().find(|inquiry| inquiry.flaky) {
        report.fail_with(Error::new(
            ErrorKind::Check,
            format!("`{}` is flaky: it passed and failed with the same variables", flaky.check),
            "steady it first, or give its steady part after `--`",
        ));
    }
    let view = view(report, &inquiries);
    report.inquiries = Some(inquiries);
    Ok(view)
}

fn require_trust(args: &Args) -> Result<()> {
    let Selection::Named(names) = args.changes.selection()? else { return Ok(()) };
    match names.iter().find(|name| name.pull().is_some()) {
        Some(pull) if !args.trust => Err(Error::new(
            ErrorKind::Usage,
            format!(
                "why-env would hand your variables, secrets too, to the code of #{}",
                pull.id()
            ),
            "read what it lands with `landgate landing-diff --patch`, and then add --trust",
        )),
        _ => Ok(()),
    }
}

fn view(report: &Report, inquiries: &[Inquiry]) -> View {
    let mut answer: Vec<String> = inquiries.iter().filter_map(finding).collect();
    if answer.is_empty() {
        answer.push("none of your variables flips the verdict".to_owned());
    }
    // Whatever makes the shell agree with the gate.
    let set = |inquiry: &Inquiry| {
        let names = inquiry.deciding.iter().filter(|name| !inquiry.unset.contains(name));
        names.cloned().collect::<Vec<_>>()
    };
    let set: BTreeSet<String> = inquiries.iter().flat_map(set).collect();
    let next = if !set.is_empty() {
        next::line(["unset".to_owned()].into_iter().chain(set))
    } else if let Some(name) = inquiries.iter().flat_map(|inquiry| &inquiry.unset).next() {
        next::line(["git", "grep", "-w", "-e", name])
    } else {
        "git status --ignored  # your checkout may differ from the tree".to_owned()
    };
    let mut view = View::new(report, answer, inquiries.iter().map(row).collect(), next);
    view.setting.extend(report.tree.map(|tree| Fact::exact("tree", tree.short())));
    view
}

fn finding(inquiry: &Inquiry) -> Option<String> {
    if inquiry.flaky {
        return Some(format!("`{}` is flaky", inquiry.check));
    }
    let name = |name: &String| match inquiry.unset.contains(name) {
        true => format!("{name} (unset)"),
        false => name.clone(),
    };
    let names: Vec<String> = inquiry.deciding.iter().map(name).collect();
    let makes = if names.len() == 1 { "makes" } else { "together make" };
    let (names, check) = (names.join(" and "), &inquiry.check);
    let verb = if inquiry.shell == Verdict::Pass { "pass" } else { "fail" };
    (!names.is_empty()).then(|| format!("your {names} {makes} `{check}` {verb}"))
}

fn row(inquiry: &Inquiry) -> Row {
    let says = |verdict| if verdict == Verdict::Pass { "passes" } else { "fails" };
    let (gate, shell) = (says(inquiry.gate), says(inquiry.shell));
    let (status, tone, detail) = match (inquiry.flaky, inquiry.deciding.is_empty()) {
        (true, _) => ("flaky", Tone::Warning, "both verdicts with the same variables".to_owned()),
        (_, true) => ("agrees", Tone::Good, format!("{gate} in the gate and with your variables")),
        _ => ("differs", Tone::Bad, format!("{gate} in the gate, {shell} with your variables")),
    };
    let variables = words::count(inquiry.candidates, "variable", "variables");
    let effort = format!("{} runs, {variables}", inquiry.runs);
    Row { detail: vec![detail, effort], ..Row::new(inquiry.check.clone(), status, tone) }
}
