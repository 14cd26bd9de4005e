use landgate_common::engine::Since;
use landgate_common::git::Scratch;
use landgate_common::git::diff::FileStat;
use landgate_common::model::ids::TreeId;
use landgate_common::model::verdict::Verdict;
use landgate_common::{Error, ErrorKind, Result};
use rayon::prelude::*;

use crate::args::{ChangeArgs, SourceArgs};
use crate::context::{self, Context};
use crate::judging;
use crate::next::Next;
use crate::render::files::{self, size};
use crate::render::{Line, Row, Tone, View, advice, answer, verdicts, words};
use crate::report::{ChangeReport, Report};

/// What does each change really land, and where does `git diff base head` mislead?
#[derive(clap::Args)]
#[command(after_help = "\
A path reads backwards when its diff from base to head is not what lands, so
that the base's own newer work looks undone.

Examples:
  landgate landing-diff 12
  landgate landing-diff topic --patch
  landgate landing-diff 12 --since 3fa9c1e   was that push only a rebase?")]
pub struct Args {
    #[command(flatten)]
    changes: ChangeArgs,

    /// Show the patch that lands
    #[arg(long)]
    patch: bool,

    /// Exit 1 if a path reads backwards
    #[arg(long)]
    strict: bool,

    /// Show what a push changed in what lands, and exit 1 unless that is nothing
    #[arg(long, value_name = "OLD_HEAD")]
    since: Option<String>,

    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: &Args, context: &Context<'_>, report: &mut Report) -> Result<View> {
    let place = context.workplace(args.source.offline)?;
    let (session, changes) = context::open(&place, &args.source, &args.changes, report)?;
    if args.since.is_some() && changes.list.len() > 1 {
        let cause = "--since is about one change, and there are several";
        return Err(Error::new(ErrorKind::Usage, cause, "name the change that had that head"));
    }
    let old_head = args.since.as_deref().map(|typed| session.old_head(typed)).transpose()?;
    let landed = judging::land_alone(&session, &changes, report)?;

    context.observer.stage("comparing", landed.len());
    report.changes.par_iter_mut().try_for_each(|change| -> Result<()> {
        (change.lands, change.reads_backwards) = (Some(Vec::new()), Some(Vec::new()));
        if let Some(landing) = change.tree {
            compare(args, &place.scratch, session.base.tip.tree, landing, change)?;
            context.observer.advance(1);
        }
        Ok(())
    })?;
    if let Some((old_head, (_, landed))) = old_head.zip(landed.first()) {
        let (change, since) = (&mut report.changes[0], session.since(old_head, landed.tip.tree)?);
        let verdict = if since.paths.is_empty() { Verdict::Pass } else { Verdict::Fail };
        (change.verdict, change.since) = (Verdict::of_all([change.verdict, verdict]), Some(since));
    }
    report.conclude();
    Ok(view(args, report, &Next::new(context, &args.source, report)))
}

fn compare(
    args: &Args,
    scratch: &Scratch,
    base: TreeId,
    landing: TreeId,
    change: &mut ChangeReport,
) -> Result<()> {
    // Two diffs from the same base differ exactly where their ends do.
    let backwards = scratch.delta(scratch.tip(change.head)?.tree, landing)?.files;
    if args.strict {
        change.verdict = if backwards.is_empty() { Verdict::Pass } else { Verdict::Fail };
    }
    change.reads_backwards = Some(backwards.keys().map(ToString::to_string).collect());
    change.lands = Some(scratch.file_stats(base, landing)?);
    change.patch = args
        .patch
        .then(|| scratch.patch(base, landing))
        .transpose()?
        .map(|patch| patch.to_string());
    Ok(())
}

fn view(args: &Args, report: &Report, next: &Next) -> View {
    let landing: Vec<&ChangeReport> =
        report.changes.iter().filter(|change| change.tree.is_some()).collect();
    let misleading = landing.iter().filter(|change| !backwards(change).is_empty()).count();
    let mut answer = match landing[..] {
        [only] => vec![format!("{} lands {}", only.label(), size(lands(only)))],
        _ => vec![format!(
            "{} of {}",
            landing.len(),
            words::count(report.counted().count(), "change lands", "changes land")
        )],
    };
    match landing[..] {
        _ if misleading == 0 => {}
        [only] => answer.push(format!(
            "{} backwards",
            words::count(backwards(only).len(), "path reads", "paths read")
        )),
        _ => answer.push(format!(
            "{} that read backwards",
            words::count(misleading, "has paths", "have paths")
        )),
    }
    answer.extend(answer::conflicts(report));
    let since = report.changes[0].since.as_ref();
    answer.splice(
        ..0,
        since.map(|since| match &since.paths[..] {
            [] => "the push changed nothing in what lands".to_owned(),
            paths => format!("the push changed what lands in {}", words::some(paths)),
        }),
    );

    let ids = || landing.iter().map(|change| change.id.as_str());
    let next = match advice::after_conflict(report) {
        Some(mend) if landing.is_empty() => mend,
        _ if args.patch => next.looking("plan-suite", ids()),
        _ => next.looking("landing-diff", ids().chain(["--patch"])),
    };
    View::new(
        report,
        answer,
        report.changes.iter().map(row).chain(since.map(since_row)).collect(),
        next,
    )
}

fn row(change: &ChangeReport) -> Row {
    if change.tree.is_none() {
        return verdicts::conflict_row(change);
    }
    let tone = if change.verdict == Verdict::Fail { Tone::Bad } else { Tone::Good };
    let mut row = Row::new(change.label(), if change.empty { "empty" } else { "lands" }, tone);
    row.detail.push(size(lands(change)));
    row.lines.push(Line::List(lands(change).iter().map(files::line).collect()));
    if !backwards(change).is_empty() {
        row.lines.push(Line::Text("reads backwards in `git diff base head`:".to_owned()));
        row.lines
            .push(Line::List(backwards(change).iter().map(|path| format!("  {path}")).collect()));
    }
    row.lines.extend(change.patch.clone().map(Line::Patch));
    row
}

fn since_row(since: &Since) -> Row {
    let label = format!("since {}", since.head.short());
    if since.paths.is_empty() {
        return Row::new(label, "same", Tone::Good);
    }
    let mut row = Row::new(label, "differs", Tone::Bad);
    match &since.changed {
        Some(changed) => {
            row.detail.push(size(changed));
            row.lines.push(Line::List(changed.iter().map(files::line).collect()));
        }
        None => {
            row.detail.push("the old head conflicts with the base; the patches differ in".into());
            row.lines.push(Line::List(since.paths.clone()));
        }
    }
    row.lines.extend(since.patch.clone().map(Line::Patch));
    row
}

fn lands(change: &ChangeReport) -> &[FileStat] {
    change.lands.as_deref().unwrap_or_default()
}

fn backwards(change: &ChangeReport) -> &[String] {
    change.reads_backwards.as_deref().unwrap_or_default()
}
