use landgate_common::engine::{Changes, Poll, Selection, Session, Subject};
use landgate_common::model::change::ChangeName;
use landgate_common::model::pull::ReviewKind;
use landgate_common::model::verdict::Outcome;
use landgate_common::model::votes::VoterName;
use landgate_common::{Error, ErrorKind, Result};

use crate::args::{CheckArgs, SourceArgs};
use crate::authority::{self, FOR_CHECKS};
use crate::context::{self, Context};
use crate::judging::{self, Against};
use crate::next::Next;
use crate::render::review::Review;
use crate::render::{Line, View, advice, answer, verdicts};
use crate::report::{CastReport, Report};
use crate::saved::{ReportFile, Saved};

/// Leaves room in a comment for the rest, even if each character must be escaped.
const MOST_MESSAGE_BYTES: usize = 4_000;

/// Measure a pull request's landing tree, and record a vote on it
#[derive(clap::Args)]
#[command(after_help = "\
Runs the guards and the suites, and approves only if all pass. Exits 1 if the
tree fails.

Examples:
  landgate vote 12
  landgate vote 12 --veto -m 'This drops the migration.'
  landgate vote 12 --dry-run --json >report.json   in a job with no token
  landgate vote 12 --report report.json            in one that runs no check")]
pub struct Args {
    /// A pull request: 12, 12@3fa9c1e or its URL
    #[arg(value_name = "CHANGE")]
    change: String,

    /// Request changes, and run no check; your next approval lifts it
    #[arg(long, conflicts_with_all = FOR_CHECKS)]
    veto: bool,

    /// Which of the bots that share this account is voting
    #[arg(long = "as", value_name = "NAME")]
    name: Option<VoterName>,

    /// Take the checks' verdicts from this report, if it is current; `-` reads standard input
    #[arg(long, value_name = "FILE", conflicts_with = "veto", conflicts_with_all = FOR_CHECKS)]
    report: Option<ReportFile>,

    /// Plain text to put in the review
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,

    /// Show the review, and do not contact the forge's API
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &Context<'_>, report: &mut Report) -> Result<View> {
    let (number, selection) = args.pull()?;
    let saved = args.report.as_ref().map(ReportFile::read).transpose()?;
    let place = context.workplace(args.source.offline)?;
    let session = context::begin(&place, &args.source, &selection, report)?;
    authority::require_base_policy(&session, &args.checks)?;
    let changes = context::pin(&session, &selection, report)?;

    // Before the checks, so that a missing token does not cost a suite's run.
    let poll =
        (!args.dry_run).then(|| Poll::open(&session, number, args.name.as_ref())).transpose()?;
    report.changes[0].title = poll.as_ref().map(|poll| poll.pull.title.clone());
    let next = Next::new(context, &args.source, report)
        .with_checks(&args.checks)
        .or_report(args.report.as_ref());
    let landed = judging::land_alone(&session, &changes, report)?;
    if !args.veto {
        if let Some((_, subject)) = landed.first() {
            judge(args, saved.as_ref(), &session, &changes, subject, report)?;
        }
        report.conclude();
        if report.outcome != Outcome::Pass {
            return Ok(refusal(args, report, &next));
        }
    }

    let entry = &mut report.changes[0];
    let stats = |tree| place.scratch.file_stats(session.base.tip.tree, tree);
    entry.lands = entry.tree.map(stats).transpose()?;
    let (is_veto, name, message) = (args.veto, args.name.as_ref(), args.message.as_deref());
    let review = Review { is_veto, name, message, is_from_report: saved.is_some(), change: entry };
    let text = review.text(&session);
    if let Some(poll) = &poll {
        let kind = if is_veto { ReviewKind::RequestForChanges } else { ReviewKind::Approval };
        poll.cast(kind, entry.head, entry.tree, &text)?;
    }
    report.outcome = Outcome::Pass;
    let account = poll.map(|poll| poll.account);
    let cast =
        CastReport { veto: args.veto, posted: !args.dry_run, account, name: name.cloned(), text };
    let view = view(args, report, &cast, &next);
    report.vote = Some(cast);
    Ok(view)
}

impl Args {
    fn pull(&self) -> Result<(u64, Selection)> {
        if self.message.as_ref().is_some_and(|message| message.len() > MOST_MESSAGE_BYTES) {
            let cause = format!("the message is longer than {MOST_MESSAGE_BYTES} bytes");
            return Err(Error::new(ErrorKind::Limit, cause, "shorten it"));
        }
        match ChangeName::parse(&self.change)? {
            name @ ChangeName::Pull { number, .. } => Ok((number, Selection::Named(vec![name]))),
            ChangeName::Revision(typed) => Err(super::votes::not_a_pull(&typed)),
        }
    }
}

/// By the checks, or by the report that stands in for them.
fn judge(
    args: &Args,
    saved: Option<&Saved>,
    session: &Session<'_>,
    changes: &Changes,
    subject: &Subject,
    report: &mut Report,
) -> Result<()> {
    let Some(saved) = saved else {
        return judging::judge(
            &args.checks.judge_by_all(session)?,
            [(0, subject)],
            Against::Base,
            report,
        );
    };
    let proofs = authority::require_proofs(saved, session, &changes.list, &[subject.tip.tree])?;
    proofs.into_iter().for_each(|proof| report.changes[0].judged(proof));
    report.policy = Some(saved.policy.clone());
    Ok(())
}

fn refusal(args: &Args, report: &Report, next: &Next) -> View {
    let mut answer = vec![format!("{} is not approved", report.changes[0].label())];
    answer.extend(answer::troubles(report));
    let next =
        advice::after_trouble(report).unwrap_or_else(|| next.judging("vote", [&*args.change]));
    verdicts::view(report, answer, Against::Base, next)
}

fn view(args: &Args, report: &Report, cast: &CastReport, next: &Next) -> View {
    let change = &report.changes[0];
    let verb = match (cast.veto, cast.posted) {
        (false, true) => "approved",
        (true, true) => "vetoed",
        (false, false) => "would approve",
        (true, false) => "would veto",
    };
    let mut answer = format!("{verb} {}", change.label());
    answer.extend(change.tree.map(|tree| format!(" on tree {}", tree.short())));
    answer.extend(cast.account.iter().map(|account| format!(", by {account}")));
    answer.extend(cast.name.iter().map(|name| format!(" as {name}")));

    let next = if cast.posted {
        next.looking("votes", [&*change.id])
    } else {
        let name = cast.name.as_ref().map(VoterName::to_string);
        let mut words = vec![&*args.change];
        words.extend(args.veto.then_some("--veto"));
        words.extend(name.iter().flat_map(|name| ["--as", name]));
        words.extend(args.message.iter().flat_map(|message| ["-m", message]));
        next.judging("vote", words)
    };
    let mut view = verdicts::view(report, vec![answer], Against::Base, next);
    if !cast.posted {
        view.rows[0].lines.push(Line::Quote(cast.text.lines().map(str::to_owned).collect()));
    }
    view
}
