//! The arguments of `landgate queue`, and how its result is shown.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use landgate_common::config::TimeLimit;
use landgate_common::engine::{
    self, CheckRequest, PageAddress, QueueReader, QueueRequest, QueueResult, SavedReport, Source,
};
use landgate_common::model::blame::Against;
use landgate_common::model::{
    ChangeId, ChangeStatus, CheckResult, Conclude, Conclusion, NextAction, QueueEntry, QueueMode,
    Verdict, WaitReason,
};
use landgate_common::process::Hook;
use landgate_common::text::{count, escape_controls, short_ref};
use landgate_common::{Error, Result};

use super::CommandContext;
use super::watch::WatchOutput;
use crate::args::{CHECK_ARGS, ChangeArgs, CheckArgs, SourceArgs, parse_names};
use crate::explain::{self, Rows};
use crate::next::{Next, shell_line};
use crate::pages;
use crate::reply::CommandReply;
use crate::report::{ChangeReport, QueueState, Report};
use crate::view::{Fact, View};

const DEFAULT_EVERY: Duration = Duration::from_secs(30);

/// The arguments that `--pause` and `--resume` have no use for.
const QUEUE_ARGS: [&str; 11] = [
    "changes",
    "branches",
    "worktrees",
    "steps",
    "land",
    "holds_ok",
    "first",
    "retry",
    "allow",
    "report",
    "method",
];

/// Find what can land together, name what holds back the rest, and land it
#[derive(clap::Args)]
#[command(mut_arg("trust", |trust| trust.hide(true)))]
#[command(after_help = "\
Runs the guards and the suites. Exits 1 if a change is held back by a failure,
or the base is red; with --land it lands what it can even then.

Examples:
  landgate queue                              what could land now?
  landgate queue 12 15 17 --land
  landgate queue --land --watch -j 4          keep landing what arrives
  landgate queue --pause 'release 2.1'        until --resume
  landgate queue --json >report.json          in a job that has no token
  landgate queue --land --report report.json  in one that runs no change's code")]
pub struct Args {
    #[command(flatten)]
    changes: ChangeArgs,

    /// Offer only a plan whose every step passes
    #[arg(long)]
    steps: bool,

    /// Commit the plan, push it to the base, and tell the forge
    #[arg(long)]
    land: bool,

    /// Exit 0 although a change is held back, so that a job fails only if the queue or the base does
    #[arg(long, conflicts_with = "watch")]
    holds_ok: bool,

    /// Keep going until a signal, and land what arrives
    #[arg(long, requires = "land", conflicts_with_all = ["report", "offline"])]
    watch: bool,

    /// How often --watch looks for new work [default: 30s]
    #[arg(long, value_name = "TIME", requires = "watch")]
    every: Option<TimeLimit>,

    /// Run this shell command for each landing, hold, pause, red base, error and recovery, with JSON on its input
    #[arg(long, value_name = "COMMAND", requires = "land")]
    on_event: Option<String>,

    /// Serve the queue's pages, /health and /metrics here, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS", requires = "watch")]
    serve: Option<String>,

    /// The URL at which authors reach those pages; statuses and comments then link there
    #[arg(long, value_name = "URL", requires = "serve", value_parser = root_url)]
    public_url: Option<String>,

    /// Put this change at the front, and land it during a pause too
    #[arg(long, value_name = "CHANGE")]
    first: Vec<String>,

    /// Let this change in again, if it is held back
    #[arg(long, value_name = "CHANGE", conflicts_with = "report")]
    retry: Vec<String>,

    /// Give consent to this change at its present head, as a writer's approval does
    #[arg(long, value_name = "CHANGE", conflicts_with = "report")]
    allow: Vec<String>,

    /// Land only urgent changes until --resume: on --base, or without that on every base
    #[arg(long, value_name = "REASON", conflicts_with_all = QUEUE_ARGS, conflicts_with_all = CHECK_ARGS)]
    pause: Option<String>,

    /// End a pause
    #[arg(long, conflicts_with = "pause", conflicts_with_all = QUEUE_ARGS, conflicts_with_all = CHECK_ARGS)]
    resume: bool,

