//! Puts the engine's events into words on standard error: notes, and a progress bar in a terminal.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anstream::AutoStream;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use landgate_common::config::FILE_NAME;
use landgate_common::engine::SavedReport;
use landgate_common::events::{Detail, Event, Note, Stage};
use landgate_common::model::{
    Change, ChangeId, ChangeStatus, Conclusion, Findings, LiveQueue, Millis, PassFault, Records,
};
use landgate_common::retry::unix_millis;
use landgate_common::text::{count, escape_controls, first_few, first_lines, rough_duration};
use landgate_common::{Error, Observer, Result};
use parking_lot::Mutex;

use super::text::{self, Width};
use crate::args::{Format, OutputArgs};
use crate::explain;
use crate::next::shell_line;
use crate::queue_text::timestamp;
use crate::reply::CommandReply;
use crate::report::{Report, ReportDocument};
use crate::view::{Row, Tone};

/// The bar appears after this long. Any sooner, it would only flicker.
const BAR_DELAY: Duration = Duration::from_secs(1);

/// A watching queue remembers this many notes, so as not to repeat them.
const WATCHED_NOTES: usize = 100;

/// The observer of a run. It shows events as they come, and keeps those that the report needs.
pub struct Console {
    bar: ProgressBar,
    colour: anstream::ColorChoice,
    quiet: bool,
    verbose: bool,
    start: Instant,
    format: Format,
    /// Under `--watch`, the bar shows the live queue in place of stages.
    is_watching: AtomicBool,
    /// The notes that no report has carried yet.
    notes: Mutex<Vec<String>>,
    /// The latest notes, which are not shown again.
    shown_notes: Mutex<VecDeque<String>>,
    found: Mutex<Option<Findings>>,
}

impl Console {
    pub fn new(output: &OutputArgs) -> Self {
        let bar = ProgressBar::hidden();
        if !output.quiet {
            let bar = bar.clone();
            thread::spawn(move || {
                thread::sleep(BAR_DELAY);
                if !bar.is_finished() {
                    // The bar stays hidden unless standard error is a terminal.
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                    bar.enable_steady_tick(Duration::from_millis(100));
                }
            });
        }
        let colour = output.colour();
        let quiet = output.quiet;
        let verbose = output.verbose;
        let start = Instant::now();
        let notes = Mutex::default();
        let found = Mutex::default();
        let format = output.format();
        let is_watching = AtomicBool::new(false);
        let shown_notes = Mutex::default();
        Self { bar, colour, quiet, verbose, start, format, is_watching, notes, shown_notes, found }
    }

    /// The reply for a run that ended in `error`. Its report holds what had been found until then.
    pub fn failure(&self, error: Error) -> CommandReply {
        let report = self.found.lock().as_ref().map(Report::of).unwrap_or_default();
        CommandReply::new(Conclusion::Unmeasured(error), report, None)
    }

    /// Clears the bar, and returns the notes.
    pub fn finish(self) -> Vec<String> {
        self.trace("done");
        self.bar.finish_and_clear();
        self.notes.into_inner()
    }

    pub fn start_watching(&self) -> Result<()> {
        if self.format == Format::Markdown {
            return Err(Error::usage(
                "--watch has no Markdown form",
                "leave --format out, or use --json",
            ));
        }
        self.is_watching.store(true, Ordering::Relaxed);
        if let Ok(style) = ProgressStyle::with_template("{msg}") {
            self.bar.set_style(style);
        }
        Ok(())
    }

    pub fn is_watching(&self) -> bool {
        self.is_watching.load(Ordering::Relaxed)
    }

    /// Writes one line about something that happened at `time`. Standard output is left to reports, if
    /// those are asked for.
    pub fn event(&self, time: Millis, row: &Row) {
        // With --quiet, only what became of a change is worth a line.
        if self.quiet && !["landed", "held back"].contains(&row.status) {
            return;
        }
        let line = text::event(&timestamp(time), row);
        // A closed output is no reason to stop landing.
        _ = self.bar.suspend(|| match self.format {
            Format::Text => AutoStream::new(io::stdout(), self.colour).write_all(line.as_bytes()),
            _ => AutoStream::new(io::stderr(), self.colour).write_all(line.as_bytes()),
        });
    }

