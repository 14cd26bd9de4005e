//! The arguments of `landgate landing-diff`, and how its result is shown.

use landgate_common::Result;
use landgate_common::engine::{
    DiffOptions, LandingDiff, LandingDiffResult, PushDiff, landing_diff,
};
use landgate_common::model::blame::Against;
use landgate_common::model::{ChangeResult, Conclude, FileStat, Verdict, diff_line, diff_size};
use landgate_common::text::{count, first_few};

use super::CommandContext;
use crate::args::{ChangeArgs, SourceArgs};
use crate::explain::{self, Rows};
use crate::next::Next;
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::{Block, Row, RowOrder, Tone, View};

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

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let source = args.source.source();
    let options =
        DiffOptions { patch: args.patch, strict: args.strict, since: args.since.as_deref() };
    let result = landing_diff(&context.invocation, &source, &args.changes.selection()?, &options)?;
    let report = Report::of(&result.findings).with_each(&result.diffs, |change, diff| {
        change.verdict = diff.verdict;
        change.lands = Some(diff.files.clone());
        change.reads_backwards = Some(diff.reads_backwards.clone());
        change.patch.clone_from(&diff.patch);
        change.resolution.clone_from(&diff.resolution);
        change.since.clone_from(&diff.since);
    });
    let view = view(&result, args.patch, &context.next(&source, &result.findings));
    Ok(CommandReply::new(result.conclusion(), report, view))
}

fn view(
    LandingDiffResult { findings, diffs }: &LandingDiffResult,
    has_patch: bool,
    next: &Next,
) -> View {
    let all = || findings.changes.iter().zip(diffs);
    let landing: Vec<_> = all().filter(|(result, _)| result.tree().is_some()).collect();
    let since = diffs.iter().find_map(|diff| diff.since.as_ref());
    let mut answer = Vec::from_iter(since.map(|since| match &since.paths[..] {
        [] => "the push changed nothing in what lands".to_owned(),
        paths => format!("the push changed what lands in {}", first_few(paths)),
    }));
    if let [(only, diff)] = landing[..] {
        let paths = diff.reads_backwards.len();
        answer.push(format!("{} would land {}", only.change.label(), diff_size(&diff.files)));
        if paths > 0 {
            answer.push(count(paths, "path reads", "paths read") + " backwards");
        }
    } else {
        let total = count(findings.counted().count(), "change merges", "changes merge");
        let misleading = diffs.iter().filter(|diff| !diff.reads_backwards.is_empty()).count();
        answer.push(format!("{} of {total}", landing.len()));
        if misleading > 0 {
            answer.push(count(misleading, "has paths", "have paths") + " that read backwards");
        }
    }
    answer.extend(explain::conflicts(findings));

    let ids = landing.iter().map(|(result, _)| &*result.change.id);
    let next = match explain::advice_for_conflict(findings) {
        Some(mend) if landing.is_empty() => mend,
        _ if has_patch => next.command("plan-suite", ids),
        _ => next.command("landing-diff", ids.chain(["--patch"])),
    };
    let mut conflicts = Rows::new(Against::Base);
    let rows = all().map(|(result, diff)| row(result, diff, &mut conflicts));
    let view = View::new(answer, rows.chain(since.map(push_row)).collect(), next);
    let shows_all = has_patch || since.is_some();
    view.about(findings).in_order(if shows_all { RowOrder::Fixed } else { RowOrder::FindingsFirst })
}

fn row(result: &ChangeResult, diff: &LandingDiff, conflicts: &mut Rows) -> Row {
    if result.tree().is_none() {
        return conflicts.of_conflict(result);
    }
    let tone = if diff.verdict == Verdict::Fail { Tone::Bad } else { Tone::Good };
    let row =
        Row::new(result.change.label(), if result.is_empty() { "empty" } else { "merges" }, tone);
    let mut row = with_files(row, &diff.files).with_detail(explain::resolved(result));
    if !diff.reads_backwards.is_empty() {
        row.blocks.push(Block::Text("reads backwards in `git diff base head`:".to_owned()));
        row.blocks.push(Block::List(
            diff.reads_backwards.iter().map(|path| format!("  {path}")).collect(),
        ));
    }
    row.with_blocks(diff.patch.clone().or(diff.resolution.clone()).map(Block::Patch))
}

fn push_row(since: &PushDiff) -> Row {
    let label = format!("since {}", since.head.short());
    if since.paths.is_empty() {
        return Row::new(label, "same", Tone::Good);
    }
    let row = Row::new(label, "differs", Tone::Bad);
    let row = match &since.changed {
        Some(changed) => with_files(row, changed),
        None => row
            .with_detail(["the old head conflicts with the base; the patches differ in".into()])
            .with_blocks([Block::List(since.paths.clone())]),
    };
    row.with_blocks(since.patch.clone().map(Block::Patch))
}

fn with_files(row: Row, files: &[FileStat]) -> Row {
    let list = Block::List(files.iter().map(diff_line).collect());
    row.with_detail([diff_size(files)]).with_blocks([list])
}