    /// Take the plan and its verdicts from this report, if it is current; `-` reads standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["branches", "worktrees"])]
    #[arg(conflicts_with_all = CHECK_ARGS)]
    report: Option<PathBuf>,

    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    if args.pause.is_some() || args.resume {
        return pause(args, context);
    }
    let mode = if args.watch {
        QueueMode::Watch(args.every.map_or(DEFAULT_EVERY, |every| every.0))
    } else if args.land {
        QueueMode::Land
    } else {
        QueueMode::Preview
    };
    let mut request = QueueRequest {
        report: args.report.as_deref().map(SavedReport::read_even_if_empty).transpose()?,
        steps: args.steps,
        first: parse_names(&args.first)?,
        retry: parse_names(&args.retry)?,
        allow: parse_names(&args.allow)?,
        ..QueueRequest::new(args.checks.request(&args.source, args.changes.selection()?)?, mode)
    };
    if request.check.checks.trust {
        return Err(Error::usage(
            "the queue takes no --trust, since that would cover whatever a stranger pushes",
            "add --sandbox, or give one head to --allow",
        ));
    }
    if args.watch {
        context.console.start_watching()?;
    }
    let hook = args.on_event.as_deref().map(Hook::new);
    let listener = &mut WatchOutput { console: context.console, report, hook, pages: None };
    if let Some(address) = &args.serve {
        let reader = QueueReader::new(&context.invocation)?;
        let bound = pages::serve(address, reader.clone())?;
        let root = args.public_url.clone().unwrap_or_else(|| format!("http://{bound}/"));
        listener.pages = Some((root.clone(), reader));
        request.pages = Some(PageAddress { root, is_public: args.public_url.is_some() });
    }
    let result = engine::queue(&context.invocation, &request, listener);
    listener.close();
    let result = match result {
        Err(error) if args.watch => return Err(error),
        Ok(result) => result,
        Err(error) => {
            let mut reply = context.console.failure(error);
            if reply.report.base.is_some() {
                reply.report.plan = Some(Vec::new());
                reply.report.landed = Some(None);
            }
            return Ok(reply);
        }
    };
    let next = next_command(&result, &request.check, args, context);
    let view = (result.failure.is_none() || result.landed.is_some()).then(|| view(&result, next));
    let conclusion =
        if args.holds_ok { result.conclusion_without_changes() } else { result.conclusion() };
    Ok(CommandReply::new(conclusion, report(&result), view))
}

/// Reads `--public-url`, which then ends in a slash.
fn root_url(text: &str) -> Result<String, &'static str> {
    let rest = text.strip_prefix("https://").or(text.strip_prefix("http://")).unwrap_or_default();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~%/:[]".contains(c);
    if rest.is_empty() || rest.starts_with('/') || !rest.chars().all(is_plain) {
        return Err("give one like https://queue.example.com/shop, with no password and no query");
    }
    Ok(format!("{}/", text.trim_end_matches('/')))
}

fn pause(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let source = args.source.source();
    let result = engine::set_pause(&context.invocation, &source, args.pause.as_deref())?;
    let next = context.next(&source, &result.findings);
    let (answer, next) = match (&args.pause, result.was_paused) {
        (Some(reason), _) => {
            (format!("the queue is paused: {reason}"), next.command("queue", ["--resume"]))
        }
        (None, _) if result.is_still_paused => {
            let all = context.next(&Source { base: None, ..source }, &result.findings);
            (
                "the queues of all bases are still paused".to_owned(),
                all.command("queue", ["--resume"]),
            )
        }
        (None, true) => ("the queue is resumed".to_owned(), next.command("queue", [])),
        (None, false) => ("the queue was not paused".to_owned(), next.command("queue", [])),
    };
    let report = Report {
        paused: Some(args.pause.is_some() || result.is_still_paused),
        ..Report::of(&result.findings)
    };
    Ok(CommandReply::new(Conclusion::Pass, report, View::new(vec![answer], Vec::new(), next)))
}

fn report(result: &QueueResult) -> Report {
    let plan = Some(result.plan.clone());
    let landed = Some(result.landed);
    let effort = result.effort;
    let report = Report { plan, landed, effort, ..Report::of(&result.findings) };
    report.with_each(&result.entries, ChangeReport::add_status)
}

fn view(result: &QueueResult, next: String) -> View {
    let findings = &result.findings;
    let steps: HashMap<&ChangeId, usize> = result.plan.iter().zip(0..).collect();
    let mut entries: Vec<&QueueEntry> = result.entries.iter().collect();
    entries
        .sort_by_key(|it| (*steps.get(it.id()).unwrap_or(&usize::MAX), QueueState::of(&it.status)));
    let mut held = Rows::new(Against::Base);
    let rows = entries.into_iter().map(|entry| explain::queue_row(entry, &mut held)).collect();

    let cost = result.effort.and_then(explain::effort).or_else(|| explain::cost(findings.checks()));
    let is_earlier_hold =
        |it: &CheckResult| it.cached && it.verdict != Verdict::Pass && result.effort.is_some();
    let hint = "a change that has failed stays out until a push or --retry CHANGE lets it in again";
    let hint = findings.checks().any(is_earlier_hold).then(|| Fact::prose("", hint.to_owned()));
    explain::view_with(findings, answer(result), rows, next).with_footer(cost).with_footer(hint)
}

