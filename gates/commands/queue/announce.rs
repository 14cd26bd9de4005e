//! Tells the forge what landed and what is held back. All of it can be done twice without harm, so
//! the run after a crash finishes it.

use landgate_common::Result;
use landgate_common::engine::Session;
use landgate_common::forge::Forge;
use landgate_common::git::PAUSES;
use landgate_common::model::change::label;
use landgate_common::model::ids::CommitId;
use landgate_common::model::landing::Method;
use landgate_common::model::pull::{ForgeKind, PullState};
use landgate_common::model::verdict::Verdict;
use landgate_common::process::cancel;

use crate::render::markdown::{self, fenced, inert};
use crate::report::{ChangeReport, QueueState, Report};

/// Starts the one comment that the queue keeps on a pull request.
const MARKER: &str = "<!-- landgate-queue 1 -->";
const MOST_LISTED: usize = 20;

struct Announcer<'a> {
    session: &'a Session<'a>,
    forge: &'a dyn Forge,
    /// An app's token cannot ask for its own account.
    account: Option<String>,
    is_gitlab: bool,
}

pub fn all(session: &Session<'_>, forge: &dyn Forge, report: &Report) -> Result<()> {
    let in_state = |states: &'static [QueueState]| {
        let entries = report
            .changes
            .iter()
            .filter(move |entry| entry.state.is_some_and(|state| states.contains(&state)));
        entries.filter_map(|entry| Some((entry.id.parse::<u64>().ok()?, entry)))
    };
    let landed: Vec<_> = in_state(&[QueueState::Landed, QueueState::LandedEarlier]).collect();
    let held: Vec<_> = in_state(&[QueueState::Held]).collect();
    if landed.is_empty() && held.is_empty() {
        return Ok(());
    }
    session.place.observer.stage("telling the forge", landed.len() + held.len());
    let is_gitlab =
        session.forge_location()?.is_some_and(|location| location.kind == ForgeKind::GitLab);
    let announcer = Announcer { session, forge, account: forge.account().ok(), is_gitlab };

    // A forge notices a merged head a moment after the push, and "merged" says more than "closed".
    let mut patience = PAUSES
        .iter()
        .filter(|_| session.method == Method::Merge && report.landed.flatten().is_some());
    for (number, entry) in landed {
        while forge.pull(number)?.state == PullState::Open
            && let Some(&pause) = patience.next()
        {
            cancel::sleep(pause)?;
        }
        // A head that is merely in the base may have been pushed back to it, and landed nothing.
        let ours = entry.commit.filter(|commit| *commit != entry.head);
        ours.map_or(Ok(()), |commit| announcer.landed(number, entry, commit))?;
        session.place.observer.advance(1);
    }
    for (number, entry) in held {
        announcer.held(number, entry)?;
        session.place.observer.advance(1);
    }
    Ok(())
}

impl Announcer<'_> {
    fn landed(&self, number: u64, entry: &ChangeReport, commit: CommitId) -> Result<()> {
        let pull = self.forge.pull(number)?;
        if pull.state != PullState::Open && entry.state == Some(QueueState::LandedEarlier) {
            return Ok(());
        }
        // It may be open against another branch, where it has not landed.
        if pull.base != self.session.base_branch()? {
            return Ok(());
        }
        let link = format!("[{}]({})", commit.short(), self.forge.commit_url(commit));
        if pull.state == PullState::Open && pull.head != entry.head {
            self.session
                .place
                .observer
                .note(format!("#{number} was pushed to while it landed, so it stays open"));
            return self.say(
                number,
                &format!(
                    "**Landed** up to {} as {link}. What was pushed since has not landed.",
                    entry.head.short()
                ),
            );
        }
        self.say(number, &format!("**Landed** as {link}."))?;
        self.forge.close(number, commit).map(drop)
    }

    fn held(&self, number: u64, entry: &ChangeReport) -> Result<()> {
        let pull = self.forge.pull(number)?;
        if pull.state != PullState::Open || pull.head != entry.head {
            return Ok(());
        }
        let partners: Vec<String> =
            entry.with.iter().flatten().take(MOST_LISTED).map(|id| self.reference(id)).collect();
        let what = match (entry.verdict, partners.is_empty()) {
            (Verdict::Conflict, true) => "conflicts with the base",
            (Verdict::Conflict, false) => "conflicts with",
            (Verdict::Fail, true) => "fails when it lands",
            (Verdict::Fail, false) => "fails together with",
            (_, true) => "could not be measured",
            (_, false) => "could not be measured together with",
        };
        let sentence =
            format!("**Held back:** {} {what} {}", entry.head.short(), partners.join(", "));
        let mut blocks = vec![format!("{}.", sentence.trim_end())];
        blocks.extend((!entry.conflicts.is_empty()).then(|| listed(&entry.conflicts)));
        for check in entry.checks.iter().filter(|check| check.verdict != Verdict::Pass).take(4) {
            blocks.push(inert(&format!(
                "{}: {}",
                check.name,
                check.reason.as_deref().unwrap_or_default()
            )));
            let failing = check.tests.iter().map(|tests| &tests.new).filter(|new| !new.is_empty());
            blocks.extend(failing.map(|new| listed(new)));
        }
        self.say(number, &blocks.join("\n\n"))
    }

    /// Rewrites our comment, if there is one and it says something else.
    fn say(&self, number: u64, text: &str) -> Result<()> {
        let body = format!("{MARKER}\n{text}");
        let is_ours = |account: &str| {
            self.account.as_ref().map_or(account.ends_with("[bot]"), |ours| ours == account)
        };
        let mut comments = self.forge.comments(number)?.into_iter();
        match comments.find(|comment| comment.body.starts_with(MARKER) && is_ours(&comment.account))
        {
            Some(comment) if comment.body.lines().eq(body.lines()) => Ok(()),
            Some(comment) => self.forge.edit_comment(number, comment.id, &body),
            None => self.forge.post_comment(number, &body),
        }
    }

    fn reference(&self, id: &str) -> String {
        match id.parse::<u64>() {
            Ok(number) if self.is_gitlab => format!("!{number}"),
            _ => markdown::change(&label(id)),
        }
    }
}

fn listed(items: &[String]) -> String {
    let more = items
        .len()
        .checked_sub(MOST_LISTED)
        .filter(|more| *more > 0)
        .map(|more| format!("… and {more} more"));
    let lines = items.iter().take(MOST_LISTED).map(|item| item.replace('\n', "\\n")).chain(more);
    fenced("text", &lines.collect::<Vec<_>>().join("\n"))
}