    /// Writes a report of the queue on one line, if reports are asked for.
    pub fn report_line(&self, conclusion: &Conclusion, report: &Report) {
        let notes = &take(&mut *self.notes.lock());
        let outcome = conclusion.outcome();
        let error = conclusion.error();
        let document = ReportDocument {
            schema: SavedReport::SCHEMA,
            command: "queue",
            outcome,
            report,
            notes,
            error,
        };
        if self.format == Format::Json
            && let Ok(json) = serde_json::to_string(&document)
        {
            _ = self.bar.suspend(|| writeln!(io::stdout(), "{json}"));
        }
    }

    /// Shows an error that the run will outlast.
    pub fn trouble(&self, error: &Error) {
        self.print("error", Tone::Bad, &error.message);
        self.print("remedy", Tone::Plain, &format!("{}; the queue keeps trying", error.remedy));
    }

    /// Puts `lines` at the foot of a terminal, in place of those before.
    pub fn live(&self, lines: impl FnOnce() -> Vec<String>) {
        if !self.bar.is_hidden() {
            let lines: Vec<String> = lines().iter().map(|line| escape_controls(line)).collect();
            self.bar.set_message(lines.join("\n"));
        }
    }

    /// Shows where a submitted change stands, what runs, and how long it can expect to wait.
    fn show_place(&self, change: &Change, records: &Records) {
        if self.bar.is_hidden() {
            return;
        }
        let LiveQueue { running, line } = records.live(unix_millis());
        let place = line.iter().position(|place| place.change.id == change.id);
        let mut parts = vec![match (place, records.status(change)) {
            (Some(place), _) if line[place].suites.is_some() => {
                let behind = line[place].describe_behind(ChangeId::label);
                behind.map_or("first in its lanes".to_owned(), |it| format!("behind {it}"))
            }
            (Some(place), _) => format!("place {} of {}", place + 1, line.len()),
            (_, Some(ChangeStatus::Waits(reason))) => reason.to_string(),
            (_, Some(ChangeStatus::Held { .. })) => "held back; looking for the cause".to_owned(),
            _ => "in line".to_owned(),
        }];
        let wait = place.and_then(|place| line[place].wait);
        parts.extend(wait.map(|wait| format!("lands in about {}", rough_duration(wait))));
        for (run, _) in running {
            parts.push(format!("testing {}", explain::subject(&run.changes)));
        }
        self.bar.set_message(escape_controls(&parts.join("; ")));
    }

    fn begin_stage(&self, name: &str, steps: usize) {
        self.trace(&if steps > 1 { format!("{name} ({steps})") } else { name.to_owned() });
        if self.is_watching() {
            return;
        }
        let bar = if steps > 1 { "[{bar:20}] {pos}/{len}" } else { "{spinner}" };
        if let Ok(style) =
            ProgressStyle::with_template(&format!("{{elapsed:>4}} {bar} {{wide_msg}}"))
        {
            self.bar.set_style(style.progress_chars("=> "));
        }
        self.bar.set_length(steps as u64);
        self.bar.set_position(0);
        self.bar.set_message(escape_controls(name));
    }

    fn add_note(&self, note: String) {
        let mut notes = self.notes.lock();
        let mut shown = self.shown_notes.lock();
        if shown.contains(&note) {
            return;
        } else if !self.quiet {
            self.print("note", Tone::Warning, &note);
        }
        if self.is_watching() && shown.len() >= WATCHED_NOTES {
            let oldest = shown.pop_front();
            notes.retain(|note| Some(note) != oldest.as_ref());
        }
        shown.push_back(note.clone());
        notes.push(note);
    }

    fn trace(&self, line: &str) {
        if self.verbose {
            self.print(&format!("{:5.2}s", self.start.elapsed().as_secs_f64()), Tone::Plain, line);
        }
    }

    fn print(&self, label: &str, tone: Tone, message: &str) {
        let mut text = text::paragraph(label, tone, message, Width::of(io::stderr()));
        if self.is_watching() {
            let time = timestamp(unix_millis());
            text = text.lines().map(|line| format!("{time}  {line}\n")).collect();
        }
        // A closed standard error is no reason to stop measuring.
        _ = self.bar.suspend(|| {
            AutoStream::new(io::stderr().lock(), self.colour).write_all(text.as_bytes())
        });
    }
}

