use landgate_common::engine::{Selection, Session, Subject};
use landgate_common::forge::Forge;
use landgate_common::model::change::{Change, ChangeName};
use landgate_common::model::pull::ReviewKind;
use landgate_common::model::verdict::Outcome;
use landgate_common::model::votes::{Record, VoterName};
use landgate_common::{Error, ErrorKind, Result};

use crate::args::{CheckArgs, SourceArgs};
use crate::authority::{self, FOR_CHECKS};
use crate::context::Context;
use crate::judging::{self, Against};
use crate::next::Next;
use crate::render::review::Review;
use crate::render::{Line, View, verdicts};
use crate::report::{CastReport, Report};
use crate::saved::ReportFile;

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
    let session = Session::open(&place, &args.source.request(), &selection)?;
    report.begin(&session);
    authority::require_base_policy(&session, &args.checks)?;
    let changes = session.changes(&selection)?;
    report.enter(&changes.list);
    let change = &changes.list[0];

    // Before the checks, so that a missing token does not cost a suite's run.
    let poll = (!args.dry_run).then(|| Poll::open(args, &session, number, report)).transpose()?;
    let landed = judging::land_alone(&session, &changes, report)?;
    if !args.veto {
        if let Some((_, subject)) = landed.first() {
            match &saved {
                Some(saved) => {
                    let proofs = authority::require_proofs(
                        saved,
                        &session,
                        &changes.list,
                        &[subject.tip.tree],
                    )?;
                    proofs.into_iter().for_each(|proof| report.changes[0].judged(proof));
                    report.policy = Some(saved.policy.clone());
                }
                None => measure(args, &session, subject, report)?,
            }
        }
        report.conclude();
        if report.outcome != Outcome::Pass {
            return Ok(refusal(args, context, report));
        }
    }

    let entry = &mut report.changes[0];
    let stats = |tree| place.scratch.file_stats(session.base.tip.tree, tree);
    entry.lands = entry.tree.map(stats).transpose()?;
    let (is_veto, name, message) = (args.veto, args.name.as_ref(), args.message.as_deref());
    let review = Review { is_veto, name, message, is_from_report: saved.is_some(), change: entry };
    let text = review.text(&session);
    if let Some(poll) = &poll {
        poll.post(args, change, landed.first().map(|(_, subject)| subject), &text)?;
    }
    report.outcome = Outcome::Pass;
    let account = poll.map(|poll| poll.account);
    let cast =
        CastReport { veto: args.veto, posted: !args.dry_run, account, name: name.cloned(), text };
    let view = view(args, context, report, &cast);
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

fn measure(
    args: &Args,
    session: &Session<'_>,
    subject: &Subject,
    report: &mut Report,
) -> Result<()> {
    judging::judge(&args.checks.judge_by_all(session)?, [(0, subject)], Against::Base, report)
}

/// Where the vote goes, and as whom.
struct Poll<'a> {
    session: &'a Session<'a>,
    forge: Box<dyn Forge + 'a>,
    number: u64,
    account: String,
}

impl<'a> Poll<'a> {
    fn open(
        args: &Args,
        session: &'a Session<'a>,
        number: u64,
        report: &mut Report,
    ) -> Result<Self> {
        let forge = session.require_forge()?;
        // A local branch of the same name could hold any policy.
        if session.base.branch.as_ref().map(|branch| &*branch.remote) != session.pull_remote() {
            return Err(Error::new(
                ErrorKind::Base,
                format!("the base `{}` is not a branch of the forge's remote", session.base.name),
                "leave --base out, or write it as in `--base origin/release`",
            ));
        }
        let (pull, account) = (session.open_pull(&*forge, number)?, forge.account()?);
        if account.eq_ignore_ascii_case(&pull.author) {
            return Err(Error::new(
                ErrorKind::Usage,
                format!("{account} is the author of #{number}, whose vote is not counted"),
                "vote with the token of another account",
            ));
        }
        report.changes[0].title = Some(pull.title);

        let observer = session.place.observer;
        if !forge.can_push()? {
            observer.note(format!("{account} has no write access, so its vote is not counted"));
        }
        let shared = &session.policy.config.votes.shared_accounts;
        if args.name.is_some() && !shared.iter().any(|it| it.eq_ignore_ascii_case(&account)) {
            observer.note(format!(
                "{account} is not in `[votes] shared_accounts`, so it has one vote, whatever --as says"
            ));
        }
        Ok(Self { session, forge, number, account })
    }

    fn post(
        &self,
        args: &Args,
        change: &Change,
        landed: Option<&Subject>,
        text: &str,
    ) -> Result<()> {
        let session = self.session;
        let lands = landed.map(|subject| session.lands(subject.tip.tree)).transpose()?;
        let record = Record {
            account: self.account.clone(),
            name: args.name.clone(),
            pull: self.number,
            branch: session.base_branch()?.to_owned(),
            base: session.base.tip.commit,
            head: change.head,
            method: session.method,
            tree: lands.as_ref().map(|lands| lands.tree),
            patch: lands.map(|lands| lands.patch),
        };
        // A veto outlives a push, so for that it does not matter where the head is.
        if !args.veto {
            session.confirm_head(&*self.forge, self.number, change.head)?;
        }
        let kind = if args.veto { ReviewKind::RequestForChanges } else { ReviewKind::Approval };
        self.forge.post_review(self.number, change.head, kind, &record.above(text))
    }
}

fn refusal(args: &Args, context: &Context<'_>, report: &Report) -> View {
    let mut answer = vec![format!("{} is not approved", report.changes[0].label())];
    answer.extend(verdicts::troubles(report));
    let next = verdicts::next_after_trouble(report).unwrap_or_else(|| {
        Next::new(context, &args.source, Some(&args.checks)).judging("vote", [&*args.change])
    });
    verdicts::view(report, answer, Against::Base, next)
}

fn view(args: &Args, context: &Context<'_>, report: &Report, cast: &CastReport) -> View {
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

    let next = Next::new(context, &args.source, Some(&args.checks));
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
