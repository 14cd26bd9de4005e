use landgate_common::Result;
use landgate_common::engine::{PolicyOrigin, Session};
use landgate_common::model::verdict::Outcome;

use crate::args::SourceArgs;
use crate::context::Context;
use crate::next::Next;
use crate::render::{Fact, Line, Row, Tone, View, words};
use crate::report::{Currency, Freshness, Report};
use crate::saved::{Arrival, ReportFile, Saved};

/// Is a saved report still about what would land?
#[derive(clap::Args)]
#[command(after_help = "\
The base and the remote are the report's, unless --base and --remote name
others. Exits 1 if the report is stale or did not pass; with --landed, if its
tree has not landed.

Examples:
  landgate plan-suite 12 15 --json >report.json
  landgate verify report.json            before merging
  landgate verify report.json --landed   afterwards")]
pub struct Args {
    /// What a gate printed with --json; `-` reads standard input
    #[arg(value_name = "REPORT")]
    report: ReportFile,

    /// Ask instead whether its very tree has reached the base
    #[arg(long)]
    landed: bool,

    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: &Args, context: &Context<'_>, report: &mut Report) -> Result<View> {
    verify(args, context, report).inspect_err(|error| {
        let reasons = vec![error.message.clone()];
        report.freshness = Some(Freshness::new(Currency::Unknown, reasons, &error.remedy));
    })
}

fn verify(args: &Args, context: &Context<'_>, report: &mut Report) -> Result<View> {
    let saved = args.report.read()?;
    let place = context.workplace(args.source.offline)?;
    let mut request = args.source.request();
    request.base.get_or_insert_with(|| saved.base_name.clone());
    request.remote = request.remote.or_else(|| saved.report.remote.clone());
    let mut session = Session::open(&place, &request, &saved.selection())?;
    // With no policy, only the report knows how this project lands its changes.
    if request.method.is_none() && (args.landed || session.policy.origin == PolicyOrigin::None) {
        session.method = saved.method;
    }
    report.begin(&session);
    note_limits(&saved, &session);

    let next = Next::new(context, &args.source.found_by(&request, &session), report);
    let (answer, rows, freshness) = if args.landed {
        report.enter(&saved.changes);
        has_landed(&saved, &session, &next)?
    } else {
        let changes = session.changes(&saved.selection())?.list;
        report.enter(&changes);
        is_current(args, &saved, saved.staleness(&session, &changes)?, &next)
    };
    let holds = freshness.verdict == Currency::Current && (args.landed || saved.passed());
    report.outcome = if holds { Outcome::Pass } else { Outcome::Finding };

    let mut view = View::new(report, vec![answer], rows, freshness.recommended_action.clone());
    view.setting.push(Fact::prose("report", describe(&saved)));
    report.freshness = Some(freshness);
    Ok(view)
}

type Answer = (String, Vec<Row>, Freshness);

fn is_current(args: &Args, saved: &Saved, reasons: Vec<String>, next: &Next) -> Answer {
    if !reasons.is_empty() {
        let row = |reason: &String| Row {
            detail: vec![reason.clone()],
            ..Row::new("report".into(), "stale", Tone::Bad)
        };
        let rows = reasons.iter().map(row).collect();
        let answer = format!("the report is stale: {}", reasons[0]);
        return (answer, rows, Freshness::new(Currency::Stale, reasons, &again(saved, next)));
    }
    if !saved.passed() {
        let reasons = vec!["it did not pass".to_owned()];
        let freshness = Freshness::new(Currency::Current, reasons, &again(saved, next));
        return ("the report is current, but it did not pass".into(), Vec::new(), freshness);
    }
    let check = next.looking("verify", [&*args.report.path.to_string_lossy(), "--landed"]);
    let freshness =
        Freshness::new(Currency::Current, Vec::new(), &format!("{check}  # once it is merged"));
    ("the report is current, and it passed".into(), Vec::new(), freshness)
}

fn has_landed(saved: &Saved, session: &Session<'_>, next: &Next) -> Result<Answer> {
    let arrivals = saved.arrivals(session)?;
    let missing = arrivals.iter().filter(|arrival| !arrival.landed);
    let reasons: Vec<String> = missing.map(|arrival| miss(arrival, saved)).collect();
    let tip = session.base.tip.commit;
    let (verdict, answer, action) = match reasons.first() {
        None => {
            let action =
                format!("git log --first-parent {}..{}", saved.base.commit.short(), tip.short());
            (Currency::Current, "what was measured has landed".to_owned(), action)
        }
        Some(reason) => (Currency::Stale, reason.clone(), again(saved, next)),
    };
    if !saved.passed() {
        session.place.observer.note("the report did not pass".into());
    }
    let rows = arrivals.iter().map(arrival_row).collect();
    let freshness =
        Freshness { arrivals: Some(arrivals), ..Freshness::new(verdict, reasons, &action) };
    Ok((answer, rows, freshness))
}

fn miss(arrival: &Arrival, saved: &Saved) -> String {
    let start = format!("tree {} has not landed", arrival.tree.short());
    let paths = words::some(&arrival.paths);
    match arrival.commit {
        None => start,
        Some(_) if paths.is_empty() => format!("{start}: it changes nothing in the base"),
        Some(commit) if commit == saved.base.commit => {
            format!("{start}: the base has not moved, and differs in {paths}")
        }
        Some(commit) => {
            format!("{start}: the nearest commit, {}, differs in {paths}", commit.short())
        }
    }
}

fn arrival_row(arrival: &Arrival) -> Row {
    let (status, tone, relation) = match arrival.landed {
        true => ("landed", Tone::Good, "as"),
        false => ("not landed", Tone::Bad, "nearest is"),
    };
    let mut row = Row::new(format!("tree {}", arrival.tree.short()), status, tone);
    row.detail.extend(arrival.commit.map(|commit| format!("{relation} {}", commit.short())));
    row.lines.push(Line::List(arrival.paths.clone()));
    row
}

/// The command that measures the same changes. It casts no vote, and repeats no `-- COMMAND`.
fn again(saved: &Saved, next: &Next) -> String {
    let command = saved.report.command.as_str();
    let ids = saved.changes.iter().map(|change| change.id.as_str());
    let line = next.looking(command, ids.chain((command == "vote").then_some("--dry-run")));
    if saved.policy.command { format!("{line} -- COMMAND") } else { line }
}

fn describe(saved: &Saved) -> String {
    let labels: Vec<String> = saved.changes.iter().map(|change| change.label()).collect();
    let checks = saved.entries().map(|entry| entry.checks.len()).sum();
    format!(
        "{} of {} on {}, {}",
        saved.report.command,
        words::some(&labels),
        saved.base.commit.short(),
        words::count(checks, "check", "checks")
    )
}

/// What a pass does not mean.
fn note_limits(saved: &Saved, session: &Session<'_>) {
    let base = &session.base;
    let can_move = base.branch.is_some() || base.name.starts_with("refs/heads/");
    let notes = [
        (!can_move).then(|| format!("the base `{}` is no branch; name one with --base", base.name)),
        saved.policy.command.then(|| "the report's check was a `-- COMMAND`".to_owned()),
        (!saved.policy.pass_env.is_empty()).then(|| {
            format!("the report's checks were also given {}", words::some(&saved.policy.pass_env))
        }),
    ];
    notes.into_iter().flatten().for_each(|note| session.place.observer.note(note));
}