impl Observer for Console {
    fn on(&self, event: Event<'_>) {
        match event {
            Event::Stage(stage, steps) => self.begin_stage(&stage_name(stage), steps),
            Event::Advanced(steps) => self.bar.inc(steps as u64),
            Event::Note(note) => self.add_note(note_text(note)),
            Event::Detail(detail) => self.trace(&detail_text(detail)),
            Event::Queued { change, records } => self.show_place(change, records),
            Event::Found(findings) => *self.found.lock() = Some(findings.clone()),
        }
    }
}

fn stage_name(stage: Stage<'_>) -> String {
    let name = match stage {
        Stage::Fetching => "fetching",
        Stage::Deepening => "fetching the history that this shallow clone lacks",
        Stage::ListingPulls => "listing pull requests",
        Stage::ReadingWorkTrees => "reading work trees",
        Stage::ReadingHistory => "reading history",
        Stage::Merging => "merging",
        Stage::MergingAgain => "merging again",
        Stage::FindingOverlaps => "looking for overlaps",
        Stage::MergingFiles => "merging files that two changes edit",
        Stage::MergingPairs => "merging pairs",
        Stage::ChoosingOrder => "choosing an order",
        Stage::MergingPlan => "merging the plan",
        Stage::Comparing => "comparing",
        Stage::Checking([only]) if only.changes().nth(1).is_some() => {
            &format!("checking the plan up to {}", only.label())
        }
        Stage::Checking([only]) => &format!("checking {}", only.label()),
        Stage::Checking(_) => "checking",
        Stage::CheckingTestsAlone => "checking the tests alone",
        Stage::TryingVariables { check, run, given, total } => {
            &format!("run {run} of `{check}`, with {given} of your {total} variables")
        }
        Stage::Sweeping { changes, done, total } => &format!(
            "{done} of {total} pairs have an answer; checking {}",
            count(changes, "change", "changes")
        ),
        Stage::CountingVotes => "counting votes",
        Stage::Resolving(table) => &format!("resolving a conflict by `resolve.{table}`"),
        Stage::Admitting => "admitting",
        Stage::Landing => "landing",
        Stage::Following(label, None) => &format!("waiting for the queue to take {label}"),
        Stage::Following(label, Some(word)) => &format!("{label}: {word}"),
        Stage::NotifyingForge => "telling the forge",
        Stage::WeighingRefs => "weighing leaked refs",
        Stage::SavingBundle => "saving the bundle",
        Stage::RemovingRefs => "removing refs",
        Stage::Cleaning => "cleaning",
    };
    name.to_owned()
}

fn detail_text(detail: Detail<'_>) -> String {
    match detail {
        Detail::Request { method, path } => format!("{method} {path}"),
        Detail::RequestFailed(error) => error.to_string(),
        Detail::CheckStarted { check, candidate, folder } => {
            format!("running `{check}` on {} in {}", candidate.label(), folder.display())
        }
        Detail::WaitingForCi { check, candidate, branch } => {
            format!("`{check}` waits for {branch}: {}", candidate.label())
        }
    }
}