fn answer(QueueResult { findings, entries, plan, landed, .. }: &QueueResult) -> Vec<String> {
    let last = entries.iter().find(|entry| Some(entry.id()) == plan.last());
    let is_half_landed =
        last.is_some_and(|entry| !entry.status.step().is_some_and(|it| it.is_tested()));
    let number = |wanted| entries.iter().filter(|it| QueueState::of(&it.status) == wanted).count();
    let of_all =
        |wanted| format!("{} of {}", number(wanted), count(entries.len(), "change", "changes"));
    let main = match (landed, findings.tree.map(|tree| tree.short())) {
        (Some(commit), Some(tree)) => format!(
            "{} landed as {}: tree {tree} {}",
            of_all(QueueState::Landed),
            commit.short(),
            if is_half_landed { "is only a part of the batch that passed" } else { "passed" }
        ),
        (None, Some(tree)) => format!("{} can land: tree {tree} passed", of_all(QueueState::Lands)),
        (_, None) => "there is nothing to land".to_owned(),
    };
    let mut answer = explain::with_problems(main, findings);
    for (number, one, several) in [
        (findings.changes.len() - findings.counted().count(), "conflicts", "conflict"),
        (number(QueueState::Waits), "waits", "wait"),
        (number(QueueState::LandedEarlier), "has landed already", "have landed already"),
    ] {
        if number > 0 {
            answer.push(count(number, one, several));
        }
    }
    let waiting = entries.iter().find_map(|entry| match &entry.status {
        ChangeStatus::Waits(reason) => Some(format!("{}: {reason}", entry.id().label())),
        _ => None,
    });
    if plan.is_empty()
        && let Some(waiting) = waiting
    {
        answer.push(waiting);
    }
    answer
}

fn next_command(
    result: &QueueResult,
    request: &CheckRequest,
    args: &Args,
    context: &CommandContext<'_>,
) -> String {
    let next = context.next(&request.source, &result.findings);
    let first = args.first.iter().filter(|id| result.plan.iter().any(|planned| **planned == ***id));
    let plan = (result.plan.iter().map(|id| &**id).chain(args.steps.then_some("--steps")))
        .chain(first.flat_map(|id| ["--first", id]));
    let changes = result.entries.iter().map(|entry| &entry.change);
    let in_plan = || changes.clone().filter(|change| result.plan.contains(&change.id));
    let from_here = |path: &str| context.folder.unwrap_or(Path::new("")).join(path);
    let git_in = |path: &str| shell_line(["git", "-C", &from_here(path).to_string_lossy()]);
    if result.plan.is_empty() || result.landed.is_some() {
        next_with_nothing_to_land(result, &next)
    } else if let Some(change) = in_plan().find(|change| change.is_uncommitted) {
        format!("{} status  # commit this work, and then land its branch", git_in(&change.id))
    } else if in_plan().any(|change| change.id.is_path()) {
        format!("{} worktree list  # to land these, name their branches", git_in("."))
    } else if result.overrides_policy {
        // `--land` would be refused, and the base's own policy has yet to be heard.
        let source = Source { config: None, ..request.source.clone() };
        context.next(&source, &result.findings).command("queue", plan)
    } else {
        let next = next.with_checks(&request.checks).or_report(args.report.as_deref());
        next.checking("queue", plan.chain(["--land"]))
    }
}

fn next_with_nothing_to_land(
    QueueResult { findings, entries, .. }: &QueueResult,
    next: &Next,
) -> String {
    let ids = |wanted: fn(&ChangeStatus) -> bool| -> Vec<&str> {
        entries.iter().filter(|it| wanted(&it.status)).map(|it| &*it.change.id).collect()
    };
    let base = &findings.conditions.base.name;
    let awaiting_votes = ids(|it| {
        matches!(
            it.next_action(),
            Some(NextAction::Vote | NextAction::VoteAgain | NextAction::AnswerVeto)
        )
    });
    let awaited_check = entries.iter().find_map(|entry| match &entry.status {
        ChangeStatus::Waits(WaitReason::NotGreen(checks)) => Some((entry.id(), checks.first()?)),
        _ => None,
    });
    if let Some(advice) = explain::advice(findings) {
        advice
    } else if !ids(|status| matches!(status, ChangeStatus::Waits(WaitReason::Paused(_)))).is_empty()
    {
        next.command("queue", ids(|_| true)) + "  # once the queue is resumed"
    } else if !awaiting_votes.is_empty() {
        next.command("votes", awaiting_votes)
    } else if let Some((id, check)) = awaited_check {
        let name = escape_controls(&check.name);
        next.command("queue", []) + &format!("  # once `{name}` is green on {}", id.label())
    } else if !base.starts_with("refs/remotes/") {
        shell_line(["git", "log", "--first-parent", short_ref(base)])
    } else if !ids(|status| status.commit().is_some()).is_empty() {
        "git fetch --all".to_owned()
    } else if entries.is_empty() {
        "landgate queue --help".to_owned()
    } else if ids(|status| !matches!(status, ChangeStatus::Waits(_))).is_empty() {
        // A name would admit a stranger's head that nobody has read.
        let is_untrusted =
            |status: &ChangeStatus| *status == ChangeStatus::Waits(WaitReason::IsUntrusted);
        let names = if ids(is_untrusted).is_empty() { ids(|_| true) } else { Vec::new() };
        next.command("queue", names) + "  # once they have what they wait for"
    } else {
        next.command("order", ids(|_| true))
    }
}