fn note_text(note: Note<'_>) -> String {
    match note {
        Note::NotPruned(error) => format!("old logs and verdicts were not pruned: {error}"),
        Note::OutcomeNotRecorded(error) => format!("this run's outcome is not on record: {error}"),
        Note::RebuildingScratch(error) => {
            format!("rebuilding the scratch repository after this: {error}")
        }
        Note::WarmPathsNotSaved(error) => {
            format!("the warm paths were not kept, so the next build is cold: {error}")
        }
        Note::Offline => "the remote was not contacted (--offline), so the base may be old".into(),
        Note::RemoteSilent { remote, cause, pause } => {
            format!("{remote} did not answer; trying again in {pause:?}: {cause}")
        }
        Note::RefLags { mismatch, pause } => format!("{mismatch}; looking again in {pause:?}"),
        Note::RateLimited(forge, wait) => {
            format!("{forge} limits the rate: waiting {}", humantime::format_duration(wait))
        }
        Note::ForgeBusy(forge, wait) => format!("{forge} asks to wait {wait:?}"),
        Note::PullUnreadable(error) => format!("{error}, so it is left out"),
        Note::ApprovalNotSet(error) => {
            format!("the review is posted, but GitLab's approval is unchanged: {error}")
        }
        Note::WorkTreePolicyUsed => {
            format!("the base has no {FILE_NAME}, so the one in your work tree is used")
        }
        Note::WorkTreePolicyIgnored => {
            format!("the work tree's {FILE_NAME} is not used, because CI is set")
        }
        Note::LocalBranchHasSameName(name) => format!(
            "a local branch is also called `{name}`; the remote's is measured (for yours, write `refs/heads/{name}`)"
        ),
        Note::BranchCannotBeTyped(name) => {
            format!("the branch `{name}` cannot be typed, so it goes by its commit")
        }
        Note::UncommittedEdits(change, path) => format!(
            "`{}` has uncommitted edits; only its commit {} is measured. Name `{path}` to measure them too",
            change.id,
            change.head.short()
        ),
        Note::EditsLeftOut(paths) => format!(
            "the uncommitted edits in {} are left out; --worktrees measures them, but only commits can land",
            first_few(&Vec::from_iter(paths.iter().map(|path| format!("`{path}`"))))
        ),
        Note::WorkTreeLeftOut(path, cause) => {
            format!("the work tree `{path}` {cause}, so it is left out")
        }
        Note::OutsideSparseCheckout(path) => {
            format!("`{path}` has new files outside its sparse checkout, which are left out")
        }
        Note::SubmodulesEdited(path, submodules) => format!(
            "`{path}` has uncommitted edits inside a submodule, which are left out: {}",
            first_few(submodules)
        ),
        Note::UncommittedPassNotShared => "a pass on uncommitted work is not shared".into(),
        Note::VetoesNotRead => "without a token for the forge, vetoes are not counted".into(),
        Note::SubmoduleNotMerged(reason) => format!(
            "a submodule that both sides move counts as a conflict until it can be fetched: {reason}"
        ),
        Note::CaseCollision([one, other]) => format!(
            "a landing tree has both `{one}` and `{other}`, which macOS and Windows take for the same path"
        ),
        Note::OrderMayNotBeBest => {
            "the conflicts are too tangled to be sure that no other order lands more".into()
        }
        Note::MergeDriverIgnored(name) => format!(
            "your git config's merge driver `{name}` is ignored, so that every machine builds the same tree; a [resolve] table in {FILE_NAME} can take its place"
        ),
        Note::PolicyEdited => format!(
            "a change edits {FILE_NAME}; the base's checks apply until it has landed"
        ),
        Note::CommandRunsAtRoot(folder, words) => {
            let folder = folder.to_string_lossy();
            let command = shell_line(words.iter().map(|word| word.to_string_lossy()));
            let script = format!("cd {} && {command}", shell_line([format!("./{folder}")]));
            let instead = shell_line(["--", "sh", "-c", &script]);
            format!("the command runs at the tree's root; to run it in {folder}, end with `{instead}`")
        }
        Note::TrustedEdited { check, paths } => format!(
            "a change edits {}, which `{check}` trusts; the base's copy must pass too",
            paths.join(", ")
        ),
        Note::TrustedMissing { check, pattern } => {
            format!("`{check}` trusts `{pattern}`, which the base does not have")
        }
        Note::PathsUnmatched { check, pattern } => format!(
            "`{pattern}` in the `paths` of `{check}` matches no file, so the check gets the whole tree"
        ),
        Note::HistoryReadsEverything(check) => format!(
            "`{check}` has `history`, so it checks the whole tree; remove its `paths` and `incremental`"
        ),
        Note::QuarantineAmbiguous { check, id, fits } => format!(
            "`{id}` in the `quarantine` of `{check}` fits {} tests, and so excuses none; use {}",
            fits.len(),
            Vec::from_iter(fits.iter().take(10).map(|id| format!("`{id}`"))).join(" or ")
        ),
        Note::TakenOffPath(folder) => format!(
            "{} is in your checkout, so it is not on the PATH of checks; `--pass-env PATH` keeps it",
            folder.display()
        ),
        Note::CheckoutReachable { cause, remedy } => format!(
            "{cause}, so a check may run your checkout's code in place of the tree's; {remedy}"
        ),
        Note::NothingToSign => "no pass is signed, since none of the checks has `share = true`".into(),
        Note::SignerNotListed => {
            "the signing key is not in the base's `[share] signers`, so nobody will reuse its passes".into()
        }
        Note::PassAlteredFiles(check) => format!("the pass of `{check}` is not shared, since it altered tracked files"),
        Note::StoredPassNotShared(check) => format!("a stored pass of `{check}` is not signed; --rerun measures it again and shares it"),
        Note::PassNotShared(error) => format!("a pass was not shared: {error}; {}", error.remedy),
        Note::PassesNotRead(error) => format!("shared passes are not used: {error}; {}", error.remedy),
        Note::PassIgnored(fault) => {
            let fault = match fault {
                PassFault::Damaged => "it is damaged",
                PassFault::OtherVersion => "it is in a format that this landgate does not read",
                PassFault::TooOld => "it is older than `[share] max_age`",
                PassFault::FromTheFuture => "it is dated in the future",
                PassFault::UnknownSigner => "its signer is not in the base's `[share] signers`",
                PassFault::Forged => "its signature does not match",
            };
            format!("a shared pass is passed over: {fault}")
        }
        Note::CiCheckLeftOut(check) => format!("`{check}` is left out, since it runs on the CI"),
        Note::CiBranchLeft { name, cause } => {
            format!("{name} was not removed, and is left to a later run: {cause}")
        }
        Note::VoterCannotWrite(account) => {
            format!("{account} has no write access, so its vote is not counted")
        }
        Note::AccountNotShared(account) => format!(
            "{account} is not in `[votes] shared_accounts`, so it has one vote, whatever --as says"
        ),
        Note::VotesNotChecked => {
            "without a token for the forge, votes, vetoes and required checks are left to --land"
                .into()
        }
        Note::PlanningAgain(reason) => format!("{reason}; planning again"),
        Note::BaseMovesTooOften => "nothing lands, because others push to the base more often than the suite takes to run; send those pushes through the queue".into(),
        Note::BranchNotDeleted(cause) => format!("a branch that has landed was not deleted: {cause}"),
        Note::PushedWhileLanding(number) => {
            format!("#{number} was pushed to while it landed, so it stays open")
        }
        Note::OnlyNewCommitsLand(change, commit) => format!(
            "{} landed as {}, which was reverted, so only its new commits land; to bring back the rest, add a commit that reverts the revert",
            change.label(),
            commit.short()
        ),
        Note::NotRetargeted(number, cause) => format!("#{number} was not retargeted to the base: {cause}"),
        Note::RulesNotRead(error) => format!("the forge's own rules are left to --land: {}", error.message),
        Note::StatusNotSet(error) => {
            format!("the status `landgate` was not set: {}; {}", error.message, error.remedy)
        }
        Note::HalfLanded { commit, by_others: 0 } => format!(
            "a batch was left half landed at {}, so the base is finished or measured now",
            commit.short()
        ),
        Note::HalfLanded { commit, by_others } => format!(
            "a batch was left half landed at {}, and somebody else has moved the base since, by {}; it is finished or measured now",
            commit.short(),
            count(by_others, "commit", "commits")
        ),
        Note::BaseIsNoBranch(name) => {
            format!("the base `{name}` is no branch; name one with --base")
        }
        Note::ReportUsedCommand => "the report's check was a `-- COMMAND`".into(),
        Note::ReportPassedVariables(names) => {
            format!("the report's checks were also given {}", first_few(names))
        }
        Note::ReportDidNotPass => "the report did not pass".into(),
        Note::ReportHeadGone(change) => format!(
            "the measured head of {} is gone, so the report's tree is looked for by its id alone",
            change.label()
        ),
        Note::WaitingForOtherSuites => {
            "a suite waits its turn behind others in this repository; `landgate status` lists them, and --jobs lets more run at once".into()
        }
        Note::TestsLost { changes, tests } => {
            let who = match changes {
                [only] if &**only == "." => "this work tree".to_owned(),
                [only] => only.label(),
                _ => format!("one of {}", explain::subject(changes)),
            };
            let names = first_lines(tests.to_vec(), 10).replace('\n', ", ");
            format!("{who} removes or skips {}: {names}", count(tests.len(), "test", "tests"))
        }
        Note::ProtectedPathsEdited(paths) => format!(
            "the queue lands an edit to {} only with a maintainer's consent",
            first_few(paths)
        ),
        Note::ProtectedTestsLost => {
            "the queue lands the loss of a test only with a maintainer's consent".into()
        }
        Note::NotSubmitted(paths) => {
            format!("this is not committed, and so is not submitted: {}", first_few(paths))
        }
        Note::StillWaiting(obstacle) => format!("{obstacle}; submit goes on waiting"),
        Note::QueueInTrouble(error) => format!("the queue is stuck, and keeps trying: {error}"),
        Note::HookFailed(cause) => format!("the command of --on-event has failed: {cause}"),
        Note::RefsSaved(bundle) => format!("the refs as seen are saved in {}", bundle.display()),
    }
}
